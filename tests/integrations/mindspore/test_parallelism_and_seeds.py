"""Splitting a model needs Ascend or GPU devices, so those trainings are only set up and described."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mindspore.train.dataset_helper import _DataWrapper

from lineage import Recorder, read_curves, read_run
from lineage.integrations.mindspore.describe.training import CellInfo, evaluated
from lineage.recording.faults import Faults
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import VERSION, Tiny, cross_entropy, momentum, ms, nn
from tests.support.programs import environment, free_port

pytestmark = pytest.mark.mindspore
needs_parallel_cells = pytest.mark.skipif(VERSION < (2, 6), reason="MindSpore has no such cells yet")


@pytest.fixture
def faults(tmp_path):
    faults = Faults(tmp_path)
    faults.strict = True
    yield faults
    ms.reset_auto_parallel_context()


@pytest.mark.parametrize(("stages", "knows_loss"), [(1, True), (2, False)])
def test_a_split_model_gives_no_weights_and_a_pipeline_no_loss(faults, warnings, stages, knows_loss):
    net = Tiny()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=4, pipeline_stages=stages)
    trainee = CellInfo(faults, net, None, None, None)
    assert (trainee.weights(), trainee.digest(), evaluated(faults, net, None)[1]) == ((), None, ())
    assert (trainee.knows_loss, len(trainee.sampled_tensors())) == (knows_loss, 4)
    assert ["only a part of the weights" in each for each in warnings()] == [True]
    with Recorder(faults.folder, raise_exception=True) as run:
        run.describe(net)
        run.log_step(0.5)
        run.log_epoch()
    training, curve = read_run(faults.folder).training, read_curves(faults.folder).get("loss")
    assert (training.loss, curve) == ((0.5, [(1, 0.5)]) if knows_loss else (None, None))
    assert (training.steps, training.initial_weights, training.final_weights) == (1, (), ())


def test_a_sliced_parameter_counts_whole_and_is_not_hashed(faults):
    net = nn.Dense(4, 6, has_bias=False)
    net.weight.sliced = True
    net.weight.set_data(ms.Tensor(net.weight.asnumpy()[:3]), slice_shape=True)
    trainee = CellInfo(faults, net, None, None, None)
    assert (net.weight.shape, trainee.facts["parameters"], trainee.weights()) == ((3, 4), 24, ())


@needs_parallel_cells
def test_the_network_is_found_inside_the_cells_of_mindspore_parallel(faults, monkeypatch):
    from mindspore.parallel import auto_parallel
    from mindspore.parallel.nn import GradAccumulation, MicroBatchInterleaved, Pipeline

    monkeypatch.setattr(auto_parallel, "get_rank", lambda: 0)
    monkeypatch.setattr(auto_parallel, "get_group_size", lambda: 8)
    net = Tiny()
    inner = GradAccumulation(MicroBatchInterleaved(nn.WithLossCell(net, cross_entropy()), 2), 2)
    wrapped = auto_parallel.AutoParallel(Pipeline(inner, 2))
    wrapped.pipeline(stages=2)
    trainee = CellInfo(faults, wrapped, momentum(net), None, None)
    found = [trainee.facts[name] for name in ("network", "loss_function", "parallel_mode", "device_num")]
    assert found == ["Tiny", "SoftmaxCrossEntropyWithLogits", "semi_auto_parallel", 8]
    assert (trainee.knows_loss, trainee.weights()) == (False, ())


def test_the_network_is_found_inside_the_cell_that_feeds_it_on_a_device(faults):
    net = Tiny()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, cross_entropy()), momentum(net))
    fed = _DataWrapper(step, [ms.float32, ms.int32], [(4, 4), (4,)], "queue")
    facts = CellInfo(faults, fed, None, None, None).facts
    assert (facts["network"], facts["optimizer"]) == ("Tiny", "Momentum")


def test_steps_that_run_on_the_device_are_counted_by_the_optimizer(tmp_path):
    net, dataset = Tiny(), tiny.data()
    optimizer = momentum(net, [0.1] * 9)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, cross_entropy()), optimizer)
    batch = next(iter(dataset))
    step(*batch)
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(step, dataset=dataset)
        dataset.__transfer_dataset__ = object()  # As `data_sink` does, which refuses to run on a CPU.
        for _ in range(2):
            run.log_step([step(*batch) for _ in range(3)][-1])
            run.log_epoch()
    training = read_run(tmp_path).training
    assert (training.sink_mode, training.epoch, training.steps, training.samples) == (True, 2, 6, 20)


def test_steps_on_the_device_that_no_optimizer_counts_are_unset(tmp_path, warnings):
    dataset = tiny.data()
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(Tiny(), dataset=dataset)
        dataset.__transfer_dataset__ = object()
        run.log_step(0.5)
        run.log_epoch()
    training = read_run(tmp_path).training
    assert (training.epoch, training.steps, training.samples) == (1, None, None)
    assert ["keeps no count" in each for each in warnings()] == [True]


BROADCAST = """
from mindspore.communication import get_rank, init
from tests.integrations.mindspore.tiny import *
from tests.integrations.mindspore import tiny

class Table(nn.learning_rate_schedule.LearningRateSchedule):
    def __init__(self):
        super().__init__()
        self.rates = ms.Parameter(ms.Tensor([0.3, 0.2, 0.1, 0.05], ms.float32), "rates", requires_grad=False)

    def construct(self, step):
        return self.rates[step].reshape(())

ms.set_context(mode=ms.GRAPH_MODE)
ms.set_seed(1)
init()
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True, parameter_broadcast=True)
net = tiny.Tiny()
data = tiny.source(24, num_shards=2, shard_id=get_rank()).batch(4)
callbacks = [tiny.TrainLineage("run", raise_exception=True)]
tiny.model(net, tiny.momentum(net, Table())).train(1, data, callbacks, dataset_sink_mode=False)
with open(f"weights_{get_rank()}.json", "w") as file:
    print(net.head.bias.asnumpy().tolist(), file=file)
"""


@pytest.mark.system
@pytest.mark.skipif(VERSION < (2, 3), reason="MindSpore has no msrun yet")
def test_a_schedule_with_a_parameter_takes_no_part_in_the_broadcast(tmp_path):
    (tmp_path / "script.py").write_text(BROADCAST)
    programs = Path(sys.executable).parent
    workers = ["--worker_num=2", "--local_worker_num=2", "--master_addr=127.0.0.1", "--join=True"]
    done = subprocess.run(
        [programs / "msrun", *workers, f"--master_port={free_port()}", "script.py"],
        cwd=tmp_path,
        env=environment(PATH=f"{programs}{os.pathsep}{os.environ['PATH']}"),
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, (tmp_path / "worker_0.log").read_text()[-3000:]
    first, second = (json.loads((tmp_path / f"weights_{rank}.json").read_text()) for rank in (0, 1))
    training = read_run(tmp_path / "run").training
    (group,) = training.parameter_groups
    assert first == second
    assert (training.device_num, group.learning_rate, group.min_learning_rate) == (2, 0.3, 0.1)


SEEDS = """
from lineage import Recorder

def describe(folder):
    with Recorder(folder, raise_exception=True) as run:
        run.describe(tiny.Tiny())

describe("none")
ds.config.set_seed(3)
describe("dataset")
ms.set_context(mode=ms.GRAPH_MODE)
ms.set_seed(0)
getattr(ms, "manual_seed", int)(7)
describe("all")
"""


def test_each_kind_of_seed_is_recorded_and_so_is_that_there_was_none(tmp_path):
    done = tiny.run_script(tmp_path, SEEDS)
    assert done.returncode == 0, done.stderr
    manual = {"manual_seed": 7} if hasattr(ms, "manual_seed") else {}
    found = [read_run(tmp_path / name).training.seeds for name in ("none", "dataset", "all")]
    assert found == [{}, {"dataset": 3}, {"set_seed": 0, "dataset": 0, **manual}]
