"""Hiding the secrets in a snapshot's files, without keeping the interpreter from the training."""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lineage.redaction import known_secrets, redact_file
from lineage.redaction.arguments import remember_arguments
from lineage.redaction.hiding import secrets_in_file
from lineage.redaction.known import remember
from lineage.redaction.source import options_in

if TYPE_CHECKING:
    from lineage.provenance.snapshot import SnapshotFile

_BYTES_WORTH_A_PROCESS = 128 << 10
_SCAN_SECONDS = 3  # The end of a run waits 5 s for the snapshot.

Text = tuple[str, bytes]
_scanned: set[Text] = set()
_clean_files: set[Text] = set()


def without_secrets(
    files: Sequence[SnapshotFile], known: Collection[str] = ()
) -> tuple[list[SnapshotFile], frozenset[str]]:
    """Returns the files with secrets hidden, and all known secrets. It remembers the files' own."""
    _scan_in_subprocess([(file.name, file.content) for file in files])
    searches = [None if (f.name, f.content) in _clean_files else _search(f.name, f.content) for f in files]
    remember(each for found in searches for each in found or ())
    remember_arguments([flags for file in files for flags in _declared_flags(file.content)], sys.argv)
    secrets = known_secrets().union(known)
    hidden = []
    for file, found in zip(files, searches):
        present = frozenset(each for each in secrets if each.encode(errors="replace") in file.content)
        content = _redact_content(file.name, file.content, present) if present or found is not None else None
        hidden.append(replace(file, content=content, redacted=True) if content else file)
    return hidden, secrets


def secrets_of_files(files: Iterable[SnapshotFile]) -> frozenset[str]:
    """Returns the secrets that a stored snapshot still holds, as one of an earlier release may."""
    return frozenset(each for file in files for each in _search(file.name, file.content) or ())


def _scan_in_subprocess(texts: list[Text]) -> None:
    """Has another process search many texts, since a thread would hold the interpreter's lock.

    It only says which are clean. The others, or all if it fails, are then searched here.
    """
    new = [each for each in texts if each not in _scanned]
    _scanned.update(new)
    if sum(len(content) for _, content in new) < _BYTES_WORTH_A_PROCESS or getattr(sys, "frozen", False):
        return
    import subprocess
    import tempfile

    root = os.path.abspath(__file__).rsplit(os.sep, __name__.count(".") + 1)[0]
    program = f"import sys; sys.path.append(sys.argv[1]); import {__name__} as own; own._print_clean()"
    # A file, since a write to a broken pipe would end a script that does not ignore SIGPIPE.
    with contextlib.suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryFile() as file:
        marshal.dump(new, file)
        file.seek(0)
        command = [sys.executable, "-BIS", "-c", program, root]
        # With `close_fds` Python 3.9 forks, which can hang a training that is inside OpenBLAS just then.
        done = subprocess.run(
            command, stdin=file, capture_output=True, close_fds=False, timeout=_SCAN_SECONDS
        )
        if len(done.stdout) == len(new):
            _clean_files.update(each for each, answer in zip(new, done.stdout) if answer == ord("y"))


def _print_clean() -> None:
    """Runs in the subprocess: prints `y` for each text on stdin that has no secret, and else `n`."""
    texts = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.write("".join("y" if _search(*each) is None else "n" for each in texts))


@functools.lru_cache(maxsize=4096)
def _search(name: str, content: bytes) -> frozenset[str] | None:
    """Returns the secrets found in a file, or None if it is clean."""
    time.sleep(0)  # Or else the training waits 5 ms for the interpreter, at every call that it returns from.
    return secrets_in_file(name, content.decode(errors="surrogateescape"))


@functools.lru_cache(maxsize=4096)
def _declared_flags(content: bytes) -> list[list[str]]:
    """Returns the spellings of each argparse or click option that a source file declares."""
    has_parser = b"add_argument" in content or b"option(" in content
    return [flags for flags, _ in options_in(content.decode(errors="replace"))] if has_parser else []


@functools.lru_cache(maxsize=256)
def _redact_content(name: str, content: bytes, secrets: frozenset[str]) -> bytes | None:
    """Returns the content with its secrets hidden, or None if it had none."""
    text = content.decode(errors="surrogateescape")
    hidden = redact_file(name, text, secrets)
    return None if hidden == text else hidden.encode(errors="surrogateescape")
