"""Hiding the secrets in plain values and in files, and collecting them so as to hide them elsewhere."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath
from typing import Any

from lineage.redaction.known import known_spans, remember, spellings
from lineage.redaction.names import is_secret, names_an_address
from lineage.redaction.shapes import Span, unnamed_spans
from lineage.redaction.source import in_literals, spans_in_python
from lineage.redaction.text import is_placeholder, secret_spans, spans_in_config

HIDDEN = "***"
_MIN_TOKEN_LENGTH = 16
_MAX_CACHED_LENGTH = 500
_OPTION = re.compile(r"[A-Z_]+|\w+(\.\w+)+|Authorization|[Xx](-\w+)+")
_HEADER = re.compile(r"(?i)\w+(-\w+)+|authorization|cookie")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +")
_BARE_IN_YAML = re.compile(
    rf"(?m)([:-][ \t]+|[\[,] *|^ +|: &[\w-]+ +)({re.escape(HIDDEN)}[^\r\n,\]}}#]*?)(?= *([\r\n,\]}}#]|$))"
)


def redact(value: Any, known: Collection[str] = ()) -> Any:
    """Return a plain value with `***` for its own secrets, the remembered ones and the `known` ones."""
    if isinstance(value, str):
        spans = [*_cached_secret_spans(value), *known_spans(value, known)]
        return hide(value, spans) if spans else value
    if isinstance(value, PurePath):
        return type(value)(redact(str(value), known))
    if isinstance(value, list):
        return [_redact_member(name, each, known, is_word=True) for name, each in _named_members(value)]
    if isinstance(value, dict):
        names = (redact(name, known) for name in value)
        return dict(zip(names, (_redact_member(name, each, known) for name, each in _named_members(value))))
    return value


def redact_file(name: str, text: str, known: Collection[str] = ()) -> str:
    """Return a source or config file's text without secrets. Python still compiles, and YAML still parses."""
    suffix, found = PurePath(name).suffix.lower(), known_spans(text, known)
    hidden = hide(
        text, [*_secret_spans_in_file(name, text), *(in_literals(text, found) if suffix == ".py" else found)]
    )
    if suffix in (".yaml", ".yml") and hidden != text:  # There, a bare `*` starts an alias.
        return _BARE_IN_YAML.sub(lambda found: found[1] + json.dumps(found[2], ensure_ascii=False), hidden)
    if suffix in (".json", ".toml") and hidden != text:  # A secret may have been a number.
        return re.sub(rf'(?m)((?:" *:|^[\w.-]+ *=) *){re.escape(HIDDEN)}', rf'\1"{HIDDEN}"', hidden)
    return hidden


def remember_secrets(value: Any) -> None:
    """Have `redact` hide, from now on and everywhere, the secrets in a plain value, a command or a text."""
    remember(secrets_in(value))


def secrets_in(value: Any) -> Iterator[str]:
    """Yield the secrets in a plain value, a command or a text, in each spelling that they may take."""
    return _with_escaped_spellings(_find_secrets(value))


def secrets_in_file(name: str, text: str) -> frozenset[str] | None:
    """Return the secrets of a source or config file, as `secrets_in` does. None if it has nothing to hide."""
    spans = _secret_spans_in_file(name, text)
    return frozenset(_with_escaped_spellings(_secrets_at_spans(text, spans))) if spans else None


def hide(text: str, spans: Iterable[Span]) -> str:
    """Replace each span, or each group of spans that overlap, by `***`."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done and end > start:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end) if end > start else done
    return "".join([*pieces, text[done:]])


def _cached_secret_spans(text: str) -> Iterable[Span]:
    """Return where a text holds secrets. Cached, since a report's runs repeat the same short texts."""
    return _secret_spans_in_short_text(text) if len(text) <= _MAX_CACHED_LENGTH else secret_spans(text)


@functools.lru_cache(maxsize=8192)
def _secret_spans_in_short_text(text: str) -> tuple[Span, ...]:
    return tuple(secret_spans(text))


def _secret_spans_in_file(name: str, text: str) -> list[Span]:
    return list(spans_in_python(text) if name.lower().endswith(".py") else spans_in_config(text))


def _with_escaped_spellings(secrets: Iterable[str]) -> Iterator[str]:
    for secret in secrets:
        # `GOOGLE_APPLICATION_CREDENTIALS` names a file, and paths that hold it must stay whole.
        if not (os.path.isabs(secret) and os.path.exists(secret)):
            yield from spellings(secret)


def _secrets_at_spans(text: str, spans: Iterable[Span]) -> Iterator[str]:
    for start, end in spans:
        user, colon, password = text[start:end].partition(":")
        if not text.startswith("@", end):
            yield from _parts_of_secret(text[start:end])
        elif colon or len(user) >= _MIN_TOKEN_LENGTH:  # A URL's user is hidden, but may be just a name.
            yield password or user


def _find_secrets(value: Any) -> Iterator[str]:
    if isinstance(value, (str, PurePath)):
        text = str(value)
        spans = (each for each in _cached_secret_spans(text) if not is_placeholder(text, each))
        yield from _secrets_at_spans(text, spans)
    elif isinstance(value, list) and all(isinstance(each, str) for each in value):
        line = " ".join(value)  # In `sshpass -p VALUE` only the program shows what the flag means.
        yield from _secrets_at_spans(line, unnamed_spans(line)) if " -" in line else ()
    for name, each in _named_members(value):
        name, each = _split_assignment(name, each) if isinstance(value, list) else (name, each)
        yield from _parts_of_secret(each) if is_secret(name, each) else ()
        yield from _find_secrets(each)


def _parts_of_secret(secret: Any) -> Iterator[str]:
    """Yield the parts of a secret value, without those that only say who or where."""
    if isinstance(secret, dict):
        for name, each in secret.items():
            yield from () if names_an_address(name) else _parts_of_secret(each)
    elif isinstance(secret, list):
        for each in secret:
            yield from _parts_of_secret(each)
    elif type(secret) in (str, int):
        yield _SCHEME.sub("", text := str(secret))
        if text.startswith(("{", "[")):  # A flag or a variable can hold several only as JSON.
            with contextlib.suppress(ValueError, RecursionError):
                yield from _parts_of_secret(json.loads(text))


def _named_members(value: Any) -> list[tuple[str, Any]]:
    """Return the members of a dict or list, each with the name that it goes under, or ''."""
    if isinstance(value, dict):
        # As in a container's variables: {"name": "TOKEN", "value": "..."}.
        label = next((value[name] for name in ("name", "key", "Name", "Key") if name in value), None)
        return [
            (str(label) if name in ("value", "Value") and _is_secret_under_label(label, each) else name, each)
            for name, each in value.items()
        ]
    if not isinstance(value, list):
        return []
    if _is_name_value_pair(value) and _HEADER.fullmatch(value[0]):
        return [("", value[0]), (value[0], value[1])]
    names = (
        before if _is_flag(before) and "=" not in before and not str(word).startswith("--") else ""
        for before, word in zip(["", *value], value)
    )
    return list(zip(names, value))


def _is_secret_under_label(label: Any, value: Any) -> bool:
    return isinstance(label, str) and is_secret(label, value)


def _is_name_value_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


def _is_flag(word: Any) -> bool:
    """Tell whether a word names the next: a flag, a header, or yacs's `--opts WANDB.API_KEY value`."""
    return isinstance(word, str) and (word.startswith("-") or _OPTION.fullmatch(word) is not None)


def _split_assignment(flag: str, word: Any) -> tuple[str, Any]:
    """Split a list's `name=value` or `[name, value]`. Any other word goes under its flag."""
    if _is_name_value_pair(word) and not is_secret(flag, word):
        return (word[0], word[1]) if is_secret(word[0], word[1]) else (flag, word)
    name, _, text = word.partition("=") if isinstance(word, str) and not flag else ("", "", "")
    return (name, text) if text and re.fullmatch(r"[\w.-]+", name) else (flag, word)


def _redact_member(name: str, value: Any, known: Collection[str], *, is_word: bool = False) -> Any:
    """Return a member of a dict, or with `is_word` of a list, as `***` if its name makes it a secret."""
    if is_secret(name, value):
        return HIDDEN
    if is_word and is_secret(*(assigned := _split_assignment(name, value))):
        return [assigned[0], HIDDEN] if isinstance(value, list) else f"{assigned[0]}={HIDDEN}"
    return redact(value, known)
