"""Keeping tokens, keys and passwords out of everything that is recorded.

A secret is known by the name that it goes under, by its place in a URL or header, or by its shape.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, unquote

from lineage.redaction.names import is_secret, names_an_address
from lineage.redaction.text import Span, secret_spans, spans_in_python, spans_in_settings

__all__ = ["HIDDEN", "is_secret", "redact", "redact_file", "secrets_in"]

HIDDEN = "***"
_MIN_KNOWN_LENGTH = 6  # A shorter secret would also be found inside innocent words.
_MIN_TOKEN_LENGTH = 16
_OPTION = re.compile(r"[A-Z_]+|\w+(\.\w+)+|Authorization|[Xx](-\w+)+")
_HEADER = re.compile(r"(?i)\w+(-\w+)+|authorization|cookie")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +")
_BARE_IN_YAML = re.compile(rf"(?m)([:-] +|[\[,] *)({re.escape(HIDDEN)}[^\r\n,\]}}#]*?)(?= *([\r\n,\]}}#]|$))")


def redact(value: Any, known: Collection[str] = ()) -> Any:
    """A plain value with its secrets hidden, and the `known` ones wherever they stand."""
    if isinstance(value, str):
        return _hide(value, secret_spans(value), known)
    if isinstance(value, PurePath):
        return type(value)(redact(str(value), known))
    if isinstance(value, list):
        return [_redact_member(name, each, known, is_word=True) for name, each in _members(value)]
    if isinstance(value, dict):
        names = (redact(name, known) for name in value)
        return dict(zip(names, (_redact_member(name, each, known) for name, each in _members(value))))
    return value


def redact_file(name: str, text: str, known: Collection[str] = ()) -> str:
    """A file of code or settings with its secrets hidden. Python still compiles, and YAML still parses."""
    suffix = PurePath(name).suffix.lower()
    hidden = _hide(text, spans_in_python(text) if suffix == ".py" else spans_in_settings(text), known)
    if suffix in (".yaml", ".yml") and hidden != text:  # There, a bare `*` starts an alias.
        return _BARE_IN_YAML.sub(lambda found: found[1] + json.dumps(found[2], ensure_ascii=False), hidden)
    if suffix in (".json", ".toml") and hidden != text:  # A secret may have been a number.
        return re.sub(rf'(?m)((?:" *:|^[\w.-]+ *=) *){re.escape(HIDDEN)}', rf'\1"{HIDDEN}"', hidden)
    return hidden


def secrets_in(value: Any) -> Iterator[str]:
    """The secrets in a plain value, a command line or a text, as they may turn up again in other text."""
    # `GOOGLE_APPLICATION_CREDENTIALS` names a file, and paths that hold it must stay whole.
    for secret in (each for each in _secrets(value) if not (os.path.isabs(each) and os.path.exists(each))):
        escaped = repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")
        forms = dict.fromkeys((secret, unquote(secret), *escaped)) if len(secret) >= _MIN_KNOWN_LENGTH else ()
        yield from (form for form in forms if len(form) >= _MIN_KNOWN_LENGTH)


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, (str, PurePath)):
        text = str(value)
        for start, end in spans_in_settings(text):
            user, colon, password = text[start:end].partition(":")
            if not text.startswith("@", end):
                yield text[start:end]
            elif colon or len(user) >= _MIN_TOKEN_LENGTH:  # A URL's user is hidden, but may be just a name.
                yield password or user
    for name, each in _members(value):
        name, each = _assignment(name, each) if isinstance(value, list) else (name, each)
        yield from _leaves(each) if is_secret(name, each) else ()
        yield from _secrets(each)


def _leaves(secret: Any) -> Iterator[str]:
    """The parts of a secret value, without those that only say who or where."""
    if isinstance(secret, dict):
        for name, each in secret.items():
            yield from () if names_an_address(name) else _leaves(each)
    elif isinstance(secret, list):
        for each in secret:
            yield from _leaves(each)
    elif type(secret) in (str, int):
        yield _SCHEME.sub("", text := str(secret))
        if text.startswith(("{", "[")):  # A flag or a variable can hold several only as JSON.
            with contextlib.suppress(ValueError, RecursionError):
                yield from _leaves(json.loads(text))


def _members(value: Any) -> list[tuple[str, Any]]:
    """The members of a dict or list, each with the name that it goes under, or ''."""
    if isinstance(value, dict):
        # As in a container's variables: {"name": "TOKEN", "value": "..."}.
        label = next((value[name] for name in ("name", "key", "Name", "Key") if name in value), None)
        return [
            (str(label) if name in ("value", "Value") and _labels_a_secret(label, each) else name, each)
            for name, each in value.items()
        ]
    if not isinstance(value, list):
        return []
    if _is_pair(value) and _HEADER.fullmatch(value[0]):
        return [("", value[0]), (value[0], value[1])]
    names = (
        before if _is_flag(before) and "=" not in before and not str(word).startswith("--") else ""
        for before, word in zip(["", *value], value)
    )
    return list(zip(names, value))


def _labels_a_secret(label: Any, value: Any) -> bool:
    return isinstance(label, str) and is_secret(label, value)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


def _is_flag(word: Any) -> bool:
    """Also an option's name in yacs's style, as in `--opts WANDB.API_KEY value`, or a header's."""
    return isinstance(word, str) and (word.startswith("-") or _OPTION.fullmatch(word) is not None)


def _assignment(flag: str, word: Any) -> tuple[str, Any]:
    """The name and value in a list's `name=value` or `[name, value]`. Else the word under its flag."""
    if _is_pair(word) and not is_secret(flag, word):
        return (word[0], word[1]) if is_secret(word[0], word[1]) else (flag, word)
    name, _, text = word.partition("=") if isinstance(word, str) and not flag else ("", "", "")
    return (name, text) if text and re.fullmatch(r"[\w.-]+", name) else (flag, word)


def _redact_member(name: str, value: Any, known: Collection[str], *, is_word: bool = False) -> Any:
    if is_secret(name, value):
        return HIDDEN
    if is_word and is_secret(*(assigned := _assignment(name, value))):
        return [assigned[0], HIDDEN] if isinstance(value, list) else f"{assigned[0]}={HIDDEN}"
    return redact(value, known)


def _hide(text: str, spans: Iterable[Span], known: Collection[str]) -> str:
    found = [
        each.span() for secret in known if secret in text for each in re.finditer(re.escape(secret), text)
    ]
    pieces, done = [], 0
    for start, end in sorted([*spans, *found]):
        if start >= done and end > start:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end) if end > start else done
    return "".join([*pieces, text[done:]])
