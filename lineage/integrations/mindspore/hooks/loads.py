"""The checkpoints that a script has loaded, and into which cells: a run's parent and its other inputs."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lineage.disk import Stamp
from lineage.integrations.live_weights import loaded_checkpoint
from lineage.integrations.mindspore.describe.networks import is_optimizer
from lineage.integrations.mindspore.hooks.networks import parameter_ids
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.provenance.checkpoint_files import version_of
from lineage.provenance.model_folders import model_of, weight_files
from lineage.recording.active import ActiveRun

_MAX_LOADS = 256
_HELPER = "helper network"


@dataclass(eq=False)
class Load:
    path: str
    """A file, or a model's folder."""
    version: Stamp | None
    writer: DetectedRun | None
    tensors: weakref.WeakValueDictionary[int, Any] = field(default_factory=weakref.WeakValueDictionary)
    into: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)
    was_tried: bool = False
    """Whether it went into a network, which may be gone by now, or was meant to and did not fit."""
    is_claimed: bool = False
    helps: DetectedRun | None = None
    """The run that has it as the input of a network which it does not train."""

    @property
    def is_unchanged(self) -> bool:
        return self.version is not None and version_of(self.path) == self.version


class Loads:
    def __init__(self, trainings: Trainings) -> None:
        self.all: list[Load] = []
        """The one that last went into a network is last."""
        self.writers: dict[str, DetectedRun] = {}
        """The runs of this process, by the real paths of their checkpoints."""
        self.filled: weakref.WeakSet[Any] = weakref.WeakSet()
        """The networks that were given weights, be it from memory."""
        self._trainings = trainings

    def add(self, path: str, tensors: Mapping[str, Any]) -> Load:
        """Notes that a file was read. A shard stands for its folder."""
        path = model_of(path)
        load = Load(path, version_of(path), self.writers.get(os.path.realpath(path)))
        load.tensors.update({id(each): each for each in tensors.values() if hasattr(each, "shape")})
        self.all = [*self.all[-_MAX_LOADS:], load]
        return load

    def holding(self, tensors: Iterable[Any]) -> list[Load]:
        """Returns the loads that gave any of these very objects."""
        ids = set(map(id, tensors))
        return [each for each in self.all if not ids.isdisjoint(each.tensors)]

    def given(self, network: Any, tensors: Mapping[str, Any], missed: Sequence[str]) -> None:
        """Notes that a network was given tensors. Copies of a file's are recognised by their values."""
        self.filled.add(network)
        loads = self.holding(tensors.values())
        for load in loads:
            load.was_tried = True
        if len(missed) < len(list(network.get_parameters())):
            path = None if loads or is_optimizer(network) else loaded_checkpoint(network)
            self.went_into(network, [self.add(path, {})] if path else loads)

    def went_into(self, network: Any, loads: list[Load]) -> None:
        """Notes that files were loaded into a network. All weight files of a folder are one checkpoint."""
        paths = {each.path for each in loads}
        for each in self.all if loads else ():
            each.into.discard(network)
            each.was_tried |= each in loads
        if len(paths) > 1 and set(weight_files(folder := os.path.commonpath(list(paths)))) == paths:
            loads = [self.add(folder, {})]
        for load in loads:
            load.into.add(network)
            load.was_tried = True
        self.all = [*(each for each in self.all if each not in loads), *loads]

    def last_into(self, network: Any) -> Load | None:
        own = parameter_ids([network])
        return next((each for each in reversed(self.all) if own & parameter_ids(each.into)), None)

    def parent_of(self, trained: Sequence[Any], training: DetectedRun | None = None) -> str | None:
        """Returns the checkpoint that was last loaded into the weights of these networks and optimizers."""
        weights = parameter_ids(trained)
        for load in reversed(self.all):
            networks = [
                each for each in load.into if not is_optimizer(each) and parameter_ids([each]) & weights
            ]
            # Weights that an earlier training has changed since are no longer the file's.
            earlier = (each for each in self._trainings.all if each is not training and each.has_trained)
            is_stale = networks and load.is_claimed and any(each.holds(networks[0]) for each in earlier)
            if networks and load.is_unchanged and not is_stale:
                return load.path
        return None

    def give_inputs(self, training: ActiveRun) -> None:
        """Logs each file that a new run has loaded, but for its parent, with the role that it has there."""
        if training.is_joined or not isinstance(training, DetectedRun):
            return
        parent = self.parent_of([*training.networks, *training.optimizers], training)
        running = parameter_ids([*self._trainings.recent_cells(), *training.used])
        for load in self.all:
            if load.path != parent and (role := _input_role(load, training, running)) and load.is_unchanged:
                training.recording.log_input(load.path, role)
                load.helps = training if role == _HELPER else None
            load.is_claimed = True

    def correct_helpers(self, training: DetectedRun) -> None:
        """Changes the role of each helper's file whose network the run has now begun to train."""
        for load in self.all:
            if load.helps is training and all(map(training.holds, load.into)) and load.is_unchanged:
                role, load.helps = "optimizer" if any(map(is_optimizer, load.into)) else "loaded", None
                training.recording.log_input(load.path, role, instead_of=_HELPER)


def _input_role(load: Load, training: DetectedRun, running: set[int]) -> str | None:
    """Returns what a loaded checkpoint is to the training, or None if it is no input of it."""
    cells = list(load.into)
    if any(is_optimizer(each) and each in training.optimizers for each in cells):
        return "optimizer"
    if any(not training.holds(each) and parameter_ids([each]) & running for each in cells):
        return _HELPER
    is_for_it = any(map(training.holds, cells)) or not (load.was_tried or cells)
    return "loaded" if is_for_it and not load.is_claimed else None
