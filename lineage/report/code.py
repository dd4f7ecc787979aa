"""The runs' source code, for a report that was asked to hold it."""

from __future__ import annotations

import functools
import logging
from typing import Any

from lineage.errors import LineageError
from lineage.provenance.snapshot import read_snapshot
from lineage.query.compare.selection import Selection
from lineage.redaction import redact_file, secrets_of
from lineage.storage.mirror import with_local_files
from lineage.summary.names import is_side_file

MAX_CHARACTERS = 50_000_000
_logger = logging.getLogger("lineage")


def pack_code(selection: Selection) -> dict[str, Any]:
    """Returns each distinct text once, and each run's files as (name, the text's number, a remark)."""
    numbers: dict[str, int] = {}
    listings: dict[str, Any] = {}
    characters = 0
    redacted = functools.cache(redact_file)  # Most runs of a sweep have the same files.
    for run in with_local_files(selection.runs(), is_side_file):
        try:
            snapshot = read_snapshot(run)
        except (LineageError, OSError) as error:
            _logger.warning("%s", error)
            listings[run.name] = [("The snapshot", None, "cannot be read")]
            continue
        files: list[tuple[str, int | None, str | None]] = []
        secrets = secrets_of(run)
        for file in snapshot.files if snapshot else ():
            text = redacted(file.name, file.text, secrets)
            characters += 0 if text in numbers else len(text)
            is_redacted = file.redacted or text != file.text
            remark = "; ".join(filter(None, ["secrets are hidden" if is_redacted else None, file.note]))
            files.append((file.name, numbers.setdefault(text, len(numbers)), remark or None))
        if characters > MAX_CHARACTERS:
            raise LineageError(
                f"these runs have more than the {MAX_CHARACTERS:,} characters of code that a report holds; "
                "choose fewer with --where, or leave out --code"
            )
        left_out = snapshot.left_out.items() if snapshot else ()
        listings[run.name] = [*files, *((name, None, f"was left out: {why}") for name, why in left_out)]
    return {"texts": list(numbers), "runs": [listings.get(name) or None for name in selection.names]}
