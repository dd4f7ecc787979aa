"""Only Ascend and GPU sink. The stand-in calls the hooks as `Model` does there, around real CPU steps."""

import itertools
import time

import pytest
from mindspore.train import RunContext

from lineage import read_curves, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import nn

from lineage import TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


class Arguments(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def train_sinking(callback, dataset, epochs, sink_size, rate=(0.5, 0.4, 0.3, 0.2, 0.1, 0.05), after=None):
    net, loss = tiny.Tiny(), tiny.cross_entropy()
    optimizer = tiny.momentum(net, rate)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer)
    dataset.get_dataset_size()
    batches = itertools.cycle(list(dataset.create_tuple_iterator(num_epochs=1)))
    args = Arguments(
        network=net, train_network=step, optimizer=optimizer, loss_fn=loss, train_dataset=dataset
    )
    args.update(dataset_sink_mode=True, sink_size=sink_size, batch_num=sink_size, epoch_num=epochs)
    args.update(mode="train", cur_step_num=0, list_callback=[callback], train_dataset_element=())
    context = RunContext(args)
    with callback:
        callback.on_train_begin(context)
        for epoch in range(1, epochs + 1):
            args.cur_epoch_num = epoch
            callback.on_train_epoch_begin(context)
            args.cur_step_num += sink_size
            callback.on_train_step_begin(context)
            if epoch <= 200:  # Later epochs report the same loss again, which saves minutes.
                args.net_outputs = [step(*next(batches)) for _ in range(sink_size)][-1]
            if after:
                after(args)
            callback.on_train_step_end(context)
            callback.on_train_epoch_end(context)
        callback.on_train_end(context)


@pytest.mark.parametrize(
    ("drop_remainder", "epochs", "sink_size", "passes", "samples"),
    [(True, 2, 3, 3, 24), (False, 2, 3, 2, 20), (False, 3, 2, 2, None), (False, 6, 1, 2, 20)],
)
def test_an_epoch_is_a_pass_over_the_data_whatever_the_sink_size(
    tmp_path, drop_remainder, epochs, sink_size, passes, samples
):
    train_sinking(TrainLineage(tmp_path, True), tiny.source().batch(4, drop_remainder), epochs, sink_size)
    run = read_run(tmp_path)
    training = run.training
    assert (run.status, training.sink_mode, training.sink_size) == ("completed", True, sink_size)
    assert (training.steps, training.samples, training.dataset.size) == (6, samples, 10)
    assert (training.epoch, training.planned_epochs) == (passes, passes)
    assert training.model_epochs == (None if epochs == passes else epochs)
    assert (training.learning_rate, training.parameter_groups[0].min_learning_rate) == (0.5, 0.05)


def test_100_000_epochs_of_one_step_keep_the_file_under_a_megabyte(tmp_path):
    train_sinking(TrainLineage(tmp_path, True), tiny.data(4), epochs=100_000, sink_size=1, rate=0.001)
    run = read_run(tmp_path)
    assert (run.training.epoch, run.training.samples) == (100_000, 400_000)
    assert (tmp_path / run.files[0]).stat().st_size < 1_000_000


def test_after_the_first_minute_under_one_step_in_a_hundred_waits_for_the_device(tmp_path, monkeypatch):
    """On a clock by which each step takes 50 ms. The loss of step n is 1/n."""
    clock, waiting, real = {"step": 0, "start": time.monotonic()}, set(), tiny.ms.Tensor.asnumpy

    def after(args):
        clock["step"] = args.cur_step_num
        args.net_outputs = tiny.ms.Tensor(1 / args.cur_step_num, tiny.ms.float32)

    def asnumpy(tensor):
        waiting.add(clock["step"])
        return real(tensor)

    monkeypatch.setattr(time, "monotonic", lambda: clock["start"] + clock["step"] / 20)
    monkeypatch.setattr(tiny.ms.Tensor, "asnumpy", asnumpy)
    train_sinking(TrainLineage(tmp_path, True, snapshot=False), tiny.data(300), 7200, 1, 0.001, after)
    monkeypatch.undo()
    training, curve = read_run(tmp_path).training, dict(read_curves(tmp_path)["loss"])
    assert 0 < len([step for step in waiting if step > 1200]) < 60
    assert (training.epoch, training.loss_extremes["loss"].min_epoch) == (96, 96)
    assert [curve[step] for step in range(75, 7201, 75)] == pytest.approx(
        [1 / n for n in range(75, 7201, 75)]
    )
