"""jobs/cocluster_job.py on a standalone master with two workers, from an account without a home folder."""

import os
import shutil
import signal
import sys

import pytest

from tests.deploy.clusters import assert_all_assigned, assert_same_clusters
from tests.deploy.processes import (
    JOB,
    LIMIT,
    SPARK_HOME,
    environment,
    free_port,
    logged,
    run,
    serving,
    wait_until,
)
from tests.deploy.servers import spark_defaults, standalone

pytestmark = pytest.mark.deploy


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("cluster"), environment()) as started:
        yield started


def test_an_executor_killed_during_a_fit_changes_nothing(cluster, classic, unchecked, tmp_path):
    dest, log = tmp_path / "tables", tmp_path / "driver.log"
    for table in ("loads", "requests", "rejects", "sessions", "session_pages"):
        shutil.copytree(classic() / table, dest / table)
    fit = ["fit", "--out", dest, "--engine", "spark", "--config", unchecked]
    with logged([*cluster.submit(spark_defaults(tmp_path)), *fit], log, env=environment()) as driver:
        wait_until(lambda: "Fitting ..." in log.read_text() or driver.poll() is not None, every=0.02)
        assert driver.poll() is None, log.read_text()
        victim, _ = cluster.executors()
        os.kill(victim, signal.SIGKILL)
        assert driver.wait(LIMIT) == 0, log.read_text()
    assert "Lost executor" in log.read_text().partition("Fitting ...")[2].partition("Testing the fit ...")[0]
    assert_same_clusters(dest, classic())


@pytest.fixture
def s3(tmp_path):
    """A client of a local S3 server that has the bucket `site`, and Spark's settings for it."""
    import boto3

    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port]
    with serving(command, tmp_path / "s3.log", port, env=environment()):
        url, region = f"http://127.0.0.1:{port}", "us-east-1"
        client = boto3.Session("dummy", "dummy", region_name=region).client("s3", endpoint_url=url)
        client.create_bucket(Bucket="site")
        settings = {
            "endpoint": url,
            "endpoint.region": region,
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": "dummy",
            "secret.key": "dummy",
        }
        yield client, {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}


def test_a_shipped_environment_with_logs_and_tables_on_s3(
    cluster, without_spark, s3, site, classic, unchecked, tmp_path
):
    client, settings = s3
    for file in site.files:
        client.upload_file(str(file), "site", f"logs/{file.name}")
    hadoop = next(SPARK_HOME.glob("jars/hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    defaults = spark_defaults(tmp_path, f"org.apache.hadoop:hadoop-aws:{hadoop}", **settings)
    run(
        [
            "tar",
            "--use-compress-program=gzip -1",
            "-cf",
            tmp_path / "environment.tar.gz",
            "-C",
            without_spark,
            ".",
        ]
    )
    submit = cluster.submit(defaults, "--archives", "environment.tar.gz#environment")
    env = environment(
        PYSPARK_DRIVER_PYTHON=without_spark / "bin" / "python", PYSPARK_PYTHON="./environment/bin/python"
    )
    out = ["--out", "s3a://site/tables", "--config", unchecked]
    run([*submit, "run", "s3a://site/logs", *out, "--engine", "spark"], cwd=tmp_path, env=env)
    run([*submit, "assign", *out], cwd=tmp_path, env=env)

    for page in client.get_paginator("list_objects_v2").paginate(Bucket="site", Prefix="tables/"):
        for key in (entry["Key"] for entry in page["Contents"] if not entry["Key"].endswith("/")):
            (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
            client.download_file("site", key, str(tmp_path / key))
    assert_same_clusters(tmp_path / "tables", classic())
    assert_all_assigned(tmp_path / "tables")
    assert len(list(tmp_path.glob("report-*.html"))) == 1

    absent = [*cluster.submit(defaults), "ingest", "s3a://site/logs", "--out", "s3a://absent/tables"]
    assert "Traceback" not in "".join(run(absent, expect=2, cwd=tmp_path, env=environment()))


def test_a_spark_without_delta_is_bad_input(site, tmp_path):
    command = ["spark-submit", "--master", "local[1]", JOB, "ingest", site.logs, "--out", tmp_path / "tables"]
    printed = "".join(run(command, expect=2, cwd=tmp_path, env=environment()))
    assert "no Delta Lake" in printed
    assert "Traceback" not in printed
