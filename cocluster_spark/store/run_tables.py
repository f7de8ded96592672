"""The tables that `fit` and `assign` write. docs/tables.md describes each column."""

import pyarrow as pa

from cocluster_spark.store.table import TIMESTAMP, Table

TEXT, INT, LONG, DOUBLE, FLAG = pa.string(), pa.int32(), pa.int64(), pa.float64(), pa.bool_()


def run_table(name: str, statistics: str | None = None, /, **columns: pa.DataType) -> Table:
    """Each run's rows are a partition, so removing a run rewrites nothing."""
    return Table(name, pa.schema({"run_id": TEXT, **columns}), ("run_id",), statistics)


RUNS = Table(
    "runs",
    pa.schema(
        {
            "run_id": TEXT,
            "method": TEXT,
            "started_at": TIMESTAMP,
            "finished_at": TIMESTAMP,
            "settings": TEXT,
            "engine": TEXT,
            "k": INT,
            "converged": FLAG,
            "verdict": TEXT,
            "failed_gate": TEXT,
            "row_type": TEXT,
            "column_type": TEXT,
            "rows": LONG,
            "columns": LONG,
            "nonzeros": LONG,
            "left_out": TEXT,
            "sources": TEXT,
            "load_id": LONG,
            "data_start": TIMESTAMP,
            "data_end": TIMESTAMP,
            "previous_run_id": TEXT,
            "next_cocluster": INT,
            "seconds": TEXT,
            "format_version": INT,
        }
    ),
)

COCLUSTERS = run_table(
    "coclusters",
    cocluster=INT,
    label=TEXT,
    name=TEXT,
    page_label=TEXT,
    sessions=LONG,
    visitors=LONG,
    share=DOUBLE,
    pages=LONG,
    core_pages=LONG,
    top_pages=pa.list_(TEXT),
    page_clusters=pa.list_(INT),
    precision=DOUBLE,
    recall=DOUBLE,
    stability=DOUBLE,
)

COCLUSTER_PAGES = run_table(
    "cocluster_pages",
    cocluster=INT,
    rank=INT,
    page=TEXT,
    sessions=LONG,
    site_sessions=LONG,
    lift=DOUBLE,
    is_core=FLAG,
)

MEMBERSHIPS = run_table(
    "memberships",
    "object_type,cluster",
    object_type=TEXT,
    object_id=TEXT,
    cluster=INT,
    score=DOUBLE,
    is_best=FLAG,
    is_core=FLAG,
    importance=DOUBLE,
    hub=DOUBLE,
    authority=DOUBLE,
)

CLUSTER_LINKS = run_table(
    "cluster_links",
    source_type=TEXT,
    source_cluster=INT,
    target_type=TEXT,
    target_cluster=INT,
    weight=DOUBLE,
    lift=DOUBLE,
)

METRICS = run_table("metrics", metric=TEXT, cocluster=INT, iteration=INT, value=DOUBLE)

MODELS = run_table(
    "models",
    name=TEXT,
    part=INT,
    dtype=TEXT,
    shape=pa.list_(LONG),
    numbers=pa.list_(DOUBLE),
    strings=pa.list_(TEXT),
)

CHANGES = run_table(
    "changes",
    previous_run_id=TEXT,
    cocluster=INT,
    label=TEXT,
    change=TEXT,
    similarity=DOUBLE,
    share=DOUBLE,
    previous_share=DOUBLE,
    pages_gained=pa.list_(TEXT),
    pages_lost=pa.list_(TEXT),
)

# Aggregates for the report. docs/report.md says what the columns mean for each aspect.
PROFILES = run_table(
    "profiles",
    aspect=TEXT,
    cocluster=INT,
    rank=INT,
    item=TEXT,
    detail=TEXT,
    count=LONG,
    site_count=LONG,
    views=DOUBLE,
    steps=LONG,
    score=DOUBLE,
)

ASSIGNMENTS = Table(
    "assignments",
    pa.schema(
        {
            "session_id": TEXT,
            "visitor_id": TEXT,
            "start": TIMESTAMP,
            "end": TIMESTAMP,
            "views": LONG,
            "run_id": TEXT,
            "cocluster": INT,
            "label": TEXT,
            "score": DOUBLE,
            "evidence_pages": INT,
            "reason": TEXT,
            "date": pa.date32(),
        }
    ),
    ("date",),
    statistics="start",
)

# The tables whose rows count only once their run has a row in RUNS.
RESULT_TABLES = (COCLUSTERS, COCLUSTER_PAGES, MEMBERSHIPS, CLUSTER_LINKS, METRICS, MODELS, CHANGES, PROFILES)
