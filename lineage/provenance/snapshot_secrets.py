"""Keeping secrets out of a snapshot: the files that are never taken, and the literals that are hidden."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lineage.redaction import HIDDEN, redact, redact_file, secrets_in

if TYPE_CHECKING:
    from lineage.provenance.snapshot import SnapshotFile

_CREDENTIAL_FILE = re.compile(
    r"^\.env(rc)?($|\.)|\.(env|pem|key|p12|pfx)$|^(id_[a-z]*sa|id_ed25519|\.?netrc|\.s3cfg|\.obsutilconfig|\.boto)$"
    r"|(^|[\W_])(credentials?|creds|secrets?|passwords?|ak_?sk|service.?account|(api|access).?keys?)($|[\W_])"
    r"|^((kaggle|auth|token|keys?|rclone)\.(json|ya?ml|toml|ini|cfg|conf)|token)$"
)
_CREDENTIAL_FOLDERS = frozenset({".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh", "gcloud", "secrets"})
# A full search of each file would keep the interpreter from the training. Every secret is near one of these.
_HINT = re.compile(
    rb"key|token|secret|pass|pw|pswd|mima|cred|auth|cookie|signat|ak(?![a-z])(?<!break)|sk(?![a-z])(?<![^s]ask)"
    rb"|:/|bearer|-u[ =s]|gh[pousr]_|github_pat|glpat|hf_|xox|akia|asia|eyj|[\x80-\xff]"
)
_NEXT_LINES = re.compile(rb"[^\n]*(?:[(\[{,:=]\s*\n[^\n]*){0,12}")
_KEY_LETTERS = bytes(
    ord("a" if chr(byte).isalnum() or byte in b"/+" else "b" if byte in b"_." else " ") for byte in range(256)
)
_ACCESS_KEY = re.compile(
    rb"(?=.*[0-9])(?=(?:.*[A-Z]){6})(?:[A-Z0-9]{20}|(?=.*[a-z])(?!.*[a-z]{12})(?!(?:.*/){4})[\w/+]{40})"
)
_WORD = re.compile(r"[A-Za-z_]{1,15}|[0-9.]{1,15}")


def is_credential_file(path: str) -> bool:
    folder, name = os.path.split(path)
    return bool(_CREDENTIAL_FILE.search(name.lower())) or os.path.basename(folder) in _CREDENTIAL_FOLDERS


def without_secrets(
    files: Sequence[SnapshotFile], known: Collection[str]
) -> tuple[list[SnapshotFile], frozenset[str]]:
    """The files with their secrets hidden, and the secrets. One that a file names is hidden in all."""
    searches = [_search(file.name, file.content) for file in files]
    secrets = frozenset(known).union(*(found for found in searches if found))
    hidden = []
    for file, found in zip(files, searches):
        present = [each for each in secrets if each.encode(errors="surrogateescape") in file.content]
        content = _hidden(file.name, file.content, tuple(present)) if present or found is not None else None
        hidden.append(replace(file, content=content, redacted=True) if content else file)
    return hidden, secrets


@functools.lru_cache(maxsize=4096)
def _search(name: str, content: bytes) -> frozenset[str] | None:
    """The values of the file's secrets, as far as they can be told. None if it holds no secret."""
    keys = frozenset(_access_keys(content, name))
    suspect = b"\n".join(_hinted_lines(content)).decode(errors="surrogateescape")
    if not keys and name.endswith(".py") and redact(suspect) == suspect == redact_file(name, suspect):
        return None
    text = content.decode(errors="surrogateescape")
    hidden = redact_file(name, text)
    if hidden == text:
        return keys or None
    return keys.union(each for each in secrets_in(text) if hidden.count(each) < text.count(each))


@functools.lru_cache(maxsize=256)
def _hidden(name: str, content: bytes, secrets: tuple[str, ...]) -> bytes | None:
    """None if nothing had to be hidden."""
    text = content.decode(errors="surrogateescape")
    # A password such as `mindspore` is hidden where it is a whole literal, and stays in `import mindspore`.
    words = [each for each in secrets if _WORD.fullmatch(each)]
    hidden = redact_file(name, text, [each for each in secrets if each not in words])
    for word in words:
        hidden = hidden.replace(f'"{word}"', f'"{HIDDEN}"').replace(f"'{word}'", f"'{HIDDEN}'")
    return None if hidden == text else hidden.encode(errors="surrogateescape")


def _hinted_lines(content: bytes) -> Iterator[bytes]:
    lowered, end = content.lower(), 0
    while hint := _HINT.search(lowered, end):
        line_end = lowered.find(b"\n", hint.start())
        lines = _NEXT_LINES.match(lowered, max(line_end - 2, hint.start()))
        end = max(lines.end() if lines else 0, hint.end())
        yield content[lowered.rfind(b"\n", 0, hint.start()) + 1 : end]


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
