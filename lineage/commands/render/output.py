"""Writing results to stdout, or to a file that is replaced only once they are complete."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable

import click

from lineage.disk import replace_file
from lineage.errors import LineageError
from lineage.query.table.documents import dumps
from lineage.storage.urls import is_bucket_url

_LINES_PER_WRITE = 1000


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
    """Writes to a file, or to stdout if `path` is None or `-`. Raises `LineageError` if it cannot."""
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
