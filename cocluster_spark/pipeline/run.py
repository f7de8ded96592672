"""A finished run, as the Python API returns it."""

import os
from collections.abc import Sequence
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.pipeline.placing import place
from cocluster_spark.pipeline.report import make_report
from cocluster_spark.pipeline.saved import Saved
from cocluster_spark.report.document import Report
from cocluster_spark.sources import Source, read_relation
from cocluster_spark.store import run_tables as tables
from cocluster_spark.store.delta import Store
from cocluster_spark.store.runs import RunRecord, list_runs, pick_run, read_results
from cocluster_spark.store.table import Table

MAX_NAME_LENGTH = 200


class Run:
    """Each table is a DataFrame of this run's rows. `record` is its row of `runs`."""

    def __init__(
        self,
        store: Store,
        record: RunRecord,
        known: dict[Table, pa.Table] | None = None,
        saved: Saved | None = None,
    ) -> None:
        self.store = store
        self.record = record
        self.run_id = record.run_id
        self._known = dict(known or {})
        self._saved = saved

    @classmethod
    def load(
        cls,
        spark: SparkSession,
        dest: str | os.PathLike[str],
        run_id: str | None = None,
        *,
        to_build_on: bool = False,
    ) -> Self:
        """The run with this id or, by default, the one with the newest data that failed no gate."""
        store = Store(spark, dest)
        return cls(store, pick_run(store, list_runs(store), run_id, to_build_on=to_build_on))

    def table(self, table: Table) -> DataFrame:
        return read_results(self.store, table, self.run_id)

    @property
    def coclusters(self) -> DataFrame:
        return self.table(tables.COCLUSTERS)

    @property
    def cocluster_pages(self) -> DataFrame:
        return self.table(tables.COCLUSTER_PAGES)

    @property
    def memberships(self) -> DataFrame:
        return self.table(tables.MEMBERSHIPS)

    @property
    def cluster_links(self) -> DataFrame:
        return self.table(tables.CLUSTER_LINKS)

    @property
    def metrics(self) -> DataFrame:
        return self.table(tables.METRICS)

    @property
    def changes(self) -> DataFrame:
        return self.table(tables.CHANGES)

    @property
    def assignments(self) -> DataFrame:
        """The sessions that `assign` last placed with this run."""
        return self.table(tables.ASSIGNMENTS)

    def rows(self, table: Table) -> list[dict[str, Any]]:
        """One of the small tables, collected once."""
        if table not in self._known:
            absent = table is tables.CHANGES and not self.record.previous_run_id
            self._known[table] = table.schema.empty_table() if absent else to_arrow(self.table(table))
        return [row | {"run_id": self.run_id} for row in self._known[table].to_pylist()]

    def saved(self) -> Saved:
        """The fitted model, read once."""
        self._saved = self._saved or Saved.read(self.store, self.run_id)
        return self._saved

    def overview(self) -> list[dict[str, Any]]:
        """The rows of `coclusters`, the largest first."""
        return sorted(self.rows(tables.COCLUSTERS), key=lambda row: (-row["sessions"], row["cocluster"]))

    def scores(self) -> dict[str, float]:
        """The metrics that describe the run as a whole."""
        rows = self.rows(tables.METRICS)
        return {
            row["metric"]: row["value"]
            for row in rows
            if row["cocluster"] is None and row["iteration"] is None
        }

    def assign(self, sessions: Source) -> DataFrame:
        """Place the sessions of any table of (id, page, optional weight). Nothing is stored.

        Each id gets a row: id, cocluster, label, score, evidence_pages and, if it has no place, a reason.
        """
        types = self.record.row_type, self.record.column_type
        return place(self, read_relation(self.store.spark, sessions, types))

    def name(self, cocluster: int, name: str) -> None:
        """Label a co-cluster in your own words, which later runs keep while it persists. "" undoes that."""
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(f"That name has {len(name):,} characters. Keep it to {MAX_NAME_LENGTH}.")
        self._known.pop(tables.COCLUSTERS, None)  # someone else may have named another meanwhile
        rows = {row["cocluster"]: row for row in self.rows(tables.COCLUSTERS)}
        if cocluster not in rows:
            raise InputError(f"Run {self.run_id} has no co-cluster {cocluster}. Choose from {sorted(rows)}.")
        row = rows[cocluster] | {
            "name": name.strip() or None,
            "label": name.strip() or rows[cocluster]["page_label"],
        }
        where = f"run_id = '{self.run_id}' AND cocluster = {row['cocluster']}"
        self.store.replace(tables.COCLUSTERS, self.store.frame(tables.COCLUSTERS, [row]), where)
        del self._known[tables.COCLUSTERS]

    def report(self, goals: str | Sequence[str] | None = None) -> Report:
        """The findings, tables and charts of the HTML report. `goals` name pages, in place of the fit's."""
        return make_report(self, goals)

    def _repr_html_(self) -> str:
        return self.report().summary()

    def __repr__(self) -> str:
        record = self.record
        return f"<Run {self.run_id}: {record.method}, {record.k} co-clusters, {record.verdict}>"
