"""What defines a table of DEST."""

from dataclasses import dataclass

import pyarrow as pa

from cocluster_spark.errors import InputError

# Stored in each `loads` and `runs` row. Raise it, with a migration, when older tables would be misread.
FORMAT_VERSION = 1

TIMESTAMP = pa.timestamp("us", tz="UTC")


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
