"""A fit as the rows of the result tables."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cocluster_spark.blocks.block import Block
from cocluster_spark.evaluation.naming import label_pages, make_distinct
from cocluster_spark.evaluation.usage import Cells, Usage, f_measure, lift, precision_and_recall, rank_pages
from cocluster_spark.frames import to_frame
from cocluster_spark.models.fitted import ClusterLinks, Fitted, Metric, Placement, RowModel
from cocluster_spark.pipeline.lineage import Lineage, Row
from cocluster_spark.pipeline.problem import Problem
from cocluster_spark.store import run_tables as tables
from cocluster_spark.store.table import Table

TOP_PAGES = 10
LABEL_PAGES = 30
LISTED_PAGES = 100
MEMBERSHIP = tables.MEMBERSHIPS.schema.remove(0)


class Results:
    """Co-clusters are the clusters of rows, each with the pages that belong to it and its core pages."""

    def __init__(self, problem: Problem, fitted: Fitted, usage: Usage, lineage: Lineage, mu: float) -> None:
        self.problem, self.fitted, self.usage, self.lineage, self.mu = problem, fitted, usage, lineage, mu
        self.pages = problem.vocabularies[problem.column_type]
        self.degrees = usage.seen.sum(axis=1)
        page_scores = fitted.sides[problem.column_type].scores
        # uses[i, j]: page cluster j belongs to co-cluster i.
        self.uses = np.eye(len(usage.sizes), dtype=bool) if fitted.paired else lift(usage.links) > 1 + 1e-9
        self.members = self.uses.T[page_scores.argmax(axis=1)] & page_scores.any(axis=1, keepdims=True)
        self.ranked = rank_pages(usage, None if fitted.paired else self.members)
        self.core = np.zeros(usage.seen.shape, bool)
        for cluster, (pages, core) in enumerate(self.ranked):
            self.core[pages[:core], cluster] = True

    def small_tables(self, metrics: list[Metric], stability: np.ndarray | None) -> dict[Table, pa.Table]:
        """The tables that are made on the driver. `metrics` are those of the fit and its tests."""
        coclusters = self._coclusters(stability)
        stabilities = (
            Metric("stability", row["stability"], cocluster=row["cocluster"])
            for row in coclusters
            if row["stability"] is not None
        )
        rows = {
            tables.COCLUSTERS: coclusters,
            tables.COCLUSTER_PAGES: list(self._cocluster_pages()),
            tables.CLUSTER_LINKS: list(self._cluster_links()),
            tables.METRICS: [metric._asdict() for metric in (*metrics, *self._metrics(), *stabilities)],
        }
        if self.lineage.previous_run_id:
            rows[tables.CHANGES] = self.lineage.changes(coclusters)
        return {table: pa.Table.from_pylist(each, table.schema) for table, each in rows.items()}

    def _coclusters(self, stability: np.ndarray | None) -> list[Row]:
        usage, page_clusters = self.usage, self._ids(self.problem.column_type)
        precision, recall = precision_and_recall(usage.cells(self.core), self.degrees)
        order = np.argsort(self.lineage.ids)
        rows = []
        for cluster, label in zip(
            order, make_distinct([self._label(cluster) for cluster in order]), strict=True
        ):
            cocluster, (pages, core) = int(self.lineage.ids[cluster]), self.ranked[cluster]
            name = self.lineage.name(cocluster)
            rows.append(
                {
                    "cocluster": cocluster,
                    "label": name or label,
                    "name": name,
                    "page_label": label,
                    "sessions": int(usage.sizes[cluster]),
                    "visitors": int(usage.owners[cluster]),
                    "share": float(usage.sizes[cluster] / max(usage.sizes.sum(), 1)),
                    "pages": int(self.members[:, cluster].sum()),
                    "core_pages": core,
                    "top_pages": self.pages.take(pages[:TOP_PAGES]).to_pylist(),
                    "page_clusters": page_clusters[self.uses[cluster]].tolist(),
                    "precision": float(precision[cluster]),
                    "recall": float(recall[cluster]),
                    "stability": None if stability is None else float(stability[cluster]),
                }
            )
        return rows

    def _label(self, cluster: int) -> str:
        pages = self.ranked[cluster][0][:LABEL_PAGES]
        weights = self.usage.seen[pages, cluster] ** 2 / self.degrees[pages]
        return label_pages(self.pages.take(pages).to_pylist(), weights.tolist())

    def _cocluster_pages(self) -> Iterator[Row]:
        sizes = self.usage.sizes
        for cluster, (ranked, core) in enumerate(self.ranked):
            pages = ranked[: max(core, LISTED_PAGES)]
            for rank, (page, name) in enumerate(
                zip(pages, self.pages.take(pages).to_pylist(), strict=True), 1
            ):
                seen, degree = self.usage.seen[page, cluster], self.degrees[page]
                yield {
                    "cocluster": self.lineage.ids[cluster],
                    "rank": rank,
                    "page": name,
                    "sessions": int(seen),
                    "site_sessions": int(degree),
                    "lift": seen / sizes[cluster] / (degree / sizes.sum()),
                    "is_core": rank <= core,
                }

    def _cluster_links(self) -> Iterator[Row]:
        main = ClusterLinks(self.problem.row_type, self.problem.column_type, self.usage.links)
        for source_type, target_type, weights in [main, *self.fitted.links]:
            sources, targets = self._ids(source_type), self._ids(target_type)
            for (source, target), ratio in np.ndenumerate(lift(weights)):
                yield {
                    "source_type": source_type,
                    "source_cluster": sources[source],
                    "target_type": target_type,
                    "target_cluster": targets[target],
                    "weight": weights[source, target],
                    "lift": ratio,
                }

    def _metrics(self) -> list[Metric]:
        """The paper's measures for its threshold rule, then for best clusters with core pages."""
        usage, paired = self.usage, self.fitted.paired
        plain = usage.by_threshold if paired else usage.cells(self.members)
        core, cells = usage.cells(self.core), max(self.degrees.sum(), 1)
        return [
            *self._measures("", plain),
            *self._measures("core_", core),
            Metric(
                "session_coverage",
                (usage.covered if paired else usage.sizes.sum()) / self.problem.blocks.size.rows,
            ),
            Metric("page_coverage", len(np.unique(plain.pages)) / len(self.pages)),
            Metric("core_coverage", core.seen.sum() / cells),
        ]

    def _measures(self, prefix: str, cells: Cells) -> Iterator[Metric]:
        precision, recall = precision_and_recall(cells, self.degrees)
        for name, values in (("precision", precision), ("recall", recall)):
            yield Metric(prefix + name, values.mean())
            for cocluster, value in zip(self.lineage.ids, values, strict=True):
                yield Metric(prefix + name, value, cocluster=int(cocluster))
        yield Metric(prefix + "f", float(f_measure(precision.mean(), recall.mean())))

    def memberships(self) -> DataFrame:
        """Rows are placed on the executors, so they never gather on the driver."""
        problem = self.problem
        place = partial(_row_memberships, problem.row_type, self.fitted.model, self.lineage.ids, self.mu)
        rows = problem.blocks.emit(place, MEMBERSHIP)
        sides = []
        for name, placement in self.fitted.sides.items():
            core = self.core if name == problem.column_type else None
            if core is not None and not self.fitted.paired:
                # A page that is core to any co-cluster is marked in its own cluster.
                core = _is_best(placement.scores) & core.any(axis=1, keepdims=True)
            columns = _memberships(
                name, problem.vocabularies[name], placement, self._ids(name), self.mu, core
            )
            sides.append(pa.Table.from_pydict(columns, MEMBERSHIP))
        return rows.unionByName(to_frame(rows.sparkSession, pa.concat_tables(sides)))

    def _ids(self, object_type: str) -> np.ndarray:
        """The ids that the tables give a type's clusters."""
        if object_type == self.problem.row_type or self.fitted.paired:
            return self.lineage.ids
        return np.arange(self.fitted.sides[object_type].scores.shape[1], dtype=np.int32)


def _is_best(scores: np.ndarray) -> np.ndarray:
    return (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])) & (scores > 0)


def _row_memberships(
    row_type: str, model: RowModel, ids: np.ndarray, mu: float, block: Block
) -> dict[str, Any]:
    return _memberships(row_type, block.ids, model.place(block), ids, mu)


def _memberships(
    object_type: str,
    names: pa.Array,
    placement: Placement,
    ids: np.ndarray,
    mu: float,
    core: np.ndarray | None = None,
) -> dict[str, Any]:
    """Each object's best cluster, those where its score reaches `mu`, and those that it is core to."""
    best = _is_best(placement.scores)
    core = np.zeros(best.shape, bool) if core is None else core
    pairs = objects, clusters = np.nonzero(best | core | (placement.scores >= mu))
    ranks = {name: getattr(placement, name) for name in ("importance", "hub", "authority")}
    return {
        "object_type": pa.repeat(object_type, len(objects)),
        "object_id": names.take(objects),
        "cluster": ids[clusters],
        "score": placement.scores[pairs].astype(np.float64),
        "is_best": best[pairs],
        "is_core": core[pairs],
        **{
            name: pa.nulls(len(objects)) if values is None else values[objects]
            for name, values in ranks.items()
        },
    }
