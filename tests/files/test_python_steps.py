"""A Python command that trains nothing is a run, with every file that its processes read and write."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lineage import read_run, read_runs
from lineage.provenance.digests import data_digest
from lineage.provenance.snapshot import read_snapshot
from tests.files.commands import entry, files_of, names, script, sha256, step, write
from tests.support.programs import ROOT, environment

pytestmark = pytest.mark.slow

BUSY = """
    import argparse, json, os, shutil, sqlite3, tempfile
    from pathlib import Path
    import helper
    parser = argparse.ArgumentParser()
    parser.add_argument("--clip", type=float)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    json.load(open("config.json"))
    print("rows:", open("raw.csv").read(), "key", open(".env").read().split("=")[1])
    open(os.path.expanduser("~/.cache/models/base.bin")).read()
    open(os.path.expanduser("~/.config/tool.txt")).read()
    open("/etc/hostname").close() if os.path.exists("/etc/hostname") else None
    args.out.mkdir()
    (args.out / "part.tmp").write_text("whole")
    os.replace(args.out / "part.tmp", args.out / "result.txt")
    (args.out / "result.txt").read_text()
    with tempfile.NamedTemporaryFile("w") as scratch:
        scratch.write("gone")
    os.mkdir("staging")
    Path("staging/a.txt").write_text("a")
    os.rename("staging", "final")
    text = Path("edited.txt").read_text()
    Path("edited.txt").write_text(text.upper())
    shutil.move("consumed.txt", "moved.txt")
    open("untouched.bin", "r+").close()
    open("log.txt", "a").write("more")
    with sqlite3.connect("new.db") as database:
        database.execute("create table t (x)")
    try:
        open("absent.csv")
    except OSError:
        pass
    shutil.rmtree(os.environ["TMPDIR"])
    os.chdir("final")
    open("raw.csv", "w").write("another")
    open("../job.py", "w").write("edited")
"""
GIVEN = {
    **{
        name: name for name in ("raw.csv", "edited.txt", "consumed.txt", "untouched.bin", "log.txt", "unused")
    },
    "helper.py": "",
    "config.json": '{"depth": 2}',
    ".env": "API_KEY=s3cr3t-v4lue-99",
    "tmp/x": "",
    "home/.cache/models/base.bin": "weights",
    "home/.config/tool.txt": "",
}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("busy"), GIVEN)
    variables = {"HOME": folder / "home", "TMPDIR": folder / "tmp"}
    return folder, script(folder, BUSY, "--clip", "0.5", "--out", "out", **variables)


def test_it_lists_what_was_read_and_what_is_left_of_what_was_written(busy):
    folder, run = busy
    assert files_of(run, folder) == (
        [
            "config.json",
            "consumed.txt",
            "edited.txt",
            "home/.cache/models/base.bin",
            "raw.csv",
            "untouched.bin",
        ],
        [
            "edited.txt",
            "final/a.txt",
            "final/raw.csv",
            "job.py",
            "log.txt",
            "moved.txt",
            "new.db",
            "out/result.txt",
        ],
    )
    assert run.unseen == ()


def test_an_input_has_the_digest_of_what_was_read(busy):
    _, run = busy
    before, after = entry(run.inputs, "edited.txt"), entry(run.artifacts, "edited.txt")
    assert (before.digest, after.digest) == (sha256("edited.txt"), sha256("EDITED.TXT"))
    assert run.started < before.time <= after.time < run.updated
    assert (
        entry(run.inputs, "consumed.txt").digest
        == entry(run.artifacts, "moved.txt").digest
        == sha256("consumed.txt")
    )
    assert [each.path for each in run.inputs if each.role] == [entry(run.inputs, "config.json").path]


def test_it_has_the_command_its_hyperparameters_its_code_and_its_environment(busy):
    folder, run = busy
    assert (run.kind, run.status, run.user) == (
        "step",
        "completed",
        {"clip": 0.5, "out": Path("out"), "config": {"depth": 2}},
    )
    assert run.code.command == (sys.executable, "job.py", "--clip", "0.5", "--out", "out")
    assert (run.code.script, list(run.code.files), run.code.working_folder) == (
        "job.py",
        ["helper.py", "job.py"],
        str(folder),
    )
    assert (run.environment.python, "pytest" in run.environment.packages) == (sys.version.split()[0], True)
    files = {each.name: each for each in read_snapshot(run).files}
    assert {name: each.kind for name, each in files.items()} == {
        "job.py": "script",
        "helper.py": "module",
        "config.json": "settings",
    }
    assert "argparse" in files["job.py"].text


def test_its_console_is_kept_without_the_secret_of_a_file_that_it_read(busy):
    (console,) = Path(busy[1].folder).glob("lineage-console-*")
    assert console.read_text() == "rows: raw.csv key ***\n"


WORKERS = """
    import multiprocessing, os, signal, subprocess, sys

    def work(name):
        open(f"{name}.out", "w").write(open(f"{name}.in").read())
        os.kill(os.getpid(), signal.SIGKILL)

    if __name__ == "__main__":
        for method in ("fork", "spawn", "forkserver"):
            worker = multiprocessing.get_context(method).Process(target=work, args=[method])
            worker.start()
            worker.join()
        subprocess.run([sys.executable, "-c", "import job; job.work('child')"])
        os.closerange(3, 100)
        own = [open(f"own{number}", "w") for number in range(2)]
        work("main")
"""


def test_every_python_process_counts_although_it_is_killed(tmp_path):
    kinds = ["child", "fork", "forkserver", "main", "spawn"]
    run = script(write(tmp_path, {f"{each}.in": each for each in kinds}), WORKERS, status=-signal.SIGKILL)
    written = sorted(["own0", "own1", *(f"{each}.out" for each in kinds)])
    assert files_of(run, tmp_path) == ([f"{each}.in" for each in kinds], written)
    assert (run.status, run.unseen) == ("killed", ())
    assert [(tmp_path / f"own{number}").read_text() for number in range(2)] == ["", ""]


MANY = """
    import glob, os
    for path in glob.glob("data/train/*/*") + glob.glob("labelled/*.jpg"):
        open(path).read()
    os.mkdir("made")
    for number in range(1200):
        open(f"made/{number}", "w").write("x")
    for number in range(150):
        open(f"made/{number}").read()
        open(f"labelled/{number}.txt", "w").write("x")
        open(f"plot{number}.png", "w").write("x")
"""


def test_many_files_are_one_entry_for_their_folder(tmp_path):
    images = [
        f"data/{part}/{kind}/{number}.jpg"
        for part in ("train", "test")
        for kind in "ab"
        for number in range(130)
    ]
    write(tmp_path, {name: name for name in [*images, *(f"labelled/{number}.jpg" for number in range(150))]})
    run = script(tmp_path, MANY)
    assert files_of(run, tmp_path) == (
        ["data/train", "labelled"],
        sorted(["labelled", "made", *(f"plot{number}.png" for number in range(150))]),
    )
    train, made = entry(run.inputs, "train"), entry(run.artifacts, "made")
    assert (train.files, train.digest) == (260, data_digest(tmp_path / "data/train"))
    assert (made.files, made.role, made.digest) == (1200, None, data_digest(tmp_path / "made"))
    assert (entry(run.inputs, "labelled").digest, entry(run.artifacts, "labelled").role) == (None, "part")


def test_a_crash_is_a_run_with_its_cause_and_the_programs_that_it_could_not_watch(tmp_path):
    source = """
        import os, subprocess, sys
        subprocess.run(["cp", "a", "b"])
        subprocess.run([sys.executable, "-I", "-c", ""])
        os.system("mkdir -p c; uname")
        open("missing.csv")
    """
    run = script(write(tmp_path, {"a": "new", "b": "older"}), source, status=1)
    assert (run.status, run.failures[0].type, "missing.csv" in run.failures[0].message) == (
        "failed",
        "FileNotFoundError",
        True,
    )
    assert files_of(run, tmp_path) == (["a"], ["b"])
    assert run.unseen == (f"programs ran that were not watched: cp, {os.path.basename(sys.executable)}",)


def test_old_content_that_is_added_to_or_moved_is_an_input_and_what_is_not_known_is_said(tmp_path):
    source = """
        import os, sys
        open("all.csv", "a").write("more")
        os.rename("stage", "final")
        open("graph_cache/cora.npz").read(), open("secrets.csv").read(), sys.stdin.read()
        os.open("all.csv", os.O_RDONLY, dir_fd=os.open("final", os.O_RDONLY))
    """
    given = ["all.csv", "graph_cache/cora.npz", "secrets.csv", "stage/all.csv"]
    write(tmp_path, {"job.py": source, **{name: name for name in given}, "secrets.csv": "1"})
    command = [sys.executable, ROOT / "cli.py", "run", "--name", "a", sys.executable, "job.py"]
    subprocess.run(command, input=b"rows", cwd=tmp_path, env=environment(), check=True)
    run = read_run(tmp_path / "runs/a")
    assert files_of(run, tmp_path) == (given, ["all.csv", "final/all.csv"])
    assert [each.digest for each in run.inputs] == [
        sha256("all.csv"),
        sha256("stage/all.csv"),
        sha256(given[1]),
        None,
    ]
    assert sorted(run.unseen) == ["it opened a file relative to a folder's descriptor", "it read from a pipe"]


def test_what_another_job_writes_meanwhile_is_not_the_runs(tmp_path):
    source = """
        import sys
        open("in.txt").read()
        open("out.txt", "w").write("mine"), open("again.txt", "w").write("first")
        held = open("held.txt", "w", buffering=1)
        held.write("first\\n")
        sys.stdin.read()
        held.write("last"), open("again.txt", "w").write("last")
    """
    write(tmp_path, {"job.py": source, "in.txt": "read"})
    command = [sys.executable, ROOT / "cli.py", "run", "--name", "a", sys.executable, "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdin=subprocess.PIPE) as process:
        while not (
            any(tmp_path.glob("runs/a/*_lineage"))
            and any(each.digest for each in read_run(tmp_path / "runs/a").artifacts)
        ):
            assert process.poll() is None
            time.sleep(0.1)
        write(tmp_path, {"in.txt": "replaced", "out.txt": "another job's"})
    run = read_run(tmp_path / "runs/a")
    assert [each.digest for each in run.artifacts] == [sha256("mine"), sha256("last"), sha256("first\nlast")]
    assert f"{tmp_path}/in.txt changed while it ran, and may have been read again" in run.unseen


def test_a_scripts_own_modules_may_have_the_names_of_pythons(tmp_path):
    own = {f"{name}.py": f"print('my {name}')" for name in ("logging", "dataclasses", "queue")}
    source = "import queue, argparse\nimport logging, dataclasses, queue\nRATE = 2"
    run, done = step(write(tmp_path, {**own, "job.py": source}), sys.executable, "job.py")
    assert (done.stdout, run.user) == ("my queue\nmy logging\nmy dataclasses\n", {"RATE": 2})


def test_a_file_that_changes_or_takes_too_long_gets_no_digest_and_says_why(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(200 << 30)
    source = "import os\nopen('huge').close()\nopen('small').read()\nos.system('echo other > sm*ll')"
    write(tmp_path, {"small": "read", "job.py": source})
    run, done = step(tmp_path, sys.executable, "job.py", LINEAGE_DIGEST_SECONDS=1)
    assert (entry(run.inputs, "huge").digest, "not ready" in entry(run.inputs, "huge").note) == (None, True)
    assert entry(run.inputs, "small").digest in (None, sha256("read"))
    assert "no digest in time" in done.stderr


def test_a_live_step_is_on_disk_and_is_killed_with_its_launcher(tmp_path):
    write(tmp_path, {"raw.csv": "1", "job.py": "open('raw.csv').read()\nprint('began')\ninput()"})
    command = [sys.executable, ROOT / "cli.py", "run", "--name", "live", sys.executable, "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdin=subprocess.PIPE) as process:
        while not any(tmp_path.glob("runs/live/lineage-console-*")):
            assert process.poll() is None
            time.sleep(0.1)
        assert read_run(tmp_path / "runs/live").status == "running"
        process.kill()
    run = read_run(tmp_path / "runs/live")
    assert (run.status, names(run.inputs, tmp_path)) == ("killed", ["raw.csv"])


def test_a_command_whose_script_records_has_no_further_run(tmp_path):
    source = """
        import glob, sys, time
        RATE = 3
        open("clean.csv").read()
        while not glob.glob("runs/*/lineage-console-*") and sys.argv[1] == "a":
            time.sleep(0.1)
        from lineage import Recorder
        with Recorder(f"runs/{sys.argv[1]}") as run:
            open(f"{sys.argv[1]}.csv").read()
            run.log_epoch()
            print("trained", sys.argv[1])
        open(f"{sys.argv[1]}.out", "w").close()
    """
    write(tmp_path, {"job.py": source, "raw.csv": "1", "a.csv": "a", "b.csv": "b"})
    words = f"echo; cp raw.csv clean.csv; {sys.executable} job.py a; {sys.executable} job.py b"
    done = subprocess.run(
        [sys.executable, ROOT / "cli.py", "run", "sh", "-c", words],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
    )
    assert sorted(os.listdir(tmp_path / "runs")) == ["a", "b"], done.stderr
    for run in read_runs(tmp_path / "runs"):
        assert files_of(run, tmp_path) == (
            [f"{run.name}.csv", "raw.csv"],
            sorted([f"{run.name}.out", "clean.csv"]),
        )
        assert (run.kind, run.unseen) == ("training", ("programs ran that were not watched: cp",))
        assert f"trained {run.name}" in next(Path(run.folder).glob("lineage-console-*")).read_text()
        assert run.user == {"RATE": 3}


def test_json_that_is_nested_too_deeply_to_parse_is_an_input_like_any_data(tmp_path):
    run = script(write(tmp_path, {"deep.json": "[" * 100_000}), "open('deep.json').read()")
    assert entry(run.inputs, "deep.json").digest == sha256("[" * 100_000)
