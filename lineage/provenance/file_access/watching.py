"""This process's log of file access: starting it, and what others ask of it."""

from __future__ import annotations

import contextlib
import os
import sys
import threading

from lineage.provenance import user_code
from lineage.provenance.file_access.attribution import family_of
from lineage.provenance.file_access.hook import VARIABLE, install_hook, installed_hook
from lineage.provenance.file_access.log import FileLog

_log: FileLog | None = None
_starting = threading.RLock()  # Another audit hook may call us again as we open files.


def watch_files() -> FileLog | None:
    """Starts the log, unless that is done. Returns None where no temporary file can be made."""
    global _log
    with _starting, contextlib.suppress(OSError):
        if _log is None:
            hook = installed_hook() or install_hook(os.environ.get(VARIABLE) if _is_worker() else None)
            _log = FileLog(hook)
            folders = filter(None, (os.environ.get("LINEAGE_RUN_FOLDER"), user_code.working_folder()))
            for path in (os.path.join(each, word) for each in folders for word in user_code.launcher()):
                if path.endswith(".sh"):
                    hook.take_text(os.path.normpath(path), "launcher")
            if not hook.is_of_command:
                from lineage.provenance.file_access.opened_earlier import catch_up

                catch_up(_log)
    return _log


def current_log() -> FileLog | None:
    """Returns the log, read up to now, if this process watches its files."""
    return _log.refresh() if _log else watch_files() if installed_hook() else None


def opened_paths(*, written: bool = False) -> list[str]:
    """Returns the files that this process and its workers have read or written, and folders of many."""
    if (log := current_log()) is None:
        return []
    with log.refresh().lock:
        processes = (log.processes[pid] for pid in family_of(log, os.getpid()))
        tables = [each.writes if written else each.reads for each in processes]
        return list(dict.fromkeys(access.path for table in tables for access in table.values()))


def _is_worker() -> bool:
    """Returns whether `multiprocessing` spawned this process. Any other child is a job of its own."""
    process = sys.modules.get("multiprocessing.process")
    return bool(process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")))


def _renew_lock_after_fork() -> None:
    if _log:
        _log.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock_after_fork)
