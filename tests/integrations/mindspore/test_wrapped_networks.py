import pytest

from lineage import Recorder, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import VERSION, Model, Tiny, cross_entropy, momentum, ms, nn, np, train

pytestmark = pytest.mark.mindspore
CROSS_ENTROPY = "SoftmaxCrossEntropyWithLogits"


class Objective(nn.Cell):
    def __init__(self, inner, judge):
        super().__init__()
        self.inner, self.judge = inner, judge

    def construct(self, x, y):
        return self.judge(self.inner(x), y)


class Clipping(nn.Cell):
    def __init__(self, objective, updater):
        super().__init__(auto_prefix=False)
        self.objective, self.updater = objective, updater
        self.gradient = ms.value_and_grad(objective, None, updater.parameters)

    def construct(self, x, y):
        loss, gradients = self.gradient(x, y)
        return ms.ops.depend(loss, self.updater(ms.ops.clip_by_global_norm(gradients, 1.0)))


class Focal(nn.Cell):
    def __init__(self):
        super().__init__()
        self.base = cross_entropy()

    def construct(self, logits, y):
        return self.base(logits, y) * 2.0


class Distilling(nn.Cell):
    def __init__(self, student, teacher):
        super().__init__()
        self.student, self.teacher, self.criterion = student, teacher, nn.MSELoss()

    def construct(self, x, y):
        return self.criterion(self.student(x), self.teacher(x))


class Linear(nn.Cell):
    """Not a wrapper: the user's whole model, with its loss built in."""

    def __init__(self):
        super().__init__()
        self.layer, self.loss = nn.Dense(4, 3), cross_entropy()

    def construct(self, x, y):
        return self.loss(self.layer(x), y)


class Probe(nn.Cell):
    def __init__(self, backbone):
        super().__init__()
        self.backbone, self.head, self.loss = backbone, nn.Dense(3, 3), cross_entropy()

    def construct(self, x, y):
        return self.loss(self.head(self.backbone(x)), y)


def scaled(net):
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9, loss_scale=128.0)
    return Model(nn.TrainOneStepCell(nn.WithLossCell(net, cross_entropy()), optimizer, sens=128.0))


def amp_by_hand(net):
    return Model(
        ms.amp.build_train_network(net, momentum(net), cross_entropy(), "O2", loss_scale_manager=None)
    )


WRAPPINGS = {
    "WithLossCell": lambda net: Model(nn.WithLossCell(net, cross_entropy()), optimizer=momentum(net)),
    "TrainOneStepCell with loss scaling": scaled,
    "own cells that clip gradients": lambda net: Model(
        Clipping(Objective(net, cross_entropy()), momentum(net))
    ),
    "amp by hand": amp_by_hand,
    "amp by Model": lambda net: tiny.model(net, amp_level="O2", loss_scale_manager=None),
}


def names(training):
    return training.network, training.optimizer, training.loss_function


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_the_inner_network_optimizer_and_loss_are_found(tmp_path, wrapping):
    training = train(tmp_path, WRAPPINGS[wrapping](Tiny())).training
    assert names(training) == ("Tiny", "Momentum", CROSS_ENTROPY)
    assert training.learning_rate == 0.1
    assert len(training.final_weights) == 4


@pytest.mark.parametrize("level", ["O1", "O3"])
def test_a_network_that_amp_rewrote_keeps_its_name(tmp_path, level):
    net = ms.amp.auto_mixed_precision(Tiny(), level)
    training = train(tmp_path, tiny.model(net)).training
    assert (training.network, training.amp_level) == ("Tiny", level if VERSION > (2, 0) else None)


def test_the_amp_level_of_a_model_is_recorded_where_mindspore_notes_it(tmp_path):
    training = train(tmp_path, tiny.model(amp_level="O1")).training
    assert (training.network, training.amp_level) == ("Tiny", "O1" if VERSION > (2, 0) else None)
    assert training.final_weights != training.initial_weights


def test_a_cell_that_scales_the_loss_dynamically_is_neither_network_nor_loss(tmp_path):
    net = Tiny()
    scale = nn.DynamicLossScaleUpdateCell(1024, 2, 1000)
    cell = nn.TrainOneStepWithLossScaleCell(nn.WithLossCell(net, cross_entropy()), momentum(net), scale)
    # Its overflow check has no CPU kernel in most versions, so it is described and not run.
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(cell)
    assert names(read_run(tmp_path).training) == ("Tiny", "Momentum", CROSS_ENTROPY)


def test_a_users_own_loss_is_named_and_not_the_one_inside_it(tmp_path):
    net = Tiny()
    run = train(tmp_path, Model(nn.WithLossCell(net, Focal()), optimizer=momentum(net)))
    assert names(run.training) == ("Tiny", "Momentum", "Focal")


def test_the_student_is_the_network_of_a_distillation(tmp_path):
    student = Tiny()
    run = train(tmp_path, Model(Distilling(student, nn.Dense(4, 3)), optimizer=momentum(student)))
    assert names(run.training) == ("Tiny", "Momentum", "MSELoss")


def test_a_model_that_computes_its_own_loss_is_not_taken_for_its_only_layer(tmp_path):
    net = Linear()
    assert names(train(tmp_path, Model(net, optimizer=momentum(net))).training) == (
        "Linear",
        "Momentum",
        CROSS_ENTROPY,
    )


def test_a_model_with_a_frozen_backbone_is_not_taken_for_its_head(tmp_path):
    net = Probe(Tiny())
    assert train(tmp_path, Model(net, optimizer=momentum(net.head))).training.network == "Probe"


def test_the_loss_of_a_tuple_output_is_the_mean_of_its_first_item(tmp_path):
    class Step(nn.TrainOneStepCell):
        def construct(self, x, y):
            return super().construct(x, y), y

    ms.set_context(mode=ms.PYNATIVE_MODE)
    net, losses = Tiny(), tiny.Losses()
    per_row = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="none"))
    run = train(tmp_path, Model(Step(per_row, momentum(net))), after=[losses])
    assert np.isclose(run.training.loss, losses.seen[-1], rtol=1e-6)


def holding(name, arguments, inputs="x", **children):
    """A user's cell that was handed these children."""
    source = f"def __init__(self, {arguments}): pass\ndef construct(self, {inputs}): pass"
    methods = {}
    exec(source, methods)
    cell = nn.Cell.__new__(type(name, (nn.Cell,), {"__module__": __name__, **methods}))
    nn.Cell.__init__(cell)
    for attribute, child in children.items():
        setattr(cell, attribute, child)
    return cell


def described(folder, cell, optimizer):
    with Recorder(folder, raise_exception=True) as run:
        run.describe(cell, optimizer)
    return names(read_run(folder).training)


def test_a_name_that_would_be_a_guess_is_left_out(tmp_path):
    net, head = Tiny(), nn.Dense(3, 3)
    two_losses = holding("Detector", "net", net=net, class_loss=Focal(), box=nn.SmoothL1Loss())
    assert described(tmp_path, two_losses, momentum(net))[2] is None
    two_parts = holding("NetWithLoss", "backbone, head", "x, y", backbone=Tiny(), head=head)
    assert described(tmp_path, two_parts, momentum(two_parts))[0] is None


def test_a_generator_is_found_beside_its_discriminator_and_a_model_is_not_taken_for_its_backbone(tmp_path):
    net = Tiny()
    gan = holding("WithLossCellG", "net_d, net_g", net_d=nn.Dense(3, 1), net_g=net)
    assert described(tmp_path, gan, momentum(net))[0] == "Tiny"
    optimizers = [momentum(net.body), nn.SGD(net.head.trainable_params())]
    segmenter = holding("Segmenter", "backbone", backbone=net)
    assert described(tmp_path, segmenter, optimizers)[:2] == ("Segmenter", "Momentum, SGD")


class Average(nn.Cell):
    def __init__(self, network, *, holds_network):
        super().__init__()
        live = ms.ParameterTuple(network.get_parameters())
        self.live, self.shadow = network if holds_network else live, live.clone(prefix="shadow")


class Accumulating(nn.TrainOneStepCell):
    def __init__(self, network, optimizer, average=None):
        super().__init__(network, optimizer)
        self.average, self.kept = average, []
        self.gradient = ms.value_and_grad(network, None, optimizer.parameters)

    def construct(self, x, y):
        loss, grads = self.gradient(x, y)
        self.kept.append(grads)
        if len(self.kept) == 2:
            self.optimizer(tuple(a + b for a, b in zip(self.kept.pop(), self.kept.pop())))
        return loss


@pytest.mark.parametrize("holds_network", [False, True])
def test_a_moving_average_in_the_train_cell_is_no_part_of_the_network(tmp_path, holds_network):
    net = Tiny()
    average = Average(net, holds_network=holds_network)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(Accumulating(nn.WithLossCell(net, cross_entropy()), momentum(net), average))
    training = read_run(tmp_path).training
    assert (*names(training), training.parameters) == ("Tiny", "Momentum", CROSS_ENTROPY, 51)


def test_an_optimizer_that_updates_clones_trains_their_originals(tmp_path):
    net = Tiny()
    clones = ms.ParameterTuple(net.head.trainable_params()).clone(prefix="master", init="same")
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(nn.WithLossCell(net, cross_entropy()), nn.SGD(list(clones)))
    training = read_run(tmp_path).training
    assert (training.network, training.trained_parameters) == ("Tiny", 21)


@pytest.mark.skipif(VERSION < (2, 1), reason="MindSpore's optimizers do not count their updates yet")
def test_under_model_accumulated_batches_make_one_step(tmp_path):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net = Tiny()
    model = Model(Accumulating(nn.WithLossCell(net, cross_entropy()), momentum(net)))
    training = train(tmp_path, model, tiny.data(16), epochs=2, after=[tiny.saver(tmp_path, 4)]).training
    assert (training.epoch, training.steps, training.steps_per_epoch, training.samples) == (2, 4, 2, 32)
    assert [(each.epoch, each.step) for each in training.checkpoints] == [(1, 2), (2, 4)]


class Scaling(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network, self.loss_fn, self.loss_scale = network, cross_entropy(), 1024.0

    def construct(self, x, y):
        return self.loss_fn(self.network(x), y) * self.loss_scale


class LossSecond(nn.TrainOneStepCell):
    def __init__(self, network, optimizer):
        super().__init__(network, optimizer)
        self.gradient = ms.value_and_grad(network, None, optimizer.parameters)

    def construct(self, x, y):
        loss, grads = self.gradient(x, y)
        self.optimizer(grads)
        return x + 100, loss


def test_under_model_a_scaled_loss_is_unset_and_one_that_comes_second_is_found(tmp_path):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net = Tiny()
    assert (
        train(tmp_path / "scaled", Model(Scaling(net), optimizer=momentum(net, 1e-6))).training.loss is None
    )
    second = Model(LossSecond(nn.WithLossCell(net, cross_entropy()), momentum(net)))
    assert 0 < train(tmp_path / "second", second).training.loss < 5


class EverySecond(nn.Optimizer):
    def __init__(self, inner):
        super().__init__(0.1, inner.parameters)
        self.inner, self.calls = inner, []

    def construct(self, grads):
        self.calls.append(None)
        if len(self.calls) % 2 == 0:
            self.inner(grads)


@pytest.mark.skipif(VERSION < (2, 1), reason="MindSpore's optimizers do not count their updates yet")
def test_an_optimizer_that_accumulates_has_the_steps_of_the_one_inside_it(tmp_path):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net = Tiny()
    assert train(tmp_path, tiny.model(net, EverySecond(momentum(net))), tiny.data(16)).training.steps == 2


def test_a_file_that_names_the_weights_without_the_wrappers_prefix_is_known_to_hold_them(tmp_path):
    class Step(nn.Cell):
        def __init__(self, unet):
            super().__init__()
            self.unet = unet

    net, path = Tiny(), str(tmp_path / "unet.ckpt")
    assert next(Step(net).get_parameters()).name.startswith("unet.")
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(net, tiny.momentum(net))
        run.log_step()
        ms.save_checkpoint([{"name": name, "data": each} for name, each in net.parameters_and_names()], path)
        run.log_checkpoint(path)
    training = read_run(tmp_path).training
    assert training.checkpoints[0].weights == training.final_weights != ()
