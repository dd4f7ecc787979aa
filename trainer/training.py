"""The one training path: build, train, checkpoint and evaluate."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import mindspore
import mindspore.dataset
from mindspore.train import CheckpointConfig, ModelCheckpoint

from lineage import EvalLineage, LineageError, Recorder, TrainLineage
from lineage.staging import ResultUploader, UploadEachEpoch, current_rank
from trainer.console import Console
from trainer.examples import Examples, shown
from trainer.inputs import Inputs
from trainer.networks import recipe_of
from trainer.plan import make_plan
from trainer.pretrained import load_weights
from trainer.reporting import EachEpoch, EpochReport
from trainer.resuming import Start
from trainer.settings import Settings


class Training:
    """A network that is ready to train. Making one refuses bad input, and writes nothing."""

    def __init__(self, settings: Settings, inputs: Inputs, device: str) -> None:
        self._settings = settings
        self._inputs = inputs
        self._rank = current_rank()
        self._plan = make_plan(settings, len(inputs.data.train), device, self._rank.world_size)
        self._recipe = recipe_of(settings.network)
        # The same on every rank: they need equal first weights, and one shuffle to take shards of.
        mindspore.set_seed(settings.seed)
        mindspore.dataset.config.set_seed(settings.seed)
        self._network = self._recipe.make_network()
        if inputs.checkpoint:
            load_weights(self._network, inputs.checkpoint)

    def run(self, folder: Path, start: Start, uploader: ResultUploader, console: Console) -> None:
        """Trains, evaluates and exports into the run's folder."""
        self._print_plan(start, console)
        model = self._recipe.make_model(self._network, self._plan)
        callbacks = [EpochReport(self._plan, console), UploadEachEpoch(uploader)]
        if validation := self._inputs.validation:
            validate = functools.partial(self._evaluate, model, validation, "validation", folder, console)
            callbacks.insert(1, EachEpoch(validate, also_at_the_start=start.lacks_score))
        recorder = self._train(model, folder, start, callbacks)
        self._evaluate(model, self._inputs.data.test, None, folder, console)
        if self._settings.export and self._rank.rank == 0:
            path = self._export(folder, self._settings.export)
            recorder.log_artifact(path)
            console.say(f"Exported {path.name}")

    def _print_plan(self, start: Start, console: Console) -> None:
        plan, rows = self._plan, self._inputs.data.train
        where = plan.device if plan.devices == 1 else f"{plan.devices} {plan.device} devices"
        sinking = "with" if plan.sink_mode else "without"
        console.say(f"Training {type(self._network).__name__} on {where}, {sinking} data sinking")
        console.say(f"Data: {len(rows)} rows in {shown(rows.dataset_dir)}")
        if start.checkpoint:
            console.say(f"Resuming {start.name} after epoch {start.epoch}")
        elif self._inputs.checkpoint:
            console.say(f"Starting from {shown(self._inputs.checkpoint)}")

    def _train(self, model: Any, folder: Path, start: Start, last_callbacks: list[Any]) -> Recorder:
        plan, rows = self._plan, self._inputs.data.train
        shard = {"num_shards": plan.devices, "shard_id": self._rank.rank} if plan.devices > 1 else {}
        batches = self._pipeline(rows, shuffle=True, **shard).batch(
            self._settings.batch_size, drop_remainder=True
        )
        saving = CheckpointConfig(
            save_checkpoint_steps=self._settings.save_checkpoint_steps or plan.epoch_steps,
            keep_checkpoint_max=self._settings.keep_checkpoint_max,
        )
        if start.checkpoint:
            # The optimizer's state too, which holds the place in the schedule.
            mindspore.load_param_into_net(
                model.train_network, mindspore.load_checkpoint(str(start.checkpoint))
            )
            # So that each epoch is shuffled as in an unbroken job. MindSpore 2.0 lacks it.
            if hasattr(batches, "set_init_step"):
                batches.set_init_step(start.epoch * plan.epoch_steps)
        recording = TrainLineage(folder, parent=start.checkpoint or self._inputs.checkpoint)
        callbacks = [
            ModelCheckpoint(self._settings.network, str(folder / f"ckpt_{self._rank.rank}"), saving),
            recording,
            *last_callbacks,
        ]
        # A GPU sinks too, but `build` refuses it.
        if plan.sink_mode and plan.device == "Ascend":
            model.build(batches, sink_size=plan.sink_size, epoch=plan.epochs)
        resumed = {"initial_epoch": start.epoch} if start.epoch else {}
        model.train(
            plan.epochs,
            batches,
            callbacks,
            dataset_sink_mode=plan.sink_mode,
            sink_size=plan.sink_size,
            **resumed,
        )
        return recording.recorder

    def _evaluate(self, model: Any, rows: Examples, name: str | None, folder: Path, console: Console) -> None:
        """Evaluates and prints. The test has no name, so that it gives the run's own `metrics.Accuracy`."""
        # Every row counts once: shards would be padded, and sinking cannot take a short last batch.
        batches = self._pipeline(rows, shuffle=False).batch(self._settings.batch_size)
        scores = model.eval(batches, [EvalLineage(folder, name=name)], dataset_sink_mode=False)
        for metric, value in scores.items():
            console.say(f"{(name or 'test').capitalize()} on {len(rows)} rows: {metric} {float(value)}")

    def _export(self, folder: Path, kind: str) -> Path:
        """Exports the network for one transformed image at a time, and returns the file."""
        batches = self._pipeline(self._inputs.data.test, shuffle=False).batch(1)
        images, _ = next(batches.create_tuple_iterator(num_epochs=1))
        path = folder / f"{self._settings.network}.{kind}"
        try:
            mindspore.export(
                self._network.set_train(False), images, file_name=str(path), file_format=kind.upper()
            )
        except (ImportError, RuntimeError, TypeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise LineageError(
                f"MindSpore cannot export {path.name} ({cause}); the checkpoints are kept"
            ) from error
        return path

    def _pipeline(self, rows: Examples, **sampling: int) -> Any:
        source = mindspore.dataset.GeneratorDataset(rows, ["image", "label"], **sampling)
        return source.map(self._recipe.make_transforms(), "image")
