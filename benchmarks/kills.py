"""Kills a recording process at random moments, and checks what is left: `python -m benchmarks.kills`."""

from __future__ import annotations

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import ROOT, report
from lineage import read_run
from tests.support import mindinsight

ALWAYS_SAVED = 100
SNAPSHOT_SECONDS = 1.0
SCHEDULING_SECONDS = 0.1

# It prints each epoch after recording it. A large record makes a kill likely to fall inside a write.
RECORDING = """
import sys, time
from lineage import Recorder
with Recorder(sys.argv[1], {f"setting_{index}": index for index in range(300)}) as run:
    run.log_step(1.0)
    for epoch in range(1, 10**9):
        run.log_step(1 / epoch)
        run.log_epoch()
        print(epoch, time.monotonic(), file=sys.stderr if epoch > 1 else sys.stdout, flush=True)
        time.sleep(float(sys.argv[2]))
"""


def kill_one(folder: Path, chance: random.Random) -> tuple[int, int]:
    """The epoch that must be on record, and the last one that can be."""
    pause, life = chance.choice([0, 0.0005, 0.01]), chance.uniform(0, chance.choice([0.2, 2.5]))
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-c", RECORDING, str(folder), str(pause)]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=log) as process:
            process.stdout.readline()
            time.sleep(life)
            killed_at = time.monotonic()
            process.kill()
        log.seek(0)
        ends = [(1, 0.0), *(map(float, line.split()) for line in log if line.endswith("\n"))]
    ends = [(int(epoch), when) for epoch, when in ends]
    overdue = killed_at - SNAPSHOT_SECONDS - SCHEDULING_SECONDS
    return max(epoch for epoch, when in ends if epoch <= ALWAYS_SAVED or when < overdue), ends[-1][0] + 1


def faults(base: Path, kills: int, seed: int) -> list[str]:
    chance = random.Random(seed)
    bounds = {f"kill_{index}": kill_one(base / f"kill_{index}", chance) for index in range(kills)}
    shown = mindinsight.by_run(mindinsight.filter_summary_lineage(base))
    found = []
    for name, (least, most) in bounds.items():
        run = read_run(base / name)
        theirs = shown.get(f"./{name}", {}).get("model_lineage", {}).get("epoch")
        if run.warnings or run.status != "killed" or not least <= run.training.epoch == theirs <= most:
            found.append(
                f"{name}: {run.status}, epoch {run.training.epoch} of {least}..{most}, MindInsight {theirs}"
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        found = faults(Path(base), arguments.kills, arguments.seed)
    for fault in found:
        print(fault)
    whole = f"{arguments.kills - len(found)} of {arguments.kills} whole in both readers"
    report("runs after SIGKILL", whole, "all", not found)
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
