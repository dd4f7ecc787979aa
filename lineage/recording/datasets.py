"""A dataset as it is stored: without secrets, and with the digests that the background has found."""

from __future__ import annotations

import functools
from concurrent.futures import Future
from dataclasses import replace

from lineage.process.threads import Lane
from lineage.provenance.digests import data_digest
from lineage.provenance.origins import origin_of
from lineage.recording.artifacts import NOT_READY, why_not_hashed
from lineage.redaction import redact
from lineage.run import Dataset, Operation, Source, Stage

MAX_SOURCES = 64
_MAX_KNOWN = 1024
_lane = Lane("lineage-data-digests")
_pending: dict[str, Future[str]] = {}


Digests = dict[int, tuple[Source, "str | None", Future[str]]]
"""By the identity of the source, which stays the same for as long as the user's dataset object does."""


class HashedDataset:
    def __init__(self, dataset: Dataset, known: Digests) -> None:
        if len(known) > _MAX_KNOWN:
            known.clear()
        for each in dataset.sources:
            known[id(each)] = known.get(id(each)) or (
                each,
                origin_of(each.path),
                _hash_in_background(each.path),
            )
        self._digests = {each.path: known[id(each)][2] for each in dataset.sources}
        sources = tuple(replace(each, url=known[id(each)][1], note=NOT_READY) for each in dataset.sources)
        pipeline = dataset.pipeline and _without_secrets(dataset.pipeline)
        self._dataset = replace(dataset, sources=sources, pipeline=pipeline)

    def current(self) -> Dataset:
        if ready := {path: digest for path, digest in self._digests.items() if digest.done()}:
            sources = tuple(_with_digest(each, ready.get(each.path)) for each in self._dataset.sources)
            self._dataset = replace(self._dataset, sources=sources)
            self._digests = {path: digest for path, digest in self._digests.items() if path not in ready}
        return self._dataset

    def set_size(self, size: int) -> None:
        self._dataset = replace(self._dataset, size=size)

    def keep_sources_of(self, earlier: HashedDataset) -> None:
        """Adds the earlier dataset's sources, since a training that changes data has learned from both."""
        paths = {each.path for each in self._dataset.sources}
        kept = [each for each in earlier.current().sources if each.path not in paths]
        self._dataset = replace(self._dataset, sources=(*self._dataset.sources, *kept[:MAX_SOURCES]))
        self._digests = {**earlier._digests, **self._digests}


def _without_secrets(stage: Stage) -> Stage:
    def clean(operation: Operation) -> Operation:
        return Operation(operation.name, redact(operation.params))

    return Stage(
        stage.name,
        redact(stage.params),
        tuple(map(clean, stage.operations)),
        stage.sampler and clean(stage.sampler),
        tuple(_without_secrets(child) for child in stage.children),
    )


def _hash_in_background(path: str) -> Future[str]:
    # Evaluating after each epoch must not queue one slow folder again and again.
    for finished in [
        each for each, digest in list(_pending.items()) if digest.done() or not _lane.is_running
    ]:
        _pending.pop(finished, None)
    if path not in _pending:
        _pending[path] = _lane.submit(functools.partial(data_digest, path, cached=True))
    return _pending[path]


def _with_digest(source: Source, digest: Future[str] | None) -> Source:
    if digest is None:
        return source
    if error := digest.exception():
        return replace(source, note=why_not_hashed(error))
    return replace(source, digest=digest.result(), note=None)
