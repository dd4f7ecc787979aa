"""A fake run's files, and writing them: a folder is whole or absent, and never replaces another."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.run import Run
from lineage.summary.annotations import Annotation, encode_annotation, key_of
from lineage.summary.curves import encode_point
from lineage.summary.encode import encode_run
from lineage.summary.names import annotation_name_at, curves_name, lineage_name
from lineage.synthetic.seeding import SeededRandom
from lineage.synthetic.simulation import Fake, Point, loss_at_progress

File = tuple[str, bytes]
"""A file's name and its content."""
_MAX_POINTS = 100


def files_of(fake: Fake, *, curves: bool) -> list[File]:
    """Returns a run's files. The lineage file is last, since it makes readers take the folder for a run."""
    run = fake.run
    files = files_of(fake.earlier, curves=curves) if fake.earlier else []
    if run.tags or run.note:
        # Named by the run's time and id, so that it is repeatable.
        name = annotation_name_at(int(run.updated or 0) * 10**9, run.id or "0")
        files.append((name, encode_annotation(Annotation(key_of(run), add=run.tags, note=run.note))))
    if curves and (content := b"".join(itertools.starmap(encode_point, fake.points or _loss_curve(run)))):
        files.append((curves_file_name(run), content))
    return [*files, fake.corrupt(*lineage_file(run)) if fake.corrupt else lineage_file(run)]


def lineage_file(run: Run) -> File:
    """Returns the name and the content of a run's lineage file."""
    return lineage_name(run.started or 0, run.id or "0", run.host), encode_run(run)


def curves_file_name(run: Run) -> str:
    """Returns the name of a run's curve file."""
    return curves_name(run.started or 0, run.id or "0", run.host)


def _loss_curve(run: Run) -> list[Point]:
    """Returns a point for each epoch, thinned if there are many. Empty without a finite loss."""
    training = run.training
    if not training or not training.epoch or training.loss is None or not math.isfinite(training.loss):
        return []
    rng = SeededRandom(f"{run.id}/curve")
    steps = min(training.steps or training.epoch, 2**62)
    count = min(training.epoch, steps, _MAX_POINTS)
    started, updated = run.started or 0, run.updated or 0
    points = [
        (
            round(started + (updated - started) * index / count, 3),
            steps * index // count,
            {"loss": loss_at_progress(training.loss, index / count, rng)},
        )
        for index in range(1, count)
    ]
    return [*points, (updated, steps, {**run.metrics, "loss": training.loss})]


@contextlib.contextmanager
def new_folder(folder: StrPath) -> Iterator[None]:
    """Makes a folder, and removes it if the block fails. Raises FileExistsError if the name is taken."""
    os.mkdir(folder)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def write_folder(folder: StrPath, files: Iterable[File]) -> None:
    """Writes the files into a new folder. Raises FileExistsError if the name is taken."""
    with new_folder(folder):
        for name, content in files:
            replace_file(f"{folder}/{name}", content)


@contextlib.contextmanager
def explain_write_errors(folder: Path) -> Iterator[None]:
    """Turns an OSError in the block into a LineageError that names the folder."""
    try:
        yield
    except BrokenPipeError:
        raise  # Our stdout was closed, which says nothing about the folder.
    except OSError as error:
        raise LineageError(
            f"cannot write runs to {folder}: {error.strerror}; choose a folder that is writable and has room"
        ) from error
