"""Reads DEST with deltalake, which shares no code with the writer."""

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def read(dest, name):
    rows = QueryBuilder().register("t", DeltaTable(dest / name)).execute("SELECT * FROM t").read_all()
    return pd.DataFrame(pa.table(rows).to_pydict())


def best(run, object_type):
    """Each object's best cluster, by id."""
    rows = read(run.store.folder, "memberships")
    mine = rows[(rows.run_id == run.run_id) & (rows.object_type == object_type) & rows.is_best]
    return mine.set_index("object_id").cluster.sort_index()
