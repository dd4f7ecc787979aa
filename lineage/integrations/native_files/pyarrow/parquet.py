"""Parquet files. A folder of them is read and written through `pyarrow.dataset`."""

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    parquet, where = sys.modules["pyarrow.parquet"], Argument(0, "where")
    reporting.before_method(hook, parquet.ParquetFile, "__init__", Argument(1, "source"))
    reporting.before_method(hook, parquet.ParquetDataset, "__init__", Argument(1, "path_or_paths"))
    reporting.before_method(hook, parquet.ParquetWriter, "__init__", Argument(1, "where", WRITE))
    reporting.before_functions(hook, parquet, {"read_metadata": where, "read_schema": where})
