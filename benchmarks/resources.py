"""What watching a job's resources costs: CPU beside the same job unwatched, and bytes for a week.

python -m benchmarks.resources [SECONDS]

The job holds 1 GB, has four forked workers, and sleeps, so all its CPU time is ours. Its `npu-smi` is
the tests' stand-in. The week is simulated: the real sampling and encoding, fed with a clock of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ROOT, report
from lineage.monitoring.cards import Card
from lineage.monitoring.sampling import Samples
from lineage.summary.curves import encode_point
from tests.monitoring import npu_smi

WEEK = 7 * 86400
JOB = """
import os, resource, sys, time
from lineage import Recorder

def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

seconds, held = float(sys.argv[2]), b"x" * (1 << 30)
ended, alive = os.pipe()
for _ in range(4):
    if not os.fork():
        os.close(alive)
        os.read(ended, 1)
        os._exit(0)
program = os.path.join(sys.argv[1], "npu-smi")
text = open(program).read().replace("JOB_PID", str(os.getpid()))
open(program, "w").write(text)
with Recorder(os.path.join(sys.argv[1], "run"), snapshot=False) as run:
    run.log_step(1.0, rows=32)
    before = cpu()
    for _ in range(int(seconds)):
        time.sleep(1)
        run.log_step(1.0, rows=32)
    print((cpu() - before) / seconds)
"""


def start_job(folder: Path, seconds: float, *, watched: bool) -> subprocess.Popen[bytes]:
    folder.mkdir()
    path = npu_smi.install(folder, f"cat <<'END'\n{npu_smi.table('910B', 'JOB_PID')}\nEND")
    variables = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT), "LINEAGE_RESOURCES": str(int(watched))}
    command = [sys.executable, "-c", JOB, str(folder), str(seconds)]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE)


def bytes_for_a_week(cards: int) -> int:
    """The memory swings between 8 and 16 GB with every epoch of an hour."""
    samples, readings = Samples(None), [Card(f"npu{each}", 90, 60 << 30, 300.5) for each in range(cards)]
    for now in [*range(1, 3600), *range(3600, WEEK, 5)]:
        samples.count(now, now * 10, now * 320)
        samples.add_host(now, (8 << 30) + (now % 3600 << 33) // 3600, 1)
        if now < 3600 or not now % 20:
            samples.add_cards(now, readings)
    return sum(len(encode_point(1.8e9 + at, int(at), values)) for at, values in samples.points)


def main(seconds: float = 300) -> None:
    with tempfile.TemporaryDirectory() as folder:
        jobs = [start_job(Path(folder, str(each)), seconds, watched=each) for each in (True, False)]
        watched, bare = (100 * float(job.communicate()[0]) for job in jobs)
    figures = f"{watched:.2f}% of one core, and {bare:.2f}% with LINEAGE_RESOURCES=0"
    report(f"a job's first {seconds:.0f} s", figures, "under 0.5% more", watched - bare < 0.5)
    for cards in (0, 1, 8, 16):
        size = bytes_for_a_week(cards)
        report(f"a week on {cards} cards", f"{size / 1e3:.0f} kB", "under 1 MB", size < 1e6)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
