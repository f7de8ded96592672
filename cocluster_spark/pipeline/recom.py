"""ReCoM's part of `fit`: check the types, build the graph, and say how to solve and measure it."""

import difflib
from collections.abc import Collection

from pyspark.sql import functions as F

from cocluster_spark.blocks.block import Blocks
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.limits import MAX_OBJECTS, check_cells
from cocluster_spark.models.fitted import Fitted, Metric
from cocluster_spark.models.graph import CONTENT, INTRA
from cocluster_spark.models.recom import fit_recom
from cocluster_spark.models.recom_similarity import Recom
from cocluster_spark.pipeline import recom_logs
from cocluster_spark.pipeline.problem import Inputs, Problem
from cocluster_spark.pipeline.recom_graph import PackedGraph, Tables, choose_big_type, row_links
from cocluster_spark.pipeline.recom_measure import Labels, held_out_metrics


def prepare(inputs: Inputs) -> Problem:
    settings = inputs.settings
    tables = _from_logs(inputs) if inputs.logs else _from_relations(inputs)
    packed = PackedGraph(tables, inputs.hold, settings.partitions)
    graph, blocks, column_type = packed.graph, packed.blocks, tables.column_type
    if not blocks.size.rows:
        raise InputError(
            f"There is nothing to cluster: of {packed.objects:,} {graph.big} ids, none has "
            f"{max(tables.min_links, 1)} or more of the {column_type} ids that are kept. "
            "Load more data, or lower --min-sessions, --min-visitors or --min-pages."
        )
    _check_weights(packed, settings)
    _cluster_counts(
        packed, settings, settings.k_by_type.get(graph.big, 1 if settings.k == "auto" else settings.k)
    )
    labels = Labels(inputs.labels, packed, settings.engine) if inputs.labels else None

    def solve(some: Blocks, k: int) -> Fitted:
        ks = _cluster_counts(packed, settings, k)
        return fit_recom(some, graph, ks, settings.recom, settings.seed, column_type)

    def measure(some: Blocks, fitted: Fitted) -> list[Metric]:
        assert isinstance(fitted.model, Recom)
        ks = _cluster_counts(packed, settings, fitted.model.k)
        metrics = list(labels.metrics(some, ks, settings)) if labels else []
        if settings.diagnostics and graph.related:
            metrics += held_out_metrics(some, graph, ks, settings, column_type)
        return metrics

    left_out = {"too_few_pages" if tables.min_links else "isolated": packed.objects - blocks.size.rows}
    return Problem(graph.big, column_type, blocks, packed.vocabularies, solve, left_out, measure)


def check_types(where: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else "Correct it, or add a relation for it."
            raise InputError(
                f"{where} names the type {name!r}, but the types here are {', '.join(known)}. {advice}"
            )


def _check_named_types(inputs: Inputs, known: Collection[str]) -> None:
    recom = inputs.settings.recom
    named: dict[str, Collection[str]] = {
        "--content": inputs.content,
        "--labels": inputs.labels,
        "-k": inputs.settings.k_by_type,
        "`weights`": recom.weights,
        "`hits_intra`": recom.hits_intra,
        "`big_type`": [recom.big_type] if recom.big_type else [],
    }
    for where, names in named.items():
        check_types(where, names, known)


def _from_logs(inputs: Inputs) -> Tables:
    assert inputs.logs
    settings = inputs.settings
    _check_named_types(inputs, recom_logs.TYPES)
    if settings.recom.big_type not in (None, "visitor"):
        raise InputError("In logs the big type is always visitor. Drop `big_type`.")
    tables = recom_logs.log_tables(inputs.logs, settings, inputs.content)
    recom = settings.recom
    named = {*inputs.content, *inputs.labels, *settings.k_by_type, *recom.weights, *recom.hits_intra}
    if "query" in named - tables.only.keys():
        raise InputError(
            f"The type query is named, but no search was made in {settings.min_sessions} sessions by "
            f"{settings.min_visitors} visitors. Ingest with `search_parameter` set, or leave query out."
        )
    return tables


def _from_relations(inputs: Inputs) -> Tables:
    """Every object takes part, unless the user asks for `min_sessions` or `min_pages`."""
    settings, relations = inputs.settings, inputs.relations
    _check_named_types(inputs, dict.fromkeys(name for pair in relations for name in pair))
    big, given = choose_big_type(relations, settings.recom.big_type), settings.model_fields_set
    only = {}
    tables = Tables(big, relations)
    if "min_sessions" in given and tables.related:
        other = tables.column_type
        links = row_links(tables)[other].where("weight > 0")
        counts = links.groupBy("target").agg(F.count_distinct("source").alias("rows"))
        common = counts.where(F.col("rows") >= settings.min_sessions).select("target").limit(MAX_OBJECTS + 1)
        only[other] = to_arrow(common)[0].combine_chunks().sort()
        if not len(only[other]):
            raise InputError(
                f"No {other} is linked to {settings.min_sessions} {big} ids. Lower --min-sessions."
            )
    min_links = settings.min_pages if "min_pages" in given else 0
    return Tables(
        big, relations, inputs.content, only, min_links=min_links, binary=settings.weight == "binary"
    )


def _check_weights(packed: PackedGraph, settings: FitSettings) -> None:
    graph = packed.graph
    for name, weights in settings.recom.weights.items():
        is_big, links = name == graph.big, graph.neighbours[name]
        has = {
            "content": CONTENT in packed.columns if is_big else name in graph.content,
            "intra": INTRA in links,
            "inter": bool(graph.related) if is_big else name in graph.related or bool(links.keys() - {INTRA}),
        }
        for part, weight in weights.model_dump().items():
            if weight and not has[part]:
                raise InputError(
                    f"`weights` gives {name} the part `{part}`, but it has only "
                    f"{' and '.join(part for part in has if has[part])}. Drop that weight, or supply the data."
                )


def _cluster_counts(packed: PackedGraph, settings: FitSettings, k: int) -> dict[str, int]:
    """Each type's K: its own, else the general one, else the big type's, but no more than its objects."""
    graph, ks = packed.graph, {packed.graph.big: k}
    for name, size in graph.sizes.items():
        ks[name] = settings.k_by_type.get(name, min(k if settings.k == "auto" else settings.k, size))
        if ks[name] > size:
            raise InputError(
                f"-k {name}={ks[name]} is above the number of {name} ids that can be fitted, {size:,}. "
                "Choose a smaller K."
            )
    names = {CONTENT: f"words of {graph.big}", INTRA: f"{graph.big} with links within the type"}
    cells = {
        name: (size, max(ks[name], k if name in graph.related else 0)) for name, size in graph.sizes.items()
    }
    cells |= {text: (len(packed.columns[name]), k) for name, text in names.items() if name in packed.columns}
    check_cells(cells, "Lower -k, raise --min-sessions, or make the most numerous type the `big_type`.")
    return ks
