"""Relations and texts as a graph: the big type packed into blocks, the other types gathered on the driver."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from cocluster_spark.blocks.block import Block, Sums, pattern
from cocluster_spark.blocks.packing import MAX_WEIGHT, Packed, pack
from cocluster_spark.blocks.spark import Hold, SparkBlocks
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow
from cocluster_spark.limits import MAX_OBJECTS
from cocluster_spark.models.graph import CONTENT, INTRA, Graph
from cocluster_spark.models.kmeans import tf_idf
from cocluster_spark.pipeline.recom_text import commonest, note_no_words, positions, text_matrix, word_links
from cocluster_spark.worker import map_batches

MAX_LINKS = 20_000_000  # in one relation on the driver
MAX_TEXT_BYTES = 500_000_000  # of one type on the driver
MAX_DISTINCT_WORDS = 10_000_000
LABELS = "(labels)"
PEOPLE = ("visitor", "session", "user")
OTHER_BIG_TYPE = "If it is the most numerous type, name it as `big_type` under [fit.recom]."

Relations = Mapping[tuple[str, str], DataFrame]


@dataclass(frozen=True)
class Tables:
    """What a graph is made from.

    only: for some types, the sorted ids to keep. named_by_words: the types whose ids serve as their text.
    min_links: an object of the big type needs this many links to `column_type`.
    """

    big: str
    relations: Relations
    content: Mapping[str, DataFrame] = field(default_factory=dict)
    only: Mapping[str, pa.Array] = field(default_factory=dict)
    named_by_words: frozenset[str] = frozenset()
    min_links: int = 0
    binary: bool = False

    @property
    def related(self) -> list[str]:
        ends = (name for pair in self.relations if self.big in pair for name in pair)
        return [name for name in dict.fromkeys(ends) if name != self.big]

    @property
    def column_type(self) -> str:
        """A graph of one type is read as its objects against the objects that they link to."""
        return next(iter(self.related), f"linked_{self.big}")


def choose_big_type(relations: Iterable[tuple[str, str]], wanted: str | None) -> str:
    """People if there are any; otherwise the source of the first relation between two types."""
    pairs = list(relations)
    between = [name for pair in pairs if pair[0] != pair[1] for name in pair]
    big = wanted or next((name for name in between if name.lower() in PEOPLE), (between or pairs[0])[0])
    known = between or [name for name, _ in pairs]
    if big not in known:
        raise InputError(
            f"The big type {big!r} is linked to no other type. Choose {' or '.join(dict.fromkeys(known))}."
        )
    return big


class PackedGraph:
    """`blocks` and `graph`, with the ids of each other type and of each relation's columns."""

    def __init__(self, tables: Tables, hold: Hold, partitions: int | None) -> None:
        self.tables, self.hold, self.partitions = tables, hold, partitions
        big = tables.big
        gathered = {
            pair: _gather_links(pair, links)
            for pair, links in tables.relations.items()
            if big not in pair or pair == (big, big)
        }
        texts = {name: _gather_texts(name, frame) for name, frame in tables.content.items() if name != big}
        self.row_links = row_links(tables)
        packed = pack(self.row_links, hold, partitions)
        ids = {name: self._ids(name, packed, gathered, texts) for name in _driver_types(tables)}
        texts |= {name: pa.table({"id": ids[name], "text": ids[name]}) for name in tables.named_by_words}
        content = {name: text_matrix(name, table, ids[name]) for name, table in texts.items()}
        self.graph = Graph(
            big,
            {name: len(own) for name, own in ids.items() if name != big},
            tables.related,
            {
                (a, b): _link_matrix(table, ids[a], ids[b], tables.binary)
                for (a, b), table in gathered.items()
            },
            {name: words for name, words in content.items() if words is not None},
            tables.named_by_words,
        )
        self.columns = {name: ids[name if name in ids else big] for name in self.row_links if name != CONTENT}
        self.holders = np.empty(0)
        self.objects = int(packed.sum(_count_rows)[0])
        if big in tables.content:
            self._choose_words(packed)
        self.vocabularies = {name: own for name, own in ids.items() if name != big} | self.columns
        self.blocks = self._index(packed, {})

    def labelled(self, labels: DataFrame, classes: pa.Array) -> SparkBlocks:
        """The same rows with one more relation, LABELS. They are packed apart, so no fit can see a label."""
        links = labels.select(F.col("id").alias("source"), F.col("label").alias("target"), _weight(1))
        relations = self.row_links | {LABELS: _like(links, self.row_links[self.tables.column_type])}
        return self._index(pack(relations, self.hold, self.partitions), {LABELS: classes})

    def _index(self, packed: Packed, more: dict[str, pa.Array]) -> SparkBlocks:
        tables = self.tables
        select = partial(
            _select, tables.column_type, tables.min_links, tables.binary, self.holders, self.objects
        )
        return packed.index(self.columns | more, select)

    def _ids(
        self, name: str, packed: Packed, gathered: dict[tuple[str, str], pa.Table], texts: dict[str, pa.Table]
    ) -> pa.Array:
        ids = self.tables.only.get(name)
        if ids is None:
            found = [table[end] for pair, table in gathered.items() for end in (0, 1) if pair[end] == name]
            if name in self.tables.related:
                found.append(pa.chunked_array([packed.columns(name, MAX_OBJECTS)]))
            ids = _distinct(found)
            if not len(ids):
                raise InputError(
                    f"Every link of {name} has weight 0. Give some a weight, or drop the relation."
                )
        if name in texts:
            if not pc.any(pc.is_in(texts[name]["id"], ids)).as_py():
                raise ids_do_not_match("content", name)
            if name not in self.tables.only:
                ids = _distinct([pa.chunked_array([ids]), texts[name]["id"]])
        if len(ids) > MAX_OBJECTS:
            remedy = f"Drop the relation {name}:{name}." if name == self.tables.big else OTHER_BIG_TYPE
            raise InputError(f"More than {MAX_OBJECTS:,} {name} ids are past the limit. {remedy}")
        return ids

    def _choose_words(self, packed: Packed) -> None:
        big, words = self.tables.big, packed.columns(CONTENT, MAX_DISTINCT_WORDS, min_rows=2)
        if len(words) > MAX_DISTINCT_WORDS:
            raise InputError(
                f"The texts of {big} share more than {MAX_DISTINCT_WORDS:,} words, which is past the limit. "
                "Remove the ids and codes from them."
            )
        if not len(words):
            note_no_words(big)
            return
        holders, with_links = packed.index(self.columns | {CONTENT: words}).sum(_count_holders)
        if self.columns and not with_links:
            raise ids_do_not_match("content", big)
        kept = commonest(holders)
        self.columns[CONTENT], self.holders = words.take(kept), holders[kept]


def ids_do_not_match(table: str, name: str) -> InputError:
    return InputError(
        f"No id in the {table} of {name} is among its ids in the other tables. "
        "Check that the first column holds those ids, spelled alike."
    )


def _driver_types(tables: Tables) -> list[str]:
    within = (tables.big, tables.big) in tables.relations
    names = dict.fromkeys(name for pair in tables.relations for name in pair)
    return [name for name in names if name != tables.big or within]


def _weight(value: float) -> Column:
    return F.lit(float(value)).alias("weight")


def row_links(tables: Tables) -> dict[str, DataFrame]:
    """The relations of the blocks, each from the big type."""
    big, found = tables.big, dict[str, DataFrame]()
    for (source, target), links in tables.relations.items():
        if source == target == big:
            ends = links.select(F.explode(F.array("source", "target")).alias("source"))
            found[INTRA] = ends.select("source", F.col("source").alias("target"), _weight(1))
            if not tables.related:
                found[tables.column_type] = links
        elif big in (source, target):
            other = target if source == big else source
            oriented = links if source == big else links.toDF("target", "source", "weight")
            found[other] = oriented.unionByName(found[other]) if other in found else oriented
    if big in tables.content:
        words = map_batches(tables.content[big], word_links, "source string, target string, weight double")
        found[CONTENT] = _like(words, found.get(tables.column_type, words))
    return found


def _like(links: DataFrame, main: DataFrame) -> DataFrame:
    """With the columns that `pack` needs beside visitors' links. The salt leaves their draws as they are."""
    if "salt" not in main.columns:
        return links
    return links.withColumns({"salt": F.lit(2**63 - 1), "owner": F.col("source")})


def _gather_links(pair: tuple[str, str], links: DataFrame) -> pa.Table:
    table = to_arrow(links.where("weight > 0").select("source", "target", "weight").limit(MAX_LINKS + 1))
    if len(table) > MAX_LINKS:
        raise InputError(
            f"The relation {':'.join(pair)} has more than {MAX_LINKS:,} rows, the limit for one that is not "
            "between the big type and another. Add up repeated pairs, or keep the strongest links."
        )
    return table


def _gather_texts(name: str, content: DataFrame) -> pa.Table:
    count, size = content.agg(F.count("*"), F.sum(F.octet_length("text"))).collect()[0]
    if count > MAX_LINKS or size > MAX_TEXT_BYTES:
        raise InputError(
            f"The texts of {name} are {size:,} bytes in {count:,} rows, past the limit of "
            f"{MAX_TEXT_BYTES:,} bytes in {MAX_LINKS:,}. Keep the start of each. {OTHER_BIG_TYPE}"
        )
    return to_arrow(content)


def _distinct(columns: list[pa.ChunkedArray]) -> pa.Array:
    chunks = [chunk.cast(pa.string()) for column in columns for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.string()).unique().sort()


def _link_matrix(links: pa.Table, sources: pa.Array, targets: pa.Array, binary: bool) -> sparse.csr_matrix:
    rows, columns = positions(links["source"], sources), positions(links["target"], targets)
    known = (rows >= 0) & (columns >= 0)
    weights = links["weight"].to_numpy().astype(np.float64)[known]
    matrix = sparse.csr_matrix((weights, (rows[known], columns[known])), (len(sources), len(targets)))
    matrix.data = matrix.data.clip(1 / MAX_WEIGHT, MAX_WEIGHT).astype(np.float32)
    return pattern(matrix) if binary else matrix


def _count_rows(block: Block) -> Sums:
    return (len(block),)


def _count_holders(block: Block) -> Sums:
    """How many texts have each word, and how many objects have both words and links."""
    links = sum(matrix.getnnz(axis=1) for name, matrix in block.relations.items() if name != CONTENT)
    return block[CONTENT].getnnz(axis=0), np.count_nonzero(links * block[CONTENT].getnnz(axis=1))


def _select(
    main: str, min_links: int, binary: bool, holders: np.ndarray, objects: int, block: Block
) -> Block:
    lengths = {name: matrix.getnnz(axis=1) for name, matrix in block.relations.items() if name != LABELS}
    kept = (sum(lengths.values()) > 0) & (lengths.get(main, 0) >= min_links)
    block = block if kept.all() else block.take(kept)
    relations = {
        name: pattern(matrix) if name in (INTRA, LABELS) or (binary and name != CONTENT) else matrix
        for name, matrix in block.relations.items()
    }
    if CONTENT in relations:
        relations[CONTENT] = tf_idf(relations[CONTENT], holders, objects)
    return replace(block, relations=relations)
