import signal
import subprocess
import sys
import textwrap

import pytest

from lineage import read_run
from tests.support.programs import environment

pytestmark = pytest.mark.slow


def run_script(folder, inside, before=""):
    script = "\n".join(
        [
            "import os, signal, sys, time\nfrom lineage import Recorder\nfrom signal import SIGTERM",
            textwrap.dedent(before),
            "with Recorder('.') as run:\n    run.log_epoch(0.5)",
            textwrap.indent(textwrap.dedent(inside), "    "),
        ]
    )
    options = {"capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment(), **options)
    return done.returncode, done.stdout.strip(), read_run(folder).status


TERM = "os.kill(os.getpid(), SIGTERM)\n"
CHAINED = "old = signal.signal(SIGTERM, lambda *a: (print('mine'), callable(old) and old(*a)))\n"


@pytest.mark.parametrize(
    ("before", "inside", "expected"),
    [
        ("", TERM, (-signal.SIGTERM, "", "interrupted")),
        ("", "os.kill(os.getpid(), signal.SIGKILL)", (-signal.SIGKILL, "", "killed")),
        ("signal.signal(SIGTERM, lambda *_: sys.exit(7))", TERM, (7, "", "interrupted")),
        ("signal.signal(SIGTERM, signal.SIG_IGN)", TERM, (0, "", "completed")),
        (
            "",
            f"signal.signal(SIGTERM, lambda *_: os._exit(7))\nrun.log_epoch()\n{TERM}",
            (7, "", "interrupted"),
        ),
        ("", f"{CHAINED}run.log_epoch()\n{TERM}1 / 0", (1, "mine", "failed")),
    ],
    ids=["default", "kill", "handler exits", "ignored", "handler set later", "handler chains and survives"],
)
def test_a_signal_does_to_the_process_what_it_would_have_done(tmp_path, before, inside, expected):
    assert run_script(tmp_path, inside, before) == expected


@pytest.mark.parametrize("leave", ["os.kill(os.getpid(), SIGTERM)", "sys.exit(3)"])
def test_a_forked_worker_that_ends_does_not_end_the_run(tmp_path, leave):
    inside = f"""
        if not os.fork():
            {leave}
        os.wait()
        from lineage import read_run
        print(read_run(".").status)
    """
    assert run_script(tmp_path, inside) == (0, "running", "completed")


def test_a_worker_that_is_terminated_as_it_starts_dies_alone(tmp_path):
    inside = """
        for _ in range(5):
            if not (child := os.fork()):
                time.sleep(5)
                os._exit(0)
            os.kill(child, SIGTERM)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end=" ", flush=True)
        time.sleep(0.1)
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """
    assert run_script(tmp_path, inside) == (0, "-15 " * 5 + "set()", "completed")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says whose signal it was")
def test_sigterm_to_a_child_that_a_library_forked_in_c_does_not_end_the_job(tmp_path):
    inside = """
        import ctypes
        library = ctypes.PyDLL(None)
        if not (child := library.fork()):
            library.pause()
            library._exit(0)
        while not os.waitpid(child, os.WNOHANG)[0]:
            os.kill(child, SIGTERM)
            time.sleep(0.05)
        time.sleep(0.1)
    """
    assert run_script(tmp_path, inside) == (0, "", "completed")


STUCK_IN_C = """
    import ctypes, threading
    lock, library = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    library.pthread_mutex_lock(lock)
    def watch():
        # The kernel shows the call that the main thread is blocked in, and its first argument is the lock.
        while hex(ctypes.addressof(lock)) not in open(f"/proc/self/task/{os.getpid()}/syscall").read():
            time.sleep(0.01)
        os.kill(os.getpid(), SIGTERM)
        from lineage import read_run
        while read_run(".").status == "running":
            time.sleep(0.01)
        if own_handler:
            library.pthread_mutex_unlock(lock)
    threading.Thread(target=watch, daemon=True).start()
    library.pthread_mutex_lock(lock)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a lock of Linux's")
@pytest.mark.parametrize(
    ("before", "code"),
    [
        ("own_handler = False", -signal.SIGTERM),
        ("own_handler = 1; signal.signal(SIGTERM, lambda *_: sys.exit(7))", 7),
    ],
    ids=["default", "the user's handler"],
)
def test_the_status_is_saved_while_a_step_is_still_running_in_c(tmp_path, before, code):
    assert run_script(tmp_path, STUCK_IN_C, before) == (code, "", "interrupted")


def test_an_event_loop_still_gets_its_signals(tmp_path):
    before = """
        import asyncio
        loop = asyncio.new_event_loop()
        loop.add_signal_handler(signal.SIGUSR1, loop.stop)
    """
    inside = "loop.call_soon(os.kill, os.getpid(), signal.SIGUSR1)\nloop.run_forever()\nprint('woken')"
    assert run_script(tmp_path, inside, before) == (0, "woken", "completed")
