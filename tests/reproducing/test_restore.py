import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from lineage import LineageError, read_run
from lineage.provenance.snapshot import SnapshotArchive, SnapshotFile, read_snapshot
from lineage.reproducing import restore_run
from tests.provenance.test_code_and_environment import git
from tests.reproducing.projects import SAVES_RESULT, contents, lineage, python, reproduce, write
from tests.support.programs import ROOT, environment, unavailable

FILES = {
    "project/src/train.py": "import saving, words\n"
    "saving.train('../runs/a', words.WORD + open('a.ini').read())",
    "project/src/saving.py": SAVES_RESULT,
    "project/a.ini": "[first]\r\n",
    "library/words.py": "WORD = '词'",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("restore"), FILES)
    python(folder / "project", "src/train.py", "two words", PYTHONPATH=f"{ROOT}:{folder}/library")
    shutil.rmtree(folder / "project")
    shutil.rmtree(folder / "library")
    return folder / "runs/a"


def test_the_files_come_back_in_their_layout_and_the_printed_command_runs(run, tmp_path):
    *_, change, command = lineage("restore", run, tmp_path / "back").splitlines()
    restored = contents(tmp_path / "back")
    pins = restored.pop("requirements.txt").decode().splitlines()
    assert restored == {name: text.encode() for name, text in FILES.items()}
    assert f"pytest=={pytest.__version__}" in pins
    assert command.strip() == "PYTHONPATH=../library python src/train.py 'two words'"

    command = command.replace(" python ", f":{ROOT} {sys.executable} ")
    subprocess.run(f"{change} && {command}", shell=True, check=True)
    assert (tmp_path / "back/runs/a/last.ckpt").read_bytes() == (run / "last.ckpt").read_bytes()


def test_nothing_is_overwritten_and_nothing_is_written_through_a_link(run, tmp_path):
    write(tmp_path, {"used/project/a.ini": "mine", "linked/note": "", "elsewhere/note": ""})
    (tmp_path / "linked/library").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)
    assert "a.ini is already there" in lineage("restore", run, tmp_path / "used", code=1)
    assert "is a link" in lineage("restore", run, tmp_path / "linked", code=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["../" * 30 + "x.py", "/x.py", "a/../../../x.py", "", "a\0b"])
def test_a_stored_name_that_leads_astray_is_refused(run, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "run")
    snapshot = replace(read_snapshot(read_run(copy)), files=(SnapshotFile(name, "module", b"x"),))
    next(copy.glob("*.zip")).write_bytes(SnapshotArchive().holding(snapshot))
    with pytest.raises(LineageError, match="damaged"):
        restore_run(copy, tmp_path / "back")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_run_of_the_first_format_says_that_it_has_no_snapshot(tmp_path):
    assert "has no snapshot" in lineage("restore", ROOT / "fixtures/format-1", tmp_path / "back", code=1)
    assert "has no snapshot" in lineage("reproduce", ROOT / "fixtures/format-1", "--yes", code=1)


def test_without_a_snapshot_a_clean_checkout_gives_the_commits_files(tmp_path):
    files = {
        "src/train.py": "import saving\nsaving.train('../../runs/a', 'x')",
        "src/saving.py": SAVES_RESULT,
    }
    project = write(tmp_path / "project", files)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(project, *arguments)
    python(project / "src", "train.py", LINEAGE_SNAPSHOT=0)
    clean = read_run(tmp_path / "runs/a")
    write(project, {"src/saving.py": "later = 1"})
    git(project, "commit", "-am", "Second")
    moved = project.rename(tmp_path / "moved")

    with pytest.raises(LineageError, match=r"has no snapshot, and commit \w+ is not in"):
        restore_run(clean, tmp_path / "back")
    with pytest.raises(LineageError, match="has no snapshot, and its checkout had changes"):
        restore_run(replace(clean, code=replace(clean.code, dirty=True)), tmp_path / "back", checkout=moved)
    older = replace(clean, code=replace(clean.code, working_folder=None), environment=None)
    result = restore_run(older, tmp_path / "back", checkout=moved)
    assert (result.commit, result.command) == (git(moved, "rev-parse", "HEAD~"), ("python", "train.py"))
    assert contents(tmp_path / "back") == {name: text.encode() for name, text in files.items()}
    assert result.working_folder == "src"


@pytest.mark.system
def test_a_real_kernels_cells_come_back_in_order_and_run_again(tmp_path):
    try:
        from jupyter_client.manager import KernelManager
    except ImportError:
        unavailable("ipykernel is not installed")
    cells = [
        "word = 'first'\npassword = 'in-a-cell-7'",
        "1 / 0",
        "%%time\nword += ' second'",
        "from saving import train",
        "train('runs/a', word)",
    ]
    notebook = write(tmp_path / "notebook", {"saving.py": SAVES_RESULT})
    manager = KernelManager(connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=str(notebook), env=environment(IPYTHONDIR=tmp_path / "ipython"))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        replies = [client.execute(cell, reply=True, timeout=120, stop_on_error=False) for cell in cells]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert [reply["content"]["status"] for reply in replies] == ["ok", "error", "ok", "ok", "ok"]

    result = json.loads(lineage("restore", notebook / "runs/a", tmp_path / "back", "--format", "json"))
    assert result["files"] == ["notebook.py", "saving.py"]
    expected = "".join(f"# %% In[{number}]\n{cell}\n\n" for number, cell in enumerate(cells, 1))
    assert (tmp_path / "back/notebook.py").read_text() == expected.replace("in-a-cell-7", "***")
    assert reproduce(notebook / "runs/a")["verdict"] == "identical"
