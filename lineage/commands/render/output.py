"""Printing recorded text safely: results on stdout or in a file, and warnings and progress on stderr."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator

import click

from lineage.disk import replace_file
from lineage.errors import LineageError
from lineage.storage.urls import is_bucket_url
from lineage.values import json_safe

_LINES_PER_WRITE = 1000
# Control characters, lone surrogates, and the marks that break a line or reorder it.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Those of them that `json` leaves as they are.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


def inert(text: str) -> str:
    """Returns the text on one line, with whatever a terminal would obey spelled out as an escape."""
    return _UNSAFE_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def dumps(value: object, *, indent: int | None = None) -> str:
    """Encodes a value as strict JSON that is safe to print in a terminal.

    Every parser accepts it: NaN and the infinities are the strings that JavaScript would print.
    """
    try:
        text = json.dumps(json_safe(value), ensure_ascii=False, indent=indent) if indent else _encode(value)
    except (ValueError, TypeError):
        text = _encode(json_safe(value))
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write_result(output_format: str, document: object, lines: Iterable[str]) -> None:
    """Prints a command's result: the document if the format is `json`, and else the lines, made `inert`."""
    if output_format == "json":
        write_json(document)
    else:
        write_lines(map(inert, lines))


def write_lines(lines: Iterable[str], path: str | None = None, *, for_people: bool = True) -> None:
    """Writes in the terminal's encoding if the lines are for people, and else in UTF-8."""
    encoding = (for_people and not path and sys.stdout.encoding) or "utf-8"
    rest = iter(lines)
    batches = iter(lambda: list(itertools.islice(rest, _LINES_PER_WRITE)), [])
    write_bytes(("\n".join([*batch, ""]).encode(encoding, "backslashreplace") for batch in batches), path)


def write_json(value: object) -> None:
    """Prints a value as indented JSON."""
    write_lines([dumps(value, indent=2)], for_people=False)


def write_bytes(chunks: Iterable[bytes], path: str | None) -> None:
    """Replaces a file once all is ready, or prints if `path` is None or `-`. Raises `LineageError`."""
    if not path or path == "-":
        for chunk in chunks:
            click.echo(chunk, nl=False)
    elif is_bucket_url(path):
        raise LineageError(f"{path}: results cannot be written to a bucket; give a local file")
    else:
        try:
            if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe.
                with open(path, "wb") as file:
                    file.writelines(chunks)
            else:
                replace_file(os.path.realpath(path), b"".join(chunks))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise LineageError(f"cannot write {path}: {error.strerror}; choose another --output") from error


def bold(text: str) -> str:
    """Makes the text bold in a terminal, unless NO_COLOR is set."""
    return click.style(text, bold=True) if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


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
