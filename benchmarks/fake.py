"""`lineage fake` beside MLflow's client, and beside merely creating the same folders and bytes.

Ours is timed as a whole process. The peers are timed in their loops alone, without start-up.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.measuring import LINEAGE, Cost, measure, peer, report
from lineage.values import flatten

RUNS = 10_000
ROUNDS = 3
MLFLOW_RUNS = 200
MANY_RUNS = 100_000
_SETTINGS = (
    "network",
    "optimizer",
    "loss_function",
    "learning_rate",
    "epoch",
    "batch_size",
    "device_num",
    "train_dataset_path",
    "train_dataset_size",
    "model_path",
    "model_size",
)

_MLFLOW = """
import json, sys, time
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

client = MlflowClient(f"sqlite:///{sys.argv[1]}/mlflow.db")
experiment = client.create_experiment("fake", artifact_location=sys.argv[1])
runs = json.load(sys.stdin)
start = time.perf_counter()
for params, metrics in runs:
    run_id = client.create_run(experiment).info.run_id
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, 0, 0) for name, value in metrics.items()],
        params=[Param(name, str(value)) for name, value in params.items()],
    )
    client.set_terminated(run_id)
print(len(runs) / (time.perf_counter() - start))
"""


def fake(folder: Path, runs: int, *options: object) -> Cost:
    return measure([*LINEAGE, "fake", folder, "--runs", runs, "--seed", 1, *options])


def bare_rate(model: Path, folder: Path) -> float:
    files = [
        (f"{folder}/{path.parent.name}", f"{folder}/{path.parent.name}/{path.name}", path.read_bytes())
        for path in model.glob("*/*")
    ]
    folder.mkdir()
    start = time.perf_counter()
    for run, path, content in files:
        os.mkdir(run)
        with open(path, "wb") as file:
            file.write(content)
    return len(files) / (time.perf_counter() - start)


def mlflow_rate(model: Path, folder: Path) -> float:
    (manifest,) = model.glob("manifest-*.json")
    runs = [
        (
            {name: run[name] for name in _SETTINGS} | flatten(run["user"]),
            {"loss": run["loss"], **run["metrics"]},
        )
        for run in json.loads(manifest.read_bytes())["runs"][:MLFLOW_RUNS]
    ]
    folder.mkdir()
    done = subprocess.run(
        [peer("python"), "-c", _MLFLOW, str(folder)],
        input=json.dumps(runs),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=folder,
        env={**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "ERROR"},
    )
    return float(done.stdout.split()[-1])


def memory_disk() -> str | None:
    """If there is one with room: it is far quicker to empty, and is not the process's memory."""
    return "/dev/shm" if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2 << 30 else None


def memory() -> None:
    with tempfile.TemporaryDirectory(dir=memory_disk()) as name:
        megabytes = fake(Path(name), MANY_RUNS).megabytes
    report(
        f"memory for {MANY_RUNS:,} fake runs",
        f"{megabytes:.0f} MB in the largest process",
        "under 200 MB",
        megabytes < 200,
    )


def rates(scratch: Path) -> None:
    """Nothing is deleted between timings: a file system can be slow to create files after that."""
    rounds = [
        (
            RUNS / fake(scratch / f"ours-{index}", RUNS).seconds,
            bare_rate(scratch / "ours-0", scratch / f"bare-{index}"),
        )
        for index in range(ROUNDS)
    ]
    ours, bare = map(median, zip(*rounds))
    alone = RUNS / fake(scratch / "alone", RUNS, "--workers", 1).seconds
    report(
        "fake beside creating the same folders and bytes",
        f"{ours:,.0f} and {bare:,.0f} runs a second, {ours / bare:.2f} of the rate "
        f"({alone / bare:.2f} with one worker)",
        "at least 0.25",
        ours >= bare / 4,
    )
    mlflow = mlflow_rate(scratch / "ours-0", scratch / "mlflow")
    report(
        "fake beside MLflow's client on SQLite",
        f"{ours:,.0f} and {mlflow:,.0f} runs a second, {ours / mlflow:.0f} times",
        "at least 100 times",
        ours >= 100 * mlflow,
    )


if __name__ == "__main__":
    memory()  # First, while this process is small: a child's peak memory starts at its parent's.
    with tempfile.TemporaryDirectory() as folder:
        rates(Path(folder))
