"""What the ranks of a job agree on, such as its run's name, though nodes share no disk."""

from __future__ import annotations

import functools
import os
import platform
import re
import time

from lineage.errors import LineageError
from lineage.process.ranks import current_rank, is_connected, job_id
from lineage.provenance.origins import tag

_LONGEST = 100
_STARTED = time.time()


def run_name() -> str:
    """Returns a folder name that all ranks agree on: the platform's job id, or else one from the time.

    Without a job id, the first call is a collective: every worker must make it, after `init()`.
    """
    if job := job_id():
        safe = re.sub(r"[^\w.-]", "-", job, flags=re.ASCII).lstrip(".-")[:_LONGEST]
        return job if safe == job else f"{safe}-{tag(job)}".lstrip("-")
    place = current_rank()
    if place.world_size == 1 or place.is_scheduler:
        return _timestamped_run_name()
    if not is_connected():
        raise LineageError(
            f"the {place.world_size} ranks cannot agree on a run name yet: "
            "call mindspore.communication.init() first, or set BATCH_JOB_ID"
        )
    return _run_name_of_rank_zero()


def job_key() -> str:
    """Returns a text that the ranks of this job on a node share, and no other running job."""
    if current_rank().world_size == 1:
        return job_id() or tag(platform.node(), str(os.getpid()))
    # What msrun, OpenMPI and a rank table give each of their ranks.
    names = ("MS_SCHED_HOST", "MS_SCHED_PORT", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "RANK_TABLE_FILE")
    launcher = [os.environ[name] for name in names if name in os.environ] or [str(os.getppid())]
    return job_id() or tag(*launcher)


def is_this_job(key: str, acted_at: float) -> bool:
    """Tells whether a `job_key` is ours. Under a launcher, only the time tells successive jobs apart."""
    return key == job_key() and (bool(job_id()) or not 0 < acted_at < _STARTED)


def own_folder() -> str:
    """Returns a name that no other job or node has, and that the ranks of a platform's node agree on."""
    return f"job-{tag(job_key(), platform.node(), '' if job_id() else str(_STARTED))}"


@functools.cache
def _timestamped_run_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


@functools.cache
def _run_name_of_rank_zero() -> str:
    return from_rank_zero(_timestamped_run_name().encode()).decode()


def from_rank_zero(content: bytes) -> bytes:
    """Returns what rank 0 passed, on every rank. Every worker must call it, after `init()`."""
    if current_rank().world_size == 1 or current_rank().is_scheduler:
        return content
    if not is_connected():
        raise LineageError("the ranks cannot talk yet: call mindspore.communication.init() first")
    import mindspore
    import numpy
    from mindspore import nn, ops

    # A sum of float32 is the one collective that every device has, since gradients need it.
    class Sum(nn.Cell):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.all_reduce = ops.AllReduce()

        def construct(self, share: object) -> object:
            return self.all_reduce(share)

    def summed(share: bytes, size: int) -> bytes:
        values = numpy.frombuffer(share if current_rank().rank == 0 else bytes(size), numpy.uint8)
        return bytes(Sum()(mindspore.Tensor(values.astype(numpy.float32))).asnumpy().astype(numpy.uint8))

    return summed(content, int.from_bytes(summed(len(content).to_bytes(8, "big"), 8), "big"))
