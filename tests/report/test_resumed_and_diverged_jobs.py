"""A job that was really killed and resumed, and one that diverged, in MindInsight and in the report."""

import json
import signal

import pytest

from lineage.viewing import check_runs, view_runs
from tests.integrations.mindspore import tiny
from tests.support import mindinsight
from tests.support.programs import needs_mindspores_messages

pytestmark = [pytest.mark.system, pytest.mark.mindspore]

# The first attempt saves after epoch 2 and dies after epoch 3. The scalar tells the attempts apart.
RESUMED = """
    import json, time
    from lineage import Recorder, read_curves

    attempt, unusual_word = int(sys.argv[1]), "runs/job"
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net, loss_fn, data = tiny.Tiny(), tiny.cross_entropy(), tiny.data()
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    gradient = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)
    if attempt == 2:
        ms.load_param_into_net(net, ms.load_checkpoint("runs/job/2.ckpt"))
    with Recorder(unusual_word, raise_exception=True) as run:
        run.describe(net, optimizer, loss_fn, data, epochs=4)
        for epoch in (1, 2, 3) if attempt == 1 else (3, 4):
            for step, (x, y) in enumerate(data.create_tuple_iterator(num_epochs=1), 3 * epoch - 2):
                loss, gradients = gradient(x, y)
                optimizer(gradients)
                run.log_step(loss)
                run.log_scalars({"mine": ms.Tensor(100.0 * attempt + step), "lost": ms.Tensor(float("nan"))})
            run.log_epoch()
            run.log_metrics({"accuracy": (attempt + epoch) / 8}, tiny.data(7), name="valid")
            if epoch == 2:
                ms.save_checkpoint(net, "runs/job/2.ckpt")
                run.log_checkpoint("runs/job/2.ckpt")
        if attempt == 1:
            while len(read_curves("runs/job").get("valid.accuracy", ())) < 3:
                time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGKILL)
        run.log_metrics({"accuracy": 0.25}, tiny.data(5), name="test")
    print(json.dumps(float(loss.asnumpy())))
"""
MINE = [(step, step + (100 if step <= 6 else 200)) for step in range(1, 13)]
VALID = [(3, 2 / 8), (6, 3 / 8), (9, 5 / 8), (12, 6 / 8)]

DIVERGED = """
    if __name__ == "__main__":
        ms.set_context(mode=ms.GRAPH_MODE)
        net = nn.Dense(1, 1, weight_init="ones", has_bias=False)
        pairs = [(np.ones(1, np.float32), np.zeros(1, np.float32))] * 12
        collector = ms.SummaryCollector(
            "runs/job",
            collect_freq=1,
            collect_specified_data=dict(collect_metric=True, collect_train_lineage=True),
            keep_default_action=False,
        )
        Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 1e6)).train(
            1, ds.GeneratorDataset(pairs, ["x", "y"]).batch(1), [collector], dataset_sink_mode=False
        )
"""


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """The folder of runs, and the last loss that the script saw."""
    folder = tmp_path_factory.mktemp("resumed")
    for attempt, code in (("1", -signal.SIGKILL), ("2", 0)):
        done = tiny.run_script(folder, RESUMED, attempt)
        assert done.returncode == code, done.stderr
    return folder / "runs", json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    "as_written", [True, False], ids=["the files as written", "the copy that view makes"]
)
def test_mindinsight_shows_named_scores_a_scalar_and_one_unbroken_run(resumed, as_written):
    folder, loss = resumed
    assert check_runs(folder).findings == ()
    serving = mindinsight.serve(folder) if as_written else view_runs(folder, mindinsight=mindinsight.python())
    with serving as served:
        server = mindinsight.MindInsight(served.url)
        (row,) = (each["model_lineage"] for each in server.rows().values())
        assert row["metric"] == {"valid.accuracy": 0.75, "test.accuracy": 0.25}
        assert (row["epoch"], row["loss"]) == (4, pytest.approx(loss))
        assert list(server.rows({"metric/test.accuracy": {"lt": 0.5}})) == ["./job"]
        # The last point that was written, so waiting for it loads the others.
        assert server.curve("./job", "test.accuracy") == [(12, 0.25)]
        assert server.curve("./job", "valid.accuracy") == VALID
        assert server.curve("./job", "mine") == MINE
        steps, losses = zip(*server.curve("./job", "loss"))
    assert (list(steps), losses[-1]) == (sorted({3, 6, 9, 12, *steps}), pytest.approx(loss))


def test_the_report_shows_them_with_the_attempts_and_holds_the_code_only_when_asked(open_report, resumed):
    reader = open_report(resumed[0])
    assert {row[0]: row[1] for row in reader.rows(".scored") if "accuracy" in row[0]} == {
        "valid.accuracy": "0.75",
        "test.accuracy": "0.25",
    }
    assert [row[1] for row in reader.rows(".attempts")] == ["killed", "completed"]
    assert "2.ckpt" in reader.rows(".attempts")[1]
    figure = reader.page.locator("figure", has_text="mine")
    assert reader.heights(figure, ".curve") == pytest.approx([value for _, value in MINE], abs=0.2)
    assert reader.page.locator("figure", has_text="lost").locator(".break text").all_text_contents() == [
        "NaN"
    ]
    assert "body" in reader.page.get_by_label("Layers").inner_text()
    assert "unusual_word" not in reader.page.content()
    assert "unusual_word" in open_report(resumed[0], code=True).page.content()


def test_a_training_that_diverged_under_summary_collector_gets_its_report(open_report, tmp_path):
    needs_mindspores_messages()
    done = tiny.run_script(tmp_path, DIVERGED)
    assert done.returncode == 0, done.stderr
    figure = open_report(tmp_path / "runs").page.locator("figure", has_text="loss")
    # Each step multiplies the loss by 4e12, so the fifth is past what a float32 holds.
    assert figure.locator(".curve").get_attribute("d").count("L") == 3
    assert figure.locator(".break text").all_text_contents() == ["NaN"]
