"""Several scores, curves of one's own and several networks, in real trainings."""

import copy
import pickle

import pytest

from lineage import Recorder, read_curves, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import Model, Tiny, at, ms, nn, np

from lineage import EvalLineage, TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


def test_the_test_score_of_the_best_checkpoint_stands_beside_the_last_validation(tmp_path, warnings):
    net = Tiny()
    model = tiny.model(net, metrics={"loss"})
    callbacks = [tiny.saver(tmp_path), TrainLineage(tmp_path, True), EvalLineage(tmp_path, True, name="val")]
    model.fit(3, tiny.data(), tiny.data(5), callbacks=callbacks, dataset_sink_mode=False)
    last = model.eval(tiny.data(5), dataset_sink_mode=False)["loss"]
    ms.load_param_into_net(net, ms.load_checkpoint(str(tmp_path / "net-1_3.ckpt")))
    test = model.eval(tiny.data(7), [EvalLineage(tmp_path, True, name="test")], dataset_sink_mode=False)
    run = read_run(tmp_path)
    assert (run.metrics, warnings()) == ({"val": {"loss": last}, "test": test}, [])
    named = run.named_evaluations
    assert [
        (named[key].checkpoint, named[key].epoch, named[key].dataset.size) for key in ("val", "test")
    ] == [
        (str(tmp_path / "net-3_3.ckpt"), 3, 5),
        (str(tmp_path / "net-1_3.ckpt"), 1, 7),
    ]


def test_a_named_score_of_a_strangers_weights_is_not_the_runs(tmp_path, warnings):
    tiny.train(tmp_path)
    tiny.model().eval(tiny.data(), [EvalLineage(tmp_path, True, name="test")], dataset_sink_mode=False)
    assert (read_run(tmp_path).metrics, len(read_run(tmp_path).evaluations), len(warnings())) == ({}, 1, 1)


def test_the_lowest_loss_is_that_of_the_epoch_that_ended_lowest(tmp_path):
    net, losses = Tiny(), tiny.Losses()
    run = tiny.train(tmp_path, tiny.model(net, tiny.momentum(net, 1.5)), epochs=6, after=[losses])
    ends, found = losses.seen[2::3], run.extremes["loss"]
    assert (found.min, found.max) == pytest.approx((min(ends), max(ends)))
    assert (found.min_epoch, found.max_epoch) == (np.argmin(ends) + 1, np.argmax(ends) + 1)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_callback_logs_a_parameter_as_it_is_at_its_step(tmp_path, side, mode):
    net, callback, seen = Tiny(), TrainLineage(tmp_path, True), []

    class Watching(tiny.Callback):
        def on_train_step_end(self, run_context):
            callback.recorder.log_scalars({"bias": net.body.bias})
            seen.append((run_context.original_args().cur_step_num, float(net.body.bias.asnumpy().mean())))

    callbacks = [Watching(), callback] if side == "before" else [callback, Watching()]
    tiny.model(net).train(3, tiny.data(), callbacks, dataset_sink_mode=False)
    assert np.allclose(read_curves(tmp_path)["bias"], seen)


def test_a_live_run_shows_its_plan_in_the_first_epoch(tmp_path):
    live = []
    tiny.train(tmp_path, epochs=4, after=[at(epoch_end=1, do=lambda _: live.append(read_run(tmp_path)))])
    training = live[0].training
    assert (live[0].status, training.epoch, training.planned_epochs, training.steps_per_epoch) == (
        "running",
        1,
        4,
        3,
    )


class Critic(Tiny):
    pass


def test_a_gan_is_one_training_with_a_curve_for_each_loss(tmp_path):
    nets = {"generator": Tiny(), "critic": Critic(2)}
    optimizers = [nn.Adam(nets["generator"].trainable_params(), 0.01), tiny.momentum(nets["critic"])]
    steps = [
        nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), its)
        for net, its in zip(nets.values(), optimizers)
    ]
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(nets, optimizers, dataset=tiny.data())
        for _ in range(2):
            for x, _ in tiny.data():
                losses = {name: step(x, x[:, :1]) for name, step in zip(nets, steps)}
                run.log_step(losses)
            run.log_epoch()
    training = read_run(tmp_path).training
    assert (training.steps, training.parameters, training.loss) == (6, (30 + 21) + (30 + 14), None)
    assert training.losses == pytest.approx({name: float(loss.asnumpy()) for name, loss in losses.items()})
    assert [layer.name for layer in training.layers] == ["generator", "critic"]
    assert {"loss.generator", "loss.critic"} <= set(read_curves(tmp_path))


def test_two_models_that_take_turns_in_one_folder_are_one_training(tmp_path):
    models, losses = [tiny.model(), tiny.model(Critic())], tiny.Losses()
    for _ in range(3):
        for model in models:
            run = tiny.train(tmp_path, model, after=[losses])
    training = run.training
    assert (run.status, run.earlier, len(run.files)) == ("completed", (), 1)
    assert (training.epoch, training.steps, training.samples, training.parameters) == (3, 18, 60, 102)
    assert training.losses == pytest.approx({"Tiny": losses.seen[14], "Critic": losses.seen[17]})
    curves = read_curves(tmp_path)
    assert [step for step, _ in curves["loss.Critic"] if step % 3 == 0] == [6, 12, 18]
    assert len(list(tmp_path.glob("*.zip"))) <= 1


def test_models_that_take_turns_keep_their_own_rates_settings_and_layers(tmp_path):
    nets = Tiny(), Tiny(4), Tiny(5)
    optimizers = [nn.Momentum(net.trainable_params(), 0.5**n, 0.25 * n) for n, net in enumerate(nets, 1)]
    for model in list(map(tiny.model, nets, optimizers)) * 2:
        training = tiny.train(tmp_path, model).training
    groups = [(each.learning_rate, each.schedule) for each in training.parameter_groups]
    assert groups == [(0.5, None), (0.25, None), (0.125, None)]
    momenta = [training.optimizer_settings[name] for name in ("momentum", "momentum_2", "momentum_3")]
    assert momenta == [0.25, 0.5, 0.75]
    heads = [(each.name, each.children[-1].shapes["bias"]) for each in training.layers]
    assert heads == list(zip(training.losses, [(3,), (4,), (5,)]))


def test_two_models_one_after_the_other_stay_two_trainings(tmp_path):
    tiny.train(tmp_path, epochs=2)
    run = tiny.train(tmp_path, tiny.model(Critic()))
    assert [(each.training.network, each.training.epoch) for each in (*run.earlier, run)] == [
        ("Tiny", 2),
        ("Critic", 1),
    ]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_callback_can_be_copied_during_and_after_its_training(tmp_path, duplicate):
    callback, copies = TrainLineage(tmp_path, True, {"rate": 0.1}), []
    copying = at(step=2, do=lambda _: copies.append(duplicate(callback)))
    tiny.model().train(1, tiny.data(), [callback, copying], dataset_sink_mode=False)
    for each in (*copies, duplicate(callback)):
        tiny.model().train(2, tiny.data(), [each], dataset_sink_mode=False)
    run = read_run(tmp_path)
    assert [(each.status, each.training.steps, each.user) for each in (*run.earlier, run)] == [
        ("completed", steps, {"rate": 0.1}) for steps in (3, 6, 6)
    ]


class Saving(tiny.Callback):
    """Scores and saves by itself, as mindcv's does."""

    def __init__(self, net, folder, model=None):
        self.net, self.ckpt_save_dir, self.model = net, str(folder), model

    def on_train_epoch_end(self, run_context):
        ms.save_checkpoint(self.net, f"{self.ckpt_save_dir}/{run_context.original_args().cur_epoch_num}.ckpt")


@pytest.mark.parametrize("side", ["before", "after"])
def test_checkpoints_that_the_users_callback_saves_in_the_folder_are_found(tmp_path, side, warnings):
    net = Tiny()
    (tmp_path / "saved").mkdir()
    ms.save_checkpoint(Tiny(), str(tmp_path / "pretrained.ckpt"))
    run = tiny.train(tmp_path, tiny.model(net), epochs=3, **{side: [Saving(net, tmp_path / "saved")]})
    assert [(each.path, each.epoch, each.step) for each in run.training.checkpoints] == [
        (str(tmp_path / f"saved/{epoch}.ckpt"), epoch, 3 * epoch) for epoch in (1, 2, 3)
    ]
    assert warnings() == []


def test_checkpoints_elsewhere_are_found_and_missed_metrics_are_warned_of_once(tmp_path, warnings):
    net = Tiny()
    model = tiny.model(net)
    stranger = tiny.at(epoch_end=1, do=lambda _: ms.save_checkpoint(Tiny(), str(tmp_path / "stranger.ckpt")))
    for _ in range(2):
        run = tiny.train(tmp_path / "run", model, after=[Saving(net, tmp_path, Model(net)), stranger])
    assert (run.training.model_path, run.training.checkpoints[-1].step) == (str(tmp_path / "1.ckpt"), 6)
    assert ["no metric" in each for each in warnings()] == [True]


def test_a_callback_before_ours_logs_at_its_step_and_no_step_counts_twice(tmp_path):
    net, callback = Tiny(), TrainLineage(tmp_path, True)

    class Logging(tiny.Callback):
        def on_train_step_begin(self, run_context):
            callback.recorder.log_scalars({"done": run_context.original_args().cur_step_num - 1})

        def on_train_step_end(self, run_context):
            if (step := run_context.original_args().cur_step_num) in (4, 6):
                ms.save_checkpoint(net, str(tmp_path / f"{step}.ckpt"))
                callback.recorder.log_checkpoint(tmp_path / f"{step}.ckpt")
                callback.recorder.log_metrics({"step": step}, name="own")

    tiny.model(net).fit(3, tiny.data(), tiny.data(), callbacks=[Logging(), callback], dataset_sink_mode=False)
    run = read_run(tmp_path)
    assert (run.training.epoch, run.training.steps, run.training.samples) == (3, 9, 30)
    assert [(each.epoch, each.step) for each in run.training.checkpoints] == [(2, 4), (2, 6)]
    assert [each.step for each in run.evaluations if each.name] == [4, 6]
    assert read_curves(tmp_path)["done"] == [(step, step) for step in range(9)]
