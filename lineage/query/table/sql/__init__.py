"""All that uses DuckDB: conditions and Parquet. It is imported only when one of them is asked for."""
