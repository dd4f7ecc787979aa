"""One process does a piece of work, and those that waited for it share the outcome.

Whoever takes the lock first leads. That needs no idea of which ranks share a disk, and the system frees the
lock of a process that dies. A lease does the same between nodes whose shared folder has no locks.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lineage.disk import replace_file
from lineage.errors import LineageError
from lineage.process.locks import locked
from lineage.process.ranks import current_rank
from lineage.provenance.origins import marker_path
from lineage.staging.claims import Lease, leased
from lineage.storage.backend import one_line


@dataclass(frozen=True)
class _Attempt:
    task: str
    leader: str
    token: str
    ended: bool = False
    failure: str | None = None


class InUseError(LineageError):
    """The work would take a copy away from another job. Those who waited are not told, but try themselves."""


def once_per_node(target: Path, task: str, work: Callable[[Lease], None], then: Callable[[], None]) -> None:
    """Does `work` in one of the processes that ask at the same time. `task` completes "began to ...".

    One that comes after the work has ended does it again. Each calls `then` after a success, while no other
    can begin.
    """
    path = marker_path(target, "turn")
    earlier = _read_leaders_attempt(path)

    def announce() -> None:
        logging.getLogger("lineage").info("waiting for another process to %s", task)

    with (
        locked(marker_path(target, "lock"), on_wait=announce) as lock,
        leased(marker_path(target, "lease"), announce) as lease,
    ):
        turn = _read_leaders_attempt(path)
        was_waited_for = turn != earlier or (turn and not turn.ended and (lock.waited or lease.waited))
        if not turn or turn.task != task or not was_waited_for:
            _do_work_as_leader(path, task, lambda: work(lease))
        elif not turn.ended:
            raise LineageError(f"{turn.leader} began to {task}, and died: see its log, and start again")
        elif turn.failure:
            raise LineageError(f"{turn.failure} (reported by {turn.leader})")
        then()


def _do_work_as_leader(path: Path, task: str, work: Callable[[], None]) -> None:
    """Does the work, and writes its start and its outcome to `path` for the processes that wait."""
    turn = _Attempt(task, f"rank {current_rank().rank}, process {os.getpid()}", os.urandom(8).hex())
    _write_leaders_attempt(path, turn)
    try:
        work()
    except InUseError:
        path.unlink()
        raise
    except BaseException as error:
        reason = str(error) if isinstance(error, LineageError) else f"cannot {task}: {error!r}"
        with contextlib.suppress(OSError):
            _write_leaders_attempt(path, replace(turn, ended=True, failure=one_line(reason)))
        raise
    _write_leaders_attempt(path, replace(turn, ended=True))


def _read_leaders_attempt(path: Path) -> _Attempt | None:
    try:
        return _Attempt(**json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def _write_leaders_attempt(path: Path, turn: _Attempt) -> None:
    replace_file(path, json.dumps(asdict(turn)).encode())
