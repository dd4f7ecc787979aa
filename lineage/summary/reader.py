"""Reading a run folder."""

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
from lineage.summary.annotations import annotated
from lineage.summary.decode import Decoded, decode_run
from lineage.summary.merging import merge_files, with_rank_failure
from lineage.summary.names import in_order, is_annotation_name, is_lineage_name, is_rank_name, is_uploads_name
from lineage.summary.rank_failures import decode_rank_failures
from lineage.summary.records import MAX_RECORD_BYTES, DamageError
from lineage.summary.uploads import with_uploads

_logger = logging.getLogger("lineage")
# Without O_NONBLOCK, a pipe that is named like a lineage file would hang every command.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def read_run(folder: StrPath) -> Run:
    """Reads the latest run in a local folder, with its evaluations. `Run.earlier` holds those before it.

    Damage is logged and listed in `Run.warnings`, and everything before it is kept.
    Raises `LineageError` if the folder cannot be listed or holds no lineage file.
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
    """Reads as `read_run` does, but logs nothing, and returns None if there is no run.

    A caller that has listed the folder passes `file_names`.
    """
    run = read_stored(folder, name, file_names)
    if run is None:
        return None
    judged = with_status_now(run)
    if judged.status is Status.KILLED and run.status is Status.RUNNING:
        # The process may have written its end and left since we read the file.
        return with_status_now(read_stored(folder, name) or run)
    return judged


def with_status_now(run: Run) -> Run:
    """Resolves a stored `running` to running, killed or silent, which changes with time."""
    if run.earlier:
        run = replace(run, earlier=tuple(map(with_status_now, run.earlier)))
    if run.status is not Status.RUNNING:
        return run
    status = status_now(run.process, run.updated, run.synthetic)
    last = tuple(replace(each, status=status) for each in run.attempts[-1:])
    return replace(run, status=status, attempts=run.attempts[:-1] + last)


def read_stored(folder: str, name: str, file_names: Iterable[str] | None = None) -> Run | None:
    """Reads the run with its status as stored, so that the result can be cached."""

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
    """Builds a run from the files that `read` gets by name. FileNotFoundError passes through."""
    file_names = list(file_names)
    lineage_names = [each for each in file_names if is_lineage_name(each)]
    if len(lineage_names) > 1:
        lineage_names = in_order(lineage_names)
    files = [(each, _read_and_decode(each, read, name, folder)) for each in lineage_names]
    if len(file_names) == len(files) == 1 and (only := files[0][1]).run and not only.damage:
        return only.run
    warnings = [f"{os.path.join(folder, each)}: {file.damage}" for each, file in files if file.damage]
    runs = merge_files(file for _, file in files)
    annotations = {}
    for each in sorted(file_names, key=lambda each: (not is_rank_name(each), each)):
        try:
            if is_rank_name(each):
                for entry in decode_rank_failures(read(each)):
                    runs = with_rank_failure(runs, each, entry)
            elif is_uploads_name(each):
                content = read(each)
                runs = [with_uploads(run, content) for run in runs]
            elif is_annotation_name(each):
                annotations[each] = read(each)
        except (OSError, DamageError) as error:
            warnings.append(f"{os.path.join(folder, each)}: {getattr(error, 'strerror', None) or error}")
    if not runs and not files:
        return None
    *earlier, latest = [
        replace(each, name=name, folder=folder) for each in runs or [Run(files=tuple(lineage_names))]
    ]
    run = replace(latest, warnings=tuple(warnings), earlier=tuple(earlier))
    return annotated(run, annotations) if annotations else run


def _read_and_decode(file_name: str, read: Callable[[str], bytes], name: str, folder: str) -> Decoded:
    try:
        return decode_run(read(file_name), name=name, folder=folder, files=(file_name,))
    except FileNotFoundError:
        raise
    except OSError as error:
        return Decoded(None, damage=f"cannot be read: {error.strerror}")
    except DamageError as error:
        return Decoded(None, damage=str(error))


def read_file(path: str) -> bytes:
    """Returns a file's bytes. Raises `DamageError` if it is not a regular file, or is too large."""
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
