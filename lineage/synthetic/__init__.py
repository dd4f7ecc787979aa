"""Fake runs, with the right answers beside them.

    manifest_path = generate("runs", runs=100, seed=1)
    runs = list(fake_runs(runs=100, seed=1))  # The same runs, with no files.

The names load on first use, because pytest imports this package at every start.
"""

from typing import TYPE_CHECKING

from lineage.lazy import lazy_exports

if TYPE_CHECKING:
    from lineage.synthetic.generation import fake_runs, generate
    from lineage.synthetic.overrides import generate_graph, get_eval_args, get_train_args
    from lineage.synthetic.writer import LineageWriter

__all__ = ["LineageWriter", "fake_runs", "generate", "generate_graph", "get_eval_args", "get_train_args"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "LineageWriter": "lineage.synthetic.writer",
        "fake_runs": "lineage.synthetic.generation",
        "generate": "lineage.synthetic.generation",
        "generate_graph": "lineage.synthetic.overrides",
        "get_eval_args": "lineage.synthetic.overrides",
        "get_train_args": "lineage.synthetic.overrides",
    },
)
