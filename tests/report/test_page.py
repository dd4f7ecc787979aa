"""The page on an ordinary sweep, checked against the generator's manifest."""

import pytest

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def sweep(lineage_runs):
    return lineage_runs(60, curves=True)


@pytest.fixture
def reader(open_report, sweep):
    return open_report(sweep[0])


def best_first(sweep, wanted=lambda run: True):
    runs = sorted(filter(wanted, sweep[1]["runs"]), key=lambda run: -run["metrics"]["Accuracy"])
    return [run["run"] for run in runs]


def test_the_table_begins_with_the_best_runs_and_turns_its_pages(reader, sweep):
    assert reader.texts("#overview .link") == [sweep[1]["best"]]
    assert reader.names() == best_first(sweep)[:15]
    reader.page.get_by_role("button", name="Next").click()
    assert reader.names() == best_first(sweep)[15:30]


def test_sorting_goes_by_number_in_both_directions(reader, sweep):
    sizes = sorted(run["batch_size"] for run in sweep[1]["runs"])
    for expected in (sizes, sizes[::-1]):
        reader.sort_by("batch_size")
        assert [int(row["batch_size"]) for row in reader.download()] == expected
    reader.sort_by("run")
    assert reader.names() == [f"train_{number}" for number in range(1, 16)]


def test_a_search_needs_all_its_words(reader, sweep):
    reader.search("ADAM resnet")
    assert reader.names() == best_first(
        sweep, lambda run: run["optimizer"] == "Adam" and "ResNet" in run["network"]
    )
    reader.search("no such thing")
    assert reader.texts("#table tbody td") == ["No run passes these filters."]


def test_brushes_add_up_and_can_be_removed(reader, sweep):
    def fits(run):
        return run["batch_size"] in (32, 64)

    reader.brush("batch_size", "32", "64")
    reader.brush("optimizer", "SGD", "SGD")
    assert reader.names() == best_first(sweep, lambda run: fits(run) and run["optimizer"] == "SGD")
    reader.page.get_by_role("button", name="optimizer: SGD").click()
    assert [row["run"] for row in reader.download()] == best_first(sweep, fits)
    reader.page.locator('[data-column="batch_size"] .track').click()
    assert reader.texts("#count") == ["60 runs"]


def test_only_values_that_span_decades_get_a_log_axis(reader):
    assert reader.texts(".axis-name:has(small)") == ["learning_rate log"]
    ticks = reader.page.locator('[data-column="learning_rate"] .tick')
    a, b, c = (ticks.get_by_text(label, exact=True).bounding_box()["y"] for label in ("0.001", "0.01", "0.1"))
    assert a - b == pytest.approx(b - c, abs=1)


def test_the_planted_setting_is_first_and_a_click_plots_another(reader):
    assert reader.texts(".matters .setting")[0] == "learning_rate"
    reader.page.locator("#settings").get_by_role("button", name="optimizer").click()
    assert reader.texts("#scatter .across") == ["Adam", "Momentum", "SGD", "optimizer"]
    assert (
        reader.page.locator(".dots")
        .evaluate_all("all => all.map(p => p.getAttribute('d')).join()")
        .count("M")
        == 60
    )


def test_another_metric_reorders_the_table_in_its_own_direction(reader, sweep):
    reader.page.get_by_role("combobox").select_option("loss")
    assert reader.names()[0] == min(sweep[1]["runs"], key=lambda run: float(run["loss"]))["run"]
    assert "effect on loss" in reader.texts("#verdict")[0]
    assert reader.texts(".axis-name")[-1].startswith("loss")


def test_a_column_that_never_differs_is_stated_once_and_any_other_can_be_chosen(reader, sweep):
    assert reader.page.get_by_text("SoftmaxCrossEntropyWithLogits").count() == 1
    assert "SoftmaxCrossEntropyWithLogits" in reader.texts("#constants dd")
    reader.show("steps")
    assert {row["run"]: int(row["steps"]) for row in reader.download()} == {
        run["run"]: run["steps"] for run in sweep[1]["runs"]
    }
    reader.show("steps", "#axis-choice")
    assert reader.page.locator('.axis[data-column="steps"]').count() == 1


def test_picked_runs_share_a_plot_in_colours_of_their_own(reader):
    reader.pick("train_1", "train_2", "train_3")
    assert reader.texts("#curves figcaption")[0].startswith("loss")
    colours = reader.page.locator("#curves .curve").evaluate_all(
        "all => all.map(p => getComputedStyle(p).stroke)"
    )
    assert len(set(colours)) == len(colours) == 3


def test_the_keyboard_alone_can_brush_pick_and_open(reader, sweep):
    keyboard = reader.page.keyboard

    def tab_to(label):
        for _ in range(80):
            keyboard.press("Tab")
            if reader.page.evaluate("document.activeElement.ariaLabel") == label:
                return
        pytest.fail(f"Tab does not reach {label}")

    tab_to("Lowest batch_size")
    keyboard.press("End")
    expected = best_first(sweep, lambda run: run["batch_size"] == 128)
    assert reader.names() == expected[:15]
    for name in expected[:2]:
        tab_to(f"Compare {name}")
        keyboard.press("Space")
    assert ("learning_rate", "changed") in reader.differences()
    for key in ("Tab", "Enter"):
        keyboard.press(key)
    assert reader.page.get_by_role("dialog", name=expected[1]).is_visible()
    keyboard.press("Escape")
    assert reader.page.evaluate("document.activeElement.textContent") == expected[1]


def test_the_theme_follows_the_system_until_it_is_switched(open_report, sweep):
    def is_dark(page):
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    page = open_report(sweep[0]).page
    assert not is_dark(page)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html.dark")
    assert is_dark(page)
    page.get_by_role("button", name="Dark").click()
    assert not is_dark(page)


def test_the_lines_are_drawn_without_webgl(reader):
    reader.page.add_init_script(
        """const original = HTMLCanvasElement.prototype.getContext;
        HTMLCanvasElement.prototype.getContext = function (kind) {
            return kind === "2d" ? original.call(this, kind) : null;
        };"""
    )
    reader.page.reload()
    inked = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((byte, index) => index % 4 === 3 && byte).length"""
    assert reader.page.locator("#all-lines").evaluate(inked) > 10_000
