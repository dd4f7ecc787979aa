"""What `make test` does on a machine that lacks things. The installers and pytest are stand-ins."""

import shutil
import subprocess

import pytest

from tests.support.programs import ROOT, require_program


def make_test(folder, programs):
    for name in ("Makefile", "setup.cfg", "scripts/set_up_tests.sh"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for name, body in programs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / ".venv/installed").touch()
    (folder / "bin").mkdir(exist_ok=True)
    for name in ("bash", "cat", "cp", "dirname", "env", "mkdir", "touch"):
        if not (folder / "bin" / name).exists():
            (folder / "bin" / name).symlink_to(shutil.which(name))
    command = [require_program("make"), "test"]
    return subprocess.run(command, cwd=folder, env={"PATH": folder / "bin"}, capture_output=True, text=True)


def test_what_is_missing_is_installed_once_and_the_tests_find_it(tmp_path):
    programs = {
        "bin/apt-get": 'for last; do :; done; cp "$TRUE" "bin/$last"',
        "scripts/set_up_trainers.sh": "mkdir -p .venv-tools/trainers; touch .venv-tools/trainers/installed",
        "bin/sudo": 'shift; exec "$@"',
        "bin/micromamba": 'mkdir -p .venv-tools/s3/bin; cp "$TRUE" .venv-tools/s3/bin/weed',
        ".venv/bin/python": "",
        ".venv-peers/bin/pip": 'for word; do cp "$TRUE" "./.venv-peers/bin/$word"; done',
        ".venv/bin/pytest": "chromium && weed && .venv-peers/bin/mlflow && echo all found",
    }
    programs = {name: body.replace("$TRUE", shutil.which("true")) for name, body in programs.items()}
    first, second = (make_test(tmp_path, programs).stdout.splitlines() for _ in range(2))
    assert len([line for line in first if line.startswith("Installing")]) == 3
    # Fashion-MNIST lies outside the folder, where the stand-in puts nothing.
    assert [line for line in second if "fashion-mnist" not in line] == ["all found"]


@pytest.mark.parametrize("status", [0, 1])
def test_the_tests_still_run_and_the_last_lines_name_what_could_not_be_set_up(tmp_path, status):
    done = make_test(tmp_path, {".venv/bin/python": "exit 1", ".venv/bin/pytest": f"echo ran; exit {status}"})
    assert bool(done.returncode) == bool(status)
    lines = done.stdout.partition("ran\n")[2].splitlines()
    assert all(line.startswith("Could not set up ") for line in lines)
    for part in ("Chromium", "git", "the S3 server", "the environment of MLflow", "MindInsight"):
        assert any(f"set up {part}" in line for line in lines)
