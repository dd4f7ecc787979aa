"""Reading metrics from the lines that a script prints, and suggesting a pattern for them."""

from __future__ import annotations

import re

_NUMBER = re.compile(
    r"(?:(?<![\w.)\]-])[-+])?"  # The hyphen in `epoch-3` is no sign.
    r"(?:(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)(?:\.\d+)?|(?:\d+(?:\.\d+)?|(?<!\w)\.\d+)(?:\.?e[-+]?\d+)?)",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r"\b(nan|inf)\b", re.IGNORECASE)
_LABEL = re.compile(
    r"((?:\b(?:test|val|valid|validation|eval)[ _])?"
    r"(?<![a-z])(accuracy|acc|top[-_]?[15]|f1|auc|m?iou|map|dice|psnr|ssim|bleu|rouge|wer|cer|mae|r?mse"
    r"|perplexity|ppl|reward|score|precision|recall|准确率)(?![a-z]))"
    r"([^:=：,']{0,40}'?\s*[:=：]| is| )\s*-?(?:\d|nan\b|inf\b)",
    re.IGNORECASE,
)
_OTHER_NUMBER = re.compile(r"epoch|step|iter|batch|episode|seen|best|max|min", re.IGNORECASE)
_PROGRESS_BAR = re.compile(r"%\||\d ?(it/s|s/it)\b|\[[=>. #-]{10,}\]")


def metric_in(line: str, pattern: re.Pattern[str]) -> float | None:
    """Returns the number at the first group of the pattern's last match in the line.

    It is the whole number, though the group may hold only a part, as `[0-9.]+` does of `3.2e-05` or `-1`.
    `nan` and `inf` match wherever digits would.
    """
    digits = _NOT_FINITE.sub("000", line)
    matches = [*pattern.finditer(line), *(pattern.finditer(digits) if digits != line else ())]
    for match in sorted(matches, key=lambda each: each.start(), reverse=True):
        group = next((index for index, text in enumerate(match.groups(), 1) if text), None)
        if group and (value := _whole_number_at(line, digits, match, group)) is not None:
            return value
    return None


def _whole_number_at(line: str, digits: str, match: re.Match[str], group: int) -> float | None:
    start, end = match.span(group)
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
