"""What the parsers of the command line have given to the script."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

_MAX_RESULTS = 1000


class Parsed(NamedTuple):
    values: Any
    """A dict, or the object that the script got and may change."""
    asked_by: str | None
    """The file that called the parser, where that may be a library which has options of its own."""
    is_partial: bool
    """It is one of several commands in a row, which need not have the same options."""


results: dict[Hashable, list[Parsed]] = {}
"""By the place where they were parsed. A sweep has several results of one place."""
options: list[tuple[Sequence[str], Any]] = []
"""All names of each option, with its value. One of them may show that the value is a secret."""
defaults: dict[str, Any] = {}
"""The default of each option of argparse's, which the script may have taken from a config file."""


def add_result(
    place: Hashable, values: Any, asked_by: str | None = None, *, is_partial: bool = False
) -> None:
    """Stores what a parser returned, after the earlier results of the same place."""
    results[place] = [*results.pop(place, [])[-_MAX_RESULTS:], Parsed(values, asked_by, is_partial)]


def add_option(names: Sequence[str], value: Any) -> None:
    """Stores an option's names and value, so that a secret can be recognised by any of the names."""
    options[:] = [*options[-_MAX_RESULTS:], (names, value)]
