"""Where a file came from: the run that wrote it, every step before that, and the files at the top."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import table_html
from lineage.provenance.model_folders import is_weights
from lineage.query.graph.checkpoint_metrics import is_overwritten, scores_of
from lineage.query.graph.files import (
    EVALUATION,
    MODEL_SUFFIXES,
    NO_TRAINING,
    Read,
    as_read,
    reads_of,
    unknown_reads,
)
from lineage.query.graph.identify import identify
from lineage.query.graph.joined_scripts import author_of, joined_scripts
from lineage.query.graph.link_keys import keys_of
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.matches import Match, find_writers
from lineage.query.graph.parents import Family, Link, held_unchanged, with_earlier
from lineage.query.graph.possible_writers import PossibleWriters
from lineage.query.graph.relocation import BucketFiles, packed_files
from lineage.query.graph.run_graph import RunGraph
from lineage.query.graph.writers import EMPTY_DIGEST
from lineage.query.table.display import scores_text
from lineage.query.table.scanning import collector_paused, default_base
from lineage.run import Checkpoint, Run, Values
from lineage.storage.urls import is_bucket_url

_RunRead = tuple[int, str, "str | None"]
"""The `id()` of a run, and the path and role of a file that it read."""
_Entry = TypeVar("_Entry", Match, Link)


@dataclass(frozen=True)
class SourceFile:
    """A file or folder at the top of a chain: it is no code, and no run wrote it."""

    path: str
    digest: str | None
    url: str | None
    """The bucket URL that it was staged from."""
    read_by: tuple[str, ...]
    """The runs that read it, each as a RUN on the command line."""
    missing_run: bool = False
    """It holds weights that came from no model hub, so the run that wrote it is missing."""
    hub_name: str | None = None
    revision: str | None = None
    possible_writers: tuple[str, ...] = ()
    """Runs that wrote it before it was changed, that wrote it and are in the trash, or that were not fully
    watched and ran when it last changed."""


@dataclass(frozen=True)
class Trace:
    """The origin and the family of one file or folder."""

    checkpoint: str
    """The path that was given."""
    digest: str
    writers: tuple[Match, ...]
    """More than one is a tie, as when a seeded training was repeated, unless each wrote a `part`."""
    relatives: tuple[Match, ...]
    """If no run wrote the file: those that trained most of its tensors."""
    ancestors: tuple[Link, ...]
    """Nearest first."""
    descendants: tuple[Link, ...]
    """Of the writers. If there is none, the runs that used the file, and their descendants."""
    scored_by: tuple[Match, ...] = ()
    """Other runs that evaluated its weights."""
    earlier: frozenset[tuple[str, str | None]] = frozenset()
    """The name and id of each of these runs that is not the latest in its folder."""
    sources: tuple[SourceFile, ...] = ()
    packed: frozenset[str] | None = field(default=None, repr=False)
    """If the runs lie in an unpacked pack: the digests of the files that it holds."""

    @property
    def runs(self) -> list[Run]:
        """The writers and all their ancestors, each once and after its own parents."""
        parents: dict[int, list[Run]] = {}
        for link in self.ancestors:
            parents.setdefault(id(link.child), []).extend(filter(None, [link.parent]))
        done: dict[int, Run] = {}
        pending = [match.run for match in reversed(self.writers)]
        while pending:
            if before := parents.pop(id(pending[-1]), None):
                pending += sorted(before, key=lambda run: -(run.started or 0))
            else:
                done.setdefault(id(pending[-1]), pending.pop())
        return list(done.values())

    @property
    def unknown(self) -> dict[str, tuple[str, ...]]:
        """Why the chain may have gaps, for each of `runs` whose reads are not fully known, by its label."""
        return {self.label(run): reasons for run in self.runs if (reasons := unknown_reads(run))}

    def label(self, run: Run) -> str:
        """Returns the run's name as a RUN on the command line."""
        return f"{run.name}@{run.id}" if run.id and (run.name, run.id) in self.earlier else run.name

    def __repr__(self) -> str:
        writers = " or ".join(match.run.name for match in self.writers[:3]) or "no recorded run"
        counts = f"ancestors: {len(self.ancestors)}, descendants: {len(self.descendants)}"
        return f"<Trace of {self.checkpoint}: written by {writers}; {counts}>"

    def _repr_html_(self) -> str:
        def link_row(relation: str, link: Link, run: Run | None, metrics: Values) -> list[str]:
            relation = relation if link.certain else f"possibly {relation}"
            name = self.label(run) if run else "no recorded run"
            files = files_text(link.parent, link.checkpoints)
            return [relation, name, scores_text(metrics), files, link.evidence]

        rows = [["source", "", "", each.url or each.path, ""] for each in self.sources]
        rows += [link_row(f"parent of {e.child.name}", e, e.parent, e.metrics) for e in self.ancestors[::-1]]
        roles = {"wrote it": self.writers, "trained part of it": self.relatives, "scored it": self.scored_by}
        for relation, matches in roles.items():
            for each in matches:
                found = [files_text(each.run, each.checkpoints, each.epoch), each.evidence]
                cells = found if each.matched or each.checkpoints else ["", ""]
                rows.append([relation, self.label(each.run), scores_text(each.metrics), *cells])
        for link in self.descendants:
            relation = f"child of {link.parent.name if link.parent else 'it'}"
            rows.append(link_row(relation, link, link.child, link.child.metrics))
        caption = self.checkpoint if self.writers else f"No recorded run wrote {self.checkpoint}"
        return table_html(["", "run", "metrics", "file", "evidence"], rows, caption)


def files_text(writer: Run | None, files: Sequence[Checkpoint], epoch: int | None = None) -> str:
    """Returns the files as alternatives, or which weights of the run are meant if there is no file."""
    note = " (not in the bucket)" if writer and is_bucket_url(writer.folder) else ""
    is_final = epoch is None or (writer and writer.training and writer.training.epoch == epoch)
    saved = writer.training.checkpoints if writer and writer.training else ()
    gone = {each for each in files if writer and each in saved and is_overwritten(each, writer)}
    places = dict.fromkeys(
        (each.url or each.path + note) + " (since overwritten)" * (each in gone) for each in files
    )
    return " or ".join(places) or ("its final weights" if is_final else f"its weights at epoch {epoch}")


def trace_checkpoint(checkpoint: StrPath, base: StrPath | None = None) -> Trace:
    """Traces any local file or folder, by its content, through the runs below a folder or bucket URL.

    The base defaults to `runs`, or else the current folder. Returns a `Trace`, whose `writers` are empty if
    no run wrote the file. Raises LineageError if the file or the base cannot be read.
    """
    path, base = os.fspath(checkpoint), default_base() if base is None else os.fspath(base)
    if is_bucket_url(path):
        raise LineageError(f"{path}: checkpoints are not fetched; download it, and give the local file")
    if not os.path.exists(path):
        raise LineageError(f"{path}: there is no such file; give a file first, and then the folder of runs")
    file = identify(path)
    with collector_paused():
        trace = _build_trace(path, file, RunGraph(LinkedTable(base)), base)
    if not is_bucket_url(base):
        packed = packed_files(base)
        return trace if packed is None else replace(trace, packed=frozenset(packed))
    bucket = BucketFiles(base)
    return replace(
        trace,
        writers=_with_bucket_urls(trace.writers, bucket),
        relatives=_with_bucket_urls(trace.relatives, bucket),
        ancestors=_with_bucket_urls(trace.ancestors, bucket),
        descendants=_with_bucket_urls(trace.descendants, bucket),
    )


def _build_trace(path: str, file: Checkpoint, graph: RunGraph, base: str) -> Trace:
    """Finds the runs that wrote, evaluated or used the file, and their relatives."""
    assert file.digest
    writers, similar = find_writers(file, graph, base)
    found = [match.run for match in writers]
    # Tensors that the writer never trained would lead to every run with the same seed.
    untrained = {tensor for run in found for tensor in (run.training or NO_TRAINING).initial_weights}
    # Where the writer is known, its links tell who read the file, and only weights can have been evaluated.
    clues = [*(() if writers else _content_digests(as_read(file))), *set(file.weights) - untrained]
    readers = graph.runs(graph.reading(keys_of(clues)))
    users = [] if writers else [link for run in with_earlier(readers) for link in _links_from_file(file, run)]
    first = found or list({id(link.child): link.child for link in users}.values())
    runs = graph.relatives({graph.rows[run.name] for run in first}, ancestors=bool(writers))
    family, most = Family(runs), max((match.matched for match in similar), default=0)
    others = [run for run in with_earlier(readers) if all(run is not each for each in found)]
    folders = [*runs, *readers, *graph.runs(graph.rows[each.run.name] for each in similar)]
    ancestors, later = _without_later_reads(family.ancestors(*found), writers)
    trace = Trace(
        path,
        file.digest,
        tuple(writers),
        tuple(each for each in similar if each.matched == most and not writers),
        ancestors,
        (*users, *family.descendants(*first)),
        tuple(
            Match(run, (), "weights", metrics=scores) for run in others if (scores := scores_of(run, file))
        ),
        frozenset((each.name, each.id) for run in folders for each in run.earlier),
    )
    return replace(trace, sources=_source_files(trace, family, later, graph))


def _without_later_reads(links: list[Link], writers: list[Match]) -> tuple[tuple[Link, ...], set[_RunRead]]:
    """Splits off the inputs of joined scripts that wrote no file of the chain. Returns both parts."""
    reached = {id(each.run): (each.run, set(each.checkpoints)) for each in writers}
    kept: set[int] = set()
    while True:
        later = {
            (id(run), *read)
            for run, files in reached.values()
            for read in _unrelated_script_inputs(run, files)
        }
        new = [
            link
            for link in links
            if id(link) not in kept and id(link.child) in reached
            if not (link.reads and later.issuperset((id(link.child), e.path, e.role) for e in link.reads))
        ]
        if not new:
            return tuple(link for link in links if id(link) in kept), later
        for link in new:
            kept.add(id(link))
            if link.parent:
                reached.setdefault(id(link.parent), (link.parent, set()))[1].update(link.checkpoints)


def _unrelated_script_inputs(run: Run, files: set[Checkpoint]) -> set[tuple[str, str | None]]:
    """Returns the path and role of what joined scripts read, unless one of `files` was made from it."""
    authors, scripts = [author_of(run, [each]) for each in files], joined_scripts(run)
    needed = {each.path for author in authors if author is not run for each in author.inputs}
    return {
        (e.path, e.role)
        for script in scripts
        for e in script.inputs
        if e.role == EVALUATION and e.path not in needed
    }


def _source_files(
    trace: Trace, family: Family, later: set[_RunRead], graph: RunGraph
) -> tuple[SourceFile, ...]:
    """Returns the files that the trace's runs read and that no run wrote, except for the reads in `later`."""
    reads = [
        (run, read)
        for run in trace.runs
        for read in family.sources(run)
        if (id(run), read.path, read.role) not in later
    ]
    suspects = PossibleWriters(graph, [read for _, read in reads])
    found: dict[tuple[str, str | None], SourceFile] = {}
    for run, read in reads:
        parent = (run.training and run.training.parent) or Checkpoint("")
        source = SourceFile(read.path, read.digest, read.url, ())
        if read.kind == "parent" and parent.hub_name:
            source = replace(source, hub_name=parent.hub_name, revision=parent.revision)
        elif read.kind == "parent" or read.path.endswith(MODEL_SUFFIXES):
            source = replace(source, missing_run=True)
        source = found.setdefault(key := (read.path, read.digest), source)
        readers = tuple(dict.fromkeys([*source.read_by, trace.label(run)]))
        linked = {link.parent.name for link in family.parents(run) if link.parent and read in link.reads}
        writers = dict.fromkeys([*source.possible_writers, *suspects.of(read, run)])
        unlinked = tuple(each for each in writers if each not in readers and each not in linked)
        found[key] = replace(source, read_by=readers, possible_writers=unlinked)
    return tuple(found.values())


def _links_from_file(file: Checkpoint, run: Run) -> Iterator[Link]:
    """Yields a link for each way in which the run used a file that no run wrote."""
    training = run.training or NO_TRAINING
    start, contents = set(training.initial_weights), _content_digests(as_read(file))
    reads = [each for each in reads_of(run) if not contents.isdisjoint(_content_digests(each))]
    roles = dict.fromkeys(each.role for each in reads if each.kind != "parent")
    matched = len(start.intersection(file.weights) - held_unchanged(file.weights * any(roles), training))
    named = any(each.kind == "parent" for each in reads)
    if matched or named:
        roles.pop(None, None)
        yield Link(None, run, (file,), matched, len(start), named=named)
    for role in roles:
        yield Link(None, run, (file,), named=True, role=role or "input", by="digest")


def _content_digests(read: Read) -> set[str]:
    """Returns the digests that identify a file or folder: its own, and those of a model's shards."""
    shards = (digest for name, digest in read.members if is_weights(name))
    return {digest for digest in (read.digest, *shards) if digest and digest != EMPTY_DIGEST}


def _with_bucket_urls(entries: Sequence[_Entry], bucket: BucketFiles) -> tuple[_Entry, ...]:
    writers = (each.run if isinstance(each, Match) else each.parent for each in entries)
    return tuple(
        replace(each, checkpoints=bucket.with_urls(run, each.checkpoints)) if run else each
        for each, run in zip(entries, writers)
    )
