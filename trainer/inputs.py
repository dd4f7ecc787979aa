"""What a training reads, picked out of what was staged."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lineage import LineageError
from lineage.staging import Job, stage_job
from trainer.examples import Data, Examples
from trainer.networks import load_data
from trainer.plan import check_batch
from trainer.pretrained import find_checkpoint
from trainer.settings import Settings


@dataclass(frozen=True)
class Inputs:
    data: Data
    validation: Examples | None
    checkpoint: Path | None


def stage(settings: Settings) -> Job:
    """Brings the job's data and checkpoints to this machine."""
    # Not one flag with two names: a platform adds its --data_url after the user's --dataset_path.
    flags = {**vars(settings), "data_url": settings.dataset_path or settings.data_url}
    return stage_job(flags, default_output="runs")


def read_inputs(settings: Settings, job: Job, devices: int) -> Inputs:
    """Loads the data, splits off validation rows, and finds the checkpoint to start from."""
    datasets = list(job.datasets.values())
    data, validation = load_data(settings.network, datasets), None
    if held_out := settings.validation_size:
        rows = len(data.train)
        if held_out >= rows:
            raise LineageError(
                f"--validation_size {held_out} leaves none of the {rows} rows to train on: lower it"
            )
        # Spread evenly, since files may be sorted by class.
        chosen = np.zeros(rows, bool)
        chosen[np.arange(held_out) * rows // held_out] = True
        data, validation = Data(data.train.where(~chosen), data.test), data.train.where(chosen)
    check_batch(settings.batch_size, len(data.train), devices)
    checkpoint = find_checkpoint(list(job.pretrained.values()), datasets, data.train.dataset_dir)
    return Inputs(data, validation, checkpoint)
