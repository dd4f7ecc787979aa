"""Running one run's stored code again."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.snapshot import Snapshot, read_snapshot
from lineage.query.graph.files import written_by
from lineage.query.table.scanning import load_run
from lineage.reproducing.execution import Outcome, execute
from lineage.reproducing.outputs import checked_output
from lineage.reproducing.planning import (
    Plan,
    input_fault,
    make_plan,
    moves_of,
    resumed_checkpoint,
)
from lineage.reproducing.restoring import stored_code
from lineage.reproducing.sandbox import NoSandboxError
from lineage.reproducing.scratch import Scratch, UnprotectedScratch, new_scratch, remove_scratch
from lineage.reproducing.verdict import Comparison, Reproduction, epochs_to_compare, has_weights
from lineage.run import Checkpoint, Run
from lineage.summary.names import is_lineage_name
from lineage.summary.reader import read_folder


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


class Repetition:
    """One run's way through the scratch folder: planned, executed and compared."""

    def __init__(
        self,
        first: Run,
        snapshot: Snapshot,
        folder: str,
        moves: Mapping[str, str],
        *,
        sandbox: bool,
        epochs: int | None = None,
        made: Collection[str] = (),
    ) -> None:
        """Plans, and writes nothing. `made` are the inputs that earlier steps of a chain will write."""
        limit = epochs_to_compare(first, epochs)
        if sandbox and sys.platform != "linux":
            raise NoSandboxError("it is not Linux")
        self.first, self._snapshot = first, snapshot
        self.scratch = (Scratch if sandbox else UnprotectedScratch)(folder, first, snapshot, moves)
        self.plan = make_plan(first, snapshot, self.scratch, made)
        start = resumed_checkpoint(first)
        is_resuming = start and any(each.path == start.path for each in self.plan.inputs)
        self.comparison = Comparison(first, snapshot, self.plan, limit, start if is_resuming else None)
        self._began, self._outcome = time.time(), Outcome()

    def execute(self, sources: Collection[str] = ()) -> None:
        """`sources` are what later steps of a chain will read."""
        self._began = time.time()
        try:
            self._outcome = execute(self.plan, self.scratch, self._snapshot, sources, self._has_enough)
        except NoSandboxError:
            remove_scratch(self.plan.folder)
            raise
        finally:
            remove_scratch(os.path.join(self.plan.folder, "sandbox"))

    def share_execution(self, other: Repetition) -> None:
        """For a run that the same process recorded as one that has been executed."""
        self._began, self._outcome = other._began, other._outcome

    def result(self, needed: Sequence[Checkpoint] = ()) -> Reproduction:
        """Compares the weights, or else the outputs. In a chain, the `needed` files are what counts."""
        second, error, is_training = self._second_run(), self._outcome.error, has_weights(self.first)
        comparison = replace(self.comparison, second_snapshot=read_snapshot(second) if second else None)
        files = needed or ([] if is_training else list({e.path: e for e in written_by(self.first)}.values()))
        outputs = tuple(checked_output(each, second, self.scratch) for each in files)
        result = comparison.of_outputs(second, error, outputs)
        if is_training and not (needed and result.verdict == "identical"):
            by_weights = replace(comparison.of(second, error), outputs=outputs)
            # Checkpoints with the same weights may differ in their bytes.
            saved = {each.path for each in (self.first.training.checkpoints if self.first.training else ())}
            fit = all(e.state.startswith("same") or (e.path in saved and e.found_at) for e in outputs)
            result = by_weights if fit or by_weights.verdict == "diverged" else result
        if blocked := self._outcome.blocked:
            rest = "" if result.verdict == "failed" and not error else f". Apart from that, {result.summary}"
            return replace(result, verdict="failed", summary=blocked + rest)
        return result

    def _has_enough(self) -> bool:
        """Tells whether the second run has reached the last epoch that is compared."""
        second = self._second_run() if self.comparison.limit else None
        return bool(second and self.comparison.has_enough(second))

    def _second_run(self) -> Run | None:
        """Returns, of a command's several runs, the one that came at the same turn as the first."""
        runs = [each for each in _runs_recorded_in(self.plan.folder) if (each.updated or 0) >= self._began]
        runs = [each for each in runs if each.started != self.first.started]
        runs = [each for each in runs if bool(each.training) == bool(self.first.training)]
        runs.sort(key=lambda each: each.started or 0)
        if self._snapshot.run_folder is None:  # It came from a commit, so the turn is not known.
            return runs[-1] if runs else None
        turn = self._snapshot.position
        return next((each for each in runs if (its := read_snapshot(each)) and its.position == turn), None)


def without_scratch(result: Reproduction) -> Reproduction:
    outputs = tuple(replace(each, found_at=None) for each in result.outputs)
    return replace(result, second_run=None, outputs=outputs)


def _runs_recorded_in(scratch: str) -> Iterator[Run]:
    for folder, _, names in os.walk(scratch):
        paths = (os.path.join(folder, name) for name in names if is_lineage_name(name))
        records = [os.path.basename(e) for e in paths if os.path.isfile(e) and not os.path.islink(e)]
        with contextlib.suppress(LineageError, OSError):
            if latest := records and read_folder(folder, os.path.basename(folder), records):
                yield from (*latest.earlier, latest)
