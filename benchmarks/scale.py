"""Fits of large and odd matrices: time, memory and refusals."""

from functools import partial

import cocluster_spark as cocluster
from benchmarks import platforms
from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import TENFOLD, USUAL, WARM_UP, WIDE, Matrix
from cocluster_spark.errors import InputError
from cocluster_spark.session import get_session


def _fit(matrix, **options):
    options = {"k": matrix.k, "engine": "spark", "relations": {"session:page": matrix.path}} | options
    return partial(cocluster.fit, get_session(), new_folder(), **options)


def shapes():
    """A whole fit on the Spark engine through the API, diagnostics included, in seconds"""
    cases = {
        "usual": _fit(USUAL),
        "ten times": _fit(TENFOLD),
        "a million pages": _fit(WIDE, min_sessions=1),
        "K = 100": _fit(Matrix(k=100)),
        "500 files": _fit(Matrix(files=500)),
        "500 partitions": _fit(USUAL, partitions=500),
    }
    _fit(WARM_UP)()
    for name, fit in cases.items():
        seconds, run = timed(fit)
        size = {"non-zeros": run.record.nonzeros, "pages": run.record.columns}
        yield {"case": name, **size, "whole": seconds, **run.record.seconds}


def memory():
    """spark-submit with a 2 GB driver and two 2 GB executors: the peak memory of Python, in MB"""
    settings = new_folder() / "all-pages.toml"
    settings.write_text("[fit]\nmin_sessions = 1\n")
    with platforms.spark_submit() as run:
        for name, matrix in {"usual": USUAL, "ten times": TENFOLD, "a million pages": WIDE}.items():
            options = "-k", matrix.k, "--engine", "spark", "--config", settings, "--out", new_folder()
            finished = run("fit", "--relation", f"session:page={matrix.path}", *options)
            yield {"case": name, "seconds": finished.seconds, **finished.peak_mb}
        finished = run("report", "--out", options[-1])
        yield {"case": "its report", "seconds": finished.seconds, **finished.peak_mb}


def refusals():
    """Input past a limit: seconds until the refusal"""
    cases = {
        "K": _fit(USUAL, k=1001),
        "pages x K": _fit(WIDE, k=100, min_sessions=1),
        "pages x K, ReCoM": _fit(WIDE, k=100, method="recom"),
        "pages": _fit(Matrix(2_000_000, 4_000_000), min_sessions=1),
    }
    _fit(WARM_UP)()

    def refusal(fit):
        try:
            fit()
        except InputError as error:
            return str(error)

    for name, fit in cases.items():
        yield dict(zip(("limit", "seconds", "message"), (name, *timed(refusal, fit)), strict=True))


if __name__ == "__main__":
    main(__doc__, memory, shapes, refusals)
