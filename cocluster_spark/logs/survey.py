"""A first, quick read of a file: is it a whole log, how long is its text, and what identifies that text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import READ_ERRORS, LogFile, grouped, map_files, printable
from cocluster_spark.logs.packing import packed_row, values_of
from cocluster_spark.logs.parse import FIELDS_LINE, SKIPPED, Chunk, Lines

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

BLOCK_BYTES = 4 << 20
DRIVER_BYTES = 1 << 30  # Up to this much on local disk, threads finish before a Spark job would.
TASK_BYTES = 64 << 20

# The lengths at which a ladder holds the hash of the text so far: 1% apart, up to 30 terabytes.
RUNGS = list(accumulate(range(2800), lambda length, _: length + max(1, length // 100), initial=1))
RUNG_BYTES = 4
# A log's head ends this far into its first request, because every IIS file starts with the same header.
HEAD = re.compile(rb"(?:\xef\xbb\xbf)?(?:#[^\n]*\n|\s)*+.{64}", re.DOTALL)

EMPTY, DAMAGED, NO_LOG = "empty", "damaged", "not an access log in a known format"


@dataclass(frozen=True)
class Survey:
    """Sizes are of the unpacked text. A last line without its newline is not among the whole ones.

    `head` is empty for a very short text. `prefixes` are fingerprints at the lengths that were asked for.
    """

    file: LogFile
    problem: str | None = None
    size: int = 0
    whole_bytes: int = 0
    whole_lines: int = 0
    has_fields: bool = False
    fingerprint: str = ""
    head: str = ""
    ladder: bytes = b""
    prefixes: frozenset[str] = frozenset()
    sample: bytes = field(default=b"", repr=False)


def nothing_to_read(surveys: Sequence[Survey]) -> InputError:
    problems = sorted(surveys, key=lambda survey: survey.problem == EMPTY)
    named = "; ".join(f"{printable(survey.file.name)} is {survey.problem}" for survey in problems[:5])
    remedies = {
        EMPTY: "Give a log that holds requests.",
        DAMAGED: "Copy a damaged file again.",
        NO_LOG: "For a log in a format of its own, paste the server's format string after --format. For a table "
        "of events, name its columns with --time-column, --visitor-column and --url-column.",
    }
    remedy = remedies.get(problems[0].problem or "", "")
    return InputError(
        f"There are no requests to load: {named}{'; ...' * (len(surveys) > 5)}. {remedy}".strip()
    )


@dataclass(frozen=True)
class Surveyor:
    """`lengths` are those of known logs, by head. `samples` are the bytes to keep of each file's start."""

    settings: IngestSettings
    hasher: Hasher
    lengths: Mapping[str, Sequence[int]] = field(default_factory=dict)
    samples: Mapping[str, int] = field(default_factory=dict)
    only_samples: bool = False

    def survey_all(self, spark: "SparkSession | None", files: Sequence[LogFile]) -> list[Survey]:
        is_near = (
            not any(file.is_remote for file in files) and sum(file.size for file in files) <= DRIVER_BYTES
        )
        if spark is None or is_near:
            with ThreadPoolExecutor(4) as pool:
                return list(pool.map(self.survey, files))

        def task(some: Iterable[LogFile]) -> Iterator[pa.RecordBatch]:
            return (packed_row(self.survey(file)) for file in some)

        groups = grouped(files, [file.size for file in files], TASK_BYTES)
        surveys = values_of(map_files(spark, groups, task, "value binary"))
        return sorted(surveys, key=lambda survey: survey.file.name)

    def survey(self, file: LogFile) -> Survey:
        bare = replace(file, content=None)
        try:
            with file.open() as stream:
                return self._read(bare, stream)
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None)
            return Survey(bare, f"unreadable: {cause.lower()}" if cause else DAMAGED)

    def _read(self, file: LogFile, stream: IO[bytes]) -> Survey:
        sample_bytes = self.samples.get(file.name, 0)
        block = stream.read(max(BLOCK_BYTES, sample_bytes))
        if problem := self._problem(block):
            return Survey(file, problem)
        sample = block[:sample_bytes]
        if len(block) >= sample_bytes:
            sample = sample[: sample.rfind(b"\n") + 1]
        if self.only_samples:
            return Survey(file, sample=sample)

        start = HEAD.match(block, 0, BLOCK_BYTES)
        head = self._fingerprint(start[0]) if start else ""
        wanted = {*self.lengths.get(head, ()), *self.lengths.get("", ())}
        stops = sorted({*wanted, *RUNGS}) if wanted else RUNGS
        running, digests = self.hasher.for_text(), {}
        size = whole_bytes = whole_lines = 0
        has_fields, edge = False, b""
        for text in chain([block], iter(partial(stream.read, BLOCK_BYTES), b"")):
            view, at = memoryview(text), 0
            for stop in stops[bisect_right(stops, size) : bisect_right(stops, size + len(text))]:
                running.update(view[at : stop - size])
                digests[stop], at = running.digest(), stop - size
            running.update(view[at:])
            if (last := text.rfind(b"\n")) >= 0:
                whole_bytes = size + last + 1
                whole_lines += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            has_fields = (
                has_fields or FIELDS_LINE in edge + text[:8] or (b"#" in text and FIELDS_LINE in text)
            )
            size, edge = size + len(text), text[-8:]
        ladder = b"".join(digests[rung][:RUNG_BYTES] for rung in RUNGS[: bisect_right(RUNGS, size)])
        prefixes = frozenset(digests[length][:16].hex() for length in wanted if length <= size)
        counts = size, whole_bytes, whole_lines
        return Survey(
            file, None, *counts, has_fields, running.hexdigest()[:32], head, ladder, prefixes, sample
        )

    def _fingerprint(self, text: bytes) -> str:
        running = self.hasher.for_text()
        running.update(text)
        return running.hexdigest()[:32]

    def _problem(self, start: bytes) -> str | None:
        if start[257:262] == b"ustar" or start.startswith(b"PK\x03\x04"):
            return "a tar or zip archive, to be unpacked first"
        for size in (2048, BLOCK_BYTES):
            lines = Lines([Chunk(0, 1, "", start[:size] + b"\n")], self.settings)
            if next(lines.matches(), None):
                return None
        return EMPTY if (lines.outcome == SKIPPED).all() else NO_LOG
