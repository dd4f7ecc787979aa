import contextlib
import hashlib
import math
import time

import numpy as np
import pytest

from lineage import Recorder, read_curves, read_run
from lineage.recording import evaluations
from lineage.run import Extremes
from tests.support.mindinsight import eventually


def test_named_scores_stand_side_by_side_and_unnamed_ones_stay_where_they_are(tmp_path):
    with Recorder(tmp_path) as run:
        for accuracy in (0.5, 0.75):
            run.log_epoch()
            run.log_metrics({"accuracy": accuracy}, name="validation")
        run.log_metrics({"accuracy": 0.25})
        run.log_metrics({"accuracy": 0.625}, name="test")
    assert read_run(tmp_path).metrics == {
        "accuracy": 0.25,
        "validation": {"accuracy": 0.75},
        "test": {"accuracy": 0.625},
    }
    assert read_curves(tmp_path)["validation.accuracy"] == [(1, 0.5), (2, 0.75)]


@pytest.mark.parametrize("name", ["", " ", 3])
def test_a_name_that_is_no_text_warns(tmp_path, caplog, name):
    with Recorder(tmp_path) as run:
        run.log_metrics({"accuracy": 0.5}, name=name)
    assert ["name must be text" in each for each in caplog.messages] == [True]


def test_the_best_epoch_is_exact_after_the_history_was_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluations, "MAX_BYTES", 2000)
    with Recorder(tmp_path) as run:
        for epoch in range(1, 301):
            run.log_epoch(math.nan if epoch == 2 else abs(epoch - 170) / 3)
            run.log_metrics({"accuracy": -abs(epoch - 7) / 7}, name="validation")
    stored = read_run(tmp_path)
    assert stored.evaluations[0].epoch > 170
    assert stored.extremes == {
        "loss": Extremes(0, 169 / 3, 170, 1),
        "validation.accuracy": Extremes(-293 / 7, 0, 300, 7),
    }


def test_scalars_are_plotted_at_their_step_with_the_value_and_the_time_of_the_call(tmp_path):
    norm, times = np.zeros(1), []
    with Recorder(tmp_path) as run:
        for _ in range(3):
            run.log_step(1.0)
            norm += 1
            times.append(time.time())
            run.log_scalars({"norm": norm, "layers": {"head": 2}})
        times.append(time.time())
    curves = read_curves(tmp_path, times=True)
    assert [point[:2] for point in curves["norm"]] == [(1, 1.0), (2, 2.0), (3, 3.0)]
    assert all(times[step - 1] <= at <= times[step] for step, _, at in curves["norm"])
    assert len(curves["layers.head"]) == 3


def test_scalars_do_not_wait_for_the_device_at_each_call(tmp_path):
    reads = []

    class Tensor:
        dtype = "float32"

        def asnumpy(self):
            reads.append(1)
            return np.ones(1)

    with Recorder(tmp_path) as run:
        run.log_step(1.0)
        for _ in range(20):
            run.log_scalars({"norm": Tensor()})
        assert reads == []
    assert read_curves(tmp_path)["norm"] == [(1, 1.0)]


@pytest.mark.slow
def test_a_long_curve_is_thinned_and_keeps_its_last_point(tmp_path):
    with Recorder(tmp_path) as run:
        for step in range(1, 20_002):
            run.log_step()
            run.log_scalars({"step": float(step)})
    steps = [step for step, _ in read_curves(tmp_path)["step"]]
    assert steps == [*range(1, 10_001), *range(10_002, 20_001, 2), 20_001]


def test_a_scalar_that_is_no_number_costs_only_itself(tmp_path, caplog):
    with Recorder(tmp_path) as run:
        run.log_step(1.0)
        run.log_scalars({"phase": "warm", "norm": 2})
    assert read_curves(tmp_path)["norm"] == [(1, 2.0)]
    assert ["'phase'" in each for each in caplog.messages] == [True]


def test_a_live_run_shows_its_steps_and_loss_within_its_first_epoch(tmp_path):
    with Recorder(tmp_path) as run:
        started = read_run(tmp_path).updated

        def has_news():
            run.log_step(0.5, rows=8)
            training = read_run(tmp_path).training
            return training and training.steps

        assert eventually(has_news)
        live = read_run(tmp_path)
    assert (live.status, live.training.epoch, live.training.loss) == ("running", None, 0.5)
    assert live.updated > started


@pytest.mark.parametrize(("rows", "size"), [([4, 4, 2, 4, 4, 2], 4), ([4, 3, 2], None), ([4, 8], None)])
def test_the_rows_of_steps_give_a_batch_size_where_they_have_one(tmp_path, rows, size):
    with Recorder(tmp_path) as run:
        for each in rows:
            run.log_step(1.0, rows=each)
    training = read_run(tmp_path).training
    assert (training.batch_size, training.samples) == (size, sum(rows))


def test_a_step_of_unknown_rows_leaves_the_batch_size_unknown(tmp_path):
    with Recorder(tmp_path) as run:
        run.log_step(1.0, rows=4)
        run.log_step(1.0)
    assert read_run(tmp_path).training.batch_size is None


def test_inputs_and_artifacts_have_their_digests_and_wait_for_their_run(tmp_path):
    (tmp_path / "predictions").mkdir()
    (tmp_path / "predictions/a.csv").write_text("1,2")
    (tmp_path / "words.txt").write_text("a b")
    run = Recorder(tmp_path / "run")
    run.log_input(tmp_path / "words.txt", "vocabulary")
    with contextlib.suppress(KeyError), run:
        run.log_epoch()
        run.log_artifact(tmp_path / "predictions")
        raise KeyError
    stored = read_run(tmp_path / "run")
    (used,), (made,) = stored.inputs, stored.artifacts
    assert (used.role, used.digest) == ("vocabulary", f"sha256:{hashlib.sha256(b'a b').hexdigest()}")
    assert (made.path, made.size, bool(made.digest)) == (str(tmp_path / "predictions"), 3, True)


def test_a_loss_that_only_some_steps_have_is_kept_and_one_that_ended_is_not_drawn_on(tmp_path):
    with Recorder(tmp_path) as run:
        for epoch in (1, 2, 3):
            run.log_step({"critic": 9, "generator": 10 * epoch if epoch < 3 else None})
            run.log_step({"critic": epoch, "generator": None})
            run.log_epoch()
    stored, curves = read_run(tmp_path), read_curves(tmp_path)
    assert stored.training.losses == {"critic": 3, "generator": 20}
    assert stored.extremes["loss.generator"] == Extremes(10, 20, 1, 2)
    assert [point for point in curves["loss.generator"] if point[0] % 2 == 0] == [(2, 10), (4, 20)]


def test_a_scalar_with_the_name_of_the_loss_or_of_a_score_has_a_curve_of_its_own(tmp_path):
    with Recorder(tmp_path) as run:
        for epoch in (1, 2):
            for _ in range(2):
                run.log_step(1.0)
                run.log_scalars({"loss": 5, "accuracy": 7, "norm": 3})
            run.log_epoch()
            run.log_metrics({"accuracy": epoch / 4})
    curves = read_curves(tmp_path)
    assert ({value for _, value in curves["loss"]}, curves["accuracy"]) == ({1}, [(2, 0.25), (4, 0.5)])
    for tag, value in {"scalars.loss": 5, "scalars.accuracy": 7, "norm": 3}.items():
        assert curves[tag] == [(step, value) for step in (1, 2, 3, 4)]


def test_nested_scores_of_the_same_weights_add_up(tmp_path):
    with Recorder(tmp_path) as run:
        run.log_epoch()
        run.log_metrics({"recall": {"cat": 0.5}})
        run.log_metrics({"recall": {"dog": 0.25}})
    assert read_run(tmp_path).metrics == {"recall": {"cat": 0.5, "dog": 0.25}}
