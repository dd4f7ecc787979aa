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
from lineage.summary.run_file import writable_folder
from lineage.synthetic.curves import curves_file_name, encode_curves
from lineage.synthetic.documents import Entry
from lineage.synthetic.fake import Fake, File, lineage_file
from lineage.synthetic.folders import explained, name_taken, require_free_names, write_folder
from lineage.synthetic.manifest import Line, Manifest, line_for
from lineage.synthetic.plan import Plan, make_plan
from lineage.synthetic.stopping import Stop, held_signals
from lineage.synthetic.workers import mapped

_MAX_WORKERS = 64
_logger = logging.getLogger("lineage")


def generate(folder: StrPath, runs: int | None = None, *, workers: int = 1, **options: Any) -> Path:
    """Write fake runs into a folder, and return the path of their manifest.

    The options are those of `lineage fake`: scenario, seed, recipe, prefix, start_id, mode, random, curves,
    and params, which is a dict or a JSON file. Without `runs`, the scenario makes each of its cases once.
    """
    plan = make_plan(runs, **options)
    return write_generation(folder, plan, Entry(workers, "workers").whole(1, _MAX_WORKERS))


def fake_runs(runs: int | None = None, **options: Any) -> Iterator[Run]:
    """The runs that `generate` would write with these options, before any damage. No file is written."""
    plan = make_plan(runs, **options)
    return (fake.run for numbers in plan.rounds() for fake in plan.fakes(numbers))


def write_generation(
    folder: StrPath, plan: Plan, workers: int, advance: Callable[[int], None] = lambda count: None
) -> Path:
    base = writable_folder(folder)
    with held_signals() as stop, open_manifest(base, plan) as manifest:
        write_runs(base, plan, manifest.add, stop, workers, advance)
        return manifest.publish()


@contextlib.contextmanager
def open_manifest(folder: Path, plan: Plan) -> Iterator[Manifest]:
    """If the generation ends early, the user is told what it has left."""
    with explained(folder):
        require_free_names(folder, plan)
        manifest = Manifest(folder, plan)
    with contextlib.closing(manifest):
        try:
            with explained(folder):
                yield manifest
        except LineageError as error:
            if not manifest.count:
                raise
            raise LineageError(f"{error} ({_what_is_left(manifest, plan)})") from error
        if manifest.count < len(plan.numbers):
            _logger.warning("stopped early: %s", _what_is_left(manifest, plan))


def _what_is_left(manifest: Manifest, plan: Plan) -> str:
    try:
        listed = f"listed in {manifest.path or manifest.publish()}"
    except OSError:
        listed = "with no room for their manifest"
    return f"{manifest.count} whole runs of seed {plan.seed} are kept, {listed}"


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
                    raise name_taken(folder, plan, line.name) from None
                written(line)
            advance(len(encoded))
            if stop.requested:
                return


def _encode_round(plan: Plan, numbers: range) -> list[tuple[Line, list[File]]]:
    return [(line_for(fake, plan), _files(fake, plan)) for fake in plan.fakes(numbers)]


def _files(fake: Fake, plan: Plan) -> list[File]:
    """The lineage file comes last, for it is what makes a folder a run."""
    lineage = lineage_file(fake.run)
    files = [fake.spoil(lineage) if fake.spoil else lineage]
    if plan.curves and (content := encode_curves(fake.run)):
        files.insert(0, File(curves_file_name(fake.run), content))
    return files
