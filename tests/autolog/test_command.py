"""`lineage run` stands aside. None of these commands imports MindSpore."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lineage import read_runs
from lineage.commands import main
from tests.support.programs import ROOT, environment, run_lineage

RUN = (sys.executable, ROOT / "cli.py", "run", "--")
COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print(flush=True)
while signal.sigwait({signal.SIGINT, signal.SIGUSR1}) == signal.SIGINT:
    print("SIGINT", flush=True)
sys.exit(7)
"""


def test_bytes_and_the_exit_status_pass_through(tmp_path):
    command = [*RUN, "sh", "-c", "cat; printf 'bar\\r' >&2; exit 5"]
    done = subprocess.run(command, input=b"\xff\0in", capture_output=True, cwd=tmp_path, env=environment())
    assert (done.returncode, done.stdout) == (5, b"\xff\0in")
    assert done.stderr.startswith(b"bar\r")
    (run,) = read_runs(tmp_path / "runs")
    assert (run.kind, run.status, run.failures[0].message) == ("step", "failed", "5")


def test_a_terminal_stays_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    code = "import sys; sys.exit(sum(each.isatty() for each in (sys.stdin, sys.stdout, sys.stderr)))"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    status = subprocess.call([*RUN, sys.executable, "-c", code], cwd=tmp_path, env=environment(), **streams)
    os.close(ours)
    os.close(theirs)
    assert status == 3


def test_death_by_a_signal_passes_through(tmp_path):
    assert run_lineage("run", "sh", "-c", "kill -TERM $$", cwd=tmp_path).returncode == -signal.SIGTERM


@pytest.fixture
def waiting(tmp_path):
    command = [*RUN, sys.executable, "-c", COUNTS_SIGNALS]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), text=True, **options) as process:
        process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_command_gets_a_signal_once(waiting, send):
    send(waiting.pid, signal.SIGINT)
    assert waiting.stdout.readline() == "SIGINT\n"
    waiting.send_signal(signal.SIGUSR1)
    assert (waiting.stdout.read(), waiting.wait()) == ("", 7)


def test_the_command_does_not_outlive_a_killed_lineage(waiting):
    waiting.kill()
    assert waiting.stdout.read() == ""


def test_other_python_processes_load_nothing_and_keep_their_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    code = "import sys, sitecustomize; print(sitecustomize.MINE, 'lineage' in sys.modules, sys.path)"
    command, path = (sys.executable, "-c", code), f"{tmp_path}{os.pathsep}{ROOT}"
    plain = subprocess.run(command, env=environment(PYTHONPATH=path), capture_output=True, text=True)
    assert plain.stdout.startswith("True False")
    assert run_lineage("run", *command, cwd=tmp_path, PYTHONPATH=path).stdout == plain.stdout


def test_a_python_without_the_package_is_named(tmp_path):
    (tmp_path / "mindspore.py").write_text("")
    code = "import sys; sys.modules['lineage'] = None; import mindspore; print('went on')"
    done = run_lineage("run", sys.executable, "-c", code, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "went on\n")
    assert f"{sys.executable} lacks mindlineage" in done.stderr


def test_a_missing_command_gives_the_status_that_a_shell_would(tmp_path):
    done = run_lineage("run", "no-such-program", cwd=tmp_path)
    assert done.returncode == 127
    assert "cannot run no-such-program" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metric", "accuracy"], "is not NAME=REGEX"),
        (["--metric", "accuracy=[0-9]+"], "needs ( )"),
        (["--metric", "accuracy=("], "no regular expression"),
        (["--metric", "a=(1)", "--metric", "a=(2)"], "given twice"),
        (["--name", "../up"], "a folder's name"),
        (["--dir", "s3://bucket/runs"], "local folder"),
        (["--dir", f"{__file__}/runs"], "not a folder that can be written to"),
    ],
)
def test_a_bad_option_is_refused_before_the_command_starts(options, cause, tmp_path):
    result = CliRunner().invoke(main, ["run", *options, "--", "touch", str(tmp_path / "started")])
    assert result.exit_code
    assert cause in result.output
    assert not os.listdir(tmp_path)


def test_a_log_file_that_stood_in_for_stdout_is_flushed_when_the_script_drops_it(tmp_path):
    code = (
        "import sys, _lineage_early; sys.stdout = open('log', 'w'); _lineage_early.tap_streams();"
        "print('kept'); sys.stdout = sys.__stdout__; print(open('log').read(), _lineage_early.printed[0])"
    )
    assert (
        run_lineage("run", sys.executable, "-c", code, cwd=tmp_path).stdout == "kept\n ('stdout', 'kept')\n"
    )


def test_a_job_that_empties_its_temporary_folder_keeps_its_exit_status(tmp_path):
    (tmp_path / "tmp").mkdir()
    done = run_lineage("run", "sh", "-c", 'rm -r "$TMPDIR"/*; exit 0', cwd=tmp_path, TMPDIR=tmp_path / "tmp")
    assert done.returncode == 0, done.stderr


def test_a_script_without_a_shebang_runs_as_in_a_shell(tmp_path):
    (tmp_path / "job").write_text('echo "$1"; exit 4')
    (tmp_path / "job").chmod(0o755)
    done = run_lineage("run", "./job", "a b", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (4, "a b\n")


def test_a_library_that_our_own_imports_load_does_not_disturb_them(tmp_path):
    source = "import sys; assert 'argparse' not in sys.modules; import lineage.recording.active"
    done = run_lineage("run", "--", sys.executable, "-c", source, cwd=tmp_path, LINEAGE_STRICT_HOOKS="")
    assert (done.returncode, "cannot" in done.stderr) == (0, False), done.stderr
