"""What a training reads, picked out of what was staged."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from lineage import LineageError
from lineage.staging import Job, stage_job
from trainer.examples import Data
from trainer.networks import load_data
from trainer.plan import check_batch
from trainer.pretrained import find_checkpoint
from trainer.settings import Settings


@dataclass(frozen=True)
class Inputs:
    data: Data
    checkpoint: Path | None


def stage(settings: Settings) -> Job:
    # Not one flag with two names: a platform adds its --data_url after the user's --dataset_path.
    flags = {**vars(settings), "data_url": settings.dataset_path or settings.data_url}
    job = stage_job(flags, default_output="runs")
    if not os.access(job.output, os.W_OK | os.X_OK):
        raise LineageError(f"{job.output} is not writable: choose another --train_url")
    return job


def read_inputs(settings: Settings, job: Job, devices: int) -> Inputs:
    datasets = list(job.datasets.values())
    data = load_data(settings.network, datasets)
    check_batch(settings.batch_size, len(data.train), devices)
    return Inputs(data, find_checkpoint(list(job.pretrained.values()), datasets, data.train.dataset_dir))
