"""Puts MindSpore on a device, and joins the other ranks."""

from __future__ import annotations

import mindspore
from mindspore import communication

from lineage import LineageError
from lineage.staging import current_rank
from trainer.console import silenced


def select(wanted: str | None) -> str:
    """Sets and returns the device. The default is the accelerator whose plug-in loads, else CPU."""
    device: str = wanted or mindspore.get_context("device_target")
    card = None if device == "CPU" else current_rank().device_id
    try:
        # MindSpore would add a deprecation notice to every start, and a screen of library names to a refusal.
        with silenced():
            # `set_device` is the newer call, but it is missing before MindSpore 2.5.
            mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target=device)
            if card is not None:
                mindspore.set_context(device_id=card)
    except (RuntimeError, ValueError) as error:
        raise LineageError(
            f"{device} is not available to MindSpore {mindspore.__version__} here: "
            "install its driver and toolkit, or use --device_target CPU"
        ) from error
    return device


def join_ranks() -> None:
    """Joins the job's other ranks for data-parallel training. Raises LineageError if it cannot."""
    try:
        communication.init()
    except (RuntimeError, ValueError) as error:
        if current_rank().is_scheduler:
            raise  # It stays in `init()` for the whole job, and msrun reads this error from its log.
        cause = str(error).strip().partition("\n")[0]
        raise LineageError(
            f"MindSpore could not join the job's {current_rank().world_size} ranks ({cause}): "
            "start them with --devices or msrun, or unset RANK_SIZE to train alone"
        ) from error
    mindspore.set_auto_parallel_context(
        parallel_mode=mindspore.ParallelMode.DATA_PARALLEL,
        gradients_mean=True,
        device_num=communication.get_group_size(),
    )
