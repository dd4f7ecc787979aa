"""`rank_<n>.json`: what a rank other than 0 leaves when it fails."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path

from lineage.disk import make_folders, replace_file
from lineage.run import Failure
from lineage.summary.names import rank_name
from lineage.summary.records import DamageError
from lineage.summary.typed_json import dump_entries, load_entries


@dataclass(frozen=True)
class RankFailure:
    started: float
    """When the rank began to record, which tells which training in the folder it was part of."""
    failure: Failure


def add_rank_failure(folder: Path, entry: RankFailure) -> None:
    """Adds a failure to its rank's file in the folder, unless that holds it already."""
    path = folder / rank_name(entry.failure.rank or 0)
    earlier: list[RankFailure] = []
    with contextlib.suppress(FileNotFoundError, DamageError):
        earlier = decode_rank_failures(path.read_bytes())
    make_folders(folder)
    replace_file(path, dump_entries([*(each for each in earlier if each != entry), entry]))


def decode_rank_failures(content: bytes) -> list[RankFailure]:
    """Decodes a rank's file. Returns nothing for a user's own `rank_<n>.json`."""
    return load_entries(RankFailure, content) if content.startswith(b'{"mindlineage"') else []
