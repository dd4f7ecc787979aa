"""Runs that were stored before the scanner knew of a secret do not leak it through a report."""

import pytest

from lineage import write_report
from lineage.provenance.snapshot import Snapshot, SnapshotArchive, SnapshotFile
from lineage.run import Artifact, Attempt, Checkpoint, Code, Failure, Status
from lineage.summary.names import snapshot_name
from tests.query.making import write

SECRET = "Tr0ub4dor-and-3-horses"
PEOPLE = {
    name: number for number, name in enumerate(["Ada Quill", *(f"Person {each}" for each in range(40))])
}


@pytest.fixture
def folder(tmp_path):
    failures = (Failure("OSError", f"login with {SECRET} failed"),)
    run = write(
        tmp_path / "runs" / "old",
        metrics={"accuracy": 0.5},
        user={"password": SECRET, "label_map": PEOPLE, "rate": 0.125},
        code=Code(command=("train.py", "--note", SECRET)),
        failures=failures,
        attempts=(Attempt(Status.FAILED, failures=failures),),
        training={"parent": Checkpoint(f"/mnt/{SECRET}/base.ckpt")},
        inputs=(Artifact("/cache/labels.txt", url=f"https://me:{SECRET}@example.org/labels.txt"),),
    )
    files = (SnapshotFile("train.py", "script", f"unusual_call('{SECRET}')\n".encode()),)
    (run / snapshot_name("a1")).write_bytes(SnapshotArchive().holding(Snapshot("/p", "/p", (), files, {})))
    write(tmp_path / "runs" / "new", metrics={"accuracy": 0.75}, user={"rate": 0.25})
    return tmp_path / "runs"


def test_secrets_and_data_are_nowhere_in_the_file(folder, tmp_path):
    write_report(folder, tmp_path / "report.html", code=True)
    text = (tmp_path / "report.html").read_text()
    assert (SECRET in text, "Ada Quill" in text, "unusual_call" in text) == (False, False, True)


@pytest.mark.system
def test_the_rest_of_such_a_run_is_shown(folder, open_report):
    reader = open_report(folder, "#column=user.rate&column=user.password&column=user.label_map")
    assert (reader.column("rate"), reader.column("password")) == (["0.25", "0.125"], ["–", "***"])
    assert reader.column("label_map")[1].startswith("<table of 41 items")
