"""Checkpoints that are still being written, and must not be uploaded yet.

Current MindSpore writes `NAME.tmp` and renames it. 2.0 writes in place, with `async_save` in a thread. Both
make the file read-only when it is whole.
"""

from __future__ import annotations

import contextlib
import glob
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from lineage.provenance.checkpoint_files import async_savers

_MODELS = (".ckpt", ".safetensors", ".mindir", ".onnx", ".air", ".om")
_LONGEST_SAVE_SECONDS = 600


def is_model_name(name: str) -> bool:
    return name.endswith(_MODELS)


def unfinished(folder: Path, names: Iterable[str]) -> set[str]:
    """Returns the `.tmp` files, and models that a process of this node has open for writing."""
    found, writable = set(), {}
    for name in names:
        if name.endswith(".tmp"):
            found.add(name)
        elif is_model_name(name):
            with contextlib.suppress(OSError):
                if (folder / name).stat().st_mode & stat.S_IWUSR:
                    writable[os.path.realpath(folder / name)] = name
    for link in glob.iglob("/proc/[0-9]*/fd/*") if writable else ():
        with contextlib.suppress(OSError):
            # The mode of such a link is that in which the file was opened.
            if (path := os.readlink(link)) in writable and os.lstat(link).st_mode & stat.S_IWUSR:
                found.add(writable[path])
    return found


def wait_for_async_saves() -> None:
    """Waits for MindSpore's saving thread or process, which may outlast `model.train`."""
    deadline = time.monotonic() + _LONGEST_SAVE_SECONDS
    while time.monotonic() < deadline and async_savers():
        time.sleep(0.05)
