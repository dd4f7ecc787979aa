"""Keeping tokens, keys and passwords out of everything that is recorded.

A secret is known by the name that it goes under, by its place in a URL or header, or by its shape.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any

HIDDEN = "***"
_MIN_KNOWN_LENGTH = 6  # A shorter secret would also be found inside innocent words.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = re.compile(r"(password|passwd|passphrase|secret|credential)s?$|^(pwd|authorization|cookie)$")
_CREDENTIAL = re.compile(
    r"(api|access|secret|private|auth|enc|dec|cryption|signing|license|account|app|ssh|wandb) ?keys?( ?id)?$"
    r"|(^| )(ak|sk)$|(db|user|admin|mail|smtp|ftp) ?pass$"
)
_TOKEN = re.compile(
    r"(^|api|access|auth|bearer|bot|git|hub|hf|refresh|secret|security|session|wandb) ?tokens?$"
)
_PASSWORD_FOR = re.compile(r"(password|passwd|passphrase) (?!.*(file|path|dir|len|length|env|var|name)$)")
_KEY_FOR = re.compile(r"(^| )(keys?|tokens?|secret)( |$)")
_NO_TOKEN = re.compile(r"(?i)true|false|none|null|yes|no|[-+]?[0-9.]{1,9}|<.*>|\[.*\]|\W{1,3}")
_RANDOM = re.compile(
    r"(?=.*(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{12})[\w+=-][\w+/=-]{15,200}", re.IGNORECASE
)

_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    r"|(?<![\w-])(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{30,}"
    r"|sk-[\w-]{32,}|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_HEADER = re.compile(r"(?i)\b(bearer +|authorization\W{1,6}(?:basic|token|obs|aws) +)[\w+/=.:~-]{6,}")
_URL_USER = re.compile(r"(?i)(?<![a-z+])([a-z][a-z0-9+]{1,15}://?)([^\s/?#]{1,512})@")
# Secret keys hold slashes, and people paste them unescaped. After a colon, digits alone are a port.
_URL_PASSWORD = re.compile(r"(://?)[^\s/:@]{1,128}:(?![0-9]*[/?#])[^\s@]{1,256}@")
_URL_SIGNATURE = re.compile(r"(?i)([?&](?:sig|key|code)=)[^\s&#'\"]+")
_NAME = re.compile(
    r"""(?<![\w.-])(?:(--[\w.-]{1,64})(?:["'],)? +(?!["']?-)|([\w.-]{1,64})\\?["']? *[=:] *)"""
)
_OPTION = re.compile(r"[A-Z_]+|\w+(\.\w+)+")
_REST = re.compile(r"""[^\s&'"}]*""")
_VALUE = re.compile(r"""b?\\?"([^"\\]*)|b?'([^']*)|([^\s&,;'"}]+)""")


def redact(value: Any, known: Collection[str] = ()) -> Any:
    """A plain value with its secrets hidden, and the `known` ones wherever they stand."""
    if isinstance(value, str):
        return _redact_text(value, known)
    if isinstance(value, PurePath):
        return type(value)(_redact_text(str(value), known))
    if isinstance(value, list):
        return _redact_words(value, known)
    if isinstance(value, dict):
        return {_redact_text(name, known): _redact_named(name, each, known) for name, each in value.items()}
    return value


def secrets_in(value: Any) -> Iterator[str]:
    """What a plain value, or a command line, names as secrets. They may turn up again in other text."""
    for name, each in _named(value):
        if isinstance(each, str) and len(each) >= _MIN_KNOWN_LENGTH and _is_secret(name, each):
            yield each
        yield from secrets_in(each)


def _named(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        for flag, word in zip(_flags_before(value), value):
            name, _, text = word.partition("=") if isinstance(word, str) else ("", "", "")
            yield (name, text) if text and not flag else (flag, word)


def _flags_before(words: Sequence[Any]) -> list[str]:
    """For each word of a list that may be a command line, the flag whose value it is, or ''."""
    return [
        before if _is_flag(before) and "=" not in before and not str(word).startswith("--") else ""
        for before, word in zip(["", *words], words)
    ]


def _is_flag(word: Any) -> bool:
    """Also an option's name in yacs's style, as in `--opts WANDB.API_KEY value`."""
    return isinstance(word, str) and (word.startswith("-") or _OPTION.fullmatch(word) is not None)


def _redact_words(words: list[Any], known: Collection[str]) -> list[Any]:
    result = []
    for flag, word in zip(_flags_before(words), words):
        name, _, text = word.partition("=") if isinstance(word, str) else ("", "", "")
        if not flag and text and re.fullmatch(r"[\w.-]+", name) and _is_secret(name, text):
            result.append(f"{name}={HIDDEN}")
        else:
            result.append(_redact_named(flag, word, known))
    return result


def _redact_named(name: str, value: Any, known: Collection[str]) -> Any:
    return HIDDEN if _is_secret(name, value) else redact(value, known)


def _is_secret(name: str, value: Any) -> bool:
    words = _words(name)
    if not words or value is None or isinstance(value, (bool, float, PurePath)) or value == "":
        return False
    last = words.rpartition(" ")[2]
    if (_PASSWORD.search(last) or _PASSWORD_FOR.search(words)) and name not in ("PWD", "OLDPWD"):
        return not (isinstance(value, str) and value.lower() in ("true", "false", "none"))
    if isinstance(value, (list, dict)):
        is_login = last == "auth" and isinstance(value, list) and len(value) == 2
        members = value.values() if isinstance(value, dict) else value
        return is_login or any(_is_secret(name, each) for each in members if not isinstance(each, dict))
    if not isinstance(value, str) or _NO_TOKEN.fullmatch(value):
        return False
    if _CREDENTIAL.search(words) or (_TOKEN.search(words) and words != "tokens"):
        return True
    if last in ("auth", "signature", "pass") or last.endswith("token"):
        return re.fullmatch(r"[^\W0-9]{1,20}", value) is None  # `oov_token="unknown"` is a setting.
    return bool(_KEY_FOR.search(words) and _RANDOM.fullmatch(value))


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[-100:])).lower()


def _redact_text(text: str, known: Collection[str]) -> str:
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _HEADER.sub(rf"\1{HIDDEN}", _SHAPES.sub(HIDDEN, text))
    if ":/" in text:
        text = _URL_SIGNATURE.sub(rf"\1{HIDDEN}", _URL_USER.sub(_without_login, text))
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)
    return _redact_assignments(text)


def _without_login(found: re.Match[str]) -> str:
    # Over HTTP a token often stands alone in the user's place. Over SSH that place holds only a name.
    harmless = "ssh" in found[1].lower() and ":" not in found[2]
    return found[0] if harmless else f"{found[1]}{HIDDEN}@"


def _redact_assignments(text: str) -> str:
    """`name=value`, `name: value`, `"name": "value"` and `--name value`."""
    pieces, done = [], 0
    for name in _NAME.finditer(text):
        value = _VALUE.match(text, name.end(), name.end() + 4096) if name.start() >= done else None
        if value and value.lastindex and _is_secret(name[1] or name[2], value[value.lastindex]):
            pieces += [text[done : value.start(value.lastindex)], HIDDEN]
            rest = _REST.match(text, value.end()) if value[3] else None  # A password may hold commas.
            done = (rest or value).end()
    return "".join([*pieces, text[done:]])
