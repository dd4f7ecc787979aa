"""Finding the unfinished run that a job goes on with.

A run's folder holds `flags.json`, the settings that decide its weights. A job must have the same.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import lineage
from lineage import LineageError, Run, Status
from lineage.staging import Job, ResultUploader
from trainer.console import warn
from trainer.settings import Settings

_FLAGS = "flags.json"
_FREE_TO_DIFFER = (
    "train_url",
    "save_checkpoint_steps",
    "keep_checkpoint_max",
    "run_distribute",
    "resume",
    "export",
)
_FINISHED = (Status.COMPLETED, Status.STOPPED)


@dataclass(frozen=True)
class Start:
    name: str
    """Of the run's folder."""
    epoch: int = 0
    checkpoint: Path | None = None
    """The run's own, from the end of that epoch."""
    lacks_score: bool = False
    """The job was killed after it saved that checkpoint, and before it recorded the epoch's validation."""


def find_start(settings: Settings, devices: int, job: Job, uploader: ResultUploader, name: str) -> Start:
    """Returns a run to resume, or else starts the run `name`, which a restarted job has used before."""
    flags = _deciding_flags_json(settings, devices)
    for candidate in () if settings.resume is False else _candidate_run_names(settings, job, name):
        folder = job.output / candidate
        if candidate == name or not folder.exists():
            uploader.download(candidate)
        run = _read_run_if_same_flags(flags, folder)
        if not run or run.status in _FINISHED:
            continue
        if (
            candidate == name
            or run.status is Status.KILLED
            or (settings.resume and not _warn_if_running(run))
        ):
            if start := _last_whole_epoch(run, folder, settings.epoch_size, uploader):
                uploader.download(candidate)
                return start
            if candidate == name or settings.resume:
                warn("%s has no checkpoint from the end of an epoch to go on from", candidate)
    if settings.resume:
        warn("found no unfinished run with these flags: starting a new one")
    (job.output / name).mkdir(exist_ok=True)
    (job.output / name / _FLAGS).write_text(flags, "utf-8")
    return Start(name)


def _deciding_flags_json(settings: Settings, devices: int) -> str:
    deciding = {name: value for name, value in asdict(settings).items() if name not in _FREE_TO_DIFFER}
    return json.dumps({**deciding, "devices": devices}, indent=2) + "\n"


def _candidate_run_names(settings: Settings, job: Job, name: str) -> Iterator[str]:
    """Yields the job's own run, and then the others, newest first."""
    yield name
    names = _local_run_names(job)
    if settings.resume:
        names.update(
            run.name for run in _uploaded_runs(job) if run.status not in _FINISHED and "/" not in run.name
        )
    else:
        names -= left_behind(job, name)
    yield from sorted(names - {name}, reverse=True)


def left_behind(job: Job, name: str) -> set[str]:
    """Returns other jobs' runs that the scratch disk has and the bucket lacks, maybe after deletion."""
    others = _local_run_names(job) - {name} if job.output_url else set()
    return others and others - {run.name for run in _uploaded_runs(job)}


def _local_run_names(job: Job) -> set[str]:
    return {path.parent.name for path in job.output.glob("*/*_lineage")}


def _uploaded_runs(job: Job) -> list[Run]:
    with contextlib.suppress(LineageError):  # Nothing has been sent there yet.
        return lineage.read_runs(job.output_url) if job.output_url else []
    return []


def _read_run_if_same_flags(flags: str, folder: Path) -> Run | None:
    with contextlib.suppress(OSError, ValueError, LineageError):
        return lineage.read_run(folder) if (folder / _FLAGS).read_text("utf-8") == flags else None
    return None


def _warn_if_running(run: Run) -> bool:
    """Returns whether the run may still be running, and warns if so."""
    if run.status is Status.RUNNING:
        warn("%s may still be running on %s, and is left alone", run.name, run.host)
    return run.status is Status.RUNNING


def _last_whole_epoch(run: Run, folder: Path, epochs: int, uploader: ResultUploader) -> Start | None:
    """Returns the latest checkpoint at an epoch's end that leaves `Model.train` an epoch to do."""
    if not run.training:
        return None
    epoch_steps, scored = run.training.steps_per_epoch or 0, {each.step for each in run.evaluations}
    for each in reversed(run.training.checkpoints):
        if not each.epoch or each.epoch >= epochs or each.step != each.epoch * epoch_steps:
            continue
        name = f"ckpt_0/{Path(each.path).name}"
        if each.url:
            uploader.download(f"{folder.name}/{name}")
        if (folder / name).exists():
            return Start(folder.name, each.epoch, folder / name, each.step not in scored)
    return None
