import errno
import subprocess
import sys

import pytest

from lineage.process import locks
from tests.support.programs import environment

HOLDER = """
import sys
if sys.argv[2] == "without":
    sys.modules["fcntl"] = None
from lineage.process.locks import locked

with locked(sys.argv[1]):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("fcntl", ["with", "without"])
def test_a_lock_is_waited_for_until_its_holder_dies(tmp_path, monkeypatch, fcntl):
    if fcntl == "without":
        monkeypatch.setattr(locks, "fcntl", None)
    command = [sys.executable, "-c", HOLDER, tmp_path / "lock", fcntl]
    with subprocess.Popen(
        command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        with locks.locked(tmp_path / "lock", on_wait=holder.kill) as lock:
            assert lock.waited
    with locks.locked(tmp_path / "lock") as lock:
        assert not lock.waited


def test_a_file_system_without_locks_does_not_stop_the_work(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks.fcntl, "flock", refuse)
    with locks.locked(tmp_path / "lock") as lock:
        assert not lock.waited
