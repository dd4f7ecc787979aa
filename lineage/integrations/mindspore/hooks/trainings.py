"""The MindSpore trainings of this process: which one an optimizer belongs to, and when each starts."""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lineage.integrations.hyperparameters.variables import script_frames
from lineage.integrations.mindspore.describe.source import DATA_SINK
from lineage.integrations.mindspore.hooks.loop import Loop
from lineage.integrations.mindspore.hooks.networks import networks_of, parameter_ids
from lineage.integrations.mindspore.hooks.passes import Pass, Passes
from lineage.integrations.patching import Hook
from lineage.provenance.file_access.watching import current_log
from lineage.recording.active import ActiveRun, active, loop_hints, supplied_by
from lineage.recording.events import Event, emit
from lineage.recording.run_context import Recording
from lineage.run import Run, Status

_MAX_RECENT = 64
FindParts = Callable[[], tuple[list[tuple[str, Any]], Any]]


class DetectedRun(ActiveRun):
    """A run that the hooks found. Until it has optimizers, it only holds evaluations."""

    def __init__(self, recording: Recording, *, is_users: bool = False, is_joined: bool = False) -> None:
        super().__init__(recording, is_users=is_users, is_joined=is_joined)
        self.loop: Loop | None = None
        self.given: dict[str, Any] = {}
        """What the user told `Recorder.describe`."""
        self.has_trained = False
        self.model_calls = 0
        """How many calls of `Model.train` and `fit` have returned."""
        self.is_in_model = False
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.used: weakref.WeakSet[Any] = weakref.WeakSet()
        """The cells that ran between its steps."""
        self.first_used: weakref.WeakSet[Any] = weakref.WeakSet()
        """Those that ran for its first step, or at any time before."""
        self.call_site: tuple[Any, ...] = ()
        """The line of the script that made its first update, and the kinds of cell that it used."""
        self.stepped_at = 0.0

    def holds(self, cell: Any) -> bool:
        """Returns whether the run trains any of the cell's weights, or has them in its networks."""
        return not parameter_ids([cell]).isdisjoint(parameter_ids([*self.networks, *self.optimizers]))

    @property
    def is_in_epoch(self) -> bool:
        lead = self.loop and self.loop.feeding.lead
        return bool(lead and not (lead.has_ended or lead.epochs))

    def hints(self, run: Run) -> Iterator[str]:
        if (found := run.training) and found.steps and self.loop:
            yield from loop_hints(found)
            if not (found.batch_size or found.samples):
                yield supplied_by("the batch size is not certain", "log_step(loss, rows=...)")
            if self.loop.feeding.has_several and not found.dataset.pipeline:
                yield supplied_by("several datasets fed the steps", "describe(network, dataset=...)")

    def close(self, error: BaseException | None = None, outcome: Status | None = None) -> None:
        if self.model_calls == 1 and not (self.loop or self.is_in_model):
            # It is over, and keeps its status whatever the script did next.
            error = outcome = None
            self.caught.note_update()
        if self.loop and self.activity and not error:
            self.loop.check_for_manual_updates()
        super().close(error, outcome)
        if self.loop:
            self.loop.weaken_refs(is_over=True)


class _ThreadState(threading.local):
    """Threads that train side by side have a training each."""

    def __init__(self) -> None:
        self.current: DetectedRun | None = None
        self.cell_calls = 0
        self.has_run_network = True
        """Whether a cell with weights has run since the last update of a hand-written loop."""
        self.run_since_load: weakref.WeakSet[Any] = weakref.WeakSet()
        """The cells that were called since weights were last loaded into any network."""
        self.inferred_at = 0.0
        """When a cell or a compiled function last returned that was no part of an update."""
        self.recent: dict[int, tuple[weakref.ref[Any], int]] = {}
        """The cells that ran since the last update, each with `cell_calls` as it last ran."""
        self.gradients: list[Any] = []
        """The last few that were taken, which hold the networks that they were taken of."""


class Trainings:
    def __init__(self, hook: Hook) -> None:
        self.passes, self.here = Passes(), _ThreadState()
        self.saw_gradients = False
        self.has_pending_metrics = False
        self.weight_loads = 0
        """How often weights have been loaded into a network."""
        self.find_parent: Callable[[Sequence[Any]], str | None] = lambda _: None
        """Returns the checkpoint that was loaded into some networks or optimizers' weights."""
        self._latest: DetectedRun | None = None
        self._blocks: dict[Recording, DetectedRun] = {}
        self._has_weights: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        hook.on(Event.FLUSH, self.settle)
        hook.on(Event.SCRIPT_ENDED, self._hint_at_unseen_optimizer)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_after_fork)

    def _reset_after_fork(self) -> None:
        self.here, self._latest, self._blocks, self.saw_gradients = _ThreadState(), None, {}, False

    def _hint_at_unseen_optimizer(self) -> None:
        if self.saw_gradients and not active.runs and active.writes is not False:
            active.hint("gradients were taken, but no optimizer was seen to use them", "log_step(loss)")

    @property
    def all(self) -> list[DetectedRun]:
        return [each for each in active.runs if isinstance(each, DetectedRun)]

    @property
    def current(self) -> DetectedRun | None:
        """This thread's run, or for a thread that has not trained, the latest of any."""
        return self.here.current or self._latest

    def run_of_block(self, *, is_new: bool = True) -> DetectedRun | None:
        """Returns the run of the innermost `Recorder` block, which may hold one training after another."""
        if (block := active.block) is None:
            return None
        if block not in self._blocks or (is_new and self._blocks[block].has_trained):
            self._blocks[block] = DetectedRun(block, is_users=True)
        return self._blocks[block]

    def leave_block(self, block: Recording) -> None:
        if run := self._blocks.pop(block, None):
            run.close()
            run.is_users = False  # Steps after the block are ours to start and end.

    def used(self, *cells: Any) -> None:
        """Notes cells that the script calls from outside any cell."""
        here = self.here
        here.cell_calls += 1
        for cell in cells:
            if len(here.recent) > _MAX_RECENT:
                del here.recent[next(iter(here.recent))]
            here.recent.pop(id(cell), None)
            here.recent[id(cell)] = weakref.ref(cell), here.cell_calls
            if cell not in self._has_weights:
                self._has_weights[cell] = next(cell.get_parameters(), None) is not None
                self._release_networks_if_new(cell)
            if self._has_weights[cell]:
                here.has_run_network = True
                here.run_since_load.add(cell)

    def _release_networks_if_new(self, cell: Any) -> None:
        """Lets the script free the current training's networks when it builds another."""
        current = self.here.current
        is_new = current and current.loop and cell.create_time > current.stepped_at * 1e9
        if is_new and current and current.loop and cell.trainable_params() and not current.holds(cell):
            self.flush()
            current.loop.weaken_refs()
            self.here.gradients = [each for each in self.here.gradients if not each.taken_by]

    def recent_cells(self, *, forget: bool = False, since: int = 0) -> list[Any]:
        """Returns the cells that were called since the last update and that many calls, the latest last."""
        recent = self.here.recent.values()
        cells = [cell for each, call in recent if call > since and (cell := each()) is not None]
        if forget:
            self.here.recent = {}
        return cells

    def holder_of(self, cell: Any) -> DetectedRun | None:
        """Returns the last run that trained any of its weights."""
        return next((each for each in reversed(self.all) if each.holds(cell)), None)

    def updating(self, optimizers: Sequence[Any], find_parts: FindParts) -> DetectedRun | None:
        """Returns the run of a hand-written loop's coming update. None on ranks that do not write."""
        if self.has_pending_metrics:
            self.flush()
        training = self.here.current
        if not (training and training.loop and all(map(training.loop.knows, optimizers))):
            if not active.may_write():
                return None
            training = self._find_or_start_loop(optimizers, find_parts)
        if training and training.loop:
            training.open()
            training.loop.restore_refs()
        return training

    def _find_or_start_loop(self, optimizers: Sequence[Any], find_parts: FindParts) -> DetectedRun:
        training = self.training_of(optimizers)
        if training and training.loop and all(map(training.loop.knows, optimizers)):
            self.turn_to(training)
            return training
        cells, function = find_parts()
        networks = [each for optimizer in optimizers for each in networks_of(optimizer, cells).values()]
        training = training or self.joined_by(optimizers, [cell for _, cell in cells])
        training = training or self.start(self.run_of_block(), [*networks, *optimizers])
        is_new = not training.has_trained
        self.turn_to(training, optimizers, networks)
        training.first_used.update(cell for _, cell in cells)
        training.call_site = training.call_site or _call_site([cell for _, cell in cells])
        given, training.given = training.given, {}
        goes_on = bool(given) or not is_new
        if given.get("dataset") is None and (sunk := _data_sink_dataset()) is not None:
            given["dataset"] = sunk
        loop = training.loop = training.loop or Loop(training.recording, given, goes_on, training.is_users)
        loop.restore_refs()
        others = [
            each for each in (*self.recent_cells(), *(cell for _, cell in cells)) if each.trainable_params()
        ]
        new = [each for each in optimizers if not loop.knows(each)]
        loop.add(new, cells, function, has_other_models=not all(map(training.holds, others)))
        if is_new:
            active.announce(training)
        return training

    def updated(
        self, run: DetectedRun, optimizers: Sequence[Any], losses: Mapping[str, Any], calls: int
    ) -> bool:
        """Returns whether the update began a step."""
        assert run.loop
        (run.used if run.loop.steps else run.first_used).update(self.recent_cells())
        self.here.recent, self.here.has_run_network, run.stepped_at = {}, False, time.time()
        run.caught.note_update()
        return run.loop.updated(optimizers, losses, self.passes, calls)

    def step_failed(self, error: Exception) -> None:
        """Keeps a step's error for the run's end, since a sweep may catch it and start its next trial."""
        current = self.here.current
        if current and current.loop and current.loop.holds_refs:
            current.caught.keep(error)

    def training_of(self, optimizers: Sequence[Any]) -> DetectedRun | None:
        known = (each for each in reversed(self.all) if any(one in each.optimizers for one in optimizers))
        return next(known, None)

    def joined_by(self, optimizers: Sequence[Any], cells: Sequence[Any]) -> DetectedRun | None:
        """Returns the current training if these new optimizers take turns with its own, as in a GAN.

        `cells` are those that their step uses.
        """
        current = self.here.current
        if not current or any(each.create_time > current.stepped_at * 1e9 for each in optimizers):
            return None
        if loop := current.loop:
            has_several = isinstance(loop.given.get("optimizer"), (list, tuple, dict))
            if has_several and current is self.run_of_block(is_new=False):
                return current
            is_fed = any(
                each.is_held and not each.has_ended and each.steps for each in loop.feeding.last[-1:]
            )
            is_same_pass = is_fed and all(each in loop.feeding.last for each in self.passes.fetched)
            if is_same_pass:
                return current
        updated, is_first_round = parameter_ids(optimizers), bool(loop and loop.steps == 1)
        used = [*current.used, *(current.first_used if is_first_round else ())]
        is_apart = is_first_round or updated.isdisjoint(parameter_ids(current.optimizers))
        is_coupled = any(map(current.holds, (*cells, *self.recent_cells()))) and updated & parameter_ids(used)
        # Trainings that were only built beforehand are alike, and make their updates in the same line.
        is_other_part = is_first_round and _call_site(cells) != current.call_site
        is_one_agent = bool(loop) and _share_an_owner([*optimizers, *current.optimizers])
        return current if is_apart and (is_coupled or is_other_part or is_one_agent) else None

    def start(self, training: DetectedRun | None = None, trained: Sequence[Any] = ()) -> DetectedRun:
        """Ends this thread's runs. Without the user's own, the new one gets a folder of ours.

        `trained` are the networks and optimizers of the new one.
        """
        self.flush()
        last = self.here.current
        if not training and last and not (last.has_trained or last.is_joined or last.is_users):
            return last  # It holds the metrics of a baseline.
        if last and last.loop and last is not training:
            last.loop.weaken_refs(is_over=True)
        if last and last is not training and (log := current_log()):
            log.hook.send("superseded", last.recording.key, self.here.inferred_at)
        return active.add(training or DetectedRun(active.new_recording(self.find_parent(trained))))

    def turn_to(
        self, training: DetectedRun, optimizers: Sequence[Any] = (), networks: Sequence[Any] = ()
    ) -> None:
        """Makes it this thread's current run, and adds what it trains."""
        if training is not self.here.current:
            self.flush()
        self.here.current = self._latest = training
        training.thread = threading.get_ident()
        if (optimizers or networks) and not training.has_trained:
            if parent := self.find_parent([*networks, *optimizers]):
                training.recording.log_parent(parent)
            training.has_trained = True
        has_joined = bool(training.optimizers) and not set(optimizers) <= set(training.optimizers)
        training.optimizers.update(optimizers)
        training.networks.update(networks)
        training.open()
        if has_joined:
            emit(Event.OPTIMIZER_JOINED, training)

    def fetching(self, found: Pass) -> None:
        if loop := self.loop_of_this_thread():
            loop.fetching(found)

    def ran_out(self, ended: Pass) -> None:
        if loop := self.loop_of_this_thread():
            loop.settle(ended)

    def loop_of_this_thread(self) -> Loop | None:
        """Returns no other thread's loop, since a pipeline's own threads iterate datasets during a step."""
        return self.here.current.loop if self.here.current else None

    def settle(self) -> None:
        """Brings steps and epochs up to this moment, in this thread's run and those of threads that ended."""
        alive = {each.ident for each in threading.enumerate() if each is not threading.current_thread()}
        for run in (*active.runs, self.here.current):
            is_open = isinstance(run, DetectedRun) and (run.activity or run.is_users)
            if is_open and isinstance(run, DetectedRun) and run.loop and run.thread not in alive:
                run.loop.settle()

    def flush(self) -> None:
        """Records all that is pending, before the training goes on or ends."""
        self.has_pending_metrics = False
        emit(Event.FLUSH)

    def give_up(self) -> None:
        """Ends the runs of hand-written loops with an unknown status, once steps cannot be followed."""
        for each in self.all:
            if each.loop:
                each.close(outcome=Status.UNKNOWN)
                each.loop = None


def _call_site(cells: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the script's line that is running, and the classes of the cells that its step uses."""
    frame = next(script_frames(), None)
    return (frame and (frame.f_code, frame.f_lineno), set(map(type, cells)))


def _share_an_owner(optimizers: Sequence[Any]) -> bool:
    """Returns whether an object whose method is running has them all as attributes, as an agent does."""
    owners = (getattr(frame.f_locals.get("self"), "__dict__", {}) for frame in script_frames())
    return any(set(map(id, optimizers)) <= set(map(id, each.values())) for each in owners)


def _data_sink_dataset() -> Any:
    """Returns the dataset of the `mindspore.data_sink` that is running the step, if one is."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == (DATA_SINK, "sink_process"):
            return frame.f_locals.get("dataset")
    return None
