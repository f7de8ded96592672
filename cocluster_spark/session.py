"""The Spark session of the command line: the platform's own where there is one, else a tuned local one."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING

from cocluster_spark.errors import InputError
from cocluster_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Set by spark-submit, for Spark Connect, and on Databricks.
PLATFORM_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
# Delta depends on Unity Catalog's client, but loads it only for that catalog's tables.
UNUSED_JARS = "io.unitycatalog:unitycatalog-client,io.unitycatalog:unitycatalog-hadoop"
# A small job ends before the JVM's optimising compiler has repaid the cores that it takes.
QUICK_JIT = " -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
# Columns for which Parquet's writer would build a dictionary in vain.
RARELY_REPEATED = ("time", "position", "bytes", "start", "end", "seconds", "object_id", "score")


def local_settings(is_small: bool = False) -> dict[str, str]:
    """Spark settings for one machine: Spark's defaults suit a cluster."""
    cores = os.cpu_count() or 1
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 30
    return {
        "spark.master": "local[*]",
        "spark.app.name": "cocluster",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{min(max(memory_gb // 4, 1), 16)}g",
        "spark.driver.maxResultSize": "0",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC" + (QUICK_JIT if is_small else ""),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(2 * cores),
        # VACUUM lists each table in this many tasks, 10,000 by default.
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(cores),
        "spark.databricks.delta.snapshotPartitions": "1",
        # One run generates about 200 classes, and Spark would keep 100.
        "spark.sql.codegen.cache.maxEntries": "1000",
        # Without Hadoop's native library, each checksum file costs a `chmod` process.
        "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        **{f"spark.hadoop.parquet.enable.dictionary#{column}": "false" for column in RARELY_REPEATED},
        # A worker starts on one block while the JVM sends the next, in few system calls.
        "spark.sql.execution.arrow.maxBytesPerBatch": "4m",
        "spark.buffer.size": str(1 << 20),
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }


def get_session(
    settings: Mapping[str, str] | None = None,
    *,
    verbose: bool = False,
    is_small: bool = False,
    warm_up: Callable[[], None] | None = None,
) -> "SparkSession":
    """Join the platform's session unchanged, or start a local one with `settings` over our own.

    A start leaves cores idle. `warm_up` uses them: here while the JVM starts, then on the first workers.
    """
    if not find_spec("pyspark"):
        raise InputError(
            "Spark is not installed. Install cocluster with its spark extra: pip install '.[spark]'"
        )
    from pyspark.sql import SparkSession

    if any(name in os.environ for name in PLATFORM_VARIABLES):
        return SparkSession.builder.getOrCreate()
    return SparkSession.getActiveSession() or _start_local(
        {**local_settings(is_small), **(settings or {})}, verbose, warm_up
    )


def _start_local(
    settings: dict[str, str], verbose: bool, warm_up: Callable[[], None] | None
) -> "SparkSession":
    from delta import configure_spark_with_delta_pip
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(str(Path(java_home, "bin", "java")) if java_home else "java"):
        raise InputError("Java is missing: install Java 17, and put it on PATH or name it in JAVA_HOME.")
    log.info("Starting Spark ...")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder
    if "spark.jars" not in settings and "spark.jars.packages" not in settings:
        builder = configure_spark_with_delta_pip(builder).config("spark.jars.excludes", UNUSED_JARS)
    builder = builder.config(map=dict(settings))
    with tempfile.TemporaryFile() as chatter, ThreadPoolExecutor(1) as beside:
        if warm_up:
            beside.submit(warm_up)
        try:
            with nullcontext() if verbose else _children_write_to(chatter):
                spark = builder.getOrCreate()
        except PySparkRuntimeError as error:
            chatter.seek(0)
            lines = chatter.read().decode(errors="replace").splitlines()
            cause = next((line for line in lines if "Exception" in line or "Error" in line), str(error))
            raise InputError(
                f"Spark did not start: {cause.strip()[:300]}\n"
                "It needs Java 17 and, the first time, Maven Central for Delta's JARs. Without internet, "
                'name local JARs as "spark.jars" under [spark] in --config. --verbose shows the whole log.'
            ) from error
    if warm_up:
        from cocluster_spark.worker import start_workers

        start_workers(spark, warm_up)
    return spark


@contextmanager
def _children_write_to(file: IO[bytes]) -> Iterator[None]:
    """Processes started inside this block keep `file` as their standard output and error."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
