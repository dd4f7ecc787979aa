"""Know what produced a MindSpore model: record runs, and read them back."""

import sys
from typing import TYPE_CHECKING

if sys.version_info < (3, 9):  # noqa: UP036 - older platform images run this file from a checkout
    raise ImportError(
        f"mindlineage needs Python 3.9 or later, and this is {sys.version.split()[0]}: choose a newer image"
    )

import lineage.disk  # noqa: F401 - it notes the umask before MindSpore can change it
from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.errors import LineageError as LineageError
    from lineage.integrations.mindspore.callbacks import EvalLineage as EvalLineage
    from lineage.integrations.mindspore.callbacks import TrainLineage as TrainLineage
    from lineage.integrations.transformers.callback import TrainerLineage as TrainerLineage
    from lineage.launch.autolog import autolog as autolog
    from lineage.query.table.scanning import read_runs as read_runs
    from lineage.recorder import Recorder as Recorder
    from lineage.report.writing import write_report as write_report
    from lineage.run import Run as Run
    from lineage.run import Status as Status
    from lineage.summary.curves import read_curves as read_curves
    from lineage.summary.lineage_summary import LineageSummary as LineageSummary
    from lineage.summary.lineage_summary import Metadata as Metadata
    from lineage.summary.reader import read_run as read_run
    from lineage.synthetic.writer import LineageWriter as LineageWriter

__version__ = "0.2.0"
__getattr__, __dir__ = lazy_exports(__name__)
