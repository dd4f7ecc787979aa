import pytest

from lineage import read_run
from tests.integrations.mindspore import tiny
from tests.support import mindinsight
from tests.support.programs import needs_mindspores_messages

pytestmark = pytest.mark.mindspore

# SummaryCollector has the wrong network, no optimizer and the planned epochs for this training.
SCRIPT = """
    import time
    from lineage import EvalLineage, TrainLineage
    ms.set_context(mode=ms.GRAPH_MODE)
    only_lineage = dict(collect_train_lineage=True, collect_eval_lineage=True, collect_dataset_graph=True)

    def collector(folder):
        return ms.SummaryCollector(folder, collect_specified_data=only_lineage, keep_default_action=False)

    def train_and_evaluate(folder, order):
        net = tiny.Tiny()
        objective = nn.WithLossCell(net, tiny.cross_entropy())
        judge = nn.WithEvalCell(net, tiny.cross_entropy())
        step = nn.TrainOneStepCell(objective, tiny.momentum(net))
        model = Model(step, eval_network=judge, eval_indexes=[0, 1, 2], metrics={"accuracy"})
        stop = tiny.at(epoch_end=2, do=lambda context: context.request_stop())
        callbacks = [TrainLineage(folder, True), collector(folder), stop]
        model.train(9, tiny.data(), callbacks[::order], dataset_sink_mode=False)
        time.sleep(1)
        callbacks = [EvalLineage(folder, True), collector(folder)]
        model.eval(tiny.data(7), callbacks[::order], dataset_sink_mode=False)

    # In MindSpore 2.0, the collector's writer imports the script again, and hangs if that trains.
    if __name__ == "__main__":
        train_and_evaluate("runs/first", 1)
        train_and_evaluate("runs/last", -1)
"""


@pytest.mark.system
def test_our_values_win_in_the_folder_of_a_live_summary_collector(tmp_path):
    needs_mindspores_messages()
    done = tiny.run_script(tmp_path, SCRIPT)
    assert done.returncode == 0, done.stderr
    with mindinsight.serve(tmp_path / "runs") as server:
        rows = server.rows()
        for name in ("first", "last"):
            run, shown = read_run(tmp_path / "runs" / name), rows[f"./{name}"]["model_lineage"]
            assert len(list((tmp_path / "runs" / name).glob("*_lineage"))) == 3
            assert (run.status, run.earlier, len(run.evaluations)) == ("stopped", (), 1)
            assert (shown["network"], shown["optimizer"], shown["epoch"]) == ("Tiny", "Momentum", 2)
            assert (shown["train_dataset_count"], shown["test_dataset_count"], shown["metric"]) == (
                10,
                7,
                run.metrics,
            )
            # The accuracy is the file's last point, so waiting for it loads the others.
            assert server.curve(f"./{name}", "accuracy") == [(6, pytest.approx(run.metrics["accuracy"]))]
            assert server.curve(f"./{name}", "loss")[-1] == (6, pytest.approx(run.training.loss))
            assert server.curve(f"./{name}", "learning_rate")[-1] == (6, pytest.approx(0.1))


def test_a_summary_record_may_write_its_own_values_beside_the_run(tmp_path):
    done = tiny.run_script(
        tmp_path,
        """
        if __name__ == "__main__":
            with ms.SummaryRecord("run") as record:
                record.add_value("scalar", "mine", ms.Tensor(1.0))
                record.record(1)
                callback = tiny.TrainLineage(record, True)
                tiny.model().train(1, tiny.data(), [callback], dataset_sink_mode=False)
        """,
    )
    assert done.returncode == 0, done.stderr
    run = read_run(tmp_path / "run")
    assert (run.training.network, run.warnings, run.earlier) == ("Tiny", (), ())
