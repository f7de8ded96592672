"""Number a run's co-clusters so that those whose content persists keep their ids and names."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from cocluster_spark.evaluation.continuity import KEPT, Match, match_clusters
from cocluster_spark.evaluation.usage import Usage
from cocluster_spark.frames import to_arrow
from cocluster_spark.pipeline.saved import Saved
from cocluster_spark.store.delta import Store
from cocluster_spark.store.run_tables import COCLUSTERS
from cocluster_spark.store.runs import RunRecord, dependable, read_results

Row = dict[str, Any]


@dataclass(frozen=True)
class Lineage:
    """ids: (K,) each cluster's id. similarity: by id, for those that persist. before: the previous run's rows."""

    ids: np.ndarray
    next_id: int
    previous_run_id: str | None
    similarity: dict[int, float]
    before: dict[int, Row]

    def name(self, cocluster: int) -> str | None:
        return self.before.get(cocluster, {}).get("name")

    def changes(self, coclusters: Sequence[Row]) -> list[Row]:
        """One row for each co-cluster of either run."""
        now = {row["cocluster"]: row for row in coclusters}
        changes = []
        for cocluster in sorted(now | self.before):
            new, old = now.get(cocluster, {}), self.before.get(cocluster, {})
            similarity = self.similarity.get(cocluster)
            change = "new" if new else "vanished"
            if similarity is not None:
                change = "kept" if similarity >= KEPT else "shifted"
            pages, old_pages = new.get("top_pages", []), old.get("top_pages", [])
            changes.append(
                {
                    "previous_run_id": self.previous_run_id,
                    "cocluster": cocluster,
                    "label": (new or old)["label"],
                    "change": change,
                    "similarity": similarity,
                    "share": new.get("share"),
                    "previous_share": old.get("share"),
                    "pages_gained": [page for page in pages if page not in old_pages],
                    "pages_lost": [page for page in old_pages if page not in pages],
                }
            )
        return changes


def previous_run(family: Sequence[RunRecord], data_end: datetime | None) -> RunRecord | None:
    """The run with the newest data up to `data_end` or, in a backfill that has none, the nearest after it."""
    passed = dependable(family)
    earlier = [
        record for record in passed if not (data_end and record.data_end) or record.data_end <= data_end
    ]
    return earlier[-1] if earlier else next(iter(passed), None)


def follow(store: Store, previous: RunRecord | None, next_id: int, pages: pa.Array, usage: Usage) -> Lineage:
    """Clusters that match none of the previous run's are numbered from `next_id`, the largest first."""
    ids = np.full(len(usage.sizes), -1, np.int32)
    matches: list[Match] = []
    before: dict[int, Row] = {}
    if previous:
        saved = Saved.read(store, previous.run_id)
        matches = match_clusters(usage.seen, saved.seen, saved.rows_of(pages))
        for match in matches:
            ids[match.now] = saved.coclusters[match.before]
        rows = to_arrow(read_results(store, COCLUSTERS, previous.run_id)).to_pylist()
        before = {row["cocluster"]: row for row in rows}
    new = [cluster for cluster in np.lexsort((usage.seen.argmax(axis=0), -usage.sizes)) if ids[cluster] < 0]
    ids[new] = next_id + np.arange(len(new))
    similarity = {int(ids[match.now]): match.similarity for match in matches}
    return Lineage(ids, next_id + len(new), previous.run_id if previous else None, similarity, before)
