"""Where secrets stand in text: in a message, a command, a URL, or a file of code or settings."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator

from lineage.redaction.names import (
    is_secret,
    may_name_a_secret,
    names_a_key,
    names_a_password,
    names_an_address,
)

Span = tuple[int, int]
_MAX_VALUE = 4096
_MAX_BRACKETS = 8

_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    r"|(?<![A-Za-z0-9_-])(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{30,}"
    r"|sk-[\w-]{32,}|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_DATABASE = "(?:mysql|mariadb|postgres|mssql|oracle|redis|mongodb|amqp|clickhouse)"
# Each after a cue that saves most texts the search. The last group that matched is the secret.
_PLACES = [
    (cue, re.compile(pattern))
    for cue, pattern in (
        ("bearer", r"(?i)\bbearer +([\w+/=.:~-]{6,})"),
        (
            "authorization",
            r"""(?i)\bauthorization\W{1,6}(?:b["'])?(?:basic|token|obs|aws) +([\w+/=.:~-]{6,})""",
        ),
        ("cookie:", r"""(?i)\bcookie: *([\w.-]+=[^\r\n'"]*)"""),
        ("-u", r"""(?<!\S)(?:-u|--user|--proxy-user)[ =]["']?[^\s:'"]+:([^\s'"/][^\s'"]*)"""),
        ("mysql", r"""\bmysql\w* [^\n|;&]{0,200}?(?<!\S)-p["']?([^\s'"]+)"""),
        ("-p", r"""\b(?:sshpass|docker login(?: -u \S+)?) -p *["']?([^\s'"]+)"""),
        ("wandb login", r"\bwandb login (?:--\w+ )?([\w-]{40,})"),
        ("</", r"(?i)<(?:password|passwd|secret|api_?key|secretaccesskey)>([^<\n]{1,256})</"),
        (
            "\\u5bc6",
            r"""\\u5bc6\\u(?:7801|94a5)": *"([^"]+)""",
        ),  # 密码 and 密钥, as `json.dumps` writes them.
        # Whoever has the address of a chat's webhook can post there.
        ("hook", r"(?:hooks\.slack\.com/services|/bot/v2/hook|discord\.com/api/webhooks)/([\w/-]{8,})"),
        ("/bot", r"api\.telegram\.org/bot([0-9]+:[\w-]+)"),
        ("ftqq", r"\.ftqq\.com/(\w+)\.send"),
        # Scripts hand an access key and a secret key to OBS's client by position, and to obsutil by letter.
        (",", r"""["']([A-Z0-9]{20})["']\s*,\s*["'][A-Za-z0-9]{40}["']"""),
        (",", r"""["'][A-Z0-9]{20}["']\s*,\s*["']([A-Za-z0-9]{40})["']"""),
        ("-k", r"(?<!\S)-(?:i[= ]([A-Z0-9]{20})|k[= ]([A-Za-z0-9]{40}))\b"),
        # Secret keys hold slashes, and people paste them unescaped. After a colon, digits alone are a port.
        (":/", r"""://?([^\s/:@"]{0,128}:(?![0-9]*[/?#])[^\s@"]{1,256})@"""),
        # A database's URL has no @ after its host, so its password may hold anything.
        (":/", rf"""(?i)\b{_DATABASE}[\w+]{{0,20}}://([^\s/:@"']{{0,128}}:[^\s"']{{1,256}})@"""),
        ("@tcp(", r"\w:(\S{1,256})@tcp\("),
        ("jdbc:oracle", r"jdbc:oracle:\w+:\w+/(\S{1,256})@"),
        ("redis-cli", r"""\bredis-cli\b[^\n|;&]{0,200}? -a +["']?([^\s'"]+)"""),
        ("密", r"(?:密码|密钥)[为是][ :：]*([!-~]{6,})"),
        (":/", r"""(?i)[?&](?:sig|key|code)=([^\s&#'"\\]+)"""),
    )
]
_URL_USER = re.compile(r"""(?i)(?<![a-z+])([a-z][a-z0-9+]{1,15})://?([^\s/?#"]{1,512})@""")

_NAME = re.compile(
    r"""(?<![\w.-])(?:(--[\w.-]{1,64})(?:["'],)? +(?!["']?-)(?:default *= *)?"""  # --name value
    r"""|(?:(?<=[(\[]["'])|(?<=[(\[]b["']))"""
    r"""([\w.-]{1,64})["'], *(?=b?["'][^"'\n]*["'] *[)\]])"""  # ("name", "value")
    r"""|([\w.-]{1,64})\\?["']?\]? *(?:: *(?:str|Optional\[str\]) *=|==|[=:：]) *)"""  # name=value
)
_VALUE = re.compile(
    r"""[brf]?(?:\\"([^"\\]*)|\"\"\"([^"]*)|"((?:[^"\\\n]|\\.)*)|'((?:[^'\\\n]|\\.)*))"""
    r"""|([^\s&,;'"}，；。][^\s&'"}，；。]*)"""  # A password may hold commas.
)
_UNQUOTED = 5
_REST_OF_LINE = re.compile(r"\S+(?: +[^\s#]\S*)*")
_QUOTED = r"""(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)')"""
_GROUP_START = re.compile(r"(?:[A-Za-z_][\w.]*(?=\(\w+ *=))?[\[{(]")
_IN_GROUP = re.compile(rf"{_QUOTED}( *:)?|([\[{{(])|([\]}})])|(\w+) *[=:]")
_BLOCK_LINE = re.compile(r"""\r?\n([ \t]*)(?:- +)?(?:([\w.-]+): *)?["']?([^\r\n"']*)["']?[^\r\n]*""")
_PLACEHOLDER = re.compile(r"\$[{(A-Za-z_0-9]|\{[^{}]*(\}|$)|%(\(\w+\))?s|^\*+$|^\w+ $")
_MIXED = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[^(\[\s]{6,}")
_LONG_WORD = re.compile(r"[\w+/=.-]{14,}")
_PYTHON_TEXT = re.compile(
    rf"""#[^\n]*|'''(?:[^\\]|\\.)*?'''|\"\"\"(?:[^\\]|\\.)*?\"\"\"|{_QUOTED}""", re.DOTALL
)


def secret_spans(text: str) -> Iterator[Span]:
    """They may overlap."""
    yield from _unnamed(text)
    yield from (span for span, _ in _named(text))


def spans_in_settings(text: str) -> Iterator[Span]:
    """Of a settings file or shell script, where `$TOKEN` only says where a secret comes from."""
    return (span for span in secret_spans(text) if not _is_placeholder(text, span))


def spans_in_python(text: str) -> Iterator[Span]:
    """Only within strings and comments, so that the code still compiles, and `token = tokens[0]` stays."""
    found = [*((span, True) for span in _unnamed(text)), *_named(text, is_code=True)]
    texts = [each.span() for each in _PYTHON_TEXT.finditer(text)] if found else []
    for (start, end), is_certain in found:
        first, last = texts[bisect.bisect(texts, (start, len(text))) - 1] if texts else (0, 0)
        is_inside = first < start and end <= last - (text[first] != "#")
        # Others may be prose or data, as in a docstring's "password: the user's" or `token == "if"`.
        is_plausible = is_certain or _MIXED.fullmatch(text, start, end)
        if is_inside and is_plausible and not _is_placeholder(text, (start, end)):
            yield start, end


def _is_placeholder(text: str, span: Span) -> bool:
    found = _PLACEHOLDER.search(text[span[0] : span[1]])
    # A password may hold `$` or `%s` too, but does not start with them.
    return bool(
        found and (found.start() == 0 or "{" in found[0] or text[span[0] + found.start() - 1] in ": ")
    )


def _unnamed(text: str) -> Iterator[Span]:
    """Secrets that are known by their shape, or by their place in a header, a command or a URL."""
    yield from (found.span() for found in _SHAPES.finditer(text))
    lowered = text.lower()
    for cue, place in _PLACES:
        yield from (
            found.span(found.lastindex or 0) for found in (place.finditer(text) if cue in lowered else ())
        )
    for found in _URL_USER.finditer(text) if ":/" in text and "@" in text else ():
        # Over HTTP a token often stands alone in the user's place. Over SSH that place holds only a name.
        if "ssh" not in found[1].lower() or ":" in found[2]:
            yield found.span(2)


def _names(text: str) -> Iterator[re.Match[str]]:
    """Those that may be a secret's, each with the sign that comes before its value."""
    start = 0
    for line in text.split("\n"):
        for found in _NAME.finditer(text, start, start + len(line)) if may_name_a_secret(line) else ():
            is_folder = found[0].endswith(":") and text.endswith(
                "/", 0, found.start()
            )  # As in a search path.
            if may_name_a_secret(found[found.lastindex or 0]) and not is_folder:
                yield found
        start += len(line) + 1


def _named(text: str, *, is_code: bool = False) -> Iterator[tuple[Span, bool]]:
    """The values of secret names, each with whether it is a secret whatever it looks like."""
    done = 0
    for found in _names(text):
        name, start = found[found.lastindex or 0], found.end()
        if found.start() < done:
            continue
        group = _GROUP_START.match(text, start)
        if group and (names_a_password(name) or name.lower() in ("auth", "tokens", "api_keys")):
            members, done = _members(text, group.end(), name, is_code=is_code)
            yield from ((span, name.lower() != "tokens") for span in members)
            if members or is_code:
                continue
        value = _VALUE.match(text, start, start + _MAX_VALUE)
        if value and value.lastindex and is_secret(name, _head(value)):
            if value.lastindex != _UNQUOTED:
                done = value.end()
                is_long = _LONG_WORD.fullmatch(value[value.lastindex]) is not None
                yield value.span(value.lastindex), is_long or names_a_key(name)
            else:
                # In code it may be a call, whose own arguments have names.
                done = start + len(value[0].partition("(")[0]) if is_code else value.end()
                yield _unquoted(text, found, value), False
        elif not value and not is_code and names_a_password(name) and found[0].rstrip().endswith(":"):
            yield from ((span, False) for span in _indented(text, found))


def _unquoted(text: str, name: re.Match[str], value: re.Match[str]) -> Span:
    """On a line of its own, as in YAML or an INI file, a value may hold spaces."""
    before = text[max(name.start() - 40, 0) : name.start()].rpartition("\n")[2]
    if not before.strip() and name[0].endswith(" ") and not name[1] and "\n" in text:
        return (_REST_OF_LINE.match(text, value.start(), value.start() + _MAX_VALUE) or value).span()
    return value.start(), value.end() - value[0].endswith((",", ";"))


def _head(value: re.Match[str]) -> str:
    """What a value is judged by: in `token=None, size=3` that is `None`."""
    text = value[value.lastindex or 0]
    return re.split(r"[,;]|\)+$", text)[0] if value.lastindex == _UNQUOTED else text


def _members(text: str, start: int, name: str, *, is_code: bool) -> tuple[list[Span], int]:
    """The quoted values in brackets, as in `credentials={'pin': '...'}`, and where to go on reading."""
    members: list[Span] = []
    depth, key = 1, ""
    for found in _IN_GROUP.finditer(text, start, start + _MAX_VALUE):
        depth += bool(found[4]) - bool(found[5])
        quoted = 1 if found[1] is not None else 2
        if not 0 < depth <= _MAX_BRACKETS:
            return members, found.end() if members else start
        if found[3] or found[6]:
            key = found[6] or found[quoted]
        elif is_code and (depth > 1 or names_an_address(key)):
            continue  # Such as the name in `os.environ["PIN"]`.
        elif found[quoted] and (is_secret(name, found[quoted]) or name.lower() == "auth"):
            members.append(found.span(quoted))
    return members, members[-1][1] if members else start


def _indented(text: str, name: re.Match[str]) -> Iterator[Span]:
    """The values of the YAML block below a secret name, but not those that say who or where."""
    line_start = text.rfind("\n", max(name.start() - 200, 0), name.start()) + 1
    position, end = name.end(), name.end() + _MAX_VALUE
    while (line := _BLOCK_LINE.match(text, position, end)) and len(line[1]) > name.start() - line_start:
        position = line.end()
        if line[3] and not line[3].startswith("#") and not names_an_address(line[2] or ""):
            yield line.span(3)
