"""Related object types. The big type's objects are the rows of blocks; the rest is on the driver."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

# An object is described by parts: these two, and one for each related type, under that type's name.
# In blocks, CONTENT holds a row's words, and INTRA its position among the objects that have links
# within the big type.
CONTENT, INTRA = "(content)", "(intra)"


@dataclass(frozen=True, eq=False)
class Graph:
    """Everything but the big type's rows.

    sizes: the number of objects of each other type.
    related: the types that the big type links to. Each names a relation of the blocks.
    links: by (source type, target type), the relations among the other types and within the big one.
    content: the other types' texts, as tf-idf rows of length 1.
    minor_content: the types whose text is only a hint, such as the words of a URL.
    """

    big: str
    sizes: dict[str, int]
    related: list[str]
    links: dict[tuple[str, str], sparse.csr_matrix] = field(default_factory=dict)
    content: dict[str, sparse.csr_matrix] = field(default_factory=dict)
    minor_content: frozenset[str] = frozenset()

    @cached_property
    def neighbours(self) -> dict[str, dict[str, sparse.csr_matrix]]:
        """`links` by type and part, without their direction or an object's links to itself."""
        found: dict[str, dict[str, sparse.csr_matrix]] = {name: {} for name in [self.big, *self.sizes]}
        for (source, target), matrix in self.links.items():
            if source == target:
                others = matrix - sparse.diags(matrix.diagonal(), dtype=np.float32)
                found[source][INTRA] = (others + others.T).tocsr()
                continue
            for one, other, oriented in (source, target, matrix), (target, source, matrix.T.tocsr()):
                found[one][other] = oriented + found[one][other] if other in found[one] else oriented
        return found
