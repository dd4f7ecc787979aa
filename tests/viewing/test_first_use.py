"""Making MindInsight's environment, with the real venv and pip, from tiny wheels that have its names."""

import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage import LineageError
from lineage.viewing.installation import mindinsight_python

_RELEASES = {
    "mindinsight": ["2.3.1"],
    "marshmallow": ["3.0", "4.0"],
    "numpy": ["1.0"],
    "pandas": ["1.0"],
    "standard_imghdr": ["1.0"],
}


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    """The only place where pip looks. It starts empty, as on a machine without network."""
    (tmp_path / "wheels").mkdir()
    monkeypatch.delenv("LINEAGE_MINDINSIGHT", raising=False)
    monkeypatch.setenv("LINEAGE_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "wheels").as_uri())
    return tmp_path / "wheels"


def publish(wheels):
    for name, versions in _RELEASES.items():
        for version in versions:
            with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
                info = f"{name}-{version}.dist-info"
                wheel.writestr(f"{name}.py", f"print('{name} {version}')")
                wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}")
                wheel.writestr(
                    f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
                )
                wheel.writestr(f"{info}/RECORD", "")


def installed(python):
    return subprocess.check_output([python, "-c", "import mindinsight, marshmallow"], text=True).splitlines()


def installs(lines):
    return sum(line.startswith("Installing") for line in lines)


@pytest.mark.system
def test_a_failed_install_gets_one_line_and_heals_once_for_two_users(wheels):
    with pytest.raises(LineageError, match=r"^cannot install MindInsight: .*mindinsight==.*--mindinsight.*$"):
        mindinsight_python()
    publish(wheels)
    lines = []
    with ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(lambda _: mindinsight_python(progress=lines.append), range(2)))
    assert installs(lines) == 1
    assert installed(python) == ["mindinsight 2.3.1", "marshmallow 3.0"]


@pytest.mark.system
def test_an_install_is_reused_until_a_file_of_it_is_lost(wheels, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "the-users-own"))
    publish(wheels)
    lines = []
    python = mindinsight_python(progress=lines.append)
    assert mindinsight_python(progress=lines.append) == python
    assert installs(lines) == 1
    next(python.parents[1].rglob("marshmallow.py")).unlink()
    assert installed(mindinsight_python(progress=lines.append)) == ["mindinsight 2.3.1", "marshmallow 3.0"]
    assert installs(lines) == 2


def test_a_cache_that_cannot_be_written_is_named_with_the_cure(tmp_path):
    (tmp_path / "my cache").write_text("a file")
    with pytest.raises(LineageError, match=r"my cache.*set LINEAGE_CACHE_DIR"):
        mindinsight_python()


@pytest.mark.parametrize("given", ["env", "env/bin", "env/bin/python", "env/bin/mindinsight"])
def test_an_existing_environment_is_found_by_any_of_its_parts(tmp_path, given):
    (tmp_path / "env/bin").mkdir(parents=True)
    for name in ("python", "mindinsight"):
        (tmp_path / "env/bin" / name).touch(0o755)
    assert mindinsight_python(tmp_path / given) == tmp_path / "env/bin/python"
