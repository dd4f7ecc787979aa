"""A run's inputs and outputs as they may be published: by their last names and their digests."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from lineage.exporting.publishing import Publisher
from lineage.query.graph.files import POSSIBLE_INPUT, Read, datasets_of, digests_in_memory, reads_of
from lineage.query.graph.parents import Link
from lineage.redaction import is_credential_file
from lineage.run import Checkpoint, Run
from lineage.summary.annotations import key_of


class PublicFile(NamedTuple):
    name: str
    key: str
    """The name with the start of its digest, or else of a hash of its path. It is the same in all runs."""
    digest: str | None


class Input(NamedTuple):
    file: PublicFile
    role: str
    link: Link | None
    """To the run that wrote it."""


def public_file(file: Checkpoint | Read, public: Publisher) -> PublicFile:
    name = public.file_name(file.path)
    mark = file.digest or hashlib.sha256(file.path.encode(errors="replace")).hexdigest()
    return PublicFile(name, f"{name}@{mark.rpartition(':')[2][:12]}", file.digest)


def linked_files(link: Link, public: Publisher) -> list[PublicFile]:
    """Return what a child took from its parent, under the parent's names, so that a copy joins the two."""
    if not link.parent or link.tied or link.role == POSSIBLE_INPUT or not (link.certain or link.reads):
        return []
    weights = Checkpoint(f"{key_of(link.parent)}/final weights")
    return [public_file(each, public) for each in link.checkpoints or [weights]]


def inputs_of(run: Run, links: Iterable[Link], public: Publisher) -> list[Input]:
    """Return all that a run is known to have read, given the links to its parents."""
    inputs: list[Input] = []
    linked: set[str] = set()
    for link in links:
        if files := linked_files(link, public):
            inputs += [Input(each, public.text(link.role or "parent"), link) for each in files]
            linked.update(each.path for each in link.reads)
    hub_name = run.training and run.training.parent and run.training.parent.hub_name
    for read in reads_of(run):
        if read.path not in linked and read.role != POSSIBLE_INPUT and not is_credential_file(read.path):
            file = public_file(read, public)
            if read.kind == "parent" and hub_name:
                file = PublicFile(hub_name, file.key.replace(file.name, hub_name, 1), file.digest)
            inputs.append(Input(file, public.text(read.role or read.kind), None))
    for role, dataset in datasets_of(run):
        for digest in digests_in_memory(dataset):
            inputs.append(Input(PublicFile("in memory", f"in-memory@{digest[:12]}", digest), role, None))
    return inputs
