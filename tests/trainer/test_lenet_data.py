import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lineage import LineageError
from tests.support.programs import ROOT, unavailable
from tests.trainer.inputs import TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, idx, write_mnist
from trainer.lenet.data import SAMPLE, load


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_every_layout_gives_the_same_rows(tmp_path, flat, packed):
    data = load([write_mnist(tmp_path, train=12, test=3, flat=flat, packed=packed)])
    image, label = data.train[11]
    assert (len(data.train), len(data.test)) == (12, 3)
    assert isinstance(label, np.ndarray)
    assert (label, image.shape, image[6].min(), image[7].max()) == (1, (28, 28, 1), 255, 0)
    assert data.test.dataset_dir == (tmp_path if flat else tmp_path / "test")


def test_files_as_browsers_and_unpackers_leave_them_are_read(tmp_path):
    write_mnist(tmp_path, flat=True)
    (tmp_path / TRAIN_IMAGES).rename(tmp_path / "train-images.idx3-ubyte")
    (tmp_path / TRAIN_IMAGES).mkdir()
    (tmp_path / TRAIN_LABELS).rename(tmp_path / f"{TRAIN_LABELS}.gz")
    (tmp_path / TEST_IMAGES).write_bytes(gzip.compress((tmp_path / TEST_IMAGES).read_bytes()))
    (tmp_path / f"{TEST_LABELS}.gz").write_bytes(b"a download that was cut off")
    data = load([tmp_path])
    assert (len(data.train), len(data.test)) == (64, 20)


def test_data_is_found_below_the_folders_that_an_archive_adds_in_any_dataset(tmp_path):
    (tmp_path / "notes").mkdir()
    write_mnist(tmp_path / "zip" / "__MACOSX", train=1)
    write_mnist(tmp_path / "zip" / "MNIST" / "raw", flat=True)
    assert load([tmp_path / "notes", tmp_path / "zip"]).train.dataset_dir == tmp_path / "zip/MNIST/raw"


def test_of_two_datasets_the_first_is_used_and_the_other_is_named(tmp_path, caplog):
    data = load([write_mnist(tmp_path / "b", train=5), write_mnist(tmp_path / "a")])
    assert len(data.train) == 5
    assert f"ignoring {tmp_path / 'a'}" in caplog.text


def test_without_data_the_error_lists_what_is_there(tmp_path):
    (tmp_path / "cifar").mkdir()
    (tmp_path / "readme.txt").touch()
    with pytest.raises(LineageError, match=r"holds cifar/, readme\.txt\): LeNet needs train-images"):
        load([tmp_path])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (TRAIN_IMAGES, b"", "is empty"),
        (TRAIN_IMAGES, idx(np.zeros((64, 28, 28)))[:9], "is cut off"),
        (TRAIN_IMAGES, idx(np.zeros((64, 28, 28)))[:-1], "is cut off after 50191 of 50192 bytes"),
        (TEST_IMAGES, gzip.compress(idx(np.zeros((20, 28, 28))))[:-9], "is cut off or damaged"),
        (TRAIN_IMAGES, b"<html>404 Not Found</html>", "is no idx3-ubyte file"),
        (TRAIN_IMAGES, idx(np.zeros((0, 28, 28))), "holds no rows"),
        (TRAIN_IMAGES, idx(np.zeros((64, 32, 30))), "holds images of 30 by 32"),
        (TEST_LABELS, idx([1, 2]), "holds 2 labels for 20 images"),
        (TRAIN_LABELS, idx([26] * 64), "holds the label 26"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (write_mnist(tmp_path, flat=True) / name).write_bytes(content)
    with pytest.raises(LineageError) as refusal:
        load([tmp_path])
    assert str(refusal.value).startswith(f"{tmp_path / name} {cause}")


def test_a_missing_file_is_named(tmp_path):
    (write_mnist(tmp_path) / "test" / TEST_LABELS).unlink()
    with pytest.raises(LineageError, match="has no test labels"):
        load([tmp_path])


def test_the_sample_is_balanced_small_and_credited():
    data = load([])
    assert np.bincount(data.train.labels).tolist() == [256] * 10
    assert np.bincount(data.test.labels).tolist() == [50] * 10
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*")) <= 1_500_000
    assert "Zalando SE" in (SAMPLE / "LICENSE.txt").read_text()


@pytest.mark.slow
def test_the_script_cuts_the_very_sample_that_is_shipped(tmp_path):
    source = Path("/usr/share/datasets/fashion-mnist")
    if not source.is_dir():
        unavailable("Debian's dataset-fashion-mnist is not installed")
    subprocess.run([sys.executable, ROOT / "scripts/cut_sample.py", source, tmp_path], check=True)

    def unpacked(folder):
        return {path.relative_to(folder): gzip.decompress(path.read_bytes()) for path in folder.rglob("*.gz")}

    assert unpacked(tmp_path) == unpacked(SAMPLE)
