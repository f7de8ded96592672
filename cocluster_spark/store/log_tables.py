"""The five tables that `ingest` writes. docs/log-tables.md describes each column."""

import pyarrow as pa

from cocluster_spark.store.table import TIMESTAMP, Table

REQUESTS = Table(
    "requests",
    pa.schema(
        {
            "time": TIMESTAMP,
            "visitor_id": pa.string(),
            "method": pa.string(),
            "host": pa.string(),
            "path": pa.string(),
            "page": pa.string(),
            "status": pa.int32(),
            "bytes": pa.int64(),
            "referrer": pa.string(),
            "referrer_page": pa.string(),
            "search": pa.string(),
            "agent": pa.string(),
            "kind": pa.string(),
            "reason": pa.string(),
            "client_id": pa.string(),
            "session_id": pa.string(),
            "load_id": pa.int64(),
            "file": pa.string(),
            "position": pa.int64(),
            "date": pa.date32(),
        }
    ),
    ("date",),
    statistics="time,load_id",
)

REJECTS = Table(
    "rejects",
    pa.schema(
        {
            "load_id": pa.int64(),
            "file": pa.string(),
            "position": pa.int64(),
            "reason": pa.string(),
            "time": TIMESTAMP,
        }
    ),
    statistics="load_id",
)

SESSIONS = Table(
    "sessions",
    pa.schema(
        {
            "session_id": pa.string(),
            "visitor_id": pa.string(),
            "start": TIMESTAMP,
            "end": TIMESTAMP,
            "views": pa.int64(),
            "entry_page": pa.string(),
            "exit_page": pa.string(),
            "is_automated": pa.bool_(),
            "reason": pa.string(),
            "source": pa.string(),
            "pages": pa.list_(pa.string()),
            "date": pa.date32(),
        }
    ),
    ("date",),
    statistics="start,end",
)

SESSION_PAGES = Table(
    "session_pages",
    pa.schema(
        {
            "session_id": pa.string(),
            "page": pa.string(),
            "hits": pa.int64(),
            "seconds": pa.float64(),
            "visitor_id": pa.string(),
            "start": TIMESTAMP,
            "date": pa.date32(),
        }
    ),
    ("date",),
    statistics="start",
)

LOADS = Table(
    "loads",
    pa.schema(
        {
            "load_id": pa.int64(),
            "finished_at": TIMESTAMP,
            "file": pa.string(),
            "status": pa.string(),
            "format": pa.string(),
            "lines_read": pa.int64(),
            "requests": pa.int64(),
            "rejected": pa.int64(),
            "skipped": pa.int64(),
            # What tells this log from others, and where to go on reading it.
            "fingerprint": pa.string(),
            "continues": pa.string(),
            "bytes_read": pa.int64(),
            "whole_bytes": pa.int64(),
            "whole_lines": pa.int64(),
            "stamp": pa.string(),
            "head": pa.string(),
            "ladder": pa.binary(),
            # The same in every row of a load.
            "settings": pa.string(),
            "versions": pa.string(),
            "key_fingerprint": pa.string(),
            "format_version": pa.int32(),
        }
    ),
)

# The tables whose versions a `loads` row records.
DATA_TABLES = (REQUESTS, REJECTS, SESSIONS, SESSION_PAGES)
