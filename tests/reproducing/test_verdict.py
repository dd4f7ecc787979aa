"""Pairs of runs that real trainings on one machine cannot give."""

from dataclasses import replace

import pytest

from lineage import LineageError
from lineage.provenance.snapshot import Snapshot
from lineage.reproducing import Plan
from lineage.reproducing.verdict import Comparison, epochs_to_compare
from lineage.run import Checkpoint, Environment, Layer, Run, Status, Training

TRAINING = Training(epoch=3, epoch_weights={"1": "a", "2": "b", "3": "c"}, final_digest="whole", seed=1)
ENVIRONMENT = Environment(device="CPU", packages={"mindspore": "2.7.0", "click": "8.1"})
FIRST = Run(status=Status.COMPLETED, training=TRAINING, environment=ENVIRONMENT)
OWN = Checkpoint("/p/1.ckpt", epoch=1, weights=("w", "moment"))


def changed(run=FIRST, **fields):
    return replace(run, training=replace(run.training, **fields))


def compare(first, second, epochs=None, offered=None):
    snapshot, plan = Snapshot("/p", "/p", ()), Plan("/scratch", "/scratch/p", (), {}, (), ())
    return Comparison(first, snapshot, plan, epochs_to_compare(first, epochs), offered).of(second, None)


def test_equal_samples_are_not_enough_for_identical():
    assert compare(FIRST, FIRST).verdict == "identical"
    assert compare(FIRST, changed(final_digest="other")).verdict == "diverged"
    assert compare(changed(final_digest=None), FIRST).verdict == "failed"


def test_the_likely_causes_are_named():
    dropouts = Layer("off", "Dropout", settings={"p": 0}), Layer("drop", "Dropout", settings={"p": 0.5})
    first = changed(seed=None, seeds={}, layers=(Layer("", "Net", children=dropouts),))
    elsewhere = Environment(device="Ascend", packages={"mindspore": "2.10.0", "click": "8.1", "rich": "13"})
    second = replace(changed(final_digest="other", epoch_weights={"1": "x"}), environment=elsewhere)
    causes = {each.kind: each.message for each in compare(first, second).causes}
    assert list(causes) == ["seed", "dropout", "packages", "device"]
    assert causes["dropout"].endswith(" in drop")
    assert causes["packages"] == "other package versions: mindspore 2.7.0 -> 2.10.0"


def test_a_run_that_was_killed_is_compared_as_far_as_it_came():
    killed = replace(
        changed(epoch=2, epoch_weights={"1": "a", "2": "b"}, final_digest=None), status=Status.KILLED
    )
    result = compare(killed, FIRST)
    assert (result.verdict, result.compared_epochs, result.whole_weights) == ("identical", 2, False)
    assert compare(FIRST, killed).verdict == "failed"


def test_a_resumed_script_that_counts_from_1_again_is_compared_by_the_first_runs_epochs():
    second = changed(initial_weights=("w",), epoch_weights={"1": "b", "2": "x"}, final_digest="other")
    assert compare(FIRST, second, offered=OWN).first_different_epoch == 3


def test_a_second_run_that_ignores_the_checkpoint_is_compared_from_the_start():
    result = compare(FIRST, changed(initial_weights=("fresh",)), offered=OWN)
    assert (result.first_different_epoch, result.summary) == (None, "all the final weights agree")


def test_a_run_without_weights_is_refused_before_it_runs():
    with pytest.raises(LineageError, match="recorded no weights"):
        epochs_to_compare(Run(training=Training(epoch=3)), None)
