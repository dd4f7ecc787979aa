"""The one training path: build, train, checkpoint and evaluate."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mindspore
import mindspore.dataset
from mindspore.train import CheckpointConfig, ModelCheckpoint

from lineage import EvalLineage, TrainLineage
from lineage.staging import ResultUploader, UploadEachEpoch, current_rank
from trainer.console import Console
from trainer.examples import Examples, shown
from trainer.inputs import Inputs
from trainer.networks import recipe_of
from trainer.plan import make_plan
from trainer.pretrained import load_weights
from trainer.reporting import EpochReport
from trainer.settings import Settings


class Training:
    """Making one refuses what cannot be trained, and writes nothing."""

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

    def run(self, folder: Path, uploader: ResultUploader, console: Console) -> None:
        self._announce(console)
        model = self._recipe.make_model(self._network, self._plan)
        self._train(model, folder, [EpochReport(self._plan, console), UploadEachEpoch(uploader)])
        for name, value in self._evaluate(model, folder).items():
            console.say(f"Test on {len(self._inputs.data.test)} rows: {name} {float(value)}")

    def _announce(self, console: Console) -> None:
        plan, rows = self._plan, self._inputs.data.train
        where = plan.device if plan.devices == 1 else f"{plan.devices} {plan.device} devices"
        sinking = "with" if plan.sink_mode else "without"
        console.say(f"Training {type(self._network).__name__} on {where}, {sinking} data sinking")
        console.say(f"Data: {len(rows)} rows in {shown(rows.dataset_dir)}")
        if self._inputs.checkpoint:
            console.say(f"Starting from {shown(self._inputs.checkpoint)}")

    def _train(self, model: Any, folder: Path, last_callbacks: list[Any]) -> None:
        plan, rows = self._plan, self._inputs.data.train
        shard = {"num_shards": plan.devices, "shard_id": self._rank.rank} if plan.devices > 1 else {}
        batches = self._pipeline(rows, shuffle=True, **shard).batch(
            self._settings.batch_size, drop_remainder=True
        )
        saving = CheckpointConfig(
            save_checkpoint_steps=self._settings.save_checkpoint_steps or plan.epoch_steps,
            keep_checkpoint_max=self._settings.keep_checkpoint_max,
        )
        callbacks = [
            ModelCheckpoint(self._settings.network, str(folder / f"ckpt_{self._rank.rank}"), saving),
            TrainLineage(folder, parent=self._inputs.checkpoint),
            *last_callbacks,
        ]
        # A GPU sinks too, but `build` refuses it.
        if plan.sink_mode and plan.device == "Ascend":
            model.build(batches, sink_size=plan.sink_size, epoch=plan.epochs)
        model.train(
            plan.epochs, batches, callbacks, dataset_sink_mode=plan.sink_mode, sink_size=plan.sink_size
        )

    def _evaluate(self, model: Any, folder: Path) -> Any:
        # Every row counts once: shards would be padded, and sinking cannot take a short last batch.
        rows = self._inputs.data.test
        batches = self._pipeline(rows, shuffle=False).batch(self._settings.batch_size)
        return model.eval(batches, [EvalLineage(folder)], dataset_sink_mode=False)

    def _pipeline(self, rows: Examples, **sampling: int) -> Any:
        source = mindspore.dataset.GeneratorDataset(rows, ["image", "label"], **sampling)
        return source.map(self._recipe.make_transforms(), "image")
