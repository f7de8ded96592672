"""jobs/cocluster_dag.py in real Airflow, which has an environment of its own and calls a real spark-submit."""

import fcntl
import json
import os
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

import cocluster_spark as cocluster
from cocluster_spark.store.lock import LOCK_FILE
from tests.deploy.clusters import K, assert_all_assigned
from tests.deploy.processes import JOB, ROOT, environment, free_port, logged, run, serving, wait_until
from tests.deploy.servers import spark_defaults
from tests.pipeline.reading import read

AIRFLOW = ROOT / ".venv-airflow" / "bin" / "airflow"
THURSDAY = "2025-03-06T03:00:00+00:00"

pytestmark = pytest.mark.skipif(not AIRFLOW.exists(), reason="`make test` installs Airflow")


class Airflow:
    """Set up as docs/airflow.md says, in `folder`."""

    def __init__(self, folder):
        self.folder, self.out, self.port = folder, folder / "tables", free_port()
        for name in ("dags", "jobs", "conf"):
            (folder / name).mkdir()
        shutil.copy(JOB, folder / "jobs")
        spark_defaults(folder / "conf")
        dag = JOB.with_name("cocluster_dag.py").read_text()
        (folder / "dags" / "cocluster_dag.py").write_text(dag.replace("(minutes=6)", "(seconds=1)"))
        self.env = environment(
            AIRFLOW_HOME=folder,
            AIRFLOW__CORE__LOAD_EXAMPLES=False,
            AIRFLOW__CORE__PARALLELISM=2,
            AIRFLOW__API__HOST="127.0.0.1",
            AIRFLOW__API__PORT=self.port,
            AIRFLOW__API__BASE_URL=f"http://127.0.0.1:{self.port}",
            AIRFLOW__CORE__EXECUTION_API_SERVER_URL=f"http://127.0.0.1:{self.port}/execution/",
            AIRFLOW__METRICS__OTEL_ON=False,
            AIRFLOW__TRACES__OTEL_ON=False,
            # With a schedule, today's run would start beside those of the test.
            AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE=False,
            AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[2]"}),
            DO_NOT_TRACK=1,
        )
        self.env["PATH"] = os.pathsep.join([str(AIRFLOW.parent), self.env["PATH"]])
        self.set(home=folder, out=self.out, report=folder / "report.html")
        self.call("db", "migrate")

    def set(self, **variables):
        self.env |= {f"AIRFLOW_VAR_COCLUSTER_{name.upper()}": str(value) for name, value in variables.items()}

    def call(self, *arguments, expect=0):
        return "".join(run([AIRFLOW, *arguments], expect, cwd=self.folder, env=self.env))

    def select(self, query):
        with closing(sqlite3.connect(self.folder / "airflow.db", timeout=60)) as database:
            return database.execute(query).fetchall()

    def tasks(self):
        """The state and number of tries of each task of the only run."""
        rows = self.select("SELECT task_id, state, try_number FROM task_instance")
        return {name: state if tries <= 1 else (state, tries) for name, state, tries in rows}


@pytest.fixture
def airflow(tmp_path):
    return Airflow(tmp_path)


@pytest.fixture
def with_a_late_file(airflow, site, classic, tmp_path):
    """A destination that has a run, and a visit in its logs that is not loaded yet."""
    shutil.copytree(classic(), airflow.out)
    logs = shutil.copytree(site.logs, tmp_path / "access")
    agent = site.visits["agent"][0].as_py()
    line = f'192.0.2.250 - - [01/Mar/2025:10:00:00 +0000] "GET / HTTP/1.1" 200 900 "-" "{agent}"\n'
    (logs / "late.log").write_text(line)
    airflow.set(logs=logs, fitted=airflow.out)


def test_a_weekday_ingests_and_assigns(airflow, with_a_late_file):
    airflow.call("dags", "test", "cocluster", THURSDAY)
    assert airflow.select("SELECT state FROM dag_run") == [("success",)]
    assert airflow.tasks() == {
        **dict.fromkeys(("ingest", "refit_is_due", "assign"), "success"),
        **dict.fromkeys(("fit", "report"), "skipped"),
    }
    assert_all_assigned(airflow.out)
    assert str(read(airflow.out, "assignments").date.min()) == "2025-03-01"


@pytest.mark.deploy
def test_a_refit_that_fails_its_gate_is_neither_retried_nor_used(airflow, with_a_late_file, tmp_path):
    (tmp_path / "too-many.toml").write_text("[fit]\nk = 30\n")
    airflow.set(config=tmp_path / "too-many.toml", min_stability=0.99)
    airflow.call("dags", "test", "cocluster", THURSDAY, "--conf", '{"refit": true}', expect=1)
    assert airflow.select("SELECT state FROM dag_run") == [("failed",)]
    assert airflow.tasks() == {
        **dict.fromkeys(("ingest", "refit_is_due", "assign"), "success"),
        **{"fit": "failed", "report": "upstream_failed"},
    }
    runs = read(airflow.out, "runs")
    assert runs[runs.failed_gate.notna()].run_id.item() not in set(read(airflow.out, "assignments").run_id)
    assert_all_assigned(airflow.out)


@pytest.mark.deploy
def test_a_backfill_in_reverse_with_a_retry(airflow, tmp_path):
    site = cocluster.generate(tmp_path / "site", sessions=2000, days=8, pages=100)  # to Monday 10 March
    (tmp_path / "cocluster.toml").write_text(f"[fit]\nk = {K}\n")
    airflow.set(logs=site.logs, config=tmp_path / "cocluster.toml")
    airflow.call("dags", "reserialize")
    airflow.call("dags", "unpause", "cocluster")
    days = ["--from-date", "2025-03-09", "--to-date", "2025-03-11"]
    airflow.call(
        "backfill", "create", "--dag-id", "cocluster", *days, "--run-backwards", "--max-active-runs", 1
    )

    airflow.out.mkdir()
    with ExitStack() as stack:
        other_ingest = stack.enter_context((airflow.out / LOCK_FILE).open("a"))
        fcntl.flock(other_ingest, fcntl.LOCK_EX)
        stack.enter_context(
            serving([AIRFLOW, "api-server"], tmp_path / "api.log", airflow.port, env=airflow.env)
        )
        scheduler = [AIRFLOW, "scheduler", "--skip-serve-logs"]
        stack.enter_context(logged(scheduler, tmp_path / "scheduler.log", env=airflow.env))
        wait_until(lambda: airflow.select("SELECT 1 FROM task_instance WHERE try_number > 1"), every=0.5)
        other_ingest.close()
        wait_until(lambda: not airflow.select("SELECT 1 FROM dag_run WHERE end_date IS NULL"), every=2)

    finished = airflow.select("SELECT date(logical_date), state FROM dag_run ORDER BY end_date")
    assert finished == [("2025-03-10", "success"), ("2025-03-09", "success")]
    assert airflow.select("SELECT task_id, try_number FROM task_instance WHERE try_number > 1") == [
        ("ingest", 2)
    ]
    first_try = next(tmp_path.glob("logs/*/*2025-03-11*/task_id=ingest/attempt=1.log")).read_text()
    assert "Error code is: 75" in first_try

    # The first was fitted because there was no run yet, and the second because its interval ends on a Monday.
    newer, older = read(airflow.out, "runs").sort_values("finished_at").itertuples()
    assert newer.data_end > older.data_end
    assert set(read(airflow.out, "assignments").run_id) == {newer.run_id}
    assert newer.run_id in (tmp_path / "report.html").read_text()
    assert read(airflow.out, "loads").lines_read.sum() == site.lines
    assert_all_assigned(airflow.out)
