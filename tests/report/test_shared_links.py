"""An address means the same after the report has been written again with more runs."""

import pytest

from lineage import write_report
from tests.query.making import write

pytestmark = pytest.mark.system


def add(base, name, optimizer, rate, accuracy, **fields):
    training = {"optimizer": optimizer, "learning_rate": rate, "loss": rate * 7}
    write(base / name, metrics=accuracy and {"accuracy": accuracy}, training=training, **fields)


def write_again(reader, base, **options):
    write_report(base, reader.page.url.partition("#")[0].removeprefix("file://"), **options)
    reader.page.reload()


@pytest.mark.parametrize(
    ("column", "ends", "chip", "added"),
    [
        ("optimizer", ("Momentum", "Momentum"), "optimizer: Momentum ×", []),
        ("learning_rate", ("0.001", "0.001"), "learning_rate: 0.001 ×", []),
        ("metrics.accuracy", ("0.5", "0.6"), "accuracy: 0.5 to 0.6 ×", ["between"]),
    ],
)
def test_a_brush_keeps_its_values(open_report, tmp_path, column, ends, chip, added):
    add(tmp_path, "m1", "Momentum", 0.001, 0.5)
    add(tmp_path, "m2", "Momentum", 0.001, 0.6)
    add(tmp_path, "sgd", "SGD", 0.01, 0.9)
    reader = open_report(tmp_path, "#axis=optimizer&axis=learning_rate")
    reader.brush(column, *ends)
    assert (reader.texts("#filters .chip"), reader.names()) == ([chip], ["m2", "m1"])
    add(tmp_path, "between", "AdamWeightDecay", 0.0001, 0.55)
    add(tmp_path, "unscored", "Adam", 0.00001, None)
    write_again(reader, tmp_path)
    assert (reader.texts("#filters .chip"), reader.names()) == ([chip], ["m2", *added, "m1"])
    axis = reader.page.locator(f'.axis[data-column="{column}"]')
    box, tick = axis.locator(".brush").bounding_box(), axis.get_by_text(ends[0], exact=True).bounding_box()
    assert box["y"] <= tick["y"] + tick["height"] / 2 <= box["y"] + box["height"] + 1


def test_a_view_keeps_its_metric_direction_and_columns_when_the_first_runs_are_evaluated(
    open_report, tmp_path
):
    add(tmp_path, "a", "SGD", 0.01, None)
    add(tmp_path, "b", "Adam", 0.1, None)
    reader = open_report(tmp_path)
    reader.page.get_by_label("Compare b").check()
    seen = "#table thead th, .axis-name, #direction [aria-pressed=true], #scores .tile:first-child .link"
    before = reader.texts(seen)
    assert before[:2] == ["Lower is better", "a"]
    add(tmp_path, "c", "SGD", 0.2, 0.9, user={"dropout": 0.5})
    add(tmp_path, "d", "SGD", 0.3, 0.8, user={"dropout": 0.1})
    write_again(reader, tmp_path)
    assert reader.texts(seen) == before
    write_again(reader, tmp_path, metric="loss", lower_is_better=False)
    assert reader.texts(seen) == before


def test_a_link_to_what_the_report_lacks_says_so_and_a_filter_on_a_missing_value_stays(open_report, tmp_path):
    add(tmp_path, "a", "SGD", 0.01, 0.5)
    add(tmp_path, "b", "Adam", 0.1, 0.6)
    reader = open_report(tmp_path, '#metric=metrics.f1&pick=gone&brush=["optimizer",[],"Momentum"]')
    assert reader.texts("#doubts .notice") == [
        "Not the view that was shared This report lacks metrics.f1, gone."
    ]
    assert reader.texts("#filters .chip, #count") == ["0 of 2 runs", "optimizer: Momentum ×"]
