"""Tags and notes. Each change is a small file of its own in the run's folder, which is never written again.

So they need no lock, neither beside a live recorder nor beside each other, and they work in a bucket.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Optional

import msgspec

from lineage.run import Run
from lineage.summary.names import ANNOTATION, annotation_name_at


@dataclass(frozen=True)
class Annotation:
    """One change to a training's tags or note."""

    training: str
    """What `key_of` gives for it."""
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    note: Optional[str] = None  # noqa: UP045 - msgspec evaluates this on Python 3.9
    """None keeps the note, and an empty one removes it."""


def next_annotation_name(names: Iterable[str]) -> str:
    """Returns a name that sorts after those in `names`, even if this host's clock is behind."""
    latest = max((int(found[1]) for found in map(ANNOTATION.fullmatch, names) if found), default=0)
    return annotation_name_at(max(time.time_ns(), latest + 1), os.urandom(6).hex())


def key_of(run: Run) -> str:
    """Returns the run's id, or else its first file's name: a SummaryCollector's run has no id."""
    return run.id or next(iter(run.files), "")


def encode_annotation(annotation: Annotation) -> bytes:
    """Returns the bytes of an annotation file."""
    return json.dumps(asdict(annotation), ensure_ascii=False).encode() + b"\n"


def annotated(run: Run, files: Mapping[str, bytes]) -> Run:
    """Returns the run and its earlier runs with their tags and notes, from annotation files by name."""
    annotations, warnings = [], []
    for name in sorted(files):
        try:
            annotations.append(msgspec.json.decode(files[name], type=Annotation))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            warnings.append(f"{os.path.join(run.folder, name)}: it is no tag or note: {error}")
    return replace(
        with_annotations(run, annotations),
        earlier=tuple(with_annotations(each, annotations) for each in run.earlier),
        warnings=(*run.warnings, *warnings),
    )


def with_annotations(run: Run, annotations: Iterable[Annotation]) -> Run:
    """Returns the run with the annotations that are about it applied, in the given order."""
    tags, note = set(run.tags), run.note
    for each in annotations:
        if each.training == run.id or each.training in (run.files or [""]):
            tags = tags.difference(each.remove).union(each.add)
            note = note if each.note is None else each.note or None
    return replace(run, tags=tuple(sorted(tags)), note=note)
