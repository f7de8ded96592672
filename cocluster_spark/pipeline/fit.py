"""`fit`: pack the data, solve, test the result, and store it as a run."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from cocluster_spark.blocks.block import Blocks
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import GateError, InputError
from cocluster_spark.evaluation.diagnostics import Diagnosis, diagnose, sample_to_test
from cocluster_spark.evaluation.usage import count_usage
from cocluster_spark.limits import MAX_MODEL_CELLS
from cocluster_spark.models.choose_k import Choice, choose_k
from cocluster_spark.models.fitted import Fitted, Metric
from cocluster_spark.pipeline import matrix
from cocluster_spark.pipeline.lineage import follow, previous_run
from cocluster_spark.pipeline.problem import Inputs, Problem, read_inputs
from cocluster_spark.pipeline.profile import profile
from cocluster_spark.pipeline.results import Results
from cocluster_spark.pipeline.run import Run
from cocluster_spark.pipeline.saved import Saved
from cocluster_spark.pipeline.window import Span
from cocluster_spark.places import without_credentials
from cocluster_spark.progress import stage
from cocluster_spark.sources import Source
from cocluster_spark.store import run_tables as tables
from cocluster_spark.store.delta import Store
from cocluster_spark.store.destination import ALL_TABLES, refuse_unusable, refuse_unwritable
from cocluster_spark.store.runs import (
    RunRecord,
    finish_run,
    list_runs,
    new_run_id,
    pick_run,
    write_results,
)
from cocluster_spark.store.scratch import Scratch


def fit(
    spark: SparkSession,
    dest: str | os.PathLike[str],
    settings: FitSettings,
    *,
    relations: Mapping[str, Source] | None = None,
    content: Mapping[str, Source] | None = None,
    labels: Mapping[str, Source] | None = None,
) -> Run:
    """Fit the relations, keyed `TYPE:TYPE`, or else DEST's ingested logs."""
    started_at = datetime.now(UTC)
    seconds: dict[str, float] = {}
    store = Store(spark, dest)
    history = list_runs(store)
    refuse_unusable(store, () if history else ALL_TABLES)
    refuse_unwritable(store)
    start = _run_to_start_from(store, history, settings, of_logs=not relations)
    with Scratch(store) as scratch:
        with stage("Packing the matrix", seconds):
            inputs = read_inputs(store, scratch.hold, settings, relations or {}, content or {}, labels or {})
            span, problem = _span_and_problem(inputs, Saved.read(store, start.run_id) if start else None)
            # A monitor's endless session would make every window's data look equally new.
            data_end = span.end and min(span.end, settings.until or span.end)
            k = _given_k(problem, settings, start)
            in_process = settings.method == "cocs" and settings.cocs.variant == "paper"
            blocks = problem.blocks.on("local" if in_process else settings.engine)
        fitted, diagnosis, metrics = _solve(problem, blocks, k, settings, seconds)

        with stage("Describing the co-clusters", seconds):
            column_type, pages = problem.column_type, problem.vocabularies[problem.column_type]
            mu = settings.mu if fitted.paired else None
            usage = count_usage(blocks, column_type, fitted.model, fitted.sides[column_type].scores, mu)
            kind = settings.method, problem.row_type, column_type, inputs.logs is not None
            family = [r for r in history if settings.keep_ids and r.family == kind]
            previous = start if start in family else previous_run(family, settings.until and data_end)
            lineage = follow(
                store, previous, max((r.next_cocluster for r in family), default=0), pages, usage
            )
            results = Results(problem, fitted, usage, lineage, settings.mu)
            small = results.small_tables(metrics, diagnosis.stability)

        with stage("Counting for the report", seconds):
            if profiled := profile(inputs, span, blocks, results):
                small[tables.PROFILES] = pa.Table.from_pylist(profiled, tables.PROFILES.schema)

        run_id = new_run_id()
        with stage("Writing the tables", seconds):
            saved = Saved(fitted.model, pages, blocks.size.columns, lineage.ids, usage.sizes, usage.seen)
            write_results(
                store,
                run_id,
                {tables.MEMBERSHIPS: results.memberships(), tables.MODELS: saved.rows(), **small},
            )

    automated = {"automated": span.automated} if inputs.logs and problem.row_type == "session" else {}
    record = RunRecord(
        run_id=run_id,
        method=settings.method,
        started_at=started_at,
        finished_at=datetime.now(UTC),
        settings=settings.model_dump(mode="json"),
        engine="local" if isinstance(blocks, LocalBlocks) else "spark",
        k=len(usage.sizes),
        converged=bool(fitted.converged),
        verdict=diagnosis.verdict,
        failed_gate=_failed_gate(diagnosis, settings),
        row_type=problem.row_type,
        column_type=column_type,
        rows=blocks.size.rows,
        columns=len(pages),
        nonzeros=blocks.size.nonzeros[column_type],
        left_out=automated | problem.left_out,
        sources={
            name: _describe(source) for name, source in {**(relations or {}), **(content or {})}.items()
        },
        load_id=inputs.logs.loaded.load_id if inputs.logs else None,
        data_start=span.start,
        data_end=data_end,
        previous_run_id=lineage.previous_run_id,
        next_cocluster=lineage.next_id,
        seconds={name: round(value, 3) for name, value in seconds.items()},
    )
    finish_run(store, record)
    if record.failed_gate:
        raise GateError(
            f"Run {run_id} is stored as failed: {record.failed_gate}. Try more data or a smaller K."
        )
    return Run(store, record, {tables.PROFILES: tables.PROFILES.schema.empty_table(), **small}, saved)


def _run_to_start_from(
    store: Store, history: list[RunRecord], settings: FitSettings, *, of_logs: bool
) -> RunRecord | None:
    if settings.start_from == "latest":
        alike = [run for run in history if run.method == settings.method and bool(run.load_id) == of_logs]
        history = alike or history
    return pick_run(store, history, settings.start_from, to_build_on=True) if settings.start_from else None


def _prepare(inputs: Inputs, earlier: Saved | None) -> Problem:
    if inputs.settings.method == "recom":
        from cocluster_spark.pipeline import recom

        return recom.prepare(inputs)
    return matrix.prepare(inputs, earlier)


def _span_and_problem(inputs: Inputs, earlier: Saved | None) -> tuple[Span, Problem]:
    """Side by side, since each waits on small jobs. The span's refusal says more, so it wins."""
    with ThreadPoolExecutor(1) as beside:
        finding = beside.submit(inputs.logs.span if inputs.logs else Span)
        try:
            problem = _prepare(inputs, earlier)
        finally:
            span = finding.result()
    return span, problem


def _given_k(problem: Problem, settings: FitSettings, start: RunRecord | None) -> int | None:
    """The K that the user or the earlier run sets, checked against the data."""
    k = settings.k_by_type.get(problem.row_type, None if settings.k == "auto" else settings.k)
    if start and k not in (None, start.k):
        raise InputError(
            f"Run {start.run_id} has K = {start.k}, so a fit with K = {k} cannot start from it. Drop -k."
        )
    k = start.k if start else k
    size = problem.blocks.size
    pages = size.columns[problem.column_type]
    counts = {problem.row_type: size.rows} | (
        {} if settings.method == "recom" else {problem.column_type: pages}
    )
    for name, count in counts.items():
        if k and k > count:
            raise InputError(
                f"K = {k} is above the number of {name} ids that can be fitted, {count:,}. "
                "Choose a smaller -k, or leave it to -k auto."
            )
    matrix.check_model_size(problem.column_type, pages, k or 1)
    return k


def _solve(
    problem: Problem, blocks: Blocks, k: int | None, settings: FitSettings, seconds: dict[str, float]
) -> tuple[Fitted, Diagnosis, list[Metric]]:
    relation, seed = problem.column_type, settings.seed
    diagnosis = Diagnosis("unchecked", [])
    # The kernels use every core already; idle BLAS threads would spin beside them.
    with threadpool_limits(1):
        if settings.diagnostics or not k:
            sample = sample_to_test(blocks, relation, seed)
        choice = Choice(k or 0, [])
        if not k:
            with stage("Choosing K", seconds):
                choice = choose_k(
                    sample, relation, MAX_MODEL_CELLS // max(blocks.size.columns[relation], 1), seed
                )
        problem.blocks.k = choice.k
        with stage("Fitting", seconds):
            fitted = problem.solve(blocks, choice.k)
        with stage("Testing the fit", seconds):
            measured = problem.measure(blocks, fitted)
            if settings.diagnostics:
                diagnosis = diagnose(
                    sample, relation, fitted.model, lambda some: problem.solve(some, choice.k).model, seed
                )
    return fitted, diagnosis, [*choice.metrics, *fitted.metrics, *measured, *diagnosis.metrics]


def _failed_gate(diagnosis: Diagnosis, settings: FitSettings) -> str | None:
    if settings.min_stability is None:
        return None
    if diagnosis.verdict in ("too_little_data", "no_structure"):
        return f"min_stability is set, and the verdict is {diagnosis.verdict}"
    stability = next(metric.value for metric in diagnosis.metrics if metric.metric == "stability")
    if stability < settings.min_stability:
        return f"its stability of {stability:.2f} is below min_stability = {settings.min_stability}"
    return None


def _describe(source: Any) -> str:
    """A source for the `runs` row, without any credentials in its URI."""
    return "DataFrame" if hasattr(source, "sparkSession") else without_credentials(str(source))
