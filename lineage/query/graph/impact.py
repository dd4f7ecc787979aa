"""Which runs a dataset, a checkpoint or a source file has touched, directly or through their ancestors."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import table_html
from lineage.query.graph.files import EVALUATION, NO_TRAINING, Read, written_by
from lineage.query.graph.joined_scripts import joined_scripts
from lineage.query.graph.link_keys import NODES, Node, keys_of, labelled
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.matches import writers_among
from lineage.query.graph.parents import with_earlier
from lineage.query.graph.relocation import BucketFiles
from lineage.query.graph.run_graph import Edge, RunGraph
from lineage.query.graph.subject import OTHER_CONTENT, Subject, Use, subject_of, why_never_recorded
from lineage.query.table.index.table import ORDER
from lineage.query.table.scanning import collector_paused, default_base
from lineage.run import Run
from lineage.storage.urls import is_bucket_url, location

_READ_LATER = f"read as {EVALUATION}"
_Label = tuple[str, str]
"""A folder's name, and a `Node.suffix`."""


@dataclass(frozen=True)
class Hop:
    """One run on the way from the path to an affected run."""

    run: str
    id: str | None
    how: str
    """What it did with `path`, such as `trained on`, `started from` or `read as teacher`."""
    path: str | None
    """None for final weights that are in no recorded file."""


@dataclass(frozen=True)
class _RunEntry:
    run: str
    id: str | None
    earlier: bool
    """It is not the latest run in its folder."""

    @property
    def label(self) -> str:
        """Its name as a RUN on the command line."""
        return f"{self.run}@{self.id}" if self.earlier and self.id else self.run


@dataclass(frozen=True)
class Affected(_RunEntry):
    """A run that used the path, or descends from one that did."""

    status: str
    by: str
    """How the first run on the way was found: by `digest`, `weights` or `path`."""
    certain: bool
    uses: tuple[str, ...]
    """All that it did with the path itself. Empty for a mere descendant."""
    way: tuple[Hop, ...]
    """From the run that used the path to this one."""
    checkpoints: tuple[str, ...]
    artifacts: tuple[str, ...]
    unseen: tuple[str, ...] = ()
    """Why it may have written further files, and so may have further descendants."""

    @property
    def way_text(self) -> str:
        """The way, in words."""
        first, *rest = self.way
        if rest:
            return f"{rest[-1].how} {self.way[-2].run}: {' > '.join(each.run for each in self.way)}"
        more = "".join([f"; also {how} it" for how in self.uses if how != first.how])
        return f"{first.how} {first.path}{' (by its path)' * (self.by == 'path')}{more}"


@dataclass(frozen=True)
class Undecided(_RunEntry):
    """A run that is not known to have used the path, but whose reads are not fully known."""

    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Impact:
    """All that one dataset, checkpoint or other file has touched."""

    path: str
    digest: str | None
    runs: tuple[Affected, ...]
    """Those that used it, in the order of their names, and then their descendants, nearest first."""
    other_versions: tuple[Affected, ...]
    """Runs that read the same path while it held something else."""
    unknown: tuple[Undecided, ...] = ()
    """Other runs that may have used it."""

    def __repr__(self) -> str:
        direct = sum(bool(each.uses) for each in self.runs)
        unknown = f"; not known for {len(self.unknown)}" * bool(self.unknown)
        return f"<Impact of {self.path}: used by {direct}, with descendants {len(self.runs)}{unknown}>"

    def _repr_html_(self) -> str:
        rows = []
        for run in self.runs:
            certain, checkpoint = "yes" if run.certain else "no", "".join(run.checkpoints[-1:])
            rows.append([run.label, run.way_text, certain, checkpoint, ", ".join(run.artifacts)])
        rows += [[each.label, f"not known: {'; '.join(each.reasons)}", "no", "", ""] for each in self.unknown]
        header = ["run", "way", "certain", "last checkpoint", "artifacts"]
        return table_html(header, rows, f"Impact of {self.path}")


def impact_of(path: StrPath, base: StrPath | None = None) -> Impact:
    """Finds the runs below a folder or bucket URL that used a path, and all that descends from them.

    `path` is a dataset, a file of one, a checkpoint, a source file or a digest, and need not exist now.
    Raises LineageError for a path that neither exists nor was recorded, and if the base holds no run.
    """
    given, source = location(path), location(default_base() if base is None else base)
    with collector_paused():
        search = _ImpactSearch(given, source)
        search.add_users()
        search.drop_backbone_sharers()
        search.add_descendants()
        others = tuple(each for label, each in search.other_versions.items() if label not in search.found)
        found, digest = tuple(search.found.values()), search.subject.file.digest
        impact = Impact(given, digest, found, others, search.unknown())
    if not (impact.digest or impact.runs):
        raise LineageError(f"{given}: there is no such file, and no run in {source} read that path")
    return impact


class _ImpactSearch:
    def __init__(self, path: str, base: str) -> None:
        table = LinkedTable(base)
        if not table:
            raise LineageError(f"{base} holds no lineage file; give a folder of runs")
        self._graph, self._bucket = RunGraph(table), BucketFiles(base) if is_bucket_url(base) else None
        names, cells = table.column("run"), table.column(NODES)
        self._nodes = {
            (names[row], each[0]): Node._make(each)
            for row in sorted(range(len(table)), key=table.column(ORDER).__getitem__)
            for each in cells[row]
        }
        # Runs that read the same share one tuple, so each is looked at once.
        self._reads = {id(node.reads): node.reads for node in self._nodes.values()}
        self.subject = subject_of(path, [Read(*each) for each in set().union(*self._reads.values())], base)
        self.found: dict[_Label, Affected] = {}
        self.other_versions: dict[_Label, Affected] = {}
        self._affected_paths: dict[_Label, set[str]] = {}
        """Of a run that is affected only in part: the paths of those results."""

    def add_users(self) -> None:
        """Finds the runs that used the subject itself, and those that read other content at its path."""
        subject = self.subject
        uses_of = functools.cache(lambda read: list(subject.uses_among([Read(*read)])))
        every = (
            (key, [use for read in reads for use in uses_of(read)]) for key, reads in self._reads.items()
        )
        indexed = {key: _summarize_uses(uses) for key, uses in every if uses}
        told = {key for key, (use, _) in indexed.items() if _index_suffices(use, subject)}
        known_users = {name for (name, _), node in self._nodes.items() if id(node.reads) in told}
        runs = self._read_candidate_runs(
            known_users.difference(name for name, suffix in self._nodes if suffix)
        )
        for label, node in self._nodes.items():
            run = runs.get(label)
            uses = subject.uses_by(run) if run else None
            if summary := _summarize_uses(uses) if uses else indexed.get(id(node.reads)):
                first, hows = summary
                way = (Hop(label[0], node.id, first.how, first.path),)
                entry = self._affected_entry(label, first.by, first.certain, hows, way)
                if first.by == OTHER_CONTENT:
                    self.other_versions[label] = entry
                else:
                    self.found[label] = entry
                    if run:
                        self._limit_if_used_after_training(label, run)
                    elif hows == (_READ_LATER,):
                        self._limit_to_artifacts(label, node.artifacts)

    def drop_backbone_sharers(self) -> None:
        """Drops the runs whose start has tensors of the checkpoint, but more of another."""
        weak = {key for key, e in self.found.items() if e.by == "weights" and e.uses == ("started from",)}
        for edge in self._graph.edges if weak else ():
            if (label := edge.child_label) in weak and label in self.found and not edge.role:
                start = (self._read_run(label).training or NO_TRAINING).initial_weights
                if edge.matched > len(set(start).intersection(self.subject.file.weights)):
                    del self.found[label]
                elif len(edge.paths) > 1 or not edge.certain:
                    self.found[label] = replace(self.found[label], certain=False)

    def add_descendants(self) -> None:
        """Adds the descendants of the runs found so far, nearest first, by a certain way if there is one."""
        children: defaultdict[_Label, list[Edge]] = defaultdict(list)
        for edge in self._graph.edges if self.found else ():
            children[edge.parent_label].append(edge)
        for is_followed in (lambda e: e.certain and self.found[e.parent_label].certain, lambda e: e.leads_on):
            queue = [label for label in self.found if label in children]
            for label in queue:
                queue += self._add_children(filter(is_followed, children.get(label, ())))
        self._add_children([edge for label in self.found for edge in children.get(label, ())])

    def unknown(self) -> tuple[Undecided, ...]:
        """Returns the other runs that may have used the subject."""
        path = self.subject.file.path
        of_all = why_never_recorded(path) if os.path.isabs(path) else ()
        return tuple(
            Undecided(name, node.id, bool(suffix), of_all + node.unknown_reads)
            for (name, suffix), node in self._nodes.items()
            if (of_all or node.unknown_reads) and (name, suffix) not in self.found
        )

    def _add_children(self, edges: Iterable[Edge]) -> list[_Label]:
        """Adds the edges' children. Returns those that are new, or that are now affected as a whole."""
        added = []
        for edge in sorted(edges):
            label, followed = edge.child_label, self._affected_paths.get(edge.parent_label)
            if followed is not None and followed.isdisjoint(edge.paths):
                continue
            if label not in self.found or (label in self._affected_paths and edge.role != EVALUATION):
                parent = self.found[edge.parent_label]
                uses = self.found[label].uses if label in self.found else ()
                how = f"read as {edge.role} a file of" if edge.role else "started from"
                hop = Hop(edge.child, self._nodes[label].id, how, edge.paths[-1] if edge.paths else None)
                certain = parent.certain and edge.certain
                self.found[label] = self._affected_entry(label, parent.by, certain, uses, (*parent.way, hop))
                self._affected_paths.pop(label, None)
                if edge.role == EVALUATION:
                    self._limit_to_artifacts(label, self._nodes[label].artifacts)
                added.append(label)
        return added

    def _limit_if_used_after_training(self, label: _Label, run: Run) -> None:
        """Limits a run that used the subject only after its training to the artifacts made from it."""
        subject, uses = self.subject, set(self.found[label].uses)
        if subject.own_checkpoints(run.training or NO_TRAINING) and uses <= {"exported", "scored"}:
            self._limit_to_artifacts(label, subject.made_from_it(run))
        elif uses <= {_READ_LATER, "ran"} and not subject.uses_by(Run(code=run.code, attempts=run.attempts)):
            scripts = [each for each in joined_scripts(run) if subject.uses_by(each)]
            self._limit_to_artifacts(
                label, [file.path for each in scripts or [run] for file in each.artifacts]
            )

    def _limit_to_artifacts(self, label: _Label, artifacts: Iterable[str]) -> None:
        """Marks only these artifacts of a run as affected, and none of its checkpoints."""
        paths = self._affected_paths[label] = set(artifacts)
        listed = zip(self._nodes[label].artifacts, self.found[label].artifacts)
        places = tuple(place for path, place in listed if path in paths)
        self.found[label] = replace(self.found[label], checkpoints=(), artifacts=places)

    def _read_candidate_runs(self, known_users: set[str]) -> dict[_Label, Run]:
        """Reads the runs that may have used the subject as weights or code, which nodes do not show."""
        subject, graph, file = self.subject, self._graph, self.subject.file
        own = graph.making(keys_of([*subject.digests, *file.weights]))
        writers, similar = writers_among(file, with_earlier(graph.runs(own))) if file.weights else ([], [])
        for match in writers or similar:
            subject.untrained.update((match.run.training or NO_TRAINING).initial_weights)
        if file.size is None:  # In a folder, one checkpoint may be what another's writer began with.
            for training in (match.run.training or NO_TRAINING for match in writers):
                saved = {tensor for each in training.checkpoints for tensor in each.weights}
                subject.untrained -= saved.intersection(file.weights).difference(training.initial_weights)
        rows = graph.reading(
            keys_of([*subject.digests, *subject.places, *set(file.weights) - subject.untrained])
        )
        rows.difference_update(map(graph.rows.__getitem__, known_users))
        return {(each.name, suffix): run for each in graph.runs(rows | own) for suffix, run in labelled(each)}

    def _affected_entry(
        self, label: _Label, by: str, certain: bool, uses: tuple[str, ...], way: tuple[Hop, ...]
    ) -> Affected:
        """Describes a run that was reached in this way, with its current status and its outputs."""
        node, (name, suffix) = self._nodes[label], label
        status = self._read_run(label).status.value if node.status == "running" else node.status
        outputs = [node.checkpoints, node.artifacts]
        if self._bucket:
            run = self._read_run(label)
            urls = {each.path: each.url for each in self._bucket.with_urls(run, written_by(run))}
            outputs = [tuple(urls.get(path) or path for path in paths) for paths in outputs]
        checkpoints, artifacts = outputs
        return Affected(
            name,
            node.id,
            bool(suffix),
            status,
            by,
            certain,
            uses,
            way,
            checkpoints,
            artifacts,
            node.unwatched,
        )

    def _read_run(self, label: _Label) -> Run:
        """Reads a run in full. It is empty if it has been deleted since it was listed."""
        folders = self._graph.runs([self._graph.rows[label[0]]])
        return next((run for each in folders for suffix, run in labelled(each) if suffix == label[1]), Run())


def _index_suffices(use: Use, subject: Subject) -> bool:
    """Returns whether the run need not be read. Only its record has its other uses of weights."""
    return (use.how, use.by) == ("started from", "digest") or not subject.file.weights


def _summarize_uses(uses: list[Use]) -> tuple[Use, tuple[str, ...]]:
    """Returns the first use that is certain, or else the first, and each distinct `Use.how`."""
    real = [each for each in uses if each.by != OTHER_CONTENT] or uses
    return max(real, key=lambda each: each.certain), tuple(dict.fromkeys(each.how for each in real))
