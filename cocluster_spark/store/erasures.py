"""What `prune` has removed, so that no later ingest or rebuild brings it back."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Self

import pyarrow as pa
from pyspark.sql import DataFrame

from cocluster_spark.frames import to_arrow
from cocluster_spark.store.delta import Store
from cocluster_spark.store.table import TIMESTAMP, Table

# A row removes everything before a day, or what one visitor did up to `erased_at`.
# It holds a digest of the visitor's id, so that the id itself is gone.
ERASURES = Table(
    "erasures", pa.schema({"erased_at": TIMESTAMP, "before": pa.date32(), "visitor": pa.string()})
)


@dataclass(frozen=True)
class Erasures:
    before: date | None
    visitors: dict[str, datetime]

    @classmethod
    def read(cls, store: Store) -> Self:
        rows = (
            to_arrow(store.read(ERASURES)).sort_by("erased_at").to_pylist() if store.exists(ERASURES) else []
        )
        before = max((row["before"] for row in rows if row["before"]), default=None)
        return cls(before, {row["visitor"]: row["erased_at"] for row in rows if row["visitor"]})

    def __bool__(self) -> bool:
        return bool(self.before or self.visitors)

    def drop(self, requests: DataFrame) -> DataFrame:
        """Without the erased ones. Rejects among them have no time, and stay."""
        return requests.where(f"NOT coalesce({self.erased('time')}, false)") if self else requests

    def erased(self, time: str) -> str:
        """SQL that is true of the erased rows of a table with `date`, `visitor_id` and this time column."""
        tests = [f"date < DATE'{self.before}'"] if self.before else []
        if self.visitors:
            tests.append(f"coalesce({self.visitor_erased('visitor_id', f'`{time}`')}, false)")
        return " OR ".join(tests) or "false"

    def visitor_erased(self, visitor: str, time: str) -> str:
        """SQL, from the expressions for a visitor's id and a time."""
        by_time: dict[datetime, list[str]] = {}
        for visitor_digest, erased_at in self.visitors.items():
            by_time.setdefault(erased_at, []).append(visitor_digest)
        among = f"sha2({visitor}, 256) IN"
        cases = (
            f"WHEN {among} ({_quoted(some)}) THEN TIMESTAMP'{at.isoformat()}'" for at, some in by_time.items()
        )
        return f"({among} ({_quoted(self.visitors)}) AND {time} <= CASE {' '.join(cases)} END)"


def record(store: Store, before: date | None, visitor_ids: Sequence[str]) -> None:
    rows: list[dict[str, object]] = [{"visitor": digest(visitor)} for visitor in visitor_ids]
    rows += [{"before": before}] if before else []
    now = datetime.now(UTC)
    if rows:
        store.append(ERASURES, store.frame(ERASURES, [{**row, "erased_at": now} for row in rows]))


def digest(visitor_id: str) -> str:
    return hashlib.sha256(visitor_id.encode(errors="replace")).hexdigest()


def _quoted(digests: Collection[str]) -> str:
    return ", ".join(f"'{bytes.fromhex(each).hex()}'" for each in digests)
