"""Keeping secrets out of a snapshot: the files that are never taken, and the literals that are hidden."""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import re
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lineage.redaction import HIDDEN, is_secret, redact, redact_file, secrets_in
from lineage.redaction.names import names_a_key

if TYPE_CHECKING:
    from lineage.provenance.snapshot import SnapshotFile

_CREDENTIAL_FILE = re.compile(
    r"^\.env(rc)?($|\.)|\.(env|pem|key|p12|pfx)$|^(id_[a-z]*sa|id_ed25519|\.?netrc|\.s3cfg|\.obsutilconfig|\.boto)$"
    r"|(^|[\W_])(credentials?|creds|secrets?|passwords?|ak_?sk|service.?account|(api|access).?keys?)($|[\W_])"
    r"|^((kaggle|auth|token|keys?|rclone)\.(json|ya?ml|toml|ini|cfg|conf)|token)$"
)
_CREDENTIAL_FOLDERS = frozenset({".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh", "gcloud", "secrets"})
# A full search of each file would keep the interpreter from the training. Every secret is near one of these.
# Patterns that each start with a literal are found several times quicker than their union.
_HINTS = [
    re.compile(each)
    for each in (
        rb"key token secret pass(?!\r?\n) pw pswd mima cred auth cookie signat :/ bearer -u[\x20=s] hf_"
        rb" xox eyj ak(?:ia|(?![a-z])(?<!break)) sk(?![a-z])(?<![^s]ask) asia g(?:h[pousr]_|ithub_pat|lpat)"
    ).split()
]
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_CONTINUED_LINES = re.compile(rb"(?:[^\n]*[(\[{,:=\\][ \t\r]*(?:#[^\n]*)?\n){0,12}[^\n]*")
_KEY_LETTERS = bytes(
    ord("a" if chr(byte).isalnum() or byte in b"/+" else "b" if byte in b"_." else " ") for byte in range(256)
)
_ACCESS_KEY = re.compile(
    rb"(?=.*[0-9])(?=(?:.*[A-Z]){6})(?:[A-Z0-9]{20}|(?=.*[a-z])(?!.*[a-z]{12})(?!(?:.*/){4})[\w/+]{40})"
)
_WORD = re.compile(r"[A-Za-z_]{1,15}|[0-9.]{1,15}")
_LITERAL = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_ITEM = re.compile(rf"""(?:{_LITERAL}|\([^()\n]*\)|[^,()"'#\n])+""")
# Where Python code gives a name its value, and more than a sign stands between the two.
_DEFAULT = re.compile(
    rf"""["']--(?P<name>[\w.-]+)["'](?:{_LITERAL}|\([^()]*\)|[^()"']){{1,300}}?\bdefault *= *(?={_LITERAL})"""
)
_UNPACKED = re.compile(r"(?m)^[ \t]*\(?([\w.]+(?:, *[\w.]+)+)\)? *= *[(\[]?\s*")
_ASSIGNED = re.compile(r"""(?<![\w.])(?P<name>[\w.]+)["'\]]*(?: *: *str)? *=(?!=) *(?:\\\r?\n)?""")
_FALLBACK = re.compile(
    rf"""[\w.]*get(?:env)?\( *{_LITERAL}, *(?:default *= *)?(?={_LITERAL})"""
    rf"""|[^\n#,]{{1,200}}? (?:or|else) +(?={_LITERAL})|\(?\s*(?={_LITERAL})"""
)
_ADJACENT = re.compile(rf"{_LITERAL}(?:(?: *\+ *| *|\s*\\\s*|\r?\n {{4,}}){_LITERAL}(?! *[:\"']))*")
_BYTES_WORTH_A_PROCESS = 512 << 10
_SIFT_SECONDS = 3  # The end of a run waits 5 s for the snapshot.

Text = tuple[str, bytes]
_sifted: set[Text] = set()
_innocent: set[Text] = set()


def is_credential_file(path: str) -> bool:
    folder, name = os.path.split(path)
    return bool(_CREDENTIAL_FILE.search(name.lower())) or os.path.basename(folder) in _CREDENTIAL_FOLDERS


def without_secrets(
    files: Sequence[SnapshotFile], known: Collection[str]
) -> tuple[list[SnapshotFile], frozenset[str]]:
    """The files with their secrets hidden, and the secrets. One that a file names is hidden in all."""
    _sift_apart([(file.name, file.content) for file in files])
    searches = [None if (f.name, f.content) in _innocent else _search(f.name, f.content) for f in files]
    secrets = frozenset(known).union(*(found for found in searches if found))
    hidden = []
    for file, found in zip(files, searches):
        present = [each for each in secrets if each.encode(errors="surrogateescape") in file.content]
        content = _hidden(file.name, file.content, tuple(present)) if present or found is not None else None
        hidden.append(replace(file, content=content, redacted=True) if content else file)
    return hidden, secrets


def _sift_apart(texts: list[Text]) -> None:
    """Has another process search many texts, since a thread would hold the interpreter's lock meanwhile.

    It only says which are innocent. The others, or all if it fails, are then searched here.
    """
    new = [each for each in texts if each not in _sifted]
    _sifted.update(new)
    if sum(len(content) for _, content in new) < _BYTES_WORTH_A_PROCESS or getattr(sys, "frozen", False):
        return
    import subprocess
    import tempfile

    root = os.path.abspath(__file__).rsplit(os.sep, __name__.count(".") + 1)[0]
    program = f"import sys; sys.path.append(sys.argv[1]); import {__name__} as own; own._print_innocent()"
    # A file, since a write to a broken pipe would end a script that does not ignore SIGPIPE.
    with contextlib.suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryFile() as file:
        marshal.dump(new, file)
        file.seek(0)
        command = [sys.executable, "-BIS", "-c", program, root]
        # With `close_fds` Python 3.9 forks, which can hang a training that is inside OpenBLAS just then.
        done = subprocess.run(
            command, stdin=file, capture_output=True, close_fds=False, timeout=_SIFT_SECONDS
        )
        if len(done.stdout) == len(new):
            _innocent.update(each for each, answer in zip(new, done.stdout) if answer == ord("y"))


def _print_innocent() -> None:
    texts = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.write("".join("y" if _search(*each) is None else "n" for each in texts))


@functools.lru_cache(maxsize=4096)
def _search(name: str, content: bytes) -> frozenset[str] | None:
    """The values of the file's secrets, as far as they can be told. None if it holds no secret."""
    time.sleep(0)  # Or else the training waits 5 ms for the interpreter, at every call that it returns from.
    keys = frozenset(_access_keys(content, name))
    suspect = b"\n".join(_hinted_lines(content)).decode(errors="surrogateescape")
    is_innocent = redact(suspect) == suspect and not any(_apart_from_their_names(name, suspect))
    if is_innocent and name.endswith(".py") and not keys:
        return None
    text = content.decode(errors="surrogateescape")
    hidden = _redacted(name, text)
    if hidden == text:
        return keys or None
    apart = [text[start:end] for start, end in _apart_from_their_names(name, text)]
    found = (*secrets_in(text), *secrets_in({"password": apart}))
    return keys.union(each for each in found if hidden.count(each) < text.count(each))


def _redacted(name: str, text: str, known: Collection[str] = ()) -> str:
    for start, end in sorted(set(_apart_from_their_names(name, text)), reverse=True):
        text = text[:start] + HIDDEN + text[end:]
    return redact_file(name, text, known)


def _apart_from_their_names(name: str, text: str) -> Iterator[tuple[int, int]]:
    """Secrets in Python, as in `ak, sk = "A", "B"`, an option's default and `sk = os.getenv("K") or "B"`."""
    if not name.endswith(".py"):
        return
    places = [(found["name"], found.end()) for found in _DEFAULT.finditer(text)]
    for found in _UNPACKED.finditer(text):
        values = _ITEM.finditer(text, found.end(), found.end() + 2000)
        starts = (value.end() - len(value[0].lstrip()) for value in values)
        places += zip(found[1].split(","), starts)
    for found in _ASSIGNED.finditer(text):
        if names_a_key(found["name"]) and (before := _FALLBACK.match(text, found.end())):
            places.append((found["name"], before.end()))
    for label, start in places:
        if names_a_key(label) and (literals := _ADJACENT.match(text, start)):
            for each in re.compile(_LITERAL).finditer(text, *literals.span()):
                if is_secret(label, each[0][1:-1]):
                    yield each.start() + 1, each.end() - 1


@functools.lru_cache(maxsize=256)
def _hidden(name: str, content: bytes, secrets: tuple[str, ...]) -> bytes | None:
    """None if nothing had to be hidden."""
    text = content.decode(errors="surrogateescape")
    # A password such as `mindspore` is hidden where it is a whole literal, and stays in `import mindspore`.
    words = [each for each in secrets if _WORD.fullmatch(each)]
    hidden = _redacted(name, text, [each for each in secrets if each not in words])
    for word in words:
        hidden = hidden.replace(f'"{word}"', f'"{HIDDEN}"').replace(f"'{word}'", f"'{HIDDEN}'")
    return None if hidden == text else hidden.encode(errors="surrogateescape")


def _hinted_lines(content: bytes) -> Iterator[bytes]:
    lowered, end = content.lower(), 0
    patterns = _HINTS if content.isascii() else [*_HINTS, _NOT_ASCII]
    for start in sorted(found.start() for each in patterns for found in each.finditer(lowered)):
        if start >= end and (lines := _CONTINUED_LINES.match(lowered, start)):
            end = lines.end()
            yield content[lowered.rfind(b"\n", 0, start) + 1 : end]


def _access_keys(content: bytes, name: str) -> Iterator[str]:
    """OBS's and S3's keys under any name. They have no prefix, only 20 and 40 random characters."""
    letters = b" %b " % content.translate(_KEY_LETTERS)
    for length in (20, 40):
        start = -1
        while (start := letters.find(b" %b " % (b"a" * length), start + 1)) >= 0:
            before = content[content.rfind(b"\n", 0, start) + 1 : start]
            is_text = not name.endswith(".py") or any(mark in before for mark in b"\"'#")
            if is_text and _ACCESS_KEY.fullmatch(word := content[start : start + length]):
                yield word.decode()
