"""Keeps what click gives to a command, and to the groups above it."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.hyperparameters.arguments import add_option, add_result
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    click = sys.modules["click"]

    def enter(original: Any, context: Any) -> Any:
        """Click enters a context to parse, when it is empty, and again around the command's function."""
        if context.params or not context.command.params:
            hook.guarded(_store_params)(context)
        return original(context)

    def invoke(original: Any, context: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(context, *args, **kwargs)
        finally:
            if args and isinstance(args[0], click.Command):  # The calling command's options hold again.
                hook.guarded(_store_params)(context)

    hook.wrap(click.Context, "__enter__", enter)
    hook.wrap(click.Context, "invoke", invoke)


def _store_params(context: Any) -> None:
    values: dict[str, Any] = {}
    while context:
        values = context.params | values
        for option in context.command.params:
            names = [*option.opts, *["password"] * getattr(option, "hide_input", False)]
            add_option(names, context.params.get(option.name))
        context = context.parent
    add_result("click", values, is_partial=True)
