"""Runs that read and write real files, recorded as `lineage run` would record them."""

import os
import time
from pathlib import Path

from lineage.provenance.digests import data_digest
from lineage.provenance.model_folders import checkpoint_digest, member_digests
from lineage.provenance.weights import checkpoint_weights
from lineage.run import Artifact, Checkpoint, Code, Dataset, Run, Source, Status, Training
from lineage.summary.run_file import RunFile
from tests.query.making import as_json
from tests.query.weights import hashes, saved


def put(path, text=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(path if text is None else text)


def entry(path, role=None):
    files = sum(each.is_file() for each in Path(path).rglob("*")) if os.path.isdir(path) else None
    return Artifact(os.path.abspath(path), role, digest=data_digest(path), time=time.time(), files=files)


def data(*paths):
    return Dataset(sources=tuple(Source(os.path.abspath(each), digest=data_digest(each)) for each in paths))


def checkpoint(path, letters=None, **fields):
    """A file with these tensors, or a folder that exists."""
    if letters:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        saved(Path(path), letters)
    weights = checkpoint_weights(path)
    members = member_digests(path)
    return Checkpoint(
        os.path.abspath(path), None, checkpoint_digest(path), weights=weights, members=members, **fields
    )


def step(name, reads=(), writes=(), *, listed=None, **fields):
    """`writes` are paths, or the text for each. `listed` are the outputs in the record, if they differ."""
    started = time.time()
    inputs = tuple(each if isinstance(each, Artifact) else entry(each) for each in reads)
    time.sleep(0.02)  # The times of files are coarser than the clock.
    texts = writes if isinstance(writes, dict) else {path: f"{path} by {name}" for path in writes}
    for path, text in texts.items():
        put(path, text)
    artifacts = tuple(each if isinstance(each, Artifact) else entry(each) for each in listed or texts)
    defaults = {"is_step": True, "unseen": (), "code": Code(("/usr/bin/python", f"{name}.py"), os.getcwd())}
    run = Run(
        id=os.urandom(4).hex(),
        status=Status.COMPLETED,
        started=started,
        updated=time.time(),
        **{**defaults, "inputs": inputs, "artifacts": artifacts, **fields},
    )
    RunFile(Path("runs", name)).write(run)
    time.sleep(0.02)
    return run


def train(name, start, *checkpoints, dataset=(), parent=None, **fields):
    training = Training(initial_weights=hashes(start), dataset=data(*dataset), parent=parent)
    return step(name, is_step=False, training=training.with_checkpoints(checkpoints), **fields)


def traced(path, code=0):
    """The writers, the ancestors and the sources. A link that is not certain ends in a question mark."""
    trace = as_json("trace", path, code=code)
    ancestors = [f"{each['run']}{'?' * (not each['certain'])}" for each in trace["ancestors"]]
    sources = sorted(os.path.relpath(each["path"]) for each in trace["sources"])
    return tuple(map(" ".join, ([each["run"] for each in trace["writers"]], ancestors, sources)))


def affected(path):
    return " ".join(each["run"] + "?" * (not each["certain"]) for each in as_json("impact", path)["runs"])
