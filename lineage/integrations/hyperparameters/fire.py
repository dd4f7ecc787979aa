"""Keeps the arguments, and the defaults, with which Fire calls a function or makes an object."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from lineage.integrations.hyperparameters.arguments import add_result
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    def make_parser(original: Any, function: Any, metadata: Any) -> Any:
        def parse(words: list[str]) -> Any:
            result = original(function, metadata)(words)
            hook.guarded(_store_arguments)(function, *result[0])
            return result

        return parse

    hook.wrap(sys.modules["fire.core"], "_MakeParseFn", make_parser)


def _store_arguments(function: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    if inspect.isbuiltin(function):  # Fire also calls methods of a result, as in `train - upper`.
        return
    signature = inspect.signature(function)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    values: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        values |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    add_result(("fire", inspect.isclass(function)), values, is_partial=True)
