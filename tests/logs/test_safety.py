"""Ingests that are cut short, that meet another, or that find DEST taken."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import InputError, RetryableError
from cocluster_spark.pipeline.ingest import ingest
from cocluster_spark.store import loads, lock
from cocluster_spark.store.delta import Store
from cocluster_spark.store.log_tables import DATA_TABLES, REQUESTS, SESSIONS
from cocluster_spark.store.scratch import Scratch
from tests.logs.helpers import line, rows_of, tables

KEY = "a key that must stay secret"


def load(spark, logs, dest, **options):
    return ingest(spark, logs, dest, IngestSettings(), key=KEY, **options)


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "a.log").write_text(line("/a") + line("/a", who=2) + "junk\n")
    (tmp_path / "b.log").write_text(line("/b", 5) + line("/b", 5, who=3) + "junk\n")
    return tmp_path / "a.log", tmp_path / "b.log"


def test_a_load_cut_short_is_never_seen_and_is_undone(spark, tmp_path, logs, monkeypatch):
    out, write = tmp_path / "out", Store._write

    def cut_short(files, unwritten, **options):
        def failing(store, table, *args, **keywords):
            if table.name in unwritten:
                raise KeyboardInterrupt
            write(store, table, *args, **keywords)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Store, "_write", failing)
            load(spark, files, out, **options)

    cut_short(logs, {"sessions", "loads"})
    assert loads.current(Store(spark, out)) is None
    load(spark, logs[0], out)
    first = tables(out)
    cut_short(logs[1], {"loads"}, rebuild=True)
    assert [loads.current(Store(spark, out)).read(table).count() for table in DATA_TABLES] == [2, 1, 2, 2]
    cut_short(logs, {"rejects", "session_pages", "loads"})
    assert load(spark, logs[0], out).lines.read == 0
    assert tables(out) == first

    # A user's own deletion is not mistaken for an unfinished load.
    Store(spark, out).delete(REQUESTS, "position = 2")
    load(spark, logs, out)
    assert sorted(row["page"] for row in rows_of(out, "requests")) == ["/a", "/b", "/b"]

    monkeypatch.setattr("cocluster_spark.store.table.FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="Upgrade cocluster"):
        load(spark, logs, out)


def test_a_second_ingest_into_a_folder_must_wait(spark, tmp_path, logs):
    with lock.exclusive(Store(spark, tmp_path / "out")), pytest.raises(RetryableError):
        load(spark, logs, tmp_path / "out")


def test_a_catalog_schema_without_cache_takes_one_ingest_at_a_time_and_hides_the_key(
    spark, logs, monkeypatch, caplog, capsys
):
    spark.sql("CREATE SCHEMA shop_logs")
    store, write = Store(spark, "spark_catalog.shop_logs"), Store._write
    monkeypatch.delenv("COCLUSTER_KEY", raising=False)
    with pytest.raises(InputError, match="COCLUSTER_KEY"):
        ingest(spark, logs, store.location, IngestSettings())

    with ExitStack() as held, ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(held.enter_context, lock.exclusive(store)) for _ in range(2)]
        assert {type(attempt.exception()) for attempt in tries} == {type(None), RetryableError}
        with pytest.raises(RetryableError):
            load(spark, logs, store.location)
    expired = datetime.now(UTC) - timedelta(seconds=1)
    store.append(
        lock.LOCKS, store.frame(lock.LOCKS, [{"holder": "killed", "pid": 1, "at": expired, "until": expired}])
    )

    def explaining(store, table, frame, *args, **options):
        frame.explain(extended=True)
        write(store, table, frame, *args, **options)

    monkeypatch.setattr(Store, "_write", explaining)
    monkeypatch.setattr(Scratch, "hold", lambda _, frame: frame)
    with caplog.at_level(logging.DEBUG, "cocluster"):
        load(spark, logs[0], store.location)
        load(spark, logs, store.location)
    assert sorted(row.views for row in loads.current(store).read(SESSIONS).collect()) == [1, 1, 2]
    plans = capsys.readouterr().out
    assert "MapInArrow" in plans and KEY not in plans + caplog.text


def test_someone_elses_tables_and_unwritable_places_are_refused(spark, tmp_path, logs):
    spark.range(3).write.format("delta").save(str(tmp_path / "delta" / "sessions"))
    (tmp_path / "plain" / "requests").mkdir(parents=True)
    (tmp_path / "plain" / "requests" / "notes.txt").touch()
    before = set(tmp_path.rglob("*"))
    for dest, message in (
        ("delta", "did not write"),
        ("plain", "did not write"),
        ("a.log/out", "Cannot write"),
    ):
        with pytest.raises(InputError, match=message):
            load(spark, logs, tmp_path / dest)
    assert set(tmp_path.rglob("*")) == before
