"""Whether a value is a secret, judged by the name that it goes under."""

from __future__ import annotations

import functools
import re
from pathlib import PurePath
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W0-9A-Za-z_]+")
_PASSWORD = re.compile(
    r"(pass(word|wd|phrase|code|wort)|pswd|pwd|secret|credential|mima)s?$|^(creds?|authorization|cookies?)$"
    r"|^(storepass|keypass|kennwort|senha|miyao|kouling)$"
    r"|(密码|密碼|口令|密钥|秘钥|密鑰|金鑰|私钥|令牌|凭证|凭据|授权码|パスワード|비밀번호|пароль)$"
)
_NOT_ABOUT_IT = r"(?!.*(file|path|dir|len|length|env|var|name)$)"
_PASSWORD_FOR = re.compile(rf"(password|passwd|passphrase|密码|密碼|口令) {_NOT_ABOUT_IT}")
_SERVICE = r"(my|db|user|admin|root|mail|smtp|ftp|ssh|sql|mysql|redis|proxy)"
_CREDENTIAL = re.compile(
    r"(api|access|secret|private|auth|cryption|signing|license|ssh|wandb|swanlab|send) ?keys?( ?id)?$"
    r"|(auth|authori[sz]ation|mail|smtp) ?code$"
    rf"|(^| )(ak|sk|psk|aksk)$|{_SERVICE} ?(pass|pw)$|{_SERVICE} pwd? {_NOT_ABOUT_IT}"
    r"|(^| )((api|secret) key|(access|auth) token) (prod|dev|test|value|base|openai|wandb|hf)$"
    # Only beside a service, since `pw_conv` is a pointwise convolution.
    rf"|(^| )(pass|pwd?|secret) {_SERVICE}$"
)
# These also name a part of a network, or a column.
_DOUBTFUL_KEY = re.compile(r"(enc|dec|account|app) ?keys?$")
_IDENTIFIER = re.compile(r"[A-Za-z]{1,12}|[A-Za-z]+[0-9]{0,3}([._/]+([A-Za-z]+[0-9]{0,3}|[0-9]{1,3}))+[._/]?")
_TOKENIZERS_TOKEN = re.compile(
    r"(^| )(pad|padding|unk|unknown|bos|eos|eod|eot|sos|sep|cls|mask|oov|start|end|stop|blank|special|image"
    r"|placeholder|initializer|next|last|first|per) ?tokens?$"
)
_TOKEN = re.compile(
    r"(^|api|access|auth|bearer|bot|git|hub|hf|refresh|secret|security|session|wandb) ?tokens?$"
)
_ANOTHER_PASS = re.compile(
    r"(^| )(low|high|band|all|by|com|per|each|one|two|single|multi|first|second|last|forward|backward|num|max"
    r"|min|n) ?pass$"
)
_LOOKUP_KEY = re.compile(
    r"(^| )(sort|ckpt|checkpoint|state|dict|cache|metric|column|label|param|group) keys?$"
)
_KEY_FOR = re.compile(r"(^| )(keys?|tokens?|secret)( |$)|(wandb|swanlab|comet|openai|dingtalk)$")
# Switches, quantities such as `12.3ms`, and what a tokenizer has: `<s>`, `@@PADDING@@`, `##ing`, `中`.
_NO_TOKEN = re.compile(
    r"(?i)true|false|none|null|empty|yes|no|[-+]?[0-9.]{1,9}(e-?[0-9]+)?([mnuµ]?s|[kmg]b?|%|/s)?|<.*>|\[.*\]|\W{1,3}"
    r"|[0-9]+/[0-9]+|[a-z_]*[0-9]x[0-9]|char|word|subword|bpe|phone(me)?"
    r"|[\W_]+[a-z_]+[\W_]+|##[a-z]+|[^\0-\x7f].{0,15}"
)
_PATH = re.compile(r"\.\.?|(?!.*[0-9][A-Za-z]+[0-9])[~.]{0,2}(/[\w.-]+)+/?|[a-z_]+(/[a-z_.-]+)+/?")
_RANDOM = re.compile(
    r"(?=.*(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{12})[\w+=-][\w+/=-]{15,200}", re.IGNORECASE
)
_HINT_WORDS = (
    r"pass pw pswd secret cred mima auth cookie key token signature ak(?![a-z]) sk(?![a-z]) kennwort senha"
    r" miyao kouling wandb swanlab comet openai dingtalk mail smtp [^\x00-\x7f]+"
)
_HINTS = _HINT_WORDS.split()
_ANY_HINT = re.compile("|".join(_HINTS))
_ADDRESS = re.compile(
    r"(^| )(user(name)?|name|login|email|host|port|region|bucket|endpoint|server|ur[il]|type|method|provider"
    r"|project( id)?|profile|database|path|file|dir)$"
)


@functools.lru_cache(maxsize=4096)
def may_name_a_secret(name: str) -> bool:
    """Rule out nearly all names quickly."""
    return _ANY_HINT.search(name.lower()) is not None


def hinted_lines(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each line that may name a secret."""
    lowered = text.replace("İ", "i").lower()  # That letter alone would become two.
    # Patterns that each start with a literal are found several times quicker than their union.
    hints = _HINTS[:-1] if text.isascii() else _HINTS
    lines = [(0, -1)]
    for position in sorted(found.start() for hint in hints for found in re.finditer(hint, lowered)):
        if position > lines[-1][1]:
            end = text.find("\n", position)
            lines.append((text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end))
    return lines[1:]


def names_a_key(name: str) -> bool:
    """Tell whether it is a password's or an access key's name. A bare `token` may be a word of a text."""
    words = _lowercase_words(name)
    return names_a_password(name) or bool(
        _CREDENTIAL.search(words) or (" " in words and _TOKEN.search(words))
    )


def names_a_password(name: str) -> bool:
    """Tell whether anything under this name is secret, whatever it looks like, also a whole dict."""
    words = _lowercase_words(name)
    is_password = _PASSWORD.search(words.rpartition(" ")[2]) or _PASSWORD_FOR.search(words)
    return bool(is_password) and name not in ("PWD", "OLDPWD")


def names_an_address(name: str) -> bool:
    """Tell whether it is a part of some credentials that says who or where, such as `user` or `bucket`."""
    return _ADDRESS.search(_lowercase_words(name)) is not None


def is_secret(name: str, value: Any) -> bool:
    """Tell whether a value is a secret, given the name of its variable, key or flag."""
    if value is None or isinstance(value, (bool, float, PurePath)) or not may_name_a_secret(name):
        return False
    if isinstance(value, str) and _PATH.fullmatch(value):  # It says where the secret is, if anything.
        return False
    words = _lowercase_words(name)
    if names_a_password(name):
        return isinstance(value, (list, dict)) or _may_be_a_password(words, str(value))
    if _ANOTHER_PASS.search(words) or _TOKENIZERS_TOKEN.search(words):
        return False
    if isinstance(value, (list, dict)):
        is_login = words.rpartition(" ")[2] == "auth" and isinstance(value, list) and len(value) == 2
        members = value.values() if isinstance(value, dict) else value
        return is_login or any(is_secret(name, each) for each in members if not isinstance(each, dict))
    if words.endswith(("pw", "pass")) and str(value).isdigit():
        # A detector's `cls_pw=1` is the weight of its positive class, and `Pass: 1000` counts tests.
        return len(str(value)) >= (6 if words == "pass" else 4)
    return isinstance(value, str) and bool(value) and not _NO_TOKEN.fullmatch(value) and _is_key(words, value)


def _may_be_a_password(words: str, text: str) -> bool:
    """Rule out switches and labels, such as `password: 12` and `cookie: biscuit` in a label map."""
    if words.endswith(("cookie", "cookies")):
        return "=" in text or len(text) >= 16
    return not re.fullmatch(r"(?i)|true|false|none|null|[0-9]{1,3}", text)


def _is_key(words: str, text: str) -> bool:
    """Tell whether a text is an access key or a token, given the words of its name."""
    last = words.rpartition(" ")[2]
    if _CREDENTIAL.search(words) or last == "pw" or (_TOKEN.search(words) and words != "tokens"):
        return True
    if _DOUBTFUL_KEY.search(words):
        return not _IDENTIFIER.fullmatch(text)
    if last in ("auth", "signature", "pass") or last.endswith("token"):
        return re.fullmatch(r"[^\W0-9]{1,20}", text) is None  # `signature="serving_default"` is no secret.
    return bool(_KEY_FOR.search(words) and not _LOOKUP_KEY.search(words) and _RANDOM.fullmatch(text))


@functools.lru_cache(maxsize=4096)
def _lowercase_words(name: str) -> str:
    return " ".join(_WORD.findall(name[-100:])).lower()
