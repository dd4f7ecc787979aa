"""The files that safetensors reads and writes, for any framework."""

from __future__ import annotations

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "safetensors" and "._" not in name:
            reporting.before_native_class(hook, module, "safe_open", Argument(0, "filename"))
    reporting.before_functions(
        hook, sys.modules["safetensors"], {"serialize_file": Argument(1, "filename", WRITE)}
    )
    reporting.mark_as_covered(hook, "safetensors")
