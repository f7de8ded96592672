"""What defines a table of DEST."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from cocluster_spark.errors import InputError

# Stored in each `loads` and `runs` row. Raise it, with a migration, when older tables would be misread.
FORMAT_VERSION = 1

TIMESTAMP = pa.timestamp("us", tz="UTC")
TABLES_AT_ONCE = 4

Result = TypeVar("Result")


def refuse_newer_format(location: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{location} was written in store format {version}, and this cocluster knows "
            f"formats up to {FORMAT_VERSION}. Upgrade cocluster."
        )


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()
    # The only columns to keep statistics of, in a table where others would copy visitors' ids into the Delta log.
    statistics: str | None = None


def side_by_side(work: Callable[[Table], Result], tables: Collection[Table]) -> dict[str, Result]:
    """Each table's result, by its name. Much of a small Delta operation is waiting, so several run at once."""
    with ThreadPoolExecutor(TABLES_AT_ONCE) as pool:
        return {table.name: result for table, result in zip(tables, pool.map(work, tables), strict=True)}
