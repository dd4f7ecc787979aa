"""What may be published of a run: the allow-list of the model card, OpenLineage events and the ML-BOM."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from lineage.errors import LineageError
from lineage.exporting.choices import is_known_choice
from lineage.exporting.contents import params_in
from lineage.query.table.fields import Group, field_of, in_field_order, only_repeats
from lineage.query.table.rows import row_of
from lineage.redaction import redact, redact_run, secrets_of
from lineage.redaction.tables import possible_tables
from lineage.run import Run
from lineage.values import as_text, flatten, listed

LEFT_OUT = "…"
_HOST = "<host>"
_MAX_NAMED = 30
_MAX_LIST_ITEMS = 4
_PATH = re.compile(
    r"(?<![\w.~/\\…*)-])(?:[A-Za-z][\w+]{0,15}://?|[\w.-]{1,64}@[\w.-]{1,255}:|~\w{0,32}/|[A-Za-z]:\\|\\\\"
    r"""|(?:\.\.[/\\])+|/(?=[^\s/<>]+/))[^\s"',;<>)\]}]{1,4096}"""
)
# What stands before the first name that is worth showing: a URL's host, a drive, a share or a home folder.
_PRIVATE_START = re.compile(
    r"^(?:[\w+]+://?[^/]*|[\w.-]+@[\w.-]+:|~\w*|//[^/]+)?(?:.*/(?:home\w*|Users)/[^/]+)?"
)
_ADDRESS = re.compile(
    r"(?<![\w.])(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?![\w.])|[\w.-]{1,64}@[\w-]{1,63}(?:\.[A-Za-z][\w-]{0,62})+)"
)
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_SERIAL_NUMBER = re.compile(r"\+?[0-9]{9,}(?<!000)")  # As of a telephone, or an identity card.
_WHO_OR_WHERE = re.compile(
    r"(?i)((^|[\W_])(user|author|owner|operator|login|account|e?mail|sender|receiver|phone|mobile|patient|person"
    r"|subject|student|employee|customer|client|entity|team|org|company|project|workspace|bucket|database|db"
    r"|host|addr|address|endpoint|server|ip|dir|folder|path|root|url"
    r"|tel|pin|card|people)s?_?(name|id|number)?s?|^(user\.)?(names?|who))$"
)
_FLAG = re.compile(r"--[A-Za-z][\w.-]{0,63}|-[A-Za-z]{1,3}|--")
_ASSIGNMENT = re.compile(r"([-+~]{0,2}[A-Za-z][\w./-]{0,63})=(.*)", re.DOTALL)
_PROGRAM = re.compile(r"(.*[/\\])?(python[0-9.]*|[\w.-]+\.(py|sh))")
_RELATIVE_PATH = re.compile(r"(\w[\w-]*/)*\w[\w.-]*")


class Publisher:
    """Lets through the training's fields, and of the user's values only numbers, booleans and known choices.

    `include` names further values. The `secrets`, and those of any of the runs, are hidden in all.
    """

    def __init__(
        self, runs: Collection[Run], include: Collection[str] = (), secrets: Iterable[str] = ()
    ) -> None:
        self._secrets = frozenset(secrets).union(*map(secrets_of, runs))
        hosts = {host for run in runs for host in (run.host, *(each.host for each in run.attempts)) if host}
        # The first part of a host that is called by its address, such as 10, is only a number.
        parts = {name for host in hosts for name in (host, host.partition(".")[0]) if not name.isdigit()}
        choices = "|".join(map(re.escape, sorted(filter(None, parts), key=len, reverse=True))) or "(?!)"
        self._hosts = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])", re.IGNORECASE)
        self._include, self._used = {_bare_param_name(name): name for name in include}, set[str]()
        self.left_out: dict[str, None] = {}

    def text(self, text: str) -> str:
        """Return a name, such as a metric's or a network's, without secrets, hosts and folders."""
        text = _PATH.sub(lambda found: f"{LEFT_OUT}/{_last_name(found[0])}", redact(text, self._secrets))
        return self._hosts.sub(_HOST, _ADDRESS.sub(_HOST, text))

    def file_name(self, path: str) -> str:
        """Return the last name of a path or URL."""
        return self.text(_last_name(path) or LEFT_OUT)

    def params(self, run: Run) -> dict[str, Any]:
        """Return the hyperparameters that may be published, by their column names."""
        row, params = row_of(redact_run(run, self._secrets)), {}
        tables = tuple(f"user.{name}." for name in possible_tables(run.user))
        for name in in_field_order(params_in(row)):
            field, value = field_of(name), row[name]
            is_digest = field.group is Group.PIPELINE and name.endswith(".digest")  # It stands with the data.
            if field.minor or is_digest or only_repeats(name, lambda column: [row.get(column)]):
                continue
            if field.group in (Group.HYPERPARAMETERS, Group.PIPELINE) and name == field.name:
                params[name] = self.text(value) if isinstance(value, str) else value
            elif table := next((each for each in tables if name.startswith(each)), None):
                if self._is_included(name):
                    params[self.text(name)] = value
                else:
                    self.left_out[table[:-1]] = None
            elif field.group in (Group.HYPERPARAMETERS, Group.PIPELINE, Group.USER):
                items = value if field.group is not Group.USER and _is_librarys_list(name, value) else [value]
                if self._allows(name, items):
                    params[self.text(name)] = value
        return params

    def metrics(self, run: Run) -> dict[str, Any]:
        """Return the metrics that may be published, by their own names. Text may hold a model's outputs."""
        return {
            name: value
            for name, value in flatten(redact(dict(run.metrics), self._secrets)).items()
            if type(value) in (int, float) or self._allows(f"metrics.{name}", [value])
        }

    def command(self, run: Run, words: Sequence[str] | None = None) -> list[str]:
        """Return the run's command, or `words`, with `…` for each value that is left out."""
        if words is None:
            words = run.code.launcher or run.code.command if run.code else ()
        shown = {as_text(value) for name, value in self.params(run).items() if name.startswith("user.")}
        private = {as_text(value) for value in flatten(run.user).values() if isinstance(value, str)} - shown
        return list(self._public_words(redact(list(words), self._secrets), shown, private))

    def _public_words(self, words: Sequence[str], shown: set[str], private: set[str]) -> Iterator[str]:
        def value(name: str, text: str) -> str:
            # Behind one letter, or by position, a password looks like any choice.
            is_named = len(name.lstrip("-")) > 1 or name == "-m"
            is_plain = (is_named and text not in private) or (
                _NUMBER.fullmatch(text) and not text[5:].isdigit()
            )
            is_public = text in shown or self._allows(
                name or f"argument{place}", [text if is_plain else None]
            )
            return text if is_public else LEFT_OUT

        flag = ""
        for place, word in enumerate(words):
            if assigned := _ASSIGNMENT.fullmatch(word):
                yield f"{assigned[1]}={value(assigned[1], assigned[2])}"
            elif _FLAG.fullmatch(word):
                yield word
            elif not place or _PROGRAM.fullmatch(word):
                yield self.text(word) if _RELATIVE_PATH.fullmatch(word) else self.file_name(word)
            elif re.match("-[A-Za-z]", word):
                yield word[:2] + value(word[:2], word[2:])
            else:
                yield value(flag, word)
            flag = word if _FLAG.fullmatch(word) else ""

    def _allows(self, name: str, items: list[Any]) -> bool:
        """Tell whether a named value may be published, and list it as left out if not."""
        is_plain = not _WHO_OR_WHERE.search(name) and all(self._is_plain(name, each) for each in items)
        if self._is_included(name) or is_plain:
            return True
        self.left_out[name] = None
        return False

    def _is_included(self, name: str) -> bool:
        """Tell whether `include` names this value or a table above it, and mark that name as used."""
        included = [each for each in self._include if f"{_bare_param_name(name)}.".startswith(f"{each}.")]
        self._used.update(included)
        return bool(included)

    def _is_plain(self, name: str, value: Any) -> bool:
        """Tell whether a value is a number, a boolean or a known choice, and so unlikely to be private."""
        if _SERIAL_NUMBER.fullmatch(str(value)):
            return False
        if not isinstance(value, str):
            return isinstance(value, (int, float))
        is_choice = is_known_choice(name, value) and self.text(value) == value
        return bool(is_choice or _NUMBER.fullmatch(value))

    def finish(self) -> None:
        """Log what was left out. Raise `LineageError` if a name to include was never met."""
        if unknown := [name for bare, name in self._include.items() if bare not in self._used]:
            choices = ", ".join(self.left_out) or "nothing"
            raise LineageError(f"there is no value called {unknown[0]} to include; left out are: {choices}")
        names = list({_bare_param_name(name): name for name in reversed(self.left_out)}.values())[::-1]
        if names:
            message = "left out, since they may be private: %s; add one with --include NAME"
            logging.getLogger("lineage").warning(message, listed(names, _MAX_NAMED))


def _is_librarys_list(name: str, value: Any) -> bool:
    """Tell an optimizer's `betas`, an image's mean or a stage's columns from what a transform may hold."""
    if not isinstance(value, list) or len(value) > _MAX_LIST_ITEMS:
        return False
    return "column" in name or not any(isinstance(each, str) for each in value)


def _bare_param_name(name: str) -> str:
    """`user.data_dir`, `data_dir` and `--data-dir` are one name."""
    return name.removeprefix("user.").lstrip("-+~").replace("-", "_")


def _last_name(path: str) -> str:
    """Return the last part of a path or URL, or nothing if that is a host or a user's home."""
    plain = path.replace("\\", "/")
    plain = plain.partition("?")[0] if "://" in plain else plain
    return _PRIVATE_START.sub("", plain).rstrip("/").rpartition("/")[2]
