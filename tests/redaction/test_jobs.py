"""Real jobs whose secrets are each known in only one place, and turn up in others."""

import sys
import zipfile

import pytest

from lineage import read_run
from tests.support.programs import run_lineage

pytestmark = pytest.mark.slow
SCRIPT = """
import argparse, sys
parser = argparse.ArgumentParser()
parser.add_argument("-p", "--password", dest="given")
parser.add_argument("--lr", type=float)
args = parser.parse_args()
PIN = "made-up-source"
def send(smtp):
    smtp.login("me", PIN)
early = "made-up" + "-file"
print("before", early, flush=True)
{}
    mail = open("secrets.yaml").read().split()[1]
    print("after", mail, PIN, args.given)
    raise OSError(f"refused {{mail}}, {{PIN}} and {{args.given}}")
"""
STARTS = {
    "step": "if True:",
    "recorder": "from lineage import Recorder\nwith Recorder('runs/a', {'a': early}):",
}


@pytest.mark.parametrize("kind", STARTS)
def test_no_stored_file_holds_a_secret(tmp_path, kind):
    (tmp_path / "job.py").write_text(SCRIPT.format(STARTS[kind]))
    (tmp_path / "secrets.yaml").write_text("mail: made-up-file\n")
    (tmp_path / "go.sh").write_text(f"'{sys.executable}' job.py \"$@\"\n")
    done = run_lineage(
        "run", "--name", "a", "--", "sh", "go.sh", "-p", "made-up-flag", "--lr=0.5", cwd=tmp_path
    )
    assert "after made-up-file made-up-source made-up-flag" in done.stdout

    stored = {each.name: each.read_bytes() for each in (tmp_path / "runs").rglob("*") if each.is_file()}
    with zipfile.ZipFile(next((tmp_path / "runs").rglob("*.zip"))) as archive:
        stored |= {name: archive.read(name) for name in archive.namelist()}
    assert [name for name, content in stored.items() if b"made-up-" in content] == []
    assert any(b"before ***\nafter *** *** ***" in each for each in stored.values())
    expected = {"lr": 0.5, "given": "***", "PIN": "***", "early": "***"} if kind == "step" else {"a": "***"}
    assert read_run(tmp_path / "runs/a").user.items() >= expected.items()
