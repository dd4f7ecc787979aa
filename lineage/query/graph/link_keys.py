"""What the index keeps of each run so that `trace` and `impact` need to read only the runs that matter.

A key is 32 bits: the start of a tensor's hash, or the CRC of a digest or a path. Two things that share a key
cost only the reading of one run more, since all that is reported comes from the runs themselves.
"""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from zlib import crc32

from lineage.query.graph.parents import written_by
from lineage.query.table.rows import once_each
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
_TENSOR = re.compile("[0-9a-fA-F]{16}")


def link_cells(folder: Run) -> tuple[bytes, bytes, bytes, str]:
    """One value for each of `LINK_COLUMNS`, over all the trainings in the run's folder."""
    made, kept, read = array("I"), array("I"), array("I")
    places: dict[str, None] = {}
    for run in (*folder.earlier, folder):
        training = run.training or _NO_TRAINING
        held, others = _tensors_of(run, training)
        if frozen := set(training.initial_weights).intersection(held):
            kept += _tensor_keys(frozen)
            held = [each for each in held if each not in frozen]
        made += _tensor_keys(held)
        read += _tensor_keys((*training.initial_weights, *others))
        for file in written_by(run):
            made.extend([_key(file.digest)] if file.digest else keys_of((file.path, name_key(file.path))))
        if parent := training.parent:
            read += keys_of((parent.digest or "", parent.path, parent.url or "", *parent.weights))
        inputs: list[Source | Artifact] = [*run.inputs]
        for dataset in _datasets_of(run, training):
            inputs += dataset.sources
            if not dataset.sources:
                read += keys_of(digests_in_memory(dataset))
        for each in inputs:
            places[f"{each.path}\0{each.url or ''}\0{each.digest or ''}"] = None
            read.append(_key(each.digest or each.path))
        for code in codes_of(run):
            read += _code_keys(code)
    return made.tobytes(), kept.tobytes(), read.tobytes(), "\0".join(places)


def _tensors_of(run: Run, training: Training) -> tuple[list[str], Collection[str]]:
    """Those that the run held at some time, and the others that it scored."""
    held: list[str] = []
    saved: dict[str | None, tuple[str, ...]] = {}
    for checkpoint in training.checkpoints:
        held += checkpoint.weights
        saved[checkpoint.path] = checkpoint.weights
    if training.final_weights != saved.get(training.model_path):
        held += training.final_weights
    scored = [each.weights for each in run.evaluations if each.weights != saved.get(each.checkpoint)]
    return held, set().union(*scored).difference(held) if scored else ()


def _datasets_of(run: Run, training: Training) -> list[Dataset]:
    datasets = [training.dataset]
    for evaluation in run.evaluations:
        if evaluation.dataset is not datasets[-1]:
            datasets.append(evaluation.dataset)
    return datasets


@once_each
def _code_keys(code: Code) -> array[int]:
    return keys_of([*code.files.values(), *[source_path(code, name) for name in code.files]])


def name_key(path: str) -> str:
    """For a file without a digest, whose path may have been spelled in another way."""
    return f"name {os.path.basename(path)}"


def keys_of(texts: Iterable[str]) -> array[int]:
    return array("I", map(_key, filter(None, texts)))


def _key(text: str) -> int:
    if len(text) == 16 and _TENSOR.fullmatch(text):
        return array("I", bytes.fromhex(text))[0]
    return crc32(text.encode("utf-8", "surrogatepass"))


def _tensor_keys(hashes: Collection[str]) -> array[int]:
    """As `keys_of`, but all at once: a long training has thousands."""
    try:
        joined = bytes.fromhex("".join(hashes))
    except ValueError:
        return keys_of(hashes)
    return array("I", joined)[::2] if len(joined) == 8 * len(hashes) else keys_of(hashes)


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
