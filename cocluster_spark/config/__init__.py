"""The settings, and the TOML file that holds them. Nothing here loads Spark or numba."""

import tomllib
from pathlib import Path

from cocluster_spark.config.base import Section
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.config.prune import PruneSettings
from cocluster_spark.errors import InputError


class Settings(Section):
    """A whole settings file."""

    ingest: IngestSettings = IngestSettings()
    fit: FitSettings = FitSettings()
    prune: PruneSettings = PruneSettings()
    # For the local session that the command line starts. A platform's session is never reconfigured.
    spark: dict[str, str | bool | int | float] = {}  # noqa: RUF012 (pydantic copies defaults)


def load_settings(path: Path | None) -> Settings:
    """Read a settings file; with no file, the defaults."""
    if path is None:
        return Settings()
    try:
        return Settings.parse(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}. Check --config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Correct it and save it as UTF-8.") from None
