import math
import random

import pytest

from lineage.query.compare.importance.ranking import importance_in, with_steps
from lineage.query.table.metrics import is_cost, metrics_in


def sweep(score, runs=120, noise=0.1, metric="metrics.accuracy", **settings):
    """Each setting is a list to choose from, or a function of the dice and the row so far."""
    dice, rows = random.Random(1), []
    for _ in range(runs):
        row = {"status": "completed", "user.idle": dice.random(), "seed": dice.randrange(1000)}
        for name, how in settings.items():
            row[name] = how(dice, row) if callable(how) else dice.choice(how)
        rows.append({**row, metric: score(row) + dice.gauss(0, noise)})
    return importance_in(with_steps({name: [row[name] for row in rows] for name in rows[0]}), metric)


def named(importance):
    return [effect.name for effect in importance.settings if effect.matters]


def any_rate(dice, row):
    return 10 ** dice.uniform(-5, -1)


def test_the_best_range_of_a_peak_holds_the_peak_and_neither_end():
    found = sweep(lambda row: -abs(math.log10(row["learning_rate"]) + 3), learning_rate=any_rate)
    assert named(found) == ["learning_rate"]
    low, high = found.settings[0].best
    assert 1e-4 < low < 1e-3 < high < 1e-2


def test_a_few_runs_can_show_an_effect_but_not_where_its_best_range_is():
    found = sweep(lambda row: math.log10(row["learning_rate"]), 14, learning_rate=any_rate)
    assert (named(found), found.settings[0].best) == (["learning_rate"], ())


def test_a_weak_effect_is_found_behind_a_strong_one():
    found = sweep(
        lambda row: 5 * (row["network"] == "big") + 0.2 * (row["optimizer"] == "Adam"),
        optimizer=["Adam", "SGD", "Momentum"],
        network=["small", "big"],
    )
    assert [(each.name, each.best) for each in found.settings if each.matters] == [
        ("network", ("big",)),
        ("optimizer", ("Adam",)),
    ]


def test_a_setting_that_only_goes_along_with_the_cause_is_not_named():
    found = sweep(
        lambda row: row["batch_size"] / 64,
        batch_size=[16, 32, 64, 128],
        device_num=[1, 2],
        global_batch_size=lambda dice, row: row["batch_size"] * row["device_num"],
    )
    assert named(found) == ["batch_size"]


def test_settings_that_change_in_step_are_one_finding():
    found = sweep(
        lambda row: row["optimizer"] == "Adam",
        optimizer=["Adam", "SGD"],
        learning_rate=lambda dice, row: 0.001 if row["optimizer"] == "Adam" else 0.1,
    )
    assert named(found) == ["optimizer"]
    assert found.settings[0].same_as == ("learning_rate",)


@pytest.mark.parametrize("runs", [100, 3000])
def test_the_step_that_helps_is_named_rather_than_the_whole_pipeline(runs):
    outlines = [
        f"{source}{flip}{crop} > Batch"
        for source in "AB"
        for flip in ("", " > Flip")
        for crop in ("", " > Crop")
    ]
    found = sweep(lambda row: "Flip" in row["pipeline"], runs, pipeline=outlines)
    assert named(found) == ["pipeline.Flip"]
    assert found.settings[0].best == (True,)


def test_a_pipeline_parameter_that_is_a_list_can_matter():
    name = "pipeline.Resize.size"
    found = sweep(lambda row: row[name] == [64, 64], **{name: [[32, 32], [64, 64], [96, 96]]})
    assert (named(found), found.settings[0].best) == ([name], ([64, 64],))


def test_leaving_out_a_user_value_is_a_choice_but_an_unrecorded_field_is_not():
    assert named(sweep(lambda row: row["user.mixup"] is None, **{"user.mixup": [True, None]})) == [
        "user.mixup"
    ]
    assert named(sweep(lambda row: row["amp_level"] is None, amp_level=["O2", None])) == []


def test_a_word_among_numbers_does_not_hide_their_effect():
    width = {"user.width": lambda dice, row: dice.choice(["auto", *[dice.random()] * 9])}
    assert named(sweep(lambda row: 0 if row["user.width"] == "auto" else row["user.width"], **width)) == [
        "user.width"
    ]


@pytest.mark.parametrize("diverged", [math.nan, math.inf, -math.inf, 1e300])
def test_a_diverged_loss_counts_as_the_worst(diverged):
    found = sweep(
        lambda row: diverged if row["optimizer"] == "SGD" else 1, metric="loss", optimizer=["Adam", "SGD"]
    )
    assert (found.lower_is_better, named(found), found.settings[0].best) == (True, ["optimizer"], ("Adam",))


def test_the_epoch_at_which_a_run_failed_is_not_taken_for_a_cause():
    found = sweep(
        lambda row: row["status"] == "completed",
        status=["completed", "failed"],
        epoch=lambda dice, row: 10 if row["status"] == "completed" else dice.randrange(3),
        steps=lambda dice, row: row["epoch"] * 100,
    )
    assert found.verdict == "no_effect"


@pytest.mark.parametrize(
    ("runs", "verdict"), [(1, "too_few_runs"), (2, "too_few_runs"), (12, "too_few_runs"), (30, "no_effect")]
)
def test_finding_nothing_in_few_runs_is_not_called_no_effect(runs, verdict):
    found = sweep(lambda row: 0, runs, optimizer=["Adam", "SGD"])
    assert (found.verdict, found.runs) == (verdict, runs)
    assert {(effect.share, effect.best) for effect in found.settings} <= {(None, ())}


def test_a_metric_that_never_differs_has_no_cause():
    assert sweep(lambda row: 1, noise=0, optimizer=["Adam", "SGD"]).verdict == "no_effect"


def test_chance_does_not_win_by_the_number_of_settings():
    noise = {f"user.n{number}": lambda dice, row: dice.random() for number in range(200)}
    assert sweep(lambda row: 0, 60, **noise).verdict == "no_effect"


def test_a_name_tells_the_direction_by_its_words():
    assert all(
        map(is_cost, ["loss", "metrics.val_loss", "metrics.RMSE", "metrics.top1Error", "metrics.Perplexity"])
    )
    assert not any(map(is_cost, ["metrics.Accuracy", "metrics.power", "metrics.cancer_auc", "metrics.F1"]))


def test_the_default_metric_is_a_common_one_and_an_accuracy_if_there_is_one():
    columns = {
        "loss": [1, 2, 3, 4],
        "metrics.F1": [1, 2, 3, 4],
        "metrics.acc_rare": [1, None, None, None],
        "metrics.grade": ["a", "b", "c", "d"],
        "metrics.top1_acc": [1, 2, 3, None],
    }
    assert metrics_in(columns) == ["metrics.top1_acc", "metrics.F1", "loss", "metrics.acc_rare"]


def test_a_seed_is_no_hyperparameter():
    seeds = [run % 3 for run in range(60)]
    columns = {"status": ["completed"] * 60, "seed": seeds, "user.data_seed": seeds, "loss": seeds}
    assert importance_in(columns, "loss").settings == ()
