"""Users keep expected values in their own tests, so a recipe and a seed must always give the same runs.

The digests are those of release 0.1.0. They cover the manifest's bytes, the runs' values and their curves.
"""

import dataclasses
import hashlib
import json

import pytest

from lineage import read_curves
from lineage.synthetic import fake_runs, generate
from tests.support.programs import ROOT

RECIPES = ROOT / "fixtures/recipes"
PINNED = {
    "sweep": ({"runs": 45}, "635575cbee25"),
    "awkward": ({"scenario": "awkward"}, "4fb4d886302e"),
    "crashes": ({"scenario": "crashes"}, "e1d02b744c9b"),
    "family": ({"scenario": "family", "runs": 10, "start_id": 3}, "7ae3d1e7a157"),
    "damaged": ({"scenario": "damaged"}, "676265e45f16"),
    "full": ({"runs": 60, "recipe": RECIPES / "full.toml"}, "4f2e52bc350b"),
    "peaked": ({"runs": 5, "recipe": RECIPES / "peaked.toml", "mode": "train"}, "bfa542b937a1"),
    "eval": (
        {"runs": 3, "mode": "eval", "params": {"train_2": {"eval": {"metrics": {"f1": 1}}}}},
        "ba3063c79222",
    ),
    "fixed": ({"runs": 2, "random": False, "params": {"train_1": {"train": {"loss": 0.3}}}}, "dba76d621b88"),
}


def set_fields(value):
    """Fields at their default are left out, so a new field counts only if the generator fills it."""
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if getattr(value, field.name) not in (field.default, {})
    }


def fingerprint(folder, options):
    manifest = generate(folder, seed=7, curves=True, **options).read_text("utf-8")
    runs = list(fake_runs(seed=7, **options))
    curves = [read_curves(dataclasses.replace(run, folder=str(folder / run.name))) for run in runs]
    return hashlib.sha256(json.dumps([manifest, runs, curves], default=set_fields).encode()).hexdigest()[:12]


@pytest.mark.parametrize("case", PINNED)
def test_a_seed_gives_the_runs_and_the_manifest_of_the_first_release(tmp_path, case):
    options, expected = PINNED[case]
    assert fingerprint(tmp_path, options) == expected
