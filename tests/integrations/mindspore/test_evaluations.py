import math

import pytest

from lineage import Recorder, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import Tiny, ms, nn, np, train

from lineage import EvalLineage, TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


def evaluate(folder, model):
    return model.eval(tiny.data(7), [EvalLineage(folder, raise_exception=True)], dataset_sink_mode=False)


def giving(*values):
    """A metric that gives these values, one for each evaluation."""
    remaining = list(values)

    class Given(nn.Metric):
        def clear(self):
            pass

        def update(self, *outputs):
            pass

        def eval(self):
            return remaining.pop(0)

    return Given()


@pytest.mark.parametrize("kinds", [[TrainLineage], [TrainLineage, EvalLineage], [EvalLineage, TrainLineage]])
def test_fit_records_the_training_the_latest_evaluation_and_the_earlier_ones(tmp_path, kinds):
    model = tiny.model(metrics={"score": giving(0.1, 0.2, 0.3)})
    callbacks = [*(kind(tmp_path, True) for kind in kinds), tiny.saver(tmp_path)]
    model.fit(
        3,
        tiny.data(),
        tiny.data(7),
        callbacks=callbacks,
        dataset_sink_mode=False,
        valid_dataset_sink_mode=False,
    )
    run = read_run(tmp_path)
    assert (run.status, run.training.epoch, run.training.steps, run.training.dataset.size) == (
        "completed",
        3,
        9,
        10,
    )
    assert (run.metrics, run.evaluation.dataset.size, len(run.files)) == ({"score": 0.3}, 7, 1)
    assert [(each.epoch, each.step, each.metrics["score"], each.checkpoint) for each in run.evaluations] == [
        (epoch, 3 * epoch, epoch / 10, str(tmp_path / f"net-{epoch}_3.ckpt")) for epoch in (1, 2, 3)
    ]


def test_every_kind_of_metric_is_kept_and_an_array_never_costs_its_neighbour(tmp_path):
    values = {
        "numpy": np.float32(0.1),
        "tensor": ms.Tensor(0.25, ms.float32),
        "array": np.array([[1, 2], [3, 4]]),
        "huge": np.zeros((1000, 1000), np.float32),
        "pair": (np.float64(0.5), 2),
        "nan": math.nan,
    }
    evaluate(tmp_path, tiny.model(metrics={name: giving(value) for name, value in values.items()}))
    metrics = dict(read_run(tmp_path).metrics)
    assert math.isnan(metrics.pop("nan"))
    assert metrics == {
        "numpy": 0.1,
        "tensor": 0.25,
        "array": [[1, 2], [3, 4]],
        "huge": "<float32 array of shape (1000, 1000)>",
        "pair": [0.5, 2],
    }


def test_an_old_checkpoints_score_does_not_pass_for_the_final_models(tmp_path, warnings):
    net = Tiny()
    model = tiny.model(net, metrics={"score": giving(0.5, 0.9)})
    train(tmp_path, model, epochs=2, after=[tiny.saver(tmp_path)])
    evaluate(tmp_path, model)
    ms.load_param_into_net(net, ms.load_checkpoint(str(tmp_path / "net-1_3.ckpt")))
    evaluate(tmp_path, model)
    run = read_run(tmp_path)
    old = run.evaluations[-1]
    assert run.metrics == {"score": 0.5}
    assert (old.metrics, old.other_weights, old.epoch) == ({"score": 0.9}, True, 1)
    assert old.checkpoint == str(tmp_path / "net-1_3.ckpt")
    assert ["history only" in each for each in warnings()] == [True]


def test_a_score_from_before_the_training_is_history(tmp_path):
    model = tiny.model()
    evaluate(tmp_path, model)
    run = train(tmp_path, model)
    assert (run.metrics, [each.other_weights for each in run.evaluations], run.earlier) == ({}, [True], ())


def test_a_failing_evaluation_leaves_the_finished_training_completed(tmp_path):
    model = tiny.model(metrics={"score": giving()})
    train(tmp_path, model)
    with pytest.raises(IndexError):
        evaluate(tmp_path, model)
    assert (read_run(tmp_path).status, read_run(tmp_path).evaluations) == ("completed", ())


def test_another_process_joins_the_latest_training_and_tells_which_weights_it_judged(tmp_path):
    train(tmp_path / "run", epochs=2, after=[tiny.saver(tmp_path)])
    done = tiny.run_script(
        tmp_path,
        """
        from lineage import EvalLineage
        for name in ("net-2_3.ckpt", "net-1_3.ckpt", None):
            net = tiny.Tiny()
            if name:
                ms.load_param_into_net(net, ms.load_checkpoint(name))
            callback = EvalLineage("run", True, {"split": "test"})
            tiny.model(net).eval(tiny.data(7), [callback], dataset_sink_mode=False)
        """,
    )
    assert done.returncode == 0, done.stderr
    run = read_run(tmp_path / "run")
    assert (run.status, run.training.epoch, run.user, run.earlier) == ("completed", 2, {"split": "test"}, ())
    assert [(each.epoch, each.other_weights) for each in run.evaluations] == [
        (2, False),
        (1, True),
        (None, True),
    ]


def test_another_network_that_is_evaluated_during_the_training_does_not_give_the_runs_score(tmp_path):
    teacher = tiny.model()
    run = train(tmp_path, after=[tiny.at(epoch_end=1, do=lambda _: evaluate(tmp_path, teacher))])
    assert (run.status, run.metrics, [each.other_weights for each in run.evaluations]) == (
        "completed",
        {},
        [True],
    )


def test_when_early_stopping_restores_the_best_weights_their_score_is_the_runs(tmp_path):
    model = tiny.model(metrics={"accuracy": giving(0.5, 0.9, 0.7, 0.6)})
    stopping = ms.train.EarlyStopping("accuracy", patience=2, mode="max", restore_best_weights=True)
    options = {"dataset_sink_mode": False, "valid_dataset_sink_mode": False}
    model.fit(9, tiny.data(), tiny.data(7), callbacks=[TrainLineage(tmp_path, True), stopping], **options)
    run = read_run(tmp_path)
    assert (run.status, run.training.epoch, run.evaluation.epoch, run.metrics) == (
        "stopped",
        4,
        2,
        {"accuracy": 0.9},
    )


def test_an_evaluation_names_a_checkpoint_that_still_holds_its_weights(tmp_path):
    net = Tiny()
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, tiny.momentum(net))
        for epoch in (1, 2):
            net.head.weight.set_data(net.head.weight * 2)
            run.log_step()
            run.log_metrics({"accuracy": epoch / 4})
            for name in ("last.ckpt", f"{epoch}.ckpt"):
                ms.save_checkpoint(net, str(tmp_path / name))
                run.log_checkpoint(tmp_path / name)
    names = [each.checkpoint for each in read_run(tmp_path).evaluations]
    assert names == [str(tmp_path / "1.ckpt"), str(tmp_path / "last.ckpt")]
