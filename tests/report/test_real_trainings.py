import pytest

import lineage
from lineage.query import diff_runs

pytestmark = [pytest.mark.system, pytest.mark.mindspore]


def train(folder, rate, *, scaled=False, parent=None, fails=False):
    """Returns the accuracy that MindSpore measured, and the last checkpoint."""
    import mindspore
    import numpy as np
    from mindspore import dataset, nn
    from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint

    class Failing(Callback):
        def on_train_epoch_end(self, run_context):
            raise ValueError("the <b>disk</b> is full")

    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    mindspore.set_seed(1)
    rows = np.random.default_rng(0).normal(size=(64, 4)).astype("float32")
    pairs = [(row, np.array(row[0] > 0, "int32")) for row in rows]
    data = dataset.GeneratorDataset(pairs, ["x", "y"], shuffle=False)
    if scaled:
        data = data.map(dataset.transforms.TypeCast(mindspore.float32), "x", num_parallel_workers=1)
    data, network = data.batch(16), nn.Dense(4, 2)
    if parent:
        mindspore.load_param_into_net(network, mindspore.load_checkpoint(parent))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = Model(network, loss, nn.SGD(network.trainable_params(), rate), metrics={"accuracy"})
    saver = ModelCheckpoint("dense", str(folder), CheckpointConfig(save_checkpoint_steps=4))
    model.train(3, data, callbacks=[saver, lineage.TrainLineage(folder), *[Failing()] * fails])
    return model.eval(data, callbacks=[lineage.EvalLineage(folder)])["accuracy"], saver.latest_ckpt_file_name


def test_real_trainings_can_be_filtered_brushed_sorted_compared_and_opened(open_report, tmp_path):
    base = tmp_path / "runs"
    slow, checkpoint = train(base / "slow", 0.001)
    fast, _ = train(base / "fast", 0.5)
    tuned, _ = train(base / "tuned", 0.05, scaled=True, parent=checkpoint)
    with pytest.raises(ValueError, match="disk"):
        train(base / "broken", 0.01, fails=True)
    reader = open_report(base)

    accuracies = {row["run"]: row["metrics.accuracy"] for row in reader.download()}
    assert accuracies.pop("broken") == ""
    assert {name: float(text) for name, text in accuracies.items()} == {
        "slow": slow,
        "fast": fast,
        "tuned": tuned,
    }
    assert reader.texts('[data-label="synthetic"]') == []
    reader.sort_by("learning_rate")
    assert reader.names() == ["slow", "broken", "tuned", "fast"]
    reader.brush("learning_rate", "0.01", "0.05")
    assert reader.names() == ["broken", "tuned"]
    reader.search("failed")
    assert reader.names() == ["broken"]
    reader.page.click("#filters button")

    reader.pick("slow", "tuned")
    shown, diff = reader.differences(), diff_runs([base / "slow", base / "tuned"])
    assert shown["learning_rate", "changed"] == ["0.001", "0.05"]
    assert ("pipeline.TypeCast", "added") in shown
    assert shown.keys() == {(each.name, each.change) for each in (*diff.differences, *diff.unknown)}
    assert reader.page.locator("#curves figure", has_text="loss").locator(".curve").count() == 2

    detail = reader.open("tuned")
    assert detail.locator(".family .link").all_text_contents() == ["slow", "tuned"]
    assert "from dense-3_4.ckpt" in detail.locator("[aria-current]").text_content()
    assert "TypeCast" in detail.get_by_label("Training pipeline").text_content()
    reader.page.keyboard.press("Escape")
    assert "ValueError: the <b>disk</b> is full" in reader.open("broken").locator(".failure").text_content()
