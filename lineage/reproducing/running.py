"""Running a run's stored code again, and finding the second run that it leaves."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import shutil
import site
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError, MissingExtraError
from lineage.provenance.snapshot import Snapshot, read_snapshot
from lineage.query.table.scanning import load_run
from lineage.redaction import redact, secrets_in
from lineage.reproducing.planning import Plan, make_plan, moves_of, resumed_checkpoint, search_path
from lineage.reproducing.restoring import stored_code
from lineage.reproducing.scratch import Scratch, is_within
from lineage.reproducing.verdict import Comparison, Reproduction, epochs_to_compare
from lineage.run import Run
from lineage.summary.names import is_lineage_name
from lineage.summary.reader import read_run

_POLL_SECONDS = 0.5
# A platform's variables would send the second run's results where the first one's are.
_NOT_INHERITED = re.compile(r"LINEAGE_(RUN_.*|SNAPSHOT)|(LOCAL_)?OUTPUT_(URL|PATH)|RANK_.*|MS_ROLE")


def reproduce_run(
    run: Run | StrPath,
    *,
    data: Mapping[str, StrPath] | None = None,
    epochs: int | None = None,
    folder: StrPath | None = None,
    checkout: StrPath | None = None,
    other_data: bool = False,
    before_running: Callable[[Plan], None] | None = None,
) -> Reproduction:
    """Executes the code that is stored with the run, so use it only on runs that you trust.

    `data` has the new place of inputs that moved, by the old one. If an input has changed, nothing runs
    unless `other_data` is set. `before_running` is shown the plan, and may raise to stop there. Without
    `folder`, a temporary one is used, and kept unless the runs are identical.
    """
    first = run if isinstance(run, Run) else load_run(run)
    snapshot, _ = stored_code(first, None, checkout)
    limit = epochs_to_compare(first, epochs)
    if importlib.util.find_spec("psutil") is None:  # It is installed with MindSpore.
        raise MissingExtraError.of("MindSpore", "mindspore")
    scratch = Scratch(_new_folder(first, folder), first, snapshot, moves_of(first, snapshot, data or {}))
    plan = make_plan(first, snapshot, scratch)
    start = resumed_checkpoint(first)
    is_resuming = start and any(each.path == start.path for each in plan.inputs)
    comparison = Comparison(first, snapshot, plan, limit, start if is_resuming else None)
    if faulty := [each for each in plan.inputs if each.state in ("missing", "changed")]:
        named = ", ".join(f"{each.path} ({each.state})" for each in faulty)
        cure = "name the new place with --data OLD=NEW, or go on with --other-data"
        if not other_data:
            return comparison.failed(f"nothing was run, since its inputs differ: {named}; {cure}")
    if before_running:
        before_running(plan)
    os.makedirs(scratch.folder, mode=0o700, exist_ok=folder is not None)
    scratch.lay_out(each.path for each in plan.inputs)
    second, problem = _execute(plan, scratch, snapshot, comparison)
    second = None if scratch.refused_write() else second
    comparison = replace(comparison, second_snapshot=read_snapshot(second) if second else None)
    result = comparison.of(second, problem)
    if folder is None and result.verdict == "identical":
        shutil.rmtree(scratch.folder, ignore_errors=True)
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


def _execute(
    plan: Plan, scratch: Scratch, snapshot: Snapshot, comparison: Comparison
) -> tuple[Run | None, str | None]:
    """The second run, and what went wrong with its command."""
    log = Path(scratch.folder, "console.txt")
    with _started(plan, _environment(plan, scratch, snapshot), log) as process:
        while not scratch.refused_write():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                break
            second = _second_run(scratch, snapshot) if comparison.limit else None
            if second and comparison.has_enough(second):
                return second, None
    problem = None
    if target := scratch.refused_write():
        problem = (
            f"it was stopped before it wrote to {target}, where the original's files are: its code arrives "
            "at that place in a way that cannot be redirected"
        )
    elif process.returncode:
        problem = f"the command ended with status {process.returncode}: {_last_error(log)}"
    return _second_run(scratch, snapshot), problem


@contextlib.contextmanager
def _started(plan: Plan, environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    import psutil

    with log.open("wb") as output:
        process = subprocess.Popen(
            plan.command,
            cwd=plan.working_folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        # One by one, since msrun's workers have sessions of their own.
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(process.pid) if process.poll() is None else None
            for each in (top, *top.children(recursive=True)) if top else ():
                with contextlib.suppress(psutil.Error):
                    each.kill()
        process.wait()


def _environment(plan: Plan, scratch: Scratch, snapshot: Snapshot) -> dict[str, str]:
    search = [scratch.guard_folder, *map(scratch.place_of, snapshot.import_folders)]
    search += filter(None, [os.environ.get("PYTHONPATH")])
    if "-packages" not in (ours := str(Path(__file__).parents[2])):
        search.append(ours)
    return {
        **{name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)},
        **plan.variables,
        "LINEAGE_SCRATCH": os.path.join(scratch.folder, "staging"),
        **({"HOME": scratch.home, "PYTHONUSERBASE": site.getuserbase()} if scratch.home else {}),
        "PATH": search_path(),
        "PWD": plan.working_folder,
        "PYTHONPATH": os.pathsep.join(search),
    }


def _second_run(scratch: Scratch, snapshot: Snapshot) -> Run | None:
    """Of a command's several trainings, the one that came at the same turn as the first run."""
    runs: list[Run] = []
    for folder, _, names in os.walk(scratch.folder):
        if any(is_lineage_name(name) and not os.path.islink(os.path.join(folder, name)) for name in names):
            with contextlib.suppress(LineageError, OSError):
                latest = read_run(folder)
                runs += [each for each in (*latest.earlier, latest) if each.training]
    runs.sort(key=lambda each: each.started or 0)
    if snapshot.run_folder is None:  # It came from a commit, so the turn is not known.
        return runs[-1] if runs else None
    return next(
        (each for each in runs if (its := read_snapshot(each)) and its.position == snapshot.position), None
    )


def _last_error(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 20_000))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    text: str = redact((errors or lines or ["it printed nothing"])[-1], set(secrets_in(dict(os.environ))))
    return text[:500]
