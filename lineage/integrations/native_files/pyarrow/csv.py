"""CSV files that pyarrow reads and writes."""

import sys

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    csv, read = sys.modules["pyarrow.csv"], Argument(0, "input_file")
    functions = {"read_csv": read, "open_csv": read, "write_csv": Argument(1, "output_file", WRITE)}
    reporting.before_functions(hook, csv, functions)
    reporting.before_native_class(hook, csv, "CSVWriter", Argument(0, "sink", WRITE))
