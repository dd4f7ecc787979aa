import stat
import subprocess
import sys

from tests.support.programs import environment

SCRIPT = """
import os, sys
os.umask(int(sys.argv[1], 8))
from lineage.run import Run
from lineage.summary.run_file import RunFile, writable_folder
os.umask(0o077)  # As MindSpore does.
RunFile(writable_folder(f"{sys.argv[1]}/runs/a")).write(Run(id="a1"))
"""


def test_records_follow_the_umask_that_the_process_began_with(tmp_path):
    for umask, modes in {"022": {0o755, 0o644}, "007": {0o770, 0o660}, "077": {0o700, 0o600}}.items():
        subprocess.run([sys.executable, "-c", SCRIPT, umask], cwd=tmp_path, env=environment(), check=True)
        paths = [tmp_path / umask, *(tmp_path / umask).rglob("*")]
        assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == modes
