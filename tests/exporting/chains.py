"""A project on disk whose stored runs lead from a raw file, through a training, to a converted model."""

import hashlib
from dataclasses import replace
from types import SimpleNamespace

from lineage.run import (
    Artifact,
    Checkpoint,
    Code,
    Dataset,
    Environment,
    Evaluation,
    Run,
    Source,
    Status,
    Training,
)
from lineage.summary.run_file import RunFile
from tests.exporting.storing import START

SECRET = "made-up-1"


def chain_in(folder):
    """Every private value holds `lovelace`, as does the project's path."""
    project, digests = folder / "lovelace", {}

    def file(name, content=None):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"bytes of {content or name}")
        digests[name] = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        return Artifact(str(path), size=path.stat().st_size, digest=digests[name])

    def record(number, name, *words, **fields):
        code = Code((f"{name}.py", *words), str(project), f"{name}.py", remote="https://lovelace/a.git")
        started = START + 100 * number
        run = Run(f"id{number}", Status.COMPLETED, started, started + 50, "lovelace-1", code=code, unseen=())
        RunFile(project / "runs" / name).write(replace(run, **fields))

    def source(name, content=None):
        read = file(name, content)
        return Dataset(10, (Source(read.path, digest=read.digest),))

    record(0, "split", is_step=True, inputs=(file("raw.csv"),), artifacts=(file("train.npy"),))
    best, last = (
        Checkpoint(each.path, each.size, each.digest, epoch, epoch, (f"w{epoch}",))
        for epoch, each in enumerate((file("out/best.ckpt"), file("out/last.ckpt")), 1)
    )
    training = Training(network="Net", epoch=2, steps=2, dataset=source("copy.npy", "train.npy"))
    record(
        1,
        "train",
        *("--lr", "0.1", "--data", str(project), "--mail", SECRET),
        training=training.with_checkpoints((best, last)),
        evaluations=tuple(
            Evaluation({"accuracy": accuracy}, source("test.npy"), None, c.epoch, c.step, c.weights, c.path)
            for accuracy, c in ((0.75, best), (0.5, last))
        ),
        user={"lr": 0.1, "data": str(project), "author": "lovelace", "auth_code": SECRET},
        environment=Environment(mindspore="2.7.0", packages={"mindspore": "2.7.0", "Py_YAML": "6.0+a"}),
    )
    record(2, "convert", is_step=True, inputs=(file("out/best.ckpt"),), artifacts=(file("net.om"),))
    record(3, "other", status=Status.FAILED, training=Training(dataset=source("test.npy")))
    return SimpleNamespace(project=project, runs=project / "runs", digests=digests)
