import json
import sys

import pytest
from click.testing import CliRunner

from lineage.commands import main
from lineage.run import Evaluation, Run, Status, Training
from lineage.summary.run_file import RunFile

ESCAPE = "\x1b[31mAdam"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("runs")
    for number in range(40):
        training = Training(optimizer=ESCAPE if number % 2 else "SGD", batch_size=2 ** (number % 5))
        metrics = {"score": number % 2 + number * 7 % 11 / 100, "grade": "good"}
        run = Run(f"{number}", Status.COMPLETED, training=training, evaluations=(Evaluation(metrics),))
        RunFile(base / f"run_{number}").write(run)
    return base


def importance(*arguments):
    return CliRunner().invoke(main, ["importance", *map(str, arguments)])


def test_the_text_names_the_setting_and_keeps_its_value_inert(folder):
    lines = importance(folder, "--metric", "score").output.splitlines()
    assert lines[0] == "1 hyperparameter has an effect on score that stands out from chance in 40 runs."
    assert lines[3].split()[::2] == ["optimizer", r"\x1b[31mAdam"]
    assert lines[-1] == "No clear effect: batch_size"


def test_the_json_has_its_documented_keys(folder):
    answer = json.loads(importance(folder, "--format", "json").output)
    first, second = answer.pop("settings")
    assert answer == {"metric": "metrics.score", "lower_is_better": False, "runs": 40, "verdict": "effects"}
    assert first.pop("share") == pytest.approx(0.75, abs=0.02)  # Two halves hold 3/4 of the ranks' variance.
    assert first == {"name": "optimizer", "matters": True, "p_value": 0.0025, "best": [ESCAPE], "same_as": []}
    assert (second["name"], second["matters"], second["share"]) == ("batch_size", False, None)


def test_the_direction_can_be_given(folder):
    answer = json.loads(
        importance(folder, "--metric", "SCORE", "--lower-is-better", "--format", "json").output
    )
    assert answer["settings"][0]["best"] == ["SGD"]


def test_a_small_selection_is_said_to_be_too_few(folder):
    assert importance(folder, "--where", "batch_size = 1 and optimizer = 'SGD'").output.startswith(
        "Too few runs to tell: 4 runs with score"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metric", "scor"], "did you mean metrics.score?"),
        (["--metric", "grade"], "none of these runs has a number for metrics.grade"),
        (["--where", "batch_size > 99"], "none of the 40 runs"),
    ],
)
def test_a_mistake_gets_one_line(folder, arguments, message):
    result = importance(folder, *arguments)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert message in result.output


def test_runs_without_any_result_get_one_line(tmp_path):
    assert "holds no runs" in importance(tmp_path).output
    RunFile(tmp_path / "a").write(Run("a", training=Training(network="Net")))
    assert "have no metric or loss" in importance(tmp_path).output


def test_without_numpy_the_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert "add the 'report' extra" in importance(folder).output
