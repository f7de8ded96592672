"""What a method is given, and what it hands to the rest of `fit`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cocluster_spark.blocks.block import Blocks
from cocluster_spark.blocks.spark import Hold, SparkBlocks
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.errors import InputError
from cocluster_spark.models.fitted import Fitted, Metric
from cocluster_spark.pipeline.window import LogWindow
from cocluster_spark.sources import Source, read_content, read_labels, read_relation
from cocluster_spark.store.delta import Store


@dataclass(frozen=True)
class Inputs:
    """The data of one fit: the user's relations or, if there are none, the ingested logs.

    relations: by (source type, target type), as `sources.read_relation` gives them.
    content, labels: by type, as `sources.read_content` and `sources.read_labels` give them.
    """

    settings: FitSettings
    hold: Hold
    logs: LogWindow | None
    relations: dict[tuple[str, str], DataFrame]
    content: dict[str, DataFrame]
    labels: dict[str, DataFrame]


@dataclass(frozen=True)
class Problem:
    """Data packed for one method.

    row_type, column_type: the two types that co-clusters are made of. The relation of `blocks` that
        is named `column_type` links them, with the weights as the user gave them.
    vocabularies: the column names of each relation of `blocks`, and the ids of each side type.
    left_out: the number of rows that are not in `blocks`, by reason.
    solve: fits these blocks, or a sample of them, with K clusters of rows.
    measure: further metrics of the final fit, which the fits to samples do not need.
    """

    row_type: str
    column_type: str
    blocks: SparkBlocks
    vocabularies: dict[str, pa.Array]
    solve: Callable[[Blocks, int], Fitted]
    left_out: dict[str, int] = field(default_factory=dict)
    measure: Callable[[Blocks, Fitted], list[Metric]] = lambda blocks, fitted: []


def read_inputs(
    store: Store,
    hold: Hold,
    settings: FitSettings,
    relations: Mapping[str, Source],
    content: Mapping[str, Source],
    labels: Mapping[str, Source],
) -> Inputs:
    if relations and (settings.since or settings.until or settings.weight == "time"):
        raise InputError(
            "A relation has no times, so --since, --until and --weight time apply to ingested logs only."
        )
    spark = store.spark
    return Inputs(
        settings,
        hold,
        None if relations else LogWindow.open(store, settings.since, settings.until),
        read_relations(spark, relations),
        {name: read_content(spark, source, [name]) for name, source in content.items()},
        {name: read_labels(spark, source, [name]) for name, source in labels.items()},
    )


def read_relations(spark: SparkSession, relations: Mapping[str, Source]) -> dict[tuple[str, str], DataFrame]:
    """From sources keyed `TYPE:TYPE`."""
    frames = {}
    for name, source in relations.items():
        if not (match := re.fullmatch(r"([\w-]+):([\w-]+)", name)):
            raise InputError(f"{name!r} does not name a relation. Give its two types, as in session:page.")
        frames[match[1], match[2]] = read_relation(spark, source, match.groups())
    return frames
