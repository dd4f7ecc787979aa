"""Public names that load on first use, so that a training process imports only what it needs.

A package lists each once, under `if TYPE_CHECKING:`, as `from module import name as name`.
"""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
from collections.abc import Callable
from typing import Any

from lineage.errors import MissingExtraError

_EXPORT = re.compile(r"^    from ([\w.]+) import \(?\s*(\w+) as \2\b", re.MULTILINE)
_CALLBACKS = (
    "lineage.integrations.mindspore.callbacks",
    "lineage.integrations.transformers.callback",
    "lineage.staging.callbacks",
)
_NEED_MINDSPORE = (*_CALLBACKS, "lineage.staging.run_names")


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns the package's `__getattr__`, which also gives its `__all__`, and its `__dir__`."""
    module = sys.modules[package]

    @functools.cache
    def homes() -> dict[str, str]:
        loader: Any = module.__loader__
        return {name: home for home, name in _EXPORT.findall(loader.get_data(module.__file__).decode())}

    def load(name: str) -> Any:
        if name == "__all__":  # Without the callbacks, or `import *` would load MindSpore.
            return [each for each, home in homes().items() if home not in _CALLBACKS]
        if name not in homes():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(homes()[name]), name)
        except ModuleNotFoundError as error:
            if error.name == "mindspore":
                raise MissingExtraError.of("MindSpore", "mindspore") from None
            raise

    def names() -> list[str]:
        # `help` loads every name that is listed.
        missing = () if importlib.util.find_spec("mindspore") else _NEED_MINDSPORE
        return sorted({*vars(module), *(name for name, home in homes().items() if home not in missing)})

    return load, names
