"""What defines a table of DEST."""

from dataclasses import dataclass

import pyarrow as pa

# Stored in each `loads` and `runs` row. Raise it, with a migration, when older tables would be misread.
FORMAT_VERSION = 1

TIMESTAMP = pa.timestamp("us", tz="UTC")


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()
    # The only columns to keep statistics of, in a table where others would copy visitors' ids into the Delta log.
    statistics: str | None = None
