"""Servers and commands as child processes. They listen on loopback only, and none outlives its test."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pyspark

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
JOB = ROOT / "jobs" / "cocluster_job.py"
KEY = "a key for tests"
LIMIT = 900  # seconds, so that a hang becomes a failure


def as_a_user():
    """The environment without what the tests' own Spark session has set."""
    return {name: value for name, value in os.environ.items() if "SPARK" not in name}


def environment(**more):
    """That of a service account that has no home folder."""
    return as_a_user() | {
        "HOME": os.devnull,
        # On tiny jobs the optimising compiler only competes for the cores.
        "JAVA_TOOL_OPTIONS": f"-Duser.home={os.devnull} -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        "PATH": os.pathsep.join([str(SPARK_HOME / "bin"), os.environ["PATH"]]),
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
        "COCLUSTER_KEY": KEY,
        **{name: str(value) for name, value in more.items()},
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(command, **options):
    """A process in a session of its own, all of which is killed on leaving."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            # Not killpg: Airflow gives each task a process group of its own.
            subprocess.run(["pkill", "-KILL", "-s", str(process.pid)], check=False)
            process.kill()


@contextmanager
def logged(command, log, **options):
    """A process that works in the folder of the file `log`, and writes to that file."""
    with (
        log.open("w") as file,
        started(command, stdout=file, stderr=file, cwd=log.parent, **options) as process,
    ):
        yield process


@contextmanager
def serving(command, log, port, **options):
    """A server, from the moment it listens on `port`."""

    def listens():
        assert process.poll() is None, log.read_text()[-6000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with logged(command, log, **options) as process:
        wait_until(listens)
        yield process


def run(command, expect=0, **options):
    """The standard output and error of a command that must exit with `expect`."""
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        out, err = process.communicate(timeout=LIMIT)
    assert process.returncode == expect, f"{out[-6000:]}\n{err[-6000:]}"
    return out, err


def wait_until(condition, every=0.1):
    deadline = time.monotonic() + LIMIT
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
