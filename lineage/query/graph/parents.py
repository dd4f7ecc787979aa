"""Choosing a run's parents: the run that wrote the weights it began with, and those that wrote its inputs."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from lineage.query.graph.checkpoint_metrics import common_scores
from lineage.run import Artifact, Checkpoint, Run, Training, Values

_MAX_TIED = 20
_NO_TRAINING = Training()


@dataclass(frozen=True)
class Link:
    """`child` started, or may have started, from weights of `parent`, or read a file of it."""

    parent: Run | None
    """None for a checkpoint that none of the runs wrote."""
    child: Run
    checkpoints: tuple[Checkpoint, ...]
    """All that fit equally well. Empty if the parent's final weights fit, but no file that it recorded."""
    matched: int
    total: int
    """`matched` of the child's `total` sampled tensors are the parent's."""
    trained: int
    """How many of the matched ones the parent made itself, rather than started with."""
    named: bool = False
    tied: bool = False
    """Another run fits as well."""
    role: str | None = None
    """What the file served as, such as `teacher` or `data`. None for the child's first weights."""

    def __repr__(self) -> str:
        return f"<Link from {self.parent and self.parent.name} to {self.child.name}: {self.evidence}>"

    @property
    def metrics(self) -> Values:
        """The parent's scores of these very weights."""
        return common_scores(self.parent, self.checkpoints) if self.parent else {}

    @property
    def certain(self) -> bool:
        if self.tied or self.named:
            return not self.tied
        whole = self.matched == self.total
        if not (self.parent and self.parent.training):
            return whole
        # Without the parent's initial weights, a few matches may be layers that it never trained.
        return self.trained > 0 and (whole or bool(self.parent.training.initial_weights))

    @property
    def evidence(self) -> str:
        facts = [f"read as {self.role}" if self.role else "named as the parent"] if self.named else []
        if self.matched or (self.total and self.parent):
            facts.append(f"{self.matched} of {self.total} match")
        if self.parent and self.matched and not self.trained and not self.named:
            facts.append("none of them trained by this parent")
        return ", ".join([*facts, "tied with another run"] if self.tied else facts)


def trainings_of(runs: Iterable[Run]) -> list[tuple[Run, Training]]:
    """Every training, the earlier ones in each folder included. A run that only scored has an empty one."""
    return [(each, each.training or _NO_TRAINING) for run in runs for each in (*run.earlier, run)]


def best_fit(weights: Iterable[str], training: Training) -> tuple[tuple[Checkpoint, ...], int, int]:
    """The checkpoints that share most with `weights`, how many they share, and how many of those are new."""
    wanted = set(weights)
    shared = [wanted.intersection(checkpoint.weights) for checkpoint in training.checkpoints]
    final = wanted.intersection(training.final_weights)
    most = max(map(len, [final, *shared]))
    trained = max(
        len(each.difference(training.initial_weights)) for each in [final, *shared] if len(each) == most
    )
    return (
        tuple(each for each, held in zip(training.checkpoints, shared) if most and len(held) == most),
        most,
        trained,
    )


def files_of(training: Training) -> tuple[Checkpoint, ...]:
    """Its checkpoints. A SummaryCollector records only the last one, and only its path and size."""
    if training.checkpoints or not training.model_path:
        return training.checkpoints
    return (Checkpoint(training.model_path, training.model_size),)


def written_by(run: Run) -> tuple[Checkpoint, ...]:
    """Its checkpoints, and then its artifacts."""
    return (*files_of(run.training or _NO_TRAINING), *map(_as_file, run.artifacts))


def named_parent(run: Run) -> Checkpoint | None:
    """The checkpoint that the user named as the start, unless the run only resumed itself from that."""
    named = run.training and run.training.parent
    own = named and run.attempts and any(_is_same_file(each, named) for each in written_by(run))
    return None if own else named or None


def only_held(tensors: Iterable[str], training: Training) -> set[str]:
    """Those of an input's tensors that the run kept unchanged beside the ones it trained, as a teacher's."""
    start = set(training.initial_weights)
    last = training.final_weights or chain.from_iterable(each.weights for each in training.checkpoints)
    held = start.intersection(tensors, last)
    # With nothing else at its start, what it trained began as a copy of them.
    return set() if held == start else held


def _as_file(artifact: Artifact) -> Checkpoint:
    return Checkpoint(artifact.path, artifact.size, artifact.digest, url=artifact.url)


def _is_same_file(one: Checkpoint, other: Checkpoint) -> bool:
    if one.digest and other.digest:
        return one.digest == other.digest
    return one.path == other.path and (one.size is None or other.size is None or one.size == other.size)


class Family:
    """The links among some runs. Its methods take those very runs, or their `earlier` ones."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._trainings = sorted(trainings_of(runs), key=lambda each: each[0].started or 0)
        self._trained_by: defaultdict[str, list[int]] = defaultdict(list)
        self._frozen_in: defaultdict[str, list[int]] = defaultdict(list)
        self._writers: defaultdict[str, set[int]] = defaultdict(set)
        starts = {
            tensor
            for _, training in self._trainings
            for tensor in (*training.initial_weights, *(training.parent.weights if training.parent else ()))
        }
        for number, (run, _) in enumerate(self._trainings):
            for checkpoint in written_by(run):
                self._writers[checkpoint.digest or checkpoint.path].add(number)
        inputs = [list(self._inputs_of(run, training)) for run, training in self._trainings]
        borrowed = []
        for number, (_, training) in enumerate(self._trainings):
            read = [tensor for link in inputs[number] for file in link.checkpoints for tensor in file.weights]
            borrowed.append(only_held(read, training) if read else set())
            held = chain(training.final_weights, *(each.weights for each in training.checkpoints))
            for tensor in starts.intersection(held) - borrowed[number]:
                holders = self._frozen_in if tensor in training.initial_weights else self._trained_by
                holders[tensor].append(number)
        self._starts = [run.started or 0 for run, _ in self._trainings]
        self._parents: dict[int, list[Link]] = {}
        self._children: defaultdict[int, list[Link]] = defaultdict(list)
        for number, (run, training) in enumerate(self._trainings):
            self._parents[id(run)] = [*self._starts_of(run, training, borrowed[number]), *inputs[number]]
            for link in self._parents[id(run)]:
                self._children[id(link.parent)].append(link)

    def parents(self, run: Run) -> list[Link]:
        """More than one in a role is a tie."""
        return list(self._parents.get(id(run), ()))

    def children(self, run: Run) -> list[Link]:
        return list(self._children.get(id(run), ()))

    def ancestors(self, *runs: Run) -> list[Link]:
        """Nearest first."""
        return _reach(runs, self.parents, lambda link: link.parent)

    def descendants(self, *runs: Run) -> list[Link]:
        return _reach(runs, self.children, lambda link: link.child)

    def _starts_of(self, child: Run, training: Training, borrowed: set[str]) -> list[Link]:
        """`borrowed` are tensors that an input accounts for."""
        named, start = named_parent(child), tuple(set(training.initial_weights) - borrowed)
        if named is None:
            links = self._by_weights(child, start)
        else:
            links = self._by_file(child, training, named) or [
                replace(link, named=link.matched == link.total and bool(named.weights))
                for link in self._by_weights(child, named.weights or start)
            ]
        links = _with_ties(links)
        if named and not any(link.named for link in links):
            links.insert(0, Link(None, child, (named,), 0, len(set(training.initial_weights)), 0, named=True))
        return links

    def _inputs_of(self, child: Run, training: Training) -> Iterator[Link]:
        """Data counts too: one run's predictions may be the next one's labels."""
        data = [Artifact(each.path, "data", digest=each.digest) for each in training.dataset.sources]
        for read in (*child.inputs, *data):
            writers = self._writers_of(_as_file(read), child, read.time or child.updated)[-_MAX_TIED:]
            role = read.role or "input"
            yield from _with_ties(
                [Link(run, child, files, 0, 0, 0, True, role=role) for run, files in writers]
            )

    def _by_file(self, child: Run, training: Training, named: Checkpoint) -> list[Link]:
        links, start = [], set(training.initial_weights)
        for parent, files in self._writers_of(named, child, child.started):
            shared = start.intersection(files[0].weights or named.weights)
            trained = len(shared.difference((parent.training or _NO_TRAINING).initial_weights))
            links.append(Link(parent, child, files, len(shared), len(start), trained, named=True))
        return links

    def _writers_of(
        self, file: Checkpoint, child: Run, time: float | None
    ) -> list[tuple[Run, tuple[Checkpoint, ...]]]:
        numbers = self._writers.get(file.digest or "") or self._writers.get(file.path) or ()
        return [
            (run, files)
            for run, _ in self._begun_by(time, child, numbers)
            if (files := tuple(each for each in written_by(run) if _is_same_file(each, file)))
        ]

    def _by_weights(self, child: Run, weights: tuple[str, ...]) -> list[Link]:
        def links_to(numbers: set[int]) -> list[Link]:
            earlier = self._begun_by(child.started, child, numbers)
            fits = [(parent, *best_fit(weights, theirs)) for parent, theirs in earlier]
            return [
                Link(parent, child, files, most, len(set(weights)), new) for parent, files, most, new in fits
            ]

        # Tensors that nobody trained prove nothing: one seed, or one download, gives them to strangers.
        made = [tensor for tensor in weights if tensor in self._trained_by]
        trainers = {number for tensor in made for number in self._trained_by[tensor]}
        links = links_to(trainers)
        most = max((link.matched for link in links if link.trained), default=0)
        if not most:
            return []
        # A run that kept trained tensors frozen holds them too, and cannot be ruled out. In a sweep on one
        # frozen backbone that is every run, so only the latest are listed.
        end = len(self._starts) if child.started is None else bisect_right(self._starts, child.started)
        holders: set[int] = set()
        for numbers in (self._frozen_in.get(tensor, []) for tensor in made):
            stop = bisect_left(numbers, end)
            holders.update(numbers[max(0, stop - _MAX_TIED - 1) : stop])
        links += links_to(holders - trainers)[-_MAX_TIED:]
        return [link for link in links if link.matched >= most]

    def _begun_by(self, time: float | None, child: Run, numbers: Iterable[int]) -> list[tuple[Run, Training]]:
        return [
            (run, training)
            for run, training in map(self._trainings.__getitem__, sorted(numbers))
            if run is not child
            # A copy of a resumed run's folder holds the checkpoint that it resumed from.
            and not (child.attempts and child.id and run.id == child.id)
            and (run.started is None or time is None or run.started <= time)
        ]


def _with_ties(links: list[Link]) -> list[Link]:
    return [replace(link, tied=True) for link in links] if len(links) > 1 else links


def _reach(
    start: Iterable[Run], links_of: Callable[[Run], list[Link]], far_end: Callable[[Link], Run | None]
) -> list[Link]:
    """A link that rests on untrained tensors leads no further, and is listed only if no better one is."""
    queue, found = list(start), []
    seen = set(map(id, queue))
    for run in queue:
        for link in links_of(run):
            found.append(link)
            other = far_end(link)
            if other and id(other) not in seen and (link.trained or link.named):
                seen.add(id(other))
                queue.append(other)
    return [link for link in found if link.trained or link.named or id(far_end(link)) not in seen]
