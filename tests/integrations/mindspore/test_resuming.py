"""A job that is cut off and started again in its folder. Each epoch has 3 steps and 10 rows."""

import contextlib
import signal

import pytest

from lineage import Recorder, read_curves, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import Tiny, at, ms, train

pytestmark = pytest.mark.mindspore


def fresh(checkpoint=None, optimizer=None):
    """As a new process makes it. Plain SGD keeps no state, so a resumed job does the same steps."""
    ms.set_seed(1)
    net = Tiny()
    if checkpoint:
        ms.load_param_into_net(net, ms.load_checkpoint(str(checkpoint)))
    return net, (optimizer or tiny.nn.SGD)(net.trainable_params(), 0.1)


def cut_off(folder, step, every=3, error=KeyboardInterrupt):
    def leave(run_context):
        raise error

    with contextlib.suppress(error):
        train(
            folder,
            tiny.model(*fresh()),
            epochs=5,
            before=[tiny.saver(folder, every)],
            after=[at(step, do=leave)],
        )
    return read_run(folder)


def epoch_ends(folder):
    return [point for point in read_curves(folder)["loss"] if point[0] % 3 == 0]


@pytest.mark.parametrize("options", [{"epochs": 3}, {"epochs": 5, "initial_epoch": 2}], ids=str)
def test_a_resumed_job_is_one_run_and_work_that_was_redone_counts_once(tmp_path, options):
    whole = train(tmp_path / "whole", tiny.model(*fresh()), epochs=5).training
    first = cut_off(tmp_path / "run", step=11, every=6)
    run = train(tmp_path / "run", tiny.model(*fresh(tmp_path / "run/net-2_3.ckpt")), **options)
    training = run.training
    assert (run.id, run.started, run.status, run.earlier) == (first.id, first.started, "completed", ())
    assert (training.epoch, training.planned_epochs, training.steps, training.samples) == (5, 5, 15, 50)
    assert (training.initial_weights, training.final_digest) == (whole.initial_weights, whole.final_digest)
    assert (training.epoch_weights, training.loss_extremes) == (whole.epoch_weights, whole.loss_extremes)
    assert epoch_ends(tmp_path / "run") == epoch_ends(tmp_path / "whole")
    steps = [step for step, _ in read_curves(tmp_path / "run")["loss"]]
    assert steps == sorted(set(steps))
    assert [(each.status, each.epoch, each.steps, each.resumed_from) for each in run.attempts] == [
        ("interrupted", 3, 11, None),
        ("completed", 5, 15, str(tmp_path / "run/net-2_3.ckpt")),
    ]
    assert all(each.host and each.code for each in run.attempts)


def test_a_failure_stays_with_its_attempt(tmp_path):
    cut_off(tmp_path, step=7, error=MemoryError)
    run = train(tmp_path, tiny.model(*fresh(tmp_path / "net-2_3.ckpt")))
    assert (run.status, run.failures, run.attempts[0].failures[0].type) == ("completed", (), "MemoryError")


def test_a_checkpoint_from_the_middle_of_an_epoch_keeps_the_steps_that_its_weights_have_had(tmp_path):
    cut_off(tmp_path, step=5, every=4)
    training = train(
        tmp_path, tiny.model(*fresh(tmp_path / "net-2_1.ckpt")), epochs=3, initial_epoch=1
    ).training
    assert (training.epoch, training.steps, training.samples) == (3, 4 + 6, 14 + 20)


def test_a_job_that_is_resumed_in_a_new_folder_is_a_new_run(tmp_path):
    first = cut_off(tmp_path / "first", step=7)
    run = train(tmp_path / "second", tiny.model(*fresh(tmp_path / "first/net-2_3.ckpt")))
    assert (run.training.epoch, run.attempts) == (1, ())
    assert run.training.initial_weights == first.training.checkpoints[1].weights


def test_another_optimizer_or_a_branch_from_a_finished_run_is_a_new_training(tmp_path, warnings):
    cut_off(tmp_path / "a", step=7)
    tuned = train(tmp_path / "a", tiny.model(*fresh(tmp_path / "a/net-2_3.ckpt", tiny.nn.Adam)))
    train(tmp_path / "b", tiny.model(*fresh()), epochs=3, before=[tiny.saver(tmp_path / "b")])
    branch = train(tmp_path / "b", tiny.model(*fresh(tmp_path / "b/net-1_3.ckpt")))
    assert [(each.training.epoch, each.earlier[0].training.epoch) for each in (tuned, branch)] == [
        (1, 2),
        (1, 3),
    ]
    assert ["recorded as a new training" in each for each in warnings()] == [True, True]


def test_a_hand_written_loop_resumes_and_its_redone_scores_and_scalars_count_once(tmp_path):
    def job(epochs, checkpoint=None):
        net, optimizer = fresh(checkpoint)
        step = tiny.nn.TrainOneStepCell(tiny.nn.WithLossCell(net, tiny.cross_entropy()), optimizer)
        with Recorder(tmp_path, raise_exception=True) as run:
            run.describe(net, optimizer, dataset=tiny.data(), epochs=4)
            if checkpoint:
                run.log_metrics({"score": 0.5}, name="loaded")
            for epoch in epochs:
                for batch in tiny.data():
                    run.log_step(step(*batch))
                run.log_epoch()
                run.log_scalars({"attempt": 2 if checkpoint else 1})
                run.log_metrics({"score": epoch if checkpoint else epoch * 10}, name="validation")
                if epoch == 1:
                    ms.save_checkpoint(net, str(tmp_path / "1.ckpt"))
                    run.log_checkpoint(tmp_path / "1.ckpt")
                if epoch == 3 and not checkpoint:
                    raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        job([1, 2, 3, 4])
    job([2, 3, 4], tmp_path / "1.ckpt")
    run, curves = read_run(tmp_path), read_curves(tmp_path)
    assert curves["loaded.score"] == [(3, 0.5)]
    assert (run.training.epoch, run.training.steps, len(run.attempts)) == (4, 12, 2)
    assert [(each.epoch, each.metrics["score"]) for each in run.evaluations] == [
        (1, 10),
        (1, 0.5),
        (2, 2),
        (3, 3),
        (4, 4),
    ]
    assert (run.extremes["validation.score"].max, curves["attempt"]) == (
        10,
        [(3, 1), (6, 2), (9, 2), (12, 2)],
    )


def test_a_job_that_was_killed_between_saving_a_checkpoint_and_recording_it_goes_on(tmp_path):
    script = """
        ms.set_context(mode=ms.GRAPH_MODE)
        ms.set_seed(1)
        net = tiny.Tiny()
        kill = tiny.at(step=6, do=lambda _: os.kill(os.getpid(), signal.SIGKILL))
        optimizer = nn.SGD(net.trainable_params(), 0.1)
        tiny.train("run", tiny.model(net, optimizer), epochs=4, before=[tiny.saver("run"), kill])
    """
    assert tiny.run_script(tmp_path, script).returncode == -signal.SIGKILL
    run = train(tmp_path / "run", tiny.model(*fresh(tmp_path / "run/net-2_3.ckpt")), epochs=2)
    assert (run.training.epoch, run.training.steps, run.training.samples) == (4, 12, 40)
    assert [each.status for each in run.attempts] == ["killed", "completed"]
    assert [(each.epoch, each.step) for each in run.training.checkpoints] == [(1, 3), (2, 6)]


def test_models_that_took_turns_start_again_as_a_new_training_with_true_counts(tmp_path, warnings):
    def job(rounds, checkpoints=(None, None)):
        models = [tiny.model(*fresh(checkpoints[0])), tiny.model(*fresh(checkpoints[1], tiny.nn.Adam))]
        for _ in range(rounds):
            for name, model in zip("ab", models):
                run = train(tmp_path, model, before=[tiny.saver(tmp_path / name)])
        return run, models

    first, models = job(3)
    with contextlib.suppress(ZeroDivisionError):
        train(tmp_path, models[0], after=[at(step=1, do=lambda _: 1 / 0)])
    run, _ = job(2, [each.path for each in first.training.checkpoints[-2:]])
    assert [(each.training.epoch, each.training.steps) for each in (*run.earlier, run)] == [(3, 19), (2, 12)]
    assert ["several networks" in each for each in warnings()] == [True]
