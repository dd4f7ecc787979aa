"""Records MindFormers' PyNative Trainer through its callbacks. It follows the source of MindFormers 2.1."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from lineage.integrations.live_weights import parent_of
from lineage.integrations.mindspore.describe.training import CellInfo
from lineage.integrations.patching import Hook
from lineage.integrations.saving import NetworkRun
from lineage.recording.active import active
from lineage.recording.events import flag
from lineage.recording.model_info import ModelInfo
from lineage.recording.run_context import Kind


def install(hook: Hook) -> None:
    def train(original: Any, trainer: Any) -> Any:
        callbacks, callback = trainer.callback_handler.callbacks, hook.guarded(_start_run)(hook, trainer)
        if callback is None:
            return original(trainer)
        callbacks.insert(0, callback)
        try:
            with flag("is_in_trainer"):
                result = original(trainer)
        except BaseException as error:
            hook.guarded(callback.run.close)(error)
            raise
        finally:
            callbacks.remove(callback)
        hook.guarded(callback.run.close)()
        return result

    # By then, and not yet in `train`, the checkpoint has been loaded.
    hook.wrap(sys.modules["mindformers.pynative.trainer.trainer"].Trainer, "_inner_train_loop", train)


def _start_run(hook: Hook, trainer: Any) -> _Callback | None:
    if not active.may_write():
        return None
    # Reading a tensor that is spread over devices may be a collective, which the other ranks would not join.
    network, is_alone = trainer.model[0], trainer.world_size == 1
    parent = parent_of(network) if is_alone else None
    run = active.add(NetworkRun(active.block or active.new_recording(parent), is_users=bool(active.block)))
    recording, batch_size = run.recording, trainer.global_batch_size
    run.activity = recording.start(Kind.TRAINING)
    if parent:
        recording.log_parent(parent)
    facts = {"device_num": trainer.world_size, "global_batch_size": batch_size, "execution_mode": "pynative"}
    info = ModelInfo()
    if is_alone:
        run.networks.add(network)
        info = CellInfo(recording.faults, network, trainer.optimizer, None, trainer.train_dataset)
        facts["batch_size"] = batch_size
    else:
        facts.update(network=type(network).__name__, optimizer=type(trainer.optimizer).__name__)
        info.knows_loss = not (trainer.parallel_dims and trainer.parallel_dims.pp_enabled)
    if trainer.dynamic_batch_enabled:
        facts.update(batch_size=None, global_batch_size=None)
    info.facts = {**info.facts, **facts}
    recording.describe(info)
    recording.log_params({"config": trainer.config})
    active.announce(run)
    return _Callback(hook, run, trainer)


class _Callback:
    def __init__(self, hook: Hook, run: NetworkRun, trainer: Any) -> None:
        self.run, self._trainer = run, trainer
        self._skipped = trainer.state.skipped_steps
        self.on_step_end = hook.guarded(self._end_step)

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None

    def _end_step(self, config: Any, state: Any, *, loss: Any, **_: Any) -> None:
        """Logs the step unless it was skipped, and the epoch if this step ends a pass over the data."""
        trainer, recording = self._trainer, self.run.recording
        if state.skipped_steps == self._skipped:
            recording.log_step(loss, trainer.global_batch_size if trainer.world_size == 1 else None)
        self._skipped = state.skipped_steps
        # Its own `on_epoch_end` compares steps with batches, so under accumulation it comes too seldom.
        batches = state.global_step * trainer.num_accumulation_steps
        is_pass_known = trainer.train_dataset is not None and not trainer.dynamic_batch_enabled
        if is_pass_known and batches % state.epoch_step < trainer.num_accumulation_steps:
            recording.log_epoch()
