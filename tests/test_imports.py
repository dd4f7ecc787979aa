import ast
import graphlib
import py_compile
import shutil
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


def test_no_modules_import_each_other_even_inside_functions():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("lineage/**/*.py")
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imports[name] |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
            elif isinstance(node, ast.Import):
                imports[name] |= {each.name for each in node.names}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # It raises at a cycle, and names it.
    assert order.index("lineage.run") < order.index("lineage.recorder")


def test_a_copy_without_source_text_has_the_public_names(tmp_path):
    shutil.copytree(ROOT / "lineage", tmp_path / "lineage", ignore=shutil.ignore_patterns("__pycache__"))
    py_compile.compile(str(tmp_path / "lineage/__init__.py"), str(tmp_path / "lineage/__init__.pyc"))
    (tmp_path / "lineage/__init__.py").unlink()
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import lineage"
    done = python(f"{start}; print(lineage.__file__, lineage.Status.FAILED)")
    assert done.stdout.endswith(".pyc failed\n"), done.stderr
