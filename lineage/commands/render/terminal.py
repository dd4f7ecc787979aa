"""Printing recorded text safely, and warnings and progress on stderr."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator

import click

# Control characters, lone surrogates, and the marks that break a line or reorder it.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Returns the text on one line, with whatever a terminal would obey spelled out as an escape."""
    return _UNSAFE_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def warn(message: str) -> None:
    """Prints a warning on stderr."""
    click.echo(f"Warning: {inert(message)}", err=True)


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar on stderr. There is no bar unless that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import BarColumn, Progress

    columns = ("{task.description}", BarColumn(), "{task.completed:,}") if total is None else ()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        # A task that is not started pulses, and rich 10 takes no other sign of an unknown total.
        task = bar.add_task(escape(inert(label)), total=total or 0, start=total is not None)
        yield lambda count: bar.advance(task, count)
