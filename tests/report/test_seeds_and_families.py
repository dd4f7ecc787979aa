"""Seeds, named scores, curves, layers, attempts and the lineage graph, against the generator's manifest."""

import re
import statistics

import pytest

from lineage.provenance.snapshot import Snapshot, SnapshotArchive, SnapshotFile
from lineage.run import Status
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name, snapshot_name
from tests.query.making import by_case, write

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def research(lineage_runs):
    folder, manifest = lineage_runs(scenario="research", curves=True)
    return folder, by_case(manifest), manifest["runs"]


@pytest.fixture
def reader(open_report, research):
    return open_report(research[0])


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    """Three rates. The loss is the seed plus one at every step, and 1 hour passes between steps."""
    base = tmp_path_factory.mktemp("seeded")
    scores = {0.1: (0.90, 0.92, 0.94), 0.2: (0.89, 0.91, 0.99), 0.3: (0.5, 0.52, None)}
    for rate, accuracies in scores.items():
        for seed, accuracy in enumerate(accuracies):
            folder = write(
                base / f"lr{rate}_s{seed}",
                metrics=accuracy and {"accuracy": accuracy},
                training={"learning_rate": rate, "seed": seed, "epoch": 3},
                status=Status.COMPLETED if accuracy else Status.FAILED,
            )
            values = [{"loss": seed + 1.0, "spiky": step % 2 * 10.0} for step in range(9)]
            points = [encode_point(1.7e9 + 3600 * step, step, each) for step, each in enumerate(values)]
            (folder / curves_name(1.7e9, "a1", None)).write_bytes(b"".join(points))
    return base


def test_seeds_fold_into_rows_with_mean_deviation_and_their_failures(open_report, seeded):
    reader = open_report(seeded)
    assert reader.names()[0] == "lr0.2_s2"
    reader.press("Group seeds")
    assert reader.column("learning_rate") == ["0.2", "0.1", "0.3"]
    assert reader.column("accuracy") == ["0.93 ± 0.053", "0.92 ± 0.02", "0.51 ± 0.014 (2 of 3)"]
    assert reader.column("status")[2].split() == ["completed", "2", "failed", "1"]
    assert reader.texts("#doubts strong") == ["Too close to tell"]
    row = reader.download()[0]
    assert (row["count"], float(row["std.metrics.accuracy"])) == (
        "3",
        pytest.approx(statistics.stdev((0.89, 0.91, 0.99))),
    )
    reader.press("Lower is better")
    assert reader.texts("#doubts strong") == []
    reader.page.reload()
    reader.page.locator(".seed.failed").click()
    assert reader.texts("#detail-title") == ["lr0.3_s2"]


def test_a_seed_of_ones_own_names_the_members_and_is_never_averaged(open_report, tmp_path):
    for rate, seed in ((1, 11), (1, 15), (2, 11)):
        write(tmp_path / f"{rate}-{seed}", metrics={"accuracy": seed / rate}, user={"lr": rate, "seed": seed})
    reader = open_report(tmp_path, "#across=seeds&column=user.seed")
    assert (reader.texts("#table .seed"), reader.column("seed")) == (["11", "15", "11"], ["differs", "11"])
    assert [row["user.seed"] for row in reader.download()] == ["11, 15", "11"]
    reader.press("compare the first rows")
    assert "not means" in reader.page.inner_text("#differences")


def test_a_group_is_drawn_as_its_mean_with_a_band(open_report, seeded):
    reader = open_report(seeded, "#across=seeds&pick=lr0.1_s0")
    figure = reader.page.locator("#curves figure", has_text="loss")
    assert reader.heights(figure, ".curve") == pytest.approx([2] * 9, abs=0.01)
    assert reader.heights(figure, ".band") == pytest.approx([1] * 9 + [3] * 9, abs=0.01)


def test_a_curve_of_ones_own_can_be_smoothed_and_plotted_by_time(open_report, seeded):
    reader = open_report(seeded, "#pick=lr0.1_s0")
    figure = reader.page.locator("#curves figure", has_text="spiky")
    reader.page.get_by_label("Smoothing").fill("0.5")
    reader.press("Time")
    reader.page.reload()
    assert reader.heights(figure, ".curve")[:3] == pytest.approx([0, 10 / 1.5, 5 / 1.75], abs=0.02)
    assert reader.heights(figure, ".unsmoothed")[:3] == pytest.approx([0, 10, 0], abs=0.02)
    assert figure.locator(".across").all_text_contents()[-2:] == ["8", "hours since the start"]


def test_a_named_score_or_the_best_epoch_can_be_the_metric(open_report, research):
    folder, _, runs = research
    scored = [run for run in runs if "accuracy" in run["extremes"]]
    best = max(scored, key=lambda run: run["extremes"]["accuracy"]["max"])
    peak = best["extremes"]["accuracy"]
    reader = open_report(folder, metric="max.accuracy")
    assert reader.texts("#scores .tile:first-child .figure > :not(strong)")[:2] == [
        best["run"],
        f"at epoch {peak['max_epoch']} of {best['epoch']}",
    ]
    reader.judge_by("accuracy")
    assert reader.texts(".peak")[0].startswith(f"At epoch {peak['max_epoch']}, {best['run']} had ")
    reader.judge_by("test.accuracy")
    tested = [run for run in runs if "test" in run["metrics"]]
    assert reader.names()[0] == max(tested, key=lambda run: run["metrics"]["test"]["accuracy"])["run"]
    reader.press("Group seeds")
    repeats = [run for run in runs if run["case"] == "repeat"][:3]
    earlier = sum(run["scores"]["test"]["epoch"] < run["epoch"] for run in repeats)
    reader.search(repeats[0]["run"])
    assert reader.column("test.accuracy")[0].startswith(f"{earlier} at an earlier epoch")


def test_a_ranking_over_different_data_names_the_data(reader):
    (warning,) = reader.texts("#doubts .notice")
    assert re.search(r"different data: /data/cifar-10/test .*, /data/cifar-100/test .*\(1 run\)", warning)
    reader.judge_by("loss")
    assert reader.texts("#doubts .notice") == []
    reader.sort_by("accuracy")
    assert reader.texts("#doubts .notice") == [warning]


def test_a_run_shows_its_scores_with_their_data_and_its_attempts(reader, research):
    run = research[1]["resumed"]
    reader.open(run["run"])
    _, value, epoch, *rest = next(row for row in reader.rows(".scored") if row[0] == "test.accuracy")
    score = run["scores"]["test"]
    assert (float(value), int(epoch)) == (run["metrics"]["test"]["accuracy"], score["epoch"])
    assert {score["dataset"], score["checkpoint"].rpartition("/")[2]} <= set(rest)
    attempts = reader.rows(".attempts")
    assert [row[1] for row in attempts] == [each["status"] for each in run["attempts"]]
    assert all(each["host"] in row for each, row in zip(run["attempts"], attempts))


def test_layers_unfold_and_show_what_is_frozen_and_what_changed(reader, research):
    cases = research[1]
    layers = reader.open(cases["frozen-backbone"]["run"]).get_by_label("Layers")
    assert "frozen" in layers.locator(".layer", has_text="conv1").inner_text()
    assert "frozen" not in layers.locator(".layer", has_text="head").inner_text()
    layers.get_by_text("layer1").click()
    layers.locator(".inside .inside .tag").first.wait_for()
    assert layers.locator(".tag").first.inner_text() == "× 2"
    reader.page.keyboard.press("Escape")
    reader.pick(cases["baseline"]["run"], cases["changed-layer"]["run"])
    assert any(name.startswith("layers.") for name, _ in reader.differences())


def test_the_graph_leads_from_data_and_code_through_checkpoints_to_shipped_files(reader, research):
    cases = research[1]
    graph = reader.open(cases["shipped"]["run"]).locator(".lineage")
    stages = [
        ("data", "cifar-10/train"),
        ("training", "ResNet18"),
        ("checkpoints", ".ckpt"),
    ]
    places = [
        graph.locator(f"[data-kind={kind}]", has_text=text).bounding_box()["x"] for kind, text in stages
    ]
    assert places == sorted(set(places))
    assert graph.locator("[data-kind=shipped]", has_text="model.om").bounding_box()["x"] == places[-1]
    assert "train.py" in graph.locator("[data-kind=code]").inner_text()
    graph.locator(".edge").first.wait_for(state="attached")
    assert graph.locator(".edge").count() == graph.locator(".node").count() - 1
    graph.get_by_role("button", name=cases["distilled"]["run"]).click()
    assert graph.locator(
        ":is([data-kind=parent], [data-kind=input]) :is(h3, .title)"
    ).all_text_contents() == [*("teacher", cases["baseline"]["run"], "vocabulary", "labels.txt")]


def test_tags_filter_and_a_note_is_found_and_shown(reader, research):
    run = research[1]["tagged"]
    reader.page.locator("#labels").get_by_role("button", name=run["tags"][0]).click()
    reader.page.reload()
    assert (reader.names(), reader.texts("#table .tag")) == ([run["run"]], run["tags"])
    reader.page.click("#filters button")
    reader.search(run["note"])
    assert reader.names() == [run["run"]]
    assert run["note"] in reader.open(run["run"]).locator(".remarked").inner_text()


def test_a_live_run_shows_how_far_it_is(reader, research):
    run = research[1]["first-epoch"]
    text = reader.open(run["run"]).locator(".ending").inner_text()
    assert f"0 of {run['planned_epochs']} epochs, step {run['steps']}" in text
    assert reader.texts("#table .progress") == [f"0 of {run['planned_epochs']} epochs"]


def test_source_code_is_in_the_report_only_when_asked_for_and_stays_text(open_report, tmp_path):
    text = "rate = 0.25  # unusual_word\nprint('</script><b>')\n"
    snapshot = Snapshot(
        "/p", "/p", (), (SnapshotFile("train.py", "script", text.encode()),), {"big.py": "too large"}
    )
    (write(tmp_path / "kept") / snapshot_name("a1")).write_bytes(SnapshotArchive().holding(snapshot))
    write(tmp_path / "old")
    assert "unusual_word" not in open_report(tmp_path).page.content()
    reader = open_report(tmp_path, code=True)
    code = reader.open("kept").get_by_label("Source code")
    code.get_by_text("train.py").click()
    code.locator("code").first.wait_for()
    assert code.locator("pre").text_content() == text
    assert "big.py was left out: too large" in code.inner_text()
    reader.page.keyboard.press("Escape")
    assert "no snapshot" in reader.open("old").get_by_label("Source code").inner_text()


def test_nothing_is_wider_than_a_phone(reader, research):
    reader.page.set_viewport_size({"width": 360, "height": 740})
    score = reader.page.locator("#table td.number").first.bounding_box()
    assert score["x"] + score["width"] <= 360
    reader.pick("train_1", "train_2")
    reader.page.click("#column-choice summary")
    box = reader.page.locator("#column-choice .menu").bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= 360
    reader.page.keyboard.press("Escape")
    assert reader.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    detail = reader.open(research[1]["resumed"]["run"])
    assert detail.bounding_box()["x"] == 0
    assert detail.locator("#detail-body").evaluate("body => body.scrollWidth <= body.clientWidth")
