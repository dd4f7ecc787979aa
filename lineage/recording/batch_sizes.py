"""The batch size of a training whose pipeline does not tell it, from the rows of its steps."""

from __future__ import annotations


class BatchSizes:
    """Batches have a size if all are as large as the first, but for one short kind now and then."""

    def __init__(self) -> None:
        self.first = 0
        self.size: int | None = None
        self._short: tuple[int, int] | None = None

    def add_other(self, rows: int, step: int) -> None:
        """Notes the first batch, or one whose rows differ from the first's."""
        if not self.first:
            self.first = self.size = rows
        elif rows > self.first or (self._short and (self._short[0] != rows or self._short[1] == step - 1)):
            self.size = None
        else:
            self._short = rows, step
