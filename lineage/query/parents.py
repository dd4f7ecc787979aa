"""Choosing a training's parent: the run that wrote the checkpoint it named, or the weights it began with."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from lineage.run import Checkpoint, Run, Training

_MAX_FROZEN_HOLDERS = 20


@dataclass(frozen=True)
class Link:
    """`child` started, or may have started, from weights of `parent`."""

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
        facts = ["named as the parent"] if self.named else []
        if self.matched or (self.total and self.parent):
            facts.append(f"{self.matched} of {self.total} match")
        if self.parent and self.matched and not self.trained and not self.named:
            facts.append("none of them trained by this parent")
        return ", ".join([*facts, "tied with another run"] if self.tied else facts)


def trainings_of(runs: Iterable[Run]) -> list[tuple[Run, Training]]:
    """Every training, the earlier ones in each folder included."""
    return [(each, each.training) for run in runs for each in (*run.earlier, run) if each.training]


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
        for number, (_, training) in enumerate(self._trainings):
            held = set(training.final_weights).union(*(each.weights for each in training.checkpoints))
            for tensor in held:
                (self._frozen_in if tensor in training.initial_weights else self._trained_by)[tensor].append(
                    number
                )
            for checkpoint in files_of(training):
                self._writers[checkpoint.digest or checkpoint.path].add(number)
        self._starts = [run.started or 0 for run, _ in self._trainings]
        self._parents: dict[int, list[Link]] = {}
        self._children: defaultdict[int, list[Link]] = defaultdict(list)
        for run, training in self._trainings:
            self._parents[id(run)] = self._find_parents(run, training)
            for link in self._parents[id(run)]:
                self._children[id(link.parent)].append(link)

    def parents(self, run: Run) -> list[Link]:
        """More than one is a tie."""
        return list(self._parents.get(id(run), ()))

    def children(self, run: Run) -> list[Link]:
        return list(self._children.get(id(run), ()))

    def ancestors(self, *runs: Run) -> list[Link]:
        """Nearest first."""
        return _reach(runs, self.parents, lambda link: link.parent)

    def descendants(self, *runs: Run) -> list[Link]:
        return _reach(runs, self.children, lambda link: link.child)

    def _find_parents(self, child: Run, training: Training) -> list[Link]:
        named = training.parent
        if named is None:
            links = self._by_weights(child, training.initial_weights)
        else:
            links = self._by_file(child, training, named) or [
                replace(link, named=link.matched == link.total and bool(named.weights))
                for link in self._by_weights(child, named.weights or training.initial_weights)
            ]
        links = [replace(link, tied=True) for link in links] if len(links) > 1 else links
        if named and not any(link.named for link in links):
            links.insert(0, Link(None, child, (named,), 0, len(set(training.initial_weights)), 0, named=True))
        return links

    def _by_file(self, child: Run, training: Training, named: Checkpoint) -> list[Link]:
        links, start = [], set(training.initial_weights)
        numbers = self._writers.get(named.digest or "") or self._writers.get(named.path) or set()
        for parent, theirs in self._before(child, numbers):
            files = tuple(each for each in files_of(theirs) if _is_same_file(each, named))
            if files:
                shared = start.intersection(files[0].weights or named.weights)
                trained = len(shared.difference(theirs.initial_weights))
                links.append(Link(parent, child, files, len(shared), len(start), trained, named=True))
        return links

    def _by_weights(self, child: Run, weights: tuple[str, ...]) -> list[Link]:
        def links_to(numbers: set[int]) -> list[Link]:
            fits = [(parent, *best_fit(weights, theirs)) for parent, theirs in self._before(child, numbers)]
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
            holders.update(numbers[max(0, stop - _MAX_FROZEN_HOLDERS - 1) : stop])
        links += links_to(holders - trainers)[-_MAX_FROZEN_HOLDERS:]
        return [link for link in links if link.matched >= most]

    def _before(self, child: Run, numbers: Iterable[int]) -> list[tuple[Run, Training]]:
        return [
            (run, training)
            for run, training in map(self._trainings.__getitem__, sorted(numbers))
            if run is not child
            and (run.started is None or child.started is None or run.started <= child.started)
        ]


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
