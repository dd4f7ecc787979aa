"""Where we keep caches, and how we replace a file."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Union

StrPath = Union[str, "os.PathLike[str]"]


def cache_folder() -> Path:
    """The user's cache, which may be deleted at any time. It need not exist, or be writable."""
    chosen = os.environ.get("LINEAGE_CACHE_DIR")
    if chosen:
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mindlineage").absolute()


def is_temporary(name: str) -> bool:
    """Whether a file name is one that `replace_file` uses while it writes."""
    return name.startswith(".lineage-") and name.endswith(".tmp")


def replace_file(path: StrPath, content: bytes) -> None:
    """Write so that a reader, or a SIGKILL, finds the old content or the new, and never a part."""
    # The name must not hold the target's: MindInsight would take it for a summary file.
    temporary = os.path.join(os.path.dirname(path), f".lineage-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
