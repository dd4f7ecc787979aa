"""Each way of writing a training. With `record`, each is recorded in a folder of its name.

What each function returns is what really happened, and is printed as JSON. Name some ways to run only those.
"""

import copy
import gc
import itertools
import json
import os
import sys
import threading
import types
import weakref
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn, ops, save_checkpoint
from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint
from tiny import Net, arrays, data, digest, eager_step, parts, train

import lineage

WAYS = []


def way(function):
    WAYS.append(function)
    return function


def outcome(net, loss=None, **more):
    return {"weights": digest(net), "loss": None if loss is None else float(loss), **more}


def compiled_model():
    net, optimizer, loss_fn = parts()
    return net, Model(net, loss_fn, optimizer, metrics={"accuracy"})


class LastLoss(Callback):
    def on_train_step_end(self, run_context):
        self.loss = float(run_context.original_args().net_outputs)


@way
def model_train():
    (net, model), last = compiled_model(), LastLoss()
    saver = ModelCheckpoint("net", "saved", CheckpointConfig(save_checkpoint_steps=3))
    model.train(2, data(), [saver, last], dataset_sink_mode=False)
    return outcome(net, last.loss, **model.eval(data(10), dataset_sink_mode=False))


@way
def model_fit():
    (net, model), last = compiled_model(), LastLoss()
    model.fit(2, data(), data(10), callbacks=last, dataset_sink_mode=False, valid_dataset_sink_mode=False)
    return outcome(net, last.loss)


@way
def own_callback():
    (net, model), last, scores = compiled_model(), LastLoss(), []

    class Judge(Callback):
        def on_train_epoch_end(self, run_context):
            scores.append(model.eval(data(10), dataset_sink_mode=False)["accuracy"])
            save_checkpoint(net, f"judged{len(scores)}.ckpt")

    model.train(2, data(), callbacks=[Judge(), last], dataset_sink_mode=False)
    return outcome(net, last.loss, scores=scores)


@way
def eager():
    net, optimizer, loss_fn = parts()
    return outcome(net, train(eager_step(net, optimizer, loss_fn), data()))


@way
def jit():
    net, optimizer, loss_fn = parts()

    def forward(x, y):
        logits = net(x)
        return loss_fn(logits, y), logits

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)

    @ms.jit
    def step(x, y):
        (value, logits), grads = grad_fn(x, y)
        return logits.mean(), ops.depend(value, optimizer(grads))

    return outcome(net, train(lambda x, y: step(x, y)[1], data()))


@way
def jit_forward():
    net, optimizer, loss_fn = parts()

    @ms.jit
    def forward(x, y):
        return loss_fn(net(x), y)

    def step(x, y):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
        optimizer(grads)
        return loss

    return outcome(net, train(step, data()))


@way
def train_cell():
    net, optimizer, loss_fn = parts()
    return outcome(net, train(nn.TrainOneStepCell(nn.WithLossCell(net, loss_fn), optimizer), data()))


@way
def graph_train_cell():
    ms.set_context(mode=ms.GRAPH_MODE)
    return train_cell()


@way
def graph_model():
    ms.set_context(mode=ms.GRAPH_MODE)
    (net, model), last = compiled_model(), LastLoss()
    model.train(2, data(), last, dataset_sink_mode=False)
    return outcome(net, last.loss)


@way
def one_iterator():
    net, optimizer, loss_fn = parts()
    step, batches = eager_step(net, optimizer, loss_fn), data().create_dict_iterator(num_epochs=2)
    for _ in range(2):
        for batch in batches:
            loss = step(batch["x"], batch["y"])
    return outcome(net, loss)


@way
def repeated():
    net, optimizer, loss_fn = parts()
    return outcome(net, train(eager_step(net, optimizer, loss_fn), data().repeat(2), epochs=1))


@way
def peeks_and_scores():
    net, optimizer, loss_fn = parts()
    step, rows, other = eager_step(net, optimizer, loss_fn), data(), data(10)
    next(rows.create_tuple_iterator())
    next(other.create_tuple_iterator())
    for _ in range(2):
        loss = train(step, rows, epochs=1)
        for scored in (rows, other):
            for x, y in scored:
                loss_fn(net(x), y)
    return outcome(net, loss)


@way
def no_dataset():
    net, optimizer, loss_fn = parts()
    step, other = eager_step(net, optimizer, loss_fn), iter(data(10))
    next(other)
    losses = [step(*map(ms.Tensor, arrays())) for _ in range(5)]
    save_checkpoint(net, "no_epoch.ckpt")
    return outcome(net, losses[-1])


@way
def accumulation():
    net, optimizer, loss_fn = parts()
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    for _ in range(2):
        held = []
        for x, y in data(32):
            held.append(grad_fn(x, y)[1])
            if len(held) == 2:
                optimizer(tuple(first + second for first, second in zip(held.pop(), held.pop())))
    return outcome(net)


class Generator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.up = nn.Dense(4, 4)

    def construct(self, x):
        return self.up(x)


@way
def gan(generator=None, critic=None):
    generator, critic = generator or Generator(), critic or Net()
    for_critic, for_generator = nn.SGD(critic.trainable_params(), 0.1), nn.Adam(generator.trainable_params())
    judge = ms.value_and_grad(
        lambda x: (critic(generator(x)) - critic(x)).mean(), None, for_critic.parameters
    )
    forge = ms.value_and_grad(lambda x: -critic(generator(x)).mean(), None, for_generator.parameters)
    for _ in range(2):
        for x, _ in data():
            critic_loss, grads = judge(x)
            for_critic(grads)
            for each in for_critic.parameters:
                each.requires_grad = False
            generator_loss, grads = forge(x)
            for_generator(grads)
            for each in for_critic.parameters:
                each.requires_grad = True
    return outcome(generator, losses=[float(critic_loss), float(generator_loss)])


@way
def gan_from_files():
    for name, kind in (("generator", Generator), ("critic", Net)):
        save_checkpoint(kind(), f"{name}.ckpt")
    ms.load_checkpoint("generator.ckpt", generator := Generator())
    ms.load_checkpoint("critic.ckpt", critic := Net())
    return gan(generator, critic)


@way
def files():
    net, optimizer, loss_fn = parts()
    step = eager_step(net, optimizer, loss_fn)
    train(step, data(), epochs=1)
    save_checkpoint(net, "first")
    loss = train(step, data(), epochs=1)
    ms.save_checkpoint(optimizer, "optimizer.ckpt")
    ms.save_checkpoint(net, "last.ckpt", async_save="thread" if ms.__version__ >= "2.1" else True)
    for each in threading.enumerate():
        if each.name == "asyn_save_ckpt":
            each.join()
    ms.export(net, ms.Tensor(arrays()[0]), file_name="shipped", file_format="MINDIR")
    return outcome(net, loss)


@way
def fine_tuning():
    net, optimizer, loss_fn = parts()
    ms.load_param_into_net(net, ms.load_checkpoint("first.ckpt"))
    return outcome(net, train(eager_step(net, optimizer, loss_fn), data()))


@way
def metrics():
    net, optimizer, loss_fn = parts()
    step, accuracy, scores = eager_step(net, optimizer, loss_fn), ms.train.Accuracy(), []
    for _ in range(2):
        loss = train(step, data(), epochs=1)
        accuracy.clear()
        for x, y in data(10):
            accuracy.update(net(x), y)
        scores.append(accuracy.eval())
    return outcome(net, loss, scores=scores)


@way
def sweep():
    losses = []
    for rate in (0.5, 0.25, 0.125):
        net, optimizer, loss_fn = parts(rate)
        losses.append(train(eager_step(net, optimizer, loss_fn), data()))
    return outcome(net, losses=losses)


@way
def own_recorder():
    net, optimizer, loss_fn = parts()
    step = eager_step(net, optimizer, loss_fn)
    with lineage.Recorder("mine/own_recorder", {"who": "me"}) as run:
        for _ in range(2):
            for x, y in data():
                run.log_step(loss := step(x, y))
            run.log_epoch()
        save_checkpoint(net, "unlogged.ckpt")
        run.log_metrics({"accuracy": 0.75})
    return outcome(net, loss)


@way
def own_description():
    net, optimizer, loss_fn = parts()
    step = eager_step(net, optimizer, loss_fn)
    with lineage.Recorder("mine/own_description") as run:
        run.describe(net, epochs=2)
        for _ in range(2):
            for x, y in data():
                run.log_scalars({"twice": 2 * (loss := step(x, y))})
    return outcome(net, loss)


@way
def dataset_of_a_dataset():
    net, optimizer, loss_fn = parts()
    inner = ds.NumpySlicesDataset(arrays(), ["x", "y"], shuffle=False)
    rows = ds.GeneratorDataset(
        lambda: inner.create_tuple_iterator(output_numpy=True), ["x", "y"], shuffle=False
    )
    return outcome(net, train(eager_step(net, optimizer, loss_fn), rows.batch(8)))


@way
def own_callbacks():
    (net, model), last = compiled_model(), LastLoss()
    model.train(2, data(), [lineage.TrainLineage("mine/own_callbacks"), last], dataset_sink_mode=False)
    save_checkpoint(net, "after_callbacks.ckpt")
    return outcome(net, last.loss, **model.eval(data(10), dataset_sink_mode=False))


@way
def generated_rows():
    net, optimizer, loss_fn = parts()
    rows = ds.GeneratorDataset(lambda: zip(*arrays()), ["x", "y"], shuffle=False).batch(8)
    return outcome(net, train(eager_step(net, optimizer, loss_fn), rows))


@way
def gradient_inside_jit():
    net, optimizer, loss_fn = parts()
    with_loss, weights = nn.WithLossCell(net, loss_fn), optimizer.parameters

    @ms.jit
    def step(x, y):
        value, grads = ms.value_and_grad(with_loss, None, weights)(x, y)
        return ops.depend(value, optimizer(grads))

    return outcome(net, train(step, data()))


class OwnStep(nn.Cell):
    def __init__(self, network, optimizer):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.grad = ops.GradOperation(get_by_list=True)

    def construct(self, x, y):
        loss = self.network(x, y)
        return ops.depend(loss, self.optimizer(self.grad(self.network, self.weights)(x, y)))


@way
def own_train_cell():
    net, optimizer, loss_fn = parts()
    return outcome(net, train(OwnStep(nn.WithLossCell(net, loss_fn), optimizer), data()))


@way
def own_graph_train_cell():
    ms.set_context(mode=ms.GRAPH_MODE)
    return own_train_cell()


class Backward(OwnStep):
    def construct(self, x, y):
        loss = self.network(x, y)
        return loss, self.grad(self.network, self.weights)(x, y)


class Update(OwnStep):
    def construct(self, grads):
        return self.optimizer(grads)


@way
def graph_cell_for_each_half():
    ms.set_context(mode=ms.GRAPH_MODE)
    net, optimizer, loss_fn = parts()
    backward, update = Backward(nn.WithLossCell(net, loss_fn), optimizer), Update(None, optimizer)

    def step(x, y):
        loss, grads = backward(x, y)
        update(ms.mutable(grads))
        return loss

    return outcome(net, train(step, data()))


class PenalisedLoss(nn.Cell):
    def __init__(self, weights):
        super().__init__(auto_prefix=False)
        self.weights, self.entropy = ms.ParameterTuple(weights), nn.CrossEntropyLoss()

    def construct(self, logits, y):
        return self.entropy(logits, y) + self.weights[0].square().sum()


@way
def penalty():
    net, optimizer, _ = parts()
    return outcome(net, train(eager_step(net, optimizer, PenalisedLoss(net.trainable_params())), data()))


@way
def scaled_loss():
    net, optimizer, loss_fn = parts()
    scaler = ms.amp.StaticLossScaler(1024)

    def forward(x, y):
        return scaler.scale(loss_fn(net(x), y))

    def step(x, y):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
        optimizer(scaler.unscale(grads))
        return scaler.unscale(loss)

    return outcome(net, train(step, data()))


@way
def two_optimizers():
    net, _, loss_fn = parts()
    body, head = nn.SGD(net.hidden.trainable_params(), 0.1), nn.SGD(net.out.trainable_params(), 0.2)
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, net.trainable_params())

    def step(x, y):
        loss, grads = grad_fn(x, y)
        body(grads[:2])
        head(grads[2:])
        return loss

    return outcome(net, train(step, data()))


@way
def counted_batches():
    """It never reads past an epoch's last batch."""
    net, optimizer, loss_fn = parts()
    step, rows = eager_step(net, optimizer, loss_fn), data()
    for _ in range(2):
        batches = rows.create_tuple_iterator()
        for _ in range(rows.get_dataset_size()):
            loss = step(*next(batches))
    return outcome(net, loss)


@way
def epoch_by_epoch():
    (net, model), last, rows = compiled_model(), LastLoss(), data()
    for _ in range(2):
        model.train(1, rows, last, dataset_sink_mode=False)
    return outcome(net, last.loss)


@way
def teacher():
    net, optimizer, loss_fn = parts()
    wise = Net()
    ms.load_checkpoint("first.ckpt", wise)
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)

    def step(x, _):
        loss, grads = grad_fn(x, wise(x).argmax(1).astype(ms.int32))
        optimizer(grads)
        return loss

    return outcome(net, train(step, data()))


def score(net, rows):
    accuracy = ms.train.Accuracy()
    accuracy.clear()
    for x, y in rows:
        accuracy.update(net(x), y)
    return accuracy.eval()


@way
def best_is_tested():
    net, optimizer, loss_fn = parts()
    step = eager_step(net, optimizer, loss_fn)
    train(step, data(), epochs=1)
    save_checkpoint(net, "best.ckpt")
    loss, last = train(step, data(), epochs=1), score(net, data(10))
    ms.load_checkpoint("best.ckpt", net)
    return outcome(net, loss, scores=[last, score(net, data(13))])


def copy_is_tested(make_copy, call):
    """One update of a metric, so that the last validation of the trained network is among its cells."""
    net, optimizer, loss_fn = parts()
    step, (x, y) = eager_step(net, optimizer, loss_fn), map(ms.Tensor, arrays(10))
    train(step, data(), epochs=1)
    save_checkpoint(net, "first.ckpt")
    early = copy.deepcopy(net)
    train(step, data(), epochs=1)
    net(x)
    best, metric = make_copy(early), ms.train.Accuracy()
    metric.update(call(best, x), y)
    return outcome(net, accuracy=metric.eval())


@way
def loaded_copy_is_called_in_parts():
    def loaded(_):
        ms.load_checkpoint("first.ckpt", best := Net())
        return best

    return copy_is_tested(loaded, lambda best, x: best.out(ops.relu(best.hidden(x))))


@way
def deep_copy_is_tested():
    return copy_is_tested(lambda early: early, lambda best, x: best(x))


@way
def gathered_outputs():
    def accuracy(outputs):
        metric = ms.train.Accuracy()
        metric.update(*(ops.concat(list(each)) for each in zip(*outputs)))
        return metric.eval()

    net, optimizer, loss_fn = parts()
    step, facts = eager_step(net, optimizer, loss_fn), {}
    for epoch in range(2):
        outputs = []
        for x, y in data():
            outputs.append((net(x), y))
            step(x, y)
        facts["train"] = accuracy(outputs)
        if not epoch:
            facts["valid"] = accuracy([(net(x), y) for x, y in data(10)])
            accuracy(outputs)
    for batch in [(net(x), y) for x, y in data(16)]:  # Results for single batches.
        accuracy([batch])
    return outcome(net, **facts)


def packed_data():
    """Six rows of four examples each."""
    x, y = arrays(24)
    rows = ds.NumpySlicesDataset((x.reshape(6, 16), y.reshape(6, 4)), ["x", "y"], shuffle=False)
    return rows.batch(2, drop_remainder=True).map(lambda x, y: (x.reshape(8, 4), y.reshape(8)), ["x", "y"])


@way
def packed_rows():
    train(eager_step(*(made := parts())), packed_data())
    return outcome(made[0])


@way
def packed_rows_under_model():
    net, model = compiled_model()
    model.train(2, packed_data(), dataset_sink_mode=False)
    return outcome(net)


@way
def best_is_printed_again():
    step = eager_step(*(made := parts()))
    if "record" in sys.argv:
        lineage.autolog("runs/best_is_printed_again", metrics={"f1": "f1 (.*)", "mae": "mae (.*)"})
    for f1 in (0.75, 0.5, 0.5):
        train(step, data(), epochs=1)
        print("mae 2", file=sys.stderr)
        print(f"f1 {f1}", file=sys.stderr)
    print("best f1 0.75", file=sys.stderr)
    return outcome(made[0])


def gradients_after_training(rate):
    net, optimizer, loss_fn = parts()
    loss, (x, y) = train(eager_step(net, optimizer, loss_fn), data()), map(ms.Tensor, arrays())
    for _ in range(8):
        grads = ms.grad(lambda: loss_fn(net(x), y), None, optimizer.parameters)()
        for weight, gradient in zip(optimizer.parameters, grads):
            weight.set_data(weight - rate * gradient)
    save_checkpoint(net, f"after_gradients_{rate}.ckpt")
    return outcome(net, loss)


@way
def polished_by_hand():
    return gradients_after_training(0.5)


@way
def gradients_are_only_looked_at():
    return gradients_after_training(0)


@way
def listed_rates_beside_another_network():
    rates, other = [0.5, 0.4, 0.3, 0.2, 0.1, 0.05], Net()
    other(ms.Tensor(arrays()[0]))
    train(eager_step(*(made := parts(rates))), data())
    return outcome(made[0], rates=rates)


@way
def folds_with_baselines():
    facts = {}
    for rate in (0.5, 0.25):
        step, rows = eager_step(*(made := parts(rate))), data()
        before = score(made[0], data(10))
        train(step, rows)
        facts[str(rate)] = [before, score(made[0], data(10)), score(made[0], rows)]
    return facts


@way
def arrays_after_model():
    net, optimizer, loss_fn = parts()
    Model(net, loss_fn, optimizer).train(2, data(), dataset_sink_mode=False)
    step = eager_step(net, optimizer, loss_fn)
    for _ in range(3):
        step(*map(ms.Tensor, arrays()))
    save_checkpoint(net, "after_arrays.ckpt")
    return outcome(net)


@way
def accumulation_across_repeats():
    """Five batches a pass, and an update after every second."""
    net, optimizer, loss_fn = parts()
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    for number, batch in enumerate(data(40).repeat(2), 1):
        _, grads = grad_fn(*batch)
        if number % 2 == 0:
            optimizer(grads)
            save_checkpoint(net, f"across_{number}.ckpt")
    return outcome(net)


@way
def zipped():
    step, short, long = eager_step(*(made := parts())), data(), data(40)
    for _ in range(2):
        for _, batch in zip(long, short):
            step(*batch)
    return outcome(made[0])


@way
def interleaved():
    def endless(dataset):
        while True:
            yield from dataset.create_tuple_iterator(num_epochs=1)

    step, streams = eager_step(*(made := parts())), [endless(data()), endless(data(20))]
    for number in range(14):
        if number % 2 == 0:
            batch = next(streams[number // 2 % 2])
        step(*batch)
    save_checkpoint(made[0], "interleaved.ckpt")
    return outcome(made[0])


@way
def short_batch_is_dropped():
    step, rows = eager_step(*(made := parts())), data()
    for _ in range(2):
        for x, y in rows:
            if len(x) < 8:
                break
            step(x, y)
    return outcome(made[0])


@way
def one_batch_ahead():
    step, rows = eager_step(*(made := parts())), data()
    for _ in range(2):
        batch = next(batches := iter(rows))
        while batch:
            coming = next(batches, None)
            step(*batch)
            batch = coming
    save_checkpoint(made[0], "ahead.ckpt")
    return outcome(made[0])


@way
def left_early():
    net, optimizer, loss_fn = parts()
    step, rows = eager_step(net, optimizer, loss_fn), data()
    train(step, rows, epochs=1)
    for x, y in rows:
        loss = step(x, y)
        break
    return outcome(net, loss)


@way
def scaled_by_hand():
    (net, optimizer, loss_fn), loss_scale = parts(), 128.0

    def forward(x, y):
        return loss_fn(net(x), y) * loss_scale

    def step(x, y):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
        optimizer(tuple(each / loss_scale for each in grads))
        return loss / loss_scale

    return outcome(net, train(step, data()))


@way
def memory_of_a_sweep():
    made, alive = [], []

    def trial():
        (net, optimizer, loss_fn), rows = parts(), data()
        net(ms.Tensor(arrays()[0]))
        gc.collect()
        alive.append(sum(each() is not None for each in made))
        train(eager_step(net, optimizer, loss_fn), rows, epochs=1)
        made.extend(map(weakref.ref, (net, optimizer, loss_fn)))
        return weakref.ref(rows)

    first_data = trial()
    trial()
    gc.collect()
    return {"alive": alive, "has_first_data": first_data() is not None}


@way
def metric_in_a_callback():
    (net, model), scores = compiled_model(), []

    class Judge(Callback):
        def on_train_epoch_end(self, run_context):
            scores.append(score(net, data(10)))

    model.train(2, data(), Judge(), dataset_sink_mode=False)
    return outcome(net, scores=scores)


def trained(rate=0.1):
    train(eager_step(*(made := parts(rate))), data(), epochs=1)
    return made[0]


def error_of(*outputs):
    """One metric for each function, all in one pass."""
    metrics = [ms.train.MAE() for _ in outputs]
    for x, _ in data(10):
        for metric, output in zip(metrics, outputs):
            metric.update(output(x), x[:, :3])
    return [each.eval() for each in metrics]


@way
def twin_is_scored_too():
    twin, net = Net(), trained()
    return outcome(net, scores=error_of(net, twin))


@way
def twins_run_together():
    twin, net, pair = Net(), trained(), []

    def both(x):
        pair[:] = net(x), twin(x)
        return pair[1]

    return outcome(net, scores=error_of(both, lambda _: pair[0]))


@way
def folds_are_scored_last():
    first, second = trained(0.5), trained(0.25)
    scores = error_of(first, second)
    return outcome(first, scores=scores, ensemble=error_of(lambda x: (first(x) + second(x)) / 2))


@way
def twin_is_saved():
    (net, model), options = compiled_model(), CheckpointConfig(3, saved_network=Net())
    model.train(2, data(), ModelCheckpoint("twin", "twins", options), dataset_sink_mode=False)
    return outcome(net)


@way
def copies_are_saved():
    net, optimizer, loss_fn = parts()
    step = eager_step(net, optimizer, loss_fn)
    train(step, data(), epochs=1)
    best = copy.deepcopy(net)
    train(step, data(), epochs=1)
    save_checkpoint(best, "copy_of_best.ckpt")
    save_checkpoint([{"name": each.name, "data": each} for each in net.get_parameters()], "listed.ckpt")
    ms.load_param_into_net(shipped := Net(), net.parameters_dict())
    save_checkpoint(shipped, "copy_of_last.ckpt")
    save_checkpoint(Net(), "next_fold.ckpt")
    return outcome(net)


@way
def cycled():
    step = eager_step(*(made := parts()))
    losses = [step(x, y) for x, y in itertools.islice(itertools.cycle(data()), 10)]
    return outcome(made[0], losses[-1])


@way
def cached_by_hand():
    step, kept = eager_step(*(made := parts())), []
    for batch in data():
        kept.append(batch)
        step(*batch)
    for batch in kept * 2:
        step(*batch)
    return outcome(made[0])


@way
def joined_repeats():
    step = eager_step(*(made := parts()))
    for number, batch in enumerate(data(16).repeat(2) + data(16).repeat(1), 1):
        step(*batch)
        if number % 2 == 0:
            save_checkpoint(made[0], f"joined{number // 2}.ckpt")
    return outcome(made[0])


@way
def oversampled():
    train(eager_step(*(made := parts())), data(8).repeat(3) + data(16), epochs=1)
    return outcome(made[0])


@way
def dict_column():
    step = eager_step(*(made := parts()))
    items = [{"x": x, "y": np.array(y)} for x, y in zip(*arrays(16))]

    def collate(rows, _):
        return {key: np.stack([each[key] for each in rows]) for key in rows[0]}

    if not ms.__version__.startswith("2.0."):
        for (item,) in ds.GeneratorDataset(items, "item", shuffle=False).batch(8, per_batch_map=collate):
            step(item["x"], item["y"])
    return outcome(made[0])


@way
def weighted_by_1024():
    net, optimizer, loss_fn = parts(1e-4)
    return outcome(net, train(eager_step(net, optimizer, lambda *both: loss_fn(*both) * 1024), data()))


@way
def scale_is_cast():
    (net, optimizer, loss_fn), scaler = parts(), ms.amp.StaticLossScaler(1024)

    def forward(x, y):
        loss, factor = loss_fn(net(x), y), scaler.scale_value
        return loss * factor.astype(loss.dtype)

    def step(x, y):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
        optimizer(scaler.unscale(grads))
        return scaler.unscale(loss)

    return outcome(net, train(step, data()))


@way
def built_beforehand():
    made = [parts(rate) for rate in (0.5, 0.25)]
    for step in [eager_step(*each) for each in made]:
        step(*map(ms.Tensor, arrays()))
    return outcome(made[0][0])


@way
def agent():
    """Its actor and critic do not use each other, and each takes two steps in a row."""

    class Agent:
        def __init__(self):
            (actor, self.for_actor, loss_fn), (critic, self.for_critic, _) = parts(), parts()
            self.steps = [
                eager_step(actor, self.for_actor, loss_fn),
                eager_step(critic, self.for_critic, loss_fn),
            ]

        def learn(self):
            return [float(step(*map(ms.Tensor, arrays()))) for step in self.steps for _ in range(2)]

    made = Agent()
    return {"losses": [made.learn() for _ in range(2)][-1]}


@way
def two_tasks():
    net, optimizer, loss_fn = parts()
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    for x, y in data():
        first, second = grad_fn(x, y)[1], grad_fn(-x, y)[1]
        optimizer(tuple(a + b for a, b in zip(first, second)))
    return outcome(net)


@way
def unapplied_gradients():
    net, optimizer, loss_fn = parts()
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    for number, (x, y) in enumerate(data(40)):
        loss, grads = grad_fn(x, y)
        if number % 2 == 0:
            optimizer(grads)
    return outcome(net, loss)


@way
def two_threads():
    """MindSpore's gradients are not safe among threads, so the steps alternate."""
    turns, rates = [threading.Semaphore(1), threading.Semaphore(0)], (0.5, 0.25)
    made = [parts(rate) for rate in rates]

    def work(number):
        step = eager_step(*made[number])
        for _ in range(3):
            turns[number].acquire()
            float(step(*map(ms.Tensor, arrays())))
            turns[1 - number].release()

    threads = [threading.Thread(target=work, args=[number]) for number in range(2)]
    for action in ("start", "join"):
        for each in threads:
            getattr(each, action)()
    return outcome(made[0][0])


if not ms.__version__.startswith("2.0."):

    @way
    def skipped_updates():
        class Own(nn.AdamWeightDecay):
            pass

        net, _, loss_fn = parts()
        optimizer, numbers = Own(net.trainable_params(), 0.01), itertools.count(1)
        with_loss = nn.WithLossCell(net, loss_fn)
        grad_fn = ms.value_and_grad(with_loss, None, optimizer.parameters)

        @ms.jit
        def step(x, y, is_due):
            loss, grads = grad_fn(x, y)
            if is_due:
                optimizer(grads)
            return loss

        train(lambda x, y: step(x, y, ms.Tensor(next(numbers) % 2 == 0)), data(32))
        save_checkpoint(net, "skipped.ckpt")
        return outcome(net)

    @way
    def compiled_data_sink():
        """MindSpore's own `data_sink`. Only its check of the device and the queue are stand-ins."""
        (net, optimizer, loss_fn), batch = parts(), next(iter(data()))

        class Queue(nn.Cell):
            def construct(self):
                return batch[0], batch[1]

        with_loss, sinking = nn.WithLossCell(net, loss_fn), sys.modules["mindspore.train.data_sink"]
        grad_fn = ms.value_and_grad(with_loss, None, optimizer.parameters)
        sinking._init_sink_dataset = lambda *_: (Queue(), False)
        sinking.context = types.SimpleNamespace(
            GRAPH_MODE=ms.GRAPH_MODE,
            get_context=lambda key: "GPU" if key == "device_target" else ms.get_context(key),
        )

        def step(x, y):
            loss, grads = grad_fn(x, y)
            optimizer(grads)
            return loss

        sunk = ms.data_sink(step, data(), sink_size=3, jit_config=ms.JitConfig())
        return outcome(net, [sunk() for _ in range(2)][-1])

    @way
    def scheduler():
        from mindspore.experimental import optim

        net, _, loss_fn = parts()
        optimizer = optim.SGD(net.trainable_params(), 0.1)
        step, halving = eager_step(net, optimizer, loss_fn), optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for _ in range(2):
            loss = train(step, data(), epochs=1)
            halving.step()
        return outcome(net, loss)

    @way
    def bytecode():
        net, optimizer, loss_fn = parts()
        step = ms.jit(eager_step(net, optimizer, loss_fn), capture_mode="bytecode")
        return outcome(net, train(step, data()))

    @way
    def bytecode_forward():
        net, optimizer, loss_fn = parts()
        forward = ms.jit(lambda x, y: loss_fn(net(x), y), capture_mode="bytecode")

        def step(x, y):
            loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
            optimizer(grads)
            return loss

        return outcome(net, train(step, data()))


@way
def each_trial_reads_its_own_file():
    """The last of all, since later runs get these files too."""
    for name, rate in (("first", 0.5), ("second", 0.25)):
        Path(f"{name}.txt").read_text()
        train(eager_step(*(made := parts(rate))), data())
        if name == "first":
            Path("test.txt").read_text()
            made[0](ms.Tensor(arrays()[0]))
    return outcome(made[0])


outcomes = {}
for each in [each for each in WAYS if each.__name__ in sys.argv] or WAYS:
    if "record" in sys.argv:
        lineage.autolog(os.path.join("runs", each.__name__))
    ms.set_context(mode=ms.PYNATIVE_MODE)
    ms.set_seed(1)
    np.random.seed(1)
    outcomes[each.__name__] = each()
print(json.dumps(outcomes))
