import numpy as np
import pytest

from lineage import LineageError
from trainer.pretrained import find_checkpoint, load_weights

# MindSpore's tutorials give LeNet5 these parameters.
TUTORIAL = {
    "conv1.weight": (6, 1, 5, 5),
    "conv2.weight": (16, 6, 5, 5),
    "fc1.weight": (120, 400),
    "fc1.bias": (120,),
    "fc2.weight": (84, 120),
    "fc2.bias": (84,),
    "fc3.weight": (10, 84),
    "fc3.bias": (10,),
}


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def save(path, tensors):
    import mindspore

    listed = [{"name": name, "data": mindspore.Tensor(value)} for name, value in tensors.items()]
    mindspore.save_checkpoint(listed, str(path))
    return path


def filled(value, prefix="", dtype=np.float32, **shapes):
    return {prefix + name: np.full(shape, value, dtype) for name, shape in {**TUTORIAL, **shapes}.items()}


@pytest.fixture
def network():
    from trainer.lenet.model import LeNet5

    return LeNet5()


def test_a_dataset_that_holds_one_checkpoint_is_the_start(tmp_path):
    checkpoint = touch(tmp_path / "model" / "unzipped" / "lenet.ckpt")
    touch(tmp_path / "model" / "._lenet.ckpt")
    datasets = [tmp_path / "model", tmp_path / "data"]
    assert find_checkpoint([], datasets, tmp_path / "data" / "train") == checkpoint


def test_earlier_results_beside_the_data_are_no_start(tmp_path):
    touch(tmp_path / "runs" / "ckpt_0" / "lenet.ckpt")
    assert find_checkpoint([], [tmp_path], tmp_path / "train") is None


def test_the_first_named_checkpoint_wins(tmp_path, caplog):
    first, second, _ = (touch(tmp_path / name / "a.ckpt") for name in "abc")
    assert find_checkpoint([first, second], [tmp_path / "c"], tmp_path / "data") == first
    assert f"ignoring {second}" in caplog.text


def test_two_candidates_are_not_chosen_between(tmp_path):
    touch(tmp_path / "model" / "a.ckpt"), touch(tmp_path / "model" / "b.ckpt")
    with pytest.raises(LineageError, match=r"found 2 checkpoints, such as .*a\.ckpt and .*b\.ckpt"):
        find_checkpoint([], [tmp_path / "model"], tmp_path / "data")


def test_a_pretrained_folder_without_a_checkpoint_says_what_it_holds(tmp_path):
    touch(tmp_path / "model.pth")
    with pytest.raises(LineageError, match=r"holds model\.pth"):
        find_checkpoint([tmp_path], [], tmp_path / "data")


@pytest.mark.mindspore
@pytest.mark.parametrize(("prefix", "dtype"), [("", np.float32), ("network._backbone.", np.float16)])
def test_weights_are_loaded_and_not_the_optimizers_state(tmp_path, network, prefix, dtype):
    load_weights(network, save(tmp_path / "a.ckpt", {**filled(9, "moments."), **filled(2, prefix, dtype)}))
    loaded = [parameter.asnumpy() for parameter in network.get_parameters()]
    assert {(value, str(each.dtype)) for each in loaded for value in np.unique(each)} == {(2, "float32")}


@pytest.mark.mindspore
@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (filled(1, **{"fc3.bias": (100,)}), r"its fc3\.bias is \(100,\), not \(10,\)"),
        ({"conv1.weight": np.ones((6, 1, 5, 5), np.float32)}, r"it has no conv2\.weight"),
        ({"lstm.weight": np.ones(3, np.float32)}, r"it has no conv1\.weight"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_an_error(tmp_path, network, tensors, cause):
    with pytest.raises(LineageError, match=f"does not fit LeNet5: {cause}"):
        load_weights(network, save(tmp_path / "a.ckpt", tensors))


@pytest.mark.mindspore
@pytest.mark.parametrize("kept", [0, 1000])
def test_a_cut_off_checkpoint_is_an_error(tmp_path, network, kept):
    path = tmp_path / "cut.ckpt"
    path.write_bytes(save(tmp_path / "a.ckpt", filled(1)).read_bytes()[:kept])
    with pytest.raises(LineageError, match=r"cut\.ckpt is cut off or no checkpoint"):
        load_weights(network, path)
