"""`python -m lineage.reproducing.cells notebook.py` runs a restored notebook's cells, as its kernel did."""

import re
import sys
from pathlib import Path
from typing import Any

from lineage.provenance.snapshot import CELL_MARK

if __name__ == "__main__":
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    text = Path(sys.argv.pop()).read_text(encoding="utf-8")
    shell: Any = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    # A cell that raised did so in the notebook too, where the next ones ran all the same.
    for cell in re.split(rf"(?m)^{re.escape(CELL_MARK)}\[[0-9]+\]\n", text)[1:]:
        shell.run_cell(cell.removesuffix("\n\n"), store_history=True)
