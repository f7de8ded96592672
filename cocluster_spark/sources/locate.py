"""What a SOURCE names: a DataFrame, a catalog table, Delta, Parquet or text files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cocluster_spark.errors import CoclusterError, InputError
from cocluster_spark.places import as_glob, is_uri, without_file_scheme
from cocluster_spark.sources.layout import HEAD_LINE_BYTES, HEAD_LINES, decode_head

Source: TypeAlias = str | os.PathLike[str] | DataFrame

TEXT_SUFFIX = re.compile(r"\.(csv|tsv|txt|gz|bz2)$", re.IGNORECASE)
TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}", re.ASCII)
DAMAGED = re.compile(
    "EOFException|[Uu]nexpected end of|not a gzip file|Not in GZIP|incorrect (header|data) check|ZipException"
    "|invalid (distance|block|code|stored|literal)|(?i:crc error)|CRC failure"
    "|is not a Parquet file|READ_FILE_FOOTER"
)


@dataclass(frozen=True)
class TextFiles:
    """One or more files of a text table, with the first lines of one."""

    path: str
    head: list[str]


def name_of(source: Source) -> str:
    """What messages call the source."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The DataFrame"


def locate(spark: SparkSession, source: Source) -> DataFrame | TextFiles:
    """A table that has types as a DataFrame; text as files whose layout is yet to be found."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "sparkSession"):
            raise InputError(
                f"A table must be a path, a table name or a Spark DataFrame, not a {type(source).__name__} "
                "of another library. Convert it with spark.createDataFrame."
            )
        return source
    name = os.fspath(source)
    if not name.strip():
        raise InputError("The name of a table is empty. Give a file, a folder or a catalog table.")
    is_text = TEXT_SUFFIX.search(name) is not None
    if not is_text and isinstance(source, str) and _is_catalog_table(spark, name):
        return spark.table(name)
    path = _absolute(name)
    pattern = as_glob(path) if os.path.lexists(path.removeprefix("file:")) else path
    if not is_text and _has_delta_log(spark, pattern):
        return spark.read.format("delta").load(path)
    if name.lower().endswith(".parquet"):
        return spark.read.parquet(pattern)
    head = _read_head(spark, pattern)
    if head and re.match(rb"PAR1[\x00-\x1f]", head[0]):
        return spark.read.parquet(pattern)
    if not head and Path(path).name.startswith(("_", ".")):
        raise InputError(f"Spark skips {name}, because its name starts with _ or a dot. Rename it.")
    return TextFiles(pattern, decode_head(name, head))


def read_lines(spark: SparkSession, path: str) -> DataFrame:
    return spark.read.option("recursiveFileLookup", "true").text(path)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn Spark's failures that come from the files into messages."""
    try:
        yield
    except CoclusterError:
        raise
    except Exception as error:
        message = str(error)
        if "PATH_NOT_FOUND" in message:
            raise InputError(f"{name} does not exist. Check the path or the table's name.") from error
        if "UNABLE_TO_INFER_SCHEMA" in message:
            raise InputError(f"{name} has no rows. Check the export that made it.") from error
        if "Permission denied" in message:
            raise InputError(f"{name} cannot be read: permission denied. Grant read access.") from error
        if "URISyntaxException" in message:
            raise InputError(
                f"Spark cannot open {name}. Rename any file with a colon in its name."
            ) from error
        if DAMAGED.search(message):
            raise InputError(
                f"{name} is damaged, cut short or not what its name says. Copy or export it again."
            ) from error
        raise


def _absolute(name: str) -> str:
    """`file:` stays, since a cluster looks for a plain path on its default file system."""
    if name.startswith("file:"):
        return "file:" + without_file_scheme(name)
    return name.rstrip("/") if is_uri(name) else str(Path(name).expanduser().absolute())


def _is_catalog_table(spark: SparkSession, name: str) -> bool:
    if not TABLE_NAME.fullmatch(name) or Path(name).exists():
        return False
    try:
        return spark.catalog.tableExists(name)
    except AnalysisException:
        return False


def _has_delta_log(spark: SparkSession, path: str) -> bool:
    """Lists files and runs no job, so it is far cheaper than asking Delta."""
    try:
        spark.read.format("binaryFile").load(f"{path}/_delta_log/*.json").schema  # noqa: B018 (Connect is lazy)
    except AnalysisException as error:
        # Databricks refuses to open a Delta table's files in another format, and says so.
        return "DELTA_" in str(error)
    return True


def _read_head(spark: SparkSession, path: str) -> list[bytes]:
    """The first lines of the file that Spark reads first, which is the largest."""
    line = F.substring(F.col("value").cast("binary"), 1, HEAD_LINE_BYTES)
    rows = read_lines(spark, path).select(line, "_metadata.file_path").limit(HEAD_LINES).collect()
    return [bytes(row[0]) for row in rows if row[1] == rows[0][1]]
