from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from cocluster_spark.frames import to_arrow
from cocluster_spark.sql import text_literal
from cocluster_spark.store.delta import Store
from cocluster_spark.store.table import TIMESTAMP, Table
from tests.pipeline.reading import columns_of

NOTES = Table("notes", pa.schema({"day": pa.int32(), "text": pa.string(), "at": TIMESTAMP}), ("day",))
NOON = datetime(2025, 3, 3, 12, tzinfo=UTC)


def texts(frame):
    return sorted(to_arrow(frame)["text"].to_pylist())


@pytest.mark.parametrize("in_catalog", [False, True])
def test_a_table_is_appended_to_replaced_and_read_at_a_version(spark, tmp_path, in_catalog):
    spark.sql("CREATE SCHEMA IF NOT EXISTS notes")
    store = Store(spark, "spark_catalog.notes" if in_catalog else tmp_path / "my site's `tables`")
    assert store.in_catalog == in_catalog
    assert not store.exists(NOTES)
    assert texts(store.read(NOTES)) == []

    store.append(NOTES, store.frame(NOTES, [{"day": 1, "text": "a"}, {"day": 2, "text": "b"}]))
    first = store.version(NOTES)
    store.replace(NOTES, store.frame(NOTES, [{"day": 2, "text": "c"}]), "day = 2")
    assert texts(store.read(NOTES)) == ["a", "c"]
    store.delete(NOTES, "day = 1")
    assert texts(store.read(NOTES)) == ["c"]
    assert texts(store.read(NOTES, first)) == ["a", "b"]

    store.append(NOTES, store.frame(NOTES, [{"day": 3, "text": "it's"}, {"day": 3, "text": "d"}]))
    quoted = text_literal("it's")
    either = f"sha2(text, 256) IN (sha2({quoted}, 256)) OR (day = 2 AND text = 'c')"
    store.replace(NOTES, store.frame(NOTES, [{"day": 2, "text": "c"}]), either, userMetadata="ours")
    assert texts(store.read(NOTES)) == ["c", "d"]
    assert store.notes(NOTES, 1) == {store.version(NOTES): "ours"}
    store.replace(NOTES, store.frame(NOTES, [{"day": 9, "text": "e"}]))
    assert texts(store.read(NOTES)) == ["e"]


def test_another_reader_opens_what_we_write(spark, tmp_path):
    store = Store(spark, tmp_path)
    row = {"day": 1, "text": "é", "at": NOON}
    store.append(NOTES, store.frame(NOTES, [row]))
    table = DeltaTable(tmp_path / "notes")
    assert table.protocol().min_reader_version == 1
    assert columns_of(tmp_path, "notes") == {name: [value] for name, value in row.items()}
