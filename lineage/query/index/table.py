"""All runs below a base, as columns."""

from __future__ import annotations

import contextlib
import itertools
from bisect import bisect_left
from typing import Any

from lineage.liveness import status_now
from lineage.query.fields import FIELDS, in_field_order
from lineage.query.index.blocks import unpack_column
from lineage.query.index.refresh import LIVENESS, NESTED, current_blocks
from lineage.query.mirror import Mirror
from lineage.run import Process, Status
from lineage.summary.reader import read_folder


class Table:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._blocks = current_blocks(mirror)
        self._unpacked: dict[str, list[Any]] = {}
        stored = {name for _, columns in self._blocks for name in columns if not name.startswith("#")}
        self.known = in_field_order(stored.difference(NESTED))
        """The columns that some run has."""
        self.columns = dict.fromkeys([*self.known, *(field.name for field in FIELDS if not field.family)])
        """Those that may be named."""
        self.columns.setdefault("pipeline")

    def __len__(self) -> int:
        return sum(size for size, _ in self._blocks)

    def column(self, name: str) -> list[Any]:
        if name not in self._unpacked:
            values = [*itertools.chain.from_iterable(unpack_column(block, name) for block in self._blocks)]
            self._unpacked[name] = self._judged(values) if name == "status" else values
        return self._unpacked[name]

    def cells(self, name: str, positions: list[int]) -> list[Any]:
        """Part of a column. A few rows cost only the blocks that they are in."""
        if name == "status" or name in self._unpacked or len(positions) * 4 > len(self):
            return list(map(self.column(name).__getitem__, positions))
        wanted, start = sorted(positions), 0
        found: dict[int, Any] = {}
        for block in self._blocks:
            inside = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + block[0])]
            if inside and name in block[1]:
                values = unpack_column(block, name)
                found.update({position: values[position - start] for position in inside})
            start += block[0]
        return list(map(found.get, positions))

    def _judged(self, statuses: list[Any]) -> list[Any]:
        for position, evidence in enumerate(self.column(LIVENESS)):
            if evidence:
                process, updated, synthetic = evidence
                status = status_now(process and Process(*process), updated, synthetic)
                if status is Status.KILLED:
                    # It may have written its end and left since we listed its folder.
                    name = self.column("run")[position]
                    with contextlib.suppress(OSError):
                        run = read_folder(self.mirror.folder_of(name), name)
                        status = run.status if run else status
                statuses[position] = status.value
        return statuses
