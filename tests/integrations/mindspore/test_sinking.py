"""Only Ascend and GPU sink. The stand-in calls the hooks as `Model` does there, around real CPU steps."""

import itertools

import pytest
from mindspore.train import RunContext

from lineage import read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import nn

from lineage import TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


class Arguments(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def train_sinking(callback, dataset, epochs, sink_size, rate=(0.5, 0.4, 0.3, 0.2, 0.1, 0.05)):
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
            callback.on_train_step_end(context)
            callback.on_train_epoch_end(context)
        callback.on_train_end(context)


@pytest.mark.parametrize(
    ("drop_remainder", "epochs", "sink_size", "samples"),
    [(True, 2, 3, 24), (False, 2, 3, 20), (False, 3, 2, None)],
)
def test_steps_are_counted_although_each_hook_stands_for_many(
    tmp_path, drop_remainder, epochs, sink_size, samples
):
    train_sinking(TrainLineage(tmp_path, True), tiny.source().batch(4, drop_remainder), epochs, sink_size)
    run = read_run(tmp_path)
    training = run.training
    assert (run.status, training.sink_mode, training.sink_size) == ("completed", True, sink_size)
    assert (training.epoch, training.steps, training.samples, training.dataset.size) == (
        epochs,
        6,
        samples,
        10,
    )
    assert (training.learning_rate, training.parameter_groups[0].min_learning_rate) == (0.5, 0.05)


def test_100_000_epochs_of_one_step_keep_the_file_under_a_megabyte(tmp_path):
    train_sinking(TrainLineage(tmp_path, True), tiny.data(4), epochs=100_000, sink_size=1, rate=0.001)
    run = read_run(tmp_path)
    assert (run.training.epoch, run.training.samples) == (100_000, 400_000)
    assert (tmp_path / run.files[0]).stat().st_size < 1_000_000
