"""Text tables through Spark's CSV reader, with the checks that every text table must pass."""

import re
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from cocluster_spark.errors import InputError
from cocluster_spark.sources.checks import Rows, any_of
from cocluster_spark.sources.header import COLUMN_WORDS, TOTAL_WORDS
from cocluster_spark.sources.layout import NOT_UTF8, Layout
from cocluster_spark.sources.locate import read_lines

UNEVEN = "uneven"  # the text of a row that has more or fewer fields than the layout's width
REPLACEMENT = "\ufffd"  # what Spark makes of bytes that are not UTF-8


def read_cells(spark: SparkSession, path: str, layout: Layout) -> DataFrame:
    """The data rows as columns c0, c1, ... of trimmed strings, null where empty, then `UNEVEN` and `file`."""
    names = [f"c{index}" for index in range(layout.width)]
    frame = spark.read.csv(
        path,
        schema=", ".join(f"{name} string" for name in [*names, UNEVEN]),
        sep=layout.separator,
        escape=layout.escape,
        multiLine=layout.is_multiline,
        lineSep=layout.line_end,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        mode="PERMISSIVE",
        columnNameOfCorruptRecord=UNEVEN,
        recursiveFileLookup=True,
    )
    cells = [_trimmed(F.col(name)) for name in names]
    # Spark numbers no lines, so the rows that are not data are known by what they say.
    skipped = [row for row in dict.fromkeys([*layout.skipped, layout.header]) if row]
    is_empty = F.coalesce(*cells).isNull()
    is_skipped = any_of([is_empty, _is_total(cells, layout), *(_says(cells, row) for row in skipped)])
    # One look at the first cell clears nearly every row.
    starts = {"", *TOTAL_WORDS, *(spelling for row in skipped for spelling in _spellings(row[0]))}
    is_suspect = F.lower(F.coalesce(cells[0], F.lit(""))).isin(*sorted(starts))
    frame = frame.where(~F.coalesce(is_suspect & is_skipped, F.lit(False)))
    named = [cell.alias(name) for cell, name in zip(cells, names, strict=True)]
    return frame.select(*named, UNEVEN, F.col("_metadata.file_name").alias("file"))


def conditions(layout: Layout, needed: int) -> dict[str, Column]:
    """What to look for in the rows, for `refuse_faults`. A row may leave out the cells after `needed`."""
    cells = [F.col(f"c{index}") for index in range(layout.width)]
    count = len(layout.names)
    separator = re.escape(layout.separator)
    bare = F.regexp_replace(F.regexp_replace(UNEVEN, '""', ""), '"[^"]*"', "x")
    is_short = F.size(F.split(bare, separator)) < needed
    is_long = bare.rlike(rf"^([^{separator}]*+{separator}){{{count}}}[\s{separator}]*+[^\s{separator}]")
    is_uneven = F.col(UNEVEN).isNotNull() & (is_short | is_long)
    names = {name.lower() for name in layout.header} | (set() if any(layout.has_words) else COLUMN_WORDS)
    found = {
        "ragged": any_of([is_uneven, *(cell.isNotNull() for cell in cells[count:])]),
        "replaced": any_of([cell.contains(REPLACEMENT) for cell in cells]),
    }
    if names and count > 1:
        first, second = (F.lower(cell).isin(*names) for cell in cells[:2])
        found["second header"] = first & second & (cells[0] != cells[1])
    if layout.is_multiline:
        found["line break"] = any_of([cell.contains("\n") for cell in cells])
        # An opening quote that was closed by the opening quote of a later row.
        swallowed = rf'(?s)^".*\n[^\n{separator}]*{separator}"'
        found["run on"] = any_of([cell.rlike(swallowed) for cell in cells])
    return found


def refuse_faults(spark: SparkSession, path: str, rows: Rows, layout: Layout, needed: int) -> None:
    """Raise for what the scan found. Only a file under suspicion is read again."""
    looked_for = conditions(layout, needed)
    if "replaced" in rows.found and _has_invalid_bytes(spark, path):
        raise InputError(f"{rows.name} {NOT_UTF8}")
    if "run on" in rows.found or ("line break" in rows.found and _has_odd_quotes(spark, path, layout)):
        raise rows.refuse(
            looked_for["run on" if "run on" in rows.found else "line break"],
            "a quote is never closed",
            'Put the cell in quotes and double the quotes inside it: "a 5"" disk".',
        )
    if "ragged" in rows.found:
        fields = F.split(UNEVEN, re.escape(layout.separator))
        raise rows.refuse(
            looked_for["ragged"],
            f"a row does not have the table's {len(layout.names)} columns",
            f"Complete or remove the row, or put quotes around any cell that holds {layout.separator!r}.",
            F.coalesce(fields, F.array(*(f"c{index}" for index in range(layout.width)))),
        )
    if "second header" in rows.found:
        raise rows.refuse(
            looked_for["second header"],
            "there is a second, different header",
            "Give all parts of the table the same columns in the same order.",
        )


def _trimmed(cell: Column) -> Column:
    """The reader trims outside quotes only, and takes a no-break space for a letter."""
    is_padded = any_of([test(pad) for pad in " \xa0" for test in (cell.startswith, cell.endswith)])
    bare = F.btrim(cell, F.lit(" \xa0"))
    return F.when(is_padded, F.when(bare != "", bare)).otherwise(cell)


def _spellings(first_cell: str) -> list[str]:
    """Files that were joined keep a byte-order mark before each header."""
    return [form.format(first_cell.lower()) for form in ("{}", "\ufeff{}", '\ufeff"{}"')]


def _says(cells: Sequence[Column], row: Sequence[str]) -> Column:
    """Whether the cells are `row`, in any letter case."""
    says = F.lower(F.coalesce(cells[0], F.lit(""))).isin(*_spellings(row[0]))
    for cell, value in zip(cells[1:], [*row[1:], *[""] * len(cells)], strict=False):
        says &= F.lower(cell) == value.lower() if value else cell.isNull()
    return says


def _is_total(cells: Sequence[Column], layout: Layout) -> Column:
    """An id may be "Total", so a totals row shows by its lack of a second id."""
    if len(cells) < 2 or (len(cells) == 2 and layout.has_words[0]):
        return F.lit(False)
    lacks_id = cells[1].isNull() | cells[1].isin("-")
    if not layout.has_words[1]:
        lacks_id |= F.lower(cells[1]).isin("all", *TOTAL_WORDS)
    return lacks_id & F.lower(cells[0]).isin(*TOTAL_WORDS)


def _has_invalid_bytes(spark: SparkSession, path: str) -> bool:
    """`rlike` sees the decoded line and `contains` its bytes, so they differ where decoding failed."""
    line = F.col("value")
    return not read_lines(spark, path).where(line.rlike(REPLACEMENT) & ~line.contains(REPLACEMENT)).isEmpty()


def _has_odd_quotes(spark: SparkSession, path: str, layout: Layout) -> bool:
    others = r'\\.|[^"\\]+' if layout.escape == "\\" else '[^"]+'
    quotes = F.sum(F.length(F.regexp_replace("value", others, "")))
    return read_lines(spark, path).agg(quotes).collect()[0][0] % 2 == 1
