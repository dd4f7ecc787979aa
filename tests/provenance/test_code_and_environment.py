import hashlib
import importlib.metadata
import subprocess
import sys

import pytest

from lineage import read_run
from lineage.provenance.environment import current_environment
from tests.support.programs import ROOT, environment, require_program

SCRIPT = """
import json, os, layers
from lineage import Recorder
with Recorder(os.environ["OUT"]) as run:
    os.chdir("/")
    import late
    run.log_epoch()
    if "FAIL" in os.environ:
        raise OSError(f"{os.environ['OBS_SECRET_KEY']} and from-a-flag-9 were refused")
"""


def git(project, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = [require_program("git"), *identity, "-C", project, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    for name, text in {"train.py": SCRIPT, "layers.py": "A = 1", "late.py": "B = 2", "unused.py": ""}.items():
        (tmp_path / "project/src" / name).write_text(text)
    git(tmp_path / "project", "init", "-b", "tuning")
    git(tmp_path / "project", "add", ".")
    git(tmp_path / "project", "commit", "-m", "First")
    return tmp_path / "project"


def record(project, *arguments, **variables):
    command = [sys.executable, "src/train.py", *arguments]
    subprocess.run(
        command, cwd=project, env=environment(OUT=project / "out", **variables), capture_output=True
    )
    return read_run(project / "out")


def test_the_command_the_commit_and_the_modules_that_ran_are_recorded(project):
    code = record(project, "--lr", "0.1").code
    assert (code.command, code.folder, code.script) == (
        ("src/train.py", "--lr", "0.1"),
        str(project),
        "src/train.py",
    )
    assert (code.commit, code.branch, code.dirty) == (git(project, "rev-parse", "HEAD"), "tuning", False)
    assert code.files == {
        name: f"sha256:{hashlib.sha256((project / name).read_bytes()).hexdigest()}"
        for name in ("src/late.py", "src/layers.py", "src/train.py")
    }


def test_the_variables_of_another_checkouts_hook_do_not_change_the_commit(project, tmp_path):
    git(tmp_path, "init", "other")
    git(tmp_path / "other", "commit", "--allow-empty", "-m", "Other")
    code = record(project, GIT_DIR=tmp_path / "other/.git", GIT_INDEX_FILE=tmp_path / "other/.git/index").code
    assert (code.commit, code.dirty) == (git(project, "rev-parse", "HEAD"), False)


def test_a_changed_file_makes_the_checkout_dirty(project):
    (project / "src/unused.py").write_text("changed")
    assert record(project).code.dirty is True


@pytest.mark.slow
def test_a_module_from_a_second_checkout_counts_too(project, tmp_path):
    git(project, "rm", "src/late.py")
    git(project, "commit", "-m", "Second")
    other = tmp_path / "other"
    other.mkdir()
    (other / "late.py").write_text("B = 2")

    def dirty():
        return record(project, PYTHONPATH=f"{other}:{ROOT}").code.dirty

    assert dirty() is None
    for words in (["init"], ["add", "."], ["commit", "-m", "Other"]):
        git(other, *words)
    assert dirty() is False
    (other / "late.py").write_text("B = 33")
    assert dirty() is True


@pytest.mark.parametrize("name", ["layers", "late"])
@pytest.mark.slow
def test_an_untracked_module_that_ran_makes_the_checkout_dirty(project, name):
    git(project, "rm", "--cached", f"src/{name}.py")
    git(project, "commit", "-m", "Second")
    git(project, "checkout", "--detach")
    code = record(project).code
    assert (code.dirty, code.branch) == (True, None)


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.slow
def test_another_users_checkout_is_read_without_running_the_programs_that_it_names(project, edited):
    marker = project.parent / "ran"
    git(project, "remote", "add", "origin", "https://example.org/a.git")
    commit = git(project, "rev-parse", "HEAD")
    git(project, "config", "core.fsmonitor", f"touch {marker}; false")
    (project / "src/unused.py").write_text("changed" if edited else "")
    code = record(project, GIT_TEST_ASSUME_DIFFERENT_OWNER=1).code
    assert (code.commit, code.branch, code.dirty) == (commit, "tuning", edited)
    assert (code.remote, marker.exists()) == ("https://example.org/a.git", False)
    git(project, "status")
    assert marker.exists()


def test_what_pip_put_into_a_target_folder_is_a_package_and_its_neighbour_the_users(project):
    target = project / "deps"
    for name, text in {
        "vendored/__init__.py": "",
        "single.py": "",
        "vendored-1.2.dist-info/RECORD": "vendored/__init__.py,,\nsingle.py,,\n../../bin/tool,,\n",
        "own.py": "",
    }.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(text)
    (project / "src/layers.py").write_text(
        "import sys; sys.path.append('deps'); import own, single, vendored"
    )
    run = record(project)
    assert list(run.code.files) == ["deps/own.py", "src/late.py", "src/layers.py", "src/train.py"]
    assert run.environment.packages["vendored"] == "1.2"


def test_no_secret_and_no_unlisted_variable_reaches_a_file(project):
    git(project, "remote", "add", "origin", "https://alice:in-a-remote@example.org/a.git")
    variables = {
        "OBS_SECRET_KEY": "in-a-variable",
        "OTHER": "off-the-list",
        "FAIL": 1,
        "BATCH_JOB_ID": "job-7",
    }
    run = record(project, "--token", "from-a-flag-9", "--use_cls_token=True", RANK_SIZE=1, **variables)
    stored = b"".join(path.read_bytes() for path in (project / "out").iterdir())
    assert not [
        each for each in (b"in-a-remote", b"in-a-variable", b"from-a-flag", b"off-the-list") if each in stored
    ]
    assert run.code.command[1:] == ("--token", "***", "--use_cls_token=True")
    assert (run.code.remote, run.failures[0].message) == (
        "https://***@example.org/a.git",
        "*** and *** were refused",
    )
    assert (run.job_id, run.environment.variables["RANK_SIZE"]) == ("job-7", "1")


def test_package_and_cann_versions_are_found(tmp_path, monkeypatch):
    (tmp_path / "aarch64-linux").mkdir()
    (tmp_path / "aarch64-linux/ascend_toolkit_install.info").write_text("package_name=x\nversion=8.0.RC3\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    found = current_environment()
    assert found.cann == "8.0.RC3"
    assert found.packages["google-crc32c"] == importlib.metadata.version("google-crc32c")
