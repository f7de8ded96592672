"""Tables, relations, content and labels from any SOURCE, checked in one pass."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BooleanType, NullType, NumericType, StringType

from cocluster_spark.errors import InputError
from cocluster_spark.sources import delimited, plain, weights
from cocluster_spark.sources.checks import Rows, any_of, scan
from cocluster_spark.sources.header import LABEL_WORDS, TEXT_WORDS, WEIGHT_WORDS, words_of
from cocluster_spark.sources.layout import Layout, find_layout
from cocluster_spark.sources.locate import Source, TextFiles, explained, locate, name_of

Conditions = dict[str, Column]
Kind = Literal["table", "relation", "content", "labels"]

TIME_WORDS = {"timestamp", "date", "datetime", "ts", "dt", "day", "month", "year"}


def read_table(spark: SparkSession, source: Source, names: Collection[str] = ()) -> DataFrame:
    """A table with its own column names. The cells of a text file are trimmed strings, null where empty.

    `names` are columns that the caller expects, which help to tell a header from data.
    """
    with explained(name_of(source)):
        located = locate(spark, source)
        if not isinstance(located, TextFiles):
            located.schema  # noqa: B018 (Spark Connect looks the table up only now)
            return located
        rows = _read_text(spark, name_of(source), located, names, lambda rows: {}, "table")
    return rows.frame.select(*_named(rows))


def read_relation(spark: SparkSession, source: Source, names: Sequence[str] = ()) -> DataFrame:
    """(source, target, weight), by position. Without a third column each weight is 1. Pairs may repeat.

    `names` are the two types, which help to tell a header from data and to notice swapped columns.
    """

    def conditions(rows: Rows) -> Conditions:
        _need_columns(rows, "two ids and an optional weight")
        _check_relation_order(rows, names)
        if len(rows.names) == 2:
            return _missing(rows, 2)
        return _missing(rows, 2) | weights.conditions(rows, _is_text(rows))

    with explained(name_of(source)):
        rows = _read(spark, source, names, conditions, "relation")
        _refuse_missing(rows, 2)
        weight = weights.read(rows, _is_text(rows)) if len(rows.names) > 2 else F.lit(1.0)
    first, second = (cell.cast("string") for cell in rows.cells[:2])
    return rows.frame.select(first.alias("source"), second.alias("target"), weight.alias("weight"))


def read_content(spark: SparkSession, source: Source, names: Collection[str] = ()) -> DataFrame:
    """(id, text), by position. A missing text is empty."""

    def conditions(rows: Rows) -> Conditions:
        _need_columns(rows, "an id and a text", TEXT_WORDS - set(names))
        return _missing(rows, 1)

    with explained(name_of(source)):
        rows = _read(spark, source, names, conditions, "content")
        _refuse_missing(rows, 1)
    key, text = (cell.cast("string") for cell in rows.cells[:2])
    return rows.frame.select(key.alias("id"), F.coalesce(text, F.lit("")).alias("text"))


def read_labels(spark: SparkSession, source: Source, names: Collection[str] = ()) -> DataFrame:
    """(id, label), by position. An object whose label is empty is left out."""

    def conditions(rows: Rows) -> Conditions:
        _need_columns(rows, "an id and a label", LABEL_WORDS - set(names))
        return _missing(rows, 1) | {"label": rows.cells[1].cast("string") != ""}

    with explained(name_of(source)):
        rows = _read(spark, source, names, conditions, "labels")
        _refuse_missing(rows, 1)
    if "label" not in rows.found:
        raise InputError(f"{rows.name}: the second column is empty. Put each object's label there.")
    key, label = (cell.cast("string") for cell in rows.cells[:2])
    return rows.frame.where(label != "").select(key.alias("id"), label.alias("label"))


def _read(
    spark: SparkSession,
    source: Source,
    names: Collection[str],
    conditions: Callable[[Rows], Conditions],
    kind: Kind,
) -> Rows:
    """The rows, with the names of those `conditions` that some row meets."""
    name, located = name_of(source), locate(spark, source)
    if isinstance(located, TextFiles):
        return _read_text(spark, name, located, names, conditions, kind)
    located = located.drop("__index_level_0__")  # the row numbers that pandas adds to Parquet
    columns = located.columns
    rows = Rows(name, located.toDF(*(f"c{index}" for index in range(len(columns)))), columns)
    if looked_for := conditions(rows):
        found = scan(rows.frame, looked_for | {"row": F.lit(True)})
    else:
        found = set() if rows.frame.isEmpty() else {"row"}
    return _not_empty(replace(rows, found=found))


def _read_text(
    spark: SparkSession,
    name: str,
    files: TextFiles,
    names: Collection[str],
    conditions: Callable[[Rows], Conditions],
    kind: Kind,
) -> Rows:
    layout = find_layout(name, files.head, names)
    if kind == "relation" and (faultless := plain.read_if_plain(spark, files, layout)) is not None:
        rows = Rows(name, faultless, layout.names, layout)
        conditions(rows)  # for what it checks in the header
        return rows
    layout = replace(layout, is_multiline=layout.is_multiline or kind == "content")
    needed = len(layout.names) if kind == "table" else min(2, len(layout.names))

    def attempt(layout: Layout) -> Rows:
        frame = delimited.read_cells(spark, files.path, layout)
        rows = Rows(name, frame, layout.names[layout.has_row_numbers :], layout, is_private=kind == "table")
        looked_for = delimited.conditions(layout, needed) | conditions(rows)
        return replace(rows, found=scan(frame, looked_for | {"row": F.lit(True)}))

    rows = attempt(layout)
    if "ragged" in rows.found:
        # Reading by line lets many tasks share a file, but breaks a quoted cell that spans lines.
        # The multi-line reader, in turn, expects every line to end as the first one does.
        other = replace(layout, is_multiline=True, line_end="\n" if layout.is_multiline else None)
        again = attempt(other)
        if "row" in again.found and "ragged" not in again.found:
            rows, layout = again, other
    delimited.refuse_faults(spark, files.path, rows, layout, needed)
    return _not_empty(rows)


def _not_empty(rows: Rows) -> Rows:
    if "row" not in rows.found:
        raise InputError(f"{rows.name} has no rows. Check the export that made it.")
    return rows


def _named(rows: Rows) -> list[Column]:
    """The cells under the header's names. One without a name, or with a repeated one, gets its position."""
    columns, seen = [], Counter[str]()
    for position, (cell, name) in enumerate(zip(rows.cells, rows.names, strict=True), start=1):
        seen[name.lower()] += 1
        is_usable = name and seen[name.lower()] == 1
        columns.append(cell.alias(name if is_usable else f"{name or 'column'}_{position}"))
    return columns


def _is_one_of(name: str, words: Collection[str]) -> bool:
    return " ".join(words_of(name)) in words


def _need_columns(rows: Rows, wanted: str, second: Collection[str] = ()) -> None:
    """`second` are names that belong to the second column, so that one in the first shows a swap."""
    if len(rows.names) < 2:
        remedy = "Separate columns by commas, semicolons, tabs or pipes." if rows.layout else "Add the other."
        raise InputError(f"{rows.name} has only one column, but needs {wanted}. {remedy}")
    if _is_one_of(rows.names[0], second):
        raise _out_of_order(rows, wanted)
    for name, field in zip(rows.names[:2], rows.frame.schema.fields, strict=False):
        if not isinstance(field.dataType, AtomicType | NullType):
            raise InputError(
                f"{rows.name}: the column {name!r} holds {field.dataType.simpleString()}. "
                "Give each row one string or number there."
            )


def _check_relation_order(rows: Rows, types: Sequence[str]) -> None:
    given = [words_of(name)[:1] for name in rows.names[:2]]
    wanted = [words_of(name)[:1] for name in types]
    if given[::-1] == wanted != given:
        raise _out_of_order(rows, " and then ".join(types))
    is_weight = [_is_one_of(name, WEIGHT_WORDS) and name.lower() not in types for name in rows.names[:2]]
    if any(is_weight) or (len(rows.names) > 2 and _is_one_of(rows.names[2], TIME_WORDS)):
        raise _out_of_order(rows, "two ids and then an optional weight")


def _out_of_order(rows: Rows, wanted: str) -> InputError:
    return InputError(
        f"{rows.name} has the columns {', '.join(rows.names[:6])}, but they are read by position "
        f"as {wanted}. Reorder them, or drop those that do not belong."
    )


def _is_text(rows: Rows) -> bool:
    """Whether the weights are text, as opposed to numbers."""
    kind = rows.frame.select(rows.cells[2]).schema[0].dataType
    if not isinstance(kind, StringType | NumericType | BooleanType):
        raise InputError(
            f"{rows.name}: the column {rows.names[2]!r} holds {kind.simpleString()}. {weights.REMEDY}"
        )
    return isinstance(kind, StringType)


def _missing(rows: Rows, count: int) -> Conditions:
    """A condition for a missing id in the first `count` columns, unless their types rule that out."""
    tests = []
    for cell, field in zip(rows.cells, rows.frame.select(*rows.cells[:count]).schema.fields, strict=False):
        if field.nullable:
            tests.append(cell.isNull())
        if field.dataType.typeName() in {"float", "double"}:
            tests.append(F.isnan(cell))
        if isinstance(field.dataType, StringType) and not rows.layout:
            tests.append(cell == "")
    return {"missing id": any_of(tests)} if tests else {}


def _refuse_missing(rows: Rows, count: int) -> None:
    if "missing id" in rows.found:
        raise rows.refuse(
            _missing(rows, count)["missing id"],
            "an id is missing",
            "Fill it in, or remove the row if it is a note, a total or a line of units.",
        )
