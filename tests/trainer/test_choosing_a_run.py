"""Which run a job goes on with. No MindSpore is loaded."""

from dataclasses import fields, replace

import pytest

from lineage.run import Checkpoint, Run, Status, Training
from lineage.staging import Job, ResultUploader
from lineage.summary.run_file import RunFile
from tests.support.trees import write_tree
from trainer.resuming import find_start
from trainer.settings import Settings

SETTINGS = replace(Settings(*[None for _ in fields(Settings)]), epoch_size=3, seed=1)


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
    find_start(SETTINGS, 1, job, uploader, "old")
    # From the end of an epoch, one that is gone, one from within an epoch, and the last of all.
    saved = [("a", 1, 10), ("gone", 2, 20), ("b", 3, 25), ("c", 3, 30)]
    write_tree(tmp_path / "old/ckpt_0", dict.fromkeys("abc", b"w"))
    checkpoints = tuple(Checkpoint(f"/ckpt_0/{file}", epoch=epoch, step=step) for file, epoch, step in saved)
    RunFile(tmp_path / "old").write(
        Run("abc", status, training=Training(checkpoints=checkpoints, steps_per_epoch=10))
    )
    found = find_start(replace(SETTINGS, **changes), 1, job, uploader, name)
    assert (found.name, found.epoch) == start
