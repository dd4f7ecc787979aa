"""Tells a network that no training has touched from one that follows a training, as an average does."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from typing import Any

from mindspore import nn

from lineage.integrations.mindspore.describe.layers import RUNNING_STATISTICS
from lineage.integrations.mindspore.describe.networks import cells_in, is_optimizer, own_parameters
from lineage.integrations.mindspore.hooks.networks import parameter_ids
from lineage.integrations.mindspore.hooks.trainings import DetectedRun
from lineage.integrations.patching import Hook
from lineage.recording.active import ActiveRun
from lineage.recording.events import Event
from lineage.values import host_array

_MAX_VALUES = 1 << 16
_MAX_CELLS = 2000


class Layers:
    """Stands for the network, alive or not, whose parameters a script saves as a dict or a list."""

    def __init__(self, parameters: list[Any], cells: list[Any], create_time: int) -> None:
        self.parameters, self.cells, self.create_time = parameters, cells, create_time

    def get_parameters(self) -> list[Any]:
        return self.parameters

    def parameters_and_names(self) -> Iterable[tuple[int, Any]]:
        return enumerate(self.parameters)


class Bystanders:
    """Notes, as a training starts, one small tensor of each layer that it does not hold."""

    def __init__(self, hook: Hook) -> None:
        self._cells: weakref.WeakSet[Any] = weakref.WeakSet()
        self._parameters: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()
        """By their ids, and the times at which their cells were made."""
        self._before: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()
        self._optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._note = hook.guarded(self._remember_cell_and_parameter)
        hook.wrap(nn.Cell, "insert_param_to_cell", self._around_insert_param)
        hook.on(Event.RUN_STARTED, self._fingerprint_untrained_layers)

    def _around_insert_param(self, original: Any, cell: Any, /, *args: Any, **kwargs: Any) -> None:
        original(cell, *args, **kwargs)
        self._note(cell, *args, **kwargs)

    def _remember_cell_and_parameter(
        self, cell: Any, param_name: str, param: Any, *_: Any, **__: Any
    ) -> None:
        if is_optimizer(cell):
            self._optimizers.add(cell)
        elif param is not None:
            self._cells.add(cell)
            self._parameters[id(param), cell.create_time] = param

    def _fingerprint_untrained_layers(self, run: ActiveRun) -> None:
        if isinstance(run, DetectedRun) and run.has_trained:
            held = parameter_ids([*run.networks, *run.optimizers])
            layers = [
                each for each in list(self._cells) if held.isdisjoint(map(id, own_parameters(each).values()))
            ]
            self._before = weakref.WeakKeyDictionary(
                {each: _weight_fingerprint(each) for each in layers[:_MAX_CELLS]}
            )

    def layers_with(self, tensors: Iterable[Any]) -> Layers | None:
        """Returns None if no tensor is a cell's own parameter, as with copies."""
        ids = set(map(id, tensors))
        own = {key: each for key, each in list(self._parameters.items()) if key[0] in ids}
        cells = [each for each in list(self._cells) if ids & set(map(id, own_parameters(each).values()))]
        return Layers(list(own.values()), cells, min(time for _, time in own)) if own else None

    def is_about_to_train(self, network: Any, last: DetectedRun) -> bool:
        """Returns whether an optimizer for it has been made since the last step of another training."""
        new = (each for each in list(self._optimizers) if each.create_time > last.stepped_at * 1e9)
        updated = parameter_ids(each for each in new if hasattr(each, "parameters"))
        return last.has_trained and not (last.holds(network) or updated.isdisjoint(parameter_ids([network])))

    def is_unchanged(self, network: Any) -> bool:
        """Returns whether it is known to have the weights that it had as the last training started."""
        layers = network.cells if isinstance(network, Layers) else cells_in(network)
        marks = [(mark, each) for each in layers if (mark := self._before.get(each)) is not None]
        return bool(marks) and all(mark == _weight_fingerprint(each) for mark, each in marks)


def _weight_fingerprint(layer: Any) -> int | None:
    """Returns a hash of its smallest weight, 0 if that waits for its initializer, and None if it is large."""
    weights = [
        each for name, each in own_parameters(layer).items() if not name.startswith(RUNNING_STATISTICS)
    ]
    smallest = min(weights, key=lambda each: math.prod(each.shape), default=None)
    if smallest is None or math.prod(smallest.shape) > _MAX_VALUES:
        return None
    return 0 if smallest.has_init else hash(host_array(smallest).tobytes())
