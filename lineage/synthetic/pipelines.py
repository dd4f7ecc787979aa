"""A data pipeline that agrees with the run that uses it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from lineage.run import Dataset, Operation, Stage
from lineage.synthetic.catalog import CORPORA


@dataclass(frozen=True, eq=False)
class Pipeline:
    """What a recipe chooses. The source, the sampler and the batching follow from the run."""

    operations: tuple[Operation, ...]
    shuffle: int
    """The buffer's size, or 0 for no shuffle."""


# Runs share the result, which lets the codec encode each pipeline once.
@functools.lru_cache(maxsize=512)
def training_data(pipeline: Pipeline, source: str, batch_size: int, device_num: int) -> Dataset:
    corpus = CORPORA[source]
    if device_num == 1:
        sampler = Operation("RandomSampler", {"num_samples": corpus.rows, "replacement": False})
    else:
        sampler = Operation("DistributedSampler", {"num_shards": device_num, "shard_id": 0, "shuffle": True})
    stage = Stage(source, {"dataset_dir": corpus.train.path}, sampler=sampler)
    if pipeline.operations:
        stage = _mapped(stage, "image", pipeline.operations)
    stage = _mapped(stage, "label", (Operation("OneHot", {"num_classes": corpus.classes}),))
    if pipeline.shuffle:
        stage = Stage("ShuffleDataset", {"buffer_size": pipeline.shuffle}, children=(stage,))
    stage = Stage("BatchDataset", {"batch_size": batch_size, "drop_remainder": True}, children=(stage,))
    return replace(corpus.train, pipeline=stage)


def _mapped(stage: Stage, column: str, operations: tuple[Operation, ...]) -> Stage:
    columns = {"input_columns": [column], "output_columns": [column]}
    return Stage("MapDataset", columns, operations, children=(stage,))


def steps_per_epoch(source: str, batch_size: int, device_num: int) -> int:
    """Shards are padded to one length, and the last partial batch is dropped."""
    return -(-CORPORA[source].rows // device_num) // batch_size
