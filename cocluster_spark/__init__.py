"""Find which groups of visitors use which parts of a site. docs/api.md describes these names."""

from typing import TYPE_CHECKING, Any

from cocluster_spark.errors import CoclusterError

if TYPE_CHECKING:
    from cocluster_spark.api import (
        Run,
        assign,
        fit,
        generate,
        hits,
        ingest,
        inspect,
        kmeans,
        load_run,
        prune,
        run,
    )

__all__ = [
    "CoclusterError",
    "Run",
    "assign",
    "fit",
    "generate",
    "hits",
    "ingest",
    "inspect",
    "kmeans",
    "load_run",
    "prune",
    "run",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that the command line and Spark's workers import only what they need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cocluster_spark import api

    return getattr(api, name)
