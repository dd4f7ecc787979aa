"""NVIDIA cards, from the NVML library that comes with their driver."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from lineage.monitoring.cards import Card

DEVICE = "/dev/nvidia-uvm"
LIBRARY = "libnvidia-ml.so.1"
_MAX_PROCESSES = 256


class _Process(ctypes.Structure):
    """`nvmlProcessInfo_v1_t`, which the function without a version in its name fills in every driver."""

    _fields_ = (("pid", ctypes.c_uint), ("memory", ctypes.c_ulonglong))


def read_cards() -> list[Card] | None:
    """Returns None without a driver. A value that a card does not support is None."""
    if not (nvml := _load_nvml(LIBRARY)):
        return None
    cards = []
    for index in range((_call_nvml(nvml.nvmlDeviceGetCount_v2, ctypes.c_uint * 1) or [0])[0]):
        if found := _call_nvml(nvml.nvmlDeviceGetHandleByIndex_v2, ctypes.c_void_p * 1, index):
            cards.append(_read_card(nvml, f"gpu{index}", ctypes.c_void_p(found[0])))
    return cards


def _read_card(nvml: ctypes.CDLL, name: str, handle: ctypes.c_void_p) -> Card:
    use = _call_nvml(nvml.nvmlDeviceGetUtilizationRates, ctypes.c_uint * 2, handle)  # Cores, memory.
    memory = _call_nvml(nvml.nvmlDeviceGetMemoryInfo, ctypes.c_ulonglong * 3, handle)  # Total, free, used.
    milliwatts = _call_nvml(nvml.nvmlDeviceGetPowerUsage, ctypes.c_uint * 1, handle)
    count = ctypes.c_uint(_MAX_PROCESSES)
    processes = _call_nvml(
        nvml.nvmlDeviceGetComputeRunningProcesses, _Process * _MAX_PROCESSES, handle, ctypes.byref(count)
    )
    pids = frozenset(each.pid for each in (processes or [])[: count.value])
    return Card(name, use and use[0], memory and memory[2], milliwatts and milliwatts[0] / 1000, pids)


def _call_nvml(function: Any, result_type: Any, *arguments: object) -> Any:
    """Calls a function whose last argument takes the result. Returns that, or None if it fails."""
    result = result_type()
    return None if function(*arguments, result) else result


@functools.cache
def _load_nvml(library: str) -> ctypes.CDLL | None:
    try:
        nvml = ctypes.CDLL(library)
    except OSError:
        return None
    return None if nvml.nvmlInit_v2() else nvml
