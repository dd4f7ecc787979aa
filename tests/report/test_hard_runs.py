"""The page on runs that are awkward, damaged, crashed, related, alone or foreign."""

import shutil

import pytest

from lineage.run import Run, Training
from lineage.summary.run_file import RunFile
from lineage.synthetic import generate
from tests.support.programs import ROOT

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def awkward(lineage_runs):
    folder, manifest = lineage_runs(scenario="awkward", curves=True)
    return folder, {run["case"]: run for run in manifest["runs"]}


def test_awkward_runs_can_be_filtered_brushed_sorted_and_compared(open_report, awkward):
    folder, cases = awkward
    reader = open_report(folder)
    reader.search("残差")
    assert reader.names() == [cases["chinese"]["run"]]
    reader.search("")
    reader.brush("metrics.Accuracy", "NaN", "NaN")
    assert reader.names() == [cases["nan-loss"]["run"]]
    reader.page.click("#filters button")
    for first in ("-Infinity", "Infinity"):
        reader.sort_by("loss")
        losses = [row["loss"] for row in reader.download()]
        assert (losses[0], sorted(losses[-3:])) == (first, ["", "", "NaN"])
    reader.pick(cases["huge-integers"]["run"], cases["markup"]["run"])
    assert reader.differences()["user.past_int64", "changed"] == [str(2**64 + 1), "–"]


def test_recorded_text_stays_text_wherever_it_shows(open_report, awkward):
    folder, cases = awkward
    reader = open_report(folder)
    for chooser in ("#column-choice", "#axis-choice"):
        reader.show("user.note", chooser)
    reader.judge_by("<i>score</i>")
    reader.pick(cases["markup"]["run"], cases["odd-text"]["run"])
    note = cases["markup"]["user"]["note"]
    assert reader.differences()["user.note", "changed"][0] == note
    assert note in reader.open(cases["markup"]["run"]).locator("dd").all_text_contents()
    assert reader.page.locator("img, u, b:text('Net'), i:text('score')").count() == 0
    assert reader.page.title() == f"{folder.name} · lineage report"


def test_a_folder_name_and_a_condition_stay_text(open_report, tmp_path):
    name = "<i>$title & <!--"
    generate(tmp_path / name, 3, seed=0)
    reader = open_report(tmp_path / name, where="run <> '</script>'")
    assert (reader.texts("h1"), reader.texts("#subtitle code")) == ([name], ["run <> '</script>'"])


def test_the_csv_holds_whole_values_and_no_formula(open_report, awkward):
    folder, cases = awkward
    reader = open_report(folder)
    reader.page.click("#column-choice summary")
    reader.page.get_by_role("button", name="All", exact=True).click()
    rows = {row["run"]: row for row in reader.download()}
    formulas, odd, huge = (rows[cases[case]["run"]] for case in ("formulas", "odd-text", "huge-integers"))
    assert (formulas["network"], formulas["user.minus"], formulas["user.=key"]) == (
        "'=1+1",
        "'-1+1",
        "'\t=1+1",
    )
    assert odd["user.long"] == "word " * 400
    assert odd["user.note"].startswith('two\nlines, "quoted", \\ and ')
    assert (huge["user.negative"], huge["user.past_double"]) == (str(-(10**30)), str(2**53 + 1))


def test_every_awkward_run_opens_and_nothing_is_wider_than_the_window(open_report, awkward):
    folder, cases = awkward
    reader = open_report(folder)
    for run in cases.values():
        detail = reader.open(run["run"])
        assert detail.locator("#detail-body").evaluate("body => body.scrollWidth <= body.clientWidth"), run[
            "case"
        ]
        reader.page.keyboard.press("Escape")
    assert reader.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_branching_pipeline_is_drawn_from_its_sources_to_its_end(open_report, awkward):
    folder, cases = awkward
    graph = open_report(folder).open(cases["branching-pipeline"]["run"]).get_by_label("Training pipeline")
    day, night, concat, zipped, batch = (
        graph.locator(".stage", has_text=text).bounding_box()
        for text in ("photos/day", "photos/night", "Concat", "Zip", "Batch")
    )
    assert day["y"] < concat["y"] < night["y"] + night["height"]
    assert day["x"] < concat["x"] < zipped["x"] < batch["x"]


def test_damaged_and_synthetic_runs_are_marked(open_report, lineage_runs):
    folder, manifest = lineage_runs(scenario="damaged")
    damaged = {
        run["run"]: run["damage"]
        for run in manifest["runs"]
        if run["damage"] and not run["damage"]["readable"]
    }
    reader = open_report(folder)
    assert "synthetic" in reader.texts("#table tbody tr:first-child .badge")
    reader.page.locator("#overview").get_by_role("button", name="damaged").click()
    assert sorted(reader.names()) == sorted(damaged)
    name = reader.names()[0]
    assert damaged[name]["file"] in reader.open(name).locator(".damage").text_content()


def test_a_failed_run_gives_its_reason(open_report, lineage_runs):
    folder, manifest = lineage_runs(scenario="crashes")
    failed = next(run for run in manifest["runs"] if run["status"] == "failed")
    assert failed["failure"] in open_report(folder).open(failed["run"]).locator(".failure").text_content()


def test_a_family_is_a_tree_that_reaches_beyond_the_selection(open_report, lineage_runs):
    folder, _ = lineage_runs(scenario="family")
    detail = open_report(folder, where="run <> 'train_2'").open("train_8")
    line = detail.locator(".family li:has(.link:text-is('train_8')) > .member > :first-child")
    assert line.all_text_contents() == ["train_1", "train_2 (not selected)", "train_4", "train_8"]
    detail.get_by_role("button", name="train_6").first.click()
    assert all(
        "perhaps from" in text for text in detail.locator("[aria-current] > .member").all_text_contents()
    )
    assert detail.locator("[aria-current]").count() == 2


def test_a_single_run_is_shown_in_full_with_no_ranking(open_report, lineage_runs):
    reader = open_report(lineage_runs(1, curves=True)[0] / "train_1")
    assert reader.texts("#verdict")[0].startswith("Too few runs to tell: 1 run")
    assert reader.texts("#overview .link") == ["train_1"]
    assert reader.page.locator("#only .curve").is_visible()
    assert reader.page.locator("#only .source").is_visible()


def test_runs_without_any_metric_still_get_a_table_and_axes(open_report, tmp_path):
    for name, rate in (("a", 5e-324), ("b", 1.7e308), ("c", 0.1)):
        RunFile(tmp_path / name).write(Run(name, training=Training(learning_rate=rate)))
    reader = open_report(tmp_path)
    assert reader.names() == ["a", "b", "c"]
    assert reader.texts(".axis-name") == ["learning_rate log"]


def test_past_2000_runs_the_lines_are_a_sample_and_a_brush_still_finds_every_run(open_report, tmp_path):
    for number in range(2100):
        training = Training(loss=float(number), batch_size=64 if number % 3 else 16)
        RunFile(tmp_path / f"r{number}").write(Run(f"{number}", training=training))
    reader = open_report(tmp_path)
    assert reader.texts("#sample") == ["Showing 2,000 of 2,100 lines, evenly by rank."]
    reader.brush("batch_size", "16", "16")
    assert reader.texts("#sample, #count") == ["", "700 of 2,100 runs"]


def test_files_of_the_summary_collector_are_shown(open_report, tmp_path):
    reader = open_report(shutil.copytree(ROOT / "fixtures" / "summary-collector", tmp_path / "runs"))
    assert sorted(reader.names()) == ["mindspore-2.10.0", "mindspore-2.7.0"]
    assert reader.texts("#table .badge") == ["unknown", "unknown"]
    assert reader.open("mindspore-2.7.0").locator(".source").first.is_visible()
