"""Reads DEST with deltalake, which shares no code with the writer."""

import pandas as pd
from deltalake import DeltaTable


def columns_of(dest, name):
    """Without pyarrow, whose older versions lack the string views that deltalake returns."""
    table = DeltaTable(dest / name).scan().read_all()
    return {column: table[column].to_pylist() for column in table.column_names}


def read(dest, name):
    return pd.DataFrame(columns_of(dest, name))


def best(run, object_type):
    """Each object's best cluster, by id."""
    rows = read(run.store.folder, "memberships")
    mine = rows[(rows.run_id == run.run_id) & (rows.object_type == object_type) & rows.is_best]
    return mine.set_index("object_id").cluster.sort_index()
