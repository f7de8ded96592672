"""Texts as words: on the executors for the big type, and on the driver for the others."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cocluster_spark.models.kmeans import tf_idf
from cocluster_spark.progress import log

KEPT_WORDS = 100_000  # the commonest


def _words(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Every run of letters and digits, in lower case, with the position of its text."""
    pieces = pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pM\pN]+")
    words = pieces.flatten()
    is_word = pc.not_equal(words, "")
    return pc.list_parent_indices(pieces).filter(is_word).to_numpy(), words.filter(is_word)


def word_links(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each object also gets a link of weight 0, so that one with an empty text is still counted."""
    for batch in batches:
        ids, (rows, words) = batch["id"], _words(batch["text"])
        yield pa.RecordBatch.from_pydict({"source": ids, "target": ids, "weight": np.zeros(len(ids))})
        yield pa.RecordBatch.from_pydict(
            {"source": ids.take(rows), "target": words, "weight": np.ones(len(rows))}
        )


def positions(values: pa.ChunkedArray, ids: pa.Array) -> np.ndarray:
    """Where each value stands in `ids`, or -1."""
    return pc.index_in(values, ids.cast(values.type)).fill_null(-1).to_numpy()


def text_matrix(name: str, texts: pa.Table, ids: pa.Array) -> sparse.csr_matrix | None:
    """Several texts of one object add up."""
    rows, words = _words(texts["text"].combine_chunks())
    rows, encoded = positions(texts["id"], ids)[rows], words.dictionary_encode()
    columns = np.argsort(pc.sort_indices(encoded.dictionary).to_numpy())[encoded.indices.to_numpy()]
    known = rows >= 0
    counts = sparse.csr_matrix(
        (np.ones(known.sum(), np.float32), (rows[known], columns[known])), (len(ids), len(encoded.dictionary))
    )
    holders = counts.getnnz(axis=0)
    if not len(kept := commonest(holders)):
        note_no_words(name)
        return None
    return tf_idf(counts[:, kept], holders[kept], len(ids))


def commonest(holders: np.ndarray) -> np.ndarray:
    """A word that only one text has relates it to nothing."""
    kept = np.sort(np.argsort(-holders, kind="stable")[:KEPT_WORDS])
    return kept[holders[kept] >= 2]


def note_no_words(name: str) -> None:
    log.info("No two %s texts share a word, so only their links are used.", name)
