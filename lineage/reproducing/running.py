"""Running a run's stored code again, and finding the second run that it leaves."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.snapshot import Snapshot, read_snapshot
from lineage.query.table.scanning import load_run
from lineage.reproducing.execution import execute
from lineage.reproducing.planning import Plan, make_plan, moves_of, resumed_checkpoint
from lineage.reproducing.restoring import stored_code
from lineage.reproducing.sandbox import NoSandboxError, is_within
from lineage.reproducing.scratch import Scratch, UnprotectedScratch
from lineage.reproducing.verdict import Comparison, Reproduction, epochs_to_compare
from lineage.run import Run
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
    """Executes the code that is stored with a run, and returns how the result compares with the first.

    Use it only on runs that you trust. `data` has the new place of inputs that moved, by the old one. If an
    input has changed, nothing runs unless `other_data` is set. `before_running` is shown the plan, and may
    raise to stop there. Without `folder`, a temporary one is used, and kept unless the runs are identical.

    Raises LineageError if the run cannot be repeated here, or if the system has no sandbox. With
    `sandbox=False` it runs all the same, and may overwrite your files.
    """
    first = run if isinstance(run, Run) else load_run(run)
    snapshot, _ = stored_code(first, None, checkout)
    limit = epochs_to_compare(first, epochs)
    if sandbox and sys.platform != "linux":
        raise NoSandboxError("it is not Linux")
    layout = Scratch if sandbox else UnprotectedScratch
    scratch = layout(_new_folder(first, folder), first, snapshot, moves_of(first, snapshot, data or {}))
    plan = make_plan(first, snapshot, scratch)
    start = resumed_checkpoint(first)
    is_resuming = start and any(each.path == start.path for each in plan.inputs)
    comparison = Comparison(first, snapshot, plan, limit, start if is_resuming else None)
    faulty = [f"{each.path} ({each.state})" for each in plan.inputs if each.state in ("missing", "changed")]
    if faulty and not other_data:
        cure = "name the new place with --data OLD=NEW, or go on with --other-data"
        return comparison.failed(f"nothing was run, since its inputs differ: {', '.join(faulty)}; {cure}")
    if before_running:
        before_running(plan)

    def has_enough() -> bool:
        second = _second_run(scratch.folder, first, snapshot) if limit else None
        return bool(second and comparison.has_enough(second))

    try:
        outcome = execute(plan, scratch, snapshot, has_enough)
    except NoSandboxError:
        _remove(scratch.folder)
        raise
    finally:
        _remove(os.path.join(scratch.folder, "sandbox"))
    second = _second_run(scratch.folder, first, snapshot)
    comparison = replace(comparison, second_snapshot=read_snapshot(second) if second else None)
    result = comparison.of(second, outcome.error)
    if outcome.blocked:
        rest = (
            "" if result.verdict == "failed" and not outcome.error else f". Apart from that, {result.summary}"
        )
        result = replace(result, verdict="failed", summary=outcome.blocked + rest)
    if folder is None and result.verdict == "identical":
        _remove(scratch.folder)
        return replace(result, second_run=None)
    return replace(result, folder=scratch.folder)


def _new_folder(run: Run, given: StrPath | None) -> str:
    if given is None:
        return os.path.realpath(os.path.join(tempfile.gettempdir(), f"lineage-again-{os.urandom(6).hex()}"))
    folder = os.path.realpath(given)
    if is_within(folder, os.path.realpath(run.folder)):
        raise LineageError(f"{os.fspath(given)} is inside the run's own folder: give another")
    if os.path.exists(folder) and os.listdir(folder):
        raise LineageError(f"{os.fspath(given)} is not empty: give a new folder for the second run")
    return folder


def _remove(folder: str) -> None:
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)  # overlayfs leaves folders that nobody may enter.
    shutil.rmtree(folder, ignore_errors=True)


def _runs_in(scratch: str) -> Iterator[Run]:
    for folder, _, names in os.walk(scratch):
        paths = (os.path.join(folder, name) for name in names if is_lineage_name(name))
        records = [os.path.basename(e) for e in paths if os.path.isfile(e) and not os.path.islink(e)]
        with contextlib.suppress(LineageError, OSError):
            if latest := records and read_folder(folder, os.path.basename(folder), records):
                yield from (*latest.earlier, latest)


def _second_run(scratch: str, first: Run, snapshot: Snapshot) -> Run | None:
    """Returns, of a command's several trainings, the one that came at the same turn as the first run."""
    runs = [each for each in _runs_in(scratch) if each.training and each.started != first.started]
    runs.sort(key=lambda each: each.started or 0)
    if snapshot.run_folder is None:  # It came from a commit, so the turn is not known.
        return runs[-1] if runs else None
    return next(
        (each for each in runs if (its := read_snapshot(each)) and its.position == snapshot.position), None
    )
