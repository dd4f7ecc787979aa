"""The files of pyarrow's datasets, which are known only once a call has found or written them."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.patching import Hook
from lineage.provenance.file_access.hook import WRITTEN_ALREADY


def install(hook: Hook) -> None:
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
