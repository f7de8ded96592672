"""ReCoM's measures, round by round: held-out likelihood, and agreement with the user's labels."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy import sparse

from cocluster_spark.blocks.block import Block, Blocks, Sums, pattern
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.evaluation.entropy import class_tables, purity_measures
from cocluster_spark.evaluation.link_likelihood import baselines, log_likelihood, split_links
from cocluster_spark.frames import to_arrow
from cocluster_spark.models.fitted import Metric
from cocluster_spark.models.graph import Graph
from cocluster_spark.models.hits import row_scores
from cocluster_spark.models.kmeans import bounded_sample
from cocluster_spark.models.recom import Reinforcement
from cocluster_spark.models.recom_similarity import Recom
from cocluster_spark.pipeline.recom_graph import LABELS, MAX_LINKS, PackedGraph, ids_do_not_match
from cocluster_spark.pipeline.recom_text import positions

MAX_CLASSES = 10_000


def held_out_metrics(
    blocks: Blocks, graph: Graph, ks: Mapping[str, int], settings: FitSettings, relation: str
) -> Iterator[Metric]:
    """From a refit to a bounded sample, less a third of its links to the column type."""
    split = split_links(bounded_sample(blocks, ks[graph.big], settings.seed).whole, relation, settings.seed)
    if not len(split.rows):
        return
    for each in Reinforcement(LocalBlocks(split.training), graph, ks, settings.recom, settings.seed).rounds():
        value = log_likelihood(
            split, relation, each.model.labels(split.training), each.sides[relation].labels
        )
        yield Metric("link_likelihood", value, each.number)
    yield Metric("link_likelihood", value)
    for name, baseline in baselines(split, relation).items():
        yield Metric(f"link_likelihood_{name}", baseline)


class Labels:
    """The user's labels, checked and matched to the objects before any fit."""

    def __init__(self, labels: Mapping[str, DataFrame], packed: PackedGraph, engine: str) -> None:
        self.graph, self.rows = packed.graph, None
        self.sides: dict[str, sparse.csr_matrix] = {}
        for name, frame in labels.items():
            classes = (
                to_arrow(frame.select("label").distinct().limit(MAX_CLASSES + 1))[0].combine_chunks().sort()
            )
            if len(classes) > MAX_CLASSES:
                raise InputError(
                    f"--labels {name}=... has more than {MAX_CLASSES:,} labels, which is past the limit. "
                    "Check that its second column is the label."
                )
            if name == self.graph.big:
                self.rows = packed.labelled(frame, classes).on(engine)
                matched = self.rows.size.nonzeros[LABELS]
            else:
                self.sides[name] = _classes(name, frame, packed.vocabularies[name], classes)
                matched = self.sides[name].nnz
            if not matched:
                raise ids_do_not_match("labels", name)

    def metrics(self, blocks: Blocks, ks: Mapping[str, int], settings: FitSettings) -> Iterator[Metric]:
        """A fit keeps only its last round, so this runs it again; it takes the same course."""
        fit = Reinforcement(blocks, self.graph, ks, settings.recom, settings.seed)
        for each in fit.rounds():
            tables = {
                name: class_tables(
                    classes, each.sides[name].labels, fit.hits.sides[name].sum(axis=1), ks[name]
                )
                for name, classes in self.sides.items()
            }
            if self.rows:
                tables[self.graph.big] = self.rows.sum(partial(_row_tables, each.model))[0]
            values = {
                f"{measure}:{name}": value
                for name, table in tables.items()
                for measure, value in purity_measures(table).items()
            }
            yield from (Metric(*pair, each.number) for pair in values.items())
        yield from (Metric(*pair) for pair in values.items())


def _classes(name: str, labels: DataFrame, ids: pa.Array, classes: pa.Array) -> sparse.csr_matrix:
    table = to_arrow(labels.limit(MAX_LINKS + 1))
    if len(table) > MAX_LINKS:
        raise InputError(
            f"--labels {name}=... is past the limit of {MAX_LINKS:,} rows. Give a sample of them."
        )
    rows, columns = positions(table["id"], ids), positions(table["label"], classes)
    cells = rows[rows >= 0], columns[rows >= 0]
    return pattern(sparse.csr_matrix((np.ones(len(cells[0]), np.float32), cells), (len(ids), len(classes))))


def _row_tables(model: Recom, block: Block) -> Sums:
    importance = row_scores(model.coefficients, block).sum(axis=1)
    return (class_tables(block[LABELS], model.labels(block), importance, model.k),)
