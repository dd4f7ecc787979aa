import ast
import subprocess
import sys

import pytest

from tests.support.programs import ROOT, environment


def python(source):
    return subprocess.run([sys.executable, "-c", source], env=environment(), capture_output=True, text=True)


@pytest.mark.parametrize("minor", [7, 8])
def test_an_old_python_is_told_which_version_it_needs(minor):
    ast.parse((ROOT / "lineage/__init__.py").read_text(), feature_version=(3, minor))
    done = python(f"import sys; sys.version_info = (3, {minor}, 0); import lineage.staging")
    assert "ImportError: mindlineage needs Python 3.9 or later" in done.stderr
