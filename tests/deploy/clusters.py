"""Comparing the clusters of two destinations."""

from tests.pipeline.reading import read

K = 6


def best_clusters(dest, method="cocs"):
    """Each object's best cluster in the last run of `method`."""
    runs, rows = read(dest, "runs"), read(dest, "memberships")
    run_id = runs[runs.method == method].sort_values("finished_at").run_id.iloc[-1]
    rows = rows[(rows.run_id == run_id) & rows.is_best]
    return rows.set_index(["object_type", "object_id"]).cluster.sort_index()


def assert_same_clusters(dest, expected, method="cocs"):
    found, wanted = best_clusters(dest, method), best_clusters(expected, method)
    assert wanted.nunique() > 1
    assert found.index.equals(wanted.index)
    assert (found == wanted).mean() >= 0.999


def assert_all_assigned(dest):
    """One row for each session, and most of them in a co-cluster."""
    assignments = read(dest, "assignments")
    assert sorted(assignments.session_id) == sorted(read(dest, "sessions").session_id)
    assert assignments.cocluster.notna().mean() > 0.5
