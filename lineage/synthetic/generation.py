"""Making a plan's runs, on disk with their manifest, or in memory."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.run import Run
from lineage.synthetic.documents import Entry
from lineage.synthetic.fake import File
from lineage.synthetic.folders import cannot_write, explained, files_of, name_taken, prepare, write_folder
from lineage.synthetic.manifest import Line, Manifest, line_for
from lineage.synthetic.plan import Plan, make_plan
from lineage.synthetic.stopping import Stop, held_signals
from lineage.synthetic.workers import mapped

MAX_WORKERS = 64
_logger = logging.getLogger("lineage")


def generate(folder: StrPath, runs: int | None = None, *, workers: int = 1, **options: Any) -> Path:
    """Write fake runs into a folder, and return the path of their manifest.

    The options are those of `lineage fake`: scenario, seed, recipe, prefix, start_id, mode, random, curves,
    and params, which is a dict or a JSON file. Without `runs`, the scenario makes each of its cases once.
    """
    plan = make_plan(runs, **options)
    return write_generation(Path(folder), plan, Entry(workers, "workers").whole(1, MAX_WORKERS))


def fake_runs(runs: int | None = None, **options: Any) -> Iterator[Run]:
    """The runs that `generate` would write with these options, before any damage. No file is written."""
    plan = make_plan(runs, **options)
    return (fake.run for numbers in plan.rounds() for fake in plan.fakes(numbers))


def write_generation(
    folder: Path, plan: Plan, workers: int, advance: Callable[[int], None] = lambda count: None
) -> Path:
    with held_signals() as stop, open_manifest(folder, plan) as manifest:
        write_runs(folder, plan, manifest.add, stop, workers, advance)
        path = manifest.publish()
    if manifest.count < len(plan.numbers):
        _logger.warning(
            "stopped after %d whole runs of seed %d, listed in %s", manifest.count, plan.seed, path
        )
    stop.pass_on()
    return path


@contextlib.contextmanager
def open_manifest(folder: Path, plan: Plan) -> Iterator[Manifest]:
    """If the generation fails, the runs that it did write still get their manifest, where there is room."""
    prepare(folder, plan)
    with explained(folder), contextlib.closing(Manifest(folder, plan)) as manifest:
        try:
            yield manifest
        except (LineageError, OSError) as error:
            message = cannot_write(folder, error) if isinstance(error, OSError) else str(error)
            if manifest.count:
                try:
                    message += f" ({manifest.count} whole runs are kept, listed in {manifest.publish()})"
                except OSError:
                    message += (
                        f" ({manifest.count} whole runs of seed {plan.seed} are kept, with no manifest)"
                    )
            raise LineageError(message) from error


def write_runs(
    folder: Path,
    plan: Plan,
    written: Callable[[Line], None],
    stop: Stop,
    workers: int = 1,
    advance: Callable[[int], None] = lambda count: None,
) -> None:
    """Only this process writes, and in order, so whatever ends it leaves the first runs and no others."""
    with contextlib.closing(mapped(functools.partial(_encode_round, plan), plan.rounds, workers)) as rounds:
        for encoded in rounds:
            for line, files in encoded:
                try:
                    write_folder(f"{folder}/{line.name}", files)
                except FileExistsError:
                    raise LineageError(name_taken(folder, plan, line.name)) from None
                written(line)
            advance(len(encoded))
            if stop.requested:
                return


def _encode_round(plan: Plan, numbers: range) -> list[tuple[Line, list[File]]]:
    return [(line_for(fake, plan), files_of(fake, curves=plan.curves)) for fake in plan.fakes(numbers)]
