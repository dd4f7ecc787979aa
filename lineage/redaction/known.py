"""The secrets that this process has met, and where they turn up again."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from lineage.redaction.shapes import Span

MIN_LENGTH = 6
"""A shorter secret would also be found among innocent words."""
_WORD_OR_NUMBER = re.compile(r"[A-Za-z_]{1,15}|[0-9.]{1,15}|.{1,5}")
_known: set[str] = set()


def known_secrets() -> frozenset[str]:
    """Return all that this process has remembered so far."""
    return frozenset(_known)


def remember(secrets: Iterable[str]) -> None:
    _known.update(list(secrets))


def forget_secrets() -> None:
    """Forget all secrets, as is needed between tests."""
    _known.clear()


def spellings(secret: str, min_length: int = MIN_LENGTH) -> list[str]:
    """Return a secret as it is, and as `repr`, JSON and a URL write it. Return none if it is too short."""
    if len(secret) < min_length or not secret.strip("* "):
        return []
    escaped = repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")
    return [each for each in dict.fromkeys((secret, unquote(secret), *escaped)) if len(each) >= min_length]


def known_spans(text: str, others: Iterable[str] = ()) -> Iterator[Span]:
    """Find the remembered secrets, and the `others`, in a text."""
    for secret in (*_known, *others):
        if secret in text:
            pattern = re.escape(secret)
            if _WORD_OR_NUMBER.fullmatch(secret):
                # The passwords `mindspore` and `123456` are not in `/opt/mindspore/bin` and `0.123456`.
                before = r"(?:(?<![A-Za-z0-9_./-])|(?<=(?<!\S)-[A-Za-z])|(?<=\\[nt]))"
                pattern = rf"{before}{pattern}(?![A-Za-z0-9_/-]|\.\w)"
            yield from (found.span() for found in re.finditer(pattern, text))
