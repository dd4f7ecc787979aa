"""What a snapshot costs a training, in time and bytes: `python -m benchmarks.snapshot`."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.measuring import LINEAGE, ROOT, report

# The steps wait, as they do for a device. The snapshot's thread delays them while it holds the interpreter.
TRAINING = """
import importlib, json, sys, time
began, own = time.perf_counter(), time.thread_time()
from lineage import Recorder
for number in range(int(sys.argv[1])):
    importlib.import_module(f"parts.part_{number}")
open("settings.yaml").read()
with Recorder("run") as run:
    for epoch in range(10):
        for step in range(100):
            time.sleep(0.001)
            run.log_step(1.0)
        run.log_epoch()
print(json.dumps([time.thread_time() - own, time.perf_counter() - began]))
"""


def write_project(folder: Path, modules: int) -> int:
    """Real source, from the standard library, which is compiled and never run. Returns its bytes."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*/*.py"))
    sized = (
        path for path in paths if 2_000 < path.stat().st_size < 12_000 and "test" not in str(path.parent)
    )
    texts = [text for path in sized if "import *" not in (text := path.read_text(errors="replace"))]
    texts = [text for text in texts if "__future__" not in text]
    (folder / "parts").mkdir()
    for number in range(modules):
        body = "".join(f"    {line}\n" for line in texts[number % len(texts)].splitlines())
        (folder / f"parts/part_{number}.py").write_text(f"def unused_{number}():\n{body}")
    (folder / "train.py").write_text(TRAINING)
    (folder / "settings.yaml").write_text("a: 1")
    return sum(path.stat().st_size for path in folder.glob("parts/*.py"))


def printed(folder: Path, *arguments: object, snapshot: bool) -> str:
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "LINEAGE_SNAPSHOT": str(int(snapshot))}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling would drown what is measured.
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def added(folder: Path, rounds: int, *arguments: object) -> list[float]:
    """The median of what each printed figure grows by."""
    pairs = [
        [json.loads(printed(folder, *arguments, snapshot=on)) for on in (True, False)] for _ in range(rounds)
    ]
    columns = zip(*([one - other for one, other in zip(*pair)] for pair in pairs))
    return [statistics.median(column) for column in columns]


def zip_kilobytes(folder: Path) -> float:
    return max(path.stat().st_size for path in folder.rglob("lineage-code-*.zip")) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-training", action="store_true", help="leave out the run of `lineage train`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        large, typical, demo = (Path(name, each) for each in ("large", "typical", "demo"))
        for folder in (large, typical, demo):
            folder.mkdir()
        size = write_project(large, options.modules)
        printed(large, "train.py", options.modules, snapshot=False)  # It leaves the bytecode.
        own, waited = added(large, options.rounds, "train.py", options.modules)
        what = f"training thread, {options.modules} modules of {size / 1e6:.1f} MB"
        report(f"{what}, its own time", f"{own:.3f} s", "under 0.1 s", own < 0.1)
        report(f"{what}, with its waits for our thread", f"{waited:.3f} s", "under 0.1 s", waited < 0.1)

        size = write_project(typical, 30)
        printed(typical, "train.py", 30, snapshot=True)
        sizes = {f"30 modules of {size / 1000:.0f} kB": zip_kilobytes(typical)}
        if not options.no_training:
            printed(demo, *LINEAGE[1:], "train", "--train_url", "runs", snapshot=True)
            sizes["`lineage train` from a checkout"] = zip_kilobytes(demo)
        for what, kilobytes in sizes.items():
            report(f"a run's growth, {what}", f"{kilobytes:.0f} kB", "under 100 kB", kilobytes < 100)


if __name__ == "__main__":
    main()
