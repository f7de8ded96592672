"""Dictionary-encoded columns of text. Logs repeat themselves, so work is done once per distinct value."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Text: TypeAlias = pa.DictionaryArray


def constant(value: str | None, size: int) -> Text:
    return coded(np.zeros(size, np.int32), [value])


def coded(codes: Any, values: Sequence[str | None] | pa.Array) -> Text:
    return Text.from_arrays(codes, pa.array(values, pa.string()), safe=False)


def recoded(column: Text, values: pa.Array) -> Text:
    """The column with `values` in place of its distinct values. Null becomes empty."""
    distinct = values.fill_null("").dictionary_encode()
    return coded(distinct.indices.take(column.indices), distinct.dictionary)


def extract(column: Text, pattern: str) -> dict[str, Text]:
    """The named groups of an RE2 pattern; empty where it does not match."""
    groups = pc.extract_regex(column.dictionary, pattern)
    return {
        field.name: recoded(column, part) for field, part in zip(groups.type, groups.flatten(), strict=True)
    }


def either(first: Text, second: Text) -> Text:
    """`first`, or `second` where that is empty."""
    codes = np.where(
        is_empty(first), second.indices.to_numpy() + len(first.dictionary), first.indices.to_numpy()
    )
    return coded(codes.astype(np.int32), pa.concat_arrays([first.dictionary, second.dictionary]))


def where(column: Text, test: Callable[[pa.Array], pa.Array]) -> np.ndarray:
    """For each row, the outcome of a test on the distinct values."""
    return test(column.dictionary).fill_null(False).to_numpy(zero_copy_only=False)[column.indices.to_numpy()]


def is_empty(column: Text) -> np.ndarray:
    return where(column, lambda values: pc.equal(values.fill_null(""), ""))


def counts(column: Text) -> Counter[str]:
    """How many rows hold each value but null."""
    totals: Counter[str] = Counter()
    for value, count in zip(
        column.dictionary.to_pylist(), np.bincount(column.indices.to_numpy()), strict=False
    ):
        if value is not None and count:
            totals[value] += int(count)
    return totals


def values(column: Text, rows: np.ndarray) -> list[str]:
    return column.dictionary.to_numpy(zero_copy_only=False)[column.indices.to_numpy()[rows]].tolist()


def per_distinct(function: Callable[..., tuple[str | None, ...]], *columns: Text) -> list[Text]:
    """A column for each item that `function` returns, called once per distinct row of `columns`."""
    codes, size = np.zeros(len(columns[0]), np.int32), 1
    for column in columns:
        if len(column.dictionary) > 1:
            pairs = codes.astype(np.int64) * len(column.dictionary) + column.indices.to_numpy()
            distinct = pa.array(pairs).dictionary_encode()
            codes, size = distinct.indices.to_numpy(), len(distinct.dictionary)
    examples = np.empty(size, np.int64)
    examples[codes] = np.arange(len(codes))
    results = [*map(function, *(values(column, examples) for column in columns))]
    return [coded(codes, [*map(itemgetter(item), results)]) for item in range(len(results[0]))]


def plain(columns: pa.RecordBatch | Mapping[str, pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    """The columns of `schema` in its types, and so without dictionaries."""
    return pa.RecordBatch.from_arrays(
        [columns[field.name].cast(field.type) for field in schema], schema=schema
    )
