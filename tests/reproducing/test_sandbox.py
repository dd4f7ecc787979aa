"""Second runs that write where the first one's files are, in ways that Python's own hooks cannot see."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.reproducing.projects import contents, record, reproduce, state, write
from tests.support.programs import environment, require_program

pytestmark = pytest.mark.slow

# Each acts only in the second run, on the folder that `.env` names, and ignores what goes wrong.
WRITES = {
    "removed": "os.system(f'rm -rf {far}/removed 2>/dev/null')",
    "made again": 'os.system(f\'rm -rf "{far}/made again"; mkdir "{far}/made again"\')',
    "appended": "os.system(f'echo more >> {far}/appended 2>/dev/null')",
    "renamed": "os.system(f'mv {far}/renamed {far}/new 2>/dev/null')",
    "dated": "os.system(f'touch -d 2001-01-01 {far}/dated; chmod 600 {far}/dated')",
    "native": "ctypes.CDLL(None).truncate(f'{far}/native'.encode(), 0)",
    "linked": "os.system('echo more >> link')",
}
SECOND_TIME = (
    "import ctypes\nfar = open('.env').read()\ntrain('runs/a', 'x')\nif os.path.exists('again'):\n    "
)


def as_command(*launcher, run, options=()):
    command = [*launcher, sys.executable, "-m", "lineage", "reproduce", run, "-y", "--format=json", *options]
    return subprocess.run(list(map(str, command)), env=environment(), capture_output=True, text=True)


def damaging(tmp_path, names):
    write(tmp_path / "far", dict.fromkeys([*WRITES.keys() - {"made again"}, "made again/file"], "precious"))
    source = SECOND_TIME + "\n    ".join(WRITES[name] for name in names)
    project = record(tmp_path, source, files={".env": str(tmp_path / "far")})
    (project / "link").symlink_to(tmp_path / "far/linked")
    return write(project, {"again": ""})


@pytest.mark.parametrize("names", [list(WRITES)[:4], list(WRITES)[4:]])
def test_a_write_outside_changes_no_byte_or_time_and_fails_with_the_path(tmp_path, names):
    project = damaging(tmp_path, names)
    before = state(tmp_path)
    result = reproduce(project / "runs/a", code=1)
    assert state(tmp_path) == before
    assert result["verdict"] == "failed"
    assert [name for name in WRITES if f"{tmp_path}/far/{name}" in result["summary"]] == names


def test_outputs_that_a_shell_clears_and_a_database_in_the_project_are_the_second_runs_own(tmp_path):
    source = """
import sqlite3
out = sys.argv[1][2:]
os.system(f"rm -rf '{out}'")
with sqlite3.connect(os.path.abspath("study.db")) as study:
    study.execute("create table if not exists trials (pid)").execute("insert into trials values (1)")
train(out, "x")
"""
    record(tmp_path, source, f"-o{tmp_path}/odd, name: here/out")
    before = state(tmp_path)
    assert reproduce(tmp_path / "odd, name: here/out", "--other-data")["verdict"] == "identical"
    assert state(tmp_path) == before


def test_devices_work_but_cannot_be_deleted_and_the_scratch_folder_leads_to_no_mount(tmp_path):
    source = """
import multiprocessing
if scratch := os.path.dirname(os.environ.get("LINEAGE_SCRATCH", "")):
    assert os.statvfs("/dev").f_flag & os.ST_RDONLY and not os.listdir(f"{scratch}/sandbox/root")
    print("sandboxed")
with open("/dev/null", "w"), multiprocessing.Lock():
    os.openpty()
train("runs/a", "x")
"""
    reproduce(record(tmp_path, source) / "runs/a", "--folder", tmp_path / "again")
    assert (tmp_path / "again/console.txt").read_text() == "sandboxed\n"


def test_a_user_without_privileges_has_the_sandbox_also_where_a_mount_lies_in_the_project(tmp_path):
    unshare, project = require_program("unshare"), damaging(tmp_path, ["linked"])
    (project / "data").mkdir()
    mounted = [unshare, "-Urm", "sh", "-c", 'mount -t tmpfs data "$0" && exec "$@"', project / "data"]
    before = state(tmp_path)
    done = as_command(*mounted, unshare, "--map-user=1000", "--map-group=1000", run=project / "runs/a")
    result = json.loads(done.stdout)
    assert state(tmp_path) == before
    assert f"tried to change {tmp_path}/far/linked," in result["summary"]
    assert result["summary"].endswith("all the final weights agree")
    assert not Path(result["folder"], "files", *project.parts[1:], ".env").exists()
    subprocess.run(["rm", "-rf", result["folder"]], check=True)


def test_without_namespaces_it_refuses_and_names_the_flag_that_goes_on(tmp_path):
    unshare = require_program("unshare")
    source = f"train('{tmp_path}/out/a', open('rows.csv').read()); open('log', 'w').write(str(os.getpid()))"
    record(tmp_path, source, files={"rows.csv": "1"})
    before = contents(tmp_path)
    # In a user namespace that maps nobody, the kernel allows no further one.
    refused = as_command(unshare, "--user", run=tmp_path / "out/a")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--no-sandbox" in refused.stderr.splitlines()[-1]
    done = as_command(unshare, "--user", run=tmp_path / "out/a", options=["--no-sandbox"])
    assert json.loads(done.stdout)["verdict"] == "identical"
    assert contents(tmp_path) == before
    assert not os.path.exists(done.stderr.split()[-1])


def test_a_second_run_neither_sees_nor_ends_another_job_and_its_own_signals_work(tmp_path):
    source = """
import psutil, signal
train("runs/a", "x")
if os.path.exists("again"):
    job = int(open("again").read())
    assert not psutil.pid_exists(job) and psutil.Process().cwd() == os.getcwd()
    os.kill(os.getpid(), signal.SIGTERM)
"""
    project = record(tmp_path, source)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        write(project, {"again": str(job.pid)})
        assert "status 143" in reproduce(project / "runs/a")["summary"]
        assert job.poll() is None
