"""Secrets on a command line under a flag that does not say so, as `-p` does not for `--password`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from lineage.redaction.known import remember, spellings
from lineage.redaction.names import is_secret, may_name_a_secret

MIN_ARGUMENT_LENGTH = 4


def remember_arguments(options: Collection[Sequence[str]], words: Sequence[str]) -> None:
    """Remember what a command gives to secret options. Each option is the list of its spellings."""
    for flags in options:
        for flag in flags if may_name_a_secret(" ".join(flags)) else ():
            # Another parser of the project may use the same letter for something else.
            meanings = [each for each in options if flag in each]
            for value in values_of_flag(flag, words):
                if all(any(is_secret(name, value) for name in each) for each in meanings):
                    remember(spellings(value, MIN_ARGUMENT_LENGTH))


def remember_option(names: Sequence[str], value: object) -> None:
    """Remember an option's value if any of its names is a secret's."""
    if isinstance(value, (str, int)) and any(is_secret(name, value) for name in names):
        remember(spellings(str(value), MIN_ARGUMENT_LENGTH))


def values_of_flag(flag: str, words: Sequence[str]) -> Iterator[str]:
    """Yield a flag's values, given as `-p VALUE`, `-p=VALUE` or `-pVALUE`."""
    for word, following in zip(words, [*words[1:], ""]):
        if word == flag and not following.startswith("-"):
            yield following
        elif word.startswith(f"{flag}=") or (len(flag) == 2 and word.startswith(flag)):
            yield word[len(flag) :].removeprefix("=")
