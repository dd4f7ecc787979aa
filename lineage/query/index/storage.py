"""Where the index is kept: one checksummed file for each base, replaced whole.

So readers and writers need no lock. Each sees some complete index, and checks it against the runs anyway.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import sys
import time
from pathlib import Path

from google_crc32c import value as crc32c

from lineage.disk import cache_folder, is_temporary, replace_file
from lineage.query.index.blocks import Block

_KEPT_SECONDS = 30 * 86400
_ABANDONED_SECONDS = 3600


def load_index(base: str) -> list[Block]:
    """Empty if there is none, or none that can be trusted."""
    try:
        with open(_path(base), "rb", buffering=0) as file:
            seal, content = file.read(len(_seal(b""))), file.read()
    except OSError:
        return []
    blocks: list[Block] = marshal.loads(content) if seal == _seal(content) else []
    return blocks


def save_index(base: str, blocks: list[Block]) -> None:
    """A cache that cannot be written only costs time."""
    path, content = _path(base), marshal.dumps(blocks)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        replace_file(path, _seal(content) + content)
        for other in path.parent.iterdir():
            age = time.time() - other.stat().st_mtime
            if age > (_ABANDONED_SECONDS if is_temporary(other.name) else _KEPT_SECONDS):
                other.unlink()


def _path(base: str) -> Path:
    identity = os.fsencode(f"{os.path.realpath(base)}\0{sys.implementation.cache_tag}")
    return cache_folder() / "index" / hashlib.sha256(identity).hexdigest()[:32]


def _seal(content: bytes) -> bytes:
    checksum: int = crc32c(content)
    return _code_version() + checksum.to_bytes(4, "little")


@functools.cache
def _code_version() -> bytes:
    """Rows depend on the code that made them, and an install from git changes it under one version number."""
    package = Path(__file__).parents[2]
    sources = [*package.glob("*.py"), *package.glob("summary/*.py"), *package.glob("query/**/*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).digest()
