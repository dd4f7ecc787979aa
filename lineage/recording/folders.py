"""Where runs go, and which of them wrote a checkpoint."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator

from lineage.disk import make_folders
from lineage.process.liveness import is_alive
from lineage.process.locks import locked
from lineage.provenance.checkpoint_files import version_of
from lineage.provenance.code import current_code
from lineage.provenance.file_access.watching import current_log
from lineage.provenance.model_folders import checkpoint_digest
from lineage.recording.request import Request
from lineage.redaction import redact
from lineage.run import Status
from lineage.summary.names import is_lineage_name, is_record_name, seconds_in
from lineage.summary.reader import read_stored, with_status_now

_MAX_DEPTH = 2


def folder_for(request: Request, parent: str | None = None) -> str:
    """Returns the folder for a run that starts from the checkpoint `parent`, or from none.

    That is a new one, made at once so that two jobs cannot get the same, unless the run resumes a job.
    """
    if (log := current_log()) and log.hook.is_of_command:
        with contextlib.suppress(OSError), locked(log.hook.channel.path):  # `lineage run` may be saving it.
            log.hook.send("claim")
            for note in log.notes_of("step"):
                remove_step(*note.details)
    if request.may_use_base and next(_folders_with_runs(request.base), None) is None:
        return request.base
    return _folder_to_resume(request, parent) or new_folder(request, script_name())


def new_folder(request: Request, stem: str) -> str:
    """Makes a folder with the requested name, or else with `stem` and the time, and a number if need be."""
    name = request.name or f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    make_folders(request.base)
    for number in itertools.count(1):
        folder = os.path.join(request.base, name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            make_folders(folder, exist_ok=False)
            break
    return folder


def remove_step(folder: str, run_id: str) -> None:
    """Removes the record of a command that has turned out to train, and its folder if that is all."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if is_record_name(name) and run_id in name:
                os.unlink(os.path.join(folder, name))
        os.rmdir(folder)


def _folder_to_resume(request: Request, parent: str | None) -> str | None:
    """Returns the folder of the same job, if that was cut off. `resuming` then finds the place in it."""
    named = (
        request.base if request.may_use_base else request.name and os.path.join(request.base, request.name)
    )
    folder = (parent and writer_of(parent, request.base)) or named
    stored = read_stored(folder, "") if folder and has_run(folder) else None
    if not (folder and stored and stored.training and stored.code):
        return None
    run = with_status_now(stored)
    if run.status in (Status.COMPLETED, Status.STOPPED) or (run.process and is_alive(run.process)):
        return None
    is_same_command = list(stored.code.command[1:]) == redact(list(current_code().command[1:]))
    if parent and writer_of(parent, request.base):
        is_inside = os.path.join(folder, "").startswith(os.path.join(request.base, ""))
        is_named = bool(named and re.fullmatch(rf"{re.escape(named)}(-\d+)?", folder))
        return folder if is_named or (is_same_command and is_inside and not request.name) else None
    # It was cut off before it recorded a checkpoint, or the one that it has now loaded.
    is_cut_off = run.status in (Status.KILLED, Status.INTERRUPTED, Status.SILENT)
    return folder if is_same_command and is_cut_off and (parent or not stored.training.checkpoints) else None


def script_name() -> str:
    """Returns the main script's name, as a new run's folder is named after it."""
    return folder_name(getattr(sys.modules.get("__main__"), "__file__", None) or "")


def folder_name(script: str) -> str:
    """Returns a safe folder name for the runs of a script."""
    folder, name = os.path.split(script)
    name = os.path.splitext(name)[0]
    if name in ("main", "__main__"):  # The name of its folder tells it from other scripts.
        name = os.path.basename(os.path.abspath(folder))
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or (
        "notebook" if "IPython" in sys.modules else "run"
    )


def _folders_with_runs(folder: str, depth: int = _MAX_DEPTH) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        entries = list(listing)
        if any(is_lineage_name(each.name) for each in entries):
            yield folder
        for each in entries if depth else ():
            if each.is_dir():
                yield from _folders_with_runs(each.path, depth - 1)


def has_run(folder: str) -> bool:
    """Returns whether the folder itself holds a lineage file."""
    return next(_folders_with_runs(folder, 0), None) is not None


def writer_of(checkpoint: str, base: str) -> str | None:
    """Returns the folder, below `base` or around the checkpoint, whose latest training wrote these bytes."""
    near = os.path.dirname(checkpoint)
    folders = dict.fromkeys([*filter(has_run, (near, os.path.dirname(near))), *_folders_with_runs(base)])
    version, digest, found = version_of(checkpoint), None, []
    for folder in folders if version else ():
        run = read_stored(folder, "")
        for each in run.training.checkpoints if run and run.training else ():
            if run and version and each.size == version.size:
                is_at_its_path = os.path.realpath(each.path) == os.path.realpath(checkpoint)
                is_of_its_time = (run.started or 0) - 1 <= version.mtime_ns / 1e9 <= (run.updated or 0) + 1
                digest = digest or (each.digest and checkpoint_digest(checkpoint))
                # A job that was killed may have had no time for the digest.
                if (
                    each.digest == digest
                    if each.digest
                    else is_at_its_path and is_of_its_time and not each.rotated
                ):
                    # Seeded trainings write the same bytes, so the last that wrote to this path counts.
                    found.append((is_at_its_path, run.started or 0, folder))
    return max(found)[2] if found else None


def move_record(source: str, target: str) -> None:
    """Moves a training's files to the folder of its evaluations, under names that sort before theirs."""
    first = min(seconds_in(name) or 0 for name in os.listdir(target) if is_lineage_name(name))
    for name in filter(is_record_name, os.listdir(source)):
        earlier = name.replace(f"summary.{first}.", f"summary.{first - 1}.")
        shutil.move(os.path.join(source, name), os.path.join(target, earlier))
    with contextlib.suppress(OSError):
        os.rmdir(source)
