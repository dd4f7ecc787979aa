"""The graph of runs. A run's parents wrote the weights that it began with, or the files that it read."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, product

from lineage.query.graph.checkpoint_metrics import common_scores, exported_from
from lineage.query.graph.files import (
    EVALUATION,
    MODEL_SUFFIXES,
    NO_TRAINING,
    POSSIBLE_INPUT,
    Read,
    as_read,
    codes_of,
    named_parent,
    reads_from_outside,
    source_path,
    written_by,
)
from lineage.query.graph.writers import Write, Writers
from lineage.run import Checkpoint, Run, Training, Values

_MAX_TIED = 20
_SCRIPTS = (".py", ".sh")
_WEAK_EVIDENCE = {"path": "by its path and time alone", "folder": "by the folder that it lies in"}


@dataclass(frozen=True)
class Link:
    """`child` started, or may have started, from weights of `parent`, or read a file of it."""

    parent: Run | None
    """None for a checkpoint that none of the runs wrote."""
    child: Run
    checkpoints: tuple[Checkpoint, ...]
    """The parent's files: all that fit equally well, or all that the child read in this role.

    Empty if the parent's final weights fit, but no file that it recorded."""
    matched: int = 0
    total: int = 0
    """`matched` of the child's `total` sampled tensors are the parent's."""
    trained: int = 0
    """How many of the matched ones the parent made itself, rather than started with."""
    named: bool = False
    """The child recorded the file, as its parent or as an input."""
    tied: bool = False
    """Another run fits as well."""
    role: str | None = None
    """What the file served as: `data`, `evaluation`, `input`, or such as `teacher`. None for a start."""
    by: str = "weights"
    """The evidence: `digest`, `weights`, or without proof of the content `path` or `folder`."""
    reads: tuple[Read, ...] = ()
    """The files as the child recorded them. Empty for a link by weights alone."""

    def __repr__(self) -> str:
        return f"<Link from {self.parent and self.parent.name} to {self.child.name}: {self.evidence}>"

    @property
    def metrics(self) -> Values:
        """The parent's metrics of these very weights."""
        return common_scores(self.parent, self.checkpoints) if self.parent else {}

    @property
    def certain(self) -> bool:
        """Whether the evidence leaves no other explanation."""
        if self.tied or self.role == POSSIBLE_INPUT or (self.role and self.by in _WEAK_EVIDENCE):
            return False
        whole = self.matched == self.total
        if self.named or not (self.parent and self.parent.training):
            return self.named or whole
        # Without the parent's initial weights, a few matches may be layers that it never trained.
        return self.trained > 0 and (whole or bool(self.parent.training.initial_weights))

    @property
    def leads_on(self) -> bool:
        """Whether it rests on more than tensors which the parent did not train."""
        return bool(self.trained or self.named)

    @property
    def missing(self) -> bool:
        """Whether the checkpoint's run is not among these runs, and it came from no model hub either."""
        return self.parent is None and not any(each.hub_name for each in self.checkpoints)

    @property
    def evidence(self) -> str:
        """The reasons for the link, in words."""
        facts = [f"read as {self.role}" if self.role else "named as the parent"] if self.named else []
        if self.role and self.by in _WEAK_EVIDENCE:
            facts.append(_WEAK_EVIDENCE[self.by])
        if self.matched or (self.total and self.parent):
            facts.append(f"{self.matched} of {self.total} match")
        if self.parent and self.matched and not self.trained and not self.named:
            facts.append("none of them trained by this parent")
        return ", ".join([*facts, "tied with another run"] if self.tied else facts)


def with_earlier(runs: Iterable[Run]) -> list[Run]:
    """Returns the runs, and the earlier ones in each of their folders."""
    return [each for run in runs for each in (*run.earlier, run)]


def best_fit(weights: Iterable[str], training: Training) -> tuple[tuple[Checkpoint, ...], int, int]:
    """Returns the checkpoints that share most tensors with `weights`, how many, and how many were trained."""
    wanted = set(weights)
    shared = [wanted.intersection(checkpoint.weights) for checkpoint in training.checkpoints]
    final = wanted.intersection(training.final_weights)
    most = max(map(len, [final, *shared]))
    trained = max(
        len(each.difference(training.initial_weights)) for each in [final, *shared] if len(each) == most
    )
    fitting = tuple(each for each, held in zip(training.checkpoints, shared) if most and len(held) == most)
    return fitting, most, trained


def held_unchanged(tensors: Iterable[str], training: Training) -> set[str]:
    """Returns those of an input's tensors that the run kept beside the ones it trained, as a teacher's."""
    start = set(training.initial_weights)
    last = training.final_weights or chain.from_iterable(each.weights for each in training.checkpoints)
    held = start.intersection(tensors, last)
    # With nothing else at its start, what it trained began as a copy of them.
    return set() if held == start else held


class Family:
    """The links among some runs. Its methods take those very runs, or their `earlier` ones."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = sorted(with_earlier(runs), key=lambda run: run.started or 0)
        self._start_times = [run.started or 0 for run in self._runs]
        self._writers = Writers(self._runs)
        self._trained_by: defaultdict[str, list[int]] = defaultdict(list)
        self._frozen_in: defaultdict[str, list[int]] = defaultdict(list)
        wanted = {tensor for run in self._runs for tensor in _tensors_loaded(run)}
        inputs = list(map(self._input_links, self._runs))
        teachers = list(map(_teacher_tensors, inputs))
        for number, training in enumerate(run.training or NO_TRAINING for run in self._runs):
            held = chain(training.final_weights, *(each.weights for each in training.checkpoints))
            for tensor in wanted.intersection(held) - teachers[number]:
                holders = self._frozen_in if tensor in training.initial_weights else self._trained_by
                holders[tensor].append(number)
        self._parents: dict[int, list[Link]] = {}
        self._children: defaultdict[int, list[Link]] = defaultdict(list)
        for run, links, teacher in zip(self._runs, inputs, teachers):
            # A step is linked by the weights that it exported only where its inputs lead to no model.
            has_model = any(
                f.weights or f.path.endswith(MODEL_SUFFIXES) for e in links for f in e.checkpoints
            )
            starts = [] if has_model and not run.training else self._start_links(run, teacher)
            self._parents[id(run)] = _merge_start_with_input(starts, links)
            for link in self._parents[id(run)]:
                self._children[id(link.parent)].append(link)

    def parents(self, run: Run) -> list[Link]:
        """Returns the links to the runs whose weights it started from, and then to those of its inputs."""
        return list(self._parents.get(id(run), ()))

    def children(self, run: Run) -> list[Link]:
        """Returns the links to the runs that started from its weights or read its files."""
        return list(self._children.get(id(run), ()))

    def ancestors(self, *runs: Run) -> list[Link]:
        """Returns the links to the runs' ancestors, nearest first."""
        return _walk_links(runs, self.parents, lambda link: link.parent)

    def descendants(self, *runs: Run) -> list[Link]:
        """Returns the links to the runs' descendants, nearest first."""
        return _walk_links(runs, self.children, lambda link: link.child)

    def sources(self, run: Run) -> list[Read]:
        """Returns what the run read, other than code, that these runs did not write, or only in part."""
        code = {source_path(each, name) for each in codes_of(run) for name in each.files}
        written = {
            read.digest or read
            for link in self.parents(run)
            for read in link.reads
            if link.parent and (link.by != "folder" or _any_contains_path(link.checkpoints, read.path))
        }
        unwritten = (each for each in reads_from_outside(run) if (each.digest or each) not in written)
        return [each for each in unwritten if each.path not in code and not each.path.endswith(_SCRIPTS)]

    def used_files(self, run: Run) -> list[Checkpoint]:
        """Returns those of `written_by(run)` that a run, an attempt or an export was or may be made from."""
        used = [file for link in self.children(run) for file in link.checkpoints]
        used += [file for each in run.artifacts for file in exported_from(each, run.training or NO_TRAINING)]
        digests = {each.digest for each in used if each.digest}
        paths = {each.resumed_from for each in run.attempts}
        return [
            each for each in written_by(run) if each in used or each.digest in digests or each.path in paths
        ]

    def _input_links(self, child: Run) -> list[Link]:
        """Returns one link for each parent, role and kind of evidence."""
        links: dict[object, Link] = {}
        reads = reads_from_outside(child)
        # A file that was copied and then logged in a role was read twice, and is one link.
        explained = {each.digest for each in reads if each.digest and each.role not in (None, EVALUATION)}
        for read in (e for e in reads if e.kind != "parent" and (e.role or e.digest not in explained)):
            for writes, by in self._writers.of(read, child):
                for new in _links_to_writers(writes, child, read, by, read.role or "input"):
                    old = links.setdefault(key := (id(new.parent), new.role, by, new.tied), new)
                    files = tuple(dict.fromkeys(old.checkpoints + new.checkpoints))
                    merged_reads = tuple(dict.fromkeys(old.reads + new.reads))
                    links[key] = replace(old, checkpoints=files, reads=merged_reads)
        return list(links.values())

    def _start_links(self, child: Run, teacher: set[str]) -> list[Link]:
        """Returns the links to the runs whose weights it began with. `teacher` are tensors to leave out."""
        named, training = named_parent(child), child.training or NO_TRAINING
        if named is None:
            return self._links_by_weights(child, set(_tensors_loaded(child)) - teacher)
        start, read = set(training.initial_weights), as_read(named)
        links = []
        for writes, by in self._writers.of(read, child):
            for link in _links_to_writers(writes, child, read, by, None):
                shared = start.intersection(link.checkpoints[0].weights or named.weights)
                theirs = ((link.parent and link.parent.training) or NO_TRAINING).initial_weights
                trained = len(shared.difference(theirs))
                links.append(replace(link, matched=len(shared), total=len(start), trained=trained))
        links = links or [
            replace(link, named=True, reads=(read,)) if named.weights and link.matched == link.total else link
            for link in self._links_by_weights(child, set(named.weights) or start - teacher)
        ]
        if not any(link.named for link in links):
            links.insert(0, Link(None, child, (named,), total=len(start), named=True, reads=(read,)))
        return links

    def _links_by_weights(self, child: Run, weights: set[str]) -> list[Link]:
        """Returns links to the earlier runs that hold most of these tensors, if any run trained some."""
        end = len(self._runs) if child.started is None else bisect_right(self._start_times, child.started)

        def links_to(numbers: set[int]) -> list[Link]:
            earlier = (self._runs[number] for number in sorted(numbers) if number < end)
            fits = [
                (parent, *best_fit(weights, parent.training or NO_TRAINING))
                for parent in earlier
                # A copy of a resumed run's folder holds the checkpoint that it resumed from.
                if parent is not child and not (child.attempts and child.id and parent.id == child.id)
            ]
            return [Link(parent, child, files, most, len(weights), new) for parent, files, most, new in fits]

        # Tensors that nobody trained prove nothing: one seed, or one download, gives them to strangers.
        made = [tensor for tensor in weights if tensor in self._trained_by]
        trainers = {number for tensor in made for number in self._trained_by[tensor]}
        links = links_to(trainers)
        most = max((link.matched for link in links if link.trained), default=0)
        if not most:
            return []
        # A run that kept trained tensors frozen holds them too, and cannot be ruled out. In a sweep on one
        # frozen backbone that is every run, so only the latest are listed.
        holders: set[int] = set()
        for numbers in (self._frozen_in.get(tensor, []) for tensor in made):
            stop = bisect_left(numbers, end)
            holders.update(numbers[max(0, stop - _MAX_TIED - 1) : stop])
        links += links_to(holders - trainers)[-_MAX_TIED:]
        best = [link for link in links if link.matched >= most]
        return [replace(link, tied=len(best) > 1) for link in best]


def _tensors_loaded(run: Run) -> Iterable[str]:
    """Returns the tensors that a training began with, or that a step exported."""
    if run.training:
        return (*run.training.initial_weights, *(parent.weights if (parent := named_parent(run)) else ()))
    return [tensor for each in run.artifacts for tensor in each.weights]


def _teacher_tensors(links: list[Link]) -> set[str]:
    """Returns the tensors that the child read in a role, such as `teacher`, and kept unchanged."""
    read = [t for link in links if link.role != "input" for file in link.checkpoints for t in file.weights]
    return held_unchanged(read, links[0].child.training or NO_TRAINING) if read else set()


def _links_to_writers(writes: list[Write], child: Run, read: Read, by: str, role: str | None) -> list[Link]:
    """Returns a link from `child` to each run among the writes of a file that it read. Several are tied."""
    by_run: dict[int, list[Write]] = {}
    for write in writes:
        by_run.setdefault(id(write.run), []).append(write)
    link = Link(None, child, (), named=True, tied=len(by_run) > 1, role=role, by=by, reads=(read,))
    return [
        replace(link, parent=own[0].run, checkpoints=tuple(each.file for each in own))
        for own in list(by_run.values())[-_MAX_TIED:]
    ]


def _merge_start_with_input(starts: list[Link], inputs: list[Link]) -> list[Link]:
    """Returns all links, with a start and the input that it was loaded from as one. That settles a tie."""
    for start, read in product(starts, inputs):
        files = tuple(each for each in read.checkpoints if each in start.checkpoints)
        if files and read.role == "input" and read.certain and not start.named:
            loaded = replace(
                start, checkpoints=files, named=not start.trained, tied=False, by=read.by, reads=read.reads
            )
            others = [each for each in inputs if each is not read or each.checkpoints != files]
            return [*(each for each in starts if not each.parent), loaded, *others]
    return [*starts, *inputs]


def _any_contains_path(files: Iterable[Checkpoint], path: str) -> bool:
    return any(f"{path}/".startswith(f"{each.path}/") for each in files)


def _walk_links(
    start: Iterable[Run], links_of: Callable[[Run], list[Link]], far_end: Callable[[Link], Run | None]
) -> list[Link]:
    """Returns the links that a breadth-first walk meets.

    A link that rests on untrained tensors leads no further, and is listed only if no better one is.
    """
    queue, found = list(start), []
    seen = set(map(id, queue))
    for run in queue:
        for link in links_of(run):
            found.append(link)
            other = far_end(link)
            if other and id(other) not in seen and link.leads_on:
                seen.add(id(other))
                queue.append(other)
    return [link for link in found if link.leads_on or id(far_end(link)) not in seen]
