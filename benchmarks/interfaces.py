"""Each feature through each interface, in seconds.

The command line and spark-submit start a JVM for each command, and their times include it. The API and the Connect
server are warmed up on a small log. Fits have their diagnostics on.
"""

from contextlib import contextmanager

import cocluster_spark as cocluster
from benchmarks import platforms
from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import daily_logs, nasa_days, warm_up_logs
from cocluster_spark.session import get_session


def _jobs(days):
    """By name: the command, the logs and the options."""
    return {
        "ingest": ("ingest", days[:-1], {}),
        "add a day": ("ingest", days, {}),
        "spectral": ("fit", [], {"method": "spectral", "k": 20}),
        "ReCoM": ("fit", [], {"method": "recom", "k": 20}),
        "COCS, -k auto": ("fit", [], {}),
        "COCS": ("fit", [], {"k": 20}),
        "assign": ("assign", [], {}),
        "report": ("report", [], {}),
    }


@contextmanager
def _api():
    spark = get_session()

    def call(command, logs, out, options):
        if command == "report":
            return timed(lambda: cocluster.load_run(spark, out).report().save(out / "report.html"))[0]
        return timed(getattr(cocluster, command), spark, *([logs] if logs else []), out, **options)[0]

    yield call


@contextmanager
def _commands(platform):
    def call(command, logs, out, options):
        flags = (
            word for name, value in options.items() for word in ("-k" if name == "k" else f"--{name}", value)
        )
        return run(command, *logs, "--out", out, *flags).seconds

    with platform() as run:
        yield call


INTERFACES = {
    "API": (_api, True),
    "command line": (lambda: _commands(platforms.command_line), False),
    "spark-submit": (lambda: _commands(platforms.spark_submit), False),
    "Spark Connect": (lambda: _commands(platforms.spark_connect), True),
}


def _seconds(call, days):
    out = new_folder()
    return {name: call(command, logs, out, options) for name, (command, logs, options) in _jobs(days).items()}


def _through(name):
    interface, stays_up = INTERFACES[name]
    sizes = {"nasa": nasa_days(), "4 M lines": daily_logs(), "40 M lines": daily_logs(40_000_000)}
    with interface() as call:
        if stays_up:
            _seconds(call, warm_up_logs())
        for size, days in sizes.items():
            yield {"interface": name, "input": size, **_seconds(call, days)}


def api():
    """The Python API"""
    return _through("API")


def cli():
    """The command line"""
    return _through("command line")


def submit():
    """spark-submit, on a standalone cluster of two workers that share the machine with the driver"""
    return _through("spark-submit")


def connect():
    """Spark Connect"""
    return _through("Spark Connect")


if __name__ == "__main__":
    main(__doc__, cli, submit, connect, api)
