"""The data folder: immutable Parquet, one SQLite file of state, and DuckDB views over both."""
