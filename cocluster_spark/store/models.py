"""A fitted model as plain arrays in `models`.

The row named `outline` holds JSON in which each array is replaced by `{"array": its name}`. Each array
takes one row for every million values.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.frames import to_arrow
from cocluster_spark.store.delta import Store
from cocluster_spark.store.run_tables import MODELS
from cocluster_spark.store.runs import read_results

PART = 1_000_000


def model_rows(parts: dict[str, Any]) -> pa.Table:
    """`parts` is a tree of dicts and lists whose leaves are JSON values, NumPy arrays and Arrow strings."""
    rows: list[pa.Table] = []

    def outline(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray | pa.Array):
            rows.extend(_array_rows(name, value))
            return {"array": name}
        if isinstance(value, dict):
            return {"fields": {key: outline(item, f"{name}/{key}") for key, item in value.items()}}
        if isinstance(value, list | tuple):
            return [outline(item, f"{name}/{number}") for number, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    rows.extend(_array_rows("outline", pa.array([json.dumps(outline(parts, ""))])))
    return pa.concat_tables(rows)


def _array_rows(name: str, array: np.ndarray | pa.Array) -> Iterator[pa.Table]:
    if isinstance(array, np.ndarray):
        column, flat = "numbers", pa.array(array.astype(np.float64, order="C").ravel())
        about = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
    else:
        column, flat = "strings", array.cast(pa.string())
        about = {"name": name, "dtype": "string", "shape": [len(array)]}
    for part, start in enumerate(range(0, max(len(flat), 1), PART)):
        values = pa.concat_arrays([flat[start : start + PART]])
        row = pa.Table.from_pylist([{**about, "part": part}], MODELS.schema)
        position = row.schema.get_field_index(column)
        yield row.set_column(position, column, pa.ListArray.from_arrays([0, len(values)], values))


def read_model(store: Store, run_id: str) -> dict[str, Any]:
    """The tree that `model_rows` was given."""
    rows = to_arrow(read_results(store, MODELS, run_id)).sort_by("part")

    def array(name: str) -> Any:
        mine = rows.filter(pc.field("name") == name)
        dtype = mine["dtype"][0].as_py()
        if dtype == "string":
            return mine["strings"].combine_chunks().flatten()
        return (
            mine["numbers"]
            .combine_chunks()
            .flatten()
            .to_numpy()
            .astype(dtype)
            .reshape(mine["shape"][0].as_py())
        )

    def fill(value: Any) -> Any:
        if isinstance(value, list):
            return [fill(item) for item in value]
        if not isinstance(value, dict):
            return value
        return array(value["array"]) if "array" in value else {k: fill(v) for k, v in value["fields"].items()}

    return fill(json.loads(array("outline")[0].as_py()))
