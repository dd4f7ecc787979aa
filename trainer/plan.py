"""The steps and data sinking that the flags give, for this data on this device."""

from __future__ import annotations

from dataclasses import dataclass

from lineage import LineageError
from trainer.console import warn
from trainer.settings import Settings


@dataclass(frozen=True)
class Plan:
    device: str
    devices: int
    learning_rate: float
    momentum: float
    epochs: int
    epoch_steps: int
    sink_mode: bool
    sink_size: int

    @property
    def steps(self) -> int:
        return self.epochs * self.epoch_steps

    @property
    def amp_level(self) -> str:
        return "O2" if self.device == "Ascend" else "O0"


def check_batch(batch_size: int, rows: int, devices: int) -> None:
    """Raises LineageError if the rows do not fill one batch on each device."""
    if batch_size * devices > rows:
        each = f" on each of {devices} devices" if devices > 1 else ""
        cure = f"use --batch_size {rows // devices} or less" if rows >= devices else "use fewer devices"
        raise LineageError(f"a batch of {batch_size}{each} is more than the {rows} training rows: {cure}")


def make_plan(settings: Settings, rows: int, device: str, devices: int) -> Plan:
    """Works out steps and data sinking, and warns of flags that have no effect."""
    sink_mode = device != "CPU" and settings.dataset_sink_mode is not False
    if not sink_mode and (settings.dataset_sink_mode or settings.sink_size > 0):
        cause = "MindSpore cannot sink data on CPU" if device == "CPU" else "--dataset_sink_mode is off"
        warn("%s: sinking is not in effect, and epochs are whole passes", cause)
    # Passed on without sinking, a sink size would still be taken for the length of an epoch.
    sink_size = settings.sink_size if sink_mode else -1
    shard_rows = -(-rows // devices)
    epoch_steps = sink_size if sink_size > 0 else shard_rows // settings.batch_size
    if sink_mode and (settings.save_checkpoint_steps or 0) % epoch_steps:
        warn(
            "--save_checkpoint_steps %d is not in effect: while sinking, checkpoints are saved only at the "
            "end of an epoch, which has %d steps; lower --sink_size to save more often",
            settings.save_checkpoint_steps,
            epoch_steps,
        )
    return Plan(
        device=device,
        devices=devices,
        learning_rate=settings.learning_rate,
        momentum=settings.momentum,
        epochs=settings.epoch_size,
        epoch_steps=epoch_steps,
        sink_mode=sink_mode,
        sink_size=sink_size,
    )
