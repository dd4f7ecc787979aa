"""Reading a run folder, and merging its files into a list of trainings."""

from __future__ import annotations

import logging
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.process.liveness import status_now
from lineage.run import Run, Status
from lineage.summary.decode import Decoded, decode_run
from lineage.summary.names import in_order, is_lineage_name, is_rank_name
from lineage.summary.rank_failures import RankFailure, decode_rank_failures
from lineage.summary.records import MAX_RECORD_BYTES, DamageError

_logger = logging.getLogger("lineage")
# Without O_NONBLOCK, a pipe that is named like a lineage file would hang every command.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_RANKS_START_WITHIN_SECONDS = 600  # The time that MindSpore gives a cluster to form.


def read_run(folder: StrPath) -> Run:
    """The latest training in a folder, with its evaluations. `earlier` holds the ones before it.

    Damage is logged and listed in `warnings`, and everything before it is kept.
    """
    path = os.fspath(folder)
    try:
        run = read_folder(path, os.path.basename(os.path.abspath(path)))
    except OSError as error:
        raise LineageError(f"{path}: {error.strerror}; give the folder of a run") from error
    if run is None:
        raise LineageError(f"{path} holds no lineage file; give the folder of one run")
    for warning in run.warnings:
        _logger.warning("%s", warning)
    return run


def read_folder(folder: str, name: str, file_names: Iterable[str] | None = None) -> Run | None:
    """Like `read_run`, but quiet, and None where there is no run. A caller that has the listing passes it."""
    run = read_stored(folder, name, file_names)
    if run is None:
        return None
    judged = with_status_now(run)
    if judged.status is Status.KILLED and run.status is Status.RUNNING:
        # The process may have written its end and left since we read the file.
        return with_status_now(read_stored(folder, name) or run)
    return judged


def with_status_now(run: Run) -> Run:
    """A stored `running` as running, killed or silent. This changes with time, so it cannot be cached."""
    if run.earlier:
        run = replace(run, earlier=tuple(map(with_status_now, run.earlier)))
    if run.status is not Status.RUNNING:
        return run
    return replace(run, status=status_now(run.process, run.updated, run.synthetic))


def read_stored(folder: str, name: str, file_names: Iterable[str] | None = None) -> Run | None:
    """The run as a function of its files alone."""

    def read(file_name: str) -> bytes:
        path = f"{folder}{os.sep}{file_name}"
        try:
            return read_file(path)
        except FileNotFoundError:
            if os.path.islink(path):
                raise DamageError("it is a link to nothing") from None
            raise

    try:
        return assemble(folder, name, os.listdir(folder) if file_names is None else file_names, read)
    except FileNotFoundError:
        # A live recorder renames its file when another writer overtakes it.
        names = [each for each in os.listdir(folder) if os.path.lexists(os.path.join(folder, each))]
        return assemble(folder, name, names, read)


def assemble(folder: str, name: str, file_names: Iterable[str], read: Callable[[str], bytes]) -> Run | None:
    """A run from files that `read` gets by name, wherever they are. FileNotFoundError passes through."""
    file_names = list(file_names)
    lineage_names = [each for each in file_names if is_lineage_name(each)]
    if len(lineage_names) > 1:
        lineage_names = in_order(lineage_names)
    files = [(each, _decode(each, read, name, folder)) for each in lineage_names]
    if len(file_names) == len(files) == 1 and (only := files[0][1]).run and not only.damage:
        return only.run
    warnings = [f"{os.path.join(folder, each)}: {file.damage}" for each, file in files if file.damage]
    runs = merge_files(files)
    for each in sorted(filter(is_rank_name, file_names)):
        try:
            for entry in decode_rank_failures(read(each)):
                runs = with_rank_failure(runs, each, entry)
        except (OSError, DamageError) as error:
            warnings.append(f"{os.path.join(folder, each)}: {getattr(error, 'strerror', None) or error}")
    if not runs and not files:
        return None
    *earlier, latest = runs or [Run(files=tuple(lineage_names))]
    return replace(
        latest,
        name=name,
        folder=folder,
        warnings=tuple(warnings),
        earlier=tuple([replace(each, name=name, folder=folder) for each in earlier]),
    )


def _decode(file_name: str, read: Callable[[str], bytes], name: str, folder: str) -> Decoded:
    try:
        return decode_run(read(file_name), name=name, folder=folder, files=(file_name,))
    except FileNotFoundError:
        raise
    except OSError as error:
        return Decoded(None, damage=f"cannot be read: {error.strerror}")
    except DamageError as error:
        return Decoded(None, damage=str(error))


def read_file(path: str) -> bytes:
    descriptor = os.open(path, _OPEN_FLAGS)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise DamageError("it is not a regular file")
        if status.st_size > MAX_RECORD_BYTES:
            raise DamageError(f"it has {status.st_size} bytes, over the limit of {MAX_RECORD_BYTES}")
        content = os.read(descriptor, status.st_size)
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)


def merge_files(files: Iterable[tuple[str, Decoded]]) -> list[Run]:
    """`files` come in MindInsight's order, and the trainings leave oldest first."""
    runs: list[Run] = []
    joining: list[tuple[Run, str | None, int]] = []
    for name, decoded in _without_repeats(files):
        assert decoded.run
        run = replace(decoded.run, files=(name,))
        if run.training:
            runs.append(run)
        else:
            joining.append((run, decoded.joins, len(runs) - 1))
    positions = {run.id: position for position, run in enumerate(runs) if run.id}
    untrained: Run | None = None
    for run, joins, position in joining:
        position = positions.get(joins or "", position)
        if position >= 0:
            runs[position] = _joined(runs[position], run)
        else:
            untrained = _joined(untrained, run) if untrained else run
    return [untrained, *runs] if untrained else runs


def _without_repeats(files: Iterable[tuple[str, Decoded]]) -> list[tuple[str, Decoded]]:
    kept: list[tuple[str, Decoded]] = []
    for name, decoded in files:
        if decoded.run:
            if decoded.ours and kept:
                kept = [each for each in kept if not _is_retold(each[1], decoded.run)]
            kept.append((name, decoded))
    return kept


def _is_retold(earlier: Decoded, run: Run) -> bool:
    """Whether a file says nothing that the later file of ours does not say better."""
    other = earlier.run
    assert other
    if earlier.ours:
        return other.id is not None and other.id == run.id  # A bucket keeps the name from before a rename.
    # A SummaryCollector that wrote while we did saw the same training or evaluation.
    if other.updated is None or run.started is None or other.updated < run.started or run.synthetic:
        return False
    return bool(run.training) if other.training else bool(run.evaluations)


def _joined(run: Run, later: Run) -> Run:
    evaluations = run.evaluations + later.evaluations
    if all(evaluation.time for evaluation in evaluations):
        # Another process may have evaluated while the training went on.
        evaluations = tuple(sorted(evaluations, key=lambda evaluation: evaluation.time or 0))
    return replace(
        run,
        evaluations=evaluations,
        evaluations_dropped=run.evaluations_dropped + later.evaluations_dropped,
        user={**run.user, **later.user},
        files=run.files + later.files,
    )


def with_rank_failure(runs: list[Run], name: str, entry: RankFailure) -> list[Run]:
    """The failure goes to the training that began with that rank, or stands alone if rank 0 left none."""
    distances = {
        position: abs(run.started - entry.started)
        for position, run in enumerate(runs)
        if run.started is not None and not _ended_before(run, entry.started)
    }
    position = min(distances, key=distances.__getitem__, default=None)
    if position is None or distances[position] > _RANKS_START_WITHIN_SECONDS:
        position = sum((run.started or run.updated or 0) <= entry.started for run in runs)
        runs = [*runs[:position], Run(started=entry.started), *runs[position:]]
    run = runs[position]
    failed = replace(
        run,
        status=Status.FAILED,
        failures=(*run.failures, entry.failure),
        files=run.files if name in run.files else (*run.files, name),
    )
    return [*runs[:position], failed, *runs[position + 1 :]]


def _ended_before(run: Run, time: float) -> bool:
    return run.status in (Status.COMPLETED, Status.STOPPED) and (run.updated or time) < time
