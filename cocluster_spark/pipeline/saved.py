"""What a run keeps so that `assign`, a warm start and the next run's ids need no refit."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.models.fitted import RowModel
from cocluster_spark.models.plsa import Mixture, Plsa
from cocluster_spark.models.recom_similarity import Recom
from cocluster_spark.models.spectral import Spectral
from cocluster_spark.store.delta import Store
from cocluster_spark.store.models import model_rows, read_model

# These names, and the classes' field names, are part of the stored format.
MODEL_CLASSES: dict[str, Any] = {"mixture": Mixture, "plsa": Plsa, "recom": Recom, "spectral": Spectral}


@dataclass(frozen=True)
class Saved:
    """Clusters are in the model's order throughout.

    coclusters: (K,) each cluster's id in the tables. sizes: (K,) its rows.
    seen: (pages, K) its rows that link to each of `pages`.
    widths: the number of columns of each relation that the model reads.
    """

    model: RowModel
    pages: pa.Array
    widths: dict[str, int]
    coclusters: np.ndarray
    sizes: np.ndarray
    seen: np.ndarray

    def rows(self) -> pa.Table:
        kind = next(
            name for name, model_class in MODEL_CLASSES.items() if isinstance(self.model, model_class)
        )
        return model_rows({**_fields(self), "model": _fields(self.model), "kind": kind})

    @classmethod
    def read(cls, store: Store, run_id: str) -> Self:
        parts = read_model(store, run_id)
        model_class = MODEL_CLASSES[parts.pop("kind")]
        return cls(**parts | {"model": model_class(**parts["model"])})

    def rows_of(self, pages: pa.Array) -> np.ndarray:
        """Where each of another run's pages stands in this one's; -1 if it is new."""
        return pc.index_in(pages, self.pages).fill_null(-1).to_numpy()


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
