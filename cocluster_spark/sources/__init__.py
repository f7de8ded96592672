"""Users' own tables: CSV, TSV, Parquet, Delta and DataFrames."""

from cocluster_spark.sources.locate import Source
from cocluster_spark.sources.readers import read_content, read_labels, read_relation, read_table

__all__ = ["Source", "read_content", "read_labels", "read_relation", "read_table"]
