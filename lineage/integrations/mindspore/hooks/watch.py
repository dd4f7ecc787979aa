"""All hooks of a process, from the import of MindSpore to the exit."""

from __future__ import annotations

import atexit
import contextlib
import logging
import multiprocessing.util
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from lineage.integrations.mindspore.hooks.checkpoints import Files
from lineage.integrations.mindspore.hooks.metrics import Scores
from lineage.integrations.mindspore.hooks.models import Models
from lineage.integrations.mindspore.hooks.own_calls import OwnCalls
from lineage.integrations.mindspore.hooks.passes import Iterators
from lineage.integrations.mindspore.hooks.trainings import CALL, DetectedRun, Trainings
from lineage.integrations.mindspore.hooks.updates import Calls
from lineage.integrations.patching import Hook, thread
from lineage.launch.console import Console
from lineage.launch.endings import Ending
from lineage.process.ranks import current_rank
from lineage.process.signals import SigtermHook
from lineage.recording.folders import has_run, move_record
from lineage.recording.request import Request, suggestion_for
from lineage.run import Run, Status
from lineage.summary.names import console_name

_logger = logging.getLogger("lineage")


class Watch:
    def __init__(self, request: Request, early: ModuleType) -> None:
        self._early = early
        self.trainings = Trainings(request)
        self._files = Files(self.trainings, lambda: self._scores.changing_weights())
        self._scores: Scores = Scores(self.trainings, self._files)
        self._own_calls = OwnCalls(self.trainings, self._scores)
        self._console, self._ending = Console(), Ending()
        self._console_hook, self._exit_hook = Hook("the script's output"), Hook("the end of the run")
        self._read_line = self._console_hook.guarded(self._scores.read_line)
        self._told: list[DetectedRun] = []
        self._advised: set[str] = set()
        self._pid = os.getpid()
        self._sigterm = SigtermHook(self._console_hook.guarded(self._console.save))
        self.trainings.after_description += [
            self._exit_hook.guarded(self._announce),
            Hook("the script's settings").guarded(self._give_values),
            self._console_hook.guarded(self._keep_console),
        ]

    def install(self) -> None:
        trainings = self.trainings
        Calls(trainings).install()
        Iterators(trainings.passes, fetching=trainings.fetching, ended=trainings.ran_out).install()
        self._files.install()
        self._scores.install()
        Models(trainings, self._scores, self._own_calls).install()
        self._early.after_import("lineage.recorder", self._own_calls.install)
        with self._console_hook.installing():
            self._listen()
        with self._exit_hook.installing():
            self._ending.install()
            self._at_exit = self._exit_hook.guarded(self._finish)
            atexit.register(self._at_exit)
            if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
                shell.events.register("pre_run_cell", lambda *_: self._early.tap_streams())
                shell.events.register("post_run_cell", self._exit_hook.guarded(self._cell_ended))
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self._forget)

    def _listen(self) -> None:
        def write(stream: str, text: str) -> None:
            if not self._console_hook.is_off:
                has_patterns = self.trainings.request.metrics and not thread.is_muted
                self._console.read_line = self._read_line if has_patterns else None
                try:
                    self._console.write(stream, text)
                except (TypeError, MemoryError) as error:
                    self._console_hook.switch_off(error)

        for stream, text in self._early.printed:
            self._console.write(stream, text)
        self._early.listeners[:] = [write]
        self._early.tap_streams()

    def _forget(self) -> None:
        """A forked child, such as a data worker, has no part in our runs. If it trains, it makes its own."""
        self.trainings.forget()
        self._console, self._told = Console(), []
        self._sigterm = SigtermHook(self._console_hook.guarded(self._console.save))

    def _announce(self, training: DetectedRun) -> None:
        if not self._told:
            # Exit handlers run last to first, and this one must run before those that stop our threads.
            atexit.unregister(self._at_exit)
            atexit.register(self._at_exit)
            if multiprocessing.parent_process():  # It runs no exit handlers.
                multiprocessing.util.Finalize(
                    None, self._exit_hook.guarded(self._child_ended), exitpriority=100
                )
        if training not in self._told:
            self._told.append(training)
            self._early.note("run", str(training.recording.folder))

    def _give_values(self, training: DetectedRun) -> None:
        from lineage.integrations.hyperparameters.discovery import found_values

        # An evaluation script's batch size must not take the place of the training's.
        if not training.is_joined and (values := found_values(self._early.parsed)):
            training.recording.log_params(values, overwrite=False)

    def _keep_console(self, training: DetectedRun) -> None:
        def target() -> tuple[Path, Collection[str]]:
            recording = training.recording
            return recording.folder / console_name(recording.run_id or "0"), list(recording.secrets)

        if not training.is_joined:
            self._early.tap_streams()
            self._console.keep_in(target)
            self._sigterm.install()

    def _cell_ended(self, result: Any) -> None:
        self._end_all(result.error_in_exec, is_known=True)
        self._console.save()
        self._report()

    def _child_ended(self) -> None:
        self._finish((sys.exc_info()[1], True))

    def _finish(self, ending: tuple[BaseException | None, bool] | None = None) -> None:
        if ending is None and os.getpid() != self._pid and not self._told:
            return
        error, is_known = ending or self._ending.find()
        self._console.read_line = self._scores.read_line
        self._console.finish_lines()
        self._end_all(error, is_known=is_known)
        self._console.stop()
        self._sigterm.remove()
        for each in self._told:
            self._move(each)
        if self.trainings.writes is False:
            self._tell_rank_zero(error)
        elif self.trainings.saw_gradients and not self._told:
            self._advise(
                "gradients were taken, but no MindSpore optimizer was seen to use them: "
                + CALL.format("log_step(loss)")
            )
        self._report()

    def _end_all(self, error: BaseException | None, *, is_known: bool) -> None:
        self.trainings.finish_waiting()
        for each in self.trainings.all:
            lead = each.loop and each.loop.feeding.lead
            is_in_epoch = lead and not (lead.has_ended or lead.epochs)
            # `sys.exit(main())` stops nothing early.
            is_plain_exit = isinstance(error, SystemExit) and error.code in (None, 0) and not is_in_epoch
            if each.activity and not is_known:
                self._early.note("unsure-in-epoch" if is_in_epoch else "unsure", str(each.recording.folder))
            if not each.is_users:
                each.close(None if is_plain_exit else error, None if is_known else Status.UNKNOWN)

    def _move(self, training: DetectedRun) -> None:
        from lineage.summary.reader import read_stored

        target = training.wanted_folder
        if target and has_run(target) and (run := read_stored(target, "")) and not run.training:
            move_record(str(training.recording.folder), target)
            training.moved_to = Path(target)
            self._early.note("run", target)

    def _tell_rank_zero(self, error: BaseException | None) -> None:
        """Leaves this rank's failure in rank 0's folder, which is the last that was announced."""
        from lineage.launch.launcher import notes_in
        from lineage.recording.run_context import Kind, Recording

        request = self.trainings.request
        folders = [request.base] if request.may_use_base and has_run(request.base) else []
        with contextlib.suppress(KeyError, OSError):
            notes = notes_in(Path(os.environ["LINEAGE_RUN_NOTES"]).read_bytes())
            folders += [text for kind, _, text in notes if kind == "run"]
        if error and folders and not current_rank().is_scheduler:
            recording = Recording(folders[-1])
            recording.end(recording.start(Kind.BLOCK), error)

    def _report(self) -> None:
        from lineage.summary.reader import read_stored

        folders = [str(each.moved_to or each.recording.folder) for each in self._told]
        if folders and folders[-1] not in self._advised and (run := read_stored(folders[-1], "")):
            for hint in self._hints(run, self._told[-1]):
                self._advise(hint)
        for folder in folders:
            if folder not in self._advised and not self._early.note("ended"):
                print(f"lineage: recorded in {folder}", file=sys.stderr)
            self._advised.add(folder)

    def _hints(self, run: Run, training: DetectedRun) -> Iterator[str]:
        if (found := run.training) and found.steps and training.loop:
            if not found.network:
                yield "the network is not certain: " + CALL.format("describe(network)")
            if found.loss is None and not found.losses:
                yield "the loss is not certain: " + CALL.format("log_step(loss)")
            if not found.epoch:
                yield "no whole pass over a dataset was seen, so there are no epochs: " + CALL.format(
                    "log_epoch()"
                )
            if training.loop.feeding.has_several and not found.dataset.pipeline:
                yield "several datasets fed the steps: " + CALL.format("describe(network, dataset=...)")
        yield from self.trainings.doubts
        for name in self.trainings.request.metrics.keys() - self._scores.printed:
            yield f"no printed line matched the pattern for {name}"
        if not run.evaluations and run.status in (Status.COMPLETED, Status.UNKNOWN):
            lines = reversed(self._console.text.splitlines()[-2000:])
            option = next(filter(None, map(suggestion_for, lines)), "--metric 'NAME=REGEX'")
            yield f"no score was found. If the script prints one, name it: lineage run {option}"

    def _advise(self, hint: str) -> None:
        if not self._early.note("hint", hint):
            _logger.warning("lineage: %s", hint)
