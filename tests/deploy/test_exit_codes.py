"""Spark's own failures end in a short message, and in a code that says whether to try again."""

import os
import shutil

import pytest
from py4j.java_gateway import GatewayParameters, JavaGateway
from pyspark.errors import AnalysisException, PySparkException

from cocluster_spark.cli import main
from cocluster_spark.cli.failures import explain
from tests.deploy.processes import free_port


def failure_of(work):
    with pytest.raises(Exception) as caught:
        work()
    return explain(caught.value)


@pytest.mark.parametrize("verbose", [[], ["--verbose"]])
def test_the_trace_is_shown_only_when_asked_for(verbose, classic, tmp_path, capsys):
    for file in shutil.copytree(classic() / "runs", tmp_path / "runs").glob("*.parquet"):
        file.unlink()
    with pytest.raises(SystemExit) as leaving:
        main(["runs", "--out", str(tmp_path), *verbose])
    trace, _, message = capsys.readouterr().err.rpartition("Error: Spark failed: ")
    assert leaving.value.code == 1
    assert ".parquet" in message
    assert len(message.splitlines()) == 2
    assert ("Traceback" in trace) == bool(verbose)


def test_a_package_that_the_executors_lack_is_bad_input(spark):
    failure = failure_of(spark.range(1).mapInArrow(lambda _: __import__("not_shipped"), "id long").collect)
    assert failure.exit_code == 2
    assert "No module named 'not_shipped'" in str(failure)
    assert "--archives" in str(failure)


def test_a_worker_that_dies_is_a_passing_fault(spark):
    assert failure_of(spark.range(1).mapInArrow(lambda _: os._exit(9), "id long").collect).exit_code == 75


def test_a_jvm_that_is_gone_is_a_passing_fault():
    gateway = JavaGateway(gateway_parameters=GatewayParameters("127.0.0.1", free_port()))
    assert failure_of(lambda: gateway.jvm.System.nanoTime()).exit_code == 75


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (PySparkException("io.delta.exceptions.ConcurrentAppendException: Files were added"), 75),
        (PySparkException("ExecutorLostFailure\nCaused by: java.lang.OutOfMemoryError: Java heap space"), 1),
        (AnalysisException("[INSUFFICIENT_PERMISSIONS] User does not have USE SCHEMA"), 2),
    ],
)
def test_a_platforms_failures(error, code):
    assert explain(error).exit_code == code


def test_other_errors_are_not_put_down_to_spark():
    assert failure_of(lambda: {}["Connection refused"]) is None
