"""Airflow 3: ingest and assign every day; refit and report every week. docs/airflow.md lists the Variables."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.common.compat.sdk import AirflowException, AirflowFailException
from airflow.sdk import DAG, Variable, task
from airflow.timetables.interval import CronDataIntervalTimetable

SCHEDULE = "0 3 * * *"  # UTC, after the logs have been rotated
START = datetime(2025, 1, 1, tzinfo=UTC)  # the earliest day that can be backfilled
REFIT_WEEKDAY = 0  # Monday
FITTED_DAYS = 28
# Longer than the five minutes for which a killed ingest keeps its lock.
RETRY_DELAY = timedelta(minutes=6)

# Bad input and a failed quality gate. In Kubernetes' cluster mode, the driver's code is the second kind.
FINAL_FAILURE = re.compile(r"(Error code is|spark exit code is): [23]\b")

# A run that is triggered by hand may have no interval.
END = "(data_interval_end | default(dag_run.run_after, true))"


class Cocluster(SparkSubmitOperator):
    """One cocluster command, which is not tried again where that cannot help."""

    def execute(self, context: Any) -> None:
        try:
            super().execute(context)
        except AirflowException as error:
            if FINAL_FAILURE.search(str(error)):
                raise AirflowFailException(str(error)) from None
            raise


def command(name: str, *arguments: str, **options: Any) -> Cocluster:
    config = "{{ var.value.get('cocluster_config', '/dev/null') }}"
    return Cocluster(
        task_id=name,
        name=f"cocluster-{name}",
        application="{{ var.value.cocluster_home }}/jobs/cocluster_job.py",
        properties_file="{{ var.value.cocluster_home }}/conf/spark-defaults.conf",
        application_args=[name, *arguments, "--out", "{{ var.value.cocluster_out }}", "--config", config],
        **options,
    )


@task.short_circuit(ignore_downstream_trigger_rules=False)
def refit_is_due(params: Any = None, data_interval_end: datetime | None = None) -> bool:
    """Once a week, on request, and until the destination has its first run."""
    return (
        params["refit"]
        or (data_interval_end is not None and data_interval_end.weekday() == REFIT_WEEKDAY)
        or Variable.get("cocluster_fitted", None) != Variable.get("cocluster_out")
    )


def remember_fit(*_: Any) -> None:
    Variable.set("cocluster_fitted", Variable.get("cocluster_out"))


with DAG(
    "cocluster",
    description="Access logs to co-clusters of visitors and pages",
    # A bare cron string would give each run an empty interval.
    schedule=CronDataIntervalTimetable(SCHEDULE, timezone="UTC"),
    start_date=START,
    catchup=False,
    max_active_runs=1,
    params={"refit": False},
    # A backfill has its own max_active_runs, so each task also waits for its own other runs.
    default_args={"retries": 3, "retry_delay": RETRY_DELAY, "max_active_tis_per_dag": 1},
):
    # Neither ingest nor assign is given a date. Each does what is missing, so late files and any order work.
    ingest = command(
        "ingest",
        "{{ var.value.cocluster_logs }}",
        "--max-rejected-share={{ var.value.get('cocluster_max_rejected_share', 0.05) }}",
    )
    fit = command(
        "fit",
        f"--since={{{{ ({END} - macros.timedelta(days={FITTED_DAYS})) | ds }}}}",
        f"--until={{{{ {END} | ds }}}}",
        "--min-stability={{ var.value.get('cocluster_min_stability', 0.6) }}",
        post_execute=remember_fit,
    )
    report = command("report", "--html={{ var.value.cocluster_report }}")
    # After a refit that was skipped or failed, the last good run places the new sessions.
    assign = command("assign", trigger_rule="all_done")

    ingest >> refit_is_due() >> fit >> [report, assign]
