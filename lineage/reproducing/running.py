"""Running one run's stored code again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from lineage.disk import StrPath
from lineage.query.table.scanning import load_run
from lineage.reproducing.planning import Plan, moves_of
from lineage.reproducing.repetition import (
    Repetition,
    input_fault,
    new_scratch,
    remove_scratch,
    without_scratch,
)
from lineage.reproducing.restoring import stored_code
from lineage.reproducing.verdict import Reproduction
from lineage.run import Run


def reproduce_run(
    run: Run | StrPath,
    *,
    data: Mapping[str, StrPath] | None = None,
    epochs: int | None = None,
    folder: StrPath | None = None,
    checkout: StrPath | None = None,
    other_data: bool = False,
    sandbox: bool = True,
    before_running: Callable[[Plan], None] | None = None,
) -> Reproduction:
    """Executes the code that is stored with a run, and returns how its weights or a step's outputs compare.

    Use it only on runs that you trust. `data` has the new place of inputs that moved, by the old one. If an
    input has changed, nothing runs unless `other_data` is set. `before_running` is shown the plan, and may
    raise to stop there. Without `folder`, a temporary one is used, and kept unless the runs are identical.

    Raises LineageError if the run cannot be repeated here, or if the system has no sandbox. With
    `sandbox=False` it runs all the same, and may overwrite your files.
    """
    first = run if isinstance(run, Run) else load_run(run)
    snapshot, _ = stored_code(first, None, checkout)
    scratch, moves = new_scratch([first], folder), moves_of([(first, snapshot)], data or {})
    repetition = Repetition(first, snapshot, scratch, moves, sandbox=sandbox, epochs=epochs)
    if not other_data and (fault := input_fault(repetition.plan.inputs)):
        return repetition.comparison.failed(fault)
    if before_running:
        before_running(repetition.plan)
    repetition.execute()
    result = repetition.result()
    if folder is None and result.verdict == "identical":
        remove_scratch(scratch)
        return without_scratch(result)
    return replace(result, folder=scratch)
