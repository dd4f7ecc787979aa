"""The patches on mindtorch and `mindnlp.core` that record a loop in the style of torch."""

from __future__ import annotations

import functools
import importlib
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mindspore import Tensor
from mindspore.dataset.engine.iterators import Iterator as PipelineIterator

from lineage.integrations.live_weights import parent_of
from lineage.integrations.patching import Hook
from lineage.integrations.saving import after_saving, log_file
from lineage.integrations.torch_style.data import batching_of, describe_data
from lineage.integrations.torch_style.loop import Gradient, LoopRun, Pass, network_of
from lineage.process.ranks import current_rank
from lineage.recording.active import active
from lineage.recording.events import Event, flag, thread
from lineage.recording.faults import Faults
from lineage.recording.run_context import Recording

_MAX_GRADIENTS = 4096


def in_mindtorch(hook: Hook) -> None:
    _Loops(hook).patch("mindtorch")


def in_mindnlp(hook: Hook) -> None:
    if "mindtorch" not in sys.modules:
        _Loops(hook).patch("mindnlp.core")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.run: LoopRun | None = None
        self.is_in_module = self.is_in_gradient = self.is_scaled = False
        self.modules: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        """Those that the script has called from outside any other."""
        self.models_loss: tuple[Any, str | None] = None, None
        """With the class of the loss Module that returned it."""
        self.fetched: list[Pass] = []
        """One for each batch since the last gradient, of the passes that have not ended."""
        self.gradients: list[Gradient] = []
        """Those since the last update."""
        self.has_fetched = True
        """Whether a batch has come since the last update."""


class _Loops:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._here = hook, _ThreadState()
        self._passes: weakref.WeakKeyDictionary[Any, Pass] = weakref.WeakKeyDictionary()
        self._optimizer_classes: set[type] = set()
        hook.on(Event.LOG_STEP, self._user_logs_step)
        hook.on(Event.LOG_EPOCH, self._user_logs_epoch)

    def patch(self, library: str) -> None:
        hook = self._hook

        def module(name: str) -> Any:
            return importlib.import_module(f"{library}.{name}")

        hook.wrap(module("nn").Module, "__call__", self._around_module_call)
        hook.wrap(module("optim").Optimizer, "__init__", self._around_optimizer_init)
        hook.wrap_functions(module("autograd"), {"value_and_grad": self._around_value_and_grad})
        if hasattr(Tensor, "backward"):  # mindnlp 0.4 has none.
            hook.wrap(Tensor, "backward", self._around_backward)
        if scaler := getattr(sys.modules.get(f"{library}.amp"), "GradScaler", None):
            hook.wrap(scaler, "scale", self._around_scale)
        loaders = sys.modules.get(f"{library}.utils.data.dataloader")
        for kind in filter(None, (PipelineIterator, getattr(loaders, "_BaseDataLoaderIter", None))):
            hook.wrap(kind, "__init__", self._around_iterator_init)
            hook.wrap(kind, "__next__", self._around_next)
        saves = hook.part("checkpoints")
        saves.wrap_functions(module("serialization"), {"save": after_saving(saves, "f", log_file)})
        if hasattr(module("serialization"), "save_checkpoint"):
            around = after_saving(saves, "ckpt_file_name", _log_file_with_ckpt_suffix)
            saves.wrap_functions(module("serialization"), {"save_checkpoint": around})

    def _notify_unless_muted(self, listener: Callable[..., Any], *args: Any) -> Any:
        return None if thread.is_muted or thread.is_in_trainer else self._hook.guarded(listener)(*args)

    def _around_module_call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs for every layer at every step, so it does the least that it can."""
        here = self._here
        if here.is_in_module:
            return original(module, *args, **kwargs)
        here.is_in_module = True
        try:
            output = original(module, *args, **kwargs)
        finally:
            here.is_in_module = False
        self._notify_unless_muted(self._note_module_output, module, output)
        return output

    def _note_module_output(self, module: Any, output: Any) -> None:
        """Notes that the script has called a Module, and keeps its output if that is a loss."""
        self._here.modules[module] = None
        if type(module).__name__.endswith("Loss"):
            self._here.models_loss = output, type(module).__name__
        elif isinstance(output, dict) and "loss" in output:
            self._here.models_loss = output["loss"], None

    def _around_value_and_grad(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)

        @functools.wraps(made)
        def differentiate(*inputs: Any, **named: Any) -> Any:
            was_inside, self._here.is_in_gradient = self._here.is_in_gradient, True
            try:
                result = made(*inputs, **named)
            finally:
                self._here.is_in_gradient = was_inside
            self._notify_unless_muted(self._note_gradient, result)
            return result

        # Without `attach_grads` it may be MindSpore's own function, which the compiler must find unchanged.
        return differentiate if made.__module__.startswith(("mindtorch.", "mindnlp.")) else made

    def _around_backward(self, original: Any, loss: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._notify_unless_muted(self._note_gradient, loss)
        return original(loss, *args, **kwargs)

    def _around_scale(self, original: Any, scaler: Any, loss: Any) -> Any:
        scaled = original(scaler, loss)
        self._here.is_scaled = scaled is not loss
        return scaled

    def _note_gradient(self, loss: Any) -> None:
        """Keeps a loss that was differentiated, with its batch, for the update that will follow."""
        here = self._here
        if here.is_in_gradient or len(here.gradients) == _MAX_GRADIENTS:
            return
        while isinstance(loss, (tuple, list)):
            loss = loss[0]
        (models_loss, function), here.models_loss = here.models_loss, (None, None)
        fetched, here.fetched = here.fetched, []
        over, rows = fetched[0] if len(set(fetched)) == 1 else None, None
        if over and len(fetched) == 1:
            over.trained_batches += 1
            rows = self._dataset_and_batching(over)[1].rows_in(over.batches - 1)
        is_known = loss is not None and not (here.is_scaled or loss.shape)
        function = function if loss is models_loss else None
        here.gradients.append(Gradient(loss if is_known else None, models_loss, function, rows, over))

    def _around_iterator_init(self, original: Any, iterator: Any, /, *args: Any, **kwargs: Any) -> None:
        original(iterator, *args, **kwargs)
        self._notify_unless_muted(self._begin_pass, iterator, args[0] if args else None)

    def _begin_pass(self, iterator: Any, loader: Any) -> None:
        found = self._passes[iterator] = Pass(loader)
        if getattr(loader, "persistent_workers", False):
            # It holds the iterator, so we would keep both alive.
            found.described, found.loader = self._dataset_and_batching(found), None
        # Batches so far of a pass that has fed no gradient were only looked at.
        self._here.fetched = [each for each in self._here.fetched if each.trained_batches]

    def _around_next(self, original: Any, iterator: Any) -> Any:
        try:
            batch = original(iterator)
        except StopIteration:
            self._notify_unless_muted(self._end_pass, iterator)
            raise
        self._notify_unless_muted(self._count_batch, iterator)
        return batch

    def _count_batch(self, iterator: Any) -> None:
        if found := self._passes.get(iterator):
            found.batches += 1
            self._here.fetched, self._here.has_fetched = [*self._here.fetched[-2:], found], True
            if len(self._here.fetched) > 1:
                self._here.models_loss = None, None

    def _end_pass(self, iterator: Any) -> None:
        if ended := self._passes.get(iterator):
            self._passes[iterator] = Pass(ended.loader, described=ended.described)
            self._here.fetched = [each for each in self._here.fetched if each is not ended]
            is_repeated = ended.runs and _is_repeated(ended.loader)
            for run in ended.runs:
                run.end_pass(ended, is_whole=ended.trained_batches == ended.batches and not is_repeated)

    def _dataset_and_batching(self, over: Pass) -> Any:
        if not over.described:
            faults = Faults(Path(active.request.base))
            dataset = describe_data(faults, over.loader)
            over.described = dataset, batching_of(faults, over.loader, dataset, current_rank().world_size)
        return over.described

    def _around_optimizer_init(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        if type(optimizer) not in self._optimizer_classes:
            self._optimizer_classes.add(type(optimizer))
            self._hook.wrap(type(optimizer), "step", self._around_optimizer_step)

    def _around_optimizer_step(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = self._notify_unless_muted(self._run_before_update, optimizer)
        with flag("is_muted"):
            result = original(optimizer, *args, **kwargs)
        if run:
            self._notify_unless_muted(self._after_update, run, optimizer)
        return result

    def _run_before_update(self, optimizer: Any) -> LoopRun | None:
        """Returns the optimizer's run, started if need be, and tells it which passes fed this update."""
        if not active.may_write():
            self._here.gradients = []
            return None
        if self._here.fetched and not self._here.gradients:
            self._note_gradient(None)  # By a call that we do not see.
        runs = (each for each in reversed(active.runs) if isinstance(each, LoopRun))
        run = next((each for each in runs if any(one() is optimizer for one in each.optimizers)), None)
        if run is None:
            run = self._join_or_start_run(optimizer)
        elif not (run.activity or run.is_users):
            run.open()
            run.describe()
        run.thread, self._here.run = threading.get_ident(), run
        for gradient in self._here.gradients:
            run.train_on(gradient.over)
        if run.info:
            run.info.see_rates()
        return run

    def _join_or_start_run(self, optimizer: Any) -> LoopRun:
        here = self._here
        network = network_of(optimizer, list(here.modules))
        run, is_on_same_batch = here.run, here.run and here.run.over and not here.has_fetched
        if (
            run
            and (run.activity or run.is_users)
            and (is_on_same_batch or (run.unlogged and not here.gradients))
        ):
            run.add(optimizer, network, here.gradients)
            return run
        run = active.start_run(LoopRun, None if network is None else parent_of(network))
        run.dataset = next(
            (self._dataset_and_batching(each.over)[0] for each in here.gradients if each.over), None
        )
        run.add(optimizer, network, here.gradients)
        active.announce(run)
        return run

    def _after_update(self, run: LoopRun, optimizer: Any) -> None:
        here = self._here
        gradients, here.gradients, here.has_fetched, here.is_scaled = here.gradients, [], False, False
        run.updated(optimizer, gradients)

    def _run_recorded_in(self, recording: Recording) -> LoopRun | None:
        run = self._here.run
        return run if run and run.recording.folder == recording.folder else None

    def _user_logs_step(self, recording: Recording, loss: Any, rows: int | None) -> bool:
        """Gives the user's loss to a step that we have counted. Returns whether the step is ours to count."""
        if (run := self._run_recorded_in(recording)) and "step" in run.unlogged:
            run.unlogged.remove("step")
            recording.log_step(loss, 0, 0)
            return True
        return bool(run and self._here.gradients)  # Its update is yet to come.

    def _user_logs_epoch(self, recording: Recording, loss: Any) -> bool:
        """Leaves the epochs to the user from now on. Returns whether we have counted this one."""
        if not (run := self._run_recorded_in(recording)):
            return False
        run.user_counts_epochs, was_counted = True, "epoch" in run.unlogged
        run.unlogged.discard("epoch")
        if was_counted and loss is not None:
            recording.log_step(loss, 0, 0)
        return was_counted


def _is_repeated(loader: Any) -> bool:
    """Returns whether a MindSpore pipeline may hold its data more than once."""
    is_repeat = type(loader).__name__ == "RepeatDataset" and loader.count != 1
    children = getattr(loader, "children", ())
    return is_repeat or type(loader).__name__ == "ConcatDataset" or any(map(_is_repeated, children))


def _log_file_with_ckpt_suffix(saved: Any, path: str) -> None:
    log_file(saved, path if path.endswith(".ckpt") else f"{path}.ckpt")
