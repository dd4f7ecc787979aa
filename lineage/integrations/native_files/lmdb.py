"""LMDB's databases."""

from __future__ import annotations

import os
import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    for name in ("open", "Environment"):
        reporting.before_native_class(hook, sys.modules["lmdb"], name, _report_open)
    reporting.mark_as_covered(hook, "lmdb")


def _report_open(
    path: Any = None, map_size: int = 0, subdir: bool = True, readonly: bool = False, *_: Any, **__: Any
) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        path = os.path.join(os.fsdecode(path), "data.mdb") if subdir else os.fsdecode(path)
        reporting.report(path, reporting.READ if readonly else reporting.UPDATE)
