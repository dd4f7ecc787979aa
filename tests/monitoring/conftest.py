import subprocess
from pathlib import Path

import pytest

from lineage.monitoring import nvidia
from tests.support.programs import require_program


@pytest.fixture(autouse=True)
def _resources_are_recorded(monkeypatch):
    monkeypatch.delenv("LINEAGE_RESOURCES", raising=False)


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    library = tmp_path / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("nvml.c")
    subprocess.run([require_program("cc", "gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    monkeypatch.setattr(nvidia, "LIBRARY", str(library))
