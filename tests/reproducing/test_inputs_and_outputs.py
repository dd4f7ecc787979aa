"""Where a second run reads and writes. These scripts train nothing, so that they are quick."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.reproducing.projects import (
    SAVES_RESULT,
    START,
    contents,
    lineage,
    python,
    record,
    reproduce,
    state,
    write,
)
from tests.support.programs import environment

pytestmark = pytest.mark.mindspore


def test_it_shows_the_command_and_runs_nothing_without_consent(tmp_path):
    project = record(tmp_path, "train('runs/a', 'x')", "--flag")
    for answer in ("n\n", ""):
        asked = lineage(
            "reproduce", project / "runs/a", "--folder", tmp_path / "again", code=1, answer=answer
        )
        assert "train.py --flag" in asked
    assert not (tmp_path / "again").exists()
    said = lineage("reproduce", project / "runs/a", "--folder", tmp_path / "again", answer="y\n")
    assert "identical: all the final weights agree" in said
    assert "is not empty" in lineage("reproduce", project / "runs/a", "--folder", tmp_path / "again", code=1)


def test_absolute_outputs_in_the_command_the_settings_the_code_and_a_variable_are_redirected(tmp_path):
    source = f"""
import json
for path in (json.load(open("a.json"))["log"], "{tmp_path}/out/code.txt", os.environ["NOTES"]):
    open(path, "a").write(str(os.getpid()))
train(sys.argv[1].partition("=")[2], os.environ["WORD"])
"""
    settings = {"a.json": f'{{"log": "{tmp_path}/out/log.txt"}}', "../out/kept": ""}
    variables = {"NOTES": tmp_path / "out/notes.txt", "WORD": "seven"}
    record(tmp_path, source, f"--out={tmp_path}/out/a", files=settings, **variables)
    before = contents(tmp_path)
    assert reproduce(tmp_path / "out/a")["reproduced_scores"] == {"length": 5}
    assert contents(tmp_path) == before


@pytest.mark.parametrize("launcher", [(), ("-m", "lineage", "run", sys.executable)], ids=["alone", "run"])
def test_an_output_path_that_is_computed_lands_in_the_scratch_folder(tmp_path, launcher):
    parts = ["", *tmp_path.parts[1:], "out", "a"]
    record(tmp_path, f"train(os.sep.join({parts}), 'x')", launcher=launcher)
    before = state(tmp_path)
    assert reproduce(tmp_path / "out/a")["verdict"] == "identical"
    assert state(tmp_path) == before


def test_a_bucket_that_may_be_an_output_is_refused_unless_it_can_be_redirected(tmp_path):
    prose = "about: A folder, e.g. s3://bucket/x\nrate: 1  # As in obs://lab/old\n"
    files = {"a.yaml": f"{prose}data_url: obs://lab/mnist/\nsend_to: obs://lab/out/\n"}
    project = record(tmp_path, "open('a.yaml')\ntrain('runs/a', 'x')", "--train_url=s3://lab/x/", files=files)
    assert "a.yaml names obs://lab/out/" in lineage("reproduce", project / "runs/a", "--yes", code=1)
    result = reproduce(project / "runs/a", "--data", f"obs://lab/out/={tmp_path}")
    assert "s3://" not in result["command"][-1]


@pytest.mark.system
def test_an_upload_that_nothing_names_is_stopped(tmp_path, s3):
    source = f"""
from lineage.storage.copying import copy_file
train("runs/a", str(os.getpid()))
copy_file("runs/a/last.ckpt", "/".join({s3.url("out/last.ckpt").split("/")}))
"""
    project = record(tmp_path, source)
    assert "out/last.ckpt" in reproduce(project / "runs/a", code=1)["summary"]
    assert s3.get("out/last.ckpt") == (project / "runs/a/last.ckpt").read_bytes()


@pytest.mark.system
def test_a_program_that_we_cannot_watch_gets_no_keys_to_the_bucket(tmp_path, s3):
    upload = "import os, sys, boto3; boto3.client('s3', endpoint_url=os.environ['S3_ENDPOINT']).put_object"
    upload += f"(Bucket='{s3.name}', Key='model', Body=str(os.getpid()))"
    record(
        tmp_path,
        f"import subprocess\nsubprocess.run([sys.executable, '-I', '-c', {upload!r}])\ntrain('a', '')",
    )
    before = s3.get("model")
    assert "InvalidAccessKeyId" in reproduce(tmp_path / "project/a", code=1)["summary"]
    assert s3.get("model") == before


def test_inputs_are_checked_first_are_found_where_they_moved_and_are_never_written_to(tmp_path):
    source = """
import subprocess
unseen = subprocess.check_output(["cat", os.path.join("images", "0")], text=True)
open("images/cache", "w").write(str(os.getpid()))
train("runs/a", open("../data/rows.csv").read() + unseen)
"""
    project = record(tmp_path, source, files={"../data/rows.csv": "1,2", "images/0": "cat"})
    run, rows = project / "runs/a", tmp_path / "data/rows.csv"
    moved = rows.parent.rename(tmp_path / "moved")
    assert f"{rows} (missing)" in reproduce(run, code=1)["summary"]
    assert "read nothing from" in lineage("reproduce", run, "--data", f"/no/such={moved}", code=1)

    before = contents(tmp_path)
    assert reproduce(run, "--data", f"../data={moved}")["verdict"] == "identical"
    assert contents(tmp_path) == before

    write(tmp_path, {"data/rows.csv": "1,22"})
    result = reproduce(run, "--other-data", code=1)
    assert result["causes"][0] == {"kind": "data", "message": f"other data: {rows} is changed"}
    assert (result["original_scores"], result["reproduced_scores"]) == ({"length": 6}, {"length": 7})


def test_a_project_that_moved_with_its_runs_is_found_and_one_of_several_trainings_is_told_apart(tmp_path):
    source = "for fold in 1, 2, 3: train(f'runs/{os.getpid()}-{fold}', open('rows.csv').read() * fold)"
    moved = record(tmp_path, source, files={"rows.csv": "ab"}).rename(tmp_path / "moved")
    assert reproduce(next(moved.glob("runs/*-2")))["reproduced_scores"] == {"length": 4}


def test_a_module_of_another_checkout_comes_from_the_snapshot_and_not_from_the_disk(tmp_path):
    source = f"sys.path.insert(0, '{tmp_path}/other')\nimport words\ntrain('runs/a', words.WORD)"
    project = record(tmp_path, source, files={"../other/words.py": "WORD = 'then'"})
    write(tmp_path, {"other/words.py": "WORD = 'and now'"})
    assert reproduce(project / "runs/a")["verdict"] == "identical"


def test_the_second_run_ends_when_the_command_is_told_to(tmp_path):
    import psutil

    source = """
import time
train('runs/a', 'x')
if 'WAIT' in os.environ:
    print('waiting', flush=True)
    time.sleep(600)
"""
    project = record(tmp_path, source)
    command = [sys.executable, "-m", "lineage", "reproduce", "runs/a", "-y", "--folder", tmp_path / "again"]
    console = tmp_path / "again/console.txt"
    with subprocess.Popen(command, cwd=project, env=environment(WAIT=1)) as process:
        while not (console.exists() and console.read_text().endswith("\n")):
            assert process.poll() is None
            time.sleep(0.05)
        started = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert started
    assert [each for each in psutil.wait_procs(started, 10)[1] if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_run_that_needs_a_hidden_secret_fails_and_says_so(tmp_path):
    project = record(
        tmp_path, "password = 'hunter22'\nassert len(password) == 8, 'refused'\ntrain('runs/a', 'x')"
    )
    result = reproduce(project / "runs/a", code=1)
    assert (result["verdict"], result["summary"].endswith("AssertionError: refused")) == ("failed", True)
    assert result["causes"] == [{"kind": "secret", "message": "a hidden secret, in train.py"}]
    assert os.path.exists(f"{result['folder']}/console.txt")
    shutil.rmtree(result["folder"])


def test_the_home_folder_leads_into_the_scratch_folder_also_for_a_shell(tmp_path, monkeypatch):
    source = """
import pathlib, subprocess
os.system("mkdir -p ~/logs; echo $$ > ~/logs/one; echo $$ > $HOME/logs/two")
paths = pathlib.Path.home() / "images" / "0", os.path.expanduser("~/.tool/x")
unseen = subprocess.check_output(["cat", *paths])
train(os.path.expanduser("~/out/a"), open(os.path.expanduser("~/a.yaml")).read() + unseen.decode())
"""
    monkeypatch.setenv("HOME", str(tmp_path))
    record(tmp_path, source, files={"../a.yaml": "a: 1", "../images/0": "cat", "../.tool/x": "x"})
    before = contents(write(tmp_path, {"a.yaml": "a: 22"}))
    assert reproduce(tmp_path / "out/a")["reproduced_scores"] == {"length": 8}
    assert {name: text for name, text in contents(tmp_path).items() if ".cache" not in name} == {
        name: text for name, text in before.items() if ".cache" not in name
    }


def test_what_native_code_wrote_among_the_data_before_the_training_is_not_written_again(tmp_path):
    source = """
os.system("sleep 0.1; echo $$ > data/records; echo $$ > data/index-$$")
open(os.path.join("data", "records")).read()
train("runs/a", open("data/rows.bin", "r+").read())
"""
    project = record(tmp_path, source, files={"data/rows.bin": "123"})
    before = contents(tmp_path)
    result = reproduce(project / "runs/a")
    assert (str(project / "data/rows.bin"), "same") in [(e["path"], e["state"]) for e in result["inputs"]]
    assert contents(tmp_path) == before


def test_code_that_was_reached_through_links_comes_from_the_snapshot(tmp_path):
    files = {
        "train.py": f"{START}from words import one\ntrain('runs/a', one.WORD)",
        "saving.py": SAVES_RESULT,
    }
    project = write(tmp_path / "disk/project", {**files, "../v2/one.py": "WORD = 'then'"})
    (project / "words").symlink_to("../v2")
    (tmp_path / "work").symlink_to("disk")
    python(project, tmp_path / "work/project/train.py")
    write(project, {"train.py": "1 / 0", "../v2/one.py": "1 / 0"})
    assert reproduce(project / "runs/a")["verdict"] == "identical"
    assert "python train.py" in lineage("restore", project / "runs/a", tmp_path / "back")


def test_a_computed_path_leads_to_the_stored_settings_and_the_moved_input(tmp_path, monkeypatch):
    source = f"""
common = os.sep.join({["", *tmp_path.parts[1:], "common"]})
train("runs/a", open(common + "/a.yaml").read() + open(common + "/rows.csv").read() + os.getenv("RATE", ""))
"""
    project = record(tmp_path, source, files={"../common/a.yaml": "a: 1", "../common/rows.csv": "1"})
    write(tmp_path, {"common/a.yaml": "a: 22", "common/rows.csv": "22", "copy.csv": "1"})
    moved = "--data", f"../common/rows.csv={tmp_path}/copy.csv"
    assert reproduce(project / "runs/a", *moved)["verdict"] == "identical"
    monkeypatch.setenv("RATE", "3")
    causes = {
        each["kind"]: each["message"] for each in reproduce(project / "runs/a", *moved, code=1)["causes"]
    }
    assert causes["variable"].endswith("were not then: RATE")


def test_the_first_runs_outputs_are_not_there_for_the_second_to_resume_from(tmp_path):
    source = """
os.makedirs("made")
found = [name for name in ("done", "runs/a/last.ckpt") if os.path.exists(name)]
open("done", "w").close()
train("runs/a", str(found))
"""
    assert reproduce(record(tmp_path, source) / "runs/a")["verdict"] == "identical"
