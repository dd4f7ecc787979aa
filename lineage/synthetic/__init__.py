"""Fake runs, with the right answers beside them.

    manifest_path = generate("runs", runs=100, seed=1)
    runs = list(fake_runs(runs=100, seed=1))  # The same runs, with no files.

The names load on first use, because pytest imports this package at every start.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.synthetic.generation import fake_runs as fake_runs
    from lineage.synthetic.generation import generate as generate
    from lineage.synthetic.overrides import generate_graph as generate_graph
    from lineage.synthetic.overrides import get_eval_args as get_eval_args
    from lineage.synthetic.overrides import get_train_args as get_train_args
    from lineage.synthetic.writer import LineageWriter as LineageWriter

__getattr__, __dir__ = lazy_exports(__name__)
