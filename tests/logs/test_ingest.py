import gzip
import json
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from deltalake import DeltaTable

from cocluster_spark.cli import main
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import GateError, InputError
from cocluster_spark.logs import reading, sessions
from cocluster_spark.logs.files import LogFile
from cocluster_spark.pipeline.ingest import ingest
from cocluster_spark.store.delta import Store
from cocluster_spark.store.loads import LineCounts, current
from cocluster_spark.synthetic.site import generate_site
from tests.logs.helpers import at, line, rows_of, tables

DAY = 1440
GIVEN = {"site_hosts": "shop.test", "content_parameters": []}


def load(spark, logs, dest, rebuild=False, key="key", **settings):
    return ingest(spark, logs, dest, IngestSettings.parse(settings), key=key, rebuild=rebuild)


def test_a_generated_site_gives_its_true_visits_from_one_large_archive(spark, tmp_path, monkeypatch):
    site = generate_site(tmp_path / "site", sessions=2000, days=3, compress=False)
    archive = tmp_path / "all.gz"
    archive.write_bytes(gzip.compress(b"".join(file.read_bytes() for file in site.files), 1))
    monkeypatch.setattr(reading, "MIN_TASK_BYTES", 2 << 20)
    monkeypatch.setattr(sessions, "VIEWS_PER_TASK", 4000)
    summary = load(spark, archive, tmp_path / "out")

    broken = site.counts["broken"]
    assert summary.lines == LineCounts(site.lines, site.lines - broken, broken, 0)
    assert sorted(
        row["position"] for name in ("requests", "rejects") for row in rows_of(tmp_path / "out", name)
    ) == [*range(1, site.lines + 1)]
    people = [row for row in rows_of(tmp_path / "out", "sessions") if not row["is_automated"]]
    assert Counter((row["start"], row["views"]) for row in people) == Counter(
        (row["start"], row["views"]) for row in site.visits.to_pylist()
    )
    assert sum(row["hits"] for row in rows_of(tmp_path / "out", "session_pages")) == site.counts["page"]
    assert {row["source"] for row in people} > {None} and summary.site_hosts == ["example.com"]
    assert {
        DeltaTable(path.parent).protocol().min_reader_version for path in tmp_path.glob("out/*/_delta_log")
    } == {1}


def test_a_nightly_folder_from_the_command_line(spark, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("COCLUSTER_KEY", raising=False)
    logs, out = tmp_path, tmp_path / "out"

    def run(*flags):
        main(["ingest", str(logs), "--out", str(out), *flags])
        return capsys.readouterr().out

    (logs / "access.log").write_text(line("/tea", status=308) + line("/tea/") * 2)
    (logs / "_.shop.log").write_text("#a header\n" + line(who=2) * 4 + "broken 192.0.2.77\n")
    (logs / "shop:443 [it's].log").write_text(line(who=2) + line(who=3) * 3)
    (logs / "error.log").write_text("[crit] out of tea\n" * 50)
    late = gzip.compress("".join(line(f"/{number}", number, 4) for number in range(100)).encode())
    (logs / "cut.log.gz").write_bytes(late[: len(late) // 2])
    printed = run()
    assert (
        "Read 13 lines from 3 files" in printed and "11 requests, 1 rejected, 1 headers or blank" in printed
    )
    assert "cut.log.gz (damaged)" in printed and "error.log (not an access log" in printed
    assert (out / ".cocluster-key").stat().st_mode & 0o777 == 0o600

    rotated = (logs / "access.log").read_text() + line("/b", 1) + line("/c", 2)
    (logs / "access.log.1.gz").write_bytes(gzip.compress(rotated.encode()))
    (logs / "access.log").write_text("")
    (logs / "cut.log.gz").write_bytes(late)
    assert json.loads(run("--json"))["lines"] == {"read": 102, "requests": 102, "rejected": 0, "skipped": 0}

    (logs / "access.log.1.gz").rename(logs / "access.log.2.gz")
    opened, open_file = [], LogFile.open
    monkeypatch.setattr(LogFile, "open", lambda file: opened.append(Path(file.name).name) or open_file(file))
    assert "Nothing new" in run()
    assert sorted(opened) == ["access.log", "error.log"]
    loaded = current(Store(spark, out))
    assert (loaded.load_id, loaded.lines) == (2, LineCounts(115, 113, 1, 1))
    assert ["/tea", "/tea", "/b", "/c"] in [row["pages"] for row in rows_of(out, "sessions")]
    everything = repr([rows_of(out, path.parent.name) for path in out.glob("*/_delta_log")])
    assert not any(
        secret in everything for secret in ("203.0.", "192.0.2", (out / ".cocluster-key").read_text().strip())
    )


def busy_week(draw):
    """(minute, line) for people, a crawler, and a monitor that runs for ten days."""
    hits = [(minute, "/status", 1, "-") for minute in range(0, 10 * DAY)]
    hits += [
        (3 * DAY, "/robots.txt", 2, "-"),
        *((minute, f"/{minute}", 2, "-") for minute in range(2 * DAY, 5 * DAY, 300)),
    ]
    for _ in range(150):
        who, minute = draw.randrange(3, 30), draw.randrange(10) * DAY + draw.choice([800, 870, 895, 400])
        for step in range(draw.randrange(1, 6)):
            minute += draw.choice([0, 5, 29, 31])
            hits.append((minute, f"/{draw.randrange(6)}", who, f"u{who % 9}" if step else "-"))
    return [line(page, minute, who, user=user) for minute, page, who, user in sorted(hits)]


@pytest.mark.parametrize(("seed", "visitor"), [(0, "address+agent"), (1, "user")])
def test_split_rotated_and_reordered_loads_give_the_tables_of_one(spark, tmp_path, seed, visitor):
    draw = random.Random(seed)
    lines = busy_week(draw)
    cuts = [0, *sorted(draw.sample(range(len(lines)), 4)), len(lines)]
    texts = ["".join(lines[start:end]).encode() for start, end in pairwise(cuts)]
    # One is seen cut inside a quote, and one where the half line still reads as a request.
    early = [texts[1][: len(texts[1]) // 2], texts[3][: texts[3].index(b" 512 ", len(texts[3]) // 2) + 2]]
    arrivals = [early + texts[:1], *([text] for text in draw.sample(texts[1:], 4))]
    arrivals[-1] += [*early, texts[0]]
    for number, arrival in enumerate(arrivals):
        (folder := tmp_path / "logs" / str(number)).mkdir(parents=True)
        for place, text in enumerate(arrival):
            (folder / f"access.log.{place}").write_bytes(gzip.compress(text) if draw.random() < 0.5 else text)
        load(spark, folder, tmp_path / "stepwise", visitor=visitor, **GIVEN)
    load(spark, tmp_path / "logs", tmp_path / "clean", visitor=visitor, **GIVEN)

    assert tables(tmp_path / "stepwise") == tables(tmp_path / "clean")
    assert current(Store(spark, tmp_path / "stepwise")).lines == LineCounts(len(lines), len(lines), 0, 0)
    monitors = [row for row in rows_of(tmp_path / "stepwise", "sessions") if row["entry_page"] == "/status"]
    assert [(row["views"], row["reason"]) for row in monitors] == [(14_400, "monitor")]


def test_a_late_line_joins_two_sessions_and_other_days_are_left_alone(spark, tmp_path):
    out, night = tmp_path / "out", 15 * 60
    (tmp_path / "a.log").write_text(line("/a", night - 20) + line("/c", night + 30) + line("/far", 9 * DAY))
    (tmp_path / "b.log").write_text(line("/b", night + 5))
    assert load(spark, tmp_path / "a.log", out, gap_minutes=35).sessions == 3
    far = {uri for uri in DeltaTable(out / "sessions").file_uris() if "06-19" in uri}
    assert load(spark, tmp_path / "*.log", out).sessions == 1
    assert sorted(row["pages"] for row in rows_of(out, "sessions")) == [["/a", "/b", "/c"], ["/far"]]
    assert far and far < set(DeltaTable(out / "sessions").file_uris())

    with pytest.raises(InputError, match=r"gap_minutes = 35.*--rebuild"):
        load(spark, tmp_path / "*.log", out, gap_minutes=5)
    with pytest.raises(InputError, match="another key"):
        load(spark, tmp_path / "*.log", out, key="other")
    load(spark, tmp_path / "b.log", out, rebuild=True, key="other", gap_minutes=5)
    assert [row["start"] for row in rows_of(out, "sessions")] == [at(night + 5)]
    assert current(Store(spark, out)).lines.read == 1


def test_the_first_view_goes_with_the_name_that_follows_it_through_a_uri(spark, tmp_path):
    text = (
        line("/a")
        + line("/b", 20)
        + line("/x.css", 45, user="kim")
        + line("/c", 46, 2, user="kim")
        + line("/d", 200)
    )
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a [1].gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "logs" / "cut.gz").write_bytes(gzip.compress(text.encode())[:60])
    summary = load(spark, f"file:{tmp_path}/logs", tmp_path / "out", visitor="user")
    assert list(summary.files_left_out.values()) == ["damaged"]
    assert sorted(row["pages"] for row in rows_of(tmp_path / "out", "sessions")) == [
        ["/a", "/b", "/c"],
        ["/d"],
    ]


@pytest.mark.parametrize(
    ("content", "settings", "error", "message"),
    [
        (None, {}, InputError, "no file at"),
        ("", {}, InputError, "is empty"),
        ("time,user,url\n1,2,3\n", {}, InputError, "not an access log.*--time-column"),
        (line() + "junk\n" * 2, {}, InputError, "2 of 3 lines were rejected.*--format"),
        (line() * 3 + "junk\n", {"max_rejected_share": 0.1}, GateError, "1 of 4 lines"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_table(spark, tmp_path, content, settings, error, message):
    if content is not None:
        (tmp_path / "log").write_text(content)
    with pytest.raises(error, match=message):
        load(spark, tmp_path / "log", tmp_path / "out", **settings)
    assert not list(tmp_path.glob("out/[!.]*"))


def test_inspect_shows_what_would_be_loaded(data, capsys):
    main(["inspect", str(data / "semicomplete")])
    printed = capsys.readouterr().out
    for fact in (
        "10,000 lines",
        "1 combined",
        "line 8899",
        "Firefox",
        "/projects/xdotool",
        '["semicomplete.com"]',
    ):
        assert fact in printed
