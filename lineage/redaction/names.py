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
_SERVICE = r"(db|user|admin|root|mail|smtp|ftp|ssh|sql|mysql|redis|proxy)"
_CREDENTIAL = re.compile(
    r"(api|access|secret|private|auth|enc|dec|cryption|signing|license|account|app|ssh|wandb) ?keys?( ?id)?$"
    rf"|(^| )(ak|sk|psk|aksk)$|{_SERVICE} ?(pass|pw)$|{_SERVICE} pwd? {_NOT_ABOUT_IT}"
    r"|(^| )((api|secret) key|(access|auth) token) (prod|dev|test|value|base|openai|wandb|hf)$"
    # Only beside a service, since `pw_conv` is a pointwise convolution.
    rf"|(^| )(pass|pwd?|secret) {_SERVICE}$"
)
_TOKEN = re.compile(
    r"(^|api|access|auth|bearer|bot|git|hub|hf|refresh|secret|security|session|wandb) ?tokens?$"
)
_ANOTHER_PASS = re.compile(
    r"(^| )(low|high|band|all|by|com|per|each|one|two|single|multi|first|second|last|forward|backward|num|max"
    r"|min|n) ?pass$"
)
_KEY_FOR = re.compile(r"(^| )(keys?|tokens?|secret)( |$)")
_NO_TOKEN = re.compile(r"(?i)true|false|none|null|yes|no|[-+]?[0-9.]{1,9}|<.*>|\[.*\]|\W{1,3}")
_RANDOM = re.compile(
    r"(?=.*(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{12})[\w+=-][\w+/=-]{15,200}", re.IGNORECASE
)
_HINT = re.compile(
    r"pass|pw|pswd|secret|cred|mima|auth|cookie|key|token|signature|[as]k(?![a-z])|[^\0-\x7f]"
    r"|kennwort|senha|miyao|kouling"
)
_ADDRESS = re.compile(
    r"(^| )(user(name)?|name|login|email|host|port|region|bucket|endpoint|server|ur[il]|type|method|provider"
    r"|project( id)?|profile|database|path|file|dir)$"
)


def may_name_a_secret(text: str) -> bool:
    """A quick test that nearly all names, and lines, fail."""
    return _HINT.search(text.lower()) is not None


def names_a_key(name: str) -> bool:
    """Whether it is a password's or an access key's name. A bare `token` may as well be a word of a text."""
    words = _words(name)
    return names_a_password(name) or bool(
        _CREDENTIAL.search(words) or (" " in words and _TOKEN.search(words))
    )


def names_a_password(name: str) -> bool:
    """Whether anything under this name is secret, whatever it looks like, also a whole dict."""
    words = _words(name)
    is_password = _PASSWORD.search(words.rpartition(" ")[2]) or _PASSWORD_FOR.search(words)
    return bool(is_password) and name not in ("PWD", "OLDPWD")


def names_an_address(name: str) -> bool:
    """Whether it is a part of some credentials that says who or where, such as `user` or `bucket`."""
    return _ADDRESS.search(_words(name)) is not None


def is_secret(name: str, value: Any) -> bool:
    if value is None or isinstance(value, (bool, float, PurePath)) or not may_name_a_secret(name):
        return False
    if names_a_password(name):
        return not (isinstance(value, str) and value.lower() in ("", "true", "false", "none"))
    words = _words(name)
    last = words.rpartition(" ")[2]
    if _ANOTHER_PASS.search(words):
        return False
    if isinstance(value, (list, dict)):
        is_login = last == "auth" and isinstance(value, list) and len(value) == 2
        members = value.values() if isinstance(value, dict) else value
        return is_login or any(is_secret(name, each) for each in members if not isinstance(each, dict))
    if words.endswith(("pw", "pass")) and re.fullmatch(r"[0-9]{4,}", str(value)):
        return True  # But a detector's `cls_pw=1` is the weight of its positive class.
    if not isinstance(value, str) or not value or _NO_TOKEN.fullmatch(value):
        return False
    if _CREDENTIAL.search(words) or last == "pw" or (_TOKEN.search(words) and words != "tokens"):
        return True
    if last in ("auth", "signature", "pass") or last.endswith("token"):
        return re.fullmatch(r"[^\W0-9]{1,20}", value) is None  # `oov_token="unknown"` is a setting.
    return bool(_KEY_FOR.search(words) and _RANDOM.fullmatch(value))


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[-100:])).lower()
