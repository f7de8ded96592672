"""The layout of a text table, decided from its first lines. No Spark."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cocluster_spark.errors import InputError
from cocluster_spark.sources.header import TOTAL_WORDS, find_header, kind_of

HEAD_LINES = 300
HEAD_LINE_BYTES = 100_000
SEPARATORS = "\t;,|"
PADDING = " \t\r\n\xa0\ufeff"
NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8')."


@dataclass(frozen=True)
class Layout:
    """How to read a text table."""

    separator: str
    escape: str  # what precedes a quote inside a quoted cell
    width: int  # fields in a usual line, empty ones at its end included
    names: tuple[str, ...]  # one for each column; empty where the header gives none
    header: tuple[str, ...]  # empty if there is none
    skipped: tuple[tuple[str, ...], ...]  # titles and totals: rows that are neither header nor data
    has_row_numbers: bool  # the first column is a data frame's index
    has_words: tuple[bool, ...]  # of the first two columns: words, where "Total" or "page" may be data
    is_multiline: bool
    line_end: str | None = None  # of a multi-line table; None for whatever ends the first line


def decode_head(name: str, head: Sequence[bytes]) -> list[str]:
    """The first lines as text. A line that was cut at `HEAD_LINE_BYTES` may end inside a character."""
    if head and head[0].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{name} is a spreadsheet or a zip archive. Save the table as CSV or Parquet.")
    try:
        lines = [line.decode(errors="ignore" if len(line) >= HEAD_LINE_BYTES else "strict") for line in head]
    except UnicodeDecodeError:
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise InputError(f"{name} {NOT_UTF8} The name of a compressed file must end in .gz or .bz2.")
    return lines


def find_layout(name: str, lines: Sequence[str], expected: Collection[str] = ()) -> Layout:
    """Work out the layout from the file's first lines. `expected` are likely names of its columns."""
    lines = [line.removeprefix("\ufeff") for line in lines]
    first = next((line for line in lines if line.strip(PADDING + SEPARATORS)), None)
    if first is None:
        raise InputError(f"{name} has no rows. Check the export that made it.")
    if re.match(r'\s*(\{\s*"|\[\s*(\{|$)|\{\s*$|<[?!]|<html)', first):
        raise InputError(f"{name} holds JSON or markup, not a table. Save it as CSV or Parquet.")
    declared = re.match(r'"?sep=(.)', first, re.IGNORECASE)
    # Spark's own writer puts a backslash before a quote; everything else doubles it.
    escape = "\\" if any(re.search(r'\\"[^",;|\t]', line) for line in lines) else '"'
    separator = declared[1] if declared else _find_separator(name, lines, escape)
    fields = [row for row in _split(lines, separator, escape) if any(row)]
    rows = [_without_empty_end(row) for row in fields]

    at = find_header(name, rows, expected)
    header: tuple[str, ...]
    if at is None:
        start = next((index for index, row in enumerate(rows) if not _is_comment(row)), len(rows))
        header, titles = (), rows[:start]
    else:
        start, header, titles = at + 1, rows[at], rows[:at]
    body = [row for row in rows[start:] if row != header and row[0].lower() not in TOTAL_WORDS]
    if start == len(rows) and len(lines) < HEAD_LINES:
        raise InputError(f"{name} has no rows below its header. Check the export that made it.")
    usual = _most_common([len(row) for row in fields[start:]] or [len(header)])
    # A column may have values but no name; a field past the header's last separator belongs to no column.
    room = usual if at is None else len(fields[at])
    count = max(len(header), min(room, max(map(len, body), default=0)), min(room, 2))
    ids = [row[0] for row in body if row[0]]
    has_words = tuple(
        any(kind_of(cell) == "words" for row in body for cell in row[column : column + 1] if cell)
        for column in range(2)
    )
    ends_in_total = len(lines) < HEAD_LINES and rows[-1][0].lower() in TOTAL_WORDS and not has_words[0]
    return Layout(
        separator=separator,
        escape=escape,
        width=max(usual, count),
        names=(*header, *[""] * (count - len(header))),
        header=header,
        skipped=(*titles, rows[-1]) if ends_in_total and body else tuple(titles),
        has_row_numbers=count > 2 and header[:1] in {("",), ("Unnamed: 0",)} and all(map(str.isdigit, ids)),
        has_words=has_words,
        is_multiline=any("\n" in cell for row in rows for cell in row),
    )


def _split(lines: Sequence[str], separator: str, escape: str) -> list[tuple[str, ...]]:
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        escapechar=None if escape == '"' else escape,
    )
    rows = []
    try:
        for row in reader:
            rows.append(tuple(cell.strip(PADDING) for cell in row))
    except csv.Error:
        pass  # A cell past the csv module's size limit: the rows above it tell the layout.
    return rows


def _find_separator(name: str, lines: Sequence[str], escape: str) -> str:
    """The separator that cuts the most rows into the same number of fields."""
    scores = {}
    for separator in SEPARATORS:
        usable = [line for line in lines if separator != "," or not _has_only_decimal_commas(line)]
        widths = [len(row) for row in _split(usable, separator, escape) if any(row)]
        cut = [width for width in widths if width > 1]
        # Rows count for more than even widths, so that one ragged row does not change the answer.
        score = len(cut) + cut.count(_most_common(cut)) if cut else 0
        scores[separator] = score / max(1, len(widths) + len(lines) - len(usable))
    best = [separator for separator in SEPARATORS if scores[separator] == max(scores.values())]
    if not scores[best[0]]:
        return ","
    if len(best) > 1 and best[0] != "\t":
        raise InputError(
            f"{name}: both {best[0]!r} and {best[1]!r} could separate the columns. "
            f"Add a header, or a first line such as sep={best[0]}"
        )
    return best[0]


def _has_only_decimal_commas(line: str) -> bool:
    return re.search(r"[;\t]", line) is not None and re.search(r"(?<!\d),|,(?!\d)", line) is None


def _is_comment(row: Sequence[str]) -> bool:
    return re.match(r"sep=.?$|#(\s|$)|```", row[0], re.IGNORECASE) is not None


def _without_empty_end(row: tuple[str, ...]) -> tuple[str, ...]:
    return row[: max(index for index, cell in enumerate(row) if cell) + 1]


def _most_common(values: Sequence[int]) -> int:
    return Counter(values).most_common(1)[0][0]
