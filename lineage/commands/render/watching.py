"""`lineage ls --watch`: the live runs, again whenever they change."""

from __future__ import annotations

import contextlib
import datetime
import logging
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from lineage.commands.render.grid import PIPE_WIDTH, terminal_width
from lineage.commands.render.output import dumps, write_lines
from lineage.commands.render.tables import fitted_lines
from lineage.errors import LineageError
from lineage.query.compare.selection import Selection, rows_of
from lineage.query.table.progress import progress_of
from lineage.query.table.quieting import each_warning_once

_PAUSE_SECONDS = 2.0
_BAR_WIDTH = 10
_COLUMNS = ("run", "status", "epoch", "planned_epochs", "steps", "loss", "updated")
_logger = logging.getLogger("lineage")
_Row = dict[str, Any]


def follow(select: Callable[[], Selection], asked: list[str], limit: int | None, *, as_json: bool) -> None:
    """Prints until Ctrl-C. A terminal is redrawn, and a pipe gets a table or a JSON line for each change."""
    seen: set[str] = set()
    redrawn, last = sys.stdout.isatty() and not as_json, None
    with contextlib.suppress(KeyboardInterrupt), each_warning_once(set()):
        while True:
            start = time.monotonic()
            try:
                rows = _watched_rows(select(), seen, asked)[:limit]
            except LineageError as error:
                if last is None:
                    raise
                _logger.warning("%s", error)  # A bucket may come back.
            else:
                state = dumps([{**row, "seconds_left": None} for row in rows])
                if redrawn:
                    lines = _watch_screen_lines(rows)[: max(3, shutil.get_terminal_size().lines - 1)]
                    click.clear()
                    write_lines(lines)
                elif state != last:
                    write_lines(
                        [dumps(rows)] if as_json else [*_watch_screen_lines(rows), ""], for_people=not as_json
                    )
                last = state
            # A large folder or a slow bucket is asked less often.
            time.sleep(max(_PAUSE_SECONDS, 4 * (time.monotonic() - start)))


def _watched_rows(selection: Selection, seen: set[str], asked: list[str]) -> list[_Row]:
    """Returns the live runs, then those that ended while they were watched. Adds the live ones to `seen`."""
    names, statuses = selection.names, selection.column("status")
    seen.update(name for name, status in zip(names, statuses) if status == "running")
    places = [place for place, name in enumerate(names) if name in seen]
    chosen = rows_of(selection, sorted(places, key=lambda place: statuses[place] != "running"))
    progress = {run.name: progress_of(run) for run in chosen.runs()}
    further = chosen.expand([*selection.criteria, *(asked or ["metrics"])])
    return [
        {
            **row,
            "progress": each.share,
            "seconds_left": each.seconds_left,
            "steps_per_second": each.steps_per_second,
        }
        for row in chosen.rows([*_COLUMNS, *further])
        if (each := progress.get(row["run"]))
    ]


def _watch_screen_lines(rows: list[_Row]) -> list[str]:
    live = sum(row["status"] == "running" for row in rows)
    count = {0: "no run is", 1: "1 run is"}.get(live, f"{live} runs are")
    heading = f"{datetime.datetime.now().astimezone():%H:%M:%S}  {count} live. Ctrl-C ends this."
    if not rows:
        return [heading]
    width = terminal_width()
    return [heading, *fitted_lines(_display_columns(rows), width or PIPE_WIDTH, cut_names=bool(width))[0]]


def _display_columns(rows: list[_Row]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yields the columns of the watched runs as text for people, with a bar, the pace and the time left."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    yield from ((name, columns.pop(name)) for name in ("run", "status"))
    epochs = zip(columns.pop("epoch"), columns.pop("planned_epochs"))
    yield "epoch", [f"{epoch or 0}/{planned}" if planned else epoch for epoch, planned in epochs]
    shares, seconds_left, paces = map(columns.pop, ("progress", "seconds_left", "steps_per_second"))
    if shares.count(None) < len(shares):
        yield "progress", [None if share is None else _progress_bar(share) for share in shares]
        yield "left", [None if each is None else _duration_text(each) for each in seconds_left]
    if any(paces):
        yield "pace", [each and _pace_text(each) for each in paces]
    yield from ((name, columns.pop(name)) for name in ("loss", "steps"))
    yield (
        "seen",
        [each and f"{_duration_text(max(0, time.time() - each))} ago" for each in columns.pop("updated")],
    )
    yield from ((name, values) for name, values in columns.items() if values.count(None) < len(values))


def _progress_bar(share: float) -> str:
    return f"{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}} {int(share * 100):3}%"


def _pace_text(steps_per_second: float) -> str:
    if steps_per_second >= 1:
        return f"{steps_per_second:.1f} steps/s"
    return f"{1 / steps_per_second:.1f} s/step"


def _duration_text(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}" if unit != "min" else f"{seconds / size:.0f} min"
    return f"{seconds:.0f} s"
