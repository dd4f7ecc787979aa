"""Secrets that need no name: known by their shape, or by their place in a header, a command or a URL."""

from __future__ import annotations

import re
from collections.abc import Iterator

Span = tuple[int, int]

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9_.+/-]{20,}")
_PREFIXED = re.compile(
    r"(?<![A-Za-z0-9_-])(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{30,}"
    r"|sk-(?=[\w-]*[A-Za-z0-9]{16})[\w-]{32,}|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|wandb_v1_\w{20,}|pypi-AgE[\w-]{20,}"
    # DingTalk, Alibaba Cloud, Tencent Cloud, ServerChan and ModelScope.
    r"|SEC(?=[A-Za-z]*[0-9])[A-Za-z0-9]{32,}|LTAI[A-Za-z0-9]{16,}|AKID[A-Za-z0-9]{32}|SCT[0-9]{3,}T[A-Za-z0-9]{16,}"
    r"|ms-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
# OBS's and S3's keys have no prefix, only 20 and 40 random characters. Many other services' have 32.
_UNPREFIXED = re.compile(r"(?<![\w./+])(?:[A-Za-z0-9/+]{40}|[A-Za-z0-9]{32}|[A-Z0-9]{20})(?![\w/+]|\.\w)")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_SYLLABLES = re.compile(r"[A-Z][a-z]{3,}|[a-z]{5,}")
_DATABASE = "(?:mysql|mariadb|postgres|mssql|oracle|redis|mongodb|amqp|clickhouse)"
# Each after a cue that saves most texts the search. Each group is a secret.
_PLACES = [
    ("bearer", r"(?i)\bbearer +(?![a-z]{1,15}\b(?![+/=:~-]))([\w+/=.:~-]{6,})"),
    (
        "authorization",
        r"""(?i)\bauthorization\W{1,6}(?:b["'])?(?:basic|token|obs|aws) +([\w+/=.:~-]{6,})""",
    ),
    ("cookie:", r"""(?i)\bcookie: *([\w.-]+=[^\r\n'"]*)"""),
    ("-u", r"""(?<!\S)(?:-u|--user|--proxy-user)[ =]["']?[^\s:'"]+:([^\s'"/][^\s'"]*)"""),
    ("mysql", r"""\bmysql\w*["', ][^\n|;&]{0,200}?(?<![^\s'"])-p["']?([^\s'",\]][^\s'"]*)"""),
    ("sshpass", r"""\bsshpass["', ]+-p["', ]*([^\s'"]+)"""),
    ("obsutil", r"""\bobsutil\w* config\b[^\n|;&]{0,200}? -k[= ]["']?([^\s'"]+)"""),
    ("aws configure", r"""\baws configure set \w*(?:key|token)\w* +["']?([^\s'"]+)"""),
    (" login", r"""\b(?:docker|podman) login\b[^\n|;&]{0,200}? -p *["']?([^\s'"]+)"""),
    (" login", r"\b(?:wandb|swanlab) login (?:--?[\w-]+ )?([\w-]{20,})"),
    ("</", r"(?i)<(?:password|passwd|secret|api_?key|secretaccesskey)>([^<\n]{1,256})</"),
    # 密码 and 密钥, as `json.dumps` writes them.
    ("\\u5bc6", r"""\\u5bc6\\u(?:7801|94a5)": *"([^"]+)"""),
    # Whoever has the address of a chat's webhook can post there.
    ("hook", r"(?:hooks\.slack\.com/services|/bot/v2/hook|discord\.com/api/webhooks)/([\w/-]{8,})"),
    ("/bot", r"api\.telegram\.org/bot([0-9]+:[\w-]+)"),
    ("day.app", r"api\.day\.app/(\w{16,})"),
    ("sudo -s", r"""\becho +["']?([^\s'"|]+)["']? *\| *sudo -S"""),
    ("ftqq", r"\.ftqq\.com/(\w+)\.send"),
    # Scripts hand an access key and a secret key to OBS's client by position, and to obsutil by letter.
    (",", r"""["']([A-Z0-9]{20})["']\s*,\s*["']([A-Za-z0-9/+]{40})["']"""),
    ("-k", r"(?<!\S)-(?:i[= ]([A-Z0-9]{20})|k[= ]([A-Za-z0-9]{40}))\b"),
    # Secret keys hold slashes, and people paste them unescaped. After a colon, digits alone are a port.
    (":/", r"""://?([^\s/:@"]{0,128}:(?![0-9]*[/?#])[^\s@"]{1,256})@"""),
    # A database's URL has no @ after its host, so its password may hold anything.
    (":/", rf"""(?i)\b{_DATABASE}[\w+]{{0,20}}://([^\s/:@"']{{0,128}}:[^\s"']{{1,256}})@"""),
    ("@tcp(", r"\w:(\S{1,256})@tcp\("),
    ("jdbc:oracle", r"jdbc:oracle:\w+:\w+/(\S{1,256})@"),
    ("redis-cli", r"""\bredis-cli\b[^\n|;&]{0,200}? -a +["']?([^\s'"]+)"""),
    ("密", r"(?:密码|密钥)[为是][ :：]*([!-~]{6,})"),
    (":/", r"""(?i)[?&](?:sig|sign|key|code)=(?![a-z_-]{1,15}\b)([^\s&#'"\\]{6,})"""),
]
_URL_USER = re.compile(r"""(?i)(?<![a-z+])([a-z][a-z0-9+]{1,15})://?([^\s/?#"]{1,512})@""")


def unnamed_spans(text: str) -> Iterator[Span]:
    """Find the secrets that are known by their shape or their place. The spans may overlap."""
    yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    for word in _LONG_WORD.finditer(text):
        yield from (found.span() for found in _PREFIXED.finditer(text, *word.span()))
        yield from (
            found.span() for found in _UNPREFIXED.finditer(text, *word.span()) if _is_random(found[0])
        )
    lowered = text.lower()
    for found in (each for cue, place in _PLACES if cue in lowered for each in re.finditer(place, text)):
        yield from (found.span(group) for group, secret in enumerate(found.groups(), 1) if secret)
    for found in _URL_USER.finditer(text) if ":/" in text and "@" in text else ():
        # Over HTTP a token often stands alone in the user's place. Over SSH that place holds only a name.
        if "ssh" not in found[1].lower() or ":" in found[2]:
            yield found.span(2)


def _is_random(word: str) -> bool:
    """Tell a key from a path, a class's name, an alphabet and a hexadecimal digest of the same length."""
    if re.fullmatch(r"[0-9A-Fa-f]+|[^0-9]+", word):
        return False
    if len(word) == 20:
        return sum(map(str.isupper, word)) >= 6 and not re.search(
            "ABCDEFG|(19|20)[0-9]{2}[01][0-9][0-3]", word
        )
    is_chopped = len(_PIECE.findall(word)) >= 0.3 * len(word) + 2 * max(word.count("/") - 1, 0)
    has_words = sum(map(len, _SYLLABLES.findall(word))) > 0.55 * len(word)
    return is_chopped and not has_words and word not in (word.lower(), word.upper())
