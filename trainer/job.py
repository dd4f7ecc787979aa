"""A job from its flags to its results: stage in, train under a recorder, report, stage out."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import lineage
from lineage import LineageError, Recorder
from lineage.staging import Job, ResultUploader, current_rank, from_rank_zero, run_name
from trainer.console import Console, silenced, warn
from trainer.inputs import read_inputs, stage
from trainer.resuming import Start, find_start, left_behind
from trainer.settings import Settings
from trainer.worker_logs import for_relay

if TYPE_CHECKING:
    from trainer.training import Training


def run(settings: Settings, console: Console) -> None:
    """Trains alone, as one rank of a job, or by starting workers. Raises LineageError for bad input."""
    ranks = current_rank().world_size
    if _is_a_rank():
        if settings.devices not in (None, ranks):
            raise LineageError(f"a launcher has already started {ranks} ranks: leave out --devices")
        _run_as_rank(settings, for_relay(console))
    elif settings.devices and starts_workers(settings):
        _run_launcher(settings, settings.devices, console)
    elif settings.run_distribute:
        raise LineageError("--run_distribute needs several ranks: add --devices N, or use msrun or mpirun")
    else:
        _run_alone(settings, console)


def starts_workers(settings: Settings) -> bool:
    """Returns whether this process only launches the workers that train."""
    return (settings.devices or 1) > 1 and not _is_a_rank()


def _is_a_rank() -> bool:
    # msrun's scheduler waits for its workers, even if there is only one.
    return current_rank().world_size > 1 or os.environ.get("MS_ROLE") in ("MS_SCHED", "MS_WORKER")


def _run_alone(settings: Settings, console: Console) -> None:
    job = stage(settings)
    inputs = read_inputs(settings, job, devices=1)
    from trainer import devices
    from trainer.training import Training

    # Made before the recorder, so that bad input leaves no run.
    training = Training(settings, inputs, devices.select(settings.device_target))
    _train_and_record(settings, job, run_name(), lambda: training, console)


def _run_launcher(settings: Settings, count: int, console: Console) -> None:
    from trainer.workers import run_workers

    # Bad input is refused here at once. The workers reuse what was staged, and repeat any warning.
    with silenced():
        read_inputs(settings, stage(settings), count)
    run_workers(settings, count, console)


def _run_as_rank(settings: Settings, console: Console) -> None:
    from trainer import devices
    from trainer.training import Training

    device = devices.select(settings.device_target)
    # The ranks have ten minutes to find each other, so downloads come afterwards.
    devices.join_ranks()
    if current_rank().is_scheduler:
        return
    name, ranks = run_name(), current_rank().world_size
    job = stage(settings)
    # Made under the recorder: one rank may fail alone, and the run must then say why.
    _train_and_record(
        settings, job, name, lambda: Training(settings, read_inputs(settings, job, ranks), device), console
    )


def _train_and_record(
    settings: Settings, job: Job, name: str, make_training: Callable[[], Training], console: Console
) -> None:
    with ResultUploader(job.output, job.output_url) as uploader, tempfile.TemporaryDirectory() as spare:
        start = _agreed_start(settings, job, uploader, name, Path(spare))
        with Recorder(job.output / start.name, parent=start.checkpoint):
            make_training().run(job.output / start.name, start, uploader, console)
        if current_rank().rank == 0:
            _write_report_or_warn(job, start.name)
    console.say(f"Run: {(job.output_url or str(job.output)).rstrip('/')}/{start.name}")


def _agreed_start(settings: Settings, job: Job, uploader: ResultUploader, name: str, spare: Path) -> Start:
    """Returns rank 0's choice of start. It sends its checkpoint too, since nodes need not share a disk."""
    rank = current_rank()
    start = find_start(settings, rank.world_size, job, uploader, name) if rank.rank == 0 else Start(name)
    if rank.world_size == 1:
        return start
    weights = start.checkpoint.read_bytes() if start.checkpoint else b""
    choice = json.dumps([start.name, start.epoch, start.lacks_score]).encode()
    choice, _, weights = from_rank_zero(choice + b"\n" + weights).partition(b"\n")
    if weights and rank.rank:
        (spare / "start.ckpt").write_bytes(weights)
        name, epoch, lacks_score = json.loads(choice)
        return Start(name, epoch, spare / "start.ckpt", lacks_score)
    return start


def _write_report_or_warn(job: Job, name: str) -> None:
    try:
        shown = job.output / name if left_behind(job, name) else job.output
        lineage.write_report(shown, job.output / "report.html")
    except Exception as error:  # noqa: BLE001 - The training is done, and its results matter more.
        warn("left no report in %s: %s", job.output, error)
