import re

import numpy as np
import pandas as pd
import pytest

from lineage.redaction import redact_params
from lineage.values import plain_mapping

NAMES = [f"person{number}" for number in range(64)]


class Rows:
    def __len__(self):
        return len(NAMES)

    def __repr__(self):
        return repr(NAMES)


def recorded(values):
    return redact_params(plain_mapping(values, "values", paths=True))


DATA = {
    "array of text": np.array(NAMES[:2]),
    "array of objects": np.array(NAMES[:2], object),
    "structured array": np.array([("person1", 3)], "U8,i4"),
    "array of numbers": np.arange(9),
    "data frame": pd.DataFrame({"who": NAMES[:2]}),
    "series": pd.Series([34], index=NAMES[:1]),
    "container": Rows(),
    "long list": NAMES,
    "set": set(NAMES),
    "look-up table": dict.fromkeys(NAMES[:8], 1),
    "look-up table by number": dict(enumerate(NAMES[:8])),
    "look-up table with a gap": dict.fromkeys(NAMES[:8], 1) | {"person": None},
    "look-up table by id": {f"train_{number}": name for number, name in enumerate(NAMES[:8])},
    "records with an odd one": {name: {"age": 34} for name in NAMES[:8]} | {"person": {"age": 3, "a": 1}},
    "rows with an odd one": [*({"who": name} for name in NAMES[:8]), {"who": "", "note": ""}, None],
    "rows": [{"who": name, "age": 34} for name in NAMES[:8]],
    "pairs": [(name, 34) for name in NAMES[:8]],
    "columns": {"who": NAMES[:8], "age": [34] * 8},
    "records by name": {name: {"age": 34} for name in NAMES[:8]},
}


@pytest.mark.parametrize("kind", DATA)
def test_data_is_only_described_at_any_depth(kind):
    found = recorded({"a": DATA[kind], "config": {"lr": 0.1, "b": [DATA[kind]]}})
    assert re.fullmatch(r"<.{4,90}>", found["a"])
    assert found["config"] == {"lr": 0.1, "b": [found["a"]]}
    assert "person" not in found["a"]


def test_a_file_of_arrays_is_not_read(tmp_path):
    np.savez(tmp_path / "people.npz", age=[34])
    with np.load(tmp_path / "people.npz") as table:
        assert recorded({"table": table}) == {"table": "<NpzFile>"}


def test_a_small_table_is_known_by_its_name():
    found = recorded({"id2label": {0: "person0"}, "word_to_idx": {"person0": 0}, "vocab": NAMES[:2]})
    assert "person" not in str(found)


@pytest.mark.parametrize("make", [np.array, list, lambda items: dict(enumerate(items))])
def test_other_data_has_another_description(make):
    first, same, other = (recorded({"a": make(names)}) for names in (NAMES, NAMES, NAMES[::-1]))
    assert first == same != other


def test_hyperparameters_that_are_lists_or_dicts_stay():
    values = {
        "milestones": [30, 60, 90],
        "schedule": {"10": 0.1, "20": 0.01},
        "target_modules": ["q", "k", "v", "o", "gate", "up", "down"],
        "transforms": [{f"Step{number}": {"p": 0.5}} for number in range(12)],
        "model": dict.fromkeys(
            ["depth", "width", "heads", "kernel", "stride", "groups", "pad", "hidden_size"], 4
        ),
    }
    assert recorded(values | {"mean": np.array([0.5, 0.25, 0.5])}) == values | {"mean": [0.5, 0.25, 0.5]}
