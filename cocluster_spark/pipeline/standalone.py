"""HITS and weighted spherical k-means on their own: tables in, a DataFrame out, and nothing stored."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from cocluster_spark.blocks.block import Block
from cocluster_spark.config.base import Section
from cocluster_spark.config.fit import Engine, K, Seed
from cocluster_spark.config.recom import Share
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_frame
from cocluster_spark.limits import check_cells
from cocluster_spark.models.graph import CONTENT
from cocluster_spark.models.hits import Scores, extended_hits, row_scores
from cocluster_spark.models.kmeans import WEIGHT, nearest, spherical_kmeans
from cocluster_spark.pipeline.problem import read_relations
from cocluster_spark.pipeline.recom import check_types
from cocluster_spark.pipeline.recom_graph import PackedGraph, Tables, choose_big_type
from cocluster_spark.progress import log
from cocluster_spark.sources import Source, read_content, read_relation, read_table
from cocluster_spark.store.scratch import Scratch

SCORES = pa.schema(
    {"object_type": pa.string(), "object_id": pa.string()}
    | dict.fromkeys(("importance", "hub", "authority"), pa.float64())
)
CLUSTERS = pa.schema({"object_id": pa.string(), "cluster": pa.int32(), "score": pa.float64()})


class _Arguments(Section):
    engine: Engine
    max_rounds: int = Field(ge=1)
    tolerance: float = Field(ge=0)
    intra: dict[str, Share] = Field(default_factory=dict)
    k: K = 1
    seed: Seed = 0


def hits(
    spark: SparkSession,
    relations: Mapping[str, Source],
    *,
    intra: Mapping[str, float] | None = None,
    big_type: str | None = None,
    engine: Engine = "auto",
    max_rounds: int = 100,
    tolerance: float = 1e-6,
) -> DataFrame:
    """HITS across all types: object_type, object_id, importance, hub and authority for each linked object.

    `relations` are keyed `TYPE:TYPE`. `intra` gives, by type, the share of a score that comes from links
    within the type (default 0.5). The result is cached where Spark can: `unpersist` it when done.
    """
    given = _Arguments.parse(
        {"engine": engine, "max_rounds": max_rounds, "tolerance": tolerance, "intra": intra or {}}
    )
    if not isinstance(relations, Mapping) or not relations:
        raise InputError('hits needs relations by their types, as in {"page:page": links}.')
    frames = read_relations(spark, relations)
    check_types("`intra`", given.intra, dict.fromkeys(name for pair in frames for name in pair))
    big = choose_big_type(frames, big_type)
    with Scratch() as scratch, threadpool_limits(1):
        packed = PackedGraph(Tables(big, frames), scratch.hold, None)
        found = extended_hits(
            packed.blocks.on(engine), packed.graph, given.intra, given.tolerance, given.max_rounds
        )
        if not found.converged:
            log.warning("HITS had not converged after %d rounds. Raise max_rounds.", found.passes)
        result = packed.blocks.emit(partial(_row_scores, big, found.coefficients), SCORES)
        for name, scores in found.sides.items():
            table = pa.table(_score_columns(name, packed.vocabularies[name], scores), SCORES)
            result = result.unionByName(to_frame(spark, table))
        return _kept(result)


def kmeans(
    spark: SparkSession,
    source: Source,
    k: int,
    *,
    text: bool = False,
    weights: Source | None = None,
    seed: int = 0,
    engine: Engine = "auto",
    max_rounds: int = 50,
    tolerance: float = 1e-5,
) -> DataFrame:
    """Weighted spherical k-means: object_id, cluster and score, the cosine to its centroid.

    `source` is a relation of (object, feature, optional value) or, with `text`, (object, text). `weights`
    is (object, weight); an object that it lacks is placed but moves no centroid. An object with no feature
    has no row. The result is cached where Spark can: `unpersist` it when done.
    """
    given = _Arguments.parse(
        {"engine": engine, "max_rounds": max_rounds, "tolerance": tolerance, "k": k, "seed": seed}
    )
    relation = CONTENT if text else "feature"
    relations = {} if text else {("object", relation): read_relation(spark, source)}
    if weights is not None:
        relations["object", WEIGHT] = _read_weights(spark, weights)
    tables = Tables("object", relations, {"object": read_content(spark, source)} if text else {})
    with Scratch() as scratch, threadpool_limits(1):
        packed = PackedGraph(tables, scratch.hold, None)
        if relation not in packed.columns:
            raise InputError(
                "No two texts share a word, so there is nothing to cluster. Check the second column."
            )
        if given.k > packed.blocks.size.rows:
            raise InputError(
                f"K = {k} is above the number of objects, {packed.blocks.size.rows:,}. Lower it."
            )
        check_cells({"features": (len(packed.columns[relation]), given.k)}, "Lower K, or drop rare features.")
        packed.blocks.k = given.k
        blocks = packed.blocks.on(engine)
        found = spherical_kmeans(blocks, relation, given.k, given.seed, given.max_rounds, given.tolerance)
        if not found.centroids.any():
            raise InputError("No object of `source` has a weight above 0. Check the ids in `weights`.")
        return _kept(packed.blocks.emit(partial(_clusters, relation, found.centroids), CLUSTERS))


def _read_weights(spark: SparkSession, weights: Source) -> DataFrame:
    """As a relation to a single column."""
    table = read_table(spark, weights)
    if len(table.columns) != 2:
        raise InputError(f"`weights` has the columns {', '.join(table.columns)}. Give it an id and a weight.")
    return read_relation(spark, table.toDF("id", "weight").select("id", F.lit("all").alias("of"), "weight"))


def _kept(result: DataFrame) -> DataFrame:
    """Computed while the blocks that it comes from are still held."""
    held = Scratch().hold(result)
    held.count()
    return held


def _score_columns(name: str, ids: pa.Array, scores: np.ndarray) -> dict[str, Any]:
    authority, hub = scores.T
    return dict(
        zip(SCORES.names, (pa.repeat(name, len(ids)), ids, authority + hub, hub, authority), strict=True)
    )


def _row_scores(name: str, coefficients: Scores, block: Block) -> dict[str, Any]:
    return _score_columns(name, block.ids, row_scores(coefficients, block))


def _clusters(relation: str, centroids: np.ndarray, block: Block) -> dict[str, Any]:
    block = block.take(block[relation].getnnz(axis=1) > 0)
    labels, cosines, _ = nearest(block[relation], centroids)
    return {"object_id": block.ids, "cluster": labels, "score": cosines}
