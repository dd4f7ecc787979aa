import json
import os
import zipfile

import pytest

from lineage import LineageError, read_run
from lineage.provenance.snapshot import Snapshot, SnapshotFile, read_snapshot, read_snapshots
from lineage.provenance.snapshot.diff import diff_snapshots
from lineage.provenance.snapshot.writer import SnapshotWriter
from lineage.query import load_run
from lineage.run import Attempt, Run
from tests.reproducing.projects import python, write

AK, SK = "HPUAB3XK0QZ7M2ND5RTW", "q8Zr2LmX0vTn5YbK7cHs1WdJ4fGp9AeU3iRo6NxQ"
SCRIPT = f"""
import json, os, sys
with open("early.yaml") as file:
    file.read()
base = open(os.path.join(os.path.dirname(__file__), "base.toml")).read()
sys.path += [os.path.abspath("../common"), "vendor"]
import layers, installed, mine, credentials
from lineage import Recorder

FIRST, SECOND = "{AK}", "{SK}"
for name in ("conf/" + "seen.json", ".env", "rows.json", "rows.csv", "huge.yaml"):
    open(name).read()
os.environ.get("RATE"), os.environ["HOOK"]
with open("made.json", "w") as file:
    file.write("{{}}")
open("made.json").read()
for name in ("layers.py", "early.yaml", "conf/" + "seen.json"):
    open(name, "w").write("edited = 1")
os.chdir("conf")
with Recorder("../runs/a") as run:
    run.log_step(1.0)
    run.log_epoch()
    import late
    open("../late.py", "w").write("edited = 1")
    import borrowed
"""
FILES = {
    "train.py": SCRIPT,
    "layers.py": "# coding: gbk\r\n# 层\r\nWIDTH = 3".encode("gbk"),
    "late.py": "LATE = 1",
    "../common/borrowed.py": "BORROWED = 1",
    "unused.py": "",
    "credentials.py": "X = 'in-a-credentials-module'",
    "vendor/installed/__init__.py": "",
    "vendor/installed-1.0.dist-info/RECORD": "installed/__init__.py,,\n",
    "vendor/mine.py": "",
    "early.yaml": "rate: 0.1\n",
    "base.toml": "depth = 2\n",
    "unopened.yaml": "rate: 0.2\n",
    "conf/seen.json": '{"batch": 8, "password": "in-the-settings-7"}',
    ".env": "X=in-dot-env",
    "rows.json": json.dumps({"x": [[1, 2]] * 100}),
    "rows.csv": "1,2",
    "huge.yaml": "# more\n" * 20_000,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = write(tmp_path_factory.mktemp("snapshot") / "project", FILES)
    python(project, "train.py", "--token", "in-a-flag-9", RATE="0.5", HOOK="in-a-variable-of-some-length")
    return project


@pytest.fixture(scope="module")
def snapshot(project):
    return read_snapshot(read_run(project / "runs/a"))


def test_it_holds_the_code_and_settings_that_were_used_and_nothing_else(snapshot):
    assert {file.name: file.kind for file in snapshot.files} == {
        "train.py": "script",
        **dict.fromkeys(["layers.py", "late.py", "vendor/mine.py", "../common/borrowed.py"], "module"),
        **dict.fromkeys(["early.yaml", "base.toml", "conf/seen.json"], "settings"),
    }


def test_a_file_is_kept_as_it_was_when_it_was_used(project, snapshot):
    files = {file.name: file for file in snapshot.files}
    assert (project / "late.py").read_text() == "edited = 1"
    assert [files[name].content for name in ("layers.py", "late.py", "early.yaml")] == [
        FILES["layers.py"],
        b"LATE = 1",
        b"rate: 0.1\n",
    ]
    assert json.loads(files["conf/seen.json"].content) == {"batch": 8, "password": "***"}
    # Only its name shows that it may have been opened before anything was watched.
    assert [name for name, file in files.items() if file.note] == ["base.toml"]


def test_it_says_what_it_left_out(project, snapshot):
    assert snapshot.left_out == {
        ".env": "it may hold credentials",
        "credentials.py": "it may hold credentials",
        "rows.json": "it looks like data",
        "huge.yaml": "it has 140000 bytes, over the limit of 131072",
    }
    digests = {
        os.path.relpath(each.path, project): each.digest for each in read_run(project / "runs/a").inputs
    }
    assert {name for name, digest in digests.items() if digest} >= {"rows.json", "rows.csv", "huge.yaml"}
    assert ".env" not in digests


def test_no_secret_is_anywhere_in_the_zip_and_changed_files_are_marked(project, snapshot):
    with zipfile.ZipFile(next((project / "runs/a").glob("*.zip"))) as archive:
        stored = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
    assert [each for each in (AK, SK, "in-a-", "in-the-settings", "in-dot-env") if each in stored] == []
    assert [file.name for file in snapshot.files if file.redacted] == ["conf/seen.json", "train.py"]
    assert snapshot.variables == {"HOOK": None, "RATE": "0.5"}


def test_the_working_folder_is_where_the_command_was_given_and_pips_target_is_no_code(project):
    code = read_run(project / "runs/a").code
    assert code.working_folder == str(project)
    assert [name for name in code.files if name.startswith("vendor")] == ["vendor/mine.py"]


@pytest.mark.system
def test_it_is_read_from_a_bucket(project, snapshot, s3):
    assert read_snapshot(load_run(s3.put_folder("runs/a", project / "runs/a"))) == snapshot


@pytest.mark.parametrize(("argument", "variable"), [("False", "1"), ("True", "0")])
def test_an_argument_or_a_variable_turns_it_off(tmp_path, argument, variable):
    source = f"import lineage\nwith lineage.Recorder('a', snapshot={argument}) as run: run.log_epoch()"
    python(write(tmp_path, {"train.py": source}), "train.py", LINEAGE_SNAPSHOT=variable)
    assert (read_run(tmp_path / "a").status, list(tmp_path.glob("a/*.zip"))) == ("completed", [])


def test_each_attempt_adds_its_own_and_a_fault_only_warns(tmp_path):
    warnings = []
    for attempts in ((), (Attempt(), Attempt())):
        run = Run(id="abc", attempts=attempts, folder=str(tmp_path))
        SnapshotWriter(tmp_path, "abc", warnings.append).finish(run, timeout=60)
    assert [each.attempt for each in read_snapshots(run)] == [1, 2]

    SnapshotWriter(tmp_path / "gone", "abc", warnings.append).finish(run, timeout=60)
    assert len([each for each in warnings if "could not keep" in each]) == 1

    (archive,) = tmp_path.glob("*.zip")
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(LineageError, match="the snapshot is damaged"):
        read_snapshot(run)


def test_a_diff_pairs_renamed_settings_and_claims_nothing_of_a_file_that_was_left_out():
    def snapshot_of(files, left_out):
        kept = (SnapshotFile(name, "settings" if "yaml" in name else "module", text) for name, text in files)
        return Snapshot("/p", "/p", (), tuple(kept), left_out)

    first = snapshot_of([("a.yaml", b"lr: 1\nn: 2\n"), ("big.py", b"x"), ("same.py", b"y")], {})
    second = snapshot_of([("b.yaml", b"lr: 3\nn: 2\n"), ("same.py", b"y")], {"big.py": "too large"})
    settings, big = diff_snapshots(first, second)
    assert settings.lines == ("--- a/a.yaml", "+++ b/b.yaml", "@@ -1,2 +1,2 @@", "-lr: 1", "+lr: 3", " n: 2")
    assert (settings.added, settings.removed) == (1, 1)
    assert (big.name, big.lines, big.note) == ("big.py", (), "b left it out: too large")


def test_the_watcher_is_silent_while_python_shuts_down(tmp_path):
    # Python empties the modules that something still holds, the last imported first.
    source = """
import os, sys
from lineage import Recorder
class Late:
    def __del__(self, audit=sys.audit):
        audit("open", "a.yaml", "r", 0)
os.late, sys.held = Late(), list(sys.modules.values())
"""
    assert python(write(tmp_path, {"train.py": source}), "train.py").stderr == ""
