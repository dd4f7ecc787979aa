import contextlib
import dataclasses
import json

import pytest

from lineage import Recorder, read_run
from lineage.integrations.mindspore.describe import parameters
from lineage.integrations.mindspore.describe.layers import MAX_LAYERS
from lineage.integrations.mindspore.describe.training import CellInfo
from lineage.provenance.weights import checkpoint_weights
from lineage.recording.faults import Faults
from lineage.run import Layer
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import Tiny, momentum, ms, nn, np, train

pytestmark = pytest.mark.mindspore


def described(folder, network, optimizer=None):
    with Recorder(folder, raise_exception=True) as run:
        run.describe(network, optimizer)
    return read_run(folder).training


def trainee(network, optimizer=None):
    faults = Faults("run")
    faults.strict = True
    return CellInfo(faults, network, optimizer, None, None)


def test_a_training_has_its_layers_with_what_the_optimizer_leaves_alone(tmp_path):
    net = Tiny()
    training = train(tmp_path, tiny.model(net, momentum(net.head))).training
    assert (training.parameters, training.trained_parameters) == (4 * 6 + 6 + 6 * 3 + 3, 6 * 3 + 3)
    body = Layer("body", "Dense", {"weight": (6, 4), "bias": (6,)}, ("weight", "bias"))
    head = Layer("head", "Dense", {"weight": (3, 6), "bias": (3,)})
    assert training.layers == (Layer("", "Tiny", children=(body, Layer("relu", "ReLU"), head)),)


def test_settings_are_kept_statistics_are_not_frozen_and_a_tied_weight_counts_once(tmp_path):
    first, tied = nn.Conv2d(2, 2, 3, stride=2), nn.Conv2d(2, 2, 3)
    tied.weight = first.weight
    net = nn.SequentialCell(first, nn.BatchNorm2d(2), nn.Dropout(p=0.25), tied)
    net[1].beta.requires_grad = False
    training = described(tmp_path, net)
    convolution, norm, dropout, _ = training.layers[0].children
    assert (training.parameters, training.trained_parameters) == (36 + 4 * 2, 36 + 2)
    assert (convolution.settings["stride"], dropout.settings, norm.frozen) == ([2, 2], {"p": 0.25}, ("beta",))


class Block(nn.Cell):
    def __init__(self, number, width=4096, hidden=11008):
        super().__init__()
        self.layer_id = number
        for name in ("wq", "wk", "wv", "wo"):
            setattr(self, name, nn.Dense(width, width, has_bias=False))
        self.gate, self.up = (nn.Dense(width, hidden, has_bias=False) for _ in range(2))
        self.down = nn.Dense(hidden, width, has_bias=False)


@contextlib.contextmanager
def without_values():
    """Parameters that are made for a model split over devices wait for their initializers."""
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    try:
        yield
    finally:
        ms.reset_auto_parallel_context()


def test_seven_billion_parameters_take_a_few_kilobytes_and_are_not_initialised(tmp_path):
    with without_values():
        assert nn.Dense(2, 2).weight.has_init
        net = nn.CellList([Block(number) for number in range(35)])
    state = np.random.get_state()[1].tobytes()
    training = described(tmp_path, net)
    assert training.parameters == 35 * (4 * 4096**2 + 3 * 4096 * 11008) > 7e9
    (block,) = training.layers[0].children
    assert (block.repeats, [each.name for each in block.children[:2]]) == (35, ["wq", "wk"])
    assert len(json.dumps(dataclasses.asdict(training.layers[0]))) < 2000
    assert all(each.has_init for each in net.get_parameters())
    assert np.random.get_state()[1].tobytes() == state


def test_a_block_that_differs_stands_apart_and_a_long_pattern_folds(tmp_path):
    blocks = nn.CellList([Block(number, 2, 3) for number in range(6)])
    blocks[2].wk.weight.requires_grad = False
    found = described(tmp_path / "a", blocks).layers[0].children
    assert [(each.name, each.repeats) for each in found] == [("0", 2), ("2", 1), ("3", 3)]
    deep = nn.SequentialCell([*(cell for _ in range(40) for cell in (nn.Dense(2, 2), nn.ReLU())), nn.Tanh()])
    found = described(tmp_path / "b", deep).layers[0].children
    assert [(each.name, each.type, each.repeats) for each in found] == [
        ("", "Dense+ReLU", 40),
        ("80", "Tanh", 1),
    ]


def test_a_cell_that_a_list_holds_several_times_stands_at_each_place():
    relu, block = nn.ReLU(), nn.Dense(2, 2)
    (tree,) = trainee(nn.SequentialCell(nn.Dense(4, 3), relu, nn.Dense(3, 2), relu)).facts["layers"]
    assert [each.type for each in tree.children] == ["Dense", "ReLU", "Dense", "ReLU"]
    facts = trainee(nn.CellList([block] * 12)).facts
    assert (facts["parameters"], [each.repeats for each in facts["layers"][0].children]) == (6, [12])


@pytest.mark.parametrize(
    ("frozen", "network"), [("semantic", "Whole"), ("preference", "Whole"), ("model_ema", "Tiny")]
)
def test_a_frozen_part_is_not_taken_for_an_average_by_some_letters_of_its_name(frozen, network):
    class Whole(nn.Cell):
        def __init__(self):
            super().__init__()
            self.head, self.loss = Tiny(), nn.MSELoss()
            setattr(self, frozen, Tiny())

    net = Whole()
    assert trainee(net, momentum(net.head)).facts["network"] == network


def test_past_the_limit_the_deepest_layers_are_counted_and_left_out(monkeypatch):
    assert MAX_LAYERS > 1000
    monkeypatch.setattr("lineage.integrations.mindspore.describe.layers.MAX_LAYERS", 10)
    (tree,) = trainee(nn.CellList([Block(0, width, 3) for width in (2, 3, 4)])).facts["layers"]
    assert [each.children for each in tree.children] == [(Layer("...", "...", settings={"omitted": 7}),)] * 3
    (tree,) = trainee(nn.CellList([nn.Dense(2, width) for width in range(1, 21)])).facts["layers"]
    assert len(tree.children) - 1 + tree.children[-1].settings["omitted"] == 20


def test_several_networks_have_a_tree_each_and_each_ones_checkpoint_is_recognised(tmp_path):
    networks = {"generator": Tiny(), "critic": nn.Dense(4, 3), "teacher": Tiny(5)}
    optimizers = [momentum(networks["generator"]), nn.SGD(networks["critic"].trainable_params(), 0.2)]
    steps = [
        nn.TrainOneStepCell(nn.WithLossCell(net, tiny.cross_entropy()), optimizer)
        for net, optimizer in zip(networks.values(), optimizers)
    ]
    batch = next(iter(tiny.data()))
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(networks, optimizers)
        run.log_step([step(*batch) for step in steps])
        for name in ("generator", "critic"):
            ms.save_checkpoint(networks[name], str(tmp_path / f"{name}.ckpt"))
            run.log_checkpoint(tmp_path / f"{name}.ckpt")
    training = read_run(tmp_path).training
    assert (training.network, training.optimizer) == ("Tiny, Dense", "Momentum, SGD")
    assert (training.parameters, training.trained_parameters) == (51 + 15 + 65, 51 + 15)
    assert [each.name for each in training.layers] == list(networks)
    assert training.layers[2].children[0].frozen == ("weight", "bias")
    assert [len(each.weights) for each in training.checkpoints] == [4, 2]
    for each in training.checkpoints:
        assert each.weights == checkpoint_weights(each.path)
        assert set(each.weights) < set(training.final_weights)


def test_trainings_that_take_turns_can_be_joined():
    nets = Tiny(), nn.Dense(4, 3)
    optimizers = list(map(momentum, nets))
    first, second, third = (trainee(nets[turn], optimizers[turn]) for turn in (0, 1, 0))
    assert not second.continues(first)
    second.absorb(first)
    assert third.continues(second)
    third.absorb(second)
    assert third.facts == second.facts
    assert (third.facts["network"], third.facts["trained_parameters"]) == ("Tiny, Dense", 51 + 15)
    assert third.weights() == trainee(dict(enumerate(nets))).weights()


def test_a_network_that_gets_another_optimizer_starts_a_new_training(tmp_path, warnings):
    net = Tiny()
    train(tmp_path, tiny.model(net), after=[tiny.saver(tmp_path)])
    run = train(tmp_path, tiny.model(net))
    assert (run.training.steps, len(run.earlier), warnings()) == (3, 1, [])
    assert trainee({"a": Tiny(), "b": net}).shares_network(trainee(nn.WithLossCell(net, nn.MSELoss())))
    other = Tiny()
    assert not trainee(other).shares_network(trainee(net))


def test_the_digest_covers_every_value_and_no_name(monkeypatch):
    net = nn.Dense(300, 300)
    before = trainee(net)
    sample, digest = before.weights(), before.digest()
    assert trainee(nn.SequentialCell(net)).digest() == digest is not None
    values = net.weight.asnumpy().copy()
    values[-1, -1] += 1
    net.weight.set_data(ms.Tensor(values))
    assert (before.weights(), before.digest() == digest) == (sample, False)
    monkeypatch.setattr(parameters, "MAX_DIGESTED_BYTES", 4 * 300 * 301 - 1)
    assert before.digest() is None
