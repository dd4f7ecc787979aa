import signal
import sys

import pytest

from lineage import read_run
from lineage.run import Failure
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import at, np, train

pytestmark = pytest.mark.mindspore


def stop(run_context):
    run_context.request_stop()


def raising(error):
    def do(run_context):
        raise error

    return do


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ({"epoch_end": 2}, ("stopped", 2, 6)),
        ({"step": 6}, ("stopped", 2, 6)),
        ({"step": 7}, ("stopped", 2, 7)),
        ({"step": 1}, ("stopped", None, 1)),
        ({"epoch_end": 3}, ("completed", 3, 9)),
    ],
    ids=str,
)
def test_an_early_stop_records_only_the_epochs_that_were_completed(tmp_path, side, when, expected):
    tiny.ms.set_context(mode=tiny.ms.PYNATIVE_MODE)
    run = train(tmp_path, epochs=3, **{side: [at(**when, do=stop)]})
    assert (run.status, run.training.epoch, run.training.steps) == expected


@pytest.mark.parametrize("side", ["before", "after"])
def test_an_exception_passes_through_and_is_recorded_with_all_that_was_done(tmp_path, side):
    error, losses = ValueError("refused with password=hunter22"), tiny.Losses()
    callbacks = [losses, tiny.saver(tmp_path), at(epoch_end=2, do=raising(error))]
    with pytest.raises(ValueError, match="hunter22") as caught:
        train(tmp_path, epochs=5, **{side: callbacks})
    run = read_run(tmp_path)
    assert caught.value is error
    assert (run.status, run.failures) == ("failed", (Failure("ValueError", "refused with password=***"),))
    assert (run.training.epoch, run.training.steps, run.training.model_path) == (
        2,
        6,
        str(tmp_path / "net-2_3.ckpt"),
    )
    assert np.float32(run.training.loss) == np.float32(losses.seen[-1])


@pytest.mark.parametrize(
    ("do", "status"),
    [
        (raising(KeyboardInterrupt()), "interrupted"),
        (lambda _: sys.exit(), "stopped"),
        (lambda _: sys.exit(3), "failed"),
    ],
)
def test_leaving_in_the_middle_of_an_epoch_gives_the_right_status(tmp_path, do, status):
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        train(tmp_path, epochs=5, after=[at(step=4, do=do)])
    run = read_run(tmp_path)
    assert (run.status, run.training.epoch, run.training.steps) == (status, 1, 4)


def test_a_dataset_that_raises_fails_the_run(tmp_path):
    def broken(x):
        raise OSError("unreadable image")

    with pytest.raises(RuntimeError):
        train(tmp_path, dataset=tiny.source().map(broken, "x").batch(4))
    run = read_run(tmp_path)
    assert (run.status, run.training.network, run.training.epoch) == ("failed", "Tiny", None)
    assert "unreadable image" in run.failures[0].message


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGTERM, "interrupted"), (signal.SIGINT, "interrupted"), (signal.SIGKILL, "killed")],
)
def test_a_signal_ends_the_process_and_leaves_the_last_epoch_on_record(tmp_path, number, status):
    done = tiny.run_script(
        tmp_path,
        f"""
        import time
        def die(run_context):
            os.kill(os.getpid(), {int(number)})
            time.sleep(30)
        tiny.train("run", epochs=5, after=[tiny.saver("run"), tiny.at(step=8, do=die)])
        """,
    )
    run = read_run(tmp_path / "run")
    assert done.returncode in (-number, -signal.SIGTERM, 128 + signal.SIGTERM), done.stderr
    assert (run.status, run.training.epoch, run.training.network) == (status, 2, "Tiny")
    assert run.training.model_path == str(tmp_path / "run/net-2_3.ckpt")
    assert run.training.loss > 0


def test_the_users_own_handler_still_runs_and_is_theirs_again_afterwards(tmp_path):
    heard = []

    def handler(number, frame):
        heard.append(read_run(tmp_path).status)

    def signal_and_stop(run_context):
        signal.raise_signal(signal.SIGTERM)
        heard.append(read_run(tmp_path).status)
        run_context.request_stop()

    previous = signal.signal(signal.SIGTERM, handler)
    try:
        run = train(tmp_path, epochs=5, after=[at(step=4, do=signal_and_stop)])
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert [*heard, run.status] == ["interrupted", "running", "interrupted"]
