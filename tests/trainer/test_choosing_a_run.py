"""Which run a job goes on with. No MindSpore is loaded."""

from dataclasses import fields, replace

import pytest

from lineage.run import Checkpoint, Run, Status, Training
from lineage.staging import Job, ResultUploader
from lineage.summary.run_file import RunFile
from tests.support.moxing import MoxingBucket
from tests.support.trees import write_tree
from trainer.job import _write_report_or_warn
from trainer.resuming import find_start
from trainer.settings import Settings

SETTINGS = replace(Settings(*[None for _ in fields(Settings)]), epoch_size=3, seed=1)


def leave_run(job, name, status):
    find_start(replace(SETTINGS, resume=False), 1, job, ResultUploader(job.output, None), name)
    # From the end of an epoch, one that is gone, one from within an epoch, and the last of all.
    saved = [("a", 1, 10), ("gone", 2, 20), ("b", 3, 25), ("c", 3, 30)]
    write_tree(job.output / name / "ckpt_0", dict.fromkeys("abc", b"w"))
    checkpoints = tuple(Checkpoint(f"/ckpt_0/{file}", epoch=epoch, step=step) for file, epoch, step in saved)
    training = Training(checkpoints=checkpoints, steps_per_epoch=10)
    RunFile(job.output / name).write(Run(name.encode().hex(), status, training=training))


@pytest.mark.parametrize(
    ("status", "name", "changes", "start"),
    [
        (Status.KILLED, "new", {}, ("old", 1)),
        (Status.KILLED, "new", {"keep_checkpoint_max": 9}, ("old", 1)),
        (Status.KILLED, "new", {"seed": 2}, ("new", 0)),
        (Status.KILLED, "new", {"resume": False}, ("new", 0)),
        (Status.INTERRUPTED, "new", {}, ("new", 0)),
        (Status.INTERRUPTED, "new", {"resume": True}, ("old", 1)),
        (Status.INTERRUPTED, "old", {}, ("old", 1)),
        (Status.RUNNING, "new", {"resume": True}, ("new", 0)),
        (Status.COMPLETED, "old", {"resume": True}, ("old", 0)),
    ],
)
def test_only_an_unfinished_run_with_the_same_flags_is_resumed(tmp_path, status, name, changes, start):
    job, uploader = Job({}, {}, tmp_path, None), ResultUploader(tmp_path, None)
    leave_run(job, "old", status)
    found = find_start(replace(SETTINGS, **changes), 1, job, uploader, name)
    assert (found.name, found.epoch) == start


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_run_that_was_deleted_from_the_bucket_is_neither_resumed_nor_reported(
    tmp_path, monkeypatch, is_deleted
):
    bucket = MoxingBucket(monkeypatch)
    job = Job({}, {}, tmp_path / "out", bucket.url("out"))
    job.output.mkdir()
    uploader = ResultUploader(job.output, job.output_url)
    leave_run(job, "first-job", Status.KILLED)
    uploader.upload()
    for key in bucket.keys() if is_deleted else ():
        bucket.delete(key)

    found = find_start(SETTINGS, 1, job, uploader, "second-job")
    assert found.name == ("second-job" if is_deleted else "first-job")
    assert find_start(replace(SETTINGS, resume=True), 1, job, uploader, "second-job").name == "first-job"
    leave_run(job, "second-job", Status.COMPLETED)
    _write_report_or_warn(job, "second-job")
    report = (job.output / "report.html").read_text()
    assert ("first-job" in report, "second-job" in report) == (not is_deleted, True)
