"""`report`: gather a run's small tables, and write them as one HTML file."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from cocluster_spark.errors import InputError
from cocluster_spark.places import without_credentials
from cocluster_spark.progress import log, stage
from cocluster_spark.report.data import RunData
from cocluster_spark.report.document import Report
from cocluster_spark.store import run_tables as tables
from cocluster_spark.store.log_tables import SESSIONS
from cocluster_spark.store.table import side_by_side

if TYPE_CHECKING:
    from cocluster_spark.pipeline.run import Run

READ = (
    tables.COCLUSTERS,
    tables.COCLUSTER_PAGES,
    tables.CLUSTER_LINKS,
    tables.METRICS,
    tables.CHANGES,
    tables.PROFILES,
)


def make_report(run: "Run", goals: str | Sequence[str] | None = None) -> Report:
    """`goals` replace those of the fit, and must all be found. One of the fit's that is not only gets a note."""
    with ThreadPoolExecutor(1) as beside:
        model = beside.submit(run.saved)
        rows = side_by_side(run.rows, READ)
    saved = model.result()
    data = RunData(
        record=run.record,
        **rows | {"coclusters": run.overview()},
        scores=run.scores(),
        pages=saved.pages,
        seen=saved.seen,
        ids=saved.coclusters.tolist(),
        sql_names={
            table.name: without_credentials(run.store.sql_name(table))
            for table in (SESSIONS, tables.MEMBERSHIPS)
        },
    )
    of_fit = list(run.record.settings.get("goals", ()))
    named = of_fit if goals is None else [goals] if isinstance(goals, str) else list(goals)
    report = Report(data, named)
    if report.goal_problems and named != of_fit:
        raise InputError("\n".join(report.goal_problems))
    return report


def write_report(
    run: "Run", html: str | os.PathLike[str] | None = None, goals: Sequence[str] | None = None
) -> Path:
    """To `html`; by default to DEST/report.html or, if DEST is not a local folder, to the current one."""
    folder = run.store.folder
    with stage("Writing the report"):
        report = make_report(run, goals)
        for problem in report.goal_problems:
            log.warning("%s", problem)
        return report.save(html or (folder / "report.html" if folder else f"report-{run.run_id}.html"))
