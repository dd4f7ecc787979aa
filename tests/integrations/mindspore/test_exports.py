import pytest
from mindspore.train import serialization

from lineage.provenance.weights import checkpoint_weights, sampled_weights
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import VERSION, Tiny, ms, np, train

pytestmark = pytest.mark.mindspore


@pytest.fixture
def trained(tmp_path):
    net = Tiny()
    training = train(tmp_path, tiny.model(net), after=[tiny.saver(tmp_path)]).training
    assert len(training.final_weights) == 4
    return net, training


def export(net, path, file_format):
    ms.export(net, ms.Tensor(np.ones((1, 4), np.float32)), file_name=str(path), file_format=file_format)


def test_each_kind_of_file_holds_the_runs_weights(tmp_path, trained, monkeypatch):
    net, training = trained
    export(net, tmp_path / "whole", "MINDIR")
    export(net, tmp_path / "whole", "ONNX")
    monkeypatch.setattr(serialization, "TOTAL_SAVE", 0)  # As past 1 GB.
    export(net, tmp_path / "large", "MINDIR")
    names = ["whole.mindir", "whole.onnx", "large_graph.mindir"]
    if VERSION >= (2, 4):
        ms.save_checkpoint(net, str(tmp_path / "net.safetensors"), format="safetensors")
        ms.save_checkpoint(net, str(tmp_path / "checked.ckpt"), crc_check=True)
        names += ["net.safetensors", "checked.ckpt"]
    found = {name: checkpoint_weights(tmp_path / name) for name in names}
    assert found == dict.fromkeys(names, training.final_weights)
    (tmp_path / "large_variables").rename(tmp_path / "moved")
    assert checkpoint_weights(tmp_path / "large_graph.mindir") == ()


def test_a_checkpoint_is_sampled_without_its_network_and_without_the_optimizers_state(trained):
    _, training = trained
    assert sampled_weights(training.model_path) == training.final_weights
    assert len(checkpoint_weights(training.model_path)) == 8
