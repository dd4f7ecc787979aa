"""ORC files."""

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    orc = sys.modules["pyarrow.orc"]
    reporting.before_method(hook, orc.ORCFile, "__init__", Argument(1, "source"))
    reporting.before_method(hook, orc.ORCWriter, "__init__", Argument(1, "where", WRITE))
    reporting.before_functions(hook, orc, {"read_table": Argument(0, "source")})
