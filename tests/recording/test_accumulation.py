"""The loss curve of a step that accumulates gradients, where only the optimizer counts the updates."""

import itertools
import types

import pytest

from lineage import read_curves
from lineage.recording import pacing, progress
from lineage.recording.model_info import ModelInfo
from lineage.recording.run_context import Kind, Recording


class Accumulating(ModelInfo):
    may_skip = True
    updates = 0

    def new_updates(self):
        updates, self.updates = self.updates, 0
        return updates


@pytest.mark.parametrize("size", [2, 3, 8])
def test_each_point_is_the_loss_of_a_batch_of_its_step(tmp_path, monkeypatch, size):
    now = [0.0]
    for module in (pacing, progress):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0], time=lambda: 1e9))
    recording, info = Recording(tmp_path, strict=True), Accumulating()
    activity = recording.start(Kind.TRAINING)
    recording.describe(info)
    for step, batch in itertools.product(range(1, 101), range(size)):
        now[0] += 0.7
        info.updates += batch == size - 1
        recording.log_step(float(step))
        if (step * size + batch) % 25 == 0 and step > size:
            recording.log_epoch()
    recording.end(activity, None)
    curve = read_curves(tmp_path)["loss"]
    assert len(curve) > 20
    assert [loss for _, loss in curve] == [step for step, _ in curve]
