"""One call of a Trainer's `train`, as its callback events and the variables of its loop tell it."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import Any

from lineage.integrations import live_weights
from lineage.integrations.mindspore.describe.training import CellInfo
from lineage.integrations.torch_style.data import batching_of, describe_data
from lineage.integrations.torch_style.loop import LazySum
from lineage.integrations.torch_style.modules import ModuleInfo, network_name
from lineage.recording.faults import Faults
from lineage.recording.run_context import Recording
from lineage.run import Status

Variables = Mapping[str, Any]
"""The local variables of the Trainer's method that sent an event."""


class TrainerCellInfo(CellInfo):
    """A model of mindone's. Under an adapter, only the adapter's weights stand for it."""

    def __init__(self, faults: Faults, trainer: Any) -> None:
        self._model = weakref.ref(trainer.model)
        super().__init__(faults, trainer.model, trainer.optimizer, None, None)
        if trainer.use_zero3:  # The parameters have been cut into slices by now.
            self.facts.update(parameters=None, trained_parameters=None, layers=())

    def weights(self) -> tuple[str, ...]:
        return () if (model := self._model()) is None else live_weights.weights_of(model)

    def sampled_tensors(self) -> list[str]:
        return [] if (model := self._model()) is None else live_weights.stored_names(model)


class Training:
    """It keeps neither the Trainer nor its model alive."""

    def __init__(self, recording: Recording, loop: Variables) -> None:
        trainer, faults = loop["self"], recording.faults
        args, state = trainer.args, trainer.state
        self._recording = recording
        self._losses: list[Any] = []
        self._rows: list[int | None] = []
        self._is_sized = state.num_train_epochs != sys.maxsize
        self._info = info = _model_info(recording, trainer)
        loader = loop["train_dataloader" if "train_dataloader" in loop else "train_dataset"]
        data = loader if "train_dataloader" not in loop else trainer.train_dataset
        info.dataset = describe_data(faults, data)
        self._batching = batching_of(faults, loader, info.dataset, args.world_size)
        is_certain = self._batching.is_regular or not self._is_sized
        batch_size = is_certain and (self._batching.batch_size or 0) * args.gradient_accumulation_steps
        has_whole_epochs = self._is_sized and args.max_steps <= 0 and not args.num_train_epochs % 1
        info.facts.update(
            network=network_name(trainer.model),
            batch_size=batch_size or None,
            global_batch_size=batch_size * args.world_size or None,
            device_num=args.world_size,
            seed=args.seed,
            planned_epochs=int(args.num_train_epochs) if has_whole_epochs else None,
            steps_per_epoch=loop.get("num_update_steps_per_epoch") if self._is_sized else None,
        )
        if args.world_size == 1:
            info.facts["parallel_mode"] = "stand_alone"
        with faults.guard("the training arguments"):
            recording.log_params(_hyperparameters_of(trainer))
        self._progress = recording.describe(info, catch_up=lambda: None)
        self._progress.before_first_step()
        if isinstance(info, ModuleInfo):
            info.is_rewound = False
        if (state.epoch or 0) >= 1 and not self._progress.steps:  # It goes on from another run's checkpoint.
            self._progress.complete_epoch(int(state.epoch))

    def begin_step(self) -> None:
        if isinstance(self._info, ModuleInfo) or self._info.rate_is_due:
            self._progress.see_rates(steps_ahead=1)

    def end_batch(self, loop: Variables) -> None:
        """Takes the loss from the loop. That in the logs is rounded, hides NaN, and in mindone is a sum."""
        self._losses.append(_batch_loss(loop))
        self._rows.append(self._batching.rows_in(loop["step"]) if "step" in loop else None)

    def end_step(self, loop: Variables) -> None:
        self.end_batch(loop)
        losses, rows, self._losses, self._rows = self._losses, self._rows, [], []
        # mindone multiplies each batch's share by the number of batches once more than it divides.
        weight = 1.0 if isinstance(self._info, ModuleInfo) else 1 / len(losses)
        loss = None if any(each is None for each in losses) else LazySum(losses, weight)
        self._recording.log_step(loss, None if None in rows else sum(filter(None, rows)))

    def end_epoch(self, state: Any, control: Any) -> None:
        was_cut = control.should_training_stop or control.should_epoch_stop
        is_whole = not was_cut or (self._is_sized and not state.epoch % 1)
        if is_whole:
            self._progress.complete_epoch(None)
        self._recording.log_epoch(is_whole=is_whole)

    @staticmethod
    def outcome(state: Any, control: Any) -> Status:
        is_early = control.should_training_stop and state.global_step < state.max_steps
        return Status.STOPPED if is_early else Status.COMPLETED


def _batch_loss(loop: Variables) -> Any:
    """Returns None where a batch's share of the step's loss is not certain."""
    if "overflow" in loop and loop["self"].args.gradient_accumulation_steps > 1:
        version = sys.modules["mindone"].__version__
        if loop["overflow"] or not version.startswith(("0.4.", "0.5.")):
            return None
    return loop.get("tr_loss_step")


def _model_info(recording: Recording, trainer: Any) -> ModuleInfo | CellInfo:
    if not live_weights.is_module(trainer.model):
        return TrainerCellInfo(recording.faults, trainer)
    info = ModuleInfo(recording.faults, {"": trainer.model}, [trainer.optimizer])
    is_constant = trainer._created_lr_scheduler and trainer.args.lr_scheduler_type == "constant"
    scheduler = getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)
    info.schedule, info.is_rewound = (
        None if is_constant else type(scheduler).__name__,
        trainer.state.global_step > 0,
    )
    return info


def _hyperparameters_of(trainer: Any) -> dict[str, Any]:
    args, model = trainer.args, trainer.model
    arguments = args.to_dict() if hasattr(args, "to_dict") else dict(vars(args))
    # The default `logging_dir` holds the time, which would make any two runs differ.
    found = {
        "training_args": {
            key: its for key, its in arguments.items() if key[0] != "_" and key != "logging_dir"
        }
    }
    config: Any = getattr(model, "config", None)
    if hasattr(config, "to_diff_dict"):
        labels = ("id2label", "label2id")
        found["model_config"] = {key: its for key, its in config.to_diff_dict().items() if key not in labels}
    if adapters := {name: each.to_dict() for name, each in getattr(model, "peft_config", {}).items()}:
        found["peft_config"] = next(iter(adapters.values())) if len(adapters) == 1 else adapters
    return found
