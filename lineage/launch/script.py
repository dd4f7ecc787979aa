"""Follows the script in this process: gives its runs their hyperparameters and console, and ends them."""

from __future__ import annotations

import atexit
import logging
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from lineage.integrations.patching import Hook
from lineage.launch.console import Console
from lineage.launch.endings import Ending, after_each_task, after_each_thread
from lineage.launch.printed_metrics import metrics_in, suggestion_for
from lineage.process.ranks import current_rank
from lineage.process.signals import SigtermHook
from lineage.provenance.file_access.watching import current_log
from lineage.recording.active import ActiveRun, active
from lineage.recording.events import Event, emit, thread
from lineage.recording.folders import has_run, move_record
from lineage.recording.run_context import Kind, Recording
from lineage.run import Dataset, Run, Status
from lineage.summary.names import console_name
from lineage.summary.reader import read_stored

_logger = logging.getLogger("lineage")


class Script:
    """`early` is the start-up module, which taps the streams and sends notes to `lineage run`."""

    def __init__(self, early: ModuleType) -> None:
        self._early = early
        self._console, self._ending = Console(), Ending()
        self._console_hook, self._exit_hook = Hook("the script's output"), Hook("the end of the run")
        self._read_line = self._console_hook.guarded(self._log_printed_metrics)
        self._at_exit = self._exit_hook.guarded(self._finish_script)
        self._announced: list[ActiveRun] = []
        self._reported: set[str] = set()
        self._printed: set[str] = set()
        self._pid = os.getpid()
        self._sigterm = SigtermHook(self._console_hook.guarded(self._console.save))

    def install(self) -> None:
        self._early.note("followed")
        self._exit_hook.on(Event.RUN_STARTED, self._register_run)
        Hook("the script's hyperparameters").on(Event.RUN_STARTED, self._log_hyperparameters)
        self._console_hook.on(Event.RUN_STARTED, self._save_console_in_run_folder)
        with self._console_hook.installing():
            self._capture_output()
        with self._exit_hook.installing() as hook:
            self._ending.install(hook, hook.guarded(self._finish_before_exit_or_exec))
            after_each_thread(hook, hook.guarded(self._end_runs_of_thread))
            atexit.register(self._at_exit)
            if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
                shell.events.register("pre_run_cell", lambda *_: self._early.tap_streams())
                shell.events.register("post_run_cell", hook.guarded(self._end_runs_of_notebook_cell))
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self._reset_after_fork)

    def _capture_output(self) -> None:
        note_handled = Hook("exceptions that the script catches").guarded(active.note_handled)

        def write(stream: str, text: str) -> None:
            if error := sys.exc_info()[1]:  # A print in an `except` block tells of a trial that raised.
                note_handled(error)
            if not self._console_hook.is_off:
                has_patterns = active.request.metrics and not thread.is_muted
                self._console.read_line = self._read_line if has_patterns else None
                try:
                    self._console.write(stream, text)
                except (TypeError, MemoryError) as error:
                    self._console_hook.switch_off(error)

        for stream, text in self._early.printed:
            self._console.write(stream, text)
        self._early.listeners[:] = [write]
        self._early.tap_streams()

    def _log_printed_metrics(self, line: str) -> None:
        """Logs a line's metrics through the integration that knows the weights, or else to the latest run."""
        if values := metrics_in(line, active.request.metrics):
            self._printed.update(values)
            if not emit(Event.METRICS_PRINTED, values) and self._announced:
                self._announced[-1].recording.log_metrics(values, Dataset(), None)

    def _reset_after_fork(self) -> None:
        self._console, self._announced = Console(), []
        self._sigterm = SigtermHook(self._console_hook.guarded(self._console.save))

    def _register_run(self, run: ActiveRun) -> None:
        """Tells `lineage run` of a new run, and sees to it that the run is ended at exit."""
        if not self._announced:
            # Exit handlers run last to first, and this one must run before those that stop our threads.
            atexit.unregister(self._at_exit)
            atexit.register(self._at_exit)
            if multiprocessing.parent_process():  # It runs no exit handlers.
                child_ended = self._exit_hook.guarded(self._finish_child_process)
                multiprocessing.util.Finalize(None, child_ended, exitpriority=100)
                after_each_task(self._exit_hook, self._exit_hook.guarded(self._task_ended))
        if run not in self._announced:
            self._announced.append(run)
            self._early.note("run", str(run.recording.folder))

    def _log_hyperparameters(self, run: ActiveRun) -> None:
        from lineage.integrations.hyperparameters.discovery import found_values

        # An evaluation script's batch size must not take the place of the training's.
        if not run.is_joined and (values := found_values()):
            run.recording.log_params(values, overwrite=False)

    def _save_console_in_run_folder(self, run: ActiveRun) -> None:
        """Moves the console from the step to this run, and has SIGTERM save it."""
        if not run.is_joined:
            self._early.tap_streams()
            self._early.step_console.clear()
            self._console.keep_in(lambda: run.recording.folder / console_name(run.recording.run_id or "0"))
            self._sigterm.install()

    def _end_runs_of_notebook_cell(self, result: Any) -> None:
        self._close_runs(result.error_in_exec, is_known=True)
        self._console.save()
        self._report_hints_and_folders()

    def _end_runs_of_thread(self, error: BaseException | None) -> None:
        ident = threading.get_ident()
        own = [each for each in active.runs if each.activity and each.thread == ident and not each.is_users]
        if own and threading.current_thread() is not threading.main_thread():
            emit(Event.FLUSH)
            for each in own:
                each.close(error)

    def _task_ended(self, error: BaseException | None) -> None:
        """Ends a pool task's runs at once, since the pool kills its workers and hides failures from them."""
        if self._announced:
            self._console.finish_lines()
            self._close_runs(error, is_known=True)
            self._console.save()

    def _finish_before_exit_or_exec(self, code: int | None) -> None:
        """Ends the open runs before `os._exit(code)` or (None) `exec`, which skip exit handlers."""
        if any(each.activity for each in active.runs):
            self._finish_script((SystemExit(code), True))

    def _finish_child_process(self) -> None:
        self._finish_script((sys.exc_info()[1], True))

    def _finish_script(self, ending: tuple[BaseException | None, bool] | None = None) -> None:
        """Ends the runs and prints where they are. `ending` is the error, and whether that is known."""
        if ending is None and os.getpid() != self._pid and not self._announced:
            return
        error, is_known = ending or self._ending.find()
        self._console.read_line = self._log_printed_metrics
        self._console.finish_lines()
        self._close_runs(error, is_known=is_known)
        self._console.stop()
        self._sigterm.remove()
        for each in self._announced:
            self._move_to_wanted_folder(each)
        if active.writes is False:
            self._record_rank_failure(error)
        emit(Event.SCRIPT_ENDED)
        self._report_hints_and_folders()

    def _close_runs(self, error: BaseException | None, *, is_known: bool) -> None:
        """Ends the runs that we started. Unless `is_known`, how the script ended is left open."""
        emit(Event.FLUSH)
        for each in active.runs:
            # `sys.exit(main())` stops nothing early.
            is_plain_exit = isinstance(error, SystemExit) and error.code in (None, 0) and not each.is_in_epoch
            if each.activity and not is_known:
                self._early.note("unsure", each.recording.key, each.is_in_epoch)
            if not each.is_users:
                each.close(None if is_plain_exit else error, None if is_known else Status.UNKNOWN)

    def _move_to_wanted_folder(self, run: ActiveRun) -> None:
        """Moves a run to the folder where the user logged its metrics, unless that holds a training."""
        target, run.wanted_folder = run.wanted_folder, None
        if target and has_run(target) and (stored := read_stored(target, "")) and not stored.training:
            move_record(str(run.recording.folder), target)
            run.recording = Recording(target)
            self._early.note("run", target)

    def _record_rank_failure(self, error: BaseException | None) -> None:
        """Leaves this rank's failure in rank 0's folder, which is the last that was announced."""
        request = active.request
        folders = [request.base] if request.may_use_base and has_run(request.base) else []
        if log := current_log():
            folders += [each.details[0] for each in log.notes_of("run")]
        if error and folders and not current_rank().is_scheduler:
            recording = Recording(folders[-1])
            recording.end(recording.start(Kind.BLOCK), error)

    def _report_hints_and_folders(self) -> None:
        folders = [str(each.recording.folder) for each in self._announced]
        hints, active.hints = active.hints, []
        if folders and folders[-1] not in self._reported and (stored := read_stored(folders[-1], "")):
            hints = [*self._announced[-1].hints(stored), *hints, *self._metric_hints(stored)]
        for hint in hints:
            if not self._early.note("hint", hint):
                _logger.warning("lineage: %s", hint)
        for folder in folders:
            if folder not in self._reported and not self._early.note("ended"):
                print(f"lineage: recorded in {folder}", file=sys.stderr)
            self._reported.add(folder)

    def _metric_hints(self, run: Run) -> Iterator[str]:
        for name in active.request.metrics.keys() - self._printed:
            yield f"no printed line matched the pattern for {name}"
        is_own = not self._announced[-1].is_joined
        if is_own and not run.evaluations and run.status in (Status.COMPLETED, Status.UNKNOWN):
            lines = reversed(self._console.text.splitlines()[-2000:])
            option = next(filter(None, map(suggestion_for, lines)), "--metric 'NAME=REGEX'")
            yield f"no metric was found. If the script prints one, name it: lineage run {option}"
