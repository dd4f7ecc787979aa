"""Know what produced a MindSpore model.

model.train(10, train_data, callbacks=[TrainLineage("runs/first")])
model.eval(test_data, callbacks=[EvalLineage("runs/first")])
print(read_run("runs/first").metrics)
"""

import sys
from typing import TYPE_CHECKING

if sys.version_info < (3, 9):  # noqa: UP036 - older platform images run this file from a checkout
    raise ImportError(
        f"mindlineage needs Python 3.9 or later, and this is {sys.version.split()[0]}: choose a newer image"
    )

import lineage.disk  # noqa: F401 - it notes the umask before MindSpore can change it
from lineage.errors import LineageError
from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.integrations.mindspore.callbacks import EvalLineage as EvalLineage
    from lineage.integrations.mindspore.callbacks import TrainLineage as TrainLineage
    from lineage.integrations.transformers.callback import TrainerLineage as TrainerLineage
    from lineage.launch.autolog import autolog
    from lineage.query.table.scanning import read_runs
    from lineage.recorder import Recorder
    from lineage.report.writing import write_report
    from lineage.run import Run, Status
    from lineage.summary.curves import read_curves
    from lineage.summary.lineage_summary import LineageSummary, Metadata
    from lineage.summary.reader import read_run
    from lineage.synthetic.writer import LineageWriter

__version__ = "0.2.0"

# The callbacks are public too, but listing them would make `import *` load MindSpore.
__all__ = [
    "LineageError",
    "LineageSummary",
    "LineageWriter",
    "Metadata",
    "Recorder",
    "Run",
    "Status",
    "autolog",
    "read_curves",
    "read_run",
    "read_runs",
    "write_report",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "EvalLineage": "lineage.integrations.mindspore.callbacks",
        "LineageSummary": "lineage.summary.lineage_summary",
        "LineageWriter": "lineage.synthetic.writer",
        "Metadata": "lineage.summary.lineage_summary",
        "Recorder": "lineage.recorder",
        "Run": "lineage.run",
        "Status": "lineage.run",
        "TrainLineage": "lineage.integrations.mindspore.callbacks",
        "TrainerLineage": "lineage.integrations.transformers.callback",
        "autolog": "lineage.launch.autolog",
        "read_curves": "lineage.summary.curves",
        "read_run": "lineage.summary.reader",
        "read_runs": "lineage.query.table.scanning",
        "write_report": "lineage.report.writing",
    },
)
