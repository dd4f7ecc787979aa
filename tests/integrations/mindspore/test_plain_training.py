import argparse
import dataclasses
import gc
import platform
import weakref
from pathlib import Path

import pytest

from lineage import LineageError, read_curves, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import ms, nn, np, train

from lineage import EvalLineage, TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


def test_a_training_and_its_evaluation_are_recorded_in_full(tmp_path, mode):
    net, losses = tiny.Tiny(), tiny.Losses()
    model = tiny.model(net, nn.Momentum(net.trainable_params(), 0.01, 0.8, weight_decay=0.001))
    train(tmp_path, model, epochs=2, after=[losses, tiny.saver(tmp_path)])
    metrics = model.eval(tiny.data(7), [EvalLineage(tmp_path, True)], dataset_sink_mode=False)

    run = read_run(tmp_path)
    training = run.training
    assert (run.status, len(run.files), run.earlier) == ("completed", 1, ())
    assert (training.network, training.optimizer) == ("Tiny", "Momentum")
    assert training.loss_function == "SoftmaxCrossEntropyWithLogits"
    assert (training.learning_rate, training.epoch, training.steps, training.samples) == (0.01, 2, 6, 20)
    assert (training.batch_size, training.global_batch_size, training.dataset.size) == (4, 4, 10)
    assert (training.device_num, training.parallel_mode, training.execution_mode) == (1, "stand_alone", mode)
    assert (training.seed, training.sink_mode, training.sink_size) == (1, False, None)
    assert training.optimizer_settings["momentum"] == 0.8
    assert training.optimizer_settings["weight_decay"] == training.parameter_groups[0].weight_decay == 0.001
    assert np.float32(training.loss) == np.float32(losses.seen[-1])
    assert training.model_path == str(tmp_path / "net-2_3.ckpt")
    assert training.model_size == (tmp_path / "net-2_3.ckpt").stat().st_size
    assert (run.metrics, run.evaluation.dataset.size) == (metrics, 7)
    assert (run.evaluation.epoch, run.evaluation.checkpoint) == (2, training.model_path)
    assert (run.environment.mindspore, run.environment.device) == (ms.__version__, "CPU")
    assert (run.environment.python, run.environment.packages["numpy"]) == (
        platform.python_version(),
        np.__version__,
    )
    curves = read_curves(run)
    assert {1, 3, 6} <= dict(curves["loss"]).keys()
    assert all(np.float32(value) == np.float32(losses.seen[step - 1]) for step, value in curves["loss"])
    assert curves["learning_rate"][-1] == (6, 0.01)
    assert curves["accuracy"] == [(6, pytest.approx(metrics["accuracy"]))]


def test_sink_mode_is_recorded_as_it_was_in_effect_and_not_as_it_was_asked_for(tmp_path):
    training = train(tmp_path, epochs=2, dataset_sink_mode=True, sink_size=2).training
    assert (training.sink_mode, training.sink_size, training.epoch, training.steps) == (False, None, 2, 6)


def test_train_and_eval_in_a_loop_on_one_model_are_one_run(tmp_path):
    model, scores = tiny.model(), []
    for _ in range(3):
        train(tmp_path, model, epochs=2)
        scores.append(model.eval(tiny.data(), [EvalLineage(tmp_path, True)], dataset_sink_mode=False))
    run = read_run(tmp_path)
    assert (run.training.epoch, run.training.steps, run.training.samples, run.earlier) == (6, 18, 60, ())
    assert [(each.epoch, each.metrics) for each in run.evaluations] == list(zip([2, 4, 6], scores))


def test_initial_epoch_numbers_the_epochs(tmp_path):
    model = tiny.model()
    assert train(tmp_path, model, epochs=7, initial_epoch=5).training.epoch == 7
    training = train(tmp_path, model, epochs=8, initial_epoch=7).training
    assert (training.epoch, training.steps) == (8, 9)


def test_another_optimizer_in_the_same_folder_is_a_new_training_and_the_first_is_kept(tmp_path):
    net = tiny.Tiny()
    train(tmp_path, tiny.model(net), epochs=2)
    run = train(tmp_path, tiny.model(net, nn.SGD(net.trainable_params(), 0.5)))
    assert (run.training.optimizer, run.training.epoch) == ("SGD", 1)
    assert [(each.training.optimizer, each.training.epoch) for each in run.earlier] == [("Momentum", 2)]


def test_user_values_come_back_with_their_types(tmp_path):
    @dataclasses.dataclass
    class Augmentation:
        flip: bool
        crop: tuple

    given = argparse.Namespace(
        aug=Augmentation(True, (3, 4)), out=Path("a/b"), rate=np.float32(0.1), note=None, api_key="hunter22"
    )
    callback = TrainLineage(tmp_path, user_defined_info=given)
    callback.recorder.log_values({"early": 1})
    tiny.model().train(1, tiny.data(), [callback], dataset_sink_mode=False)
    callback.recorder.log_values({"late": np.arange(2)})
    assert read_run(tmp_path).user == {
        "aug": {"flip": True, "crop": [3, 4]},
        "out": Path("a/b"),
        "rate": 0.1,
        "note": None,
        "api_key": "***",
        "early": 1,
        "late": [0, 1],
    }


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((None,), "must be a path"),
        (("obs://bucket/run",), "must be local"),
        ((__file__,), "it is a file"),
        ((".", "yes"), "raise_exception"),
        ((".", False, [1]), "user_defined_info"),
    ],
)
@pytest.mark.parametrize("callback", [TrainLineage, EvalLineage])
def test_bad_constructor_arguments_raise_at_once(callback, arguments, complaint):
    with pytest.raises(LineageError, match=complaint):
        callback(*arguments)


def test_a_finished_run_does_not_keep_the_dataset_alive(tmp_path):
    class Rows(list):
        pass

    rows = Rows(tiny.rows())
    callback, held = TrainLineage(tmp_path), weakref.ref(rows)
    callback.recorder.__enter__().describe(tiny.Tiny(), dataset=tiny.ds.GeneratorDataset(rows, ["x", "y"]))
    callback.recorder.__exit__(None, None, None)
    del rows
    gc.collect()
    assert held() is None


def test_a_callback_that_is_used_again_does_not_carry_logged_values_to_the_next_model(tmp_path):
    callback = TrainLineage(tmp_path, user_defined_info={"team": "a"})
    tiny.model().train(1, tiny.data(), [callback], dataset_sink_mode=False)
    callback.recorder.log_values({"test_accuracy": 0.5})
    tiny.model().train(1, tiny.data(), [callback], dataset_sink_mode=False)
    run = read_run(tmp_path)
    assert (run.earlier[0].user, run.user) == ({"team": "a", "test_accuracy": 0.5}, {"team": "a"})


def test_under_model_each_repeat_of_the_data_is_an_epoch(tmp_path):
    training = tiny.train(
        tmp_path, dataset=tiny.data().repeat(2), epochs=2, after=[tiny.saver(tmp_path)]
    ).training
    assert (training.epoch, training.planned_epochs, training.model_epochs) == (4, 4, 2)
    assert (training.steps, training.steps_per_epoch, training.samples) == (12, 3, 40)
    assert [(each.epoch, each.step) for each in training.checkpoints] == [(1, 3), (2, 6), (3, 9), (4, 12)]
