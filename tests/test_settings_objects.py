import collections
import configparser
import dataclasses
import logging
import types

import msgspec
import numpy as np
import pytest

from lineage import LineageError
from lineage.settings_objects import is_settings
from lineage.values import plain, plain_mapping

EXPECTED = {"rate": 0.1, "model": {"layers": [8, 4]}}


class Holder:
    def __init__(self, **values):
        self.__dict__.update(values, _cache={})


class Zoo:
    """As the model zoo's `Config`, which turns a dict into nested objects that print themselves."""

    def __init__(self, values):
        for name, value in values.items():
            setattr(self, name, Zoo(value) if isinstance(value, dict) else value)

    def __str__(self):
        return "Zoo"


class Classes:
    rate = 0.1

    class model:
        layers = (8, 4)

    def describe(self):
        pytest.fail("a method was called")

    @property
    def device(self):
        pytest.fail("a property was run")


class Inheriting(Classes):
    rate = 0.5

    def __init__(self):
        self.rate = 0.1


class Slotted:
    __slots__ = ("model", "rate", "unset")

    def __init__(self):
        self.rate, self.model = 0.1, {"layers": collections.deque([8, 4])}


class ParallelConfig:
    """As in mindformers, where a property checks each setting."""

    def __init__(self):
        self._layers = [8, 4]

    layers = property(lambda self: self._layers)

    def to_dict(self):
        return {}


class Forgiving(dict):
    """As easydict, yacs, addict and MindFormerConfig, some of which answer to any attribute."""

    def __getattr__(self, name):
        return self.get(name)


class Wrapper:
    """As mmengine's `Config`."""

    def __init__(self):
        self._cfg_dict, self._env_variables = dict(EXPECTED), {"HOME": "/a"}

    def __getattr__(self, name):
        return self._cfg_dict[name]


def module():
    settings = types.ModuleType("config")
    source = "from __future__ import annotations\nimport os\nfrom pathlib import Path\ndef load(): pass\n"
    exec(f"{source}rate = 0.1\nmodel = dict(layers=[8, 4])", vars(settings))
    return settings


Pair = collections.namedtuple("Pair", "rate model")
KINDS = {
    "object": lambda: Holder(rate=0.1, model=Holder(layers=[8, 4])),
    "model zoo": lambda: Zoo(EXPECTED),
    "class": lambda: Classes,
    "object of a class with defaults": Inheriting,
    "slots": Slotted,
    "mindformers": lambda: Forgiving(rate=0.1, model=ParallelConfig()),
    "named tuple": lambda: Pair(0.1, collections.namedtuple("Model", "layers")((8, 4))),
    "dataclass": lambda: dataclasses.make_dataclass("A", EXPECTED)(0.1, Holder(layers=[8, 4])),
    "msgspec": lambda: msgspec.defstruct("A", list(EXPECTED))(**EXPECTED),
    "module": module,
    "wrapper of a dict": Wrapper,
}
LIBRARIES = {
    "attr": lambda attr: attr.make_class("A", list(EXPECTED), slots=True)(**EXPECTED),
    "easydict": lambda easydict: easydict.EasyDict(EXPECTED),
    "ml_collections": lambda library: library.ConfigDict(EXPECTED),
    "omegaconf": lambda omegaconf: omegaconf.OmegaConf.create(EXPECTED),
    "pydantic": lambda pydantic: pydantic.create_model("A", rate=(float, 0.1), model=(dict, ...))(**EXPECTED),
    "yacs.config": lambda yacs: yacs.CfgNode(EXPECTED),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_way_to_keep_settings_is_read(kind):
    assert plain_mapping(KINDS[kind](), "values") == EXPECTED


@pytest.mark.parametrize("name", LIBRARIES)
def test_each_librarys_settings_are_read_also_among_others(name):
    settings = LIBRARIES[name](pytest.importorskip(name))
    assert plain_mapping(settings, "values") == plain({"a": settings})["a"] == EXPECTED
    assert is_settings(settings)


def test_hydras_references_are_resolved_and_those_that_cannot_be_stay_as_written():
    written = {"width": 8, "layers": ["${width}", {"a": "???"}, "${none}"], "out": "${hydra:run.dir}"}
    settings = pytest.importorskip("omegaconf").OmegaConf.create(written)
    assert plain_mapping(settings, "values") == {**written, "layers": [8, {"a": "???"}, "${none}"]}


def test_an_ini_files_references_are_resolved_and_those_that_cannot_be_stay_as_written():
    parser = configparser.ConfigParser()
    parser.read_string("[a]\nroot = /data\nout = %(root)s/out\nday = %Y-%m\nlog = %(message)s")
    expected = {"root": "/data", "out": "/data/out", "day": "%Y-%m", "log": "%(message)s"}
    assert plain_mapping(parser, "values") == {"DEFAULT": {}, "a": expected}


def test_an_object_that_shows_none_of_its_settings_is_warned_of(caplog):
    assert plain_mapping({}, "values") == {}
    assert not caplog.text
    assert plain_mapping(Holder(), "values") == {}
    assert "nothing of this Holder is recorded" in caplog.text


def test_times_and_a_dicts_values_keep_their_meaning():
    time = "2020-01-02T00:00:00.000000000"
    assert plain([np.datetime64(time), {"a": 1}.values()]) == [time, [1]]


def test_what_works_rather_than_holds_settings_is_only_described():
    class Tokenizer:
        def __init__(self):
            self.vocabulary = {"a": 0}

        def encode(self, text): ...

    found = plain_mapping(Holder(log=logging.getLogger("a"), words=Tokenizer(), kind=Tokenizer), "values")
    assert [type(each) for each in found.values()] == [str, str, str]
    assert not any(map(is_settings, (Tokenizer(), logging.getLogger("a"), len, "config", 1)))
    assert is_settings(ParallelConfig())


def test_objects_that_all_refer_to_each_other_are_cut_short():
    objects = [Holder() for _ in range(30)]
    for each in objects:
        each.others = objects
    assert len(str(plain_mapping(objects[0], "values"))) < 2_000_000


@pytest.mark.parametrize(
    "value", ["a.yaml", 3, (1, 2), object(), module, None], ids=lambda each: type(each).__name__
)
def test_what_holds_no_named_values_is_refused(value):
    with pytest.raises(LineageError, match="values must be a dict, or an object that holds named values"):
        plain_mapping(value, "values")
