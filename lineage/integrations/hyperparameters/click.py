"""Keeps what click gives to a command, and to the groups above it."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.hyperparameters.arguments import add_option, add_result
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    def invoke(original: Any, command: Any, ctx: Any) -> Any:
        hook.guarded(_keep)(ctx)
        return original(command, ctx)

    hook.wrap(sys.modules["click"].Command, "invoke", invoke)


def _keep(context: Any) -> None:
    values: dict[str, Any] = {}
    while context:
        values = context.params | values
        for option in context.command.params:
            names = [*option.opts, *["password"] * getattr(option, "hide_input", False)]
            add_option(names, context.params.get(option.name))
        context = context.parent
    add_result("click", values)
