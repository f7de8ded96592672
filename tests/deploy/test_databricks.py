"""Against a real Spark Connect server, which is how Databricks' serverless and standard compute are reached."""

import json
import re
import socket
import sys
from pathlib import Path

import pyspark
import pytest

from tests.deploy.clusters import assert_all_assigned, assert_same_clusters
from tests.deploy.processes import ROOT, environment, run
from tests.deploy.servers import connect_server, spark_defaults
from tests.pipeline.reading import read


class Connect:
    def __init__(self, folder, url):
        self.folder = folder
        self.options = {"cwd": folder, "env": environment(SPARK_REMOTE=url)}

    def cocluster(self, *arguments, expect=0):
        return run([sys.executable, "-m", "cocluster_spark", *arguments], expect, **self.options)

    def serverless(self, *arguments, expect=0):
        return run(
            [sys.executable, Path(__file__).with_name("serverless.py"), *arguments], expect, **self.options
        )

    def new_schema(self, name):
        """Its name for --out, and the folder of its tables."""
        session = "from pyspark.sql import SparkSession; spark = SparkSession.builder.getOrCreate()"
        run([sys.executable, "-c", f"{session}; spark.sql('CREATE SCHEMA {name}')"], **self.options)
        return f"spark_catalog.{name}", self.folder / "spark-warehouse" / f"{name}.db"


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("connect"), []
    if pyspark.__version__ < "4":
        if len(socket.if_nameindex()) > 1:
            pytest.skip(
                "Spark 3.5's Connect server listens on every interface: run where there is only loopback"
            )
        packages = [f"org.apache.spark:spark-connect_2.12:{pyspark.__version__}"]
    settings = {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "Asia/Kolkata"}
    with connect_server(spark_defaults(folder, *packages, **settings), environment()) as url:
        yield Connect(folder, url)


def test_a_connect_session_finds_the_clusters_of_a_classic_one(connect, site, classic, tmp_path, unchecked):
    connect.cocluster("run", site.logs, "--out", tmp_path, "--engine", "spark", "--config", unchecked)
    assert_same_clusters(tmp_path, classic())
    assert "<svg" in (tmp_path / "report.html").read_text()


@pytest.mark.deploy
def test_every_method_without_a_cache_in_a_catalog_schema(connect, site, classic, tmp_path, unchecked):
    out, tables = connect.new_schema("methods")
    for files in (site.files[:-1], [site.logs]):
        connect.serverless("ingest", *files, "--out", out)
    for method in ("cocs", "recom", "spectral"):
        options = ["--method", method, "--engine", "spark", "--config", unchecked]
        connect.serverless("fit", "--out", out, *options)
        assert_same_clusters(tables, classic(method), method)
    assert read(tables, "scratch").empty

    connect.serverless("prune", "--out", out, "--keep-runs", 1)
    printed, _ = connect.serverless("runs", "--out", out, "--json")
    assert "spectral" in [row["method"] for row in json.loads(printed)]


@pytest.fixture(scope="module")
def bundle():
    import yaml

    return yaml.safe_load((ROOT / "conf" / "databricks.yml").read_text())


@pytest.mark.deploy
def test_the_bundles_jobs_fit_databricks_own_schema(bundle, wheel):
    from databricks.bundles.jobs import Job

    for written in bundle["resources"]["jobs"].values():
        job = Job.from_dict(written)
        assert job.as_dict() == written
        for task in job.tasks:
            assert wheel.name.startswith(f"{task.python_wheel_task.package_name}-")
            assert task.environment_key in [each.environment_key for each in job.environments]
    with pytest.raises(ValueError, match="max_retry"):
        Job.from_dict({"tasks": [{"task_key": "misspelt", "max_retry": 1}]})


@pytest.mark.deploy
def test_the_bundles_tasks_run(connect, bundle, site, tmp_path):
    out, tables = connect.new_schema("bundle")
    values = {name: variable.get("default") for name, variable in bundle["variables"].items()}
    values |= {"logs": str(site.logs), "out": out, "report": str(tmp_path / "report.html")}
    for job in ("weekly", "daily"):
        for task in bundle["resources"]["jobs"][job]["tasks"]:
            words = task["python_wheel_task"]["parameters"]
            connect.serverless(*(re.sub(r"\$\{var\.(\w+)}", lambda name: values[name[1]], w) for w in words))
    assert_all_assigned(tables)
    assert read(tables, "runs").run_id.item() in (tmp_path / "report.html").read_text()


@pytest.mark.deploy
def test_a_missing_schema_is_bad_input(connect, site):
    _, message = connect.serverless("ingest", site.logs, "--out", "spark_catalog.absent", expect=2)
    assert "`spark_catalog`.`absent` cannot be found" in message
    assert "Traceback" not in message
