"""Log lines to write, and ways to read them with and without Spark."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs.batches import parse_batch
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.parse import Chunk, Lines
from cocluster_spark.logs.requests import client_addresses
from tests.pipeline.reading import columns_of

START = datetime(2025, 6, 10, 9, tzinfo=UTC)
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


def at(minutes):
    return START + timedelta(minutes=minutes)


def line(target="/a", minutes=0, who=1, status=200, referrer="-", agent=BROWSER, user="-", method="GET"):
    time = f"{at(minutes):%d}/Jun/{at(minutes):%Y:%H:%M:%S} +0000"
    address = f"203.0.{who // 250}.{who % 250}"
    return f'{address} - {user} [{time}] "{method} {target} HTTP/1.1" {status} 512 "{referrer}" "{agent}"\n'


def chunk(text):
    data = text if isinstance(text, bytes) else text.encode()
    return Chunk(0, 1, "", data.removesuffix(b"\n") + b"\n")


def fields(text, **settings):
    """Each request's fields as the server wrote them, with the client behind any proxies, in line order."""
    chosen = IngestSettings.parse(settings)
    lines, rows = Lines([chunk(text)], chosen), []
    for name, numbers, found in lines.requests():
        columns = {**found.text, "client": client_addresses(found, chosen), "time": found.time}
        columns |= {role: found.numbers[role] for role in ("status", "bytes")}
        columns |= {role: found.text[role] for role in ("method", "target", "query", "agent", "referrer")}
        rows += [row | {"format": name} for row in pa.table(columns | {"line": numbers}).to_pylist()]
    return sorted(rows, key=lambda row: row["line"])


def batch(text, **settings):
    return parse_batch([chunk(text)], pa.array(["log"]), IngestSettings.parse(settings), Hasher("key"))


def requests(text, **settings):
    rows = [row for part in batch(text, **settings).requests for row in part.to_pylist()]
    return sorted(rows, key=lambda row: row["position"])


def rejects(text, **settings):
    return [(row["position"], row["reason"]) for row in batch(text, **settings).rejects.to_pylist()]


def rows_of(dest, table):
    """A table as another reader sees it."""
    columns = columns_of(dest, table)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def tables(dest):
    """The four tables, without what tells which load and file a row came from."""
    return {
        table: sorted(
            repr({name: value for name, value in row.items() if name not in {"load_id", "file"}})
            for row in rows_of(dest, table)
        )
        for table in ("requests", "rejects", "sessions", "session_pages")
    }
