"""Keeps what argparse returned."""

from __future__ import annotations

import argparse
import sys
from types import FrameType
from typing import Any

from lineage.integrations.hyperparameters.arguments import add_option, add_result, defaults
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    def parse(original: Any, parser: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(parser, *args, **kwargs)
        hook.guarded(_store_namespace)(parser, result[0], sys._getframe(2))
        return result

    hook.wrap(argparse.ArgumentParser, "parse_known_args", parse)


def _store_namespace(parser: argparse.ArgumentParser, namespace: Any, caller: FrameType) -> None:
    for action in parser._actions:
        add_option([*action.option_strings, action.dest], getattr(namespace, action.dest, None))
    for name in getattr(namespace, "__dict__", ()):
        default = parser.get_default(name)
        defaults[name] = list(default) if type(default) is list else default
    while caller.f_globals.get("__name__") == "argparse" and caller.f_back:
        caller = caller.f_back
    if caller.f_globals is not globals():  # A subcommand's parser gives its results to the outer one.
        add_result((caller.f_code.co_filename, caller.f_lineno), namespace, caller.f_code.co_filename)
