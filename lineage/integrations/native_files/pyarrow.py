"""Arrow's own files and streams, and each format that pyarrow reads or writes in a module of its own."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook
from lineage.provenance.file_access.hook import WRITTEN_ALREADY


def install(hook: Hook) -> None:
    arrow = sys.modules["pyarrow"]
    functions = {
        "input_stream": Argument(0, "source"),
        "output_stream": Argument(0, "source", WRITE),
        "create_memory_map": Argument(0, "path", WRITE),
    }
    reporting.before_functions(hook, arrow, {**functions, "memory_map": _report_open})
    reporting.before_native_class(hook, arrow, "OSFile", _report_open)
    for kind in ("Stream", "File"):
        reader, writer = (getattr(arrow.ipc, f"RecordBatch{kind}{each}") for each in ("Reader", "Writer"))
        reporting.before_method(hook, reader, "__init__", Argument(1, "source"))
        reporting.before_method(hook, writer, "__init__", Argument(1, "sink", WRITE))
    reporting.mark_as_covered(hook, "pyarrow")


def in_csv(hook: Hook) -> None:
    csv, read = sys.modules["pyarrow.csv"], Argument(0, "input_file")
    functions = {"read_csv": read, "open_csv": read, "write_csv": Argument(1, "output_file", WRITE)}
    reporting.before_functions(hook, csv, functions)
    reporting.before_native_class(hook, csv, "CSVWriter", Argument(0, "sink", WRITE))


def in_dataset(hook: Hook) -> None:
    """Reports the files of pyarrow's datasets, which are known only once a call has found or written them."""

    @hook.guarded
    def report_files(dataset: Any) -> None:
        for path in getattr(dataset, "files", ()):
            reporting.report(path, reporting.READ)

    def discover(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        report_files(dataset := original(*args, **kwargs))
        return dataset

    def write(original: Any, /, *args: Any, file_visitor: Any = None, **kwargs: Any) -> Any:
        def visit(written: Any) -> None:
            reporting.report(written.path, reporting.WRITE | WRITTEN_ALREADY)
            if file_visitor:
                file_visitor(written)

        return original(*args, file_visitor=visit, **kwargs)

    arounds = {"dataset": discover, "parquet_dataset": discover, "write_dataset": write}
    hook.wrap_functions(sys.modules["pyarrow.dataset"], arounds)


def in_feather(hook: Hook) -> None:
    read = Argument(0, "source")
    functions = {"read_table": read, "read_feather": read, "write_feather": Argument(1, "dest", WRITE)}
    reporting.before_functions(hook, sys.modules["pyarrow.feather"], functions)


def in_json(hook: Hook) -> None:
    functions = dict.fromkeys(("read_json", "open_json"), Argument(0, "input_file"))
    reporting.before_functions(hook, sys.modules["pyarrow.json"], functions)


def in_orc(hook: Hook) -> None:
    orc = sys.modules["pyarrow.orc"]
    reporting.before_method(hook, orc.ORCFile, "__init__", Argument(1, "source"))
    reporting.before_method(hook, orc.ORCWriter, "__init__", Argument(1, "where", WRITE))
    reporting.before_functions(hook, orc, {"read_table": Argument(0, "source")})


def in_parquet(hook: Hook) -> None:
    """Reports Parquet files. A folder of them is read and written through `pyarrow.dataset`."""
    parquet, where = sys.modules["pyarrow.parquet"], Argument(0, "where")
    reporting.before_method(hook, parquet.ParquetFile, "__init__", Argument(1, "source"))
    reporting.before_method(hook, parquet.ParquetDataset, "__init__", Argument(1, "path_or_paths"))
    reporting.before_method(hook, parquet.ParquetWriter, "__init__", Argument(1, "where", WRITE))
    reporting.before_functions(hook, parquet, {"read_metadata": where, "read_schema": where})


def _report_open(path: Any = None, mode: str = "r", *_: Any, **__: Any) -> None:
    reporting.report(path, WRITE if "a" in mode else reporting.flags_of(mode))
