"""Applying the scanner to a whole run, as it is stored and again as it is exported."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lineage.redaction.arguments import MIN_ARGUMENT_LENGTH, values_of_flag
from lineage.redaction.hiding import HIDDEN, hide, redact, remember_secrets, secrets_in
from lineage.redaction.known import known_secrets, known_spans, spellings
from lineage.redaction.tables import without_data
from lineage.values import flatten

if TYPE_CHECKING:  # Every step's Python loads this package, and making the dataclasses is slow.
    from lineage.run import Run

_INTERPRETERS_FLAGS = "cmu"
# The fields of a run and of its parts, by how they are searched. No other field holds a user's text.
_PARTS = (
    *("training", "evaluations", "attempts", "code", "environment", "failures", "failure", "inputs"),
    *("artifacts", "checkpoints", "parent", "dataset", "sources", "pipeline", "children", "operations"),
    "sampler",
)
_TEXTS = (
    *("user", "metrics", "params", "optimizer_settings", "variables", "command", "launcher", "remote", "url"),
    *("message", "note", "tags", "warnings", "unseen"),
)
_PATHS = ("path", "model_path", "checkpoint", "resumed_from")
_MAX_CLEAN_PARTS = 4096
_clean_parts: dict[int, object] = {}
"""Those that hold no secret of their own, by their ids. Holding each keeps its id from being used again."""


def redact_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return plain hyperparameters without their data and their secrets, and remember those secrets."""
    params = without_data(params)
    remember_secrets(params)
    return dict(redact(params))


def redact_run(run: Run, known: Collection[str] = ()) -> Run:
    """Return a run without secrets, and without data among its hyperparameters.

    A secret of one part of the run, one that this process remembers, and a `known` one are hidden in all
    parts. Its name, folder, id and digests stay as they are. The same is done to its earlier trainings.
    """
    if run.earlier:
        run = dataclasses.replace(run, earlier=tuple(redact_run(each, known) for each in run.earlier))
    redacted: Run = _redact_part(run, secrets_of(run).union(known, known_secrets()))
    return redacted


def secrets_of(run: Run) -> frozenset[str]:
    """Return the secrets that a run's record holds, to be hidden in its console or its source files too."""
    codes = [run.code, *(each.code for each in run.attempts), *(each.code for each in run.evaluations)]
    commands = [list(words) for code in codes if code for words in (code.command, code.launcher)]
    variables = dict(run.environment.variables) if run.environment else {}
    found = set(secrets_in([dict(run.user), variables, *commands, *(each.message for each in run.failures)]))
    arguments = _secret_short_flag_values(commands, run.user)
    return frozenset(found.union(*(spellings(each, MIN_ARGUMENT_LENGTH) for each in arguments)))


def _secret_short_flag_values(commands: list[list[str]], params: Mapping[str, Any]) -> Iterator[str]:
    """Find `-p VALUE` where `password` is hidden among the hyperparameters, and none has that value."""
    flat = flatten(params)
    hidden = " ".join(name for name, each in flat.items() if each == HIDDEN).lower()
    for letter in set(re.findall(r"(?<![a-z])[a-z]", hidden)) - set(_INTERPRETERS_FLAGS):
        values = (each for words in commands for each in values_of_flag(f"-{letter}", words))
        yield from (value for value in values if value not in map(str, flat.values()))


@functools.cache
def _fields_that_may_hold_secrets(kind: type) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if each.name in (*_PARTS, *_TEXTS, *_PATHS)]


def _redact_part(part: Any, known: Collection[str]) -> Any:
    """Redact one of a run's dataclasses. A clean one is returned itself, since runs share their parts."""
    if isinstance(part, tuple):
        items = tuple(_redact_part(each, known) for each in part)
        return part if all(new is old for new, old in zip(items, part)) else items
    is_shared = type(part).__name__ in ("Code", "Environment", "Stage") and not known
    if is_shared and id(part) in _clean_parts:
        return part
    changes = {}
    for name in _fields_that_may_hold_secrets(type(part)):  # type: ignore[arg-type]
        if old := getattr(part, name):
            new = _redact_part(old, known) if name in _PARTS else _redact_field(name, old, known)
            if new is not old and (name in _PARTS or new != old):
                changes[name] = new
    if is_shared and not changes:
        if len(_clean_parts) >= _MAX_CLEAN_PARTS:
            _clean_parts.clear()
        _clean_parts[id(part)] = part
    return dataclasses.replace(part, **changes) if changes else part


def _redact_field(name: str, value: Any, known: Collection[str]) -> Any:
    if name in _PATHS and "://" not in value:  # A folder's random name is no key, and files are found by it.
        return hide(value, known_spans(value, known)) if known else value
    if name in ("user", "params"):  # A transform in the pipeline may hold a look-up table too.
        return redact(without_data(value), known)
    if isinstance(value, tuple):
        return tuple(redact(list(value), known))
    return redact(dict(value) if isinstance(value, Mapping) else value, known)
