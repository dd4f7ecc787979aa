"""What a path stands for in the records, and the ways in which one run used it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import NamedTuple

from lineage.errors import LineageError
from lineage.provenance.digests import has_digest
from lineage.query.graph.link_keys import codes_of, digests_in_memory, source_path
from lineage.query.graph.parents import named_parent, only_held, written_by
from lineage.query.graph.trace import identify
from lineage.run import Checkpoint, Dataset, Run, Training
from lineage.storage.urls import identity, is_bucket_url

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|[0-9a-f]{16}")
_FOLDERS_ABOVE = 3
_CODE_AND_CHECKPOINTS = (".py", ".ckpt", ".safetensors")


class Use(NamedTuple):
    how: str
    """`trained on`, `scored on`, `started from`, `resumed from`, `scored`, `ran`, or `read as` and a role."""
    path: str
    """As the run recorded it."""
    by: str
    """`digest`, `weights` or `path`; or `other content`, where only the path is the same."""
    certain: bool = True


@dataclass
class Subject:
    file: Checkpoint
    """The path that was given. It has no digest if nothing can be read there, and a folder has the weights
    of all its checkpoints."""
    digests: set[str] = field(default_factory=set)
    """Its own, those of the datasets and inputs that hold it, and those of what lies inside it."""
    places: dict[str, str | None] = field(default_factory=dict)
    """Their recorded paths and URLs, each with the digest of what is there now."""
    holders: set[str] = field(default_factory=set)
    """Those of `places` that it is a part of."""
    untrained: set[str] = field(default_factory=set)
    """Tensors that its writer began with. A run that has only these need not have them from this file."""

    def uses_by(self, run: Run) -> list[Use]:
        training = run.training or Training()
        found = list(self._data("trained on", training.dataset))
        for evaluation in run.evaluations:
            found += self._data("scored on", evaluation.dataset)
        for each in run.inputs:
            found += self._file(f"read as {each.role or 'input'}", each.path, each.url, each.digest)
        for code in codes_of(run):
            for name, digest in code.files.items():
                found += self._file("ran", source_path(code, name), None, digest)
        return list(dict.fromkeys([*self._weights(run, training), *found]))

    def _data(self, how: str, dataset: Dataset) -> Iterator[Use]:
        for each in dataset.sources:
            yield from self._file(how, each.path, each.url, each.digest)
        if not dataset.sources and self.digests.intersection(digests_in_memory(dataset)):
            yield Use(how, "data in memory", "digest")

    def _file(self, how: str, path: str, url: str | None, digest: str | None) -> Iterator[Use]:
        place = path if path in self.places else url if url in self.places else None
        if digest in self.digests:
            yield Use(how, url or path, "digest")
        elif place:
            changed = bool(digest and self.places[place])
            # A dataset that has changed may or may not have held the one file that is asked about.
            yield Use(
                how, place, "other content" if changed and place not in self.holders else "path", not changed
            )

    def _weights(self, run: Run, training: Training) -> Iterator[Use]:
        file, held, start = self.file, set(self.file.weights), set(training.initial_weights)
        named = named_parent(run)
        by_name = list(self._file("started from", named.path, named.url, named.digest)) if named else []
        own = {each.path for each in written_by(run) if each.digest in self.digests}
        is_input = any(each.digest in self.digests for each in run.inputs)
        begun_with = start & held - self.untrained - only_held(held if is_input else (), training)
        trained = (
            held.intersection(training.final_weights).union(
                *(held.intersection(each.weights) for each in training.checkpoints)
            )
            - start
        )
        if begun_with and not any(each.by == "digest" for each in by_name):
            yield Use(
                "started from", named.path if named else file.path, "weights", start <= held or not named
            )
        yield from by_name
        for attempt in run.attempts:
            if attempt.resumed_from and attempt.resumed_from in own:
                yield Use("resumed from", attempt.resumed_from, "digest")
        scored = [each for each in run.evaluations if each.weights and held.issuperset(each.weights)]
        if not own and not trained and any(not self.untrained.issuperset(each.weights) for each in scored):
            yield Use("scored", file.path, "weights")


def subject_of(path: str, recorded: Collection[tuple[str, str, str]], base: str) -> Subject:
    """`recorded` holds the path, URL and digest of every dataset and input of the runs in `base`."""
    if _DIGEST.fullmatch(path) and not os.path.exists(path):
        return Subject(Checkpoint("", digest=path), {path})
    here = not is_bucket_url(path) and os.path.exists(path)
    file = identify(path, cached=True) if here else Checkpoint(identity(path))
    subject = Subject(file, set(filter(None, [file.digest])), dict.fromkeys([file.path, path], file.digest))
    given = PurePath(file.path)
    for place in {each for entry in recorded for each in entry[:2] if each}:
        real = PurePath(identity(place))
        if real.is_relative_to(given) or given.is_relative_to(real):
            subject.places[place] = file.digest if real == given else _digest_now(place) if here else None
            if real != given and given.is_relative_to(real):
                subject.holders.add(place)
    subject.digests.update(filter(None, subject.places.values()))
    for place, url, digest in recorded:
        if digest not in subject.digests and subject.places.get(place) and _is_older_digest(place, digest):
            subject.digests.add(digest)
        # What cannot be read here is known by the digests that were recorded for it, and so are its copies.
        if digest and any(subject.places.get(each, "") is None for each in (place, url)):
            subject.digests.add(digest)
    known = {digest for _, _, digest in recorded}
    if here and known.isdisjoint(subject.digests) and not file.weights and not file.path.endswith(".py"):
        subject.digests.update(_digests_of_copy(Path(file.path), known, base))
    if here and os.path.isdir(path):
        inside = list(_code_and_checkpoints(file.path))
        subject.file = replace(file, weights=tuple({tensor for each in inside for tensor in each.weights}))
        subject.places.update({each.path: each.digest for each in inside})
        subject.digests.update(each.digest for each in inside if each.digest)
    return subject


def _code_and_checkpoints(folder: str) -> Iterator[Checkpoint]:
    """But for empty files, since every package has an empty `__init__.py`."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (os.path.join(parent, name) for name in names if name.endswith(_CODE_AND_CHECKPOINTS)):
            if os.path.isfile(path) and os.path.getsize(path):
                yield identify(path, cached=True)


def _is_older_digest(place: str, digest: str) -> bool:
    """Older runs counted what tools keep in a folder, such as `.git`."""
    with contextlib.suppress(OSError):
        return (
            bool(digest) and any(name[0] in "._" for name in os.listdir(place)) and has_digest(place, digest)
        )
    return False


def _digests_of_copy(path: Path, known: Collection[str], base: str) -> Iterator[str]:
    """The path may be a part of a dataset that was copied or moved, or a folder of such datasets."""
    ours = [Path(os.path.realpath(each)) for each in (".", base, os.path.expanduser("~"))]
    above = [each for each in list(path.parents)[:_FOLDERS_ABOVE] if not os.path.ismount(each)]
    for folder in above:
        if any(each.is_relative_to(folder) for each in ours):
            break
        if (digest := _digest_now(str(folder))) and digest in known:
            yield digest
            return
    children = list(path.iterdir()) if path.is_dir() else []
    yield from (digest for child in children if (digest := _digest_now(str(child))) and digest in known)


def _digest_now(place: str) -> str | None:
    with contextlib.suppress(LineageError):
        return None if is_bucket_url(place) else identify(place, cached=True).digest
    return None
