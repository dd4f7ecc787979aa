"""Programs that are not Python: their files come from the command's words, from options, or from strace."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from lineage import read_run
from lineage.provenance.file_access.programs import unwatched_programs
from lineage.provenance.snapshot import read_snapshot
from tests.files.commands import entry, files_of, sha256, step, write
from tests.support.programs import ROOT, environment, require_program, run_lineage

GIVEN = {"raw.csv": "b\na\n", "old.om": "earlier", "data/x": "x", "unpacked/kept": ""}
CONVERTER = '#!/bin/sh\ncp "${1#*=}" "${2#*=}.ms"'
HIDDEN = "echo cleaning\nsort raw.csv > .part\nmv .part clean.csv\ncd data && cat x > ../copy\n"
RUN = (sys.executable, ROOT / "cli.py", "run", "--name", "step", "--")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "inputs", "outputs"),
    [
        (["dd", "if=raw.csv", "of=old.om"], ["raw.csv"], ["old.om"]),
        (["./convert", "--modelFile=raw.csv", "--outputFile=model"], ["raw.csv"], ["model.ms"]),
        (["sh", "-c", "sort 'raw.csv' | uniq >clean.csv"], ["raw.csv"], ["clean.csv"]),
        (["tar", "cf", "data.tar", "data"], ["data"], ["data.tar"]),
        (["cp", "raw.csv", "unpacked"], ["raw.csv"], ["unpacked/raw.csv"]),
        (["sed", "-i", "s/a/c/", "raw.csv"], ["raw.csv"], ["raw.csv"]),
        (["sh", "-c", "echo c >> raw.csv"], ["raw.csv"], ["raw.csv"]),
        (["gzip", "raw.csv"], ["raw.csv"], ["raw.csv.gz"]),
    ],
)
def test_a_path_among_the_words_is_an_input_or_an_output(tmp_path, words, inputs, outputs):
    (write(tmp_path, {**GIVEN, "convert": CONVERTER}) / "convert").chmod(0o755)
    run, done = step(tmp_path, *words)
    assert files_of(run, tmp_path) == (inputs, outputs)
    assert run.inputs[0].digest == sha256("b\na\n") or run.inputs[0].files == 1
    assert run.artifacts[0].digest == sha256(tmp_path / outputs[0])
    assert run.unseen[0].startswith("programs ran")
    assert "--strace" in done.stderr


@pytest.mark.slow
def test_an_archive_that_is_unpacked_in_the_working_folder_has_outputs(tmp_path):
    subprocess.run("tar czf a.tgz data raw.csv && rm -r data raw.csv", shell=True, cwd=write(tmp_path, GIVEN))
    assert files_of(step(tmp_path, "tar", "xzf", "a.tgz")[0], tmp_path) == (["a.tgz"], ["data/x", "raw.csv"])


@pytest.mark.slow
def test_declared_files_count_and_the_shell_script_and_its_console_are_kept(tmp_path):
    options = ["--input", "raw.csv", "--output", "clean.csv", "--output", "never.csv"]
    run, done = step(write(tmp_path, {**GIVEN, "clean.sh": HIDDEN}), "sh", "clean.sh", options=options)
    assert files_of(run, tmp_path) == (["raw.csv"], ["clean.csv"])
    assert ("did not write never.csv" in done.stderr, "--strace" in done.stderr) == (True, False)
    snapshot = read_snapshot(run)
    assert [(each.name, each.kind, each.text) for each in snapshot.files] == [("clean.sh", "script", HIDDEN)]
    assert (snapshot.command, snapshot.options[0]) == (("sh", "clean.sh"), f"--input={tmp_path}/raw.csv")
    assert done.stdout == next(Path(run.folder).glob("lineage-console-*")).read_text() == "cleaning\n"


@pytest.mark.slow
def test_strace_sees_the_files_that_nothing_names(tmp_path):
    require_program("strace")
    write(tmp_path, {**GIVEN, "clean.sh": f"{HIDDEN}mv ../old.om ../new.om\nexit 3"})
    run, done = step(tmp_path, "sh", "clean.sh", options=["--strace"], status=3)
    assert files_of(run, tmp_path) == (["data/x", "old.om", "raw.csv"], ["clean.csv", "copy", "new.om"])
    assert (entry(run.artifacts, "clean.csv").digest, run.unseen, done.stdout) == (
        sha256("a\nb\n"),
        (),
        "cleaning\n",
    )


def test_without_strace_the_option_is_refused_before_the_command_starts(tmp_path):
    done = run_lineage("run", "--strace", "/bin/touch", "started", cwd=tmp_path, PATH=tmp_path)
    assert (done.returncode, "needs the program strace" in done.stderr, os.listdir(tmp_path)) == (1, True, [])


@pytest.mark.slow
def test_redirections_are_an_input_and_an_output(tmp_path):
    write(tmp_path, GIVEN)
    with open(tmp_path / "raw.csv") as given, open(tmp_path / "sorted.csv", "w") as made:
        subprocess.run([*RUN, "sort"], stdin=given, stdout=made, cwd=tmp_path, env=environment(), check=True)
    run = read_run(tmp_path / "runs/step")
    assert (files_of(run, tmp_path), run.artifacts[0].digest) == (
        (["raw.csv"], ["sorted.csv"]),
        sha256("a\nb\n"),
    )


@pytest.mark.slow
def test_a_shell_script_keeps_its_terminal_and_its_background_job_keeps_its_output(tmp_path):
    ours, theirs = pty.openpty()
    os.mkfifo(tmp_path / "go")
    words = "test -t 1 && test -t 2 && echo terminal; (read word < go; echo later) &"
    subprocess.run(
        [*RUN, "sh", "-c", words], stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment(), check=True
    )
    (tmp_path / "go").write_text("\n")
    shown = b""
    while b"later" not in shown:
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"terminal\r\n")
    assert "processes went on in the background" in read_run(tmp_path / "runs/step").unseen


@pytest.mark.parametrize(
    ("words", "unwatched"),
    [
        (["python3", "-u", "a.py", "-I"], []),
        (["python", "-I", "a.py"], ["python"]),
        (["env", "A=1", "timeout", "60", "python", "a.py"], []),
        (["bash", "train.sh"], ["bash"]),
        (["bash", "-ec", "cd x && python a.py; mkdir y"], []),
        (["sh", "-c", "python a.py > out.csv"], ["sh"]),
        (["sh", "-c", "python a.py 2>&1 | tee 'a;b'"], ["tee"]),
        (["git", "status"], []),
        (["gcc", "-o", "op", "op.c"], ["gcc"]),
        (["gcc", "--version"], []),
        (["git", "lfs", "pull"], ["git"]),
    ],
)
def test_programs_that_will_not_load_the_hook_are_named(words, unwatched):
    assert unwatched_programs(words, {"PYTHONPATH": "/lineage/launch/startup"}) == unwatched


@pytest.mark.parametrize(
    "words", [("sh", "-c", "echo {}; echo {}"), (sys.executable, "-c", "print('{}\\n{}')")]
)
def test_a_step_gets_the_last_value_that_it_printed_of_each_metric(tmp_path, words):
    options = ("--metric", "r2=R2: ([0-9.]+)", "--metric", "mae=MAE: ([0-9.]+)")
    run, done = step(tmp_path, *words[:2], words[2].format("R2: 0.31", "R2: -0.5"), options=options)
    assert (run.is_step, run.status, run.metrics) == (True, "completed", {"r2": -0.5})
    assert "no printed line matched the pattern for mae" in done.stderr
