"""The networks and the loss function behind an optimizer, found among the cells that a step uses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from lineage.integrations.mindspore.describe.networks import (
    cells_in,
    children_of,
    class_name,
    is_loss,
    is_optimizer,
    unwrap,
)
from lineage.integrations.mindspore.describe.training import CellInfo
from lineage.recording.model_info import ModelInfo
from lineage.run import ParameterGroup

Named = Sequence[tuple[str, Any]]


def parameter_ids(cells: Iterable[Any]) -> set[int]:
    """Returns the ids of the parameters that networks hold, or that optimizers update."""
    return {
        id(each)
        for cell in cells
        for each in (cell.parameters if is_optimizer(cell) else cell.get_parameters())
    }


def networks_of(optimizer: Any, cells: Named) -> dict[str, Any]:
    """Returns the largest cells that hold what it updates, unwrapped, by the script's names."""
    updated, waiting, found = parameter_ids([optimizer]), list(cells), {}
    for _, cell in waiting:
        if not is_optimizer(cell) and not updated.isdisjoint(parameter_ids([cell])):
            parts = unwrap(cell, (optimizer,))
            if parts.name:
                found[id(parts.network)] = parts.network
            else:
                waiting += children_of(parts.network).items()
    networks: dict[str, Any] = {}
    for network in _drop_weight_sharing_cells(_outermost_cells(found.values())):
        names = (name for name, cell in waiting if cell is network and name and not name.isdigit())
        add_named(networks, next(names, class_name(network)), network)
    return networks


def _drop_weight_sharing_cells(cells: list[Any]) -> list[Any]:
    """Drops cells that hold only another's weights, such as a loss with a weight penalty."""
    kept: list[Any] = []
    for cell in sorted(cells, key=lambda each: (-len(parameter_ids([each])), "Loss" in class_name(each))):
        if not parameter_ids([cell]) <= parameter_ids(kept):
            kept.append(cell)
    return [cell for cell in cells if any(cell is each for each in kept)]


def add_named(networks: dict[str, Any], name: str, network: Any) -> str:
    """Returns the name under which it stands."""
    known = next((key for key, each in networks.items() if each is network), None)
    name = known or (f"{name}_{len(networks) + 1}" if name in networks else name)
    networks[name] = network
    return name


def loss_cells(optimizer: Any, cells: Named) -> list[Any]:
    """Returns the losses among the cells and inside their wrappers, one of each class."""
    found = [cell for name, cell in cells if not is_optimizer(cell) and is_loss(name, cell)]
    wrappers = [
        cell for _, cell in cells if not is_optimizer(cell) and not any(cell is each for each in found)
    ]
    found += [unwrap(cell, (optimizer,)).loss for cell in _outermost_cells(wrappers)]
    losses = _outermost_cells(each for each in found if each is not None)
    return list({type(each): each for each in losses}.values())


def _outermost_cells(cells: Iterable[Any]) -> list[Any]:
    distinct = {id(each): each for each in cells}
    inner = {
        id(each)
        for cell in distinct.values()
        if hasattr(cell, "cells")
        for each in cells_in(cell)
        if each is not cell
    }
    return [cell for key, cell in distinct.items() if key not in inner]


class DetectedModelInfo(CellInfo):
    """What the hooks found. It may be described again, with more, as the loop goes on."""

    goes_on = False
    first_groups: tuple[ParameterGroup, ...] = ()
    """The parameter groups of the optimizers that have stepped before."""
    _updates = 0
    _last: tuple[tuple[str, ...], str | None] = ((), None)

    def continues(self, earlier: ModelInfo) -> bool:
        return self.goes_on

    def first_rates(self) -> tuple[ParameterGroup, ...]:
        self.first_groups += super().first_rates()[len(self.first_groups) :]
        return self.first_groups

    def rows_in(self, steps: int) -> int | None:
        """Returns None, since a step of a hand-written loop may take any number of batches."""
        return None

    def weaken_refs(self) -> None:
        """Keeps only what the end of the run needs, so that the script can free its network."""
        self._last = self.weights(), self.digest()
        self._updates = self.new_updates()
        self.release()

    def new_updates(self) -> int:
        kept, self._updates = self._updates, 0
        return kept + super().new_updates()

    def weights(self) -> tuple[str, ...]:
        return super().weights() or self._last[0]

    def digest(self) -> str | None:
        return super().digest() or self._last[1]
