"""One contract, which both engines pass."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.blocks.packing import MAX_LINKS_PER_BLOCK, layout, pack
from cocluster_spark.errors import InputError
from cocluster_spark.frames import to_arrow, to_frame
from cocluster_spark.store.delta import Store
from cocluster_spark.store.scratch import SCRATCH, Scratch

DENSE = np.random.default_rng(0).poisson(0.4, (300, 12)) * np.r_[0.25, np.ones(10), 300]
PAGES = pa.array([f"p{column:02}" for column in range(12)])


@pytest.fixture(scope="module")
def links(spark):
    """DENSE with every cell as two rows, zeros included, and three sessions to an owner."""
    rows, columns = np.tile(np.indices(DENSE.shape).reshape(2, -1), 2)
    table = {
        "source": rows.astype(str),
        "target": PAGES.take(columns),
        "weight": DENSE[rows, columns] / 2,
        "owner": (rows // 3).astype(str),
    }
    return to_frame(spark, pa.table(table))


@pytest.fixture(scope="module")
def indexed(links):
    with Scratch() as scratch:
        yield {count: pack({"page": links}, scratch.hold, count).index({"page": PAGES}) for count in (1, 9)}


@pytest.mark.parametrize(("engine", "partitions"), [("local", 9), ("spark", 1), ("spark", 9)])
def test_sums_and_samples_do_not_depend_on_engine_or_partitions(indexed, engine, partitions, monkeypatch):
    monkeypatch.setattr("cocluster_spark.blocks.spark.DRIVER_ADDS_TASKS", 3)
    blocks = indexed[partitions].on(engine)
    assert (blocks.size.rows, blocks.size.nonzeros) == (300, {"page": np.count_nonzero(DENSE)})
    count, gram, large = blocks.sum(
        lambda block: (len(block), (block["page"].T @ block["page"]).toarray(), np.full(300_000, len(block)))
    )
    assert count == 300
    np.testing.assert_allclose(gram, DENSE.T @ DENSE, rtol=1e-6)
    assert (large == 300).all()

    sample, reference = blocks.sample(0.3, seed=4).whole, indexed[1].sample(0.3, seed=4).whole
    assert 60 < len(sample) < 120
    np.testing.assert_array_equal(sample["page"].toarray(), reference["page"].toarray())
    assert len(set(blocks.sample(1).whole.owners)) == 100


def test_many_partitions_share_a_few_tasks(indexed):
    frame = indexed[9].frame
    assert (frame.count(), frame.rdd.getNumPartitions(), indexed[9].tasks) == (9, 8, 8)


def test_emit_gives_each_row_its_id(indexed):
    schema = pa.schema({"id": pa.string(), "total": pa.float32()})
    rows = to_arrow(
        indexed[9].emit(lambda block: {"id": block.ids, "total": block["page"].sum(1).A1}, schema)
    )
    assert dict(zip(*rows.to_pydict().values(), strict=True)) == {
        str(i): t for i, t in enumerate(DENSE.sum(1))
    }


def test_a_large_table_reaches_spark_in_bounded_partitions(spark, monkeypatch):
    monkeypatch.setattr("cocluster_spark.frames.PARTITION_BYTES", 1 << 20)
    frame = to_frame(spark, pa.table({"number": np.arange(150_000)}))
    sizes = frame.selectExpr("spark_partition_id() AS part").groupBy("part").count().collect()
    assert (len(sizes), sum(size for _, size in sizes)) == (2, 150_000)


def test_columns_are_counted_by_rows_and_owners(links):
    seen = DENSE > 0
    expected = (seen.sum(0) >= 95) & (seen.reshape(100, 3, 12).any(1).sum(0) >= 71)
    assert 0 < expected.sum() < (seen.sum(0) >= 95).sum()
    with Scratch() as scratch:
        packed = pack({"page": links, "other": links.limit(0)}, scratch.hold, 3)
        assert packed.columns("page", 100, min_rows=95, min_owners=71) == PAGES.filter(pa.array(expected))
        assert len(packed.columns("page", limit=4)) == 5
        assert len(packed.columns("other", limit=4)) == 0


@given(st.integers(1, 10**10), st.integers(1, 500))
def test_tasks_fill_whole_waves_with_equally_many_blocks(links, cores):
    tasks, blocks = layout(links, cores)
    assert tasks < cores or tasks % cores == 0
    assert blocks % tasks == 0
    assert links / blocks <= MAX_LINKS_PER_BLOCK


@pytest.mark.parametrize(("links_per_task", "in_memory"), [(3600, True), (3599, False)])
def test_only_the_blocks_of_one_wave_stay_in_the_heap(links, monkeypatch, links_per_task, in_memory):
    monkeypatch.setattr("cocluster_spark.blocks.packing.MAX_LINKS_PER_TASK", links_per_task)
    with Scratch() as scratch:
        packed = pack({"page": links}, scratch.hold)  # 7,200 links on two cores
        blocks = packed.index({"page": PAGES})
        assert not packed.frame.storageLevel.useMemory
        assert (blocks.frame.storageLevel.useMemory, blocks.size.rows) == (in_memory, 300)


def test_no_links_is_an_error(links):
    with pytest.raises(InputError, match="nothing to cluster"):
        pack({"page": links.limit(0)}, Scratch().hold)


def test_without_a_cache_blocks_are_held_in_delta(spark, links, tmp_path, monkeypatch):
    from pyspark.errors import AnalysisException

    def refuse(frame, level):
        raise AnalysisException("PERSIST TABLE is not supported on serverless compute")

    monkeypatch.setattr(type(links), "persist", refuse)
    store = Store(spark, tmp_path)
    with Scratch(store) as scratch:
        blocks = pack({"page": links}, scratch.hold, 2).index({"page": PAGES})
        assert blocks.size.rows == 300
        assert store.read(SCRATCH).count() > 0
    assert store.read(SCRATCH).count() == 0
