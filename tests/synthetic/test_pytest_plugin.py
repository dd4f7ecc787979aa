import configparser
import re
import subprocess
import sys

import pytest

from tests.support.programs import ROOT, environment


def test_each_call_gives_a_new_folder_with_its_manifest(lineage_runs):
    (first, manifest), (second, again) = lineage_runs(3), lineage_runs(3)
    assert first != second
    assert manifest == again
    assert [run["run"] for run in manifest["runs"]] == ["train_1", "train_2", "train_3"]
    assert (first / "train_3").is_dir()


def test_the_plugin_loads_nothing_heavy():
    script = """
import pytest, sys
known = set(sys.modules)
import lineage.synthetic.pytest_plugin
print(*set(sys.modules) - known)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment()).split()
    assert sorted(loaded) == [
        "lineage",
        "lineage.disk",
        "lineage.errors",
        "lineage.lazy",
        "lineage.synthetic",
        "lineage.synthetic.pytest_plugin",
    ]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.slow
def test_the_example_in_the_docs_passes_in_a_project_that_installed_us(tmp_path, listed):
    """`listed` is a project that also names the plugin, as it must where we are only on the path."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    installed = tmp_path / "mindlineage-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: mindlineage\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[pytest11]{setup['options.entry_points']['pytest11']}")
    if listed:
        (tmp_path / "conftest.py").write_text('pytest_plugins = ["lineage.synthetic.pytest_plugin"]')
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/fake-runs.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "test_dashboard.py").write_text(next(block for block in blocks if "def test_" in block))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-pno:hypothesispytest",
        "-pno:xdist",
        f"--basetemp={tmp_path / 'scratch'}",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout
