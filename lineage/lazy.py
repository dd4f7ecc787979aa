"""Public names that load on first use, so that a training process imports only what it needs."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

from lineage.errors import MissingExtraError

_NEED_MINDSPORE = (
    "lineage.integrations.mindspore.callbacks",
    "lineage.integrations.transformers.callback",
    "lineage.staging.callbacks",
    "lineage.staging.run_names",
)


def lazy_exports(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, from a map of each name to the module that defines it."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(homes[name]), name)
        except ModuleNotFoundError as error:
            if error.name == "mindspore":
                raise MissingExtraError.of("MindSpore", "mindspore") from None
            raise

    def names() -> list[str]:
        # `help` loads every name that is listed.
        missing = () if importlib.util.find_spec("mindspore") else _NEED_MINDSPORE
        loadable = (name for name, home in homes.items() if home not in missing)
        return sorted({*vars(sys.modules[package]), *loadable})

    return load, names
