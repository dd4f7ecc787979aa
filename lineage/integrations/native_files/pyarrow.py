"""Arrow's own files and streams, and each format that pyarrow reads or writes in a module of its own."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument, watch
from lineage.integrations.patching import Hook
from lineage.provenance.file_access.hook import WRITTEN_ALREADY


def install(hook: Hook) -> None:
    reporters: dict[str, Any] = {
        "input_stream": Argument(0, "source"),
        "output_stream": Argument(0, "source", WRITE),
        "create_memory_map": Argument(0, "path", WRITE),
        "memory_map": _report_open,
        "OSFile": _report_open,
    }
    watch(hook, "pyarrow", reporters)
    for kind in ("RecordBatchStream", "RecordBatchFile"):
        watch(hook, "pyarrow.ipc", {f"{kind}Reader.__init__": Argument(1, "source")})
        watch(hook, "pyarrow.ipc", {f"{kind}Writer.__init__": Argument(1, "sink", WRITE)})
    reporting.mark_as_covered(hook, "pyarrow")


def in_csv(hook: Hook) -> None:
    readers = dict.fromkeys(("read_csv", "open_csv"), Argument(0, "input_file"))
    writers = {"write_csv": Argument(1, "output_file", WRITE), "CSVWriter": Argument(0, "sink", WRITE)}
    watch(hook, "pyarrow.csv", {**readers, **writers})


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
    readers = dict.fromkeys(("read_table", "read_feather"), Argument(0, "source"))
    watch(hook, "pyarrow.feather", {**readers, "write_feather": Argument(1, "dest", WRITE)})


def in_json(hook: Hook) -> None:
    watch(hook, "pyarrow.json", dict.fromkeys(("read_json", "open_json"), Argument(0, "input_file")))


def in_orc(hook: Hook) -> None:
    readers = {"ORCFile.__init__": Argument(1, "source"), "read_table": Argument(0, "source")}
    watch(hook, "pyarrow.orc", {**readers, "ORCWriter.__init__": Argument(1, "where", WRITE)})


def in_parquet(hook: Hook) -> None:
    """Reports Parquet files. A folder of them is read and written through `pyarrow.dataset`."""
    reporters = {
        "ParquetFile.__init__": Argument(1, "source"),
        "ParquetDataset.__init__": Argument(1, "path_or_paths"),
        "ParquetWriter.__init__": Argument(1, "where", WRITE),
        **dict.fromkeys(("read_metadata", "read_schema"), Argument(0, "where")),
    }
    watch(hook, "pyarrow.parquet", reporters)


def _report_open(path: Any = None, mode: str = "r", *_: Any, **__: Any) -> None:
    reporting.report(path, WRITE if "a" in mode else reporting.flags_of(mode))
