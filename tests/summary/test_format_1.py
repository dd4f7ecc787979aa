"""`fixtures/format-1` is a run as the first release stored it. Neither it nor this test may ever change."""

import math
from pathlib import Path

from lineage import read_curves, read_run
from lineage import run as types
from tests.support.programs import ROOT

FOLDER = ROOT / "fixtures/format-1"
SOURCE = types.Stage(
    "MnistDataset", {"usage": "all"}, sampler=types.Operation("RandomSampler", {"replacement": False})
)
MAP = types.Stage(
    "MapDataset",
    {"input_columns": ["image"]},
    (types.Operation("Resize", {"size": [32, 32]}),),
    children=(SOURCE,),
)
PIPELINE = types.Stage("BatchDataset", {"batch_size": 32}, children=(MAP,))
TEST_DATA = types.Dataset(320, (types.Source("/data/test", note="it could not be hashed"),), PIPELINE)
TRAINING = types.Training(
    network="LeNet5",
    optimizer="Momentum",
    loss_function="CrossEntropyLoss",
    learning_rate=0.012345678901234,
    optimizer_settings={"momentum": 0.9, "use_nesterov": False},
    parameter_groups=(types.ParameterGroup(0.012345678901234, "CosineDecayLR", 0.001, 0.02, 0.0005, 10),),
    epoch=2,
    steps=20,
    samples=640,
    loss=0.75,
    batch_size=32,
    global_batch_size=64,
    device_num=2,
    parallel_mode="data_parallel",
    execution_mode="graph",
    sink_mode=True,
    sink_size=10,
    amp_level="O1",
    seed=7,
    dataset=types.Dataset(640, (types.Source("/data/train", "obs://bucket/train/", "sha256:d1"),), PIPELINE),
    model_path="/out/2.ckpt",
    model_size=2**33,
    checkpoints=(
        types.Checkpoint("/out/1.ckpt", 2**33, "sha256:c1", epoch=1, step=10, weights=("b1",), rotated=True),
        types.Checkpoint("/out/2.ckpt", 2**33, "sha256:c2", epoch=2, step=20, weights=("b2",)),
    ),
    checkpoints_dropped=3,
    parent=types.Checkpoint("/in/start.ckpt", digest="sha256:c0", url="obs://bucket/start.ckpt"),
    initial_weights=("b0",),
    final_weights=("b2",),
)
EVALUATIONS = (
    types.Evaluation({"accuracy": 0.5}, TEST_DATA, 1700000110.0, epoch=1, step=10),
    types.Evaluation(
        {"accuracy": 0.75, "ppl": math.inf, "f1": [1, 0.5]},
        TEST_DATA,
        1700000120.0,
        2,
        20,
        ("b2",),
        "/out/2.ckpt",
    ),
    types.Evaluation({"accuracy": 0.9}, time=1700000300.0, weights=("b9",), other_weights=True),
)
EXPECTED = types.Run(
    id="0000000000b2",
    status=types.Status.FAILED,
    started=1700000100.0,
    updated=1700000130.5,
    host="node-1",
    job_id="job-1",
    process=types.Process("scope", 12, 34),
    training=TRAINING,
    evaluations=EVALUATIONS,
    evaluations_dropped=4,
    user={"aug": {"flip": True, "crop": None}, "out": Path("/out"), "名字": "实验", "big": 2**70, "later": 1},
    code=types.Code(
        ("train.py", "--lr=1"),
        "/code",
        "train.py",
        {"train.py": "sha256:f1"},
        "abc",
        "main",
        False,
        "git@example.org:a.git",
    ),
    environment=types.Environment(
        "3.9.0", "2.7.0", "Linux", "Ascend", "8.0.RC3", {"numpy": "1.26.4"}, {"RANK_SIZE": "2"}
    ),
    failures=(types.Failure("ValueError", "first", 0), types.Failure("MemoryError", "second", 1)),
)


def test_a_run_in_format_1_opens_whole():
    run = read_run(FOLDER)
    assert run == EXPECTED
    assert run.warnings == ()
    assert [(each.status, each.training.network, each.synthetic) for each in run.earlier] == [
        ("stopped", "Tiny", True)
    ]
    assert read_curves(run) == {"loss": [(10, 1.5), (20, 0.75)], "accuracy": [(20, 0.75)]}
