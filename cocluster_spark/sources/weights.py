"""Weights as people write them. The whole column decides what a point and a comma mean."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from cocluster_spark.sources.checks import Rows
from cocluster_spark.sources.layout import Layout

SPACERS = " '\u2019\xa0\u202f"


def _number(mark: str, group: str) -> str:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}([{group}{SPACERS}][0-9]{{3}})+"
    return rf"^[-+]?(?=[{mark}]?[0-9])({whole})([{mark}][0-9]*)?([eE][-+]?[0-9]+)?$"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")
BAD = "a weight is missing, negative or not a number"
REMEDY = (
    "A weight is a finite number, zero or more. Correct it, or drop the third column to count each row once."
)


def _out_of_range(value: Column) -> Column:
    return (value < 0) | F.isnan(value) | (value == float("inf"))


def _parsed(key: str, mark: str | None = None) -> Column:
    """The column as doubles. A plain cast would fail in ANSI mode, where Spark moves it before a filter."""
    if mark:
        key = f"replace(regexp_replace({key}, '[^-+0-9eE{mark}]', ''), ',', '.')"
    return F.expr(f"try_cast({key} AS double)")


def _has_semicolons(layout: Layout | None) -> bool:
    """They are the separator of countries that write a thousand as 1.000."""
    return layout is not None and layout.separator == ";"


def usual_weight(layout: Layout | None) -> str:
    """A pattern for the weights that are valid and can mean only one thing."""
    return "[0-9]{1,99}+" + ("" if _has_semicolons(layout) else r"(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,2})?")


def conditions(rows: Rows, is_text: bool) -> dict[str, Column]:
    """What to look for in the third column, for `read`."""
    cell = rows.cells[2]
    is_odd = ~cell.rlike(f"^{usual_weight(rows.layout)}$") if is_text else _out_of_range(cell.cast("double"))
    return {"unusual weight": cell.isNull() | is_odd}


def read(rows: Rows, is_text: bool) -> Column:
    """The weights as doubles. Only a column with unusual ones is read again, to learn how they are spelled."""
    key = rows.keys[2]
    if "unusual weight" not in rows.found:
        return _parsed(key)
    if not is_text:
        raise rows.refuse(conditions(rows, is_text)["unusual weight"], BAD, REMEDY)
    spelling = _spelling(key)
    found = {row[0] for row in rows.frame.select(spelling).distinct().collect()}
    if "bad" in found:
        raise rows.refuse(spelling == "bad", BAD, REMEDY)
    if {"point", "comma"} <= found:
        raise rows.refuse(
            spelling == "comma",
            "the weights mix decimal points and decimal commas",
            "Write them all one way, such as 1234.5.",
        )
    for doubt in ("1,234", "1.234") if _has_semicolons(rows.layout) else ("1,234",):
        if doubt in found and not found & {"point", "comma"}:
            raise rows.refuse(
                spelling == doubt,
                f"the {doubt[1]!r} in a weight could mark decimals or thousands",
                "Write weights without thousands separators, or with another number of decimals.",
            )
    return _parsed(key, "," if "comma" in found else ".")


def _spelling(key: str) -> Column:
    """What each weight tells about the decimal mark."""
    cell = F.trim(key)
    point, comma = cell.rlike(WITH_POINT), cell.rlike(WITH_COMMA)
    return (
        F.when(point & _out_of_range(_parsed(key, ".")), "bad")
        .when(point & ~comma, "point")
        .when(~F.coalesce(comma, F.lit(False)), "bad")
        .when(_out_of_range(_parsed(key, ",")), "bad")
        .when(~point, "comma")
        .when(cell.contains(","), "1,234")
        .when(cell.contains("."), "1.234")
        .otherwise("whole")
    )
