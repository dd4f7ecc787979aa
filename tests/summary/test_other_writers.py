import shutil

import pytest

from lineage import read_curves, read_run
from lineage.summary.curves import encode_point
from tests.support.programs import ROOT


@pytest.mark.parametrize("version", ["2.7.0", "2.10.0"])
def test_a_summary_collectors_run_is_read_with_its_shortest_decimals(version):
    run = read_run(ROOT / "fixtures/summary-collector" / f"mindspore-{version}")
    training = run.training
    assert (run.status, run.warnings, run.earlier) == ("unknown", (), ())
    assert (training.network, training.optimizer) == ("Tiny", "Momentum")
    assert (training.learning_rate, training.loss, training.epoch, training.batch_size) == (
        0.01,
        1.0058609,
        2,
        32,
    )
    assert (training.dataset.size, training.model_size, training.model_path[-5:]) == (640, 63037, ".ckpt")
    assert (list(run.metrics.values()), run.evaluation.dataset.size) == ([0.68125], 320)
    assert (run.user["momentum"], run.user["seed"]) == (0.9, 1)
    stages = list(training.dataset.pipeline.walk())
    assert [each.name.removesuffix("Dataset") for each in stages] == [
        "Mnist",
        "Map",
        "Map",
        "Shuffle",
        "Batch",
    ]
    assert [each.name for each in stages[1].operations] == ["Rescale", "HwcToChw"]
    assert (stages[1].params["input_columns"], stages[3].params["buffer_size"]) == (["image"], 100)


def test_a_summary_collectors_loss_curve_is_the_loss(tmp_path):
    shutil.copy(next((ROOT / "fixtures/summary-collector/mindspore-2.7.0").glob("*_lineage")), tmp_path)
    points = b"".join(encode_point(1.0, step, {"loss/auto": 1 / step}) for step in (1, 2))
    (tmp_path / "events.out.events.summary.1.0.host_MS").write_bytes(points)
    assert read_curves(tmp_path)["loss"] == [(1, 1.0), (2, 0.5)]
