"""Fuzz the reader: `python -m tests.fuzz.fuzz CORPUS -max_total_time=600`, with atheris installed.

The tests replay the inputs in fixtures/fuzz: one for each way of refusing a file that fuzzing has reached,
each named after words of its warning.
"""

import json
import logging
import math
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lineage"], enable_loader_override=False):
    from lineage.summary.encode import encode_run
    from lineage.synthetic import fake_runs
    from tests.fuzz.target import EXTENSION, SEPARATOR, as_input, exercise
from tests.support.programs import ROOT

ODD = [
    None,
    True,
    0,
    -1,
    2**63,
    10**400,
    1e308,
    -1e308,
    math.nan,
    math.inf,
    "",
    ".",
    "\0",
    "\ud800",
    "\x1b[2J",
]
ODD += [
    [],
    {},
    [[]],
    [{}],
    [None],
    {"": {}},
    {"a.b": 1, "a": {"b": [1]}},
    [[0]],
    ["values"],
    "running",
    "run",
]


def changed(value, dice):
    """Flipped bytes seldom leave JSON valid, so most mutations swap one value or key."""
    if not (value and isinstance(value, (dict, list))) or dice.random() < 0.1:
        return dice.choice(ODD)
    if isinstance(value, list):
        place = dice.randrange(len(value))
        return [*value[:place], changed(value[place], dice), *value[place + dice.randrange(2) :]]
    key = dice.choice(list(value))
    if dice.random() < 0.15:
        return {**value, dice.choice(["", ".", "\x1b", "paths", "parent", "process", "inputs"]): value[key]}
    return {**value, key: changed(value[key], dice)}


def mutate(data, max_size, seed):
    dice, parts = random.Random(seed), data.split(SEPARATOR)
    place = dice.randrange(len(parts))
    name, _, text = parts[place].partition(b":")
    try:
        if name[:1] == EXTENSION and dice.random() < 0.8:
            parts[place] = name + b":" + json.dumps(changed(json.loads(text), dice)).encode()
            return SEPARATOR.join(parts)[:max_size]
    except (ValueError, RecursionError):
        pass
    return atheris.Mutate(data, max_size)


def seed_corpus(folder):
    folder.mkdir(parents=True, exist_ok=True)
    runs = [
        run
        for scenario in ("awkward", "crashes", "family")
        for run in fake_runs(None, scenario=scenario, seed=0)
    ]
    others = [path.read_bytes() for path in (ROOT / "fixtures").glob("**/*_lineage")]
    for number, content in enumerate([*map(encode_run, runs), *others]):
        (folder / f"seed-{number}").write_bytes(as_input(content))
    for path in (ROOT / "fixtures" / "fuzz").iterdir():
        (folder / path.name).write_bytes(path.read_bytes())


if __name__ == "__main__":
    logging.disable()
    seed_corpus(Path(sys.argv[1]))
    atheris.Setup(sys.argv, exercise, custom_mutator=mutate)
    atheris.Fuzz()
