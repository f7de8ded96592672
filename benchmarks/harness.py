"""What the benchmarks share: data, timing and the printed table."""

import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

DATA = Path(__file__).parents[2] / "shared" / "data"


def timed(work):
    """The seconds that `work` took, and its result."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def seconds_a_round(run_rounds, few, many):
    """The cost of one more round, which leaves out set-up."""
    return (timed(lambda: run_rounds(many))[0] - timed(lambda: run_rounds(few))[0]) / (many - few)


def write_relation(matrix, path):
    """A matrix as a Parquet table of text ids, as a user would bring it."""
    cells = matrix.tocoo()
    session, page = (pc.cast(pa.array(ids), pa.string()) for ids in (cells.row, cells.col))
    pq.write_table(
        pa.table({"session": session, "page": page, "hits": cells.data}), path, row_group_size=200_000
    )
    return str(path)


def matrix_of(cells):
    """A pandas table of (row id, column id, optional weight) as a CSR matrix in the order of the ids."""
    rows, columns = (pd.factorize(cells.iloc[:, side], sort=True)[0] for side in (0, 1))
    weights = cells.iloc[:, 2] if cells.shape[1] > 2 else [1] * len(cells)
    return sparse.csr_matrix((weights, (rows, columns)), dtype="float32")


def show(title, rows):
    """Print rows of dicts as a Markdown table."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in columns] for row in rows]
    lines = [
        columns,
        ["---"] * len(columns),
        *([f"{c:.4g}" if isinstance(c, float) else c for c in row] for row in cells),
    ]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)
