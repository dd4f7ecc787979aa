"""Finding the values of secret names in text: in a message, a command, a config file or source code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lineage.redaction.names import (
    hinted_lines,
    is_secret,
    may_name_a_secret,
    names_a_key,
    names_a_password,
    names_an_address,
)
from lineage.redaction.shapes import Span, unnamed_spans

_MAX_VALUE = 4096
_MAX_BRACKETS = 8

_NAME = re.compile(
    r"""(?<![\w.-])(?:(--[\w.-]{1,64})(?:["'],)? +(?!["']?-)(?:default *= *)?"""  # --name value
    r"""|(?:(?<=[(\[]["'])|(?<=[(\[]b["']))"""
    r"""([\w.-]{1,64})["'], *(?=b?["'][^"'\n]*["'] *[)\]])"""  # ("name", "value")
    r"""|([\w.-]{1,64})\\?["']?\]?[ \t]*(?:: *(?:str|Optional\[str\]) *=|==|[=:：])[ \t]*)"""  # name=value
)
_VALUE = re.compile(
    r"""[brf]?(?:\\"([^"\\]*)|\"\"\"([^"]*)|"((?:[^"\\\n]|\\.)*)|'((?:[^'\\\n]|\\.|(?<!')'')*))"""
    r"""|([^\s&,;'"}，；。][^\s&'"}，；。]*)"""  # A password may hold commas.
)
_UNQUOTED = 5
_REST_OF_LINE = re.compile(r"\S+(?: +[^\s#]\S*)*")
QUOTED = r"""(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)')"""
_GROUP_START = re.compile(r"(?:[A-Za-z_][\w.]*(?=\(\w+ *=))?[\[{(]")
_IN_GROUP = re.compile(rf"{QUOTED}( *:)?|([\[{{(])|([\]}})])|(\w+) *[=:]")
_BLOCK_LINE = re.compile(r"""\r?\n([ \t]*)(?:- +)?(?:([\w.-]+): *)?["']?([^\r\n"']*)["']?[^\r\n]*""")
# A shell's line goes on, JSON breaks its line, or YAML has an anchor, a tag or the mark of a block.
_BEFORE_VALUE = re.compile(
    r"""\\\r?\n\s*|(?<=":)\s+(?=")|(?<=: )(?:&[\w-]+ +|!!str +|[|>][-+]?[ \t]*(?=\r?\n))|"""
)
_PLACEHOLDER = re.compile(
    r"\$(?:[{(]|(?:[A-Z_][A-Z0-9_]*|[A-Za-z_]+[0-9]?|[0-9])\b)"
    r"|\{(?:[^{}]*\}|[\w.]+[\[(]|\{)|%(\(\w+\))?s|^\*+$|^\w+ $"
)
_FALLBACK = re.compile(r"""\$\{(?:\w+:?[-=]|[\w.]+:\w+, *)(?!null\b)["']?([^$'"}\s]+)""")
_LONG_WORD = re.compile(r"[\w+/=.-]{14,}")


def secret_spans(text: str) -> Iterator[Span]:
    """Find the secrets in a message or a value. The spans may overlap."""
    yield from unnamed_spans(text)
    yield from (span for span, _ in named_spans(text))


def spans_in_config(text: str) -> Iterator[Span]:
    """Find those in a config file or a shell script, where `$TOKEN` only says where a secret comes from."""
    for span in secret_spans(text):
        if fallback := _FALLBACK.match(text, span[0]):  # As in `${TOKEN:-value}` and `${oc.env:TOKEN,value}`.
            yield fallback.span(1)
        elif not is_placeholder(text, span):
            yield span


def is_placeholder(text: str, span: Span) -> bool:
    """Tell whether a value is filled in later, as `$TOKEN`, `{password}` and `%s` are."""
    found = _PLACEHOLDER.search(text[span[0] : span[1] + text.startswith("}", span[1])])
    # A password may hold `$` or `%s` too, but does not start with them.
    return bool(
        found and (found.start() == 0 or "{" in found[0] or text[span[0] + found.start() - 1] in ": ")
    )


def _candidate_secret_names(text: str) -> Iterator[re.Match[str]]:
    """Find the names that may be a secret's, each with the sign that comes before its value."""
    for start, end in hinted_lines(text):
        for found in _NAME.finditer(text, start, end):
            # As in the search path `/opt/token:/bin`, and in the unit `ms/token: 12`.
            is_folder = found[0].rstrip().endswith(":") and text.endswith("/", 0, found.start())
            if may_name_a_secret(found[found.lastindex or 0]) and not is_folder:
                yield found


def named_spans(text: str, *, is_code: bool = False) -> Iterator[tuple[Span, bool]]:
    """Find the values of secret names, each with whether the name alone proves it a secret."""
    done = 0
    for found in _candidate_secret_names(text):
        name, start = found[found.lastindex or 0], (_BEFORE_VALUE.match(text, found.end()) or found).end()
        if found.start() < done:
            continue
        group = _GROUP_START.match(text, start)
        if group and (
            names_a_password(name) or name.lower().endswith("auth") or name.lower() in ("tokens", "api_keys")
        ):
            members, done = _secret_spans_in_brackets(text, group.end(), name, is_code=is_code)
            yield from ((span, name.lower() != "tokens") for span in members)
            if members or is_code:
                continue
        value = _VALUE.match(text, start, start + _MAX_VALUE)
        if value and value.lastindex and is_secret(name, _first_item(value)):
            if value.lastindex != _UNQUOTED:
                done = value.end()
                is_long = _LONG_WORD.fullmatch(value[value.lastindex]) is not None
                yield value.span(value.lastindex), is_long or names_a_key(name)
            else:
                # In code it may be a call, whose own arguments have names.
                done = start + len(value[0].partition("(")[0]) if is_code else value.end()
                yield _unquoted_value_span(text, found, value), False
        elif not value and not is_code and found[0].rstrip().endswith(":"):
            for span in _yaml_block_value_spans(text, found, start):
                if is_secret(name, text[slice(*span)]) and (names_a_key(name) or name.lower() == "token"):
                    yield span, False


def _unquoted_value_span(text: str, name: re.Match[str], value: re.Match[str]) -> Span:
    """Return where a bare value lies. On a line of its own, as in YAML, it may hold spaces."""
    before = text[max(name.start() - 40, 0) : name.start()].rpartition("\n")[2]
    if not before.strip() and name[0].endswith(" ") and not name[1] and "\n" in text:
        return (_REST_OF_LINE.match(text, value.start(), value.start() + _MAX_VALUE) or value).span()
    return value.start(), value.end() - value[0].endswith((",", ";"))


def _first_item(value: re.Match[str]) -> str:
    """Return what a value is judged by: in `token=None, size=3` that is `None`."""
    text = value[value.lastindex or 0]
    return re.split(r"[,;]|\)+$", text)[0] if value.lastindex == _UNQUOTED else text


def _secret_spans_in_brackets(text: str, start: int, name: str, *, is_code: bool) -> tuple[list[Span], int]:
    """Return the quoted values in brackets, as in `credentials={'pin': '...'}`, and where to read on."""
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
        elif found[quoted] and (is_secret(name, found[quoted]) or name.lower().endswith("auth")):
            members.append(found.span(quoted))
    return members, members[-1][1] if members else start


def _yaml_block_value_spans(text: str, name: re.Match[str], position: int) -> Iterator[Span]:
    """Find the values of the YAML block below a secret name, but not those that say who or where."""
    line_start = text.rfind("\n", max(name.start() - 200, 0), name.start()) + 1
    end = position + _MAX_VALUE
    while (line := _BLOCK_LINE.match(text, position, end)) and len(line[1]) > name.start() - line_start:
        position = line.end()
        if line[3] and not line[3].startswith("#") and not names_an_address(line[2] or ""):
            yield line.span(3)
