import json
import os
import subprocess
import sys

import pytest

from lineage.run import Run, Training
from lineage.summary.curves import encode_point
from lineage.summary.names import snapshot_name
from lineage.summary.run_file import RunFile
from lineage.viewing import check_runs, loading
from tests.support.programs import environment
from tests.viewing.folders import CASES, base_with, contents, lineage, training, write


@pytest.mark.parametrize("name", CASES)
def test_each_fault_gets_its_verdict_and_cause(tmp_path, name):
    case = CASES[name]
    check = check_runs(base_with(case, tmp_path / "runs"))
    about_x = [finding for finding in check.findings if finding.run.startswith("x")]
    assert [finding.kind for finding in about_x] == case.kinds.split()
    assert case.cause in " ".join(finding.cause for finding in about_x)
    assert list(check.shown) == case.shown.split()
    others = {(each.kind, each.run, each.cause) for each in check.findings if each not in about_x}
    lost = {"old", "new"}.difference(case.shown.split())
    assert others == {("hidden", run, "MindInsight stops loading at x") for run in lost}


def test_the_damaged_scenario_is_judged_as_its_manifest_says(lineage_runs):
    folder, manifest = lineage_runs(scenario="damaged")
    result = lineage("check", folder, "--format", "json")
    answer = json.loads(result.stdout)
    found = {(each["kind"], each["run"], each["file"]) for each in answer["findings"]}
    verdicts = {"the run is dropped": "dropped", "the optimizer is wrong": "misread"}
    expected = set()
    for run in manifest["runs"]:
        if damage := run["damage"]:
            expected.add((verdicts.get(damage["in_mindinsight"], "chokes"), run["run"], damage["file"]))
            if not damage["readable"]:
                expected.add(("damaged", run["run"], damage["file"]))
    assert {each for each in found if each[0] != "hidden"} == expected
    assert (result.exit_code, answer["total"], answer["shown"]) == (1, len(manifest["runs"]), [])


@pytest.mark.parametrize("scenario", ["sweep", "awkward", "crashes", "family"])
def test_legal_runs_pass(lineage_runs, scenario):
    folder, manifest = lineage_runs(scenario=scenario, curves=True)
    before = contents(folder)
    result = lineage("check", folder)
    assert result.exit_code == 0
    assert result.output.startswith(f"Checked {len(manifest['runs'])} runs: no file is damaged")
    assert contents(folder) == before


def test_the_files_of_a_summary_collector_pass(request):
    check = check_runs(request.config.rootpath / "fixtures" / "summary-collector")
    assert (check.shown, check.findings) == (("mindspore-2.7.0", "mindspore-2.10.0"), ())


def test_a_run_in_the_base_itself_is_shown(tmp_path):
    write(tmp_path, training())
    assert check_runs(tmp_path).shown == (".",)


@pytest.mark.slow
def test_runs_past_the_limit_are_named_in_a_few_lines(tmp_path):
    for number in range(1, 1021):
        write(tmp_path / f"run_{number}", training(), modified=number)
    lines = lineage("check", tmp_path).stdout.splitlines()
    assert lines[1] == f"  {', '.join(f'run_{number}' for number in range(1000, 1010))} and 11 more"
    assert lines[2] == "    MindInsight stops at the 999 oldest folders"
    assert "MindInsight would show 999 of 1020 runs as they are." in lines


def test_torn_curves_are_damage_unless_the_run_is_still_writing_them(lineage_runs):
    folder, manifest = lineage_runs(scenario="crashes")
    names = {run["case"]: run["run"] for run in manifest["runs"]}
    for case in ("running", "killed"):
        path = write(folder / names[case], encode_point(1, 1, {"loss": 1})[:-1], ending="_MS")
    (finding,) = check_runs(folder).findings
    assert (finding.kind, finding.run, finding.file) == ("damaged", names["killed"], path.name)


def test_a_torn_snapshot_is_damage(tmp_path):
    RunFile(tmp_path / "run").write(Run(id="a1", started=1, training=Training()))
    (tmp_path / "run" / snapshot_name("a1")).write_bytes(b"PK")
    (finding,) = check_runs(tmp_path).findings
    assert (finding.kind, finding.file) == ("damaged", snapshot_name("a1"))


@pytest.mark.slow
def test_scores_that_a_later_process_would_displace_are_named(tmp_path):
    for name in ("valid", "test"):
        script = f"import lineage; lineage.Recorder('run').log_metrics({{'accuracy': 0.5}}, name='{name}')"
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment(), check=True)
    (finding,) = check_runs(tmp_path).findings
    assert (finding.kind, finding.cause.rpartition(" ")[2]) == ("misread", "valid.accuracy")


def test_a_file_that_may_not_be_read_chokes_mindinsight(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    write(tmp_path / "run", training())
    monkeypatch.setattr(loading, "read_file", refuse)  # Modes do not stop root.
    (finding,) = check_runs(tmp_path).findings
    assert finding.kind == "chokes"
    assert "Permission denied" in finding.cause


def test_a_huge_file_is_refused_unread(tmp_path):
    os.truncate(write(tmp_path / "run", training()), 1 << 32)
    damaged, dropped = check_runs(tmp_path).findings
    assert "over the limit" in damaged.cause
    assert "too large to tell" in dropped.cause


def test_names_cannot_take_over_the_terminal(tmp_path):
    write(tmp_path / "a\x1b[2Jb", b"")
    assert "a\\x1b[2Jb/events" in lineage("check", tmp_path).stdout


def test_a_missing_folder_gets_one_line(tmp_path):
    result = lineage("check", tmp_path / "nowhere")
    assert result.exit_code == 1
    assert result.output.count("\n") == 1
    assert "nowhere: No such file" in result.output


@pytest.mark.system
def test_a_bucket_is_checked(s3):
    s3.put("runs/good/summary.1_lineage", training())
    s3.put("runs/torn/summary.1_lineage", training()[:-1])
    check = check_runs(s3.url("runs"))
    assert check.shown == ("good",)
    assert [(each.kind, each.run, each.file) for each in check.findings] == [
        ("damaged", "torn", "summary.1_lineage"),
        ("dropped", "torn", "summary.1_lineage"),
    ]
