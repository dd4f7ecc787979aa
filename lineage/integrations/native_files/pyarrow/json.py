"""JSON lines that pyarrow reads."""

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    functions = dict.fromkeys(("read_json", "open_json"), Argument(0, "input_file"))
    reporting.before_functions(hook, sys.modules["pyarrow.json"], functions)
