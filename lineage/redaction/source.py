"""Finding secrets in Python source: only in strings and comments, so that the code still compiles.

It uses patterns and no syntax tree, since a notebook's cells need not parse, and parsing prints warnings.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator

from lineage.redaction.names import hinted_lines, is_secret, may_name_a_secret, names_a_key
from lineage.redaction.shapes import Span, unnamed_spans
from lineage.redaction.text import QUOTED, is_placeholder, named_spans

_MAX_ARGUMENTS_LENGTH = 2000
_MAX_ASSIGNMENTS = 8
_STRING_OR_COMMENT = re.compile(
    rf"""#[^\n]*|'''(?:[^\\]|\\.)*?'''|\"\"\"(?:[^\\]|\\.)*?\"\"\"|{QUOTED}""", re.DOTALL
)
_MIXED = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[^(\[\s]{6,}")
_LITERAL = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_ITEM = re.compile(rf"""(?:\s|#[^\n]*\n)*((?:{_LITERAL}|\([^()\n]*\)|[^,()"'#\n])+)\s*(,?)""")
_OPTION = re.compile(r"""\(\s*((?:["']--?\w[\w.-]*["'],?\s*)+)""")
_DEFAULT = re.compile(rf"""(?:{_LITERAL}|\([^()]*\)|[^()"']){{0,300}}?\bdefault *= *""")
_UNPACKED = re.compile(r"[ \t]*\(?([\w.]+(?:, *[\w.]+)+)\)? *= *[(\[]?")
_ASSIGNED = re.compile(r"""(?<![\w.])([\w.]+)["'\]]*(?: *: *\w[\w.\[\]| ]{0,40}?)? *=(?!=) *(?:\\\r?\n)?""")
_FALLBACK = re.compile(
    rf"""[\w.]*get(?:env)?\( *{_LITERAL}, *(?:default *= *)?(?={_LITERAL})"""
    rf"""|[^\n#,]{{1,200}}? (?:or|else) +(?={_LITERAL})|(?:[\w.]+ *= *)*(?:SecretStr)?\(?\s*(?={_LITERAL})|"""
)
_JOINED_LITERALS = re.compile(rf"{_LITERAL}(?:(?: *\+ *| *|\s*\\\s*|\r?\n {{4,}}){_LITERAL}(?! *[:\"']))*")
_VARIABLE = re.compile(r"([A-Za-z_]\w*) *(?:[,)#\r\n]|$)")
_DEFINITION = re.compile(r"def (\w+)\(([^()]*)\)")
# The parameters of well-known calls, up to the last secret one, and how the names of those calls end.
_SIGNATURES = {
    "host user password": "sql.Connect sql.Connection FTP FTP_TLS",
    "user password": "racle.connect oracledb.connect .login Auth BasicCredentials yagmail.SMTP zmail.server",
    "host port user password": "ssh.connect client.connect Redis",
    "access_key secret_key": "ObsClient set_auth AcsClient Credential",
    "endpoint access_key secret_key": "Minio AipOcr AipNlp AipSpeech",
    "api_key": "comet_ml.Experiment",
}
_NAME_AS_ARGUMENT = re.compile(r"""(?:DEFINE_string\(|setattr\([\w.]+,)\s*["'](\w+)["'],\s*""")
_ONLY_A_TOKEN = re.compile(
    r"""login\(\s*(?:["']([\w-]{16,})["']\s*\)|(?:[^()]*, *)?key *= *["']([\w-]{6,})["'])"""
)


def spans_in_python(text: str) -> Iterator[Span]:
    """Find the secrets in Python source. The spans may overlap."""
    # Without a telling name it may be prose or data, as in "password: the user's" or `token == "if"`.
    named = (
        span
        for span, is_certain in named_spans(text, is_code=True)
        if is_certain or _MIXED.fullmatch(text, *span)
    )
    starts = ((name, start) for name, start in _names_with_value_starts(text) if names_a_key(name))
    bound = (span for name, start in starts for span in _secret_literal_spans(text, name, start))
    tokens = (found.span(found.lastindex or 0) for found in _ONLY_A_TOKEN.finditer(text))
    spans = in_literals(text, [*unnamed_spans(text), *named, *bound, *tokens])
    return (span for span in spans if not is_placeholder(text, span))


def in_literals(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Keep the spans that lie within one string or comment."""
    spans = list(spans)
    literals = [each.span() for each in _STRING_OR_COMMENT.finditer(text)] if spans else []
    for start, end in spans if literals else ():
        first, last = literals[bisect.bisect(literals, (start, len(text))) - 1]
        if first < start and end <= last - (text[first] != "#"):
            yield start, end


def options_in(text: str) -> Iterator[tuple[list[str], int]]:
    """Find the spellings of each option of argparse or click, as `-p` and `--password`, and their end."""
    return ((re.findall(r"-[\w.-]+", found[1]), found.end()) for found in _OPTION.finditer(text))


def _names_with_value_starts(text: str) -> Iterator[tuple[str, int]]:
    """Find names with the start of their value, where more than a sign stands between the two."""
    for flags, end in options_in(text):
        if may_name_a_secret(" ".join(flags)) and (default := _DEFAULT.match(text, end)):
            yield from ((flag, default.end()) for flag in flags)
    yield from ((found[1], found.end()) for found in _NAME_AS_ARGUMENT.finditer(text))
    for start, end in hinted_lines(text):
        if unpacked := _UNPACKED.match(text, start):
            yield from zip(unpacked[1].split(","), _item_starts(text, unpacked.end()))
        for found in _ASSIGNED.finditer(text, start, end + 1):
            if names_a_key(found[1]) and (fallback := _FALLBACK.match(text, found.end())):
                yield found[1], fallback.end()
    for callee, parameters in _functions_taking_secrets(text):
        for call in re.finditer(re.escape(f"{callee}("), text) if f"{callee}(" in text else ():
            yield from zip(parameters, _item_starts(text, call.end()))


def _functions_taking_secrets(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the functions that take a secret by position: well-known ones, and the file's own."""
    for signature, callees in _SIGNATURES.items():
        yield from ((callee, signature.split()) for callee in callees.split())
    if "pymysql" in text or "MySQLdb" in text:  # Under whatever name it was imported.
        yield "connect", ["host", "user", "password"]
    for found in _DEFINITION.finditer(text):
        parameters = re.findall(r"(?:^|,)\s*(?!self\b|cls\b)(\w+)", found[2])
        if any(may_name_a_secret(each) and names_a_key(each) for each in parameters):
            yield found[1], parameters


def _item_starts(text: str, position: int) -> Iterator[int]:
    """Find where each item of a tuple, or each argument of a call, starts."""
    end = position + _MAX_ARGUMENTS_LENGTH
    while item := _ITEM.match(text, position, end):
        yield item.start(1)
        position = item.end() if item[2] else end


def _secret_literal_spans(text: str, name: str, start: int) -> Iterator[Span]:
    """Find the literals that a secret name is given at `start`, directly or through one variable."""
    starts = [start]
    if variable := _VARIABLE.match(text, start):
        assignments = re.finditer(rf"(?m)^[ \t]*{variable[1]} *= *", text)
        starts = [found.end() for found in itertools.islice(assignments, _MAX_ASSIGNMENTS)]
    for literals in filter(None, (_JOINED_LITERALS.match(text, each) for each in starts)):
        for literal in re.compile(_LITERAL).finditer(text, *literals.span()):
            if is_secret(name, literal[0][1:-1]):
                yield literal.start() + 1, literal.end() - 1
