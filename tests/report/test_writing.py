import math
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lineage import LineageError, write_report
from lineage.commands import main
from lineage.errors import MissingExtraError
from lineage.report import content, writing
from lineage.report.curves import thinned
from tests.support.platforms import relay  # noqa: F401
from tests.support.programs import environment


@pytest.fixture(scope="module")
def folder(lineage_runs):
    return lineage_runs(6, curves=True)[0]


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)])


def test_the_command_writes_one_small_file_and_says_so(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert report(folder).output == "Wrote report.html, with 6 runs.\n"
    assert os.listdir() == ["report.html"]
    assert os.path.getsize("report.html") < 300_000


def test_the_same_runs_give_the_same_bytes(folder, tmp_path):
    write_report(folder, tmp_path / "a.html")
    write_report(folder, tmp_path / "new" / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "new" / "b.html").read_bytes()


@pytest.mark.parametrize(
    ("module", "limit", "value"), [(writing, "MAX_RUNS", 5), (content, "MAX_CELLS", 200)]
)
def test_past_a_limit_it_asks_for_a_selection(folder, tmp_path, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(LineageError, match=f"6 runs .*more than the {value} .*--where"):
        write_report(folder, tmp_path / "r.html")
    assert write_report(folder, tmp_path / "r.html", where="run = 'train_2'") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metric", "Acuracy"], "did you mean metrics.Accuracy?"),
        (["--metric", "optimizer"], "has a number for optimizer"),
        (["--where", "epoch < 0"], "loosen --where"),
        (["--output", "s3://bucket/report.html"], "write the report to a local file"),
        (["--output", "report.html/inside.html"], "cannot be written"),
        (["--output", "pipe"], "is not a plain file"),
    ],
)
def test_a_mistake_gets_one_line_and_spares_the_last_report(
    folder, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (tmp_path / "report.html").write_text("the last one")
    result = report(folder, *arguments)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert message in result.output
    assert (tmp_path / "report.html").read_text() == "the last one"


def test_without_the_extra_nothing_is_written(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(MissingExtraError, match="'report' extra"):
        write_report(folder, tmp_path / "r.html")
    assert os.listdir(tmp_path) == []


@pytest.mark.system
def test_runs_in_a_bucket_give_the_report_of_their_local_copy(folder, tmp_path, s3):
    s3.put_folder("runs", folder)
    pages = []
    for source in (folder, s3.url("runs")):
        write_report(source, tmp_path / "r.html")
        pages.append(
            (tmp_path / "r.html")
            .read_text("utf-8")
            .partition('<script id="data"')[2]
            .partition('<script type="importmap"')[0]
        )
    assert '"curves":[[["loss"' in pages[1]
    assert pages[0] == pages[1]


@pytest.mark.system
def test_a_report_on_a_bucket_fetches_only_what_the_mirror_lacks(folder, s3, relay, open_report):  # noqa: F811
    url = s3.put_folder("runs", folder)
    assert CliRunner().invoke(main, ["ls", url]).exit_code == 0

    def requests_of_a_report(**options):
        relay.requests.clear()
        reader = open_report(url, "#open=train_1", **options)
        assert reader.page.locator("dialog figure", has_text="loss").locator(".curve").count() == 1
        listings = [each for each in relay.requests if "?" in each]
        return len(listings), [each.rpartition("_")[2] for each in relay.requests if each not in listings]

    assert requests_of_a_report() == (2, ["MS"] * 6)
    assert requests_of_a_report(metric="loss") == (2, [])


@pytest.mark.system
def test_batches_packed_in_workers_make_the_same_file(folder, tmp_path):
    script = """if True:
        import sys
        from lineage import write_report
        from lineage.process import forks
        from lineage.report import content

        content._RUNS_IN_BATCH = 2
        for cores in (2, 1):  # Forks come first, while numpy has started no threads.
            forks.usable_cores = lambda: cores
            write_report(sys.argv[1], f"{cores}.html")
    """
    subprocess.run([sys.executable, "-c", script, folder], cwd=tmp_path, env=environment(), check=True)
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()


def test_a_thinned_curve_keeps_its_ends_and_its_spikes():
    values = [{1234: 99.0, 2500: math.nan, 4321: -99.0}.get(step, step % 7) for step in range(5000)]
    kept = thinned(values, 20)
    assert len(kept) <= 20
    assert kept == sorted(kept)
    assert {0, 1234, 2500, 4321, 4999} <= set(kept)
