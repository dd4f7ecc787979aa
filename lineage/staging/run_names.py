"""A name for a job's run that every rank agrees on, though nodes share no disk."""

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


def run_name() -> str:
    """The platform's job id, or else a name that rank 0 makes from the time. It is safe as a folder's name.

    Without a job id, the first call is a collective: every worker must make it, after `init()`.
    """
    if job := job_id():
        safe = re.sub(r"[^\w.-]", "-", job, flags=re.ASCII).lstrip(".-")[:_LONGEST]
        return job if safe == job else f"{safe}-{tag(job)}".lstrip("-")
    place = current_rank()
    if place.world_size == 1 or place.is_scheduler:
        return _own_name()
    if not is_connected():
        raise LineageError(
            f"the {place.world_size} ranks cannot agree on a run name yet: "
            "call mindspore.communication.init() first, or set BATCH_JOB_ID"
        )
    return _name_of_rank_zero()


def job_key() -> str:
    """The same for the ranks of one job on a node, and for no other job. It needs no communication."""
    if current_rank().world_size == 1:
        return job_id() or tag(platform.node(), str(os.getpid()))
    # What msrun, OpenMPI and a rank table give each of their ranks.
    names = ("MS_SCHED_HOST", "MS_SCHED_PORT", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "RANK_TABLE_FILE")
    launcher = [os.environ[name] for name in names if name in os.environ] or [str(os.getppid())]
    return job_id() or tag(*launcher)


@functools.cache
def _own_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


@functools.cache
def _name_of_rank_zero() -> str:
    import mindspore
    from mindspore import nn, ops

    # A sum of float32 is the one collective that every device has, since gradients need it.
    class Sum(nn.Cell):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.all_reduce = ops.AllReduce()

        def construct(self, share: object) -> object:
            return self.all_reduce(share)

    speaks = current_rank().rank == 0
    share = mindspore.Tensor([code if speaks else 0 for code in _own_name().encode()], mindspore.float32)
    return bytes(int(code) for code in Sum()(share).asnumpy()).decode()
