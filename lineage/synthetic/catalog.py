"""What fake runs are made of: networks, datasets with their pipelines, code, machines and failures."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from lineage.run import Code, Dataset, Environment, Failure, Operation, Source, Stage
from lineage.synthetic.seeding import digest, hashes


@dataclass(frozen=True)
class Network:
    parameters: int
    sampled_tensors: int = 32

    @property
    def checkpoint_size(self) -> int:
        return 4 * self.parameters + 48 * self.sampled_tensors


_NETWORKS = {
    "LeNet5": Network(61_706, 10),
    "AlexNet": Network(57_044_810, 16),
    "MobileNetV2": Network(2_236_682),
    "ResNet18": Network(11_181_642),
    "ResNet50": Network(23_528_522),
    "VGG16": Network(134_301_514),
}


def network_named(name: str) -> Network:
    """Returns a known network, or else one whose size follows from the name."""
    return _NETWORKS.get(name) or Network(100_000 + int(hashes(name, 1)[0], 16) % 50_000_000)


@dataclass(frozen=True)
class Corpus:
    train: Dataset
    test: Dataset
    rows: int
    classes: int


def _corpus(folder: str, train_rows: int, test_rows: int, classes: int) -> Corpus:
    def split(name: str, rows: int) -> Dataset:
        path = f"/data/{folder}/{name}"
        return Dataset(rows, (Source(path, digest=digest(path)),))

    return Corpus(split("train", train_rows), split("test", test_rows), train_rows, classes)


CORPORA = {
    "MnistDataset": _corpus("mnist", 60_000, 10_000, 10),
    "FashionMnistDataset": _corpus("fashion-mnist", 60_000, 10_000, 10),
    "Cifar10Dataset": _corpus("cifar-10", 50_000, 10_000, 10),
    "Cifar100Dataset": _corpus("cifar-100", 50_000, 10_000, 100),
    "ImageFolderDataset": _corpus("imagenet", 1_281_167, 50_000, 1000),
}


@functools.lru_cache(maxsize=64)
def code_at(seed: int, revision: int, modules: int) -> Code:
    """Returns the code at a commit. Each changes the script, and every third one also the model.

    `modules` is a number of further files, which never change.
    """
    library = {f"library/module_{index:02}.py": digest(f"{seed}/module/{index}") for index in range(modules)}
    return Code(
        command=("python", "train.py"),
        folder="/home/user/classifier",
        script="train.py",
        files={
            **library,
            "model.py": digest(f"{seed}/model/{revision // 3}"),
            "train.py": digest(f"{seed}/{revision}"),
        },
        commit=digest(f"{seed}/commit/{revision}")[-40:],
        branch="main",
        dirty=False,
    )


_ASCEND = Environment(
    python="3.9.18",
    mindspore="2.2.14",
    platform="Linux-aarch64",
    device="Ascend",
    cann="7.0.0",
    packages={"numpy": "1.24.4", "pillow": "9.5.0"},
)
_GPU = Environment(
    python="3.9.16",
    mindspore="2.2.14",
    platform="Linux-x86_64",
    device="GPU",
    packages={"numpy": "1.23.5", "pillow": "9.5.0"},
)
MACHINES = (("ascend-01", _ASCEND), ("ascend-02", _ASCEND), ("ascend-03", _ASCEND), ("gpu-01", _GPU))

REAL_SIZE_MODULES = 60
REAL_SIZE_VALUES = {
    f"option_{index:02}": (index, index / 100, True, f"value-{index}", None)[index % 5] for index in range(80)
}


@functools.cache
def real_size_environment(host: str) -> Environment:
    """Returns a host's environment, with as many packages as a platform's image has."""
    environment = dict(MACHINES)[host]
    packages = {f"package-{index:03}": f"{index % 7}.{index % 23}.{index % 3}" for index in range(150)}
    return replace(environment, packages={**environment.packages, **packages})


FAILURES = (
    Failure("RuntimeError", "The device is out of memory: 2.1 GiB asked for, 0.4 GiB free"),
    Failure("RuntimeError", "The data pipeline gave no batch for 1900 seconds"),
    Failure("OSError", "[Errno 28] No space left on device"),
    Failure("ValueError", "A label is outside the range of classes"),
)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """What a recipe chooses. The source, the sampler and the batching follow from the run."""

    operations: tuple[Operation, ...]
    shuffle: int
    """The buffer's size, or 0 for no shuffle."""


# Runs share the result, which lets the codec encode each pipeline once.
@functools.lru_cache(maxsize=512)
def training_data(pipeline: Pipeline, source: str, batch_size: int, device_num: int) -> Dataset:
    """Returns one of `CORPORA` behind the whole data pipeline, from sampler to batches."""
    corpus = CORPORA[source]
    if device_num == 1:
        sampler = Operation("RandomSampler", {"num_samples": corpus.rows, "replacement": False})
    else:
        sampler = Operation("DistributedSampler", {"num_shards": device_num, "shard_id": 0, "shuffle": True})
    stage = Stage(source, {"dataset_dir": corpus.train.path}, sampler=sampler)
    if pipeline.operations:
        stage = _with_map_stage(stage, "image", pipeline.operations)
    stage = _with_map_stage(stage, "label", (Operation("OneHot", {"num_classes": corpus.classes}),))
    if pipeline.shuffle:
        stage = Stage("ShuffleDataset", {"buffer_size": pipeline.shuffle}, children=(stage,))
    stage = Stage("BatchDataset", {"batch_size": batch_size, "drop_remainder": True}, children=(stage,))
    return replace(corpus.train, pipeline=stage)


def _with_map_stage(stage: Stage, column: str, operations: tuple[Operation, ...]) -> Stage:
    columns = {"input_columns": [column], "output_columns": [column]}
    return Stage("MapDataset", columns, operations, children=(stage,))


def steps_per_epoch(source: str, batch_size: int, device_num: int) -> int:
    """Counts an epoch's batches. Shards are padded to one length, and a partial batch is dropped."""
    return -(-CORPORA[source].rows // device_num) // batch_size
