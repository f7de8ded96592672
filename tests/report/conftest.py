"""Each run is built once. The demo's comes from the first notebook, so that it costs nothing twice."""

import contextlib
import random
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

import cocluster_spark as cocluster

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(scope="session")
def run_notebook(spark):
    def run(name, folder, **scope):
        with contextlib.chdir(folder):
            return SimpleNamespace(**runpy.run_path(str(NOTEBOOKS / name), scope))

    return run


@pytest.fixture(scope="session")
def demo(run_notebook, tmp_path_factory):
    """The variables of the first notebook, run as plain Python. `root` holds its logs and tables."""
    folder = tmp_path_factory.mktemp("demo")
    scope = run_notebook("1_logs_to_coclusters.py", folder)
    scope.root = folder / scope.folder
    return scope


@pytest.fixture(scope="session")
def hostile(spark, tmp_path_factory):
    """A small site whose every text is an attack, and whose counts are known.

    Visitors 0-59 read one section and 60-119 the other, all its pages but one, in order. Every fourth meets
    an error. Visitor 0 alone enters on a private page, from a private host, and meets a private error.
    """
    folder = tmp_path_factory.mktemp("hostile") / "it's `here`"
    folder.mkdir()
    sections = [
        ["/a/%3Cscript%3Ewindow.pwned=1%3C/script%3E", "/a/%22%3E%3Cimg%20src=x%20onerror=window.pwned=1%3E"],
        ["/b/x');%20DROP%20TABLE%20sessions;--", "/b/x;=HYPERLINK(1)%7B%7B7*7%7D%7D"],
    ]
    sections = [
        pages + [f"/{name}/{n}" for n in range(4)] for name, pages in zip("ab", sections, strict=True)
    ]
    draw, lines = random.Random(0), []
    for visitor in range(120):
        pages = sections[visitor // 60].copy()
        pages.pop(draw.randrange(6))
        requests = [(page, 200) for page in pages] + [("/gone/%3Cb%3E", 404)] * (visitor % 4 == 0)
        requests += [("/favicon.ico", 404)]
        referrer = "http://198.51.100.7/" if visitor % 2 else "https://=cmd.example/"
        if visitor == 0:
            requests, referrer = (
                [("/private-page", 200), ("/private-error", 500), *requests],
                "https://private.example/",
            )
        start = datetime(2025, 3, 3, tzinfo=UTC) + timedelta(minutes=10 * visitor)
        for number, (path, status) in enumerate(requests):
            time = f"{start + timedelta(seconds=20 * number):%d/%b/%Y:%H:%M:%S +0000}"
            lines.append(
                f'203.0.113.{visitor} - - [{time}] "GET {path} HTTP/1.1" {status} 9 "{"-" if number else referrer}" '
                '"Mozilla/5.0 (X11; Linux x86_64; <svg onload=window.pwned=1>) Gecko/20100101 Firefox/128.0"\n'
            )
    (folder / "access.log").write_text("".join(lines))
    out = folder / "tables"
    run = cocluster.run(spark, folder / "access.log", out, k=2, partitions=3, goals=["/a/1", "/nowhere"])
    names = ["=1+1</script><b onclick='x'>\"", "@SUM(1)'; --"]
    run.name(0, names[0])
    run.name(1, names[1])
    return SimpleNamespace(run=run, report=run.report(), out=out, names=names, lines=len(lines))
