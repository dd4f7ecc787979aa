"""The trainings of this process: which one an optimizer belongs to, and when each begins and ends."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lineage.integrations.mindspore.hooks.passes import Pass, Passes
from lineage.process.ranks import current_rank
from lineage.recording.folders import new_folder
from lineage.recording.request import Request
from lineage.run import Status

if TYPE_CHECKING:
    from lineage.integrations.mindspore.hooks.loop import Loop
    from lineage.recording.run_context import Activity, Recording

CALL = "in a `with lineage.Recorder(folder) as run:` block, `run.{}` would supply it"
_MAX_RECENT = 64
_MAX_DOUBTS = 5
FindParts = Callable[[], tuple[list[tuple[str, Any]], Any]]


class DetectedRun:
    """One run that this process writes to. Until it has optimizers, it only holds evaluations."""

    def __init__(self, recording: Recording, *, is_users: bool = False, is_joined: bool = False) -> None:
        self.recording = recording
        self.is_users = is_users
        """The user's own `Recorder` block or callback begins and ends it."""
        self.is_joined = is_joined
        """Another process trained it."""
        self.activity: Activity | None = None
        self.loop: Loop | None = None
        self.given: dict[str, Any] = {}
        """What the user told `Recorder.describe`."""
        self.has_trained = False
        self.model_calls = 0
        """How many calls of `Model.train` and `fit` have returned."""
        self.is_in_model = False
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.networks: weakref.WeakSet[Any] = weakref.WeakSet()
        self.used: weakref.WeakSet[Any] = weakref.WeakSet()
        """The cells that ran between its steps."""
        self.stepped_at = 0.0
        self.error: BaseException | None = None
        """What its last step raised."""
        self.wanted_folder: str | None = None
        """Where the user logged its scores, after it had begun in a folder of ours."""
        self.moved_to: Path | None = None

    def holds(self, cell: Any) -> bool:
        from lineage.integrations.mindspore.hooks.networks import parameter_ids

        return not parameter_ids([cell]).isdisjoint(parameter_ids([*self.networks, *self.optimizers]))

    def open(self) -> None:
        from lineage.recording.run_context import Kind

        if not (self.activity or self.is_users):
            self.activity = self.recording.start(Kind.EVALUATION if self.is_joined else Kind.BLOCK)

    def close(self, error: BaseException | None = None, outcome: Status | None = None) -> None:
        activity, self.activity, error, self.error = self.activity, None, error or self.error, None
        if self.model_calls == 1 and not (self.loop or self.is_in_model):
            error = outcome = None  # It is over, and keeps its status whatever the script did next.
        if activity:
            self.recording.end(activity, error, outcome)
        if self.loop:
            self.loop.weaken_refs(is_over=True)


class Trainings:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.passes = Passes()
        self.all: list[DetectedRun] = []
        self.current: DetectedRun | None = None
        self.saw_gradients = False
        self.writes: bool | None = None
        """Not known until there is something to record, since the rank is certain only after `init()`."""
        self.is_waiting = False
        """Whether any of `finishers` has something to do."""
        self.finishers: list[Callable[[], None]] = []
        """They record what has waited, before the training goes on or ends."""
        self.before_training: list[Callable[[DetectedRun], None]] = []
        self.after_description: list[Callable[[DetectedRun], None]] = []
        self.users_training: Callable[..., DetectedRun | None] = lambda **_: None
        self.making_room: Callable[[], None] = lambda: None
        """Lets go of what else holds the current training's networks."""
        self.doubts: list[str] = []
        """What was left out as not certain, each with the call that would supply it."""
        self.cell_calls = 0
        self._recent: dict[int, tuple[weakref.ref[Any], int]] = {}
        """The cells that ran since the last update, each with `cell_calls` as it last ran."""
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()

    def forget(self) -> None:
        self.all, self.current, self.writes, self.saw_gradients, self._recent = [], None, None, False, {}

    def used(self, *cells: Any) -> None:
        """Notes cells that the script calls from outside any cell."""
        self.cell_calls += 1
        for cell in cells:
            if len(self._recent) > _MAX_RECENT:
                del self._recent[next(iter(self._recent))]
            self._recent.pop(id(cell), None)
            self._recent[id(cell)] = weakref.ref(cell), self.cell_calls
            if cell not in self._seen:
                self._seen.add(cell)
                self._make_room_for(cell)

    def _make_room_for(self, cell: Any) -> None:
        current = self.current
        is_new = current and current.loop and cell.create_time > current.stepped_at * 1e9
        if is_new and current and current.loop and cell.trainable_params() and not current.holds(cell):
            self.finish_waiting()
            current.loop.weaken_refs()
            self.making_room()

    def recent_cells(self, *, forget: bool = False, since: int = 0) -> list[Any]:
        """The cells that were called since the last update and that many calls, the latest last."""
        cells = [
            cell for each, call in self._recent.values() if call > since and (cell := each()) is not None
        ]
        if forget:
            self._recent = {}
        return cells

    def holder_of(self, cell: Any) -> DetectedRun | None:
        """The last run that trained any of its weights."""
        return next((each for each in reversed(self.all) if each.holds(cell)), None)

    def doubt(self, what: str, call: str) -> None:
        hint = f"{what}: {CALL.format(call)}"
        if hint not in self.doubts and len(self.doubts) < _MAX_DOUBTS:
            self.doubts.append(hint)

    def may_write(self) -> bool:
        if self.writes is None:
            self.writes = current_rank().writes
        return self.writes

    def updating(self, optimizers: Sequence[Any], find_parts: FindParts) -> DetectedRun | None:
        """The run that a hand-written loop's coming update belongs to. None on ranks that do not write."""
        if self.is_waiting:
            self.finish_waiting()
        training = self.current
        if not (training and training.loop and all(map(training.loop.knows, optimizers))):
            if not self.may_write():
                return None
            training = self._with_loop(optimizers, find_parts)
        if training and training.loop:
            training.open()
            training.loop.restore_refs()
        return training

    def _with_loop(self, optimizers: Sequence[Any], find_parts: FindParts) -> DetectedRun:
        from lineage.integrations.mindspore.hooks.loop import Loop
        from lineage.integrations.mindspore.hooks.networks import networks_of

        training = self.training_of(optimizers)
        if training and training.loop and all(map(training.loop.knows, optimizers)):
            self.turn_to(training)
            return training
        cells, function = find_parts()
        networks = [each for optimizer in optimizers for each in networks_of(optimizer, cells).values()]
        training = training or self.joined_by(optimizers, networks) or self.begin(self.users_training())
        is_new = not training.has_trained
        self.turn_to(training, optimizers, networks)
        given, training.given = training.given, {}
        goes_on = bool(given) or not is_new
        loop = training.loop = training.loop or Loop(training.recording, given, goes_on, training.is_users)
        loop.restore_refs()
        others = [
            each for each in (*self.recent_cells(), *(cell for _, cell in cells)) if each.trainable_params()
        ]
        has_other_models = not all(map(training.holds, others))
        loop.add(
            [each for each in optimizers if not loop.knows(each)],
            cells,
            function,
            has_other_models=has_other_models,
        )
        if is_new:
            self.described(training)
        return training

    def updated(
        self,
        training: DetectedRun,
        optimizers: Sequence[Any],
        losses: Mapping[str, Any],
        calls: int,
        count: int,
    ) -> bool:
        """Returns whether it began a step."""
        assert training.loop
        if training.loop.steps:
            training.used.update(self.recent_cells())
        self._recent, training.stepped_at, training.error = {}, time.time(), None
        return training.loop.updated(optimizers, losses, self.passes, calls, count)

    def step_failed(self, error: Exception) -> None:
        """Keeps a step's error for the run's end, since a sweep may catch it and start its next trial."""
        current = self.current
        if current and current.loop and current.loop.holds_refs:
            # Without the traceback, whose frames hold the step's tensors.
            current.error = type(type(error).__name__, (RuntimeError,), {})(*map(str, error.args))

    def training_of(self, optimizers: Sequence[Any]) -> DetectedRun | None:
        known = (each for each in reversed(self.all) if any(one in each.optimizers for one in optimizers))
        return next(known, None)

    def joined_by(self, optimizers: Sequence[Any], networks: Sequence[Any]) -> DetectedRun | None:
        """The current training, if these new optimizers take turns with its own, as in a GAN."""
        from lineage.integrations.mindspore.hooks.networks import parameter_ids

        current = self.current
        if not current or any(each.create_time > current.stepped_at * 1e9 for each in optimizers):
            return None
        if loop := current.loop:
            if isinstance(
                loop.given.get("optimizer"), (list, tuple, dict)
            ) and current is self.users_training(is_new=False):
                return current
            is_fed = any(
                each.is_held and not each.has_ended and each.steps for each in loop.feeding.last[-1:]
            )
            is_same_pass = is_fed and all(each in loop.feeding.last for each in self.passes.fetched)
            if loop.steps == 1 or is_same_pass:
                return current
        updated = parameter_ids(optimizers)
        is_apart = updated.isdisjoint(parameter_ids(current.optimizers))
        return current if is_apart and not updated.isdisjoint(parameter_ids(current.used)) else None

    def begin(self, training: DetectedRun | None = None) -> DetectedRun:
        """Ends those that are under way. Without the user's own, the new one gets a folder of ours."""
        from lineage.recording.run_context import Recording

        self.finish_waiting()
        last = self.current
        if not training and last and not (last.has_trained or last.is_joined or last.is_users):
            return last  # It holds the scores of a baseline.
        for each in self.all:
            if each.activity and each is not training:
                each.close()
        if last and last.loop and last is not training:
            last.loop.weaken_refs(is_over=True)
        training = training or DetectedRun(Recording(new_folder(self.request)))
        if training not in self.all:
            self.all.append(training)
        return training

    def turn_to(
        self, training: DetectedRun, optimizers: Sequence[Any] = (), networks: Sequence[Any] = ()
    ) -> None:
        if training is not self.current:
            self.finish_waiting()
            self.current = training
        training.optimizers.update(optimizers)
        training.networks.update(networks)
        if (optimizers or networks) and not training.has_trained:
            training.has_trained = True
            for listener in self.before_training:
                listener(training)
        training.open()

    def described(self, training: DetectedRun) -> None:
        """Tells the listeners that the run exists now."""
        training.recording.hooked()
        for listener in self.after_description:
            listener(training)

    def fetching(self, found: Pass) -> None:
        if loop := self._loop_of_this_thread():
            loop.fetching(found)

    def ran_out(self, ended: Pass) -> None:
        if loop := self._loop_of_this_thread():
            loop.settle(ended)

    def _loop_of_this_thread(self) -> Loop | None:
        """A pipeline's own threads iterate datasets too, while a step is under way."""
        loop = self.current.loop if self.current else None
        return loop if loop and loop.thread == threading.get_ident() else None

    def settle(self) -> None:
        """Brings the current training's steps and epochs up to this moment."""
        if self.current and self.current.loop:
            self.current.loop.settle()

    def finish_waiting(self) -> None:
        self.settle()
        self.is_waiting = False
        for finish in self.finishers:
            finish()

    def give_up(self) -> None:
        """We can no longer follow the steps, so the record must not say that it is complete."""
        for each in self.all:
            if each.loop:
                each.close(outcome=Status.UNKNOWN)
                each.loop = None
