"""Public names that load on first use, so that a training process imports only what it needs.

A package lists each once, under `if TYPE_CHECKING:`, as `from module import name as name`.
"""

from __future__ import annotations

import dis
import functools
import importlib.util
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from lineage.errors import MissingExtraError

_CALLBACKS = (
    "lineage.integrations.mindspore.callbacks",
    "lineage.integrations.transformers.callback",
    "lineage.staging.callbacks",
)
_NEED_MINDSPORE = (*_CALLBACKS, "lineage.staging.run_names")


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns the package's `__getattr__`, which also gives its `__all__`, and its `__dir__`."""
    module, code = sys.modules[package], sys._getframe(1).f_code
    homes = functools.cache(functools.partial(_imports_passed_over, code, set(vars(module))))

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


def _imports_passed_over(code: CodeType, defined: set[str]) -> dict[str, str]:
    """Returns the module of each name that the code imports and has not defined. It needs no source text."""
    found, home = {}, ""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            home = step.argval
        elif step.opname == "IMPORT_FROM" and step.argval not in defined:
            found[step.argval] = home
    return found
