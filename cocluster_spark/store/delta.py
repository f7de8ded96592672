"""Delta reads and writes, the same for a folder, a URI and a catalog schema."""

import os
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_frame
from cocluster_spark.places import is_uri, on_databricks, without_file_scheme
from cocluster_spark.sql import quoted
from cocluster_spark.store.table import Table

ABSENT = re.compile(
    "PATH_NOT_FOUND|PATH_DOES_NOT_EXIST|TABLE_NOT_FOUND|TABLE_OR_VIEW_NOT_FOUND|MISSING_DELTA_TABLE"
)
COMMITS = f"_delta_log/{'[0-9]' * 20}.json"
CREATED_MEANWHILE = re.compile("PROTOCOL_CHANGED|METADATA_CHANGED|ProtocolChanged|ALREADY_EXISTS")


class Store:
    """The tables of one DEST.

    DEST is a catalog schema when it reads `catalog.schema` and the session has that catalog.
    `folder` is set when DEST is a path that the driver can open as a file.
    """

    def __init__(self, spark: SparkSession, dest: str | os.PathLike[str]) -> None:
        self.spark = spark
        self.folder: Path | None = None
        self.in_catalog = isinstance(dest, str) and _names_a_schema(spark, dest)
        self.location = os.fspath(dest).rstrip("/")
        if not self.location:
            raise InputError("The destination is empty. Name a folder, a URI or a catalog.schema with --out.")
        self.location = without_file_scheme(self.location)
        if not self.in_catalog and not is_uri(self.location):
            self.folder = Path(self.location).expanduser().absolute()
            self.location = str(self.folder)

    def sql_name(self, table: Table) -> str:
        """The table as Spark SQL names it."""
        if self.in_catalog:
            return ".".join(map(quoted, [*self.location.split("."), table.name]))
        return f"delta.{quoted(self._path(table))}"

    def exists(self, table: Table) -> bool:
        return self._open(table) is not None

    def read(self, table: Table, version: int | None = None) -> DataFrame:
        """The table's rows; none if it has not been written yet."""
        frame = self._open(table, version)
        return self.frame(table, []) if frame is None else frame

    def version(self, table: Table) -> int:
        """The newest Delta version of a table that exists."""
        if self.folder:  # A listing saves a Spark job.
            return max(int(path.name[:20]) for path in self.folder.joinpath(table.name).glob(COMMITS))
        return self.spark.sql(f"DESCRIBE HISTORY {self.sql_name(table)} LIMIT 1").collect()[0].version

    def notes(self, table: Table, count: int) -> dict[int, str | None]:
        """The `userMetadata` of the last `count` commits, by version."""
        history = self.spark.sql(f"DESCRIBE HISTORY {self.sql_name(table)} LIMIT {count}")
        return {row.version: row.userMetadata for row in history.select("version", "userMetadata").collect()}

    def restore(self, table: Table, version: int) -> None:
        self.spark.sql(f"RESTORE TABLE {self.sql_name(table)} TO VERSION AS OF {version}").collect()

    def frame(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> DataFrame:
        """Rows made on the driver, in the table's schema. Absent keys are null."""
        return to_frame(self.spark, pa.Table.from_pylist(list(rows), table.schema))

    def append(self, table: Table, frame: DataFrame, **options: str) -> None:
        try:
            self._write(table, frame, "append", **options)
        except Exception as error:
            # Appends conflict only when two of them create the table at once.
            if not CREATED_MEANWHILE.search(str(error)):
                raise
            self._write(table, frame, "append", **options)

    def replace(self, table: Table, frame: DataFrame, where: str | None = None, **options: str) -> None:
        """Atomically put `frame` in place of the rows that match the SQL predicate `where`, or of all."""
        options |= {"replaceWhere": where} if where else {"partitionOverwriteMode": "static"}
        self._write(table, frame, "overwrite", **options)

    def delete(self, table: Table, where: str) -> None:
        self.spark.sql(f"DELETE FROM {self.sql_name(table)} WHERE {where}").collect()

    def delete_matching(self, table: Table, keys: DataFrame) -> int:
        """Delete the rows that equal one of `keys` in all its columns, and count the keys."""
        if count := keys.count():
            view = f"cocluster_{uuid.uuid4().hex}"
            keys.createTempView(view)
            equal = " AND ".join(f"held.{name} = gone.{name}" for name in keys.columns)
            try:
                merge = f"MERGE INTO {self.sql_name(table)} held USING {view} gone ON {equal}"
                self.spark.sql(f"{merge} WHEN MATCHED THEN DELETE").collect()
            finally:
                self.spark.catalog.dropTempView(view)
        return count

    def compact(self, table: Table) -> None:
        self.spark.sql(f"OPTIMIZE {self.sql_name(table)}").collect()

    def keep_old_files(self, table: Table, hours: int) -> None:
        """Set how long `vacuum` spares replaced files. Unlike RETAIN, the property needs no session setting."""
        name, value = "delta.deletedFileRetentionDuration", f"interval {hours} hours"
        if (
            self.spark.sql(f"SHOW TBLPROPERTIES {self.sql_name(table)} ('{name}')").collect()[0].value
            != value
        ):
            # Delta wants the log's period, 30 days by default, named with it and at least as long.
            both = f"'{name}' = '{value}', 'delta.logRetentionDuration' = 'interval {max(hours, 720)} hours'"
            self.spark.sql(f"ALTER TABLE {self.sql_name(table)} SET TBLPROPERTIES ({both})").collect()

    def vacuum(self, table: Table) -> None:
        self.spark.sql(f"VACUUM {self.sql_name(table)}").collect()

    def _path(self, table: Table) -> str:
        # Spark would look for a plain path on its default file system, such as HDFS, but the lock and the
        # key are on the driver's. On Databricks a plain path, such as a Volume's, is the same for both.
        is_local = self.folder and not on_databricks()
        return f"{'file:' if is_local else ''}{self.location}/{table.name}"

    def _open(self, table: Table, version: int | None = None) -> DataFrame | None:
        reader = self.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        try:
            frame = reader.table(self.sql_name(table)) if self.in_catalog else reader.load(self._path(table))
            frame.schema  # noqa: B018 (Spark Connect looks the table up only now)
        except AnalysisException as error:
            if version is None and ABSENT.search(str(error)):
                return None
            raise
        return frame

    def _write(self, table: Table, frame: DataFrame, mode: str, **options: str) -> None:
        if table.statistics:
            options["delta.dataSkippingStatsColumns"] = table.statistics
        fields = from_arrow_schema(table.schema).fields
        # By name: Spark Connect gives a StringType object a collation, which other Delta readers refuse.
        typed = frame.select(*(F.col(field.name).cast(field.dataType.simpleString()) for field in fields))
        # Deletion vectors, on by default on Databricks, would raise the reader version above 1.
        writer = typed.write.format("delta").mode(mode).option("delta.enableDeletionVectors", "false")
        writer = writer.options(**options).partitionBy(*table.partition_by)
        if self.in_catalog and not on_databricks() and self.exists(table):
            # On Spark 3.5, saveAsTable can fail to see that a table is Delta, and drop it to overwrite it.
            # replaceWhere stays an option: as the argument of `overwrite`, Spark drops all but simple comparisons.
            into = typed.writeTo(self.sql_name(table)).options(**options)
            into.append() if mode == "append" else into.overwrite(F.lit(True))
        elif self.in_catalog:
            writer.saveAsTable(self.sql_name(table))
        else:
            writer.save(self._path(table))


def _names_a_schema(spark: SparkSession, dest: str) -> bool:
    match = re.fullmatch(r"([\w-]+)\.[\w-]+", dest)
    return match is not None and match[1].lower() in {
        row[0].lower() for row in spark.sql("SHOW CATALOGS").collect()
    }
