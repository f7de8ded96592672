"""What every method returns. Rows are the big type (sessions, visitors); the other types are sides."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from cocluster_spark.blocks.block import Block


class Placement(NamedTuple):
    """Where some objects of one type belong.

    scores: (objects, K), each row summing to 1, or all zero for an object with no evidence.
    importance, hub, authority: (objects,), where the method has them.
    """

    scores: np.ndarray
    importance: np.ndarray | None = None
    hub: np.ndarray | None = None
    authority: np.ndarray | None = None


class RowModel(Protocol):
    """Places rows, fitted or new, by their links alone.

    A dataclass whose fields are numbers, strings, arrays or dicts of those, so that `models` can store it.
    """

    @property
    def k(self) -> int: ...

    def place(self, block: Block) -> Placement: ...


class Metric(NamedTuple):
    metric: str
    value: float
    iteration: int | None = None
    cocluster: int | None = None


class ClusterLinks(NamedTuple):
    """weights[i, j]: the total weight from cluster i of the source type to cluster j of the target type."""

    source_type: str
    target_type: str
    weights: np.ndarray


@dataclass(frozen=True)
class Fitted:
    """A finished fit.

    sides: the placement of each other type's objects, in the order of its vocabulary.
    paired: cluster k of the rows and cluster k of the columns are one co-cluster. If not, a co-cluster
        is a cluster of rows with the column clusters that it uses more than chance.
    links: between clusters, for every relation but the one from rows to columns.
    """

    model: RowModel
    sides: dict[str, Placement]
    converged: bool
    paired: bool = True
    metrics: list[Metric] = field(default_factory=list)
    links: list[ClusterLinks] = field(default_factory=list)
