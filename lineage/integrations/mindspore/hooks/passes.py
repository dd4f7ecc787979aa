"""Passes over datasets, and which of them feed a training and make its epochs."""

from __future__ import annotations

import gc
import itertools
import math
import threading
import weakref
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from lineage.integrations.mindspore.describe.arrays import leading_dimension, shapes_in
from lineage.integrations.mindspore.describe.pipeline import kind_of
from lineage.integrations.mindspore.describe.rows import Rows, nodes_in, rounds_in, rows_of
from lineage.integrations.patching import Hook
from lineage.recording.events import thread

_MAX_OPEN = 16


class Pass:
    """One iterator's way from a dataset's start to its end. An iterator for several epochs makes several."""

    def __init__(self, iterator: Any, dataset: Any) -> None:
        self.dataset = dataset
        self.batches = self.rows = 0
        self.has_ended = False
        self.last_rows: int | None = None
        """The first dimension of the last batch."""
        self.first_shapes: list[tuple[int, ...]] = []
        self.unused_batches = self.unused_rows = 0
        """The batches and rows that it gave since the last step."""
        self.steps = 0
        """How many steps came right after a batch of it."""
        self.stepped_at = 0
        """The batch that the last of them came after."""
        self.epochs = 0
        self.last_batch_id = 0
        self._iterator = weakref.ref(iterator)
        self._length: list[Fraction | None] = []

    @property
    def is_held(self) -> bool:
        """False after a peek such as `next(iter(dataset))`."""
        return self._iterator() is not None

    @property
    def is_through(self) -> bool:
        """Whether it ran out, or the script left it at its last batch, which may be too short to use."""
        return self.has_ended or (not self.is_held and self.batches == self.length)

    def is_cycled(self) -> bool:
        """Returns whether an `itertools.cycle` holds its batches. It searches the heap, so ask seldom."""
        cycles = [each for each in gc.get_objects() if type(each) is itertools.cycle]
        saved = [each for each in gc.get_referents(*cycles) if type(each) is list]
        return any(len(each) == self.batches and id(each[-1]) == self.last_batch_id for each in saved if each)

    @property
    def length(self) -> Fraction | None:
        """The batches that hold the data once."""
        self._length = self._length or [_batches_per_epoch(self.dataset)]
        return self._length[0]


def _batches_per_epoch(dataset: Any) -> Fraction | None:
    is_repeated = rounds_in(dataset) != 1
    if not is_repeated and dataset.dataset_size:
        return Fraction(dataset.dataset_size)
    rows = rows_of(dataset)
    per_batch = rows.batch_size if rows.is_batched else 1
    if not (rows.size and per_batch) or (rows.is_repeated and not is_repeated):
        return None
    batches = Fraction(math.ceil(rows.size / rows.shards), per_batch)
    repeats = [each for each in nodes_in(dataset) if kind_of(each) == "RepeatDataset" and each.count != 1]
    if repeats and not rows_of(repeats[0]).is_batched:
        return batches  # A batch may hold the end of one round and the start of the next.
    return Fraction(math.floor(batches) if rows.are_batches_full else math.ceil(batches)) or None


class Passes(threading.local):
    """The passes of this thread, since a pipeline's own threads may iterate other datasets."""

    def __init__(self) -> None:
        self.fetched: list[Pass] = []
        """The unfinished passes that gave a batch since the last step, the latest last."""
        self.latest: Callable[[], Pass | None] = lambda: None


class Iterators:
    """The hooks on the iterators of datasets."""

    def __init__(
        self, hook: Hook, passes: Passes, fetching: Callable[[Pass], None], ended: Callable[[Pass], None]
    ) -> None:
        self._passes, self._fetching, self._ended = passes, fetching, ended
        self._current: weakref.WeakKeyDictionary[Any, Pass] = weakref.WeakKeyDictionary()
        self._made, self._before = hook.guarded(self._begin_pass), hook.guarded(self._before_fetch)
        self._gave, self._ran_out = hook.guarded(self._count_batch), hook.guarded(self._end_pass)
        with hook.installing():
            from mindspore.dataset.engine.iterators import Iterator

            hook.wrap(Iterator, "__init__", self._around_init)
            hook.wrap(Iterator, "__next__", self._around_next)

    def _around_init(self, original: Any, iterator: Any, /, *args: Any, **kwargs: Any) -> None:
        original(iterator, *args, **kwargs)
        self._made(iterator, *args, **kwargs)

    def _around_next(self, original: Any, iterator: Any) -> Any:
        found = None if thread.is_muted else self._before(iterator)
        try:
            batch = original(iterator)
        except StopIteration:
            if found:
                self._ran_out(iterator, found)
            raise
        if found:
            self._gave(found, batch)
        return batch

    def _begin_pass(self, iterator: Any, dataset: Any = None, *_: Any, **__: Any) -> None:
        self._current[iterator] = Pass(iterator, dataset)

    def _before_fetch(self, iterator: Any) -> Pass | None:
        """Announces that a batch is about to be fetched, and returns the iterator's pass."""
        if found := self._current.get(iterator):
            self._fetching(found)
        return found

    def _count_batch(self, found: Pass, batch: Any) -> None:
        passes = self._passes
        found.batches, found.last_batch_id = found.batches + 1, id(batch)
        found.last_rows = leading_dimension(next(iter(batch.values() if type(batch) is dict else batch)))
        found.first_shapes = found.first_shapes or shapes_in(batch)
        found.rows += found.last_rows or 0
        found.unused_batches += 1
        found.unused_rows += found.last_rows or 0
        passes.latest = weakref.ref(found)
        if not thread.is_in_trainer and found not in passes.fetched[-1:]:
            passes.fetched = [*(each for each in passes.fetched[-_MAX_OPEN:] if each is not found), found]

    def _end_pass(self, iterator: Any, found: Pass) -> None:
        found.has_ended = True
        self._current[iterator] = Pass(iterator, found.dataset)
        self._passes.fetched = [each for each in self._passes.fetched if each is not found]
        self._ended(found)


class Feeding:
    """The data of one hand-written loop.

    A batch before a step may be a peek at other data. A dataset counts when it comes before a second step,
    or when its pass ends right after the first.
    """

    def __init__(self) -> None:
        self.datasets: list[Any] = []
        """The datasets that the run records: the first that were seen to feed its steps."""
        self.lead: Pass | None = None
        """The pass that makes the epochs. Of several side by side, the longest, unless that is cut short."""
        self.last: list[Pass] = []
        """The passes that gave the last step a batch."""
        self.is_repeated = False
        self.is_interleaved = False
        """Whether the steps go back and forth between the passes of several datasets, which are no epochs."""
        self.gradients_since_step = 0
        self.batch_sizes: set[Any] = set()
        """Of each pipeline that has made epochs."""
        self._fed_last: list[Pass] = []
        """As `last`, of the last step that had a new batch."""
        self._has_leftovers = False
        self._choose: Callable[..., Pass] = max
        self._first: list[Pass] | None = None
        self._rows: Rows | None = None
        self._weak_refs: list[weakref.ref[Any]] = []

    @property
    def has_several(self) -> bool:
        return len(self.datasets or self._weak_refs) > 1

    def weaken_refs(self) -> None:
        """Lets the datasets be freed, since a sweep may make new data for each trial."""
        self._weak_refs += map(weakref.ref, self.datasets)
        self.datasets, self.lead, self.last, self._fed_last, self._first = [], None, [], [], None

    def restore_refs(self) -> None:
        alive = [dataset for each in self._weak_refs if (dataset := each()) is not None]
        self.datasets, self._weak_refs = self.datasets or alive, []

    def take(self, fetched: list[Pass], calls: int) -> int | None:
        """Notes a step's batches, given its number of forward calls. Returns its rows, if certain."""
        previous, self.gradients_since_step = [each.dataset for each in self.last], 0
        held = [each for each in fetched if each.is_held] or fetched
        self.last = list({id(each.dataset): each for each in held}.values())
        feeds = [each for each in self.last if any(each.dataset is other for other in previous)]
        is_other = not feeds and len(self.last) == 1
        if is_other and self.last[0].steps and self._fed_last and self.last[0] not in self._fed_last:
            self.is_interleaved = True
            self.datasets = [each.dataset for each in (*self.last, *self._fed_last)]
        self._fed_last = self.last or self._fed_last
        if is_other and (self.datasets or self._first in (None, self.last)):
            feeds = self.last
        for each in self.last:
            each.steps, each.stepped_at = each.steps + 1, each.batches
        rows = self._rows_in_step(feeds[0], calls) if len(feeds) == 1 else None
        for each in fetched:
            each.unused_rows, each.unused_batches = 0, 0
        if self._first is None and not self.datasets:
            self._first = self.last
        elif feeds and self.lead not in feeds:
            self._choose_lead_pass(feeds)
        return rows

    def _choose_lead_pass(self, feeds: list[Pass]) -> None:
        """Picks, of the passes that feed the steps, the one whose ends count as epochs."""
        self.lead = feeds[0] if len(feeds) == 1 else self._choose(feeds, key=lambda each: each.length or 0)
        self.is_repeated = rounds_in(self.lead.dataset) != 1
        self.batch_sizes.add(
            tuple(
                vars(each).get("batch_size")
                for each in nodes_in(self.lead.dataset)
                if "Batch" in kind_of(each)
            )
        )
        self.datasets = self.datasets or [each.dataset for each in feeds]

    def _ended_pass_beside(self, lead: Pass) -> Pass | None:
        return next((each for each in self.last if each is not lead and each.has_ended), None)

    def _rows_in_step(self, feed: Pass, calls: int) -> int | None:
        rows = self._rows = self._rows or rows_of(feed.dataset)
        is_plain = rows.is_batched and (not rows.may_be_reshaped or feed.last_rows == rows.batch_size)
        has_leftovers, self._has_leftovers = self._has_leftovers, False
        if has_leftovers and calls > feed.unused_batches:  # Gradients were accumulated from the pass before.
            return None
        # With more batches than calls, one was only looked at.
        return feed.unused_rows or None if is_plain and feed.unused_batches <= max(calls, 1) else None

    def _has_used_its_batches(self, lead: Pass) -> bool:
        """Returns whether no batch so far awaits a step, but for those whose gradients are accumulated."""
        if lead.stepped_at == lead.batches or (lead.stepped_at > 1 and lead.is_through):
            return True
        has_stepped = self.is_repeated and lead.length and lead.stepped_at > lead.epochs * lead.length
        return bool(has_stepped) and self.gradients_since_step >= lead.unused_batches

    def finished_epochs(self, ended: Pass | None = None) -> int:
        """Returns the epochs completed since the last call. `ended` is a pass that has just run out."""
        if self.is_interleaved:
            return 0
        if ended and not self.datasets and ended in self.last and ended.stepped_at >= min(2, ended.batches):
            self._choose_lead_pass([ended])
        self._has_leftovers |= bool(ended and ended.steps and ended.unused_batches)
        lead = self.lead
        if lead and not (lead.is_held or lead.is_through) and (short := self._ended_pass_beside(lead)):
            lead = self.lead = short  # As `zip` does it.
            self._choose = min
        if lead is None or not self._has_used_its_batches(lead):
            return 0
        if lead.has_ended and not self.is_repeated:
            done = 1
        elif lead.length:
            rounds = lead.batches / lead.length
            done = round(rounds) if lead.has_ended else math.floor(rounds)
            done = done if self.is_repeated else min(done, 1)
        else:
            done = max(rounds_in(lead.dataset), 0) if lead.has_ended else 0
        new, lead.epochs = max(done - lead.epochs, 0), max(done, lead.epochs)
        return new
