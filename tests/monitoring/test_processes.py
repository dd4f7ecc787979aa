import contextlib
import subprocess
import sys

import psutil
import pytest

from lineage.monitoring.processes import JobProcesses, memory_limit
from tests.support.programs import environment

MB = 1 << 20
FORKING = """
import os, sys
shared = b"x" * (100 << 20)
for _ in range(3):
    if not os.fork():
        own = b"y" * (20 << 20)
        break
os.write(1, b".")
sys.stdin.read()
"""
WAITING = "import sys; print(end='.', flush=True); sys.stdin.read()"


@contextlib.contextmanager
def started(script, dots=1, **variables):
    command, pipe = [sys.executable, "-c", script], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(**variables)) as process:
        process.stdout.read(dots)
        yield process


def test_pages_that_forked_workers_share_count_once():
    with started(FORKING, dots=4) as process:
        job = JobProcesses(process.pid)
        job.survey()
        assert len(job.members) == 4
        assert 160 * MB < job.memory() < 200 * MB
        for worker in psutil.Process(process.pid).children():
            worker.kill()
            while worker.status() != psutil.STATUS_ZOMBIE:
                pass
        assert 100 * MB < job.memory() < 130 * MB
    assert job.memory() is None


def test_cpu_time_is_that_since_the_last_reading():
    script = f"import time\nwhile time.process_time() < 0.3: pass\n{WAITING}"
    with started(f"import sys; print(end='.', flush=True); sys.stdin.readline()\n{script}") as process:
        job = JobProcesses(process.pid)
        job.cpu_seconds()
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.read(1)
        assert 0.15 < job.cpu_seconds() < 0.4
        assert job.cpu_seconds() < 0.05


def test_other_ranks_of_the_job_count_and_those_of_another_job_do_not(tmp_path):
    job = {"MS_ROLE": "MS_WORKER", "MS_WORKER_NUM": 2, "MS_SCHED_HOST": tmp_path, "MS_SCHED_PORT": 8118}
    script = """
from lineage.monitoring.processes import JobProcesses
job = JobProcesses(None)
job.survey()
print(*(each.pid for each in job.members))
"""
    with (
        started(WAITING, **job, RANK_ID=1) as sibling,
        started(WAITING, **{**job, "MS_SCHED_PORT": 8119}, RANK_ID=1),
        started(script, dots=0, **job, RANK_ID=0) as first,
    ):
        assert set(map(int, first.stdout.readline().split())) == {first.pid, sibling.pid}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/memory.max": 8 * MB},
            8,
        ),
        ("0::/", {"memory.max": 4 * MB}, 4),
        ("5:cpu:/a\n4:memory:/docker/4f2a\n0::/", {"memory/memory.limit_in_bytes": 6 * MB}, 6),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, None),
        ("", {}, None),
    ],
)
def test_the_limit_is_the_tightest_control_groups_or_the_machines(groups, files, expected, tmp_path):
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == (expected * MB if expected else psutil.virtual_memory().total)
