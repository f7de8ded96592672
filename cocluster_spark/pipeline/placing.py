"""Place any sessions in a run's co-clusters, on the executors and without a refit."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from cocluster_spark.blocks.block import Block, pattern
from cocluster_spark.blocks.packing import pack
from cocluster_spark.frames import to_frame
from cocluster_spark.models.fitted import RowModel

if TYPE_CHECKING:
    from cocluster_spark.pipeline.run import Run

PLACED = pa.schema(
    {
        "id": pa.string(),
        "cocluster": pa.int32(),
        "label": pa.string(),
        "score": pa.float64(),
        "evidence_pages": pa.int32(),
    }
)
NO_KNOWN_PAGE = "no_known_page"


def place(run: "Run", links: DataFrame) -> DataFrame:
    """One row for each source of a relation: id, cocluster, label, score, evidence_pages and reason."""
    if links.isEmpty():
        placed = to_frame(run.store.spark, PLACED.empty_table())
    else:
        saved, relation = run.saved(), run.record.column_type
        labels = {row["cocluster"]: row["label"] for row in run.overview()}
        binary = run.record.settings["weight"] == "binary"
        packed = pack({relation: links}, hold=lambda frame, _: frame)  # each block is read once
        blocks = packed.index({relation: saved.pages}, partial(_as_fitted, relation, saved.widths, binary))
        blocks.k = saved.model.k
        in_order = pa.array([labels[cocluster] for cocluster in saved.coclusters], pa.string())
        placed = blocks.emit(partial(_place, relation, saved.model, saved.coclusters, in_order), PLACED)
    return placed.withColumn("reason", F.when(F.col("cocluster").isNull(), NO_KNOWN_PAGE))


def _as_fitted(relation: str, widths: dict[str, int], binary: bool, block: Block) -> Block:
    empty = {name: sparse.csr_matrix((len(block), width), dtype=np.float32) for name, width in widths.items()}
    return replace(
        block, relations=empty | {relation: pattern(block[relation]) if binary else block[relation]}
    )


def _place(relation: str, model: RowModel, ids: np.ndarray, labels: pa.Array, block: Block) -> dict[str, Any]:
    scores, evidence = model.place(block).scores, block[relation].getnnz(axis=1)
    unplaced = ~scores.any(axis=1) | (evidence == 0)
    best = pa.array(scores.argmax(axis=1), mask=unplaced)
    return {
        "id": block.ids,
        "cocluster": pa.array(ids).take(best),
        "label": labels.take(best),
        "score": pa.array(scores.max(axis=1).astype(np.float64), mask=unplaced),
        "evidence_pages": evidence,
    }
