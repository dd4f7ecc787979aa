"""What the index keeps of each run, so that the graph is searched without reading the runs.

A key is 32 bits: the start of a tensor's hash, or the CRC of a digest or a path. Two things that share a key
cost only the reading of one run more, since each link is then decided from the runs themselves.
"""

from __future__ import annotations

import functools
import os
import re
from array import array
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple
from zlib import crc32

from lineage.query.graph.files import (
    NO_TRAINING,
    Read,
    codes_of,
    datasets_of,
    digests_in_memory,
    files_of,
    folders_above,
    reads_of,
    shard_digests,
    source_path,
    unknown_reads,
    unwatched_reasons,
)
from lineage.query.table.rows import cells_of
from lineage.query.table.scanning import named_trainings
from lineage.run import Artifact, Checkpoint, Code, Run, Training
from lineage.summary.identity_cache import cached_by_identity

MADE = "#made"
"""The keys of the files that a run wrote, and of the tensors that it trained."""
KEPT = "#kept"
"""The keys of the tensors that it held unchanged from its start."""
READ = "#read"
"""The keys of the weights, files, data and code that it started from, read or evaluated."""
NODES = "#nodes"
"""A `Node` for each run in the folder, as a plain tuple."""
_STORED_FIELDS = Read._fields.index("members") + 1
_AT, _BELOW = crc32(b"at "), crc32(b"below ")
_TENSOR = re.compile("[0-9a-fA-F]{16}")


class Node(NamedTuple):
    """What `impact` tells of a run, and what `trace` asks of all runs."""

    suffix: str
    """What follows the folder's name in the run's label: nothing for the latest run, and else `@ID`."""
    id: str | None
    status: str
    reads: tuple[tuple[Any, ...], ...]
    """The first fields of each `Read`. Most runs of a sweep share one such tuple."""
    checkpoints: tuple[str, ...]
    artifacts: tuple[str, ...]
    unknown_reads: tuple[str, ...]
    unwatched: tuple[str, ...]
    """Why it may have written more."""
    blind_span: tuple[float, float] | None
    """When it ran, if it is a step that may have written more."""


def labelled(folder: Run) -> list[tuple[str, Run]]:
    """Returns the runs in a folder, oldest first, each with its `Node.suffix`."""
    if not folder.earlier:
        return [("", folder)]
    return [(f"@{key}" * (run is not folder), run) for key, run in named_trainings(folder).items()]


def cells_with_links(folder: Run) -> tuple[list[str], list[Any]]:
    """Returns the names and values of a folder's row in the index."""
    names, values = cells_of(folder)
    names += (MADE, KEPT, READ, NODES)
    values += link_cells(folder)
    return names, values


def link_cells(folder: Run) -> tuple[bytes, bytes, bytes, tuple[tuple[Any, ...], ...]]:
    """Returns the values of `MADE`, `KEPT`, `READ` and `NODES`, over all the runs in the folder."""
    made, kept, read, nodes = array("I"), array("I"), array("I"), []
    for suffix, run in labelled(folder):
        training = run.training or NO_TRAINING
        held, others = _held_and_used_tensors(run, training)
        if frozen := set(training.initial_weights).intersection(held):
            kept += _tensor_keys(frozen)
            held = [each for each in held if each not in frozen]
        made += _tensor_keys(held)
        read += _tensor_keys((*training.initial_weights, *others))
        made += _output_keys(run, checkpoints := files_of(training))
        reads = reads_of(run)
        stored_reads, keys = _shared_reads_and_keys(tuple([each[:_STORED_FIELDS] for each in reads]))
        read += keys
        for _, dataset in datasets_of(run):
            if not dataset.sources:
                read += keys_of(digests_in_memory(dataset))
        for code in codes_of(run):
            read += _code_keys(code)
        unknown = unknown_reads(run, reads)
        if run.evaluations_dropped:
            unknown += ("its oldest evaluations were dropped from the record",)
        span = (
            (run.started, run.updated) if run.unseen and run.is_step and run.started and run.updated else None
        )
        paths = _distinct_paths(checkpoints), _distinct_paths(run.artifacts)
        nodes.append(
            (suffix, run.id, run.status.value, stored_reads, *paths, unknown, unwatched_reasons(run), span)
        )
    return made.tobytes(), kept.tobytes(), read.tobytes(), tuple(nodes)


def read_keys(read: Read) -> array[int]:
    """Returns keys that the run which wrote this file or folder, or a part of it, has among its `MADE`."""
    places = [read.path, read.url, *folders_above(read.path), f"below {read.path}"]
    return keys_of([read.digest or f"at {read.path}", *shard_digests(read.members), *places])


def name_key(path: str) -> str:
    """Returns the key text of a file without a digest, whose path may have been spelled in another way."""
    return f"name {os.path.basename(path)}"


def count_key(files: int) -> str:
    """Returns the key text of an output folder with so many files. Counting costs less than hashing."""
    return f"{files} files"


def keys_of(texts: Iterable[str | None]) -> array[int]:
    """Returns the keys of digests, paths and tensors."""
    return array("I", map(_key, filter(None, texts)))


@functools.lru_cache(maxsize=2048)
def _shared_reads_and_keys(
    reads: tuple[tuple[Any, ...], ...],
) -> tuple[tuple[tuple[Any, ...], ...], array[int]]:
    """Returns the reads and their keys. Equal reads give one object, which the index stores once."""
    return reads, array("I", {key for each in reads for key in read_keys(Read(*each))})


def _distinct_paths(files: Collection[Checkpoint | Artifact]) -> tuple[str, ...]:
    return tuple({each.path: None for each in files}) if files else ()


def _output_keys(run: Run, checkpoints: Iterable[Checkpoint]) -> array[int]:
    """Returns the index keys of the checkpoints and artifacts that a run wrote."""
    keys = array("I")
    for file in checkpoints:
        keys += _written_file_keys(file.path, file.digest, is_folder=bool(file.members))
        if file.members:
            keys += keys_of(shard_digests(file.members.items()))
    for each in run.artifacts:
        # An older run does not say whether an artifact is a folder.
        keys += _written_file_keys(
            each.path, each.digest, is_folder=each.files is not None or run.unseen is None
        )
        if each.files:
            keys += keys_of([count_key(each.files)])
    return keys


def _written_file_keys(path: str, digest: str | None, *, is_folder: bool) -> array[int]:
    """Returns the CRCs by which a reader finds an output: of its content, its path and each folder above it.

    Its bare path is a key only if needed, since a whole sweep may share it.
    """
    encoded = path.encode("utf-8", "surrogatepass")
    # A CRC that goes on from that of a prefix is the key of both together.
    keys = array("I", (_key(digest or name_key(path)), crc32(encoded, _AT)))
    if is_folder or not digest:
        keys.append(_key(path))
    while encoded := encoded[: max(encoded.rfind(b"/"), encoded.rfind(b"\\"), 0)]:
        keys.append(crc32(encoded, _BELOW))
    return keys


@cached_by_identity
def _code_keys(code: Code) -> array[int]:
    """Returns the index keys of the source files' digests and paths."""
    return keys_of([*code.files.values(), *[source_path(code, name) for name in code.files]])


def _held_and_used_tensors(run: Run, training: Training) -> tuple[list[str], Collection[str]]:
    """Returns the tensors that the run ever held, and the others that it loaded, evaluated or exported."""
    held: list[str] = []
    saved: dict[str | None, tuple[str, ...]] = {}
    for checkpoint in training.checkpoints:
        held += checkpoint.weights
        saved[checkpoint.path] = checkpoint.weights
    if training.final_weights != saved.get(training.model_path):
        held += training.final_weights
    used = [each.weights for each in run.evaluations if each.weights != saved.get(each.checkpoint)]
    used += [each.weights for each in run.artifacts]
    others = set().union(*used).difference(held) if used else set()
    return held, others.union(training.parent.weights) if training.parent else others


def _key(text: str) -> int:
    """Returns the 32-bit index key of a tensor's hash, a digest or a path."""
    if len(text) == 16 and _TENSOR.fullmatch(text):
        return array("I", bytes.fromhex(text))[0]
    return crc32(text.encode("utf-8", "surrogatepass"))


def _tensor_keys(hashes: Collection[str]) -> array[int]:
    """Returns `keys_of(hashes)` in one pass, since a long training has thousands of tensors."""
    try:
        joined = bytes.fromhex("".join(hashes))
    except ValueError:
        return keys_of(hashes)
    return array("I", joined)[::2] if len(joined) == 8 * len(hashes) else keys_of(hashes)
