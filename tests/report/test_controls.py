"""A control changes what it names and nothing else, and the figures describe what is shown."""

import pytest

from tests.query.making import write

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("runs")
    for name, rate, accuracy in (("a", 0.00483, 0.7), ("b", 0.0059, 0.9), ("c", 0.0001, 0.5)):
        for seed in (0, 1):
            write(
                base / f"{name}{seed}",
                metrics={"accuracy": accuracy + seed / 30},
                training={"learning_rate": rate, "seed": seed},
                user={
                    "train_dir": f"{base}/{name}{seed}",
                    "save_to": f"/scratch/{name}{seed}.ckpt",
                    "aug": name,
                },
            )
    return base


@pytest.fixture
def reader(open_report, folder):
    return open_report(folder)


def test_a_search_finds_the_numbers_that_round_to_it(reader):
    for word, names in {
        "0.005": ["a1", "a0"],
        "5e-3": ["a1", "a0"],
        "0.006": ["b1", "b0"],
        "0.004": [],
    }.items():
        reader.search(word)
        assert reader.names() == names, word


def test_the_order_is_shown_after_its_column_is_removed(reader):
    reader.sort_by("learning_rate")
    assert reader.names()[0] == "c0"
    reader.show("learning_rate", shown=False)
    assert (reader.texts("[aria-sort]"), reader.names()[0]) == (["accuracy"], "b1")
    assert "learning_rate" not in reader.texts("#table th")


def test_a_click_on_the_chosen_direction_changes_nothing(reader):
    reader.sort_by("learning_rate")
    reader.page.locator("#settings").get_by_role("button", name="aug").click()
    before = reader.page.url, reader.page.inner_text("main")
    reader.press("Higher is better")
    assert (reader.page.url, reader.page.inner_text("main")) == before


def test_compared_runs_keep_their_colours_when_one_is_unticked_and_after_a_reload(reader):
    def colours():
        return reader.page.locator("#picked .swatch").evaluate_all("all => all.map(s => s.style.background)")

    reader.pick("a0", "b0", "c0")
    first, *others = colours()
    reader.page.get_by_label("Compare a0").uncheck()
    assert colours() == others
    reader.pick("a1")
    reader.page.reload()
    assert colours() == [*others, first]


def test_the_best_tile_and_the_count_follow_the_filter(reader):
    seen = "#scores .tile:first-child :is(h2, strong), #count"
    reader.search("a0")
    assert reader.texts(seen) == ["accuracy in the filter", "0.7", "1 of 6 runs"]
    reader.press("Group seeds")
    assert reader.texts(seen) == [
        "mean accuracy in the filter",
        "0.7167",
        "1 of 3 groups (2 runs, of which 1 passed the filter)",
    ]
    reader.search("")
    assert reader.texts(seen) == ["Best mean accuracy (highest)", "0.9167", "3 groups (6 runs)"]
    reader.brush("learning_rate", "0.0001", "0.0001")
    assert reader.texts(seen)[1:] == ["0.5167", "1 of 3 groups (2 runs)"]


def test_a_tie_for_the_best_value_is_named_for_runs_and_for_groups(open_report, tmp_path):
    for rate, name, values in ((1, "a", (0.1, 0.5)), (2, "b", (0.2, 0.4)), (3, "c", (0.5, 0.0))):
        for seed, value in enumerate(values):
            training = {"learning_rate": rate, "seed": seed}
            write(tmp_path / f"{name}{seed}", metrics={"accuracy": value}, training=training)
    reader = open_report(tmp_path)
    assert reader.texts("#scores :is(.link, .tie)") == ["a1", "Tied with c0."]
    reader.press("Group seeds")
    assert reader.texts("#scores :is(.link, .tie)") == ["b0", "Tied with a0."]
    reader.press("Lower is better")
    assert reader.texts("#scores :is(.link, .tie)") == ["c0"]


def test_output_paths_are_no_default_axis_or_column_but_can_be_chosen(reader):
    shown = " ".join(reader.texts(".axis-name, #table thead th, #settings .setting"))
    assert ("aug" in shown, "train_dir" in shown, "save_to" in shown) == (True, False, False)
    reader.show("user.save_to", "#axis-choice")
    assert "save_to" in reader.texts(".axis-name")


def test_compared_metrics_are_rounded_and_hyperparameters_are_not(reader):
    reader.pick("a1", "b1")
    assert reader.texts('[data-name="metrics.accuracy"] td') == ["0.7333", "0.9333"]
    assert reader.texts('[data-name="learning_rate"] td') == ["0.00483", "0.0059"]


def test_one_of_900_metrics_is_found_by_typing(open_report, tmp_path):
    for name, sign in (("a", 1), ("b", -1)):
        write(
            tmp_path / name, metrics={f"class_{number}_iou": sign * (number - 400) for number in range(900)}
        )
    reader = open_report(tmp_path)
    assert reader.names() == ["b", "a"]
    reader.page.click("#metric-search summary")
    reader.page.keyboard.type("metrics 871")
    assert reader.texts("#metric-search .choices button") == ["class_871_iou"]
    for key in ("Tab", "Enter"):
        reader.page.keyboard.press(key)
    assert (reader.focused(), reader.names()) == ("Metric: class_871_iou", ["a", "b"])
