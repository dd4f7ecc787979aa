"""Which process of which job this is, under any launcher."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Rank:
    """A process's place in its job. The default is a process on its own."""

    rank: int = 0
    world_size: int = 1
    device_id: int | None = None
    """The card that the launcher assigned, if it did. A node's cards need not start at 0."""
    is_scheduler: bool = False
    """msrun's extra run of the script, which must reach `init()` but not stage, record or upload."""

    @property
    def writes(self) -> bool:
        """Whether this is the process of its job that records."""
        return not (self.rank or self.is_scheduler)


def current_rank() -> Rank:
    """Returns this process's rank. Ask again after `init()`: on several nodes, only MindSpore knows it."""
    launched = _rank_from_environment()
    if launched.is_scheduler or not is_connected():
        return launched
    communication = sys.modules["mindspore.communication"]
    try:
        return replace(launched, rank=communication.get_rank(), world_size=communication.get_group_size())
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return launched


def is_connected() -> bool:
    """Returns whether MindSpore's `init()` has run in this process."""
    state = getattr(sys.modules.get("mindspore.communication"), "GlobalComm", None)
    return bool(getattr(state, "INITED", False))


def job_id() -> str | None:
    """Returns the platform's name for this job, the same on every node."""
    # JOB_ID is left out, because it is often a constant.
    names = (os.environ.get(variable, "").strip() for variable in ("BATCH_JOB_ID", "MA_VJ_NAME"))
    return next(filter(None, names), None)


def _rank_from_environment() -> Rank:
    role = os.environ.get("MS_ROLE")
    if role in ("MS_WORKER", "MS_SCHED"):
        rank, size = _int_from_env("RANK_ID"), _int_from_env("RANK_SIZE", "MS_WORKER_NUM")
        device = _int_from_env("DEVICE_ID")
    elif _int_from_env("OMPI_COMM_WORLD_RANK") is not None:
        rank, size = _int_from_env("OMPI_COMM_WORLD_RANK"), _int_from_env("OMPI_COMM_WORLD_SIZE")
        device = _int_from_env("OMPI_COMM_WORLD_LOCAL_RANK")
    else:
        rank, size = _int_from_env("RANK_ID"), _int_from_env("RANK_SIZE")
        device = _int_from_env("DEVICE_ID") if os.environ.get("RANK_TABLE_FILE") else None
        if device is None:
            device = _int_from_env("ASCEND_DEVICE_ID", "DEVICE_ID")
    # Launch scripts set RANK_ID to the card's number for a job on one card too.
    rank = rank if size and size > 1 else 0
    return Rank(rank or 0, size or 1, device, is_scheduler=role == "MS_SCHED")


def _int_from_env(*variables: str) -> int | None:
    """Returns the value of the first of these variables that holds a whole number."""
    for variable in variables:
        text = os.environ.get(variable, "").strip()
        if text.isdecimal() and len(text) < 10:
            return int(text)
    return None
