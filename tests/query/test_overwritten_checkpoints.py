"""A file that was overwritten with other weights is never given as the one that earned a metric."""

import json
import shutil

import pytest

from lineage.provenance.digests import file_digest
from lineage.provenance.weights import checkpoint_weights
from lineage.run import Checkpoint, Evaluation
from tests.query import weights
from tests.query.making import as_json, lineage, write


def saved(path, step, **fields):
    weights.saved(path, str(step))
    return Checkpoint(str(path), None, file_digest(path), step, step, checkpoint_weights(path), **fields)


@pytest.mark.parametrize("by", ["nobody", "the run", "the run, which dropped the first", "another job"])
def test_a_metric_names_its_checkpoint_only_while_that_holds_its_weights(tmp_path, by):
    path, run = tmp_path / "best.safetensors", tmp_path / "runs/a"
    first = saved(path, 1, rotated=by == "the run")
    shutil.copy(path, tmp_path / "copy.safetensors")
    later = saved(path, 1 if by == "nobody" else 2)
    checkpoints = {"the run": (first, later), "the run, which dropped the first": (later,)}.get(by, (first,))
    test = Evaluation({"f1": 0.91}, name="test", epoch=1, step=1, weights=first.weights, checkpoint=str(path))
    write(run, training={"checkpoints": checkpoints}, evaluations=(test,))

    is_intact, shown = by == "nobody", as_json("show", run)
    for words in (["show"], ["show", "--all"], ["export", "card"]):
        lines = lineage(*words, run).stdout.splitlines()
        named = [
            each for each in lines if path.name in each and ("0.91" in each or "test.checkpoint" in each)
        ]
        assert any("overwritten" not in each for each in named) == is_intact, words
    assert (path.name in json.dumps([shown["scores"], shown["evaluations"]])) == is_intact
    assert ("0.91" in lineage("trace", path, run.parent, code=int(by == "another job")).stdout) == is_intact
    if first in checkpoints:
        traced = lineage("trace", tmp_path / "copy.safetensors", run.parent).stdout
        assert ("0.91" in traced, "(since overwritten)" in traced) == (True, not is_intact)
    if by.startswith("the run"):
        assert (
            path.name not in lineage("ls", run.parent, "--columns", "evaluations.*", "--format", "csv").stdout
        )
