"""Finding the second run's version of each file that the first one wrote, and comparing the two."""

from __future__ import annotations

import os

from lineage.provenance.digests import file_digest, stream_digest
from lineage.provenance.weights import checkpoint_weights
from lineage.query.graph.files import written_by
from lineage.reproducing.planning import state_of
from lineage.reproducing.scratch import Scratch
from lineage.reproducing.verdict import OutputCheck
from lineage.run import Checkpoint, Run


def checked_output(file: Checkpoint, second: Run | None, scratch: Scratch) -> OutputCheck:
    """Compares one output. Only what lies in the scratch folder counts, and never the original."""
    place = scratch.place_of(file.path)
    theirs = {scratch.place_of(each.path): each for each in (written_by(second) if second else ())}
    theirs = {path: each for path, each in theirs.items() if _is_or_holds_file(path) and not each.rotated}
    if not _is_or_holds_file(place):
        # Its name may hold the time, or it may lie in the run's own folder.
        fitting = [path for path, each in theirs.items() if file.digest and each.digest == file.digest]
        fitting += [path for path, each in theirs.items() if file.weights and each.weights == file.weights]
        if not fitting:
            return OutputCheck(file.path, "missing")
        place = fitting[0]
    if os.path.isdir(place) and not file.members and file.digest and place in theirs and theirs[place].digest:
        # The scratch folder lacks the files that were there before, which the second run's digest includes.
        return OutputCheck(file.path, "same" if theirs[place].digest == file.digest else "changed", place)
    state = state_of(place, file.digest, file.members)
    if state == "changed" and file.path.endswith(".mindir"):
        state = _export_state(file, scratch.moved(file.path), place, theirs.get(place))
    elif state == "changed" and _is_end_of(place, scratch.moved(file.path)):
        state = "appended"
    return OutputCheck(file.path, state, place)


def _is_end_of(place: str, original: str) -> bool:
    """Tells whether a file is the tail of the original, as when the first run appended to it."""
    if not (os.path.isfile(place) and os.path.isfile(original)):
        return False
    if not 0 < (size := os.path.getsize(place)) < os.path.getsize(original):
        return False
    with open(original, "rb") as file:
        file.seek(-size, os.SEEK_END)
        return stream_digest(file) == file_digest(place)


def _export_state(file: Checkpoint, original: str, place: str, recorded: Checkpoint | None) -> str:
    """Compares the tensors of a MindIR, whose bytes always differ: it holds the time of its export."""
    if os.path.isfile(original) and state_of(original, file.digest, {}) == "same":
        then, now = checkpoint_weights(original), checkpoint_weights(place)
    else:
        then, now = file.weights, recorded.weights if recorded else ()
    if not (then and now):
        return "unknown"
    return "same weights" if set(then) == set(now) else "changed"


def _is_or_holds_file(place: str) -> bool:
    return os.path.isfile(place) or any(
        os.path.isfile(os.path.join(folder, name)) for folder, _, names in os.walk(place) for name in names
    )
