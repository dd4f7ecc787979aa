"""Making a plan's runs, on disk with their manifest, or in memory."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.process.forks import map_in_workers
from lineage.process.signals import handling
from lineage.run import Run
from lineage.summary.run_file import writable_folder
from lineage.synthetic.manifest import Line, Manifest, line_for
from lineage.synthetic.plan import Plan, make_plan
from lineage.synthetic.run_files import File, explain_write_errors, files_of, write_folder
from lineage.synthetic.user_files import Entry

_MAX_WORKERS = 64
_logger = logging.getLogger("lineage")


def generate(folder: StrPath, runs: int | None = None, *, workers: int = 1, **options: Any) -> Path:
    """Writes fake runs into a folder, and returns the path of their manifest.

    The options are those of `lineage fake`: scenario, seed, recipe, prefix, start_id, mode, random, curves,
    and params, which is a dict or a JSON file. Without `runs`, the scenario makes each of its cases once.
    Raises `LineageError` for a bad option, recipe or params, and if a run's name is taken.
    """
    plan = make_plan(runs, **options)
    return write_generation(folder, plan, Entry(workers, "workers").integer(1, _MAX_WORKERS))


def fake_runs(runs: int | None = None, **options: Any) -> Iterator[Run]:
    """Yields the runs that `generate` would write with these options, before any damage. Writes no file."""
    plan = make_plan(runs, **options)
    return (fake.run for numbers in plan.rounds() for fake in plan.fakes(numbers))


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Defers Ctrl-C and SIGTERM to the end of the block. Yields those received so far, which it may clear."""
    received: list[int] = []
    with handling((signal.SIGINT, signal.SIGTERM), lambda number, frame: received.append(number)):
        yield received
    if received:
        signal.raise_signal(received[-1])


def write_generation(
    folder: StrPath, plan: Plan, workers: int, advance: Callable[[int], None] = lambda count: None
) -> Path:
    """Writes the plan's runs, and returns their manifest's path. `advance` gets each count written."""
    base = writable_folder(folder)
    with held_signals() as signals, open_manifest(base, plan) as manifest:
        write_runs(base, plan, manifest.add, signals, workers, advance)
        return manifest.publish()


@contextlib.contextmanager
def open_manifest(folder: Path, plan: Plan) -> Iterator[Manifest]:
    """Yields a new manifest. If the block ends early, an error or a warning says what was written."""
    with explain_write_errors(folder):
        require_free_names(folder, plan)
        manifest = Manifest(folder, plan)
    with contextlib.closing(manifest):
        try:
            with explain_write_errors(folder):
                yield manifest
        except LineageError as error:
            if not manifest.count:
                raise
            raise LineageError(f"{error} ({_kept_runs_text(manifest, plan)})") from error
        if manifest.count < len(plan.numbers):
            _logger.warning("stopped early: %s", _kept_runs_text(manifest, plan))


def _kept_runs_text(manifest: Manifest, plan: Plan) -> str:
    try:
        listed = f"listed in {manifest.path or manifest.publish()}"
    except OSError:
        listed = "with no room for their manifest"
    return f"{manifest.count} whole runs of seed {plan.seed} are kept, {listed}"


def write_runs(
    folder: Path,
    plan: Plan,
    written: Callable[[Line], None],
    signals: list[int],
    workers: int = 1,
    advance: Callable[[int], None] = lambda count: None,
) -> None:
    """Writes the plan's runs in order, so an early end leaves no gap. Workers only encode them."""
    rounds = map_in_workers(functools.partial(_encode_runs, plan), plan.rounds, workers)
    with contextlib.closing(rounds):
        for encoded in rounds:
            for line, files in encoded:
                try:
                    write_folder(f"{folder}/{line.name}", files)
                except FileExistsError:
                    raise name_taken_error(folder, plan, line.name) from None
                written(line)
            advance(len(encoded))
            if signals:
                return


def _encode_runs(plan: Plan, numbers: range) -> list[tuple[Line, list[File]]]:
    """Returns the manifest line and the files of each run with one of these numbers."""
    return [(line_for(fake, plan), files_of(fake, curves=plan.curves)) for fake in plan.fakes(numbers)]


def require_free_names(folder: Path, plan: Plan) -> None:
    """Raises LineageError if the folder has a name that the plan would use."""
    taken = min((number for number in _run_numbers_in(folder, plan) if number in plan.numbers), default=None)
    if taken is not None:
        raise name_taken_error(folder, plan, plan.name(taken))


def name_taken_error(folder: Path, plan: Plan, name: str) -> LineageError:
    """Returns the error for a name that exists, with a start id that is free."""
    free = max(_run_numbers_in(folder, plan), default=plan.numbers.stop) + 1
    return LineageError(
        f"{folder / name} already exists, and is never overwritten; use --start-id {free} or another prefix"
    )


def _run_numbers_in(folder: Path, plan: Plan) -> Iterator[int]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if (number := plan.number_in(entry.name)) is not None:
                yield number
