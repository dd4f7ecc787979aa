"""A real job that leaks memory and is killed, in the report and in MindInsight."""

import re
import signal
import sys

import pytest

from lineage import read_run
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name
from tests.query.making import write
from tests.support import mindinsight
from tests.support.browser import new_tab
from tests.support.programs import run_lineage

pytestmark = pytest.mark.system

# It leaks 20 MB at each step, in ever slower steps. The kill comes once half of that is on disk, as a
# loaded machine may save late.
LEAK = """
import contextlib, os, signal, sys, time
from lineage import LineageError, Recorder, read_curves, read_run

def is_saved():
    with contextlib.suppress(LineageError):
        run = read_run(sys.argv[1])
        curves = read_curves(run)
        has_pace = not run.training or len(curves.get("system.step_seconds", ())) > 1
        return has_pace and curves.get("system.memory_gib", [(0, 0)])[-1][1] > 0.3

held = []
with Recorder(sys.argv[1]) if sys.argv[2] == "training" else contextlib.nullcontext() as run:
    for step in range(1, 600):
        held.append(b"x" * (20 << 20) * (step <= 20))
        time.sleep(0.1 + step / 200)
        if run:
            run.log_step(1 / step, rows=32)
        if step > 20 and is_saved():
            os.kill(os.getpid(), signal.SIGKILL)
"""


def leak(folder, kind):
    (folder / "leak.py").write_text(LEAK)
    command = ("run", "--name", "job", "--", sys.executable, "leak.py", "runs/job", kind)
    done = run_lineage(*command, cwd=folder, LINEAGE_RESOURCES=1)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return folder / "runs"


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return leak(tmp_path_factory.mktemp("leak"), "training")


@pytest.mark.parametrize("kind", ["training", "step"])
def test_the_report_shows_the_leak_and_the_last_memory_beside_its_limit(open_report, request, tmp_path, kind):
    folder = request.getfixturevalue(kind) if kind == "training" else leak(tmp_path, kind)
    run, reader = read_run(folder / "job"), open_report(folder)
    assert (run.kind, run.status, run.resources.last_memory > 300 << 20) == (kind, "killed", True)
    said = re.search(r"last seen at ([\d.]+) MiB of ([\d.]+) GiB", reader.page.inner_text("#only .notice"))
    expected = run.resources.last_memory / 2**20, run.resources.memory_limit / 2**30
    assert tuple(map(float, said.groups())) == pytest.approx(expected, rel=0.001)
    memory = reader.heights(reader.page.locator("#only .resources figure", has_text="memory"), ".curve")
    assert memory[0] + 0.1 < memory[-1] < 0.6
    resources = [
        "memory (GiB)",
        "CPU (cores)",
        *(["step time (s)", "rows per second"] * (kind == "training")),
    ]
    captions = reader.page.locator("#only figcaption").evaluate_all("all => all.map(c => c.firstChild.data)")
    assert captions == ["loss"] * (kind == "training") + resources


def test_mindinsight_plots_them_under_their_own_names_and_takes_none_for_a_metric(training, chromium):
    with mindinsight.serve(training) as server, new_tab(chromium) as tab:
        assert server.curve("./job", "system.memory_gib")[-1][1] > 0.3
        assert server.rows()["./job"]["model_lineage"]["metric"] == {}
        tab.page.goto(f"{server.url}/#/train-manage/scalar?train_id=.%2Fjob")
        tab.page.wait_for_selector(".tag-name")
        names = [
            each.strip().removesuffix("/scalar") for each in tab.page.locator(".tag-name").all_text_contents()
        ]
    resources = {f"system.{name}" for name in ("memory_gib", "cpu_cores", "step_seconds", "rows_per_second")}
    assert set(names) == {"loss", *resources}


def test_the_cards_of_a_job_share_a_plot(open_report, tmp_path):
    values = [{f"system.npu{card}.use_percent": 10 * card + step for card in range(8)} for step in range(3)]
    points = [encode_point(1.7e9 + 60 * step, 60 * step, each) for step, each in enumerate(values)]
    (write(tmp_path / "a") / curves_name(1.7e9, "a1", None)).write_bytes(b"".join(points))
    reader = open_report(tmp_path)
    assert (reader.texts("#only figcaption"), len(reader.texts("#only .curve"))) == (["NPU use (%)"], 8)
