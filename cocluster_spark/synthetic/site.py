"""A fictional site's access logs, with the truth about its audiences."""

import csv
import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cocluster_spark.errors import InputError
from cocluster_spark.synthetic.site_map import AUDIENCES, FEWEST_PAGES, GOAL, SiteMap
from cocluster_spark.synthetic.site_traffic import KINDS, Traffic
from cocluster_spark.synthetic.site_visits import DAY, Visits, draw_visits

FIRST_DAY = date(2025, 3, 3)  # a Monday
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
LIMITS = {
    "sessions": (1, 5_000_000),
    "days": (1, 3_660),
    "pages": (FEWEST_PAGES, 1_000_000),
    "seed": (0, 2**63),
}
LINES_AT_ONCE = 200_000
MANIFEST = "truth/files.csv"


@dataclass(frozen=True)
class Site:
    """What `generate_site` wrote."""

    logs: Path  # the folder to ingest
    truth: Path  # the folder of pages.csv, visits.csv and counts.csv
    files: list[Path]  # the logs, oldest first
    lines: int
    counts: dict[str, int]  # lines of each kind
    pages: dict[str, str]  # each page's audience, or "shared"
    visits: pa.Table  # address, agent, start, entry_page, views, reached_goal, audience
    goal: str = GOAL


def generate_site(
    folder: str | os.PathLike[str],
    *,
    sessions: int = 20_000,
    days: int = 14,
    seed: int = 0,
    pages: int = 300,
    compress: bool = True,
) -> Site:
    """Write one Combined-format log a day to `folder`/logs, and the truth to `folder`/truth.

    A visit makes about 13 lines. The same arguments give the same bytes. An earlier site in the folder
    is replaced, but nothing else is.
    """
    for name, value in {"sessions": sessions, "days": days, "pages": pages, "seed": seed}.items():
        least, most = LIMITS[name]
        if not least <= value <= most:
            raise InputError(f"{name} is {value:,}, but must be between {least:,} and {most:,}.")
    root = Path(folder).expanduser()
    try:
        earlier = _earlier_files(root)
        root.mkdir(parents=True, exist_ok=True)
        rng, site_map = np.random.default_rng(seed), SiteMap(pages)
        visits = draw_visits(rng, site_map, sessions, days)
        traffic = Traffic(rng, site_map, visits, days)
        counts = np.bincount(traffic.requests["kind"], minlength=len(KINDS)).tolist()
        site = Site(
            logs=root / "logs",
            truth=root / "truth",
            files=[root / "logs" / _log_name(age, compress) for age in reversed(range(days))],
            lines=sum(counts),
            counts=dict(zip(KINDS, counts, strict=True)),
            pages=dict(zip(site_map.paths, site_map.owners, strict=True)),
            visits=_visit_table(site_map, visits, traffic),
        )
        _write(root, site, traffic, earlier)
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Name another folder.") from error
    return site


def _log_name(age: int, compress: bool) -> str:
    """As logrotate names them with `delaycompress`."""
    return "access.log" + (f".{age}" if age else "") + (".gz" if compress and age > 1 else "")


def _earlier_files(root: Path) -> list[Path]:
    """The files of a site that was generated here before. Any other in their folders is a reason to stop."""
    manifest = root / MANIFEST
    listed = set(manifest.read_text(errors="replace").splitlines()) if manifest.is_file() else set()
    present = [path for part in ("logs", "truth") for path in sorted((root / part).glob("*"))]
    for path in present:
        is_ours = "file,bytes" in listed if path == manifest else _listing(root, path) in listed
        if not is_ours:
            raise InputError(f"{path} is not part of a generated site. Name a new or empty folder.")
    return present


def _listing(root: Path, path: Path) -> str:
    return f"{path.relative_to(root).as_posix()},{path.stat().st_size}"


def _write(root: Path, site: Site, traffic: Traffic, earlier: list[Path]) -> None:
    """Write beside the destination and then move, so that an interruption leaves no half-written site."""
    with tempfile.TemporaryDirectory(prefix=".generating-", dir=root) as scratch:
        draft = Path(scratch)
        for part in (site.logs, site.truth):
            part.mkdir(exist_ok=True)
            (draft / part.name).mkdir()
        printer = _Printer(traffic)
        for day, path in enumerate(site.files):
            with (draft / "logs" / path.name).open("wb") as file:
                if path.suffix == ".gz":
                    with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                        packed.writelines(printer.day(day))
                else:
                    file.writelines(printer.day(day))
        for name, header, values in (
            ("pages.csv", ("page", "audience"), site.pages),
            ("counts.csv", ("kind", "lines"), site.counts),
        ):
            with (draft / "truth" / name).open("w", newline="") as text:
                csv.writer(text, lineterminator="\n").writerows([header, *values.items()])
        pyarrow.csv.write_csv(site.visits, draft / "truth" / "visits.csv")
        written = sorted(draft.glob("*/*"))
        (draft / MANIFEST).write_text("\n".join(["file,bytes", *(_listing(draft, p) for p in written), ""]))
        for path in earlier:
            path.unlink()
        for path in [draft / MANIFEST, *written]:
            path.rename(root / path.relative_to(draft))


def _visit_table(site_map: SiteMap, visits: Visits, traffic: Traffic) -> pa.Table:
    midnight = int(datetime.combine(FIRST_DAY, datetime.min.time(), UTC).timestamp())
    columns = {
        "address": pa.array(traffic.addresses).take(visits.visitor),
        "agent": pa.array(traffic.agents).take(visits.visitor),
        "start": pa.array(midnight + visits.time[visits.first], pa.timestamp("s", "UTC")),
        "entry_page": pa.array(site_map.paths).take(visits.page[visits.first]),
        "views": visits.length,
        "reached_goal": visits.page[visits.first + visits.length - 1] == site_map.paths.index(GOAL),
        "audience": pa.array([audience.name for audience in AUDIENCES]).take(visits.audience),
    }
    return pa.table(columns).sort_by("start")


class _Printer:
    """Requests as log lines. Each distinct value is formatted once, and Arrow joins the pieces."""

    def __init__(self, traffic: Traffic) -> None:
        self.requests = traffic.requests
        self.addresses, self.agents = pa.array(traffic.addresses), pa.array(traffic.agents)
        self.texts = pa.array(traffic.texts)
        self.sizes = np.array(
            [2_000 + zlib.crc32(text.split("?")[0].encode()) % 60_000 for text in traffic.texts]
        )
        self.minutes = pa.array([f"{minute // 60:02}:{minute % 60:02}:" for minute in range(1440)])
        self.seconds = pa.array([f'{second:02} +0000] "GET ' for second in range(60)])

    def day(self, day: int) -> Iterator[pa.Buffer]:
        start, end = np.searchsorted(self.requests["time"], [day * DAY, (day + 1) * DAY])
        today = FIRST_DAY + timedelta(day)
        stamp = f" - - [{today.day:02}/{MONTHS[today.month - 1]}/{today.year}:"
        for first in range(start, end, LINES_AT_ONCE):
            part = slice(first, min(first + LINES_AT_ONCE, end))
            lines = self._lines(stamp, **{field: column[part] for field, column in self.requests.items()})
            yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()

    def _lines(self, stamp: str, **request: np.ndarray) -> pa.Array:
        status, client, second = request["status"], request["client"], request["time"] % DAY
        size = np.select([status == 200, status == 304], [self.sizes[request["target"]], 0], 162)
        address = self.addresses.take(client)
        lines = pc.binary_join_element_wise(
            *(address, stamp, self.minutes.take(second // 60), self.seconds.take(second % 60)),
            *(self.texts.take(request["target"]), ' HTTP/1.1" '),
            *(pa.array(status).cast("string"), " ", pa.array(size).cast("string")),
            *(' "', self.texts.take(request["referrer"]), '" "', self.agents.take(client), '"\n'),
            "",
        )
        cut_short = pc.binary_join_element_wise(address, stamp[:12], "\n", "")
        return pc.if_else(request["kind"] == KINDS.index("broken"), cut_short, lines)
