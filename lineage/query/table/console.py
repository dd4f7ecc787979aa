"""The console output that `lineage run` keeps with a run."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.table.scanning import load_run, reload_run
from lineage.redaction import redact, secrets_of
from lineage.run import Run, Status
from lineage.storage.mirror import with_local_files
from lineage.summary.names import console_name
from lineage.summary.reader import read_file, with_status_now

_PAUSE_SECONDS = 2.0


def read_console(run: Run | StrPath) -> str | None:
    """Returns what a run printed, as far as it was kept, or None if it has no console text.

    `run` is a `Run`, or what `load_run` takes, also a bucket URL. Of a long output, the start and the end are
    kept. Raises `LineageError` if there is no such run, or its text cannot be read.
    """
    run = run if isinstance(run, Run) else load_run(run)
    name = console_name(run.id or "0")
    try:
        content = read_file(os.path.join(with_local_files([run], name.__eq__)[0].folder, name))
    except FileNotFoundError:
        return None
    except (OSError, LineageError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LineageError(f"{run.name}: its console text cannot be read: {cause}") from error
    return str(redact(content.decode("utf-8", "replace"), secrets_of(run)))


def follow_console(run: Run | StrPath) -> Iterator[str]:
    """Yields what a run has printed, and then its further lines, for as long as it is running.

    A run saves its output every few seconds. Takes and raises what `read_console` does.
    """
    run = run if isinstance(run, Run) else load_run(run)
    seen, has_ended = "", run.status is not Status.RUNNING
    while True:
        text = read_console(run) or seen
        if added := _added_lines(seen.splitlines(keepends=True), text.splitlines(keepends=True)):
            yield "".join(added)
        if has_ended:
            return
        # One more look after the end, since a traceback is printed after the run's last record.
        seen, has_ended = text, run.status is not Status.RUNNING
        time.sleep(_PAUSE_SECONDS)
        run = _reload_followed_run(run)


def _reload_followed_run(run: Run) -> Run:
    """Reloads the run. A step that has begun to train is followed into the training that replaced it."""
    try:
        return reload_run(run)
    except LineageError:
        if not run.is_step:
            raise
    try:
        return load_run(run.folder)
    except LineageError:
        return with_status_now(run)


def _added_lines(before: list[str], now: list[str]) -> list[str]:
    """Returns the new lines of a console file, which keeps its head and drops the oldest of its tail."""
    from lineage.launch.console import GAP  # `show` need not load the launcher.

    shared = len(os.path.commonprefix([before, now]))  # noqa: RUF071
    before, now = before[shared:], now[shared:]
    if not before:
        return now
    now = now[1:] if now[:1] == [GAP] else now
    for start in range(len(before)):
        if now[:1] == [before[start]] and now[: len(before) - start] == before[start:]:
            return now[len(before) - start :]
    return [GAP, *now] if now else []
