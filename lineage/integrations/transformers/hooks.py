"""The patches that give each Trainer our callback, and tell that what its events do not."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from lineage.integrations.live_weights import loaded_checkpoint
from lineage.integrations.patching import Hook
from lineage.integrations.saving import NetworkRun, log_folder, run_of
from lineage.integrations.torch_style.modules import inner_optimizer
from lineage.integrations.transformers.callback import TrainerCallback, TrainerLineage
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import flag, thread
from lineage.recording.folders import writer_of
from lineage.recording.run_context import Recording


def in_mindnlp(hook: Hook) -> None:
    """Patches the Trainer of transformers, which mindnlp 0.5 runs itself."""
    if module := sys.modules.get("transformers.trainer"):
        _patch_trainer(hook, module.Trainer)


def in_mindnlp_engine(hook: Hook) -> None:
    """Patches mindnlp 0.4's own Trainer."""
    _patch_trainer(hook, sys.modules["mindnlp.engine.trainer.base"].Trainer)


def in_mindone(hook: Hook) -> None:
    _patch_trainer(hook, sys.modules["mindone.transformers.trainer"].Trainer)


def _patch_trainer(hook: Hook, kind: type) -> None:
    patches = {
        "train": _around_train,
        "evaluate": _around_evaluate,
        "predict": _around_evaluate,
        "save_model": _around_save_model,
    }
    for name, around in patches.items():
        if hasattr(kind, name):  # mindone's does not evaluate.
            hook.wrap(kind, name, functools.partial(around, hook))


def _ensure_callback(hook: Hook, trainer: Any) -> TrainerCallback:
    """Returns the user's, or ours. That goes first, so a step is counted when another callback saves."""
    callbacks = trainer.callback_handler.callbacks
    if any(isinstance(each, TrainerLineage) for each in callbacks):
        callbacks[:] = [each for each in callbacks if not isinstance(each, _AddedCallback)]
    elif not any(isinstance(each, _AddedCallback) for each in callbacks):
        callbacks.insert(0, _AddedCallback(hook))
    return next(each for each in callbacks if isinstance(each, TrainerCallback))


def _around_train(hook: Hook, original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    callback = hook.guarded(_ensure_callback)(hook, trainer)
    try:
        with flag("is_in_trainer"):
            return original(trainer, *args, **kwargs)
    except BaseException as error:
        if callback:
            hook.guarded(callback.end)(error)
        raise


def _around_evaluate(hook: Hook, original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    hook.guarded(_ensure_callback)(hook, trainer)
    with flag("is_in_trainer"):
        return original(trainer, *args, **kwargs)


def _around_save_model(hook: Hook, original: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
    is_users_call = not (thread.is_muted or kwargs.get("_internal_call"))  # `on_save` follows any other.
    with flag("is_muted"):
        original(trainer, *args, **kwargs)
    if is_users_call:
        folder = next(iter(args), kwargs.get("output_dir")) or trainer.args.output_dir
        hook.guarded(log_folder)(trainer.model, folder)


class _AddedCallback(TrainerCallback):
    def __init__(self, hook: Hook) -> None:
        super().__init__()
        self._hook = hook
        self._optimizer: Callable[[], Any] = lambda: None
        self._has_failed = False

    def end(self, error: BaseException | None, outcome: Any = None) -> None:
        self._has_failed = bool(error) if self._training else self._has_failed
        super().end(error, outcome)

    def _run_to_train(self, trainer: Any, parent: Callable[[], str | None]) -> NetworkRun | None:
        return self._hook.guarded(self._continued_or_new_run)(trainer, parent) if active.may_write() else None

    def _continued_or_new_run(self, trainer: Any, parent: Callable[[], str | None]) -> NetworkRun:
        last, optimizer = self.run, inner_optimizer(trainer.optimizer)
        is_resumed, is_same = trainer.state.global_step > 0, self._optimizer() is optimizer
        has_trained, self._optimizer = isinstance(self._optimizer, weakref.ref), weakref.ref(optimizer)
        if active.block:
            return NetworkRun(active.block, is_users=True)
        if isinstance(last, NetworkRun) and not (last.is_joined or last.is_users):
            is_baseline = not (has_trained or last.networks or is_resumed)
            if is_baseline or (self._has_failed if is_resumed else is_same):
                return last
        return NetworkRun(active.new_recording(parent()))

    def _run_to_evaluate(self, trainer: Any) -> ActiveRun | None:
        return self._hook.guarded(self._find_run_to_evaluate)(trainer) if active.may_write() else None

    def _find_run_to_evaluate(self, trainer: Any) -> ActiveRun:
        if run := (self._training and self.run) or run_of(trainer.model) or self.run:
            return run
        if active.block:
            return NetworkRun(active.block, is_users=True)
        # With data to train on, it is the baseline of the coming training.
        loaded = loaded_checkpoint(trainer.model) if trainer.train_dataset is None else None
        folder = loaded and writer_of(loaded, active.request.base)
        run = NetworkRun(Recording(folder) if folder else active.new_recording(), is_joined=bool(folder))
        active.runs.append(run)
        return run
