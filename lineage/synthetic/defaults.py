"""The fixed run, in the dicts of MindInsight's old lineage API. Each call builds its result anew."""

from __future__ import annotations

from typing import Any

from lineage.summary.lineage_summary import Metadata


def get_train_args() -> dict[str, Any]:
    return {
        Metadata.train_network: "LeNet5",
        Metadata.optimizer: "Momentum",
        Metadata.loss_function: "SoftmaxCrossEntropyWithLogits",
        Metadata.loss: 0.01,
        Metadata.learning_rate: 0.01,
        Metadata.epoch: 500,
        Metadata.parallel_mode: "stand_alone",
        Metadata.device_num: 1,
        Metadata.batch_size: 32,
        Metadata.train_dataset_path: "/data/mnist/train",
        Metadata.train_dataset_size: 301234,
        Metadata.model_path: "/output/lenet5.ckpt",
        Metadata.model_size: 100 << 20,
        "user_defined_info": {"Version_train": "v1"},
    }


def get_eval_args() -> dict[str, Any]:
    return {
        Metadata.metrics: {"acc": 0.88},
        Metadata.valid_dataset_path: "/data/mnist/test",
        Metadata.valid_dataset_size: 5000,
        "user_defined_info": {"Version_eval": "v1"},
    }


def generate_graph(
    dataset_name: str = "MnistDataset",
    batch_size: int = 16,
    buffer_size: int = 10,
    rescale: float = 0.003921,
    num_samples: int = 100,
    normalize_weight: float = 0.48,
) -> dict[str, Any]:
    """A source, a map on images, a map on labels, a shuffle and a batch. The root is the batch."""
    source = {
        "op_type": dataset_name,
        "dataset_dir": "/data/mnist/train",
        "sampler": {"sampler_name": "RandomSampler", "num_samples": num_samples, "replacement": False},
        "children": [],
    }
    images = _map(
        source,
        "image",
        {"tensor_op_name": "RandomCrop", "size": [32, 32], "padding": [4, 4, 4, 4]},
        {"tensor_op_name": "Rescale", "rescale": rescale, "shift": 0.0},
        {"tensor_op_name": "Normalize", "weights": [normalize_weight] * 3},
    )
    labels = _map(images, "label", {"tensor_op_name": "OneHot", "num_classes": 10})
    shuffled = {"op_type": "ShuffleDataset", "buffer_size": buffer_size, "children": [labels]}
    return {
        "op_type": "BatchDataset",
        "batch_size": batch_size,
        "drop_remainder": True,
        "children": [shuffled],
    }


def _map(child: dict[str, Any], column: str, *operations: dict[str, Any]) -> dict[str, Any]:
    return {
        "op_type": "MapDataset",
        "input_columns": [column],
        "output_columns": [column],
        "operations": list(operations),
        "children": [child],
    }
