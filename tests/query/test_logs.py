import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from lineage.query.table import console
from lineage.run import Status
from lineage.summary.names import console_name
from tests.query.making import as_json, file_of, lineage, write
from tests.support.programs import ROOT, environment

GAP = "[... lines were left out here ...]"


def keep(folder, *lines, run_id="a1"):
    (folder / console_name(run_id)).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def test_each_run_of_a_folder_has_its_own_text_which_stays_text(tmp_path):
    keep(write(tmp_path), "第一\t[bold]", "\x1b[2J")
    keep(write(tmp_path, id="b2", started=1.8e9), "second", run_id="b2")
    assert lineage("logs", f"{tmp_path}@a1").stdout == "第一\t[bold]\n\\x1b[2J\n"
    assert as_json("logs", tmp_path) == {"run": str(tmp_path), "id": "b2", "text": "second\n"}
    assert lineage("logs", tmp_path, "--follow").stdout == "second\n"


def test_a_run_without_text_says_why(tmp_path):
    assert "has no console text" in lineage("logs", write(tmp_path), code=1).stderr
    (tmp_path / console_name("a1")).mkdir()
    assert "cannot be read" in lineage("logs", tmp_path, code=1).stderr


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Follows a live run that saves one text in each pause, and ends before it saves the last."""

    def followed(texts, *words, place=tmp_path, publish=lambda: None):
        write(tmp_path, status=Status.RUNNING, updated=time.time())
        publish()

        def pause(seconds):
            keep(tmp_path, *texts.pop(0))
            if len(texts) == 1:
                file_of(tmp_path).unlink()
                write(tmp_path, status=Status.FAILED)
            publish()

        monkeypatch.setattr(console, "time", SimpleNamespace(sleep=pause))
        return lineage("logs", place, "--follow", *words).stdout.splitlines()

    return followed


def test_following_prints_each_line_once_also_when_the_middle_is_dropped(follow):
    texts = [
        "ab",
        "ab",
        "abcde",
        ["a", GAP, *"def"],
        ["a", GAP, *"fgh"],
        ["a", GAP, *"xy"],
        ["a", GAP, *"xyz"],
    ]
    assert follow(texts) == [*"abcdefgh", GAP, *"xyz"]


def test_following_gives_a_line_of_json_for_each_addition(follow):
    assert [json.loads(line)["text"] for line in follow(["a", "aa"], "--format", "json")] == ["a\n", "a\n"]


@pytest.mark.system
def test_a_run_in_a_bucket_is_followed_and_its_last_lines_are_shown(follow, s3, tmp_path):
    url = s3.url("runs/job")
    assert follow(["a", "ab", "abc"], place=url, publish=lambda: s3.put_folder("runs/job", tmp_path)) == [
        *"abc"
    ]
    assert as_json("show", url)["last_lines"] == [*"abc"]


JOB = """
import sys
from lineage import Recorder

print("loading", flush=True)
sys.stdin.readline()
with Recorder("runs/job") as recorder:
    recorder.log_step(1.0)
    recorder.log_epoch()
    print("epoch 1")
    raise KeyError("label")
"""


@pytest.mark.slow
def test_a_real_job_is_followed_from_before_its_training_to_its_traceback(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    command = [sys.executable, ROOT / "cli.py", "run", "--name", "job", "--", sys.executable, "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdin=subprocess.PIPE) as job:
        while job.poll() is None and not list(tmp_path.glob("runs/job/*_lineage")):
            time.sleep(0.1)
        texts = console.follow_console(tmp_path / "runs/job")
        assert next(texts) == "loading\n"
        job.stdin.close()
        rest = "".join(texts).splitlines()
    assert (rest[0], rest[-1]) == ("epoch 1", "KeyError: 'label'")
