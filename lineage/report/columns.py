"""The runs' fields as the page's columns, with each distinct value stored once."""

from __future__ import annotations

import itertools
import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from lineage.query.compare.comparable import is_output
from lineage.query.compare.inputs import INPUT_COLUMNS
from lineage.query.compare.seeds import is_seed, tells_apart
from lineage.query.table.display import moment
from lineage.query.table.fields import Field, Group, Shown, field_of, is_setting, only_repeats
from lineage.query.table.index.table import PARENT_COLUMNS
from lineage.query.table.metrics import Columns, lower_is_better
from lineage.run import Run
from lineage.values import as_text, json_safe

_LARGEST_EXACT_INTEGER = 2**53
_OUTPUT_WORD = re.compile(
    "out|save|log|summary|result|export|(ckpt|checkpoint)s?_?(dir|folder)", re.IGNORECASE
)
# The index works these out from other fields or other runs. `diff` goes by what a run itself recorded.
WORKED_OUT = ("max_learning_rate", *PARENT_COLUMNS, "tags")


def identity(value: Any) -> Hashable:
    """Returns a key that is equal, also in its `repr`, for the values that `lineage diff` calls the same."""
    kind = type(value)
    if kind is list:
        return "list", *map(identity, value)
    if kind is dict:
        return "dict", *((key, identity(value[key])) for key in sorted(value))
    if kind is bool or value != value:
        return (str(value),)
    plain: Hashable = int(value) if kind is float and value.is_integer() else value
    return plain


def for_page(value: Any) -> Any:
    """Returns the value in one of the forms that page/values.js describes."""
    kind = type(value)
    if kind is int and abs(value) > _LARGEST_EXACT_INTEGER:
        return _number_as_text(value)
    return json_safe(value, _number_as_text) if kind in (str, bool, int, float) else as_text(value)


def _number_as_text(number: float) -> list[str]:
    """Wraps the text of a number that JavaScript cannot read from JSON: NaN, infinite, or too long."""
    return [json.dumps(number)]


def time_text(seconds: Any) -> Any:
    """Returns a time in UTC, because the page is read in other places than it was written."""
    when = moment(seconds)
    return f"{when.isoformat(' ', 'seconds')[:19]} UTC" if when else json_safe(seconds, _number_as_text)


def pack_columns(columns: Columns, base: str) -> list[dict[str, Any]]:
    """Returns each column as the page reads it. The runs' names are relative to `base`."""
    labels = _short_labels(list(columns))
    return [_pack_column(name, labels[name], columns, base) for name in columns]


def _pack_column(name: str, label: str, columns: Columns, base: str) -> dict[str, Any]:
    field = field_of(name)
    distinct, codes = _dictionary_encode(columns[name])
    repeats = field.repeats in columns and only_repeats(name, columns.__getitem__)
    return {
        "name": name,
        "label": label,
        "field": field.name,
        "group": field.group.value,
        "shown": field.shown.name.lower(),
        "isSetting": is_setting(name),
        "isSeed": is_seed(name),
        "leads": field.leads,
        "inOverviews": field.in_overviews and not repeats,
        "repeats": repeats,
        "values": _values_for_page(field, distinct),
        "codes": codes if codes.count(codes[0]) < len(codes) else codes[0],
        "isOutput": _is_output_column(name, columns, base),
        **diff_traits(name),
    }


def diff_traits(column: str) -> dict[str, Any]:
    """Returns what page/differences.js needs of a column, to leave out what `diff` leaves out."""
    family, _, curve = column.partition(".")
    traits: dict[str, Any] = {"isCompared": column not in (*WORKED_OUT, *INPUT_COLUMNS)}
    if family in ("max", "min", "max_epoch", "min_epoch"):
        end, is_loss = family.removesuffix("_epoch"), curve.partition(".")[0] == "loss"
        traits["extreme"] = {
            "column": f"{end}.{curve}",
            "last": curve.replace("loss.", "losses.", 1) if is_loss else f"metrics.{curve}",
            "isWorst": lower_is_better(curve) not in (None, end == "min"),
        }
    return traits


def _is_output_column(name: str, columns: Columns, base: str) -> bool:
    """Returns whether a user's column only says where runs wrote or what they are called."""
    if field_of(name).group is not Group.USER or is_seed(name):
        return False
    known = ((value, run) for value, run in zip(columns[name], columns["run"]) if value is not None)
    sample = list(itertools.islice(known, 20))
    paths = {value for value, _ in sample if isinstance(value, str) and "/" in value}
    key = name.rpartition(".")[2]
    return (
        not tells_apart(name)
        or (len(paths) == len(sample) and bool(_OUTPUT_WORD.search(key)))
        or all(is_output(value, key, Run(folder=f"{base}/{run}")) for value, run in sample)
    )


def _dictionary_encode(values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Returns the distinct values, and each run's code: its value's place from 1, or 0 for None."""
    kinds = set(map(type, values)) - {type(None)}
    are_floats_without_nan = kinds == {float} and all(value == value for value in values)
    keys = (
        values if kinds in ({str}, {int}, {bool}) or are_floats_without_nan else list(map(identity, values))
    )
    distinct = dict(zip(keys, values))
    distinct.pop(None, None)
    codes = dict(zip([None, *distinct], itertools.count()))
    return list(distinct.values()), list(map(codes.__getitem__, keys))


def _short_labels(names: list[str]) -> dict[str, str]:
    """Returns `accuracy` for `metrics.accuracy`, unless another column would then look the same."""
    short = {name: name.partition(".")[2] if field_of(name).bare else "" for name in names}
    uses = Counter([*short.values(), *names])
    return {name: label if label.strip() and uses[label] == 1 else name for name, label in short.items()}


def _values_for_page(field: Field, values: list[Any]) -> list[Any]:
    if field.time:
        return list(map(time_text, values))
    if field.shown is Shown.DURATION:
        values = [round(each, 3) if isinstance(each, float) else each for each in values]
    return list(map(for_page, values))
