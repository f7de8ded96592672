"""The benchmarks' data. What is generated stays in build/bench for the next run."""

import gzip
import itertools
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from scipy import sparse

from cocluster_spark.synthetic.planted import plant, write_relation
from cocluster_spark.synthetic.site import generate_site

DATA = Path(__file__).parents[2] / "shared" / "data"
KEPT = Path(__file__).parents[1] / "build" / "bench"
KEPT.mkdir(parents=True, exist_ok=True)


def kept(name, make):
    """The folder that `make` fills, unless an earlier run has."""
    folder, draft = KEPT / name, KEPT / "draft" / name
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def daily_logs(lines=4_000_000, days=61):
    """About this many Combined lines of a site with 20,000 pages: a plain file a day, the oldest first."""

    def make(folder):
        site = generate_site(folder, sessions=lines // 13, days=days, pages=20_000, compress=False)
        for day, file in enumerate(site.files):
            file.rename(folder / f"{day:03}.log")

    return sorted(kept(f"logs-{lines}-{days}", make).glob("*.log"))


def warm_up_logs():
    return daily_logs(200_000, 3)


def nasa_days():
    def make(folder):
        with gzip.open(DATA / "nasa" / "access.log.gz") as lines:
            for day, same in itertools.groupby(lines, lambda line: re.search(rb"\[(\d\d)/", line)[1]):
                with (folder / f"{day.decode()}.log").open("ab") as file:
                    file.writelines(same)

    return sorted(kept("nasa", make).iterdir())


@dataclass(frozen=True)
class Matrix:
    """Planted clusters. The default has 5.1 M non-zeros."""

    sessions: int = 500_000
    pages: int = 20_000
    k: int = 20
    files: int = 1

    @cached_property
    def planted(self):
        return plant(self.sessions, self.pages, self.k, views=10.3)

    @property
    def path(self):
        name = f"matrix-{self.sessions}-{self.pages}-{self.k}-{self.files}"
        return str(kept(name, lambda folder: write_relation(self.planted.hits, folder, self.files)))


WARM_UP, USUAL, TENFOLD = Matrix(30_000, 2_000), Matrix(), Matrix(5_000_000)
WIDE = Matrix(2_000_000, 1_000_000)


def matrix_of(cells):
    """A pandas table of (row id, column id, optional weight) as a CSR matrix in the order of the ids."""
    rows, columns = (pd.factorize(cells.iloc[:, side], sort=True)[0] for side in (0, 1))
    weights = cells.iloc[:, 2] if cells.shape[1] > 2 else [1] * len(cells)
    return sparse.csr_matrix((weights, (rows, columns)), dtype="float32")


def fittable(matrix):
    """What `fit` keeps by default: pages in 5 sessions, and sessions with 2 of them."""
    matrix = matrix[:, matrix[matrix.getnnz(axis=1) >= 2].getnnz(axis=0) >= 5]
    return matrix[matrix.getnnz(axis=1) >= 2]
