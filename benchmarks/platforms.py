"""The ways to run a command: each is a context that gives a function from its arguments to a finished process."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from benchmarks.harness import new_folder
from tests.deploy.processes import environment, started
from tests.deploy.servers import connect_server, spark_defaults, standalone

COCLUSTER = [sys.executable, "-m", "cocluster_spark"]


class Finished(NamedTuple):
    """`peak_mb` is the most resident memory of the command's Python, and of any worker that it started."""

    seconds: float
    peak_mb: dict[str, int]


def _environment(**more):
    """The tests' service account, but with the JVM's own choice of compilers and the user's JAR cache."""
    return {
        name: value
        for name, value in environment(**more).items()
        if name not in ("JAVA_TOOL_OPTIONS", "HOME")
    }


def _runner(start, env):
    def run(*arguments):
        log, peaks, begun = new_folder() / "output", {"driver": 0, "worker": 0}, time.perf_counter()
        earlier = _children()  # such as the idle workers of another benchmark's session
        with (
            log.open("w") as file,
            started([*start, *arguments], stdout=file, stderr=file, env=env) as process,
        ):
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                seconds = time.perf_counter() - begun
                _note_memory(peaks, _children() - earlier)
        assert process.returncode == 0, log.read_text()[-6000:]
        return Finished(seconds, peaks)

    return run


def _children():
    return set(psutil.Process().children(recursive=True))


def _note_memory(peaks, children):
    for child in children:
        with suppress(psutil.Error, OSError, IndexError), open(f"/proc/{child.pid}/status") as status:  # noqa: PTH123
            if child.name().startswith("python"):
                role = "worker" if "pyspark.daemon" in child.cmdline() else "driver"
                peaks[role] = max(peaks[role], int(status.read().split("VmHWM:")[1].split()[0]) // 1024)


@contextmanager
def command_line():
    yield _runner(COCLUSTER, _environment())


@contextmanager
def spark_submit():
    """A 2 GB driver, and two executors of one core and 2 GB."""
    folder = new_folder()
    with standalone(folder, _environment()) as cluster:
        yield _runner(cluster.submit(spark_defaults(folder), "--executor-memory", "2g"), _environment())


@contextmanager
def spark_connect():
    """The command line as the client of a server that stays up."""
    with connect_server(spark_defaults(new_folder(), **{"spark.driver.memory": "5g"}), _environment()) as url:
        yield _runner(COCLUSTER, _environment(SPARK_REMOTE=url))
