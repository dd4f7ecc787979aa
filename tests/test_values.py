import enum
import types
from pathlib import Path

import numpy as np
import pytest

from lineage import LineageError
from lineage.run import Source, Status
from lineage.values import flatten, json_safe, mean_of, plain, plain_mapping, shortest_float32


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.float32(0.1), 0.1),
        (np.int64(2**40), 2**40),
        (np.bool_(True), True),
        (np.array([[0.1]], np.float16), [[0.1]]),
        ((1, {2, 1}), [1, [1, 2]]),
        (types.SimpleNamespace(a=None), {"a": None}),
        ({1: "a", "1": "b"}, {"1 (int)": "a", "1": "b"}),
        (enum.Enum("Mode", "FAST").FAST, "FAST"),
        (Path("a"), "a"),
        ("\udc80", "?"),
        (range(10**9), "<range of 1000000000 items>"),
        (Unprintable(), "<Unprintable>"),
        (object(), "<object object>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_value_becomes_a_plain_one(given, expected):
    assert repr(plain(given)) == repr(expected)


def test_a_value_that_holds_itself_is_cut():
    values = {}
    values["again"] = values
    assert plain(values) == {"again": "<dict nested too deeply>"}


def test_a_list_is_no_mapping():
    with pytest.raises(LineageError, match="metrics must be a dict"):
        plain_mapping([1], "metrics")


def test_flattening_never_makes_two_values_one():
    assert flatten({"a": {"b": 1}, "c": {}}) == {"a.b": 1, "c": {}}
    assert flatten({"a.b": 1, "a": {"b": 2}}) == {'"a.b"': 1, "a.b": 2}


def test_what_json_lacks_is_spelled_out_at_any_depth():
    value = {"a": (float("nan"), {"b": -float("inf")}, 0.5), "c": [Status.FAILED, Path("d"), Source("e")]}
    assert json_safe(value) == {
        "a": ["NaN", {"b": "-Infinity"}, 0.5],
        "c": ["failed", "d", {"path": "e", "url": None, "digest": None, "note": None}],
    }
    assert json_safe(value, lambda _: None)["a"] == [None, {"b": None}, 0.5]


def test_a_float32_reads_as_its_shortest_decimal():
    assert [shortest_float32(float(np.float32(each))) for each in (0.01, 1.0058609, 1e-8)] == [
        0.01,
        1.0058609,
        1e-8,
    ]


def test_the_mean_of_a_half_precision_loss_does_not_overflow():
    assert mean_of((np.full(4, 60000, np.float16), "overflow flag")) == 60000
