"""Ingest beside its peers, on generated logs. Each tool is first warmed up on a small log."""

import gzip
import itertools
import json
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
from pyspark.sql import functions as F

import cocluster_spark as cocluster
from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import daily_logs, kept, warm_up_logs
from benchmarks.log_formats import COMBINED, EVENTS, FAMILIES, NAMES, rewritten
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import reading
from cocluster_spark.logs.batches import batched, read_chunks
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.columns import plain
from cocluster_spark.logs.files import grouped, list_files, map_files
from cocluster_spark.logs.identity import Reading
from cocluster_spark.logs.parse import Lines
from cocluster_spark.logs.survey import Surveyor
from cocluster_spark.session import get_session

TYPES = {"time": pa.timestamp("us", "UTC"), "status": pa.int64(), "bytes": pa.int64()}
FIELDS = pa.schema({name: TYPES.get(name, pa.string()) for name in NAMES})


def by_regexp_extract(spark, logs, out):
    fields = {name: F.regexp_extract("value", COMBINED, group) for group, name in enumerate(NAMES, 1)}
    typed = {name: F.expr(f"try_cast({name} AS bigint)") for name in ("status", "bytes")}
    typed["time"] = F.try_to_timestamp("time", F.lit("dd/MMM/yyyy:HH:mm:ss Z"))
    spark.read.text(list(map(str, logs))).withColumns(fields).select(NAMES).withColumns(typed).write.parquet(
        str(out)
    )


def by_duckdb(_, logs, out):
    duckdb.sql(f"""
        COPY (SELECT * REPLACE (try_strptime(time, '%d/%b/%Y:%H:%M:%S %z') AS time,
                                try_cast(status AS bigint) AS status, try_cast(bytes AS bigint) AS bytes)
              FROM (SELECT unnest(regexp_extract(line, '{COMBINED}', {NAMES}))
                    FROM read_csv({list(map(str, logs))}, columns={{'line': 'text'}}, delim='\x01', quote='', escape='',
                                  header=false, auto_detect=false, ignore_errors=true)))
        TO '{out}' (FORMAT parquet, PER_THREAD_OUTPUT)""")


def by_our_parser(spark, logs, out):
    """The peers' job and no more: the same nine fields, typed, in Parquet."""
    settings = IngestSettings()
    files = list_files(spark, list(map(str, logs)))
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
    map_files(spark, groups, task, FIELDS).write.parquet(str(out))


def by_ingest(spark, logs, out, **settings):
    return cocluster.ingest(spark, logs, out, **settings)


def by_goaccess(_, logs, out, flags=("--log-format=COMBINED",)):
    subprocess.run(
        ["goaccess", *logs, *flags, "--no-progress", f"-o{out}.json"], check=True, capture_output=True
    )
    return json.loads(Path(f"{out}.json").read_text())["general"]["valid_requests"]


def _measure(method, logs, warm_up=None, **options):
    method(get_session(), warm_up or warm_up_logs(), new_folder() / "out", **options)
    return timed(method, get_session(), logs, new_folder() / "out", **options)


def parse():
    """Nine fields of 4 M Combined lines to Parquet"""
    methods = {"cocluster": by_our_parser, "DuckDB": by_duckdb, "Spark, regexp_extract": by_regexp_extract}
    return ({"who": who, "seconds": _measure(method, daily_logs())[0]} for who, method in methods.items())


def whole():
    """4 M Combined lines: to sessions in Delta, and to GoAccess's report"""
    seconds, load = _measure(by_ingest, daily_logs())
    theirs, _ = _measure(by_goaccess, daily_logs())
    yield {
        "lines": load.lines.read,
        "cocluster": seconds,
        "GoAccess": theirs,
        "times faster": theirs / seconds,
    }


def formats():
    """The same million lines in each family of formats: a whole ingest, and GoAccess's report"""
    for name, family in FAMILIES.items():
        logs, warm_up = rewritten(name, daily_logs()[:15]), rewritten(name, warm_up_logs()[:1])
        seconds, load = _measure(by_ingest, logs, warm_up, **({} if family else {"events": EVENTS}))
        row = {"format": name, "requests": load.lines.requests, "cocluster": seconds}
        if family:
            theirs, read = _measure(by_goaccess, logs, warm_up, flags=family.goaccess)
            row |= {"GoAccess": theirs, "it read": read, "times faster": theirs / seconds}
        yield row


def _lines():
    for day in daily_logs():
        with day.open("rb") as file:
            yield from file


def _one_archive(folder):
    with gzip.open(folder / "access.log.gz", "wb", 1) as file:
        for day in daily_logs():
            file.write(day.read_bytes())


def _many_archives(folder):
    size, rest = sum(1 for _ in _lines()) // 5000 + 1, _lines()
    for number in range(5000):
        (folder / f"{number:04}.gz").write_bytes(gzip.compress(b"".join(itertools.islice(rest, size)), 1))


def _busy_visitor(folder):
    busy = b'192.0.2.1 - - %s "GET /item/%d HTTP/1.1" 200 512 "-" "Mozilla/5.0 Firefox/130.0"\n'
    with (folder / "access.log").open("wb") as file:
        for number, line in enumerate(_lines()):
            time = line[line.find(b"[") : line.find(b"]") + 1]
            file.write(line if number % 10 else busy % (time, number % 997))


def shapes():
    """A whole ingest of the same 4 M lines in other shapes"""
    makers = {
        "one gzip": _one_archive,
        "5,000 gzips": _many_archives,
        "a tenth from one visitor": _busy_visitor,
    }
    for name, make in makers.items():
        yield {"shape": name, "seconds": _measure(by_ingest, [kept(make.__name__.strip("_"), make)])[0]}


if __name__ == "__main__":
    main(__doc__, parse, whole, formats, shapes)
