"""Progress, as records of the `cocluster` logger. The command line prints them to standard error."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("cocluster")


@contextmanager
def stage(name: str, seconds: dict[str, float] | None = None) -> Iterator[None]:
    """Announce a stage of the work, and add its duration to `seconds`."""
    log.info("%s ...", name)
    started = time.perf_counter()
    yield
    elapsed = time.perf_counter() - started
    log.debug("%s took %.2f s", name, elapsed)
    if seconds is not None:
        seconds[name] = seconds.get(name, 0.0) + elapsed
