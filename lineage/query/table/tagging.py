"""Tagging a run and writing a note on it, in its folder or its bucket."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.query.table.scanning import load_run, reload_run
from lineage.run import Run
from lineage.storage.copying import copy_file
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url, join
from lineage.summary.annotations import (
    Annotation,
    encode_annotation,
    key_of,
    next_annotation_name,
    with_annotations,
)

MAX_TAG_LENGTH = 100
MAX_NOTE_LENGTH = 10_000


def tag_run(run: Run | StrPath, add: str | Iterable[str] = (), *, remove: str | Iterable[str] = ()) -> Run:
    """Adds and removes tags, and returns the run with those that it has now.

    Raises `LineageError` for a tag that is not one line of up to 100 characters, or that cannot be removed.
    """
    return tag_runs([run], add=add, remove=remove)[0]


def tag_runs(
    runs: Iterable[Run | StrPath], *, add: str | Iterable[str], remove: str | Iterable[str]
) -> list[Run]:
    """Tags several runs. Nothing is written unless they all exist, and one holds each removed tag."""
    added, removed = _validate_tags(add), _validate_tags(remove)
    if both := set(added).intersection(removed):
        raise LineageError(f"{min(both)!r} is to be both added and removed; choose one")
    current = list(map(_read_afresh, runs))
    held = sorted({tag for run in current for tag in run.tags})
    if absent := [tag for tag in removed if tag not in held]:
        known = f"its tags are {', '.join(held)}" if held else "it has none"
        raise LineageError(f"{current[0].name} has no tag {absent[0]!r}; {known}")

    def changed(run: Run) -> Run:
        new = tuple(tag for tag in added if tag not in run.tags)
        gone = tuple(tag for tag in removed if tag in run.tags)
        return _write_annotation(run, Annotation(key_of(run), new, gone)) if new or gone else run

    return list(map(changed, current))


def note_run(run: Run | StrPath, text: str | None) -> Run:
    """Replaces the note, and returns the run with it. None or an empty text removes it.

    Raises `LineageError` for a note of over 10,000 characters.
    """
    note = _validate_text((text or "").strip(), "a note", MAX_NOTE_LENGTH)
    current = _read_afresh(run)
    return (
        current
        if note == (current.note or "")
        else _write_annotation(current, Annotation(key_of(current), note=note))
    )


def _validate_tags(given: str | Iterable[str]) -> tuple[str, ...]:
    tags = [
        _validate_text(tag, "a tag", MAX_TAG_LENGTH).strip()
        for tag in ([given] if isinstance(given, str) else given)
    ]
    for tag in tags:
        if not tag or not tag.isprintable():
            raise LineageError(f"{tag!r} is no tag: give a word or a few, on one line")
    return tuple(dict.fromkeys(tags))


def _validate_text(text: object, what: str, limit: int) -> str:
    if not isinstance(text, str):
        raise LineageError(f"{what} must be text, not {type(text).__name__}")
    if len(text) > limit:
        raise LineageError(f"{what} may have {limit} characters, and this one has {len(text)}; shorten it")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise LineageError(f"{what} holds bytes that are no text; check the terminal's encoding") from None
    return text


def _read_afresh(run: Run | StrPath) -> Run:
    """Reads the run from its folder, since a `Run` object may be older than the tags there."""
    return reload_run(run) if isinstance(run, Run) else load_run(run)


def _write_annotation(run: Run, annotation: Annotation) -> Run:
    """Stores a change of tags or note as a new file in the run's folder, and returns the changed run."""
    name = next_annotation_name(os.listdir(mirror_of(run.folder, deep=False).folder))
    content = encode_annotation(annotation)
    if is_bucket_url(run.folder):
        with tempfile.TemporaryDirectory() as scratch:
            replace_file(local := os.path.join(scratch, name), content)
            copy_file(local, join(run.folder, name))
    else:
        try:
            replace_file(os.path.join(run.folder, name), content)
        except OSError as error:
            raise LineageError(
                f"cannot write in {run.folder}: {error.strerror}; tags and notes are kept there"
            ) from error
    return with_annotations(run, [annotation])
