"""The project catalog: a DuckDB file with runs, statistics and settings."""
