"""Which row of a text table names its columns, if any does. No Spark."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest

from cocluster_spark.errors import InputError

Row = Sequence[str]

MOST_TITLE_ROWS = 40


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WEIGHT_WORDS = _words("weight weights count counts hits views pageviews seconds rating frequency freq")
TEXT_WORDS = _words("text content description body abstract")
LABEL_WORDS = _words("label class category")
COLUMN_WORDS = (WEIGHT_WORDS | TEXT_WORDS | LABEL_WORDS) | _words(
    """id key name source target src dst dest destination from to row col column node object type value
    session visit visitor user customer client page url uri path link item product sku article query search
    document doc paper author subject term word keyword tag title topic group cluster segment section score
    clicks duration time timestamp date event host referrer agent"""
)
TOTAL_WORDS = _words("total totals total: sum subtotal summe gesamt totaal totale") | {"grand total"}


def words_of(name: str) -> list[str]:
    """The words of a column name: `sessionId`, `Session ID` and `session_id` give the same two."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def kind_of(cell: str) -> str:
    """`words` if the cell could be a column's name, else the kind of value that it is."""
    if re.fullmatch(r"[-+]?[.,]?\d[\d.,\s']*([eE][-+]?\d+)?", cell):
        return "number"
    if re.match(r"/|\w+://", cell):
        return "path"
    if re.match(r"\d|\S*[\d@]\S*$", cell):
        return "code"
    return "words"


def find_header(name: str, rows: Sequence[Row], expected: Collection[str] = ()) -> int | None:
    """The index of the header, or None if the table starts with data. What lies above a header is a title.

    `expected` adds to the words that are known to name columns. Where the first row could be either,
    this refuses, since a guess would lose a row or invent one.
    """
    known = COLUMN_WORDS.union(*map(words_of, expected))
    candidates = [index for index, row in enumerate(rows[:MOST_TITLE_ROWS]) if _filled(row) >= 2]
    for index in candidates:
        row = rows[index]
        below = [other for other in rows[index + 1 :] if other != row and _filled(other) >= 2]
        if _all_known(row, known):
            return index
        if _is_header(row, below, known):
            if any(_filled(above) >= _filled(row) and not _is_remark(above) for above in rows[:index]):
                break
            return index
        if _fits(row, below[len(below) // 2 :]) and not _is_remark(row):
            break
    if not candidates:
        return None
    first, *rest = (row for row in rows if _filled(row) >= 2)
    if _is_header(first, rest, known) is None:
        shown = ", ".join(cell[:40] for cell in first[:4])
        raise InputError(
            f"{name}: cannot tell whether the first row ({shown}) names the columns or is data. "
            "Start the file with a header of usual names, such as source,target or id,text or id,label."
        )
    return None


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_remark(row: Row) -> bool:
    return row[0].startswith("#") or row[0].endswith(":")


def _is_known(cell: str, known: Collection[str]) -> bool:
    words = words_of(cell)
    if not words or kind_of(cell) != "words":
        return False
    is_an_id = len(words) <= 2 and words[-1] == "id"
    return is_an_id or all(word in known or word.removesuffix("s") in known for word in words)


def _all_known(row: Row, known: Collection[str]) -> bool:
    """The first cell may be empty, as above the row numbers that pandas and R write."""
    return all(_is_known(cell, known) for cell in (row if row[0] else row[1:]))


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, set[str]]]:
    """Each filled cell of `row`, with the values under it."""
    return [
        (cell, set(filter(None, column))) for cell, *column in zip_longest(row, *below, fillvalue="") if cell
    ]


def _is_header(row: Row, below: Sequence[Row], known: Collection[str]) -> bool | None:
    """Each column votes on whether its cell stands out from the values under it. None if none can tell."""
    stands_out, as_value = [], 0
    for cell, values in _columns(row, below):
        kind, kinds = kind_of(cell), set(map(kind_of, values))
        if kind == "number":
            return False
        is_numbered_name = kind == "code" and kinds == {"number"} and cell[0].isalpha()  # node1,node2
        if is_numbered_name or (kind == "words" and kinds and "words" not in kinds):
            stands_out.append(cell)
        elif kind != "words" or cell in values or len(cell.split()) > 4:
            as_value += 1
    if as_value and as_value >= len(stands_out):
        return False
    if stands_out:
        # One odd id, such as "guest" among numbers, does not make a header. A word above the weights does.
        has_known_word = any(word in known for cell in row for word in words_of(cell))
        return True if len(stands_out) > 1 or has_known_word or stands_out[0] in row[2:] else None
    named = [words_of(cell) for cell in row if _is_known(cell, known)]
    return True if 2 * len(named) > len(row) or any(words[-1] in {"id", "label"} for words in named) else None


def _fits(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is made like the rows of data."""
    is_as_long = any(len(other) == len(row) for other in below)
    return is_as_long and all(kind_of(cell) in map(kind_of, values) for cell, values in _columns(row, below))
