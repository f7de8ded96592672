"""A real driver, killed at each write. The tables go side by side, so the others are caught at any stage."""

import shutil
import signal
import sys

import pytest

import cocluster_spark as cocluster
from cocluster_spark.store.delta import Store
from cocluster_spark.store.loads import current
from cocluster_spark.store.log_tables import DATA_TABLES
from cocluster_spark.store.run_tables import RESULT_TABLES
from cocluster_spark.store.runs import list_runs
from tests.deploy.processes import KEY, ROOT, as_a_user, run
from tests.logs.helpers import tables
from tests.pipeline.reading import best, read

pytestmark = pytest.mark.deploy


def kill_at(moment, *arguments):
    quick_start = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
    variables = as_a_user() | {"COCLUSTER_KEY": KEY, "JAVA_TOOL_OPTIONS": quick_start}
    run([sys.executable, ROOT / "tests/deploy/killed.py", moment, *arguments], -signal.SIGKILL, env=variables)


def test_an_ingest_killed_at_each_write(spark, site, tmp_path):
    clean, dest = tmp_path / "clean", tmp_path / "killed"
    cocluster.ingest(spark, site.logs, clean, key=KEY)
    cocluster.ingest(spark, site.files[0], dest, key=KEY)

    def seen():
        loaded = current(Store(spark, dest))
        return loaded.lines, [loaded.read(table).count() for table in DATA_TABLES]

    before = seen()
    for moment in (*(table.name for table in DATA_TABLES), "before:loads"):
        kill_at(moment, "ingest", site.logs, "--out", dest)
        assert seen() == before
    cocluster.ingest(spark, site.logs, dest, key=KEY)
    assert tables(dest) == tables(clean)


def test_a_fit_killed_at_each_write(spark, classic, tmp_path):
    dest = shutil.copytree(classic(), tmp_path / "killed")
    before = list_runs(Store(spark, dest))
    clean = cocluster.fit(spark, shutil.copytree(dest, tmp_path / "clean"), k=4)

    for moment in (*(table.name for table in RESULT_TABLES), "before:runs"):
        kill_at(moment, "fit", "--out", dest, "-k", 4)
        assert list_runs(Store(spark, dest)) == before
    again = cocluster.fit(spark, dest, k=4)
    assert best(again, "session").equals(best(clean, "session"))

    assert len(cocluster.prune(spark, dest, grace_hours=0).unfinished_runs) == len(RESULT_TABLES) + 1
    for table in RESULT_TABLES:
        assert len(read(dest, table.name)) == len(read(clean.store.folder, table.name))
