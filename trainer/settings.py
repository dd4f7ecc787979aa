"""What a job is asked to do."""

from __future__ import annotations

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of that name. None means that it was not given."""

    network: str
    data_url: str | None
    multi_data_url: str | None
    dataset_path: str | None
    pretrain_url: str | None
    ckpt_url: str | None
    train_url: str | None
    epoch_size: int
    batch_size: int
    learning_rate: float
    momentum: float
    seed: int
    save_checkpoint_steps: int | None
    keep_checkpoint_max: int
    device_target: str | None
    devices: int | None
    run_distribute: bool | None
    dataset_sink_mode: bool | None
    sink_size: int
    validation_size: int
    export: str | None
    resume: bool | None

    def as_flags(self) -> list[str]:
        """Returns the command line that gives a worker these values."""
        return [f"--{name}={value}" for name, value in asdict(self).items() if value is not None]
