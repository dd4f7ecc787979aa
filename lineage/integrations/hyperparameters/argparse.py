"""Keeps what argparse returned."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from lineage.integrations.patching import Hook

parsed: list[tuple[str, Any]] = []
"""Each result, with the file of the code that asked for it."""


def install(hook: Hook) -> None:
    hook.wrap(argparse.ArgumentParser, "parse_known_args", _parse)


def _parse(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    frame = sys._getframe(2)
    while frame.f_globals.get("__name__") == "argparse" and frame.f_back:
        frame = frame.f_back
    if frame.f_globals is not globals():  # A subcommand's parser gives its results to the outer one.
        parsed[:] = [*parsed[-20:], (frame.f_code.co_filename, result[0])]
    return result
