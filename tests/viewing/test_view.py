import os
import signal
import socket
import sys
import tempfile
import urllib.parse

import pytest

from lineage import LineageError
from lineage.summary.curves import encode_point
from lineage.viewing import view_runs
from tests.support import mindinsight
from tests.support.mindinsight import MindInsight, eventually
from tests.support.programs import ROOT, environment
from tests.viewing.folders import contents, lineage, training, write


@pytest.fixture
def runs(tmp_path):
    write(tmp_path / "runs" / "first", training())
    return tmp_path / "runs"


def error_of(*arguments):
    result = lineage("view", "--port", 0, *arguments)
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    return line


def test_a_busy_port_is_reported_before_anything_is_installed(runs, monkeypatch):
    monkeypatch.delenv("LINEAGE_MINDINSIGHT", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use; choose another with --port" in error_of(runs, "--port", port)


def test_nothing_to_show_is_an_error(runs, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no runs" in error_of(tmp_path / "empty")
    assert "No such file" in error_of(tmp_path / "nowhere")
    assert "no local folder" in error_of(tmp_path / "nowhere", "--as-is")
    assert "no run that fits" in error_of(runs, "--where", "loss > 9")
    assert "network" in error_of(runs, "--sort", "netwrok")


def test_as_is_takes_no_selection(runs):
    assert lineage("view", runs, "--as-is", "--limit", 1).exit_code == 2


def test_a_wrong_environment_is_named_with_the_cure(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("LINEAGE_MINDINSIGHT", str(tmp_path / "nowhere"))
    assert "nowhere is no Python environment" in error_of(runs)
    line = error_of(runs, "--mindinsight", sys.executable)
    assert "No module named 'mindinsight'; that Python needs mindinsight==2.3.1" in line


def viewing(folder, scratch, *options):
    scratch.mkdir()
    command = [sys.executable, ROOT / "cli.py", "view", folder, *options]
    return mindinsight.view_command(command, env=environment(TMPDIR=scratch))


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urllib.parse.urlsplit(url).port)) != 0


@pytest.mark.system
@pytest.mark.parametrize(("stop", "options"), [(signal.SIGINT, ()), (signal.SIGTERM, ("--as-is",))])
def test_it_prints_the_url_once_loaded_follows_changes_and_stops_cleanly(runs, tmp_path, stop, options):
    with viewing(runs, tmp_path / "scratch", *options) as (process, server):
        assert list(server.rows()) == ["./first"]
        write(runs / "second", training())
        eventually(lambda: "./second" in server.rows())
        os.killpg(process.pid, stop)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output, errors.count("\n")) == (0, "", 1)
    assert is_closed(server.url)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.system
def test_mindinsight_does_not_outlive_a_killed_command(runs, tmp_path):
    with viewing(runs, tmp_path / "scratch") as (process, server):
        process.kill()
    eventually(lambda: is_closed(server.url))


@pytest.mark.system
def test_a_view_ignores_its_own_copies_and_ends_when_mindinsight_does(runs, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(runs))
    with view_runs(runs, mindinsight=mindinsight.python()) as view:
        view.refresh()
        assert len(view) == 1
        view._server.process.kill()
        with pytest.raises(LineageError, match="MindInsight ended by itself"):
            view.follow()


@pytest.mark.system
def test_mindinsight_shows_every_run_of_folders_that_would_break_it(lineage_runs, tmp_path):
    expected = {}
    for scenario in ("damaged", "awkward"):
        folder, manifest = lineage_runs(scenario=scenario)
        folder.rename(tmp_path / scenario)
        expected.update({f"./{scenario}__{run['run']}": run for run in manifest["runs"]})
    before = contents(tmp_path)
    with view_runs(tmp_path, mindinsight=mindinsight.python()) as view:
        server = MindInsight(view.url)
        rows = {name: row["model_lineage"] for name, row in server.rows().items()}
        assert "loss" in [target["name"] for target in server.importance()["targets"]]
    assert set(rows) == set(expected)
    for name, run in expected.items():
        if name.startswith("./damaged") and run["case"] not in ("bit-flip", "empty-file"):
            assert (rows[name]["optimizer"], rows[name]["metric"]) == (run["optimizer"], run["metrics"])
    flipped = next(name for name, run in expected.items() if run["case"] == "bit-flip")
    assert rows[flipped]["optimizer"] is None
    assert contents(tmp_path) == before


@pytest.mark.system
def test_mindinsight_shows_a_selection_from_past_its_limit_in_order(lineage_runs):
    folder, manifest = lineage_runs(1100)
    chosen = [run for run in manifest["runs"] if run["epoch"] > 1]
    assert len(chosen) > 999
    chosen.sort(key=lambda run: -run["started"])
    with view_runs(folder, "epoch > 1", "-started", mindinsight=mindinsight.python()) as view:
        assert list(MindInsight(view.url).rows()) == [f"./{run['run']}" for run in chosen[:999]]


@pytest.mark.system
def test_mindinsight_follows_the_values_and_curves_of_a_live_run(runs):
    curves = write(runs / "first", encode_point(1, 1, {"loss": 0.5}), ending="_MS")
    with view_runs(runs, mindinsight=mindinsight.python()) as view:
        server = MindInsight(view.url)
        assert server.curve("./first", "loss") == [(1, 0.5)]
        (job,) = server.get("/datavisual/train-jobs")["train_jobs"]
        assert job["summary_files"]  # Without any, the comparison page leaves the run out.
        with curves.open("ab") as file:
            file.write(encode_point(2, 2, {"loss": 0.25}))
        write(runs / "first", training(loss=0.25))
        view.refresh()
        eventually(lambda: server.rows()["./first"]["model_lineage"]["loss"] == 0.25)
        eventually(lambda: server.curve("./first", "loss") == [(1, 0.5), (2, 0.25)])


@pytest.mark.system
def test_mindinsight_shows_a_bucket_with_its_curves_even_under_a_long_tmpdir(s3, tmp_path):
    s3.put("runs/job/a/summary.1_lineage", training(network=b"FromBucket"))
    s3.put("runs/job/a/summary.1_MS", encode_point(1, 1, {"loss": 0.5}))
    with viewing(s3.url("runs"), tmp_path / ("long" * 20)) as (_, server):
        assert server.rows()["./job__a"]["model_lineage"]["network"] == "FromBucket"
        assert server.curve("./job__a", "loss") == [(1, 0.5)]
