"""Datasets and checkpoints for the trainer's tests, written without its code."""

import gzip
import struct
import subprocess
import sys

import numpy as np
from PIL import Image

from tests.support.programs import environment

TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


def idx(array):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, train=64, test=20, *, flat=False, packed=False):
    """Row n has the label n % 10 and is black, but for a bar whose height shows that label."""
    for split, rows, names in (
        ("train", train, (TRAIN_IMAGES, TRAIN_LABELS)),
        ("test", test, (TEST_IMAGES, TEST_LABELS)),
    ):
        labels = np.arange(rows) % 10
        images = np.zeros((rows, 28, 28))
        images[np.arange(rows), 4 + 2 * labels] = 255
        place = folder if flat else folder / split
        place.mkdir(parents=True, exist_ok=True)
        for name, content in zip(names, (idx(images), idx(labels))):
            (place / (name + ".gz" * packed)).write_bytes(gzip.compress(content) if packed else content)
    return folder


def write_captchas(folder, labels):
    """Noise under the right names."""
    folder.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0)
    for index, digits in enumerate(labels):
        Image.fromarray(noise.integers(0, 256, (64, 160, 3), np.uint8)).save(folder / f"{index}-{digits}.png")
    return folder


def read_weights(path):
    import mindspore

    return {name: value.asnumpy() for name, value in mindspore.load_checkpoint(str(path)).items()}


def assert_equal_weights(first, second):
    first, second = read_weights(first), read_weights(second)
    assert first
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def run_script(path, source, *arguments, **variables):
    """MindSpore's settings are global, so whatever changes them gets a process of its own."""
    path.write_text(source)
    command = [sys.executable, path, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=path.parent, timeout=280, env=environment(**variables)
    )
