"""Samples a job in background threads, each of which keeps to a share of one core."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable

from lineage.monitoring import ascend, nvidia
from lineage.monitoring.cards import Card, cards_of
from lineage.monitoring.processes import JobProcesses, memory_limit
from lineage.monitoring.sampling import Samples
from lineage.run import Resources, Run, Status
from lineage.summary.curves import encode_point
from lineage.variables import Setting

ENABLED = Setting("LINEAGE_RESOURCES", 1, least=0)
CARD_SECONDS = 5.0
_SAMPLE_SHARE = _SURVEY_SHARE = 0.001
_CARDS_SHARE = 0.0015
_FIRST_SURVEYS_SECONDS = 0.1
_logger = logging.getLogger("lineage")


class Monitor:
    """Watches this process, or the one with `pid`, and all that belongs to its job on this machine.

    `on_point` is called when there are new points to save, and `on_rise` when they should be saved at once.
    """

    def __init__(
        self, on_point: Callable[[], None], on_rise: Callable[[], None], pid: int | None = None
    ) -> None:
        self._on_point, self._on_rise, self._pid = on_point, on_rise, pid
        self._began, self._began_wall_time = time.monotonic(), time.time()
        self._job: JobProcesses | None = None
        self._samples = Samples(None)
        self._lock = threading.RLock()
        self._is_active = False
        self._threads: set[str] = set()
        self._survey_seconds = self._surveyed_at = 0.0

    @property
    def resources(self) -> Resources | None:
        """The peaks so far. Takes no lock and reads no file."""
        return self._samples.resources if self._job else None

    def start(self) -> None:
        """Samples until `stop`. Raises LineageError if LINEAGE_RESOURCES is no number."""
        if self._is_active or not ENABLED.read():
            return
        if not self._job:
            job, self._samples = JobProcesses(self._pid), Samples(memory_limit())
            job.cpu_seconds()
            if memory := job.memory():
                self._samples.add_host(0, memory, 0)
            self._job = job
        self._samples.forget_counts()
        self._is_active = True
        self._ensure_sampler_thread("host", self._sample_host, 0.25)

    def stop(self) -> None:
        """Lets the threads end at their next wake-up. `start` may be called again."""
        self._is_active = False

    def count(self, steps: int | None, rows: int | None) -> None:
        """Notes the training's total steps and rows. Call it just after a step."""
        if steps:
            self._samples.count(self._elapsed_seconds(), steps, rows)

    def continue_run(self, earlier: Run) -> None:
        """Makes the peaks those of all attempts of a resumed run."""
        if earlier.resources:
            with self._lock:
                self._samples.add_peaks_of(earlier.resources)

    def take_records(self, run: Run) -> bytes:
        """Returns the new points for the run's curve file. Their step is seconds since the run began."""
        with self._lock:
            if run.status is not Status.RUNNING:
                self._samples.plot_host()
                self._samples.plot_cards(self._elapsed_seconds())
            points, self._samples.points = self._samples.points, []
        offset = max(0, self._began_wall_time - (run.started or self._began_wall_time))
        return b"".join(
            encode_point(self._began_wall_time + at, int(offset + at), values) for at, values in points
        )

    def _elapsed_seconds(self) -> float:
        return time.monotonic() - self._began

    def _ensure_sampler_thread(
        self, name: str, sample: Callable[[], float | None], pause: float | None
    ) -> None:
        """Starts a thread for `sample`, once. It returns the seconds until its next call, or None to end."""

        def loop(pause: float | None) -> None:
            try:
                while pause is not None:
                    time.sleep(pause)
                    with self._lock:
                        if not self._is_active:
                            self._threads.remove(name)
                            return
                    pause = sample()
            except Exception as error:  # noqa: BLE001 - a fault here costs these curves, and never the job
                _logger.warning("cannot record the %s's resources (%r); the job goes on", name, error)

        with self._lock, contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
            if name not in self._threads:
                self._threads.add(name)
                threading.Thread(
                    target=loop, args=(pause,), name=f"lineage-monitor-{name}", daemon=True
                ).start()

    def _sample_host(self) -> float:
        """Samples memory and CPU time, and returns the seconds until the next sample."""
        assert self._job
        now, began = self._elapsed_seconds(), time.thread_time()
        is_affordable = self._survey_seconds < _FIRST_SURVEYS_SECONDS + _SURVEY_SHARE * now
        if is_affordable and now - self._surveyed_at >= min(now / 4, 10):
            self._job.survey()
            self._survey_seconds += time.thread_time() - began
            self._surveyed_at, began = now, time.thread_time()
        if memory := self._job.memory():
            cpu_seconds = self._job.cpu_seconds()
            with self._lock:
                known = len(self._samples.points)
                is_rise = self._samples.add_host(self._elapsed_seconds(), memory, cpu_seconds)
                has_point = len(self._samples.points) > known
            if has_point:
                (self._on_rise if is_rise else self._on_point)()
        self._ensure_sampler_thread("NPU", lambda: self._sample_cards(ascend.read_cards, ascend.DEVICE), 1)
        self._ensure_sampler_thread("GPU", lambda: self._sample_cards(nvidia.read_cards, nvidia.DEVICE), 1)
        return max(0.25 if now < 10 else 1, (time.thread_time() - began) / _SAMPLE_SHARE * min(1, now / 60))

    def _sample_cards(self, read: Callable[[], list[Card] | None], device: str) -> float | None:
        """Samples the job's cards, and returns the seconds until the next sample. None without a driver."""
        assert self._job
        began, cpu_before = self._elapsed_seconds(), _cpu_seconds_with_children()
        if (cards := read()) is None:
            return None
        own = cards_of(self._job, cards, device)
        with self._lock:
            self._samples.add_cards(self._elapsed_seconds(), own)
        # The job's own children may have ended meanwhile, so the wall time bounds the cost.
        cost = min(_cpu_seconds_with_children() - cpu_before, self._elapsed_seconds() - began)
        return max(CARD_SECONDS, cost / _CARDS_SHARE)


def _cpu_seconds_with_children() -> float:
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system
