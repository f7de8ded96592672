"""The session-page matrix that COCS and spectral co-clustering fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cocluster_spark.blocks.block import Block, Blocks, Sums, pattern
from cocluster_spark.blocks.packing import pack
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.limits import MAX_MODEL_CELLS, MAX_OBJECTS, check_cells
from cocluster_spark.models.cocs import fit_cocs
from cocluster_spark.models.fitted import Fitted
from cocluster_spark.models.plsa import Counts
from cocluster_spark.models.spectral import fit_spectral
from cocluster_spark.pipeline.problem import Inputs, Problem
from cocluster_spark.pipeline.saved import Saved


def prepare(inputs: Inputs, earlier: Saved | None = None) -> Problem:
    """Keep the pages that enough sessions saw, then the sessions with enough of them. COCS starts from `earlier`."""
    settings = inputs.settings
    (row_type, column_type), links = _the_relation(inputs)
    packed = pack({column_type: links}, inputs.hold, settings.partitions)
    pages = packed.columns(
        column_type,
        MAX_OBJECTS,
        min_rows=settings.min_sessions,
        min_owners=settings.min_visitors if inputs.logs else 1,
        min_row_length=settings.min_pages,
    )
    if len(pages) > MAX_OBJECTS:
        raise InputError(
            f"More than {MAX_OBJECTS:,} {column_type} ids are past the limit. Raise --min-sessions, "
            "or merge URLs with rewrite rules at ingest."
        )
    if settings.k != "auto":
        check_model_size(column_type, len(pages), settings.k)
    total, short = map(int, packed.sum(partial(_count_short, column_type, settings.min_pages)))
    blocks = packed.index({column_type: pages}, partial(_select, column_type, settings))
    if not blocks.size.rows:
        visitors = f" from {settings.min_visitors} visitors" if inputs.logs else ""
        raise InputError(
            f"There is nothing to cluster: of {total:,} {row_type} ids, none has {settings.min_pages} or more "
            f"{column_type} ids that {settings.min_sessions} such {row_type} ids{visitors} share. "
            "Load more data, or lower --min-sessions, --min-visitors or --min-pages."
        )
    start = _counts_of(earlier, pages) if earlier else None

    def solve(some: Blocks, k: int) -> Fitted:
        if settings.method == "spectral":
            return fit_spectral(some, column_type, k, settings.seed)
        # Refits to samples start afresh: the earlier run has seen their held-out sessions.
        return fit_cocs(
            some, column_type, k, settings.cocs, settings.seed, start if some.size == blocks.size else None
        )

    left_out = {"too_few_pages": short, "only_rare_pages": total - short - blocks.size.rows}
    return Problem(row_type, column_type, blocks, {column_type: pages}, solve, left_out)


def check_model_size(column_type: str, columns: int, k: int) -> None:
    largest = MAX_MODEL_CELLS // max(columns, 1)
    check_cells({column_type: (columns, k)}, f"Choose -k {largest} or less, or raise --min-sessions.")


def _the_relation(inputs: Inputs) -> tuple[tuple[str, str], DataFrame]:
    method = inputs.settings.method
    if inputs.content or inputs.labels or len(inputs.relations) > 1 or inputs.settings.k_by_type:
        raise InputError(
            f"{method} takes one relation and one K. For several relations, --content, --labels "
            "or -k TYPE=N, use --method recom."
        )
    if inputs.logs:
        return ("session", "page"), inputs.logs.page_views("session_id", inputs.settings.weight)
    [(types, links)] = inputs.relations.items()
    if types[0] == types[1]:
        raise InputError(
            f"{method} relates two different types. Name them apart, as in --relation source:target=FILE."
        )
    return types, links


def _count_short(relation: str, min_pages: int, block: Block) -> Sums:
    return len(block), np.count_nonzero(block[relation].getnnz(axis=1) < min_pages)


def _select(relation: str, settings: FitSettings, block: Block) -> Block:
    block = block.take(block[relation].getnnz(axis=1) >= settings.min_pages)
    return (
        replace(block, relations={relation: pattern(block[relation])})
        if settings.weight == "binary"
        else block
    )


def _counts_of(earlier: Saved, pages: pa.Array) -> Counts:
    rows = earlier.rows_of(pages)
    if not (rows >= 0).any():
        raise InputError("The run to start from shares no page with this data. Drop --start-from.")
    return Counts(earlier.seen[rows] * (rows >= 0)[:, None], earlier.sizes)
