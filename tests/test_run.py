"""What a `Run` works out from its evaluations."""

from lineage.run import Evaluation, Extremes, Run


def test_a_metric_that_was_replaced_on_the_same_weights_is_no_extreme():
    values = [(1, 5.0), (1, 9.0), (2, 3.0), (2, 7.0)]  # On the training set, and then on the validation set.
    run = Run(
        evaluations=tuple(Evaluation({"mae": mae}, epoch=n, step=n, weights=(str(n),)) for n, mae in values)
    )
    assert run.extremes["mae"] == Extremes(7.0, 9.0, 2, 1)
