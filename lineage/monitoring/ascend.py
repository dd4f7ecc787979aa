"""Ascend cards, from the tables that `npu-smi info` prints."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import replace

from lineage.monitoring.cards import Card

DEVICE = "/dev/davinci"
TIMEOUT_SECONDS = 30.0
_USED_OF_TOTAL = re.compile(r"(\d+)\s*/\s*(\d+)")


def read_cards() -> list[Card] | None:
    """Returns None without `npu-smi`, and no cards if it fails or hangs."""
    if not (program := shutil.which("npu-smi")):
        return None
    try:
        # Without `close_fds`, Python spawns the program and does not fork the whole training.
        result = subprocess.run(
            [program, "info"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            close_fds=False,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return parse_cards(result.stdout.decode(errors="replace"))


def parse_cards(text: str) -> list[Card]:
    """Returns one card for each chip. A chip has two rows, and the table of processes follows them."""
    chips, _, processes = text.partition("Process id")
    cards: dict[tuple[str, str], Card] = {}
    npu = power = None
    for first, (*_, health_or_bus, last) in _table_rows(chips):
        if first and not first[0].isdecimal():
            continue
        if first and ":" not in health_or_bus and health_or_bus != "NA":
            npu, power = first[0], _first_number(last) or None  # Some without a sensor print 0.0.
        elif npu and (memories := _USED_OF_TOTAL.findall(last)):
            # HBM comes last. Cards without it compute in their DDR memory.
            used = [int(used) << 20 for used, total in memories if int(total)]
            # Boards of several chips give each a number of its own, which is the one that jobs name.
            name = f"npu{first[1] if len(first) > 1 else npu}"
            cards[npu, first[0] if first else "0"] = Card(
                name, _first_number(last), used[-1] if used else None, power
            )
            power = None
    for first, cells in _table_rows(processes):
        if first and (key := (first[0], first[1] if len(first) > 1 else "0")) in cards:
            # A fourth cell is the process's id in its container.
            pid = next((int(cell) for cell in (*cells[3:4], cells[0]) if cell.isdecimal()), None)
            cards[key] = replace(cards[key], pids=cards[key].pids | ({pid} if pid else set()))
    return list(cards.values())


def _table_rows(text: str) -> list[tuple[list[str], list[str]]]:
    """Returns the words of each row's first cell, and its other cells."""
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return [(cells[0].split(), cells[1:]) for cells in rows if len(cells) > 2]


def _first_number(cell: str) -> float | None:
    """Returns the number that a cell begins with, or None for `NA` and `-`."""
    found = re.match(r"\d+(\.\d+)?(?=\s)", cell)
    return float(found[0]) if found else None
