import hashlib

import pytest

from lineage import read_run
from lineage.provenance.weights import checkpoint_weights
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import VERSION, Tiny, ms, train
from tests.support.mindinsight import eventually

from lineage import TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore


def sha256(path):
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


@pytest.mark.parametrize("side", ["before", "after"])
def test_each_checkpoint_is_recorded_whichever_callback_comes_first(tmp_path, side):
    training = train(tmp_path, epochs=3, **{side: [tiny.saver(tmp_path, every=2, keep=2)]}).training
    assert [(each.epoch, each.step, each.rotated) for each in training.checkpoints] == [
        (1, 2, True),
        (2, 4, True),
        (2, 6, True),
        (3, 8, False),
        (3, 9, False),
    ]
    assert all(each.digest for each in training.checkpoints)
    assert [each.digest for each in training.checkpoints[-2:]] == [
        sha256(tmp_path / f"net-3_{step}.ckpt") for step in (2, 3)
    ]
    assert training.model_path == str(tmp_path / "net-3_3.ckpt")
    assert training.checkpoints[-1].weights == training.final_weights != training.checkpoints[-2].weights


FORMATS = [
    {"async_save": True},
    {"crc_check": True},
    {"format": "safetensors"},
    {"append_info": ["epoch_num", {"a": "b"}]},
]


@pytest.mark.parametrize("options", FORMATS[: 4 if VERSION > (2, 3) else 1], ids=str)
def test_the_weights_in_a_file_are_those_of_the_network_however_it_was_saved(tmp_path, options):
    training = train(tmp_path, after=[tiny.saver(tmp_path, **options)]).training
    assert len(training.final_weights) == 4
    assert training.checkpoints[-1].weights == training.final_weights
    assert set(training.final_weights) < set(checkpoint_weights(training.model_path))


def test_an_encrypted_checkpoint_has_a_digest_and_no_weights(tmp_path):
    (checkpoint,) = train(
        tmp_path, after=[tiny.saver(tmp_path, enc_key=b"0123456789ABCDEF")]
    ).training.checkpoints
    assert (checkpoint.digest, checkpoint.weights) == (sha256(tmp_path / "net-1_3.ckpt"), ())


def test_a_checkpoint_saved_by_hand_after_the_training_becomes_its_model(tmp_path):
    net, callback = Tiny(), TrainLineage(tmp_path, True)
    tiny.model(net).train(1, tiny.data(), [callback], dataset_sink_mode=False)
    ms.save_checkpoint(net, str(tmp_path / "final"))
    callback.recorder.log_checkpoint(tmp_path / "final")
    run = read_run(tmp_path)
    (checkpoint,) = run.training.checkpoints
    assert (run.status, run.training.model_path) == ("completed", str(tmp_path / "final.ckpt"))
    assert (checkpoint.digest, checkpoint.weights) == (
        sha256(tmp_path / "final.ckpt"),
        run.training.final_weights,
    )


def test_a_fine_tune_shares_the_backbones_hashes_with_a_renamed_checkpoint(tmp_path, mode):
    first, last = train(tmp_path / "parent", epochs=2, after=[tiny.saver(tmp_path)]).training.checkpoints
    stored = ms.load_checkpoint(str((tmp_path / "net-1_3.ckpt").rename(tmp_path / "renamed.ckpt")))
    net = Tiny(classes=5)
    ms.load_param_into_net(net, {name: each for name, each in stored.items() if name.startswith("body")})
    initial = set(train(tmp_path / "child", tiny.model(net)).training.initial_weights)
    assert (len(initial & set(first.weights)), len(initial & set(last.weights))) == (2, 0)


def test_weights_that_a_later_callback_loads_are_the_initial_ones(tmp_path):
    parent = train(tmp_path / "parent", after=[tiny.saver(tmp_path)]).training
    net = Tiny()

    class Loading(tiny.Callback):
        def on_train_begin(self, run_context):
            ms.load_param_into_net(net, ms.load_checkpoint(parent.model_path))

    assert (
        train(tmp_path / "child", tiny.model(net), after=[Loading()]).training.initial_weights
        == parent.final_weights
    )


def test_the_user_may_name_the_parent(tmp_path):
    ms.save_checkpoint(Tiny(), str(tmp_path / "start.ckpt"))
    callback = TrainLineage(tmp_path, True, parent=tmp_path / "start.ckpt")
    tiny.model().train(1, tiny.data(), [callback], dataset_sink_mode=False)
    parent = read_run(tmp_path).training.parent
    assert (parent.path, parent.digest) == (str(tmp_path / "start.ckpt"), sha256(tmp_path / "start.ckpt"))


def test_a_file_that_appears_late_keeps_the_step_at_which_it_was_saved(tmp_path):
    class Late(tiny.Callback):
        latest_ckpt_file_name = ""

        def on_train_epoch_end(self, run_context):
            self.latest_ckpt_file_name = str(tmp_path / f"{run_context.original_args().cur_epoch_num}.ckpt")

        def on_train_end(self, run_context):
            for epoch in (1, 2):
                (tmp_path / f"{epoch}.ckpt").write_text("weights")

    checkpoints = train(tmp_path, epochs=2, after=[Late()]).training.checkpoints
    assert [(each.path[-6:], each.epoch, each.step) for each in checkpoints] == [
        ("1.ckpt", 1, 3),
        ("2.ckpt", 2, 6),
    ]


def test_asynchronous_saves_have_the_size_and_digest_of_the_whole_file(tmp_path):
    net = tiny.nn.SequentialCell(tiny.nn.Dense(4, 1500), tiny.nn.Dense(1500, 1500), tiny.nn.Dense(1500, 3))
    run = train(tmp_path, tiny.model(net), epochs=2, before=[tiny.saver(tmp_path, async_save=True)])
    files = [tmp_path / f"net-{epoch}_3.ckpt" for epoch in (1, 2)]
    assert [(each.size, each.digest, each.step) for each in run.training.checkpoints] == [
        (path.stat().st_size, sha256(path), step) for path, step in zip(files, (3, 6))
    ]


def test_the_checkpoint_that_mindspore_saves_at_a_crash_is_recorded(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(
            tmp_path,
            epochs=2,
            before=[tiny.saver(tmp_path, every=1000, exception_save=True)],
            after=[tiny.at(step=4, do=lambda _: 1 / 0)],
        )
    (saved,) = tmp_path.glob("*breakpoint.ckpt")
    assert eventually(lambda: read_run(tmp_path).training.checkpoints)
    (checkpoint,) = read_run(tmp_path).training.checkpoints
    assert (checkpoint.path, checkpoint.digest, checkpoint.step) == (str(saved), sha256(saved), 4)


def test_a_number_in_a_name_that_the_user_chose_is_not_taken_for_the_step(tmp_path):
    net, callback = Tiny(), TrainLineage(tmp_path, True)
    tiny.model(net).train(2, tiny.data(), [callback], dataset_sink_mode=False)
    ms.save_checkpoint(net, str(tmp_path / "resnet-50_224.ckpt"))
    callback.recorder.log_checkpoint(tmp_path / "resnet-50_224.ckpt")
    assert [(each.epoch, each.step) for each in read_run(tmp_path).training.checkpoints] == [(2, 6)]


def test_a_script_that_loads_describes_and_exports_does_not_hide_the_training(tmp_path):
    before = train(tmp_path / "run", epochs=2, after=[tiny.saver(tmp_path / "run")])
    script = """
        from lineage import Recorder
        net = tiny.Tiny()
        ms.load_param_into_net(net, ms.load_checkpoint("run/net-1_3.ckpt"))
        with Recorder("run", raise_exception=True) as run:
            run.describe(net)
            ms.save_checkpoint(net, "run/slim.ckpt")
            run.log_checkpoint("run/slim.ckpt")
    """
    assert tiny.run_script(tmp_path, script).returncode == 0
    run = read_run(tmp_path / "run")
    assert (run.id, run.training.epoch, run.training.optimizer, run.attempts) == (
        before.id,
        2,
        "Momentum",
        (),
    )
    slim = run.training.checkpoints[-1]
    assert (slim.path, slim.epoch, slim.step) == (str(tmp_path / "run/slim.ckpt"), 1, 3)
