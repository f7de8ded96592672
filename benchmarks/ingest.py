"""Ingest beside its peers, on generated Combined logs.

python -m benchmarks.ingest [parse] [whole] [goaccess] [day] [shapes] [--lines N] [--folder DIR]
"""

import argparse
import gzip
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from benchmarks.harness import show, timed
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import reading
from cocluster_spark.logs.batches import batched, read_chunks
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.columns import plain
from cocluster_spark.logs.files import grouped, list_files, map_files
from cocluster_spark.logs.identity import Reading
from cocluster_spark.logs.parse import Lines
from cocluster_spark.logs.survey import Surveyor
from cocluster_spark.pipeline.ingest import ingest
from cocluster_spark.session import get_session
from cocluster_spark.synthetic.site import generate_site

DAYS = 61
COMBINED = r'^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+)[^"]*" (\d{3}) (\S+) "([^"]*)" "([^"]*)"'
NAMES = ["client", "user", "time", "method", "target", "status", "bytes", "referrer", "agent"]
TYPES = {"time": pa.timestamp("us", "UTC"), "status": pa.int64(), "bytes": pa.int64()}
FIELDS = pa.schema({name: TYPES.get(name, pa.string()) for name in NAMES})


def by_regexp_extract(spark, logs, out):
    fields = {name: F.regexp_extract("value", COMBINED, group) for group, name in enumerate(NAMES, 1)}
    typed = {name: F.expr(f"try_cast({name} AS bigint)") for name in ("status", "bytes")}
    typed["time"] = F.try_to_timestamp("time", F.lit("dd/MMM/yyyy:HH:mm:ss Z"))
    spark.read.text(str(logs)).withColumns(fields).select(NAMES).withColumns(typed).write.parquet(str(out))


def by_duckdb(_, logs, out):
    duckdb.sql(f"""
        COPY (SELECT * REPLACE (try_strptime(time, '%d/%b/%Y:%H:%M:%S %z') AS time,
                                try_cast(status AS bigint) AS status, try_cast(bytes AS bigint) AS bytes)
              FROM (SELECT unnest(regexp_extract(line, '{COMBINED}', {NAMES}))
                    FROM read_csv('{logs}/*', columns={{'line': 'text'}}, delim='\x01', quote='', escape='',
                                  header=false, auto_detect=false, ignore_errors=true)))
        TO '{out}' (FORMAT parquet, PER_THREAD_OUTPUT)""")


def by_our_parser(spark, logs, out):
    """The peers' job and no more: the same nine fields, typed, in Parquet."""
    settings = IngestSettings()
    files = list_files(spark, [str(logs)])
    surveys = {one.file.name: one for one in Surveyor(settings, Hasher("")).survey_all(spark, files)}

    def chunks(some):
        for file in some:
            with file.open() as stream:
                yield from read_chunks(stream, Reading(surveys[file.name]), 0)

    def task(some):
        for lot in batched(chunks(some)):
            for _, _, found in Lines(lot, settings).requests():
                columns = {**found.text, **found.numbers, "time": found.time}
                yield plain(columns, FIELDS)

    groups = grouped(files, [file.size for file in files], reading.MAX_TASK_BYTES)
    map_files(spark, groups, task, from_arrow_schema(FIELDS)).write.parquet(str(out))


def by_ingest(spark, logs, out):
    return ingest(spark, logs, out, IngestSettings())


def by_goaccess(_, logs, out):
    command = ["goaccess", *sorted(logs.iterdir()), "--log-format=COMBINED", "--no-progress", f"-o{out}.json"]
    subprocess.run(command, check=True, capture_output=True)


def reshaped(days, folder):
    """The same lines as one archive, as 5,000 archives, and with a tenth of them from one visitor."""

    def lines():
        for day in days:
            with day.open("rb") as file:
                yield from file

    one, many, skewed = (folder / name for name in ("one archive", "5,000 archives", "one busy visitor"))
    if not skewed.exists():
        for shape in (one, many, skewed):
            shape.mkdir()
        with gzip.open(one / "access.log.gz", "wb", 1) as file:
            for day in days:
                file.write(day.read_bytes())
        size, rest = sum(1 for _ in lines()) // 5000 + 1, lines()
        for number in range(5000):
            (many / f"{number:04}.gz").write_bytes(gzip.compress(b"".join(itertools.islice(rest, size)), 1))
        busy = b'192.0.2.1 - - %s "GET /item/%d HTTP/1.1" 200 512 "-" "Mozilla/5.0 Firefox/130.0"\n'
        with (skewed / "access.log").open("wb") as file:
            for number, line in enumerate(lines()):
                time = line[line.find(b"[") : line.find(b"]") + 1]
                file.write(line if number % 10 else busy % (time, number % 997))
    return one, many, skewed


def main(parts, lines, folder):
    logs, warm_up = folder / "site" / "logs", folder / "small" / "logs"
    if not logs.exists():
        generate_site(logs.parent, sessions=lines // 13, days=DAYS, pages=20_000, compress=False)
        generate_site(warm_up.parent, sessions=5000, days=3, compress=False)
    days = sorted(logs.iterdir(), key=lambda path: -int(path.suffix[1:]) if path.suffix != ".log" else 0)
    lines = sum(day.read_bytes().count(b"\n") for day in days)
    spark, rows = get_session() if set(parts) - {"goaccess"} else None, []
    outs = (Path(tempfile.mkdtemp(dir=folder, prefix="cocluster-out")) / "out" for _ in itertools.count())
    warm = set()

    def measure(name, method, source, out=None, count=lines):
        if method not in warm:
            method(spark, warm_up, next(outs))
            warm.add(method)
        seconds, _ = timed(lambda: method(spark, source, out or next(outs)))
        rows.append({"job": name, "seconds": seconds, "lines a second": f"{count / seconds:,.0f}"})

    if "parse" in parts:
        measure("parse: cocluster", by_our_parser, logs)
        measure("parse: DuckDB, one regex", by_duckdb, logs)
        measure("parse: Spark, regexp_extract per field", by_regexp_extract, logs)
    if "whole" in parts:
        measure("whole ingest: cocluster", by_ingest, logs)
    if "goaccess" in parts:
        measure("whole report: GoAccess", by_goaccess, logs)
    if "day" in parts:
        sixty, count = next(outs), days[-1].read_bytes().count(b"\n")
        by_ingest(spark, days[:-2], sixty)
        by_ingest(spark, days[:-1], sixty)
        measure("one day alone", by_ingest, days[-1], count=count)
        measure("one day added to sixty", by_ingest, logs, sixty, count)
        measure("nothing new", by_ingest, logs, sixty, 0)
    if "shapes" in parts:
        for shape in reshaped(days, folder):
            measure(f"whole ingest: {shape.name}", by_ingest, shape)
    for out in folder.glob("cocluster-out*"):
        shutil.rmtree(out)
    size = sum(day.stat().st_size for day in days) / 1e6
    show(f"{lines:,} lines, {size:,.0f} MB, {os.cpu_count()} cores; each tool warmed up on a small log", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["parse", "whole", "goaccess", "day", "shapes"])
    parser.add_argument("--lines", type=int, default=4_000_000)
    parser.add_argument("--folder", type=Path, help="Keeps the generated logs for another run.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.parts, arguments.lines, (arguments.folder or Path(scratch)).absolute())
