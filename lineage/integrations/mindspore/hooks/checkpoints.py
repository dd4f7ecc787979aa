"""The hooks on saving, loading and exporting: checkpoints, the parent, other inputs and shipped files."""

from __future__ import annotations

import contextlib
import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mindspore.train import serialization

from lineage.integrations.mindspore.describe.networks import is_optimizer
from lineage.integrations.mindspore.hooks.networks import parameter_ids
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.patching import Hook
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import Event, flag, thread
from lineage.recording.folders import writer_of
from lineage.recording.run_context import Recording

_MAX_LOADS = 32


@dataclass(eq=False)
class _Load:
    path: str
    version: tuple[int, int]
    writer: DetectedRun | None
    tensors: weakref.WeakValueDictionary[int, Any]
    into: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)
    was_tried: bool = False
    """Whether it went into a network, which may be gone by now, or was meant to and did not fit."""
    is_claimed: bool = False


class Files:
    def __init__(self, hook: Hook, trainings: Trainings) -> None:
        self._trainings = trainings
        self._loads: list[_Load] = []
        self._writers: dict[str, DetectedRun] = {}
        self._given_weights: weakref.WeakSet[Any] = weakref.WeakSet()
        """The networks that `load_param_into_net` has filled, be it from memory."""
        self._hook = hook
        trainings.find_parent = hook.guarded(self._parent_path)
        hook.on(Event.RUN_STARTED, self._give_inputs)
        with hook.installing():
            pairs = {
                "save_checkpoint": (self._flush, self._saved),
                "load_checkpoint": (self._flush, self._loaded),
                "load_param_into_net": (self._filling, self._filled),
                "export": (self._flush, self._exported),
            }
            hook.wrap_functions(serialization, {name: self._around(*pair) for name, pair in pairs.items()})

    def _around(self, before: Callable[..., Any], after: Callable[..., None]) -> Callable[..., Any]:
        before, after = self._hook.guarded(before), self._hook.guarded(after)

        def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = None
            with contextlib.suppress(TypeError):  # MindSpore says what is wrong with the call.
                given = (
                    None if thread.is_muted else inspect.signature(original).bind(*args, **kwargs).arguments
                )
            if given is None:
                return original(*args, **kwargs)
            before(given)
            with flag("is_muted") if original.__name__ == "export" else contextlib.nullcontext():
                result = original(*args, **kwargs)
            after(given, result)
            return result

        return around

    def _flush(self, given: dict[str, Any]) -> None:
        self._trainings.flush()

    def _saved(self, given: dict[str, Any], _: Any) -> None:
        path, ending = os.path.abspath(given["ckpt_file_name"]), given.get("format", "ckpt")
        path = (
            path
            if path.endswith(f".{ending}") or (os.path.isfile(path) and path.endswith(ending))
            else f"{path}.{ending}"
        )
        saved = given["save_obj"]
        training = self._owner_of(saved, join=False)
        self._writers.pop(os.path.realpath(path), None)
        if training and training.has_trained:
            self._writers[os.path.realpath(path)] = training
            is_here = bool(given.get("async_save")) or self._is_of_last_step(saved, training)
            training.recording.log_checkpoint(path, is_here=is_here)

    def _is_of_last_step(self, saved: Any, training: DetectedRun) -> bool:
        """False for a copy, since the best weights are often saved at the end."""

        if training.is_in_model:  # As our callbacks have it, also for `ModelCheckpoint`'s `saved_network`.
            return True
        if hasattr(saved, "get_parameters"):
            return is_optimizer(saved) or training.holds(saved)
        tensors = saved.values() if isinstance(saved, dict) else saved
        ids = {id(each.get("data") if isinstance(each, dict) else each) for each in tensors}
        return not ids.isdisjoint(parameter_ids(training.optimizers))

    def _loaded(self, given: dict[str, Any], tensors: dict[str, Any]) -> None:
        path, ending = os.path.abspath(given["ckpt_file_name"]), given.get("format", "ckpt")
        path = path if os.path.isfile(path) else f"{path}.{ending}"
        if version := _version(path):
            held = weakref.WeakValueDictionary(
                {id(each): each for each in tensors.values() if hasattr(each, "shape")}
            )
            load = _Load(path, version, self._writers.get(os.path.realpath(path)), held)
            self._loads = [*self._loads[-_MAX_LOADS:], load]
            if given.get("net") is not None:
                self._note_filled(load, given["net"])

    def _filling(self, given: dict[str, Any]) -> None:
        self._trainings.flush()
        self._trainings.weight_loads += 1

    def _filled(self, given: dict[str, Any], result: Any) -> None:
        network, ids = given["net"], set(map(id, given["parameter_dict"].values()))
        self._given_weights.add(network)
        missed = result[0] if isinstance(result, tuple) else result
        for load in reversed(self._loads):
            if not ids.isdisjoint(load.tensors):
                load.was_tried = True
                if len(missed) < len(list(network.get_parameters())):
                    self._note_filled(load, network)
                break

    def _note_filled(self, load: _Load, network: Any) -> None:
        for each in self._loads:
            each.into.discard(network)
        load.into.add(network)
        load.was_tried = True
        self._loads = [*(each for each in self._loads if each is not load), load]

    def _parent_of(self, trained: Sequence[Any], training: DetectedRun | None = None) -> _Load | None:
        """Returns the checkpoint that was last loaded into the weights of these networks and optimizers."""
        loads = (each for each in reversed(self._loads) if _version(each.path) == each.version)
        weights = parameter_ids(trained)
        for load in loads:
            networks = [
                each for each in load.into if not is_optimizer(each) and parameter_ids([each]) & weights
            ]
            # Weights that an earlier training has changed since are no longer the file's.
            earlier = (each for each in self._trainings.all if each is not training and each.has_trained)
            if networks and not (load.is_claimed and any(each.holds(networks[0]) for each in earlier)):
                return load
        return None

    def _parent_path(self, trained: Sequence[Any]) -> str | None:
        parent = self._parent_of(trained)
        return parent.path if parent else None

    def _give_inputs(self, training: ActiveRun) -> None:
        if training.is_joined or not isinstance(training, DetectedRun):
            return
        parent = self._parent_of([*training.networks, *training.optimizers], training)
        used = self._trainings.recent_cells()

        running = parameter_ids([*used, *training.used])
        for load in self._loads:
            cells = list(load.into)
            if (
                load is not parent
                and _version(load.path) == load.version
                and (not parent or load.path != parent.path)
            ):
                if any(is_optimizer(each) and each in training.optimizers for each in cells):
                    training.recording.log_input(load.path, "optimizer")
                elif any(not training.holds(each) and parameter_ids([each]) & running for each in cells):
                    training.recording.log_input(load.path, "helper network")
                elif not (load.is_claimed or load.was_tried or cells) or (
                    not load.is_claimed and any(map(training.holds, cells))
                ):
                    training.recording.log_input(load.path, "loaded")
            load.is_claimed = True

    def _exported(self, given: dict[str, Any], *_: Any) -> None:
        path, ending = os.path.abspath(given["file_name"]), f".{given['file_format'].lower()}"
        stem = path.removesuffix(ending)
        # Past 1 GB, a MindIR is a graph with a folder of tensors beside it.
        parts = (
            [stem + ending]
            if os.path.isfile(stem + ending)
            else [f"{stem}_graph{ending}", f"{stem}_variables"]
        )
        if training := self._owner_of(given["net"], join=True):
            for each in filter(os.path.exists, parts):
                training.recording.log_artifact(each)
            if training.is_joined and not training.activity:
                active.announce(training)

    def _owner_of(self, saved: Any, *, join: bool) -> DetectedRun | None:
        trainings = self._trainings
        if not hasattr(saved, "get_parameters"):
            return trainings.current
        if is_optimizer(saved):
            return trainings.training_of([saved])
        training = self.training_behind(saved, join=join)
        if training and self._is_foreign(saved, training):
            call = "log_artifact(path)" if join else "log_checkpoint(path)"
            active.hint("a file of a network that no run trained was left out", call)
            return None
        return training

    def _is_foreign(self, network: Any, training: DetectedRun) -> bool:
        """Whether it was made after the last step and got no weights of this run, as the next fold's is."""
        if training.is_joined or training.is_in_model or not training.has_trained or training.holds(network):
            return False

        own = parameter_ids([network])
        load = next((each for each in reversed(self._loads) if own & parameter_ids(each.into)), None)
        got_ours = load.writer is training if load else not own.isdisjoint(parameter_ids(self._given_weights))
        return network.create_time > training.stepped_at * 1e9 and not got_ours

    def training_behind(self, network: Any, *, join: bool = True) -> DetectedRun | None:
        """The training that made a network's weights. With `join`, it may be another process's."""

        trainings = self._trainings
        own = parameter_ids([network]) if network is not None else set()
        trained = trainings.holder_of(network) if own else None
        loads = (each for each in reversed(self._loads) if not own or own & parameter_ids(each.into))
        load = next(loads, None)
        if load and not (load.is_claimed and (trained or not own)) and not (trained and load.writer is None):
            if load.writer is None and join and _version(load.path) == load.version:
                load.writer = self._joined(load.path)
            if load.writer and (join or not load.writer.is_joined):
                return load.writer
        current = trainings.current
        return trained or (current if current and not current.is_joined else None)

    def _joined(self, path: str) -> DetectedRun | None:

        trainings = self._trainings
        folder = writer_of(path, active.request.base) if active.may_write() else None
        if folder is None:
            return None
        known = next((each for each in trainings.all if str(each.recording.folder) == folder), None)
        if known is None:
            active.runs.append(known := DetectedRun(Recording(folder), is_joined=True))
        return known

    @property
    def last_loaded(self) -> str | None:
        return self._loads[-1].path if self._loads else None


def _version(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
