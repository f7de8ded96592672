"""What a report is made from: one run's small tables."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cocluster_spark.report.table import Row
from cocluster_spark.report.words import plural

if TYPE_CHECKING:
    from cocluster_spark.store.runs import RunRecord


@dataclass(frozen=True)
class RunData:
    """coclusters: the largest first. scores: the metrics of the run as a whole.

    seen: (pages, K) how many rows of each co-cluster saw each of `pages`; `ids` names its columns.
    sql_names: the tables `sessions` and `memberships` as Spark SQL names them.
    """

    record: "RunRecord"
    coclusters: list[Row]
    cocluster_pages: list[Row]
    cluster_links: list[Row]
    metrics: list[Row]
    scores: dict[str, float]
    changes: list[Row]
    profiles: list[Row]
    pages: pa.Array
    seen: np.ndarray
    ids: list[int]
    sql_names: dict[str, str]

    @property
    def rows_noun(self) -> str:
        return plural(self.record.row_type)

    @property
    def pages_noun(self) -> str:
        return plural(self.record.column_type)

    @property
    def has_logs(self) -> bool:
        return bool(self.aspect("outcome"))

    @cached_property
    def labels(self) -> dict[int, str]:
        return {row["cocluster"]: row["label"] for row in self.coclusters}

    @cached_property
    def sizes(self) -> dict[int, int]:
        """Each co-cluster's rows, be they sessions or visitors."""
        return {row["cocluster"]: row["sessions"] for row in self.coclusters}

    @cached_property
    def total(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def sessions(self) -> dict[int, int]:
        """Each co-cluster's sessions in the logs."""
        return self.counts("outcome")

    def counts(self, aspect: str) -> dict[int, int]:
        """For an aspect with at most one row a co-cluster."""
        found = {row["cocluster"]: row["count"] for row in self.aspect(aspect)}
        return {cocluster: found.get(cocluster, 0) for cocluster in self.labels}

    def aspect(self, name: str) -> list[Row]:
        """Those rows of `profiles`, in the order of the co-clusters and then by rank."""
        return self._aspects.get(name, [])

    def named(self, cocluster: int) -> Row:
        return {"cocluster": cocluster, "label": self.labels[cocluster]}

    def in_order(self, rows: list[Row]) -> list[Row]:
        places = {cocluster: place for place, cocluster in enumerate(self.labels)}
        return sorted(rows, key=lambda row: (places.get(row["cocluster"], -1), row["rank"] or 0))

    @cached_property
    def _aspects(self) -> dict[str, list[Row]]:
        aspects = defaultdict(list)
        for row in self.in_order(sorted(self.profiles, key=lambda row: row["item"] or "")):
            aspects[row["aspect"]].append(row)
        return aspects
