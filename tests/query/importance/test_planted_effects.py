"""The generator knows what matters, and the ranking does not."""

import pytest

from lineage.query.compare.importance.ranking import importance_in, with_steps
from lineage.query.table.fields import in_field_order
from lineage.query.table.rows import row_of
from lineage.synthetic import fake_runs
from tests.support.programs import ROOT


def columns_of(runs):
    rows = list(map(row_of, runs))
    return with_steps({name: [row.get(name) for row in rows] for name in in_field_order(set().union(*rows))})


def hundred_sweeps(recipe):
    for seed in range(100):
        runs = list(fake_runs(100, seed=seed, recipe=ROOT / "fixtures" / "recipes" / recipe))
        yield importance_in(columns_of(runs), "metrics.Accuracy")


@pytest.mark.parametrize(
    ("recipe", "planted"), [("categorical.toml", "optimizer"), ("peaked.toml", "learning_rate")]
)
@pytest.mark.slow
def test_the_planted_factor_is_named_first_in_at_least_95_of_100_sweeps(recipe, planted):
    firsts = [importance.settings[0] for importance in hundred_sweeps(recipe)]
    assert sum(first.name == planted and first.matters for first in firsts) >= 95


@pytest.mark.slow
def test_an_effect_is_claimed_in_at_most_10_of_100_sweeps_that_have_none():
    assert sum(importance.verdict != "no_effect" for importance in hundred_sweeps("no-effect.toml")) <= 10
