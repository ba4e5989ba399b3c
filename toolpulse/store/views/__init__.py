"""The DuckDB views, and the copies of SQLite state that they read."""
