import csv
import gzip
import json
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta

import pytest

from cocluster_spark.cli import main
from cocluster_spark.errors import InputError
from cocluster_spark.synthetic.site import generate_site

COMBINED = re.compile(r'(\S+) - - \[(.+?)\] "GET (\S+) HTTP/1.1" (\d{3}) \d+ "([^"]+)" "([^"]+)"')


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return generate_site(tmp_path_factory.mktemp("site"), sessions=4_000, days=5)


@pytest.fixture(scope="module")
def lines(site):
    texts = [gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in site.files]
    return b"".join(texts).decode().splitlines()


@pytest.fixture(scope="module")
def requests(lines):
    matches = filter(None, map(COMBINED.fullmatch, lines))
    return [(m[1], datetime.strptime(m[2], "%d/%b/%Y:%H:%M:%S %z"), *m.groups()[2:]) for m in matches]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_rotated_files_hold_every_line_in_time_order(site, lines, requests):
    assert [path.name.removeprefix("access.log") for path in site.files] == [
        ".4.gz",
        ".3.gz",
        ".2.gz",
        ".1",
        "",
    ]
    assert len(lines) == site.lines == len(requests) + site.counts["broken"]
    times = [request[1] for request in requests]
    assert times == sorted(times)
    assert len({time.date() for time in times}) == 5
    assert all(site.counts.values())
    assert sum(request[3] == "404" for request in requests) == site.counts["error"]


def test_the_true_visits_are_the_sessions_in_the_log(site, requests):
    robots = {address for address, _, url, *_, agent in requests if url == "/robots.txt" or "Watch" in agent}
    sessions, last = [], {}
    for address, time, url, status, _, agent in requests:
        page = url.partition("?")[0]
        if address in robots or status != "200" or page not in site.pages:
            continue
        if address not in last or time - last[address][0] > timedelta(minutes=30):
            sessions.append([address, agent, time, page, 0])
            last[address] = (time, sessions[-1])
        last[address] = (time, last[address][1])
        last[address][1][-1] += 1
    with (site.truth / "visits.csv").open() as file:
        truth = [
            [a, b, datetime.fromisoformat(t), p, int(n)] for a, b, t, p, n, *_ in list(csv.reader(file))[1:]
        ]
    assert sorted(sessions) == sorted(truth)
    assert len(truth) == 4_000
    assert sum(visit[-1] for visit in truth) == site.counts["page"]


def test_audiences_differ_and_one_grows(site):
    visits = site.visits.to_pylist()
    entries = defaultdict(Counter)
    for visit in visits:
        entries[visit["audience"]][site.pages[visit["entry_page"]]] += 1
    assert len(entries) == 6
    assert all(owners.most_common(1)[0][0] == name and len(owners) > 3 for name, owners in entries.items())
    early, late = (Counter(visit["audience"] for visit in part) for part in (visits[:800], visits[-800:]))
    assert late["paddlers"] > 2 * early["paddlers"]
    goals = Counter(visit["audience"] for visit in visits if visit["reached_goal"])
    assert goals["campers"] > 5 * goals["help seekers"]
    assert 2_000 < len({visit["address"] for visit in visits}) < 3_600


def test_the_seed_decides_every_byte(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        generate_site(tmp_path / name, sessions=100, days=3, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


@pytest.mark.parametrize(("sessions", "pages"), [(1, 50), (30, 5_000)])
def test_any_size_of_site(tmp_path, sessions, pages):
    site = generate_site(tmp_path, sessions=sessions, days=3, pages=pages, compress=False)
    assert (len(site.pages), len(site.visits)) == (pages, sessions)
    assert sum(path.read_text().count("\n") for path in site.files) == site.lines


def test_only_an_earlier_site_is_replaced(tmp_path):
    generate_site(tmp_path, sessions=50, days=4)
    site = generate_site(tmp_path, sessions=50, days=2)
    assert sorted(site.logs.iterdir()) == sorted(site.files)
    site.files[-1].write_text("a real log\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"access\.log is not part of a generated site"):
        generate_site(tmp_path, sessions=50, days=2)
    assert contents(tmp_path) == before


def test_the_command(tmp_path, capsys):
    main(["generate", str(tmp_path), "--sessions", "50", "--days", "3", "--plain", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["lines"] == sum(path.read_text().count("\n") for path in (tmp_path / "logs").iterdir())
    for arguments, cause in (
        ([str(tmp_path), "--days", "0"], "days is 0"),
        ([result["files"][0]], "Cannot write"),
    ):
        with pytest.raises(SystemExit, match="2"):
            main(["generate", *arguments])
        assert cause in capsys.readouterr().err
