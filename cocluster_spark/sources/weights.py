"""Weights as people write them. The whole column decides what a point and a comma mean."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from cocluster_spark.sources.checks import Rows

SPACERS = " '\u2019\xa0\u202f"


def _number(mark: str, group: str) -> str:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}([{group}{SPACERS}][0-9]{{3}})+"
    return rf"^[-+]?(?=[{mark}]?[0-9])({whole})([{mark}][0-9]*)?([eE][-+]?[0-9]+)?$"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")
REMEDY = (
    "A weight is a finite number, zero or more. Correct it, or drop the third column to count each row once."
)


def _out_of_range(value: Column) -> Column:
    return (value < 0) | F.isnan(value) | (value == float("inf"))


def _parsed(cell: Column, mark: str) -> Column:
    dropped = SPACERS + ("." if mark == "," else ",")
    return F.translate(cell, mark + dropped, ".").cast("double")


def conditions(cell: Column, is_text: bool) -> dict[str, Column]:
    """What to look for in a column of weights, for `read`."""
    if not is_text:
        return {"bad weight": cell.isNull() | _out_of_range(cell.cast("double"))}
    cell = F.trim(cell)
    point, comma = cell.rlike(WITH_POINT), cell.rlike(WITH_COMMA)
    # Most weights are counts, which the first test settles.
    spelling = (
        F.when(cell.rlike("^[0-9]{1,99}$"), "count")
        .when(point & _out_of_range(_parsed(cell, ".")), "bad weight")
        .when(point & ~comma, "point")
        .when(comma & _out_of_range(_parsed(cell, ",")), "bad weight")
        .when(comma & ~point, "comma")
        .when(comma & cell.contains(","), "1,234")
        .when(comma & cell.contains("."), "1.234")
        .when(comma, "spaced")
        .otherwise("bad weight")
    )
    return {name: spelling == name for name in ("bad weight", "point", "comma", "1,234", "1.234", "spaced")}


def read(rows: Rows, cell: Column, is_text: bool) -> Column:
    """The weights as doubles, given what the scan found."""
    looked_for, found = conditions(cell, is_text), set(rows.found)
    if "bad weight" in found:
        raise rows.refuse(looked_for["bad weight"], "a weight is missing, negative or no number", REMEDY)
    if {"point", "comma"} <= found:
        raise rows.refuse(
            looked_for["comma"],
            "the weights mix decimal points and decimal commas",
            "Write them all one way, such as 1234.5.",
        )
    if not found & {"point", "comma"}:
        # Semicolons are the separator of countries that write a thousand as 1.000.
        has_semicolons = rows.layout is not None and rows.layout.separator == ";"
        for doubt in ("1,234", "1.234") if has_semicolons else ("1,234",):
            if doubt in found:
                raise rows.refuse(
                    looked_for[doubt],
                    f"the {doubt[1]!r} in a weight could mark decimals or thousands",
                    "Write weights without thousands separators, or with another number of decimals.",
                )
    if not found & set(looked_for):
        return cell.cast("double")
    return _parsed(cell, "," if "comma" in found else ".")
