"""Reading metrics from the lines that a script prints, and suggesting a pattern for them."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

_NUMBER = re.compile(
    r"(?:(?<![\w.)\]-])[-+])?"  # The hyphen in `epoch-3` is no sign.
    r"(?:(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)(?:\.\d+)?|(?:\d+(?:\.\d+)?|(?<!\w)\.\d+)(?:\.?e[-+]?\d+)?)",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r"\b(nan|inf)\b", re.IGNORECASE)
_SIGN = re.compile(r"(?<![\w.)\]-])[-+](?=\.?\d)")
_OTHER_FORMS = r"[-+]?(?i:nan\b|inf\b|\d+(?:\.\d+)?e[-+]\d+)|[-+]?"
# An escape, a set of characters, or the start of a capturing group.
_PATTERN_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]])*\]|(\((?!\?)|\(\?P<\w+>)")
_LABEL = re.compile(
    r"((?:\b(?:test|val|valid|validation|eval)[ _])?"
    r"(?<![a-z])(accuracy|acc|top[-_]?[15]|f1|auc|m?iou|map|dice|psnr|ssim|bleu|rouge|wer|cer|mae|r?mse"
    r"|perplexity|ppl|reward|score|precision|recall|准确率)(?![a-z]))"
    r"([^:=：,']{0,40}'?\s*[:=：]| is| )\s*-?(?:\d|nan\b|inf\b)",
    re.IGNORECASE,
)
_OTHER_NUMBER = re.compile(r"epoch|step|iter|batch|episode|seen|best|max|min", re.IGNORECASE)
_PROGRESS_BAR = re.compile(r"%\||\d ?(it/s|s/it)\b|\[[=>. #-]{10,}\]")


def metrics_in(line: str, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, float]:
    """Returns the line's number for each named pattern that matches."""
    found = {name: metric_in(line, pattern) for name, pattern in patterns.items()}
    return {name: value for name, value in found.items() if value is not None}


def metric_in(line: str, pattern: re.Pattern[str]) -> float | None:
    """Returns the number at the first group of the pattern's last match in the line.

    It is the whole number, though the group may hold only a part, as `[0-9.]+` does of `3.2e-05`. Signs,
    `nan` and `inf` match wherever digits would, and `1e-05` also where a point is asked for after a label.
    """
    line = line.replace("\N{MINUS SIGN}", "-")
    digits = _NOT_FINITE.sub("000", line)
    texts = dict.fromkeys((line, digits, _SIGN.sub("0", digits)))
    matches = [each for text in texts for each in pattern.finditer(text) if _first_group(each)]
    if not (matches or _PROGRESS_BAR.search(line)):
        matches = list(filter(_follows_label, _with_other_forms(pattern).finditer(line)))
    for match in sorted(matches, key=lambda each: each.start(), reverse=True):
        if (value := _whole_number_at(line, digits, match)) is not None:
            return value
    return None


def _first_group(match: re.Match[str]) -> int:
    """Returns the number of the first group that holds text, or 0."""
    return next((index for index, text in enumerate(match.groups(), 1) if text), 0)


@functools.cache
def _with_other_forms(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """Returns a pattern whose groups also take a sign, a number with an exponent, `nan` and `inf`."""
    text = _PATTERN_PART.sub(lambda part: part[0] + _OTHER_FORMS if part[1] else part[0], pattern.pattern)
    try:
        return re.compile(text)
    except re.error:  # A group in a look-behind must have a fixed width.
        return pattern


def _follows_label(match: re.Match[str]) -> bool:
    """Returns whether the pattern needs the text right before the number, unlike `acc.*(...)`."""
    start, text = match.start(_first_group(match)), match.string
    apart = f"{text[:start]} x {text[start:]}"
    others = (each.start(_first_group(each)) for each in match.re.finditer(apart))
    return bool(_first_group(match)) and start + len(" x ") not in others


def _whole_number_at(line: str, digits: str, match: re.Match[str]) -> float | None:
    """Returns the one number that the match's group overlaps. `digits` has zeros for `nan` and `inf`."""
    start, end = match.span(_first_group(match))
    # A pattern that goes on with a comma is of a list of numbers, and not of thousands.
    searched = digits.replace(",", " ") if digits[end : match.end()].startswith(",") else digits
    numbers = [each for each in _NUMBER.finditer(searched) if each.start() < end and start < each.end()]
    if len(numbers) != 1:
        return None
    first, last = numbers[0].span()
    if line[start:first].strip() or line[last:end].strip(" \t%.,;)]}'\""):
        return None
    if "," in line[first:last] and "." not in line[first:last] and (start, end) != (first, last):
        return None  # It may be thousands, or a list.
    try:
        return float(line[first:last].replace(",", ""))
    except ValueError:
        return None


def suggestion_for(line: str) -> str | None:
    """Returns a `--metric` option for a line that looks as if it held a metric."""
    found = None if _PROGRESS_BAR.search(line) else _LABEL.search(line[:500])
    if not found or _OTHER_NUMBER.search(found[3]):
        return None
    label = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", found[1] + found[3]).replace("'", ".")
    return rf"--metric '{found[2].lower()}={label}\s*([-+.0-9]+)'"
