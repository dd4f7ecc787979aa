"""What the index keeps of each run so that `trace` and `impact` need to read only the runs that matter.

A key is the CRC-32 of a digest, a tensor's hash or a path. Two things that share a key cost only the reading
of one run more, since all that is reported comes from the runs themselves.
"""

from __future__ import annotations

import os
from array import array
from collections.abc import Collection, Iterator
from zlib import crc32

from lineage.query.parents import written_by
from lineage.run import Artifact, Code, Dataset, Run, Source, Training

MADE = "#made"
"""The keys of the files that a run wrote, and of the tensors that it trained."""
KEPT = "#kept"
"""Of the tensors that it held unchanged from its start."""
READ = "#read"
"""Of the weights, files, data and code that it started from, read or scored."""
DATA = "#data"
"""The path, URL and digest of each of its datasets and inputs, as text."""
LINK_COLUMNS = (MADE, KEPT, READ, DATA)
_NO_TRAINING = Training()


def link_cells(folder: Run) -> tuple[bytes, bytes, bytes, str]:
    """One value for each of `LINK_COLUMNS`, over all the trainings in the run's folder."""
    made: list[str] = []
    kept: set[str] = set()
    read: set[str] = set()
    places: dict[str, None] = {}
    for run in (*folder.earlier, folder):
        training = run.training or _NO_TRAINING
        held = set(training.final_weights).union(*[each.weights for each in training.checkpoints])
        frozen = held.intersection(training.initial_weights)
        kept |= frozen
        made += held - frozen if frozen else held
        for file in written_by(run):
            made += (file.digest,) if file.digest else (file.path, name_key(file.path))
        read.update(training.initial_weights)
        if parent := training.parent:
            read.update((parent.digest or "", parent.path, parent.url or ""), parent.weights)
        inputs: list[Source | Artifact] = [*run.inputs]
        for dataset in (training.dataset, *[each.dataset for each in run.evaluations]):
            inputs += dataset.sources
            read.update(() if dataset.sources else digests_in_memory(dataset))
        for each in inputs:
            places[f"{each.path}\0{each.url or ''}\0{each.digest or ''}"] = None
            read.add(each.digest or each.path)
        for evaluation in run.evaluations:
            read.update(() if held.issuperset(evaluation.weights) else evaluation.weights)
        for code in codes_of(run):
            read.update(code.files.values(), [source_path(code, name) for name in code.files])
    return keys_of(made).tobytes(), keys_of(kept).tobytes(), keys_of(read).tobytes(), "\0".join(places)


def name_key(path: str) -> str:
    """For a file without a digest, whose path may have been spelled in another way."""
    return f"name {os.path.basename(path)}"


def keys_of(texts: Collection[str]) -> array[int]:
    pieces = "\0".join(texts).encode("utf-8", "surrogatepass").split(b"\0")
    return array("I", map(crc32, filter(None, pieces)))


def places_in(cell: str) -> Iterator[tuple[str, str, str]]:
    """The paths, URLs and digests in a value of `DATA`. What is unknown is empty."""
    parts = iter(cell.split("\0"))
    return zip(parts, parts, parts)


def digests_in_memory(dataset: Dataset) -> list[str]:
    """Of arrays that a pipeline read. They have no path."""
    stages = dataset.pipeline.walk() if dataset.pipeline else ()
    digests = [stage.params.get("digest") for stage in stages if not stage.children]
    return [each for each in digests if isinstance(each, str)]


def codes_of(run: Run) -> list[Code]:
    """The training's, each attempt's, and that of each evaluation that ran in a process of its own."""
    codes = [run.code, *[each.code for each in run.attempts], *[each.code for each in run.evaluations]]
    return [code for code in codes if code]


def source_path(code: Code, name: str) -> str:
    path = f"{code.folder}/{name}" if code.folder else name
    return os.path.normpath(path) if name.startswith("..") else path
