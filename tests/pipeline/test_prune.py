import os
import shutil
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import cocluster_spark as cocluster
from cocluster_spark.errors import InputError
from cocluster_spark.store.delta import Store
from cocluster_spark.store.loading import NOTE
from cocluster_spark.store.log_tables import SESSIONS
from cocluster_spark.store.run_tables import MEMBERSHIPS, METRICS
from cocluster_spark.store.runs import new_run_id
from tests.pipeline.reading import best, read


def test_prune_removes_old_runs_and_visitors_for_good(spark, site, site_run, site_copy):
    dest, store = site_copy, Store(spark, site_copy)
    cocluster.assign(spark, dest)
    old, newest = (cocluster.fit(spark, dest, k=3, diagnostics=False) for _ in range(2))
    failed = "20200101-000000-abcdef"
    store.append(METRICS, store.frame(METRICS, [{"run_id": failed}]))
    sessions = read(dest, "sessions")
    second_day = sorted(set(sessions.date))[1]
    fitted = sessions[sessions.session_id.isin(best(newest, "session").index) & (sessions.date >= second_day)]
    visitor = fitted.visitor_id.iloc[0]
    expected = set(sessions[(sessions.date >= second_day) & (sessions.visitor_id != visitor)].session_id)

    # Fitted sessions that late lines have since replaced: the visitor's, and one from before the cut.
    replaced = [f"{visitor}-4000000000", "0123456789abcdef-1000000000"]
    orphans = [
        {"run_id": newest.run_id, "object_type": "session", "object_id": id, "is_best": True}
        for id in replaced
    ]
    store.append(MEMBERSHIPS, store.frame(MEMBERSHIPS, orphans))

    with pytest.raises(InputError, match="nothing was removed"):
        cocluster.prune(spark, dest, visitors=[visitor, "typo"], keep_runs=1)
    days = (datetime.now(UTC).date() - second_day).days
    pruned = cocluster.prune(spark, dest, keep_runs=1, keep_days=days, visitors=visitor, grace_hours=0)

    assert (pruned.runs, pruned.unfinished_runs) == ([old.run_id], [failed])
    for name in ("runs", "metrics", "memberships", "models"):
        assert set(read(dest, name).run_id) == {site_run.run_id, newest.run_id}  # assignments name the first
    assert set(read(dest, "sessions").session_id) == set(read(dest, "assignments").session_id) == expected
    assert set(read(dest, "session_pages").session_id) <= expected
    assert set(fitted.session_id) & expected == set(best(newest, "session").index)
    assert read(dest, "requests").date.min() == second_day
    for file in dest.rglob("*.parquet"):
        assert visitor not in pq.read_table(file).to_pandas().to_csv()
    assert "</html>" in cocluster.load_run(spark, dest).report().html

    # Days later, a load is cut short. The next one must still be able to go back and undo it.
    for commit in dest.glob("*/_delta_log/*"):
        os.utime(commit, (commit.stat().st_mtime - 10 * 86400,) * 2)
    dest = shutil.copytree(dest, dest.with_name("later"))
    Store(spark, dest).replace(SESSIONS, store.frame(SESSIONS, []), userMetadata=NOTE)
    assert cocluster.ingest(spark, site.logs, dest).lines.read == 0
    assert set(read(dest, "sessions").session_id) == expected

    with pytest.raises(InputError, match="changing visitor would bring them back"):
        cocluster.ingest(spark, site.logs, dest, rebuild=True, visitor="address")
    cocluster.ingest(spark, site.logs, dest, rebuild=True)
    requests = read(dest, "requests")
    assert requests.date.min() == second_day
    assert visitor not in {*requests.visitor_id, *read(dest, "sessions").visitor_id}


def test_by_default_only_old_leftovers_go(spark, tmp_path):
    store, in_progress = Store(spark, tmp_path), new_run_id()
    with pytest.raises(InputError, match="holds no tables"):
        cocluster.prune(spark, tmp_path)
    store.append(
        METRICS, store.frame(METRICS, [{"run_id": "20200101-000000-abcdef"}, {"run_id": in_progress}])
    )
    cocluster.prune(spark, tmp_path)
    assert list(read(tmp_path, "metrics").run_id) == [in_progress]
