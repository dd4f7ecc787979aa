import threading
import time

import pytest

from lineage.monitoring.monitor import Monitor
from lineage.run import Run, Status
from lineage.summary.curves import read_curve_file
from tests.monitoring import npu_smi

pytestmark = pytest.mark.slow


@pytest.fixture
def monitor():
    monitor = Monitor(lambda: None, lambda: None)
    yield monitor
    monitor.stop()


def curves_once(monitor, folder, tag, started=None):
    path, curves, deadline = folder / "curves", {}, time.monotonic() + 60
    while tag not in curves and time.monotonic() < deadline:
        time.sleep(0.1)
        if records := monitor.take_records(Run(status=Status.RUNNING, started=started)):
            path.write_bytes(records)
            read_curve_file(str(path), curves)
    return curves


@pytest.mark.usefixtures("nvml")
def test_a_hanging_nvml_costs_only_its_own_curves(monitor, tmp_path, monkeypatch):
    monkeypatch.setenv("NVML_HANGS", "1")
    monkeypatch.setenv("PATH", npu_smi.install(tmp_path, npu_smi.printing("910B")))
    monitor.start()
    curves = curves_once(monitor, tmp_path, "system.npu4.use_percent")
    assert {
        tag: its.values[0] for tag, its in curves.items() if tag[7:10] in ("npu", "gpu")
    } == pytest.approx(
        {
            "system.npu4.use_percent": 87,
            "system.npu4.memory_gib": 20687 / 1024,
            "system.npu4.power_watts": 301.4,
        }
    )
    assert monitor.resources.peak_device_memory == 20687 << 20
    assert "system.memory_gib" in curves_once(monitor, tmp_path, "system.memory_gib")


@pytest.mark.usefixtures("nvml")
def test_a_hanging_npu_smi_costs_only_its_own_curves(monitor, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", npu_smi.install(tmp_path, "exec sleep 10"))
    monitor.start()
    curves = curves_once(monitor, tmp_path, "system.gpu1.use_percent")
    assert curves["system.gpu1.use_percent"].values == [43]
    assert not [tag for tag in curves if "gpu0" in tag or "npu" in tag]


def test_a_resumed_runs_points_go_on_from_its_first_start(monitor, tmp_path):
    monitor.start()
    curves = curves_once(monitor, tmp_path, "system.cpu_cores", started=time.time() - 5000)
    assert 5000 <= curves["system.cpu_cores"].steps[0] < 5060


def test_a_stopped_monitor_leaves_no_thread_and_can_start_again(monitor, tmp_path):
    before = set(threading.enumerate())
    monitor.start()
    (thread,) = set(threading.enumerate()) - before
    monitor.stop()
    thread.join(30)
    assert not thread.is_alive()
    monitor.start()
    assert "system.cpu_cores" in curves_once(monitor, tmp_path, "system.cpu_cores")


def test_a_variable_turns_it_off(monitor, monkeypatch):
    monkeypatch.setenv("LINEAGE_RESOURCES", "0")
    monitor.start()
    assert monitor.resources is None
