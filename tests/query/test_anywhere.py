"""The command line as a whole, also where Python lacks what Windows lacks."""

import json
import subprocess
import sys

import pytest

from lineage.commands import main
from tests.query.making import by_case, lineage
from tests.support.programs import environment

_WITHOUT_POSIX = """
import json, os, signal, sys

for name in ("fcntl", "pwd", "grp", "resource", "termios", "tty", "pty"):
    sys.modules[name] = None
for name in '''fork forkpty register_at_fork sched_getaffinity getuid geteuid getgid killpg setsid
        mkfifo pread pwrite chown fchmod statvfs O_NONBLOCK O_NOFOLLOW O_DIRECTORY O_CLOEXEC'''.split():
    delattr(os, name)
on_windows = "SIGABRT SIGFPE SIGILL SIGINT SIGSEGV SIGTERM SIG_DFL SIG_IGN".split()
for name in dir(signal):
    if name.startswith(("SIG", "pthread_", "alarm", "setitimer", "sigwait")) and name not in on_windows:
        delattr(signal, name)

from lineage.commands import main
from lineage.process import forks
from lineage.query.table import scanning

scanning.PART_SIZE, forks.usable_cores = 2, lambda: 2
for words in json.loads(sys.argv[1]):
    print("\\0", main(words, standalone_mode=False) or 0, flush=True)
"""


@pytest.mark.system
def test_all_that_reads_runs_works_without_posix_signals_fcntl_and_fork(family, tmp_path):
    folder, manifest = family
    root = by_case(manifest)["root"]
    (tmp_path / "file").write_text(f"{root['id']}:{root['epoch']}")
    run, other = (folder / each["run"] for each in manifest["runs"][:2])
    commands = [
        ["--help"],
        ["ls", folder, "--where", "loss > 0", "--sort", "loss", "--columns", "parent"],
        ["ls", folder, "--across-seeds", "--format", "latex"],
        ["ls", folder, "--earlier", "--format", "csv"],
        ["show", run],
        ["diff", run, other],
        ["trace", tmp_path / "file", folder],
        ["impact", tmp_path / "file", folder],
        ["verify", run],
        ["check", folder],
        ["importance", folder],
        ["export", "card", run],
        ["report", folder, "--output", tmp_path / "report.html"],
    ]
    commands = [list(map(str, words)) for words in commands]
    script = [sys.executable, "-c", _WITHOUT_POSIX, json.dumps(commands)]
    result = subprocess.run(
        script, capture_output=True, text=True, env={**environment(), "COLUMNS": ""}, check=False
    )
    assert result.returncode == 0, result.stderr
    assert b"<html" in (tmp_path / "report.html").read_bytes()
    expected = [lineage(*words, code=int(words[0] == "verify")) for words in commands[1:]]
    assert result.stdout.partition("\0 0\n")[2] == "".join(
        f"{each.stdout}\0 {each.exit_code}\n" for each in expected
    )


def test_the_help_groups_every_command_and_says_how_to_record():
    lines = lineage("--help").stdout.splitlines()
    listed = [line.split()[0] for line in lines[lines.index("Make runs:") :] if line.startswith("  ")]
    assert listed == main.list_commands(None)
    assert "Compare:" in lines
    assert [
        line.partition(":")[2].strip() for line in lines if "lineage run" in line or "TrainLineage" in line
    ] == [
        "lineage run -- python train.py",
        'lineage.TrainLineage("runs/first")',
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("im", "importance"), ("ls --across", "--across-seeds"), ("ls --format la", "latex")],
)
def test_the_shell_is_offered_completions(typed, offered):
    variables = {"COMP_WORDS": f"main {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert f"plain,{offered}" in lineage(_MAIN_COMPLETE="bash_complete", **variables).stdout.splitlines()
