"""HDF5 files that h5py opens."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    reporting.before_method(hook, sys.modules["h5py"].File, "__init__", _report_open)
    reporting.mark_as_covered(hook, "h5py")


def _report_open(file: Any, name: Any = None, mode: Any = "r", *_: Any, **__: Any) -> None:
    reporting.report(name.decode() if isinstance(name, bytes) else name, reporting.flags_of(mode))
