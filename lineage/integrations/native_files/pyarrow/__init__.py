"""Arrow's own files and streams. Each format that is a module of its own has one here."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    arrow = sys.modules["pyarrow"]
    functions = {
        "input_stream": Argument(0, "source"),
        "output_stream": Argument(0, "source", WRITE),
        "create_memory_map": Argument(0, "path", WRITE),
    }
    reporting.before_functions(hook, arrow, {**functions, "memory_map": _opening})
    reporting.before_native_class(hook, arrow, "OSFile", _opening)
    for kind in ("Stream", "File"):
        reader, writer = (getattr(arrow.ipc, f"RecordBatch{kind}{each}") for each in ("Reader", "Writer"))
        reporting.before_method(hook, reader, "__init__", Argument(1, "source"))
        reporting.before_method(hook, writer, "__init__", Argument(1, "sink", WRITE))
    reporting.mark_as_covered(hook, "pyarrow")


def _opening(path: Any = None, mode: str = "r", *_: Any, **__: Any) -> None:
    reporting.report(path, WRITE if "a" in mode else reporting.flags_of(mode))
