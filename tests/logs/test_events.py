from datetime import UTC, datetime

import pytest

from cocluster_spark.config.ingest import EventColumns, IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.logs.events import Events
from cocluster_spark.logs.times import DAY_FIRST, MONTH_FIRST
from cocluster_spark.pipeline.ingest import ingest
from tests.logs.helpers import at, rows_of

NAMES = {"time": "seen_at", "visitor": "user", "url": "url"}


def test_overlapping_windows_of_a_dataframe_keep_its_own_ids(spark, tmp_path):
    rows = [(at(0), 7, "s'1", "https://shop.test/a/"), (at(0), 7, "s'1", "https://shop.test/a/")]
    rows += [
        (at(5 * 1440), 8, "s'1", "https://shop.test/b?utm_source=x"),
        (at(1), 7, "s2", "/c"),
        (at(2), None, "s3", "/d"),
    ]
    frame = spark.createDataFrame(rows, "seen_at timestamp, user int, visit string, url string")
    settings = IngestSettings.parse({"events": NAMES | {"session": "visit", "keep_visitor_ids": True}})

    first = ingest(spark, frame, tmp_path, settings.updated(until=at(60)), key="key")
    assert (first.lines.requests, first.rejects) == (3, {"no_visitor": 1})
    assert ingest(spark, frame, tmp_path, settings, key="key").lines.read == 1
    assert ingest(spark, frame, tmp_path, settings.updated(since=at(1)), key="key").lines.read == 0
    assert sorted(
        (row["session_id"], row["visitor_id"], row["pages"]) for row in rows_of(tmp_path, "sessions")
    ) == [
        ("s'1", "7", ["shop.test/a", "shop.test/a", "shop.test/b"]),
        ("s2", "7", ["/c"]),
    ]


def test_a_csv_as_a_spreadsheet_saves_it(spark, tmp_path):
    text = "\ufeffOur export\r\n\r\nSeen At;USER;Url\r\n10/06/2025 11:00;kim;/a\r\n;;\r\n13/06/2025 11:00;kim;/b\r\n"
    (tmp_path / "events.csv").write_bytes(text.encode())
    settings = IngestSettings.parse({"events": NAMES, "timezone": "Europe/Oslo"})
    ingest(spark, tmp_path / "events.csv", tmp_path / "out", settings)
    rows = rows_of(tmp_path / "out", "requests")
    assert sorted((row["time"], row["page"]) for row in rows) == [
        (at(0), "/a"),
        (datetime(2025, 6, 13, 9, tzinfo=UTC), "/b"),
    ]
    assert "kim" not in repr(rows)


def test_ambiguous_dates_and_wrong_names_are_explained(spark):
    def events(*times, **names):
        frame = spark.createDataFrame(
            [(time, "u", "/") for time in times], "seen_at string, user string, url string"
        )
        return Events.of(frame, EventColumns.parse(NAMES | names))

    assert [events("06/13/2025", "06/10/2025").order, events("10.06.2025").order] == [MONTH_FIRST, DAY_FIRST]
    with pytest.raises(InputError, match=r"06/10/2025.*--time-format"):
        events("06/10/2025 9:00")
    with pytest.raises(InputError, match="Did you mean 'user'"):
        events("", visitor="users")


def test_each_days_rejects_count_and_a_new_list_of_bots_adds_no_row(spark, tmp_path):
    def load(*minutes):
        rows = [(at(minute), user, "/a", "Firefox/1") for minute in minutes for user in ("kim", "kim", None)]
        frame = spark.createDataFrame(rows, "seen_at timestamp, user string, url string, agent string")
        return ingest(
            spark, frame, tmp_path, IngestSettings.parse({"events": NAMES | {"agent": "agent"}})
        ).lines

    load(0)
    spark.sql(f"UPDATE delta.`{tmp_path}/requests` SET kind = 'bot', agent = 'as an older list named it'")
    second = load(0, 1440)
    assert (second.requests, second.rejected) == (2, 1)
    assert sorted(row["time"] for row in rows_of(tmp_path, "rejects")) == [at(0), at(1440)]
