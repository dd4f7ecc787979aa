"""Feather files."""

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    read = Argument(0, "source")
    functions = {"read_table": read, "read_feather": read, "write_feather": Argument(1, "dest", WRITE)}
    reporting.before_functions(hook, sys.modules["pyarrow.feather"], functions)
