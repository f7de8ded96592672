"""How pure clusters are in labels that the fit has not seen (ReCoM, section 3.1.2)."""

import numpy as np
from scipy import sparse
from scipy.special import entr

from cocluster_spark.evaluation.diagnostics import nmi
from cocluster_spark.models.products import cluster_sums


def class_tables(
    classes: sparse.csr_matrix, clusters: np.ndarray, importance: np.ndarray, k: int
) -> np.ndarray:
    """(2, classes, K + 1): the objects of each class in each cluster, then their total importance.

    `classes` is (objects, classes). Objects without a cluster share the last one, so they cannot flatter a fit.
    """
    clusters = np.where(clusters < 0, k, clusters)
    return np.array(
        [cluster_sums(classes, clusters, each, k + 1) for each in (np.ones(len(clusters)), importance)]
    )


def entropy(table: np.ndarray) -> float:
    """The entropy in bits of the classes (rows) within a cluster (column), averaged by the clusters' totals."""
    joint = table / max(table.sum(), 1e-300)
    return max(float(entr(joint).sum() - entr(joint.sum(axis=0)).sum()) / np.log(2), 0.0)


def purity_measures(tables: np.ndarray) -> dict[str, float]:
    """`max_entropy` is that of clusters which ignore the classes."""
    counts, importance = tables
    return {
        "entropy": entropy(counts),
        "weighted_entropy": entropy(importance),
        "max_entropy": entropy(counts.sum(axis=1, keepdims=True)),
        "nmi": nmi(counts),
    }
