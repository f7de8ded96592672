"""Text to batches of requests and rejects, with a tally. This is the whole work of a parsing task."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.identity import Reading
from cocluster_spark.logs.parse import FIELDS_LINE, MAX_LINE_BYTES, REASONS, TOO_LONG, Chunk, Lines, header_of
from cocluster_spark.logs.requests import client_addresses, to_requests

CHUNK_BYTES = 4 << 20
BATCH_BYTES = 16 << 20
FEW_REQUESTS = 10


@dataclass
class Tally:
    """`lines` counts by (file, outcome) and `formats` by (file, format's name). Files are numbered."""

    lines: Counter[tuple[int, int]] = field(default_factory=Counter)
    formats: Counter[tuple[int, str]] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    dates: set[date] = field(default_factory=set)
    from_one_address: int = 0
    named: int = 0  # Requests whose visitor is a cookie or user.

    def add(self, other: "Tally") -> None:
        self.lines.update(other.lines)
        self.formats.update(other.formats)
        self.kinds.update(other.kinds)
        self.dates |= other.dates
        self.from_one_address += other.from_one_address
        self.named += other.named

    def rejects(self) -> Counter[str]:
        reasons: Counter[str] = Counter()
        for (_, outcome), count in self.lines.items():
            if reason := REASONS[outcome]:
                reasons[reason] += count
        return reasons

    def warnings(self, settings: IngestSettings) -> list[str]:
        requests, found = self.kinds.total(), []
        if requests >= FEW_REQUESTS and self.from_one_address > requests / 2 and not self.named:
            found.append(
                f"one address made {self.from_one_address / requests:.0%} of the requests. If it is a proxy or load "
                "balancer, log X-Forwarded-For and name the proxy with --trusted-proxy, or visitors are merged."
            )
        if requests and settings.has_named_visitors and not self.named:
            found.append(f"no request has a {settings.visitor}, so visitors are told by address and agent.")
        if requests >= FEW_REQUESTS and not self.kinds["page"]:
            found.append("none of the requests is a page view. The `reason` column of `requests` says why.")
        return found


@dataclass
class Batch:
    requests: list[pa.RecordBatch]
    rejects: pa.RecordBatch
    tally: Tally


def read_chunks(stream: IO[bytes], reading: Reading, file: int) -> Iterator[Chunk]:
    """The new lines of a file, up to the length that was surveyed. It may have grown since."""
    survey, header = reading.survey, ""
    line = reading.continues.whole_lines + 1 if reading.continues else 1
    if survey.has_fields:
        for text in _whole_lines(stream, reading.start):
            header = _last_header(text, header)
    else:
        stream.seek(reading.start)
    for text in _whole_lines(stream, reading.size):
        yield Chunk(file, line, header, text)
        line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        header = _last_header(text, header) if survey.has_fields else header
    if line - 1 != survey.whole_lines + (survey.size > survey.whole_bytes):
        raise EOFError


def _whole_lines(stream: IO[bytes], size: int) -> Iterator[bytes]:
    rest = b""
    while size:
        block = stream.read(min(size, CHUNK_BYTES))
        if not block:
            raise EOFError
        size -= len(block)
        if end := block.rfind(b"\n") + 1:
            yield rest + memoryview(block)[:end]
            rest = b""
        # Of an overlong line, just enough is kept to have it rejected.
        rest = (rest + block[end:])[: MAX_LINE_BYTES + 1]
    if rest:
        yield rest + b"\n"


def _last_header(text: bytes, before: str) -> str:
    end = len(text)
    while (at := text.rfind(FIELDS_LINE, 0, end)) >= 0:
        end = text.rfind(b"\n", 0, at) + 1
        if (header := header_of(text[end : text.index(b"\n", at)])) is not None:
            return header
    return before


def batched(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Chunks in lots worth a pass each, so that small files share one."""
    lot, size = [], 0
    for chunk in chunks:
        lot.append(chunk)
        size += len(chunk.text)
        if size >= BATCH_BYTES:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def parse_batch(chunks: Sequence[Chunk], names: pa.Array, settings: IngestSettings, hasher: Hasher) -> Batch:
    """`names` are those of the files, by number."""
    lines, tally, requests = Lines(chunks, settings), Tally(), []

    def origin(rows: np.ndarray) -> dict[str, pa.Array]:
        files = pa.array(lines.file[rows]).dictionary_encode()
        return {
            "file": columns.coded(files.indices, names.take(files.dictionary)),
            "position": lines.position[rows],
        }

    for name, rows, fields in lines.requests():
        addresses = client_addresses(fields, settings)
        requests.append(
            pa.RecordBatch.from_pydict(to_requests(fields, addresses, settings, hasher) | origin(rows))
        )
        tally.formats.update({(file, name): count for file, count in _counts(lines.file[rows])})
        tally.kinds.update(columns.counts(requests[-1]["kind"]))
        tally.dates.update(requests[-1]["date"].unique().to_pylist())
        tally.from_one_address += int(
            np.bincount(columns.recoded(addresses, addresses.dictionary).indices.to_numpy()).max()
        )
        if settings.has_named_visitors:
            ids = (requests[-1][name].cast(pa.string()) for name in ("visitor_id", "client_id"))
            tally.named += pc.sum(pc.not_equal(*ids), min_count=0).as_py()
    pairs = _counts(lines.file.astype(np.int64) * len(REASONS) + lines.outcome)
    tally.lines.update({divmod(pair, len(REASONS)): count for pair, count in pairs})
    rejected = np.flatnonzero(lines.outcome >= TOO_LONG)
    reasons = columns.coded(lines.outcome[rejected], REASONS)
    return Batch(requests, pa.RecordBatch.from_pydict(origin(rejected) | {"reason": reasons}), tally)


def _counts(numbers: np.ndarray) -> Iterator[tuple[int, int]]:
    counts = np.bincount(numbers)
    return ((number, int(counts[number])) for number in np.flatnonzero(counts).tolist())
