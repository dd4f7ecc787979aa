"""Telling data from hyperparameters: a long list, a table or a look-up table is kept only as a digest."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

_MAX_LIST_ITEMS = 32
_MAX_UNIFORM_ENTRIES = 7
_MAX_CONFIG_ENTRIES = 200
_MOST = 0.75
_MIN_ROWS = 3
_ENOUGH_PROOFS = 4
_TABLE_NAME = re.compile(
    r"(?i)(^|_)(vocab(ulary)?|lookup|lut|(label|class|name|id)_?(map(ping)?|dict)|stoi|itos"
    r"|[a-z]+(2|_to_)(ids?|idx|index|labels?|names?|words?|class|tokens?))$"
)
_HYPERPARAMETER_WORD = re.compile(
    r"(?i)(^|[\W_])(lr|rate|size|dim|num|n|epochs?|steps?|batch|seed|momentum|decay|dropout|layers?|depth"
    r"|width|weight|scale|ratio|prob|alpha|betas?|gamma|eps|loss|optimizer|type|mode|path|dir|use|enable"
    r"|max|min|train|val|test)($|[\W_0-9])"
)
_TRAINING_WORD = re.compile(
    r"(?i)(^|[\W_])(lr|learning_rate|epochs?|batch_?size|seed|momentum|decay|dropout|layers|depth|dim|hidden"
    r"|optimizer|loss|num_[a-z]+|[a-z]+_dir)($|[\W_])"
)


def without_data(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return plain hyperparameters with a description in the place of each piece of data, at any depth."""
    return {name: _replace_data_by_digest(name, value) for name, value in params.items()}


def possible_tables(params: Mapping[str, Any]) -> Iterator[str]:
    """Yield the dotted names of the dicts that are too small to tell. Their keys may be people's names."""
    for name, value in params.items():
        if isinstance(value, dict):
            if len(value) > 1 and _are_alike(list(value.values())) and not _has_hyperparameter_names(value):
                yield name
            else:
                yield from (f"{name}.{each}" for each in possible_tables(value))


def is_literal_table(value: Collection[Any]) -> bool:
    """Judge a dict or list that was only found among a script's globals, and that nothing calls a config."""
    if isinstance(value, dict):
        return bool(value) and not _has_hyperparameter_names(value)
    return isinstance(value, list) and len(value) > _MAX_UNIFORM_ENTRIES and isinstance(value[0], str)


def are_config_keys(keys: Sequence[str], list_items: int) -> bool:
    """Tell a config file from a small dataset, by all its keys and the number of its list items.

    Rows repeat their keys, and may well have a `weight` or a `size`, so one key must be a training's alone.
    """
    counts = Counter(keys)
    own = [key for key in counts if _HYPERPARAMETER_WORD.search(key)]
    proofs = sum(bool(_TRAINING_WORD.search(key)) for key, count in counts.items() if count < _MIN_ROWS)
    rows = sum(count for key, count in counts.items() if count >= _MIN_ROWS and key not in own)
    entries = len(keys) + list_items
    return proofs >= _ENOUGH_PROOFS or (proofs > 0 and len(own) > 0.1 * entries and rows < entries / 3)


def _has_hyperparameter_names(names: Collection[str]) -> bool:
    """Tell the keys of a config from those of a look-up table, of which a few may be such words by chance."""
    is_long = len(names) > _MAX_UNIFORM_ENTRIES  # Then `train_01` is a row's id, and not like `beta1`.
    words = (name for name in names if not (is_long and name[-1:].isdigit()))
    count = sum(_HYPERPARAMETER_WORD.search(name) is not None for name in words)
    return count > 0.1 * len(names)


def describe_data(value: Collection[Any]) -> str:
    """Return the size of a list or dict, and a digest by which two runs can be compared."""
    digest = hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:12]
    return f"<{'table' if isinstance(value, dict) else 'list'} of {len(value)} items, sha256:{digest}>"


def _replace_data_by_digest(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return describe_data(value) if _is_lookup_table(name, value) else without_data(value)
    if isinstance(value, list):
        is_data = len(value) > _MAX_LIST_ITEMS or _are_rows(value) or (value and _TABLE_NAME.search(name))
        return describe_data(value) if is_data else [_replace_data_by_digest("", each) for each in value]
    return value


def _is_lookup_table(name: str, entries: dict[str, Any]) -> bool:
    values = list(entries.values())
    if not values or _has_hyperparameter_names(entries):
        return False
    columns = [each for each in values if isinstance(each, list) and len(each) > _MAX_UNIFORM_ENTRIES]
    is_long = len(values) > _MAX_UNIFORM_ENTRIES or len(columns) == len(values) > 1
    return len(values) > _MAX_CONFIG_ENTRIES or (
        bool(is_long or _TABLE_NAME.search(name)) and _are_alike(values)
    )


def _are_rows(items: list[Any]) -> bool:
    """Tell rows of data from transforms or layers, which differ in form or have hyperparameters' names."""
    if len(items) <= _MAX_UNIFORM_ENTRIES or not _are_alike(items):
        return False
    rows = [each for each in items if isinstance(each, (dict, list))]
    return len(rows) > len(items) / 2 and not _has_hyperparameter_names(_keys_of_most_rows(rows))


def _are_alike(values: list[Any]) -> bool:
    """Tell whether most are of one type and, as dicts, share a key. Real tables have gaps and odd rows."""
    present = [each for each in values if each is not None]
    kinds = Counter(float if type(each) is int else type(each) for each in present)
    most = [kind for kind, count in kinds.items() if count >= _MOST * len(present)]
    return bool(most) and (most != [dict] or bool(_keys_of_most_rows(present)))


def _keys_of_most_rows(rows: list[Any]) -> list[str]:
    keys = Counter(key for row in rows if isinstance(row, dict) for key in row)
    return [key for key, count in keys.items() if count >= _MOST * len(rows)]
