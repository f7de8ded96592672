"""Running Python on Spark's workers, and keeping them quick from one task to the next."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING
from zipimport import zipimporter

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Batches = Iterator[pa.RecordBatch]

EARLY_WORKERS = min(os.cpu_count() or 1, 4)

_modules_when_frozen = 0


def map_batches(
    frame: "DataFrame", task: Callable[[Batches], Batches], schema: pa.Schema | str
) -> "DataFrame":
    """`mapInArrow`, without the work between tasks that can outlast a round's kernel."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return frame.mapInArrow(
        partial(_run, task), schema if isinstance(schema, str) else from_arrow_schema(schema)
    )


def start_workers(spark: "SparkSession", prepare: Callable[[], None]) -> None:
    """Have a few local workers run `prepare`, without waiting for them."""

    def task(batches: Batches) -> Batches:
        prepare()
        yield from batches

    def job() -> None:
        with suppress(Exception):  # The first real job meets the same fault, and reports it.
            map_batches(spark.range(0, EARLY_WORKERS, 1, EARLY_WORKERS), task, "id long").collect()

    Thread(target=job, daemon=True).start()


def _run(task: Callable[[Batches], Batches], batches: Batches) -> Batches:
    yield from task(batches)
    _freeze_new_imports()
    _drop_archive_importers()
    pa.default_memory_pool().release_unused()


def _freeze_new_imports() -> None:
    """A worker collects garbage after every task, and would visit all of numba and pandas."""
    global _modules_when_frozen
    if len(sys.modules) > _modules_when_frozen:
        _modules_when_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()


def _drop_archive_importers() -> None:
    """Before Spark 4.3, each task has these read the whole index of their JAR again. An import makes them anew."""
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]
