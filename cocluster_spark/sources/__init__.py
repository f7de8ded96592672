"""Users' own tables: CSV, TSV, Parquet, Delta and DataFrames."""
