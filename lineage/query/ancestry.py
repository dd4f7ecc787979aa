"""Which training started from which, judged by the hashes of sampled tensors."""

from __future__ import annotations

import dataclasses
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable

from lineage.query.links import Link, best_fit, files_of, is_same_file, trainings_of
from lineage.run import Checkpoint, Run, Training

__all__ = ["Family", "Link", "files_of"]

_MAX_KEEPERS = 20


class Family:
    """The links among some runs. Its methods take those very runs, or their `earlier` ones."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._trainings = sorted(trainings_of(runs), key=lambda each: each[0].started or 0)
        self._makers: defaultdict[str, list[int]] = defaultdict(list)
        self._keepers: defaultdict[str, list[int]] = defaultdict(list)
        self._writers: defaultdict[str, set[int]] = defaultdict(set)
        for number, (_, training) in enumerate(self._trainings):
            held = set(training.final_weights).union(*(each.weights for each in training.checkpoints))
            for tensor in held:
                (self._keepers if tensor in training.initial_weights else self._makers)[tensor].append(number)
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
                dataclasses.replace(link, named=link.matched == link.total and bool(named.weights))
                for link in self._by_weights(child, named.weights or training.initial_weights)
            ]
        links = [dataclasses.replace(link, tied=True) for link in links] if len(links) > 1 else links
        if named and not any(link.named for link in links):
            links.insert(0, Link(None, child, (named,), 0, len(set(training.initial_weights)), 0, named=True))
        return links

    def _by_file(self, child: Run, training: Training, named: Checkpoint) -> list[Link]:
        links, start = [], set(training.initial_weights)
        numbers = self._writers.get(named.digest or "") or self._writers.get(named.path) or set()
        for parent, theirs in self._before(child, numbers):
            files = tuple(each for each in files_of(theirs) if is_same_file(each, named))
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
        made = [tensor for tensor in weights if tensor in self._makers]
        makers = {number for tensor in made for number in self._makers[tensor]}
        links = links_to(makers)
        most = max((link.matched for link in links if link.trained), default=0)
        if not most:
            return []
        # A run that kept trained tensors frozen holds them too, and cannot be ruled out. In a sweep on one
        # frozen backbone that is every run, so only the latest are listed.
        end = len(self._starts) if child.started is None else bisect_right(self._starts, child.started)
        keepers: set[int] = set()
        for numbers in (self._keepers.get(tensor, []) for tensor in made):
            stop = bisect_left(numbers, end)
            keepers.update(numbers[max(0, stop - _MAX_KEEPERS - 1) : stop])
        links += links_to(keepers - makers)[-_MAX_KEEPERS:]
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
