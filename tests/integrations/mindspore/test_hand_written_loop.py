import dataclasses

import pytest

from lineage import Recorder, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import Tiny, ms, nn

pytestmark = pytest.mark.mindspore


def loop(run, net, epochs=2, after_epoch=None):
    optimizer, loss_fn, data = tiny.momentum(net, [0.1, 0.2, 0.3] * epochs), tiny.cross_entropy(), tiny.data()
    gradient = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    run.describe(net, optimizer, loss_fn, data, epochs=epochs)
    for epoch in range(1, epochs + 1):
        for x, y in data.create_tuple_iterator(num_epochs=1):
            loss, gradients = gradient(x, y)
            optimizer(gradients)
            run.log_step(loss)
        if after_epoch:
            after_epoch(epoch)
        run.log_epoch()


@pytest.fixture(autouse=True)
def _pynative():
    ms.set_context(mode=ms.PYNATIVE_MODE)


def test_a_hand_written_loop_gives_the_record_that_the_callback_gives(tmp_path):
    nets = [Tiny(), Tiny()]
    ms.save_checkpoint(nets[0], str(tmp_path / "start.ckpt"))
    for net in nets:
        ms.load_param_into_net(net, ms.load_checkpoint(str(tmp_path / "start.ckpt")))
    with Recorder(tmp_path / "hand", raise_exception=True) as run:
        loop(run, nets[0])
    by_model = tiny.train(
        tmp_path / "model", tiny.model(nets[1], tiny.momentum(nets[1], [0.1, 0.2, 0.3] * 2)), epochs=2
    )
    by_hand = read_run(tmp_path / "hand")
    assert (by_hand.status, by_hand.training.samples) == ("completed", 20)
    assert by_hand.training == dataclasses.replace(by_model.training, sink_mode=None)


def test_testing_the_best_checkpoint_at_the_end_does_not_make_it_the_final_model(tmp_path):
    net = Tiny()

    def save_and_validate(epoch):
        ms.save_checkpoint(net, str(tmp_path / f"{epoch}.ckpt"))
        run.log_checkpoint(tmp_path / f"{epoch}.ckpt")
        run.log_metrics({"score": epoch}, tiny.data(7))

    with Recorder(tmp_path, raise_exception=True) as run:
        loop(run, net, after_epoch=save_and_validate)
        ms.load_param_into_net(net, ms.load_checkpoint(str(tmp_path / "1.ckpt")))
        run.log_metrics({"score": 99})
    stored = read_run(tmp_path)
    assert [(each.epoch, each.other_weights) for each in stored.evaluations] == [
        (1, False),
        (2, False),
        (1, True),
    ]
    assert (stored.metrics, stored.evaluation.dataset.size) == ({"score": 2}, 7)
    assert stored.training.final_weights == stored.training.checkpoints[1].weights


def test_callbacks_inside_a_block_write_the_blocks_run(tmp_path):
    def work():
        with Recorder(tmp_path, {"team": "vision"}):
            assert tiny.train(tmp_path).status == "running"
            raise KeyError("export")

    with pytest.raises(KeyError):
        work()
    run = read_run(tmp_path)
    assert (run.status, run.training.epoch, run.user, len(run.files)) == ("failed", 1, {"team": "vision"}, 1)


def test_a_loss_function_is_named_and_data_of_another_kind_only_warns(tmp_path, warnings):
    with Recorder(tmp_path) as run:
        run.describe(nn.SequentialCell(nn.Dense(2, 2)), loss_fn=ms.ops.cross_entropy, dataset=[1, 2])
    training = read_run(tmp_path).training
    assert (training.network, training.loss_function) == ("SequentialCell", "cross_entropy")
    assert ["it is a list" in each for each in warnings()] == [True]
