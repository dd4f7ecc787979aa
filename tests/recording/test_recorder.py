import contextlib
import os

import numpy as np
import pytest

from lineage import LineageError, Recorder, read_curves, read_run
from lineage.recording import checkpoints
from lineage.run import Failure
from tests.support.mindinsight import eventually


def test_a_loop_needs_no_framework(tmp_path):
    with Recorder(tmp_path, {"a": 1}) as run:
        assert read_run(tmp_path).status == "running"
        for loss in (3.0, 2.0, np.array([1.0, 2.0])):
            run.log_step(9, rows=4)
            run.log_step(loss, rows=np.int64(1))
            run.log_epoch()
        run.log_metrics({"accuracy": 0.5, "loss": 7.0})
        run.log_values({"b": 2})
    stored = read_run(tmp_path)
    training = stored.training
    assert (stored.status, training.epoch, training.steps, training.samples, training.loss) == (
        "completed",
        3,
        6,
        15,
        1.5,
    )
    assert (training.network, stored.user, stored.metrics) == (
        None,
        {"a": 1, "b": 2},
        {"accuracy": 0.5, "loss": 7.0},
    )
    curves = read_curves(tmp_path)
    assert {(2, 3.0), (4, 2.0), (6, 1.5)} <= set(curves["loss"])
    assert (curves["accuracy"], curves["eval_loss"]) == ([(6, 0.5)], [(6, 7.0)])


def test_what_was_not_logged_stays_unknown(tmp_path):
    with Recorder(tmp_path) as run:
        run.log_epoch(0.25)
        run.log_epoch()
    training = read_run(tmp_path).training
    assert (training.epoch, training.steps, training.samples, training.loss) == (2, None, None, None)


@pytest.mark.parametrize(
    ("error", "status", "failures"),
    [
        (ValueError("no"), "failed", (Failure("ValueError", "no"),)),
        (SystemExit("bad flag"), "failed", (Failure("SystemExit", "bad flag"),)),
        (SystemExit(0), "stopped", ()),
        (KeyboardInterrupt(), "interrupted", ()),
    ],
)
def test_how_the_block_ends_gives_the_status(tmp_path, error, status, failures):
    def work():
        with Recorder(tmp_path) as run:
            run.log_epoch()
            raise error

    with pytest.raises(type(error)):
        work()
    assert (read_run(tmp_path).status, read_run(tmp_path).failures) == (status, failures)


def test_stop_marks_an_early_end(tmp_path):
    with Recorder(tmp_path) as run:
        run.stop()
        run.log_epoch()
    assert read_run(tmp_path).status == "stopped"


def test_a_step_outside_a_block_is_an_error(tmp_path):
    with pytest.raises(LineageError, match="with Recorder"):
        Recorder(tmp_path).log_step(1.0)


def test_a_bad_argument_in_the_middle_of_a_training_only_warns(tmp_path, caplog):
    with Recorder(tmp_path) as run:
        for _ in range(2):
            run.log_step("high", rows="many")
            run.log_epoch()
            run.log_metrics(0.5)
            run.log_values([1])
            run.log_checkpoint(tmp_path / "missing.ckpt")
    assert (read_run(tmp_path).status, read_run(tmp_path).training.steps, len(caplog.messages)) == (
        "completed",
        2,
        5,
    )


def test_a_later_block_that_only_evaluates_joins_the_training_and_one_that_trains_does_not(tmp_path):
    with Recorder(tmp_path, {"try": 1}) as first:
        first.log_epoch()
    Recorder(tmp_path).log_metrics({"score": 1})
    with contextlib.suppress(OSError), Recorder(tmp_path, {"try": "crashed before training"}):
        raise OSError
    with Recorder(tmp_path, {"try": 2}) as second:
        second.log_epoch()
        first.log_values({"note": "late"})
    first.log_values({"verdict": "worse"})
    run = read_run(tmp_path)
    (earlier,) = run.earlier
    assert (earlier.status, earlier.metrics) == ("completed", {"score": 1})
    assert (earlier.user, run.user, run.metrics) == (
        {"try": 1, "note": "late", "verdict": "worse"},
        {"try": 2},
        {},
    )


@pytest.mark.slow
def test_100_000_tiny_epochs_keep_the_file_under_a_megabyte(tmp_path):
    with Recorder(tmp_path) as run:
        for epoch in range(100_000):
            run.log_epoch(1.0)
            if epoch % 200 == 0:
                (tmp_path / "last.ckpt").write_text("x" * (epoch // 200))
                run.log_checkpoint(tmp_path / "last.ckpt")
                run.log_metrics({"epoch": epoch, "per_class": list(range(500))})
    stored = read_run(tmp_path)
    assert (tmp_path / stored.files[0]).stat().st_size < 1_000_000
    assert (stored.training.epoch, stored.metrics["epoch"], stored.training.model_size) == (
        100_000,
        99_800,
        499,
    )
    assert len(stored.evaluations) + stored.evaluations_dropped == 500
    assert (len(stored.training.checkpoints), stored.training.checkpoints_dropped) == (
        checkpoints.MAX_CHECKPOINTS,
        100,
    )


@pytest.mark.slow
def test_a_tiny_epoch_that_was_not_saved_is_saved_while_the_training_hangs(tmp_path):
    with Recorder(tmp_path) as run:
        for _ in range(150):
            run.log_epoch()
        assert eventually(lambda: read_run(tmp_path).training.epoch == 150)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_warns_once_and_keeps_the_last_whole_record(tmp_path, monkeypatch, caplog):
    with Recorder(tmp_path, snapshot=False) as run:
        run.log_epoch()
        with monkeypatch.context() as full:
            full.setattr("lineage.disk.open", lambda *_: open("/dev/full", "wb"), raising=False)  # noqa: SIM115
            run.log_epoch()
            run.log_epoch()
            assert read_run(tmp_path).training.epoch == 1
    assert ["No space left" in each for each in caplog.messages] == [True]
    assert read_run(tmp_path).training.epoch == 3


def test_only_rank_0_writes_and_another_that_fails_is_named(tmp_path, monkeypatch):
    def work(**variables):
        with monkeypatch.context() as launch:
            for name, value in {"RANK_SIZE": "4", **variables}.items():
                launch.setenv(name, value)
            with Recorder(tmp_path) as run:
                run.log_step(1.0)
                run.log_metrics({"a": 1})
                run.log_checkpoint(__file__)
                if variables["RANK_ID"] == "2":
                    raise MemoryError("on the device")

    work(RANK_ID="1")
    work(RANK_ID="0", MS_ROLE="MS_SCHED")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(MemoryError):
        work(RANK_ID="2")
    work(RANK_ID="0")
    run = read_run(tmp_path)
    assert (run.status, run.failures, run.earlier) == (
        "failed",
        (Failure("MemoryError", "on the device", 2),),
        (),
    )


class Failing:
    """A tensor whose operation has failed: MindSpore raises that once, at whoever waits for it first."""

    dtype = "float32"

    def asnumpy(self):
        raise RuntimeError("no kernel for this operation")


@pytest.mark.parametrize("steps_before", [0, 1], ids=["in a step", "at the end"])
def test_an_asynchronous_error_that_surfaces_while_we_read_the_loss_reaches_the_user(tmp_path, steps_before):
    def work():
        with Recorder(tmp_path) as run:
            for loss in [1.0] * steps_before + [Failing()]:
                run.log_step(loss)

    with pytest.raises(RuntimeError, match="no kernel"):
        work()
    run = read_run(tmp_path)
    assert (run.status, run.failures) == (
        "failed",
        (Failure("RuntimeError", "no kernel for this operation"),),
    )


def test_what_a_new_training_reads_before_its_first_step_is_no_input_of_an_evaluation(tmp_path):
    with Recorder(tmp_path / "run") as run:
        run.log_step(1.0)
    (tmp_path / "state.bin").write_bytes(b"1")
    with Recorder(tmp_path / "elsewhere"):  # So that this process is not the file's writer for the run.
        pass
    (tmp_path / "state.bin").read_bytes()
    with Recorder(tmp_path / "run") as run:
        run.log_step(0.5)
    assert [each.role for each in read_run(tmp_path / "run").inputs if each.path.endswith("state.bin")] == [
        None
    ]
