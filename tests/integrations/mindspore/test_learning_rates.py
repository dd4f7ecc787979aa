import math

import pytest
from mindspore.train import LearningRateScheduler

from lineage import Recorder, TrainLineage, read_curves, read_run
from lineage.run import ParameterGroup
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import VERSION, Tiny, momentum, ms, nn, train

pytestmark = pytest.mark.mindspore
Schedule = nn.learning_rate_schedule.LearningRateSchedule


def trained(folder, rate, **options):
    net = Tiny()
    return train(folder, tiny.model(net, momentum(net, rate)), **options)


def test_a_list_gives_its_first_rate_and_the_range_that_was_used(tmp_path):
    run = trained(tmp_path, [0.2, 0.3, 0.1, 0.05, 0.04, 0.03, 0.9, 0.001], epochs=2)
    assert run.training.learning_rate == 0.2
    assert run.training.parameter_groups == (ParameterGroup(0.2, "list", 0.03, 0.3, 0.0, 4),)
    assert {(1, 0.2), (3, 0.1), (6, 0.03)} <= set(read_curves(run)["learning_rate"])


def test_a_schedule_cell_gives_its_first_rate_kind_and_range(tmp_path, mode):
    (group,) = trained(tmp_path, nn.CosineDecayLR(0.01, 0.1, 10), epochs=2).training.parameter_groups
    at_step_5 = 0.01 + 0.09 * (1 + math.cos(math.pi * 5 / 10)) / 2
    assert (group.learning_rate, group.schedule, group.max_learning_rate) == (0.1, "CosineDecayLR", 0.1)
    assert group.min_learning_rate == pytest.approx(at_step_5)


def test_the_peak_of_a_users_warm_up_is_found_in_the_middle_of_an_epoch(tmp_path):
    class Triangle(Schedule):
        def construct(self, step):
            return 0.1 - ms.ops.abs(step.astype(ms.float32) - 37.0) * 0.001

    (group,) = trained(tmp_path, Triangle(), dataset=tiny.data(400)).training.parameter_groups
    assert (group.learning_rate, group.schedule) == (pytest.approx(0.063), "Triangle")
    assert (group.min_learning_rate, group.max_learning_rate) == (pytest.approx(0.038), 0.1)


@pytest.mark.parametrize("holder", [nn.CellList, list, lambda cells: dict(enumerate(cells))])
def test_a_schedule_of_nested_and_jitted_cells_is_read_without_compiling(tmp_path, monkeypatch, holder):
    class WarmCosine(Schedule):
        def __init__(self):
            super().__init__()
            self.parts = holder([nn.WarmUpLR(0.1, 40), nn.CosineDecayLR(0.01, 0.09, 200)])

        @ms.jit
        def construct(self, step):
            return self.parts[0](step) if step <= self.parts[0].warmup_steps else self.parts[1](step - 40)

    net = Tiny()
    optimizer = momentum(net, WarmCosine())
    monkeypatch.setattr(nn.Cell, "__call__", lambda *_: pytest.fail("a cell was called"))
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, optimizer)
        optimizer.global_step.set_data(ms.Tensor([100], ms.int32))
        run.log_step()
    assert read_run(tmp_path).training.parameter_groups == (
        ParameterGroup(0.0, "WarmCosine", 0.0, 0.1, 0.0, 4),
    )


class Holding(Schedule):
    def __init__(self):
        super().__init__()
        self.operators = [ms.ops.operations.comm_ops._GetTensorSlice()]

    def construct(self, step):
        pytest.fail("it was called")


class Making(Schedule):
    def construct(self, step):
        pytest.fail("it was called")
        return ms.ops.AllReduce()(step)


@pytest.mark.parametrize("kind", [Holding, Making])
def test_a_schedule_that_communicates_is_never_called(tmp_path, kind):
    net = Tiny()
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, momentum(net, kind()))
        run.log_step()
    assert read_run(tmp_path).training.parameter_groups == (
        ParameterGroup(None, kind.__name__, None, None, 0.0, 4),
    )


def test_a_resumed_optimizer_starts_at_its_own_step(tmp_path):
    net = Tiny()
    optimizer = momentum(net, [0.5, 0.4, 0.3, 0.2, 0.1])
    optimizer.global_step.set_data(ms.Tensor([2], ms.int32))
    assert train(tmp_path, tiny.model(net, optimizer)).training.learning_rate == 0.3


def test_each_parameter_group_is_recorded_in_the_users_order(tmp_path):
    net = Tiny()
    groups = [
        {"params": net.head.trainable_params(), "lr": [0.3, 0.2, 0.1], "weight_decay": 0.01},
        {"params": [net.body.weight]},
        {"params": [net.body.bias], "lr": 0.5},
        {"order_params": net.trainable_params()},
    ]
    training = train(tmp_path, tiny.model(net, nn.Adam(groups, 0.001, weight_decay=0.25))).training
    assert training.learning_rate == 0.3
    assert training.parameter_groups == (
        ParameterGroup(0.3, "list", 0.1, 0.3, 0.01, 2),
        ParameterGroup(0.001, weight_decay=0.25, tensors=1),
        ParameterGroup(0.5, weight_decay=0.25, tensors=1),
    )
    assert (training.optimizer_settings["beta1"], training.optimizer_settings["eps"]) == (0.9, 1e-8)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_callback_that_lowers_the_rate_after_each_step_does_not_change_the_first(tmp_path, side):
    halving = LearningRateScheduler(lambda rate, step: rate / 2)
    (group,) = trained(tmp_path, 0.1, **{side: [halving]}).training.parameter_groups
    assert (group.learning_rate, group.schedule, group.min_learning_rate) == (0.1, "assigned", 0.025)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_callback_that_sets_the_rate_before_each_step_gives_the_first(tmp_path, side):
    class WarmUp(tiny.Callback):
        def on_train_step_begin(self, run_context):
            args = run_context.original_args()
            args.optimizer.learning_rate.set_data(ms.Tensor(0.25 * args.cur_step_num, ms.float32))

    assert trained(tmp_path, 0.1, **{side: [WarmUp()]}).training.learning_rate == 0.25


def test_a_rate_that_a_loop_assigns_at_each_epoch_has_the_range_of_its_steps(tmp_path):
    net = Tiny()
    optimizer = momentum(net, 0.125)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, optimizer)
        for next_rate in (0.5, 0.0625, 0.25, 0.001):  # No step uses the last.
            for _ in range(10):
                run.log_step()
            optimizer.learning_rate.set_data(ms.Tensor(next_rate, ms.float32))
            run.log_epoch()
    assert read_run(tmp_path).training.parameter_groups == (
        ParameterGroup(0.125, "assigned", 0.0625, 0.5, 0.0, 4),
    )
    used = [rate for rate in (0.125, 0.5, 0.0625, 0.25) for _ in range(10)]
    curve = read_curves(tmp_path)["learning_rate"]
    assert [rate for _, rate in curve] == [used[step - 1] for step, _ in curve]
    assert {rate for _, rate in curve} == set(used)


@pytest.mark.parametrize("order", [1, -1])
def test_each_point_of_a_rate_that_a_callback_assigns_after_each_step_is_that_steps(tmp_path, order):
    net, used = Tiny(), [0.125, 0.5, 0.25, 0.0625, 0.375] * 4
    optimizer = momentum(net, used[0])

    class Cycle(ms.train.Callback):
        def on_train_step_end(self, run_context):
            rate = used[run_context.original_args().cur_step_num]
            optimizer.learning_rate.set_data(ms.Tensor(rate, ms.float32))

    model = ms.train.Model(net, nn.CrossEntropyLoss(), optimizer)
    model.train(3, tiny.data(), [TrainLineage(tmp_path, True), Cycle()][::order], dataset_sink_mode=False)
    curve = read_curves(tmp_path)["learning_rate"]
    assert [rate for _, rate in curve] == [used[step - 1] for step, _ in curve]
    assert curve[-1][0] == read_run(tmp_path).training.steps


def test_a_users_optimizer_has_the_rate_of_its_base_class_only_if_it_asks_for_that(tmp_path):
    class Asking(nn.Optimizer):
        def construct(self, gradients):
            return self.get_lr()

    class Ignoring(nn.Optimizer):
        def construct(self, gradients):
            return self.global_step * 0.5

    class Derived(nn.SGD):
        def __init__(self, rate, weights):
            super().__init__(weights, rate)
            self.update = super().construct

        def construct(self, gradients):
            return self.update(gradients)

    for kind, rate in ((Asking, 0.125), (Ignoring, None), (Derived, 0.125)):
        with Recorder(tmp_path / kind.__name__, raise_exception=True) as run:
            run.describe(net := Tiny(), kind(0.125, net.trainable_params()))
            run.log_step(1.0)
        assert read_run(run.folder).training.learning_rate == rate
        assert ("learning_rate" in read_curves(run.folder)) == bool(rate)


def test_a_rate_that_has_changed_unseen_has_no_range(tmp_path):
    net = Tiny()
    optimizer = momentum(net, 0.125)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, optimizer)
        for step in range(12):
            optimizer.learning_rate.set_data(ms.Tensor(0.125 if step < 8 else 0.0625, ms.float32))
            run.log_step()
    (group,) = read_run(tmp_path).training.parameter_groups
    assert (group.schedule, group.min_learning_rate, group.max_learning_rate) == ("assigned", None, None)


@pytest.mark.skipif(VERSION < (2, 2), reason="MindSpore has no experimental optimizers yet")
def test_an_experimental_optimizer_is_described_too(tmp_path):
    from mindspore.experimental import optim

    net = Tiny()
    groups = [{"params": net.body.trainable_params(), "lr": 0.5}, {"params": net.head.trainable_params()}]
    with Recorder(tmp_path, raise_exception=True) as run:
        optimizer = optim.SGD(groups, lr=0.1, momentum=0.7, weight_decay=0.01)
        run.describe(net, optimizer)
        run.log_step()
        optimizer.param_groups[0]["lr"] = 0.25
        run.log_step()
    training = read_run(tmp_path).training
    assert (training.optimizer, training.optimizer_settings["momentum"]) == ("SGD", 0.7)
    assert [each.schedule for each in training.parameter_groups] == ["assigned", None]
    assert [(each.learning_rate, each.weight_decay) for each in training.parameter_groups] == [
        (0.5, 0.01),
        (0.1, 0.01),
    ]


def test_an_optimizer_that_does_not_keep_its_arguments_is_read_from_its_attributes(tmp_path):
    net = Tiny()
    plain = nn.AdamWeightDecay(net.trainable_params(), 0.01, beta1=0.8, weight_decay=0.05)
    training = train(tmp_path, tiny.model(net, plain)).training
    assert training.optimizer_settings == {"beta1": 0.8, "beta2": 0.999, "eps": 1e-6, "weight_decay": 0.05}
    assert training.parameter_groups == (ParameterGroup(0.01, weight_decay=0.05, tensors=4),)
    groups = [
        {"params": net.head.trainable_params(), "lr": 0.5},
        {"params": [net.body.weight], "weight_decay": 0.1},
        {"params": [net.body.bias]},
        {"order_params": net.trainable_params()},
    ]
    found = train(tmp_path, tiny.model(net, nn.AdamWeightDecay(groups, 0.01))).training.parameter_groups
    assert [(each.learning_rate, each.weight_decay) for each in found] == [(0.5, 0), (0.01, 0.1), (0.01, 0)]


def test_the_rate_is_that_of_the_optimizer_inside_lars_and_unknown_where_adafactor_derives_it(tmp_path):
    net = Tiny()
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, nn.LARS(momentum(net)))
        run.describe(net, nn.AdaFactor(net.trainable_params()))
    adafactor = read_run(tmp_path)
    lars = adafactor.earlier[0].training
    assert (lars.optimizer, lars.learning_rate, lars.optimizer_settings["momentum"]) == ("LARS", 0.1, 0.9)
    assert adafactor.training.learning_rate is None


def test_an_optimizer_that_a_later_callback_resumes_starts_at_its_own_step(tmp_path):
    class Resuming(tiny.Callback):
        def on_train_begin(self, run_context):
            run_context.original_args().optimizer.global_step.set_data(ms.Tensor([2], ms.int32))

    assert trained(tmp_path, [0.5, 0.4, 0.3, 0.2, 0.1], after=[Resuming()]).training.learning_rate == 0.3


def test_a_rate_that_a_loop_replaces_before_its_first_step_is_not_recorded(tmp_path):
    net = Tiny()
    optimizer = momentum(net, 1.0)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, optimizer)
        for rate in (0.125, 0.5, 0.25):
            optimizer.learning_rate.set_data(ms.Tensor(rate, ms.float32))
            run.log_step()
    training = read_run(tmp_path).training
    assert training.learning_rate == 0.125
    assert training.parameter_groups == (ParameterGroup(0.125, "assigned", 0.125, 0.5, 0.0, 4),)


@pytest.mark.skipif(VERSION < (2, 2), reason="MindSpore has no experimental optimizers yet")
def test_the_first_rate_stands_though_a_scheduler_steps_before_the_step_is_logged(tmp_path):
    from mindspore.experimental import optim

    net = Tiny()
    optimizer = optim.SGD(net.trainable_params(), lr=0.5)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, optimizer)
        for _ in range(2):
            scheduler.step()
            run.log_step()
    training = read_run(tmp_path).training
    assert (training.learning_rate, training.parameter_groups[0].max_learning_rate) == (0.5, 0.5)
