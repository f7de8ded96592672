"""Log text to fields, as the server wrote them. Each line finds its own format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns, scanner
from cocluster_spark.logs.builtin import JSON_KEYS, candidates
from cocluster_spark.logs.columns import Text
from cocluster_spark.logs.formats import Format, compile_fields
from cocluster_spark.logs.times import parse_times

MAX_LINE_BYTES = 256 << 10
FIELDS_LINE = b"#Fields:"

# What became of a line. From TOO_LONG on, it is rejected.
REQUEST, SKIPPED, TOO_LONG, UNKNOWN_FORMAT, FIELDS_MISMATCH, BAD_TIMESTAMP = range(6)
REASONS = [None, None, "line_too_long", "unknown_format", "fields_mismatch", "bad_timestamp"]
REASONS += ["no_visitor", "no_url", "no_session"]  # Of event tables.

ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)|([\"\\/]))")


@dataclass(frozen=True)
class Chunk:
    """Whole lines of one file, each ending in a newline. `header` holds the #Fields in force above them."""

    file: int
    first_line: int
    header: str
    text: bytes


class Fields:
    """Requests before any meaning is given to them. An absent text is empty, and an absent number null."""

    def __init__(self, time: pa.Array, text: dict[str, Text], numbers: dict[str, pa.Array]) -> None:
        self.time = time
        self.text = defaultdict(lambda: columns.constant("", len(time)), text)
        self.numbers = defaultdict(lambda: pa.nulls(len(time), pa.int64()), numbers)


@dataclass(frozen=True)
class Match:
    """The lines that fit one format, and spans[role, start or end, line]."""

    name: str
    roles: Sequence[str]
    lines: np.ndarray
    spans: np.ndarray
    time_pattern: str | None = None


class Lines:
    """The lines of some chunks, with each one's file, position and outcome."""

    def __init__(self, chunks: Sequence[Chunk], settings: IngestSettings) -> None:
        self.settings = settings
        self.data = np.frombuffer(bytearray().join(chunk.text for chunk in chunks), np.uint8)
        self.ends = np.flatnonzero(self.data == ord("\n"))
        self.starts = np.concatenate([[0], self.ends + 1])[:-1]
        bounds = np.searchsorted(self.starts, np.cumsum([0, *(len(chunk.text) for chunk in chunks)]))
        sizes = np.diff(bounds)
        self.file = np.repeat([chunk.file for chunk in chunks], sizes).astype(np.int32)
        self.position = np.arange(len(self.ends))
        self.position += np.repeat(
            np.array([chunk.first_line for chunk in chunks], np.int64) - bounds[:-1], sizes
        )

        is_long = self.ends - self.starts > MAX_LINE_BYTES
        scanner.trim(self.data, self.starts, self.ends)
        is_comment = ~is_long & (self.data[self.starts] == ord("#"))
        is_skipped = is_comment | (self.starts == self.ends)
        self.outcome = np.select([is_long, is_skipped], [TOO_LONG, SKIPPED], UNKNOWN_FORMAT)

        # By a format's head, the lines that failed in it. Most of the built-in formats share one with others.
        self._wrong_heads: dict[bytes, np.ndarray] = defaultdict(partial(np.zeros, len(self.ends), bool))
        self._headers = {int(first): chunk.header for first, chunk in zip(bounds, chunks, strict=False)}
        for line in np.flatnonzero(is_comment).tolist():
            header = header_of(self.data[self.starts[line] : self.ends[line]].tobytes())
            if header is not None:
                self._headers[line] = header

    def requests(self) -> Iterator[tuple[str, np.ndarray, Fields]]:
        """For each format met: its name, its lines and their fields. Afterwards `outcome` is final."""
        for match in self.matches():
            times = self._times(match)
            is_good = times.is_valid().to_numpy(zero_copy_only=False)
            self.outcome[match.lines[~is_good]] = BAD_TIMESTAMP
            if is_good.any():
                spans = match.spans if is_good.all() else match.spans.compress(is_good, axis=2)
                yield match.name, match.lines[is_good], self._fields(match, spans, pc.filter(times, is_good))

    def matches(self) -> Iterator[Match]:
        visitor = self.settings.visitor
        choices = candidates(self.settings.format, visitor[7:] if visitor.startswith("cookie:") else None)
        if choices.takes_w3c:
            for header, lines in self._under_headers():
                self.outcome[lines] = FIELDS_MISMATCH
                if known := compile_fields(header):
                    yield from self._scan(known, False, lines)
        lines = np.flatnonzero(self.outcome == UNKNOWN_FORMAT)
        if choices.takes_json:
            yield from self._scan_json(lines[self.data[self.starts[lines]] == ord("{")])
        for known, is_open in choices.attempts:
            lines = lines[self.outcome[lines] == UNKNOWN_FORMAT]
            if not len(lines):
                break
            yield from self._scan(known, is_open, lines)

    def _under_headers(self) -> Iterator[tuple[str, np.ndarray]]:
        firsts = sorted(self._headers)
        runs = defaultdict(list)
        for first, last in pairwise([*firsts, len(self.starts)]):
            if header := self._headers[first]:
                runs[header].append(first + np.flatnonzero(self.outcome[first:last] == UNKNOWN_FORMAT))
        return ((header, np.concatenate(lines)) for header, lines in runs.items())

    def _scan(self, known: Format, is_open: bool, lines: np.ndarray) -> Iterator[Match]:
        is_wrong = self._wrong_heads[known.head]
        lines = lines[~is_wrong[lines]]
        spans = np.empty((len(known.roles), 2, len(lines)), np.int32)
        bounds = self.starts[lines], self.ends[lines]
        results = scanner.scan_format(self.data, *bounds, known.steps, known.literals, is_open, spans)
        is_wrong[lines[results == scanner.WRONG_HEAD]] = True
        if (fits := results == scanner.FITS).any():
            self.outcome[lines[fits]] = REQUEST
            yield Match(
                known.name, known.roles, lines[fits], spans.compress(fits, axis=2), known.time_pattern
            )

    def _scan_json(self, lines: np.ndarray) -> Iterator[Match]:
        if not len(lines):
            return
        roles, keys, slots = _json_keys(self.settings.visitor)
        spans = np.zeros((len(roles), 2, len(lines)), np.int32)
        fits = scanner.scan_json(self.data, self.starts[lines], self.ends[lines], keys, slots, spans)
        has = dict(zip(roles, spans[:, 1] > 0, strict=True))
        fits &= (
            has["time"]
            & (has["client"] | has["forwarded"])
            & (has["request"] | has["target"] | has["status"])
        )
        if fits.any():
            self.outcome[lines[fits]] = REQUEST
            yield Match("json", roles, lines[fits], spans.compress(fits, axis=2))

    def _values(self, span: np.ndarray) -> pa.Array:
        offsets, values = scanner.gather(self.data, span[0], span[1])
        return pa.Array.from_buffers(
            pa.binary(), span.shape[1], [None, *map(pa.py_buffer, (offsets, values))]
        )

    def _times(self, match: Match) -> pa.Array:
        spans = dict(zip(match.roles, match.spans, strict=True))
        texts = self._values(spans["time"])
        if "date" in spans:
            texts = pc.binary_join_element_wise(self._values(spans["date"]), texts, b" ")
        if match.time_pattern:
            texts = _decoded(texts)
        # W3C times are UTC by definition.
        return parse_times(texts, "UTC" if "date" in spans else self.settings.timezone, match.time_pattern)

    def _fields(self, match: Match, spans: np.ndarray, times: pa.Array) -> Fields:
        text, numbers = {}, {}
        for role, span in zip(match.roles, spans, strict=True):
            if role in {"status", "bytes"}:
                values = scanner.integers(self.data, span[0], span[1])
                numbers[role] = pa.array(values, mask=(values < 0) | (values > 999) & (role == "status"))
            elif role not in {"date", "time"} and span[1].any():
                distinct = self._values(span).dictionary_encode()
                text[role] = columns.coded(distinct.indices, _decoded(distinct.dictionary))
        if match.name in {"w3c", "cloudfront"}:
            for role in {"agent", "cookies"} & text.keys():
                (text[role],) = columns.per_distinct(_w3c_text, text[role])
        fields = Fields(times, text, numbers)
        _split_request(fields)
        return fields


def header_of(line: bytes) -> str | None:
    """The names on a #Fields line; None for any other line."""
    line = line.removeprefix(b"\xef\xbb\xbf").strip()
    return line[len(FIELDS_LINE) :].decode(errors="replace") if line.startswith(FIELDS_LINE) else None


def _split_request(fields: Fields) -> None:
    text = fields.text
    if "request" in text:
        parts = columns.extract(
            text.pop("request"), r"(?s)^(?P<method>[A-Za-z][A-Za-z_-]{1,19}) +(?P<target>.+)"
        )
        bare = pc.replace_substring_regex(
            parts["target"].dictionary, r" +(HTTP/\S*)?$", "", max_replacements=1
        )
        text["method"] = columns.either(text["method"], parts["method"])
        # A logged request line is what the client asked for, where a logged path may have been rewritten.
        text["target"] = columns.either(columns.recoded(parts["target"], bare), text["target"])
    if "endpoint" in text:
        endpoint = text.pop("endpoint")
        text["client"] = columns.recoded(
            endpoint, pc.replace_substring_regex(endpoint.dictionary, r":\d+$", "")
        )


def _decoded(values: pa.Array) -> pa.Array:
    """Binary values as text, without the escapes that servers add."""
    is_odd = pc.match_substring_regex(values, r"[^\x00-\x5b\x5d-\x7f]")
    if pc.any(is_odd).as_py():  # Not true_count, which can crash pyarrow 14.
        odd = [
            ESCAPE.sub(_unescape, value).decode(errors="replace")
            for value in values.filter(is_odd).to_pylist()
        ]
        values = pc.replace_with_mask(values, is_odd, pa.array(odd, pa.string()).view(pa.binary()))
    return values.view(pa.string())


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes([int(match[1], 16)])
    if match[2]:
        units = bytes.fromhex(match[2].translate(None, b"\\u").decode())
        return units.decode("utf-16-be", errors="replace").encode()
    return match[3]


def _w3c_text(text: str) -> tuple[str]:
    """IIS writes a space as "+". CloudFront percent-encodes it, in older logs twice."""
    return (unquote(unquote(text.replace("+", " "))),)


@lru_cache(maxsize=16)
def _json_keys(visitor: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The roles, then the `keys` and `slots` of `scanner.scan_json`."""
    cookie = visitor.removeprefix("cookie:")
    known = JSON_KEYS | {"cookie": f"cookie_{cookie} Cookies.{cookie}"}
    entries = []
    for slot, names in enumerate(known.values()):
        for rank, name in enumerate(names.split()):
            key = 0
            for part in name.encode().split(b"."):
                key = scanner.hash_key(key, np.frombuffer(bytearray(part), np.uint8), 0, len(part))
            entries.append((key, slot, rank))
    table = np.array(sorted(entries), np.int64)
    return list(known), table[:, 0].copy(), table[:, 1:].copy()
