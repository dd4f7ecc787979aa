"""Folders of runs with real files, written without training anything."""

import hashlib
import os
import time
from pathlib import Path

from lineage.process.liveness import this_process
from lineage.provenance.digests import data_digest
from lineage.run import Checkpoint, Evaluation, Run, Status, Training
from lineage.summary.run_file import RunFile, new_run_id

PAST = time.time() - 1000


def saved(path, content, epoch=None):
    """Writes a checkpoint: a file of bytes, or a folder from a dict."""
    path, members = Path(path).absolute(), {}
    for name, part in (content if isinstance(content, dict) else {"": content}).items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(part)
        os.utime(path / name, (PAST, PAST))
        members[name] = f"sha256:{hashlib.sha256(part).hexdigest()}"
    size = None if isinstance(content, dict) else len(content)
    return Checkpoint(str(path), size, data_digest(path), epoch, epoch, members={} if size else members)


def series(folder, count=3, salt=None):
    return [saved(f"{folder}/net-{n}.ckpt", f"{salt or folder} {n}".encode(), n) for n in range(1, count + 1)]


def recorded(folder, checkpoints=(), metrics=(), *, parent=None, live=False, **fields):
    """`metrics` has a dict for each epoch."""
    run = Run(
        **{
            "id": new_run_id(),
            "status": Status.RUNNING if live else Status.COMPLETED,
            "process": this_process() if live else None,
            "started": time.time(),
            "updated": time.time(),
            "training": Training(parent=parent).with_checkpoints(tuple(checkpoints)),
            "evaluations": tuple(Evaluation(each, epoch=n, step=n) for n, each in enumerate(metrics, 1)),
            "unseen": (),
            **fields,
        }
    )
    RunFile(Path(folder)).write(run)
    return run


def files_in(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).absolute().rglob("*") if path.is_file()}


def killed_at(number, work):
    """Does the work in a child, which dies before that change to the disk. Returns whether it did."""
    pid = os.fork()
    if pid:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 9)
        return status == 9
    calls = iter(range(10**6))

    def mortal(call):
        return lambda *args, **options: os._exit(9) if next(calls) == number else call(*args, **options)

    try:
        for name in ("unlink", "replace", "mkdir", "rmdir"):
            setattr(os, name, mortal(getattr(os, name)))
        work()
        os._exit(0)
    finally:
        os._exit(1)
