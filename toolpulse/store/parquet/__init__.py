"""The immutable Parquet files: their tables, their catalog, and how they are written and merged."""
