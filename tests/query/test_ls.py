import os
import subprocess
import sys

import pytest
from rich.cells import cell_len

from lineage.run import Evaluation
from tests.query.making import COLLECTOR, as_json, by_case, lineage, write
from tests.support.programs import ROOT, environment

KEYS = "run status network optimizer loss_function learning_rate epoch batch_size device_num loss"
KEYS = [*KEYS.split(), "train_dataset_size", "metrics", "user"]


def header(*arguments, **variables):
    return lineage("ls", *arguments, **variables).stdout.splitlines()[0].split()


@pytest.mark.parametrize("scenario", ["sweep", "awkward", "crashes", "family"])
def test_json_is_the_manifest_without_the_index_and_with_it(lineage_runs, scenario):
    folder, manifest = lineage_runs(scenario=scenario)
    expected = [{key: run[key] for key in KEYS} for run in manifest["runs"]]
    assert as_json("ls", folder) == expected
    assert as_json("ls", folder) == expected


def test_the_best_run_is_the_manifests(sweep):
    folder, manifest = sweep
    (best,) = as_json("ls", folder, "--sort", f"-metrics.{manifest['metric']}", "--limit", 1)
    assert best["run"] == manifest["best"]


def test_a_condition_an_order_and_a_limit_agree_with_the_manifest(sweep):
    folder, manifest = sweep
    where = "learning_rate < 0.05 and metrics.accuracy > 0.5 and user.schedule.warmup"
    expected = [
        run
        for run in manifest["runs"]
        if run["learning_rate"] < 0.05
        and run["metrics"]["Accuracy"] > 0.5
        and run["user"]["schedule"]["warmup"]
    ]
    expected.sort(key=lambda run: (run["batch_size"], -run["loss"]))
    found = as_json("ls", folder, "--where", where, "--sort", "batch_size,-loss", "--limit", 5)
    assert len(expected) > 5
    assert [run["run"] for run in found] == [run["run"] for run in expected[:5]]


def test_summary_collectors_runs_are_listed():
    runs = as_json("ls", COLLECTOR, "--where", "learning_rate = 0.01 and pipeline.Shuffle.buffer_size = 100")
    assert [(run["run"], run["status"], run["network"], run["train_dataset_size"]) for run in runs] == [
        ("mindspore-2.7.0", "unknown", "Tiny", 640),
        ("mindspore-2.10.0", "unknown", "Tiny", 640),
    ]


@pytest.mark.parametrize("width", [40, 80, 120])
def test_the_table_fits_the_terminal(awkward, width):
    folder, manifest = awkward
    lines = lineage("ls", folder, COLUMNS=str(width)).stdout.splitlines()
    assert len(lines) == 1 + len(manifest["runs"])
    assert width - 20 < max(map(cell_len, lines)) <= width


def test_a_long_name_is_cut_for_a_terminal_but_not_for_a_pipe(tmp_path):
    name = "experiment-" * 15 + "7"
    write(tmp_path / name, metrics={"accuracy": 0.5})
    assert name in lineage("ls", tmp_path).stdout
    row = lineage("ls", tmp_path, COLUMNS="80").stdout.splitlines()[1]
    assert len(row) <= 80
    assert row.split()[0].endswith("ment-7")


def test_the_table_shows_what_differs_among_the_selected_runs(tmp_path):
    for name, rate, optimizer in (("a", 0.1, "SGD"), ("b", 0.2, "SGD"), ("c", 0.2, "Adam")):
        write(tmp_path / name, training={"learning_rate": rate, "optimizer": optimizer, "network": "Net"})
    assert header(tmp_path) == ["run", "learning_rate", "optimizer"]
    assert header(tmp_path, "--limit", 2) == ["run", "learning_rate"]
    assert header(tmp_path, "--limit", 2, "--sort", "network") == ["run", "network", "learning_rate"]
    assert "network" in header(tmp_path, "--limit", 1)


def test_the_table_has_one_column_for_a_metric_that_scripts_capitalise_differently(tmp_path):
    for name, metrics in (("a", {"Accuracy": 0.5}), ("b", {"Accuracy": 0.6}), ("c", {"accuracy": 0.7})):
        write(tmp_path / name, metrics=metrics)
    assert lineage("ls", tmp_path).stdout.split() == [
        "run",
        "metrics.Accuracy",
        "a",
        "0.5",
        "b",
        "0.6",
        "c",
        "0.7",
    ]
    assert header(tmp_path, "--sort", "metrics.accuracy") == ["run", "metrics.accuracy", "metrics.Accuracy"]


def test_columns_are_chosen_by_name_by_prefix_and_in_quotes(tmp_path):
    write(
        tmp_path / "a", training={"loss": 1.5}, user={"aug": {"flip": True, "crop": 4}, "a,b": None, "c,d": 1}
    )
    assert header(tmp_path, "--columns", "loss,user.aug") == ["run", "loss", "user.aug.crop", "user.aug.flip"]
    assert header(tmp_path, "--columns", "LOSS,run", "--columns", "metrics") == ["loss", "run"]
    assert as_json("ls", tmp_path, "--columns", 'user."c,d",seed,user') == [
        {
            "run": "a",
            "user.c,d": 1,
            "seed": None,
            "user": {"aug": {"flip": True, "crop": 4}, "a,b": None, "c,d": 1},
        }
    ]


@pytest.mark.parametrize("option", ["--columns", "--sort", "--where"])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [("learning_rat", "learning_rate"), ("acuracy", "metrics.Accuracy"), ("user.droput", "user.dropout")],
)
def test_a_wrong_column_gets_a_suggestion(sweep, option, typed, meant):
    result = lineage("ls", sweep[0], option, typed, code=1)
    assert result.stderr == f"Error: no run has a column {typed}; did you mean {meant}?\n"


def test_recorded_escapes_and_markup_stay_text(awkward):
    folder, manifest = awkward
    output = lineage("ls", folder, "--columns", "user").stdout
    assert "\x1b" not in output
    assert r"two\nlines" in output
    assert r"\x1b[31mred" in output
    assert by_case(manifest)["markup"]["user"]["<u>key</u>"] in output


def test_an_empty_folder_and_an_empty_selection_are_no_failure(tmp_path, sweep):
    assert as_json("ls", tmp_path, "--where", "metrics.accuracy > 1", "--columns", "user.x") == []
    assert "no runs in" in lineage("ls", tmp_path).stderr
    assert "None of the 40 runs" in lineage("ls", sweep[0], "--where", "epoch < 0").stderr


def test_a_missing_folder_is_one_line(tmp_path):
    result = lineage("ls", tmp_path / "typo", code=1)
    assert (
        result.stderr == f"Error: {tmp_path}/typo: No such file or directory; give a folder that holds runs\n"
    )


def test_a_closed_pipe_is_quiet(sweep):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, ROOT / "cli.py", "ls", sweep[0]]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment(), check=False)
    os.close(writer)
    assert result.stderr == b""


def test_the_table_says_when_a_score_is_not_of_the_last_epoch(tmp_path):
    for name, epoch in (("early", 1), ("final", 6)):
        write(
            tmp_path / name, training={"epoch": 6}, evaluations=(Evaluation({"accuracy": 0.5}, epoch=epoch),)
        )
    header, early, final = (line.split() for line in lineage("ls", tmp_path).stdout.splitlines())
    assert (header[-1], early[-1], "6" in final) == ("evaluated_epoch", "1", False)


@pytest.mark.parametrize(
    "words",
    [["--columns", "metrics,user.*"], ["--columns", "*"], [], ["--group-by", "seed", "--columns", "metrics"]],
)
@pytest.mark.parametrize("output_format", ["markdown", "latex", "csv", "table"])
@pytest.mark.parametrize("choice", [["--where", "seed = 1"], ["--sort", "seed", "--limit", 1]])
def test_runs_that_were_filtered_out_add_no_columns(tmp_path, words, output_format, choice):
    write(tmp_path / "a", training={"seed": 1}, metrics={"accuracy": 0.5})
    write(tmp_path / "b", training={"seed": 2}, metrics={"bleu": 30}, user={"beam": 4})
    text = lineage("ls", tmp_path, *choice, *words, "--format", output_format).stdout
    assert [name in text for name in ("accuracy", "bleu", "beam")] == [True, False, False]
    assert header(tmp_path, *choice, "--columns", "bleu") == ["run", "metrics.bleu"]
