"""Checkpoints that MindSpore does not write: by `save_pretrained`, safetensors, or a torch-style `save`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from lineage.integrations.live_weights import found_in, parameters_of, parts_of
from lineage.integrations.patching import Hook
from lineage.provenance.model_folders import members_of
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import Event, emit, flag, thread


class NetworkRun(ActiveRun):
    """The run of a Trainer or a torch-style loop, whose networks may be Cells or Modules."""

    def holds(self, network: Any) -> bool:
        """Returns whether its networks have any of this one's parameters."""
        return _shares_parameters(self, network)


def run_of(network: Any) -> ActiveRun | None:
    """Returns the last run of any integration that trained this network, or a part of it."""
    return next((run for run in reversed(active.runs) if _shares_parameters(run, network)), None)


def install(hook: Hook) -> None:
    watched: set[type] = set()
    around = after_saving(hook, "save_directory", log_folder)

    def watch_classes(run: ActiveRun) -> None:
        """The classes are taken from the networks, since each library has its own."""
        parts = (part for network in list(run.networks) for part in parts_of(network))
        # A script may give the Trainer the model inside a PeftModel, and save the PeftModel.
        modules = (its for name, its in list(sys.modules.items()) if name.endswith("peft.peft_model"))
        kinds = {*map(type, parts), *(vars(each).get("PeftModel", object) for each in modules)}
        for kind in {kind for each in kinds for kind in each.__mro__} - watched:
            watched.add(kind)
            if "save_pretrained" in vars(kind):
                hook.wrap(kind, "save_pretrained", around)

    hook.on(Event.RUN_STARTED, watch_classes)
    if module := sys.modules.get("safetensors.numpy"):  # MindSpore 2.0 does not bring it.
        hook.wrap_functions(module, {"save_file": after_saving(hook, "filename", log_file)})


def after_saving(hook: Hook, argument: str, log: Callable[[Any, str], None]) -> Callable[..., Any]:
    """Returns the patch for a call that takes what is saved, and then a path that it names `argument`."""
    log = hook.guarded(log)

    def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        # MindSpore's own saves go through safetensors too, under a temporary name.
        if thread.is_muted or sys._getframe(2).f_globals.get("__name__", "").startswith("mindspore."):
            return original(*args, **kwargs)
        with flag("is_muted"):
            result = original(*args, **kwargs)
        path = args[1] if len(args) > 1 else kwargs.get(argument)
        if isinstance(path, (str, os.PathLike)):
            log(args[0] if args else None, os.path.abspath(path))
        return result

    return around


def log_folder(network: Any, folder: str) -> None:
    """Records a folder that the network was saved to."""
    if (run := run_of(network)) and members_of(folder):
        emit(Event.FLUSH)
        run.recording.log_checkpoint(folder, is_here=False)


def log_file(_: Any, path: str) -> None:
    """Records a file if it holds weights that a run has trained. Any other is one of its artifacts."""
    for run in reversed(active.runs):
        for network in list(run.networks):
            trained = {name: each for name, each in parameters_of(network).items() if each.requires_grad}
            if any(found := found_in(path, trained)):
                emit(Event.FLUSH)
                run.recording.log_checkpoint(path, is_here=all(found))
                return


def _shares_parameters(run: ActiveRun, network: Any) -> bool:
    held = {id(each) for own in list(run.networks) for each in parameters_of(own).values()}
    return bool(held) and not held.isdisjoint(map(id, parameters_of(network).values()))
