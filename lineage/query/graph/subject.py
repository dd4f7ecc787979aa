"""What a path that the user asks about stands for in the records, and the ways in which a run used it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lineage.provenance.digests import has_digest
from lineage.provenance.file_access.exclusions import is_excluded_folder, is_excluded_name
from lineage.provenance.weights import checkpoint_weights
from lineage.query.graph.checkpoint_metrics import exported_from, is_score_of
from lineage.query.graph.files import (
    EVALUATION,
    MODEL_SUFFIXES,
    NO_TRAINING,
    POSSIBLE_INPUT,
    WEIGHTS_SUFFIXES,
    Read,
    code_reads,
    codes_of,
    datasets_of,
    digests_in_memory,
    files_of,
    named_parent,
    reads_of,
    shard_digests,
)
from lineage.query.graph.identify import digest_now, enclosing_folders, identify
from lineage.query.graph.parents import held_unchanged
from lineage.query.graph.writers import EMPTY_DIGEST
from lineage.redaction import is_credential_file
from lineage.run import Artifact, Checkpoint, Run, Training
from lineage.storage.urls import identity, is_bucket_url

OTHER_CONTENT = "other content"
_WEAK_USES = ("read as input", "read as evaluation", "scored on", "scored")
_EXPORT_SUFFIXES = tuple(each for each in MODEL_SUFFIXES if each not in WEIGHTS_SUFFIXES)
_MOST_CHILDREN = 10_000
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|[0-9a-f]{16}")


class Use(NamedTuple):
    how: str
    """`trained on`, `scored on`, `started from`, `resumed from`, `scored`, `exported`, `ran`, or `read as`
    and a role."""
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

    def uses_among(self, reads: Iterable[Read]) -> Iterator[Use]:
        """Yields a use for each of the reads that is the subject, holds it or lies in it."""
        for read in reads:
            is_seen = read.role != POSSIBLE_INPUT
            place = read.path if read.path in self.places else read.url if read.url in self.places else None
            if not self.digests.isdisjoint([read.digest, *shard_digests(read.members)]):
                yield Use(read.how, read.url or read.path, "digest", is_seen)
            elif place and read.digest and self.places[place] not in (None, read.digest):
                # A dataset that has changed may or may not have held the one file that is asked about.
                yield Use(read.how, place, "path" if place in self.holders else OTHER_CONTENT, certain=False)
            elif place:
                yield Use(read.how, place, "path", is_seen)

    def uses_by(self, run: Run) -> list[Use]:
        """Returns all that the run did with it: as a file, as code, as arrays in memory and as weights."""
        training = run.training or NO_TRAINING
        reads = reads_of(run)
        for role, dataset in datasets_of(run):
            digests = () if dataset.sources else digests_in_memory(dataset)
            reads += [Read("data", "data in memory", digest, role=role) for digest in digests]
        reads += code_reads(codes_of(run))
        found = list(self.uses_among(reads))
        if not any(each.how == "started from" and each.by == "digest" for each in found):
            found[:0] = self._start_by_weights(run, training)
        found += self._other_uses_of_weights(run, training)
        # Whatever else a run did with a file, it also read it, which says nothing more.
        loaded = any(each.how not in _WEAK_USES and each.by != OTHER_CONTENT for each in found)
        return [each for each in dict.fromkeys(found) if not (loaded and each.how == "read as input")]

    def made_from_it(self, run: Run) -> dict[str, Use]:
        """Returns by their paths the exports and predictions that a checkpoint's own run made from it."""
        training, found = run.training or NO_TRAINING, {}
        own = self.own_checkpoints(training)
        # Only the weights tell which of several checkpoints a script loaded.
        evaluated = {each.weights for each in run.evaluations if each.code and each.weights}
        is_only_choice = len(files_of(training)) == 1
        for each in (each for each in run.artifacts if own and each.digest not in self.digests):
            if weights := each.weights or _weights_on_disk(each):
                if any(file in own for file in exported_from(replace(each, weights=weights), training)):
                    found[each.path] = Use("exported", own[0].path, "digest")
            elif each.path.endswith(_EXPORT_SUFFIXES) and run.unseen is not None:  # Else it is undecided.
                found[each.path] = Use("exported", own[0].path, "digest", certain=False)
            elif each.role == EVALUATION and any(map(set(self.file.weights).issuperset, evaluated or [()])):
                found[each.path] = Use("scored", own[0].path, "digest", is_only_choice or len(evaluated) == 1)
        return found

    def own_checkpoints(self, training: Training) -> list[Checkpoint]:
        """Returns those of a training's checkpoints that are the subject, or lie in it."""
        return [
            each
            for each in files_of(training)
            if not self.digests.isdisjoint([each.digest, *shard_digests(each.members.items())])
        ]

    def _start_by_weights(self, run: Run, training: Training) -> Iterator[Use]:
        """Yields `started from` if the run began with tensors of the subject that its writer trained."""
        held, start, named = set(self.file.weights), set(training.initial_weights), named_parent(run)
        is_teacher = any(each.role and each.digest in self.digests for each in run.inputs)
        if start & held - self.untrained - held_unchanged(held if is_teacher else (), training):
            yield Use("started from", (named or self.file).path, "weights", start <= held or not named)

    def _other_uses_of_weights(self, run: Run, training: Training) -> Iterator[Use]:
        """Yields the run's resumes from the subject's weights, and its evaluations and exports of them."""
        held, own = set(self.file.weights), {each.path for each in self.own_checkpoints(training)}
        for attempt in run.attempts:
            if attempt.resumed_from and attempt.resumed_from in own:
                yield Use("resumed from", attempt.resumed_from, "digest")
        yield from self.made_from_it(run).values()
        for file in self.own_checkpoints(training):
            if any(each.code and is_score_of(each, file, training) for each in run.evaluations):
                yield Use("scored", file.path, "digest")
        saved = {t for each in training.checkpoints for t in each.weights}.union(training.final_weights)
        if not own and held & saved <= set(training.initial_weights):
            used: list[tuple[str, tuple[str, ...]]] = [("scored", each.weights) for each in run.evaluations]
            used += [("exported", each.weights) for each in run.artifacts if each.digest not in self.digests]
            for how, weights in used:
                if held.issuperset(weights) and not self.untrained.issuperset(weights):
                    yield Use(how, self.file.path, "weights")


def subject_of(path: str, reads: Collection[Read], base: str | None = None) -> Subject:
    """Describes a path or digest, given all that some runs read.

    With their `base`, the folders above a path that none of them read are hashed, as moved datasets.
    """
    if _DIGEST.fullmatch(path) and not os.path.exists(path):
        return Subject(Checkpoint("", digest=path), {path})
    here = not is_bucket_url(path) and os.path.exists(path)
    file = identify(path, cached=True) if here else Checkpoint(identity(path))
    inside = {os.path.join(file.path, name): digest for name, digest in file.members.items()}
    subject = Subject(file, places={**inside, file.path: file.digest, path: file.digest})
    given, resolve = os.path.join(file.path, ""), _cached_realpath()
    for place in {each for read in reads for each in (read.path, read.url) if each}:
        real = identity(place) if is_bucket_url(place) else resolve(place)
        as_folder = os.path.join(real, "")
        if as_folder.startswith(given) or given.startswith(as_folder):
            subject.places[place] = subject.places.get(real) or (digest_now(place) if here else None)
            if not as_folder.startswith(given):
                subject.holders.add(place)
    subject.digests.update(filter(None, subject.places.values()))
    for read in (each for each in reads if each.digest and each.digest not in subject.digests):
        # What cannot be read here is known by the digests that were recorded for it, and so are its copies.
        is_gone = any(subject.places.get(each or "", "") is None for each in (read.path, read.url))
        if read.digest and (
            is_gone or (subject.places.get(read.path) and _has_legacy_digest(read.path, read.digest))
        ):
            subject.digests.add(read.digest)
    recorded = {read.digest for read in reads if read.digest}
    if here and base and recorded.isdisjoint(subject.digests) and not (file.weights or path.endswith(".py")):
        above = (digest for each in enclosing_folders(file.path, base) if (digest := digest_now(each)))
        subject.digests.update(itertools.islice(filter(recorded.__contains__, above), 1))
    if here and file.size is None and file.digest not in recorded:
        names = itertools.islice(
            (name for name in os.listdir(path) if name not in file.members), _MOST_CHILDREN
        )
        subject.digests.update(recorded.intersection(digest_now(os.path.join(path, name)) for name in names))
    subject.digests.discard(EMPTY_DIGEST)
    return subject


def why_never_recorded(path: str) -> tuple[str, ...]:
    """Returns why no record would show that a run had opened this file or folder, if that is so."""
    real = os.path.realpath(path)
    folder, name = (real, "") if os.path.isdir(real) else os.path.split(real)
    if name and is_credential_file(real) and f"{os.sep}." in real:
        return ("hidden files that are named like credentials are not recorded",)
    if is_excluded_folder(folder) or is_excluded_name(name):
        return ("files of the system, of packages and of tools are not recorded",)
    return ()


def _weights_on_disk(artifact: Artifact) -> tuple[str, ...]:
    """Returns the tensors of a model that was recorded without them, if it is still there."""
    with contextlib.suppress(OSError):
        if artifact.path.endswith(MODEL_SUFFIXES) and artifact.digest == digest_now(artifact.path):
            return checkpoint_weights(artifact.path)
    return ()


def _cached_realpath() -> Callable[[str], str]:
    """Returns `os.path.realpath` for many paths, which looks at each folder only once."""

    @functools.cache
    def resolve(path: str) -> str:
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return identity(path or ".")
        return os.path.join(resolve(folder), name)

    return resolve


def _has_legacy_digest(place: str, digest: str) -> bool:
    """Returns whether a folder has the digest by older runs' rule, which counted `.git` and the like."""
    with contextlib.suppress(OSError):
        return any(name[0] in "._" for name in os.listdir(place)) and has_digest(place, digest)
    return False
