"""Telling data from hyperparameters: a long list, a table or a look-up table is kept only as a digest."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

_MAX_LIST_ITEMS = 32
_MAX_UNIFORM_ENTRIES = 7
_MAX_CONFIG_ENTRIES = 200
_TABLE_NAME = re.compile(
    r"(?i)(^|_)(vocab(ulary)?|lookup|lut|(label|class|name|id)_?(map(ping)?|dict)|stoi|itos"
    r"|[a-z]+(2|_to_)(ids?|idx|index|labels?|names?|words?|class|tokens?))$"
)
_HYPERPARAMETER_WORD = re.compile(
    r"(?i)(^|[\W_])(lr|rate|size|dim|num|n|epochs?|steps?|batch|seed|momentum|decay|dropout|layers?|depth"
    r"|width|weight|scale|ratio|prob|alpha|betas?|gamma|eps|loss|optimizer|type|mode|path|dir|use|enable"
    r"|max|min|train|val|test)($|[\W_0-9])"
)


def without_data(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return plain hyperparameters with a description in the place of each piece of data, at any depth."""
    return {name: _without_data(name, value) for name, value in params.items()}


def is_literal_table(value: Collection[Any]) -> bool:
    """Judge a dict or list that was only found among a script's globals, and that nothing calls a config."""
    if isinstance(value, dict):
        return bool(value) and not _has_hyperparameter_names(value)
    return isinstance(value, list) and len(value) > _MAX_UNIFORM_ENTRIES and isinstance(value[0], str)


def _has_hyperparameter_names(names: Collection[str]) -> bool:
    """Tell the keys of a config from those of a look-up table, of which a few may be such words by chance."""
    count = sum(_HYPERPARAMETER_WORD.search(name) is not None for name in names)
    return count > 0.1 * len(names)


def describe_data(value: Collection[Any]) -> str:
    """Return the size of a list or dict, and a digest by which two runs can be compared."""
    digest = hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:12]
    return f"<{'table' if isinstance(value, dict) else 'list'} of {len(value)} items, sha256:{digest}>"


def _without_data(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return describe_data(value) if _is_table(name, value) else without_data(value)
    if isinstance(value, list):
        is_data = len(value) > _MAX_LIST_ITEMS or _are_rows(value) or (value and _TABLE_NAME.search(name))
        return describe_data(value) if is_data else [_without_data("", each) for each in value]
    return value


def _is_table(name: str, entries: dict[str, Any]) -> bool:
    values = list(entries.values())
    if not values or _has_hyperparameter_names(entries):
        return False
    is_uniform = len(values) > _MAX_UNIFORM_ENTRIES and len({_form(each) for each in values}) == 1
    are_columns = len(values) > 1 and all(isinstance(each, list) for each in values)
    are_columns = are_columns and _are_rows([list(row) for row in zip(*values)])
    is_named = _TABLE_NAME.search(name) and len({_form(each) for each in values}) == 1
    return bool(is_uniform or are_columns or is_named or len(values) > _MAX_CONFIG_ENTRIES)


def _are_rows(items: list[Any]) -> bool:
    """A pipeline's transforms and a network's layers differ in form, or have hyperparameters' names."""
    if len(items) <= _MAX_UNIFORM_ENTRIES or len({_form(each) for each in items}) > 1:
        return False
    first = items[0]
    return isinstance(first, list) or (isinstance(first, dict) and not _has_hyperparameter_names(first))


def _form(value: Any) -> object:
    if isinstance(value, dict):
        return tuple(value)
    return "number" if type(value) in (int, float) else type(value)
