"""The networks. Each is a package with a `data` and a `model` module, which offer the same functions."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, cast

from trainer.examples import Data
from trainer.plan import Plan


class Recipe(Protocol):
    def make_network(self) -> Any: ...

    def make_transforms(self) -> list[Any]: ...

    def make_model(self, network: Any, plan: Plan) -> Any: ...


def load_data(network: str, datasets: Sequence[Path]) -> Data:
    """Reads a network's data, without importing MindSpore."""
    return cast(Data, importlib.import_module(f"trainer.{network}.data").load(datasets))


def recipe_of(network: str) -> Recipe:
    """Imports a network's `model` module, and with it MindSpore."""
    return cast(Recipe, importlib.import_module(f"trainer.{network}.model"))
