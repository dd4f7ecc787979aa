"""Whether data went into a file's weights, and the gaps in its trace that leave this open."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lineage.errors import LineageError
from lineage.provenance.digests import file_digest, folder_digest, folder_files
from lineage.query.graph.files import (
    DAMAGED,
    EVALUATION,
    MODEL_SUFFIXES,
    Read,
    reads_of,
    unknown_reads,
    unwatched_reasons,
)
from lineage.query.graph.impact import impact_of
from lineage.query.graph.link_keys import NODES, Node
from lineage.query.graph.linked_table import LinkedTable
from lineage.query.graph.parents import Link
from lineage.query.graph.run_graph import RunGraph
from lineage.query.graph.subject import OTHER_CONTENT, subject_of, why_never_recorded
from lineage.query.graph.trace import Trace
from lineage.query.graph.writers import EMPTY_DIGEST
from lineage.query.table.index.table import Table
from lineage.query.table.quieting import only_warnings
from lineage.run import Run

PASSED, FAILED, UNKNOWN = "passed", "failed", "unknown"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
Objection = tuple[str, str]
"""`failed` or `unknown`, and the reason."""


def gaps(run: Run, reads: Sequence[Read], trace: Trace) -> Iterator[Objection]:
    """Yields why the run may have parents or sources that the trace lacks."""
    label, paths = trace.label(run), {each.path for each in reads}
    for reason in unknown_reads(run, reads):
        cure = "; record it again with `lineage run --strace`" if reason in unwatched_reasons(run) else ""
        yield UNKNOWN, f"the reads of {label} are not fully known: {reason}{cure}"
    for source in (each for each in trace.sources if label in each.read_by and each.path in paths):
        if source.missing_run or source.hub_name:
            yield UNKNOWN, f"{label} loaded {source.hub_name or source.path}, which no recorded run trained"
        for writer in source.possible_writers:
            yield UNKNOWN, f"{label} read {source.path}, which may come from {writer}"


class OtherRuns:
    """What the runs outside a file's trace tell about its sources."""

    def __init__(self, base: str) -> None:
        self._base = base

    @functools.cached_property
    def _table(self) -> Table:
        with only_warnings(lambda _: False):  # The trace has given them.
            return LinkedTable(self._base)

    def damage(self, trace: Trace) -> Iterator[Objection]:
        """Yields an objection for each run with a damaged record, if the trace has any source."""
        for name, nodes in zip(self._table.column("run"), self._table.column(NODES)) if trace.sources else ():
            if DAMAGED in Node._make(nodes[-1]).unknown_reads:
                yield UNKNOWN, f"the record of {name} is damaged, and that run may have written a source"

    def made_from(self, path: str, digests: set[str]) -> list[str]:
        """Returns the runs that wrote any of the contents, and that the data at `path` may have reached."""
        makers = RunGraph(self._table).runs_making(digests)
        writers = {(run.name, run.id) for run in makers if any(e.digest in digests for e in run.artifacts)}
        if not writers:
            return []
        impact = impact_of(path, self._base)
        return [each.label for each in (*impact.runs, *impact.unknown) if (each.run, each.id) in writers]


class _Visit(NamedTuple):
    run: Run
    way: tuple[str, ...]
    """From this run to the file's writer."""
    fed_training: bool
    is_certain: bool = True
    of_evaluation: bool = False
    """The visit is to what the run was evaluated on, and not to its other reads."""


class HeldOut:
    """Data that must not have gone into the weights of a traced file."""

    def __init__(self, path: str, trace: Trace, other_runs: OtherRuns) -> None:
        if not os.path.exists(path):
            raise LineageError(f"{path}: there is no such file or folder; give the data, on this machine")
        self._path, self._trace, self._other_runs = path, trace, other_runs
        self._parents: defaultdict[int, list[Link]] = defaultdict(list)
        for link in trace.ancestors:
            self._parents[id(link.child)].append(link)
        self._subject = subject_of(path, [read for run in trace.runs for read in reads_of(run)])
        self._files = {file_digest(file): file for _, file, _ in folder_files(path)}
        self._files.pop(EMPTY_DIGEST, None)
        if not self._files:
            raise LineageError(f"{path} is empty, so there is nothing to look for; give the data itself")
        self._subject.digests.update(self._files)

    def objections(self) -> Iterator[Objection]:
        """Yields why the data did or may have gone into the weights. Evaluating on it is no objection."""
        trace = self._trace
        for file in self._files.values():
            yield from ((UNKNOWN, f"{file}: {reason}") for reason in why_never_recorded(file))
        has_no_training = all(each.is_step for each in trace.runs)
        queue = [_Visit(each.run, (trace.label(each.run),), has_no_training) for each in trace.writers]
        seen = set()
        for visit in queue:
            run, fed_training = visit.run, visit.fed_training or not visit.run.is_step
            if (key := (id(run), fed_training, visit.is_certain, visit.of_evaluation)) in seen:
                continue
            seen.add(key)
            reads = [each for each in reads_of(run) if (each.role == EVALUATION) == visit.of_evaluation]
            links = [e for e in self._parents[id(run)] if (e.role == EVALUATION) == visit.of_evaluation]
            if fed_training or not trace.checkpoint.lower().endswith(_TEXT_SUFFIXES):
                # A step after the training may have calibrated the weights on the data, or only tested them.
                for state, reason in self._read_objections(run, reads, links, visit.way):
                    yield state if fed_training and visit.is_certain else UNKNOWN, reason
            else:  # Predictions hold no weights, so only the models that made them count.
                yield from gaps(run, [each for each in reads if each.path.endswith(MODEL_SUFFIXES)], trace)
            for link, parent in ((each, each.parent) for each in links if each.parent):
                way = (trace.label(parent), *visit.way)
                queue.append(_Visit(parent, way, fed_training, visit.is_certain and link.certain))
                if fed_training and _may_be_predictions(link, parent):
                    queue.append(_Visit(parent, way, True, is_certain=False, of_evaluation=True))

    def _read_objections(
        self, run: Run, reads: list[Read], links: list[Link], way: tuple[str, ...]
    ) -> Iterator[Objection]:
        """Yields the objections to one run's reads. `way` leads from that run to the file's writer."""
        proven = {read for link in links if link.by == "digest" for read in link.reads}
        onward = f", and that went on: {' > '.join(way)}" * (len(way) > 1)
        yield from gaps(run, reads, self._trace)
        for read in reads:
            use = next(self._subject.uses_among([read]), None)
            if use is None:
                yield from () if read in proven else self._copy_objections(read, way[0], onward)
            elif read.files is not None and read.path in self._subject.holders:
                yield UNKNOWN, f"{way[0]} read files in {use.path}, which holds it{onward}"
            elif use.by == OTHER_CONTENT or not use.certain:
                yield UNKNOWN, f"{way[0]} {use.how} {use.path}, which may have held it{onward}"
            elif read.kind == "input" and read.role != EVALUATION and not run.is_step and run.evaluations:
                doubt = "did not record it as only evaluation data"
                yield UNKNOWN, f"{way[0]} read {use.path}, and {doubt}{onward}"
            else:
                yield FAILED, f"{way[0]} {use.how} {use.path}{onward}"

    def _copy_objections(self, read: Read, reader: str, onward: str) -> Iterator[Objection]:
        """Searches a folder that was read for a copy of the data, which its one digest would not show."""
        use = f"{reader} {read.how} {read.path}"
        if os.path.isdir(read.path) and read.digest:
            files = [(name, file_digest(file)) for name, file, _ in folder_files(read.path)]
            copy = next((each for each in files if each[1] in self._files), None)
            if folder_digest(files) != read.digest:
                yield UNKNOWN, f"{use}, which has changed since and may have held a copy"
            elif copy:
                yield FAILED, f"{use}, whose {copy[0]} is {self._files[copy[1]]}{onward}"
            else:
                digests = {digest for _, digest in files} - {EMPTY_DIGEST}
                for writer in self._other_runs.made_from(self._path, digests):
                    yield UNKNOWN, f"{use}, with a file that {writer} may have made from it"
        elif read.files is not None or (
            read.kind == "data" and not (os.path.isfile(read.path) or os.path.splitext(read.path)[1])
        ):
            yield UNKNOWN, f"{reader} {read.how} the folder {read.path}, which cannot be searched for a copy"


def _may_be_predictions(link: Link, parent: Run) -> bool:
    """Returns whether the linked files may be the parent's predictions on its evaluation data."""
    paths = {
        each.path for each in link.checkpoints if not (each.weights or each.path.endswith(MODEL_SUFFIXES))
    }
    roles = [each.role for each in parent.artifacts if each.path in paths]
    return bool(roles) and (EVALUATION in roles or link.role == "data" or not parent.training)
