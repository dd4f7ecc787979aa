"""What a reader relies on: sharing a view, searching, telling values apart, and the keyboard."""

import math
import shutil

import pytest

from lineage import Recorder, read_curves
from lineage.run import Checkpoint, Evaluation, Failure, Run, Status, Training
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name
from lineage.summary.records import frame
from lineage.summary.run_file import RunFile
from lineage.summary.schema import CurveEvent
from tests.query.making import COLLECTOR, file_of, write

pytestmark = pytest.mark.system

COSTS = ["val_losses", "rmsle", "L1", "ce", "bpc"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("runs")

    def add(name, accuracy, cost, rate, batch_size, *, scored_at=10, loss=0.5, **fields):
        metrics = {"accuracy": accuracy, "zeta": cost, **dict.fromkeys(COSTS, cost)}
        training = {"learning_rate": rate, "batch_size": batch_size, "epoch": 10, "steps": 100, "loss": loss}
        return write(
            base / name, training=training, evaluations=(Evaluation(metrics, epoch=scored_at),), **fields
        )

    failure = Failure("RuntimeError", "device memory exhausted")
    add("top", 0.99996, 3.0, 0.001, 32, scored_at=7, status=Status.FAILED, failures=(failure,))
    second = add("second", 0.99991, 1.0, 0.01, 64, host="node-gamma")
    (second / curves_name(1.7e9, "a1", None)).write_bytes(encode_point(1.7e9, 1, {"learning_rate": 0.01}))
    add("made-up & fake#1", 0.9999, 2.0, 0.1, 128, synthetic=True)
    add("lost", 0.99985, 4.0, 0.0012345678, 64, status=Status.RUNNING)
    torn = file_of(add("torn", 0.99981, 5.0, 0.05, 16, user={"last": 1}))
    torn.write_bytes(torn.read_bytes()[:-3])
    diverged = add("diverged", 0.9998, 6.0, 1.0, 16, loss=math.nan)
    points = [encode_point(1.7e9 + step, step, {"loss": step / 10}) for step in (10, 20, 30)]
    (diverged / curves_name(1.7e9, "a1", None)).write_bytes(b"".join(points))
    return base


@pytest.fixture
def reader(open_report, folder):
    return open_report(folder)


def view_of(reader):
    return reader.page.evaluate(
        """() => ({
            text: document.body.innerText,
            open: document.querySelector("dialog").open,
            dark: document.documentElement.className,
            fields: [...document.querySelectorAll("select, input")]
                .filter(field => field.checkVisibility())
                .map(field => [field.value, field.checked]),
            pressed: [...document.querySelectorAll("[aria-pressed=true], [aria-sort]")]
                .map(each => each.innerText),
            brushes: [...document.querySelectorAll(".brushed .brush")].map(brush => brush.style.inset),
        })"""
    )


def test_a_view_survives_a_reload_and_back_and_forward_retrace_each_step(reader):
    page = reader.page
    steps = [
        lambda: reader.judge_by("zeta"),
        lambda: reader.press("Lower is better"),
        lambda: reader.brush("batch_size", "32", "128"),
        lambda: page.get_by_label("Search runs").press_sequentially("e d"),
        lambda: reader.sort_by("learning_rate"),
        lambda: page.get_by_label("Compare made-up & fake#1").check(),
        lambda: page.get_by_label("Compare second").check(),
        lambda: reader.show("host"),
        lambda: reader.show("learning_rate", "#axis-choice", shown=False),
        lambda: page.locator("#settings").get_by_role("button", name="batch_size").click(),
        lambda: page.locator("#labels").get_by_role("button", name="completed").click(),
        lambda: page.check("#incidental"),
        lambda: reader.press("Dark"),
        lambda: page.locator("#table").get_by_role("button", name="second").click(),
    ]
    views = [(page.url, view_of(reader))]
    for step in steps:
        step()
        views.append((page.evaluate("location.href"), view_of(reader)))
        assert views[-1][1] != views[-2][1]
    page.reload()
    assert (page.url, view_of(reader)) == views[-1]
    for move, expected in [
        *((page.go_back, each) for each in views[-2::-1]),
        *((page.go_forward, each) for each in views[1:]),
    ]:
        move()
        assert (page.url, view_of(reader)) == expected


def test_an_address_keeps_the_page_of_the_table_and_passes_over_what_the_report_lacks(
    open_report, lineage_runs
):
    reader = open_report(lineage_runs(60, curves=True)[0])
    reader.press("Next")
    names = reader.names()
    reader.page.reload()
    assert (reader.names(), reader.texts("#position")) == (names, ["16–30 of 60"])
    stale = (
        "#metric=gone&sort=-x&pick=nobody&pick=train_3&open=%FF&brush=a*b&brush=&page=1e9&smooth=7&column=y"
    )
    reader = open_report(lineage_runs(60, curves=True)[0], stale)
    assert reader.texts("#position, #picked .chip") == ["46–60 of 60", "train_3 ×"]


def test_lower_is_better_where_the_name_says_so_and_else_the_page_asks(reader):
    for name in COSTS:
        reader.judge_by(name)
        assert reader.texts("#scores .tile:first-child :is(h2, .link)") == [f"Best {name} (lowest)", "second"]
        assert (reader.names()[0], reader.texts("#doubts strong")) == ("second", [])
    reader.judge_by("zeta")
    assert reader.texts("#doubts strong") == ["Direction not known"]
    assert "best" not in reader.page.inner_text("main").lower()
    reader.press("Lower is better")
    assert reader.texts("#scores .tile:first-child :is(h2, .link)") == ["Best zeta (lowest)", "second"]
    assert (reader.names()[0], reader.texts("#doubts strong")) == ("second", [])


def test_a_best_score_of_a_failed_run_or_an_earlier_epoch_is_marked(reader):
    assert reader.texts("#scores .tile:first-child .figure > *") == [
        "0.99996",
        "top",
        "at epoch 7 of 10",
        "failed",
    ]
    assert reader.column("accuracy")[0].startswith("at epoch 7 of 10")


def test_a_search_follows_the_columns(reader):
    reader.search("gamma")
    assert reader.names() == []
    reader.show("host")
    assert reader.names() == ["second"]
    reader.show("host", shown=False)
    assert reader.names() == []


def test_a_search_finds_numbers_and_the_words_of_a_failure(reader):
    found = {
        "0.001": ["top", "lost"],
        "0.0010": ["top"],
        "1e-2": ["second"],
        "64": ["second", "lost"],
        "0.001235": ["lost"],  # As a table rounds it.
        "0.99991": ["second"],
        "0.0012": ["lost"],
        "nan": ["diverged"],
        "fail": ["top"],
        "6": ["diverged"],  # Scores that are not in the table count too.
        "Memory exhausted": ["top"],
        "runtimeerror 32": ["top"],
    }
    for words, names in found.items():
        reader.search(words)
        assert reader.names() == names, words


def test_close_scores_look_different_in_the_table_and_on_the_axes(reader):
    assert reader.column("accuracy")[1:] == ["0.99991", "0.9999", "0.99985", "0.99981", "0.9998"]
    assert reader.column("accuracy")[0].endswith("0.99996")
    for ticks in ('[data-column="metrics.accuracy"] .tick', "#scatter .up"):
        labels = reader.texts(ticks)
        assert len(set(labels)) == len(labels) > 2
        assert "0.99996" in labels
    assert reader.page.locator(".tick").evaluate_all("all => all.every(t => t.scrollWidth <= t.clientWidth)")


def test_a_curve_that_ends_in_nan_is_marked(reader):
    detail = reader.open("diverged")
    assert detail.locator(".break text").all_text_contents() == ["NaN"]
    line, cross = (detail.locator(each).bounding_box() for each in (".curve", ".break text"))
    assert cross["x"] > line["x"] + line["width"]


def test_a_scalar_of_ones_own_is_marked_at_the_step_where_it_turned_infinite(open_report, tmp_path):
    with Recorder(tmp_path / "a", snapshot=False, raise_exception=True) as run:
        for norm in (1.0, 2.0, 4.0, math.inf, math.inf):
            run.log_step(0.5)
            run.log_scalars({"norm": norm, "hopeless": math.nan})
    page = open_report(tmp_path / "a").page
    figure = page.locator("figure", has_text="norm")
    assert figure.locator(".curve").get_attribute("d").count("L") == 2
    word, tick = figure.locator(".break text"), figure.locator("text:not(.up)", has_text="4")
    assert (word.text_content(), word.get_attribute("x")) == ("Infinity", tick.get_attribute("x"))
    assert page.locator("figure", has_text="hopeless").locator(".break text").all_text_contents() == ["NaN"]
    assert read_curves(tmp_path / "a")["norm"] == [(1, 1), (2, 2), (3, 4)]


def test_a_collectors_diverged_curve_is_drawn_up_to_where_it_diverged(open_report, tmp_path):
    run = shutil.copytree(COLLECTOR / "mindspore-2.7.0", tmp_path / "runs" / "a")
    events = [
        CurveEvent(wall_time=step, step=step, summary={"value": [{"tag": b"own", "scalar_value": value}]})
        for step, value in enumerate((1.0, 2.0, math.inf, math.nan), 1)
    ]
    name = sorted(run.glob("*_lineage"))[0].name.replace("_lineage", "2_MS")
    (run / name).write_bytes(b"".join(frame(each.SerializeToString()) for each in events))
    figure = open_report(run).page.locator("figure", has_text="own")
    assert figure.locator(".curve").get_attribute("d").count("L") == 1
    assert figure.locator(".break text").all_text_contents() == ["NaN"]


def test_a_brush_stays_when_the_metric_changes(reader):
    reader.brush("metrics.accuracy", "0.9999", "0.99996")
    reader.judge_by("rmsle")
    assert reader.names() == ["second", "made-up & fake#1", "top"]
    assert reader.page.locator('[data-column="metrics.accuracy"] .brushed').count() == 1
    reader.show("metrics.accuracy", "#axis-choice", shown=False)
    assert reader.texts("#count") == ["6 runs"]


def test_the_csv_says_which_runs_are_damaged_or_synthetic(reader):
    rows = reader.download()
    assert [row["run"] for row in rows if row["damaged"] == "true"] == ["torn"]
    assert [row["run"] for row in rows if row["synthetic"] == "true"] == ["made-up & fake#1"]


def test_a_status_is_explained(reader):
    reader.page.get_by_text("What these mean").click()
    assert reader.page.locator("#meanings dd", has_text="no sign of life").is_visible()
    assert "Last sign of life: 2023-11-14" in reader.open("lost").locator(".ending").inner_text()


def test_the_focus_goes_into_a_panel_stays_there_and_comes_back(reader):
    page, keyboard = reader.page, reader.page.keyboard

    def is_inside(selector):
        return page.evaluate("selector => Boolean(document.activeElement.closest(selector))", selector)

    page.locator("#table").get_by_role("button", name="diverged").press("Enter")
    for key in ["Shift+Tab"] * 2 + ["Tab"] * 12:
        keyboard.press(key)
        assert is_inside("dialog")
    page.emulate_media(color_scheme="dark")  # The table is drawn anew behind the panel.
    page.wait_for_selector("html.dark")
    keyboard.press("Escape")
    assert (reader.focused(), is_inside("#table")) == ("diverged", True)

    page.press("#column-choice summary", "Enter")
    assert reader.focused() == "Find columns"
    keyboard.press("Escape")
    assert reader.focused() == "Columns"
    keyboard.press("Enter")
    page.locator("#column-choice [type=checkbox]:enabled").last.press("Tab")
    assert (reader.focused(), page.is_visible(".menu")) == ("Download CSV", False)

    page.get_by_role("button", name="compare the first rows").press("Enter")
    assert reader.focused() == "Comparison"
    page.locator("#picked .chip").first.press("Enter")
    assert is_inside("#picked")
    page.press("#unpick", "Enter")
    assert is_inside("#runs, #constants")


def test_long_names_that_share_their_start_can_be_told_apart(open_report, tmp_path):
    start, end = (
        "2026-01-05_imagenet_resnet50_cosine_warmup_ablation_of_label_smoothing",
        "_bs256_amp_o2_seed0",
    )
    for number, word in enumerate(("alpha", "beta")):
        write(tmp_path / f"{start}_{word}{end * 3}", metrics={"accuracy": number})
    reader = open_report(tmp_path)
    reader.press("compare the first rows")
    is_in_sight = """node => {
        const text = [node, ...node.querySelectorAll("*")].flatMap(each => [...each.childNodes])
            .find(each => /alpha|beta/.test(each.data));
        const range = new Range(), from = text.data.search(/alpha|beta/);
        range.setStart(text, from + 3), range.setEnd(text, from + 4);
        node.scrollIntoView({block: "center"});
        const {x, y, width, height} = range.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    for width in (1280, 390):
        reader.page.set_viewport_size({"width": width, "height": 720})
        reader.page.evaluate("new Promise(done => requestAnimationFrame(done))")
        names = reader.page.locator("main .link, #picked .chip")
        assert names.evaluate_all(f"all => all.map({is_in_sight})") == [True] * 7


def test_all_children_of_a_run_can_be_reached(open_report, tmp_path):
    saved = Checkpoint("/out/base.ckpt", 10, "sha256:1")
    RunFile(tmp_path / "base").write(Run("b", started=1, training=Training(checkpoints=(saved,))))
    children = [f"child_{number}" for number in range(1, 31)]
    for name in children:
        RunFile(tmp_path / name).write(Run("c", started=2, training=Training(parent=saved)))
    detail = open_report(tmp_path).open("base")
    for part, names in ((".family", ".link"), (".lineage", "[data-kind=child] button")):
        detail.locator(part).get_by_role("button", name="more").click()
        assert detail.locator(f"{part} {names}").all_text_contents()[-30:] == children
    detail.locator(".family").get_by_role("button", name="child_30").click()
    assert detail.locator("#detail-title").text_content() == "child_30"
