"""What a fake run's folder may be called."""

from __future__ import annotations

import os

from lineage.errors import LineageError

_MAX_NAME_BYTES = 200


def folder_name(given: str) -> str:
    """MindInsight spells a run `./name`, so that is accepted too."""
    name = given.removeprefix("./").removesuffix("/")
    if name in ("", ".", ".."):
        raise LineageError(f"{given!r} cannot name a run; give it a folder of its own")
    return checked_name(name)


def checked_name(name: str) -> str:
    if "/" in name or os.sep in name or not name.isprintable():
        raise LineageError(f"{name!r} cannot name a run; use printable text without a slash")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise LineageError(f"the name {name[:20]}... is over {_MAX_NAME_BYTES} bytes long; shorten it")
    return name
