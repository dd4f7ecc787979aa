import csv
import datetime
import io
import math
import os
from pathlib import Path

import duckdb
import pytest

from lineage.query import select_runs
from tests.query.making import as_json, by_case, lineage, write
from tests.support.programs import unavailable


def csv_rows(*arguments):
    return list(csv.DictReader(io.StringIO(lineage("ls", *arguments, "--format", "csv").stdout)))


def test_csv_holds_every_digit_of_the_manifests_values(sweep):
    folder, manifest = sweep
    found = [
        (row["run"], float(row["loss"]), int(row["epoch"]), row["user.team"]) for row in csv_rows(folder)
    ]
    assert found == [(run["run"], run["loss"], run["epoch"], run["user"]["team"]) for run in manifest["runs"]]


def test_no_csv_cell_is_a_formula_or_an_escape_and_negative_numbers_stay_numbers(awkward):
    folder, manifest = awkward
    rows = {row["run"]: row for row in csv_rows(folder)}
    cases = {case: rows[run["run"]] for case, run in by_case(manifest).items()}
    cells = [text for row in rows.values() for text in (*row, *row.values())]
    assert [text for text in cells if text.startswith(tuple("=+-@\t\r"))] == [str(-(10**30))]
    assert cases["formulas"]["user.note"] == "'=SUM(A1:A9)"
    assert cases["odd-text"]["user.note"] == 'two\nlines, "quoted", \\ and \\x1b[31mred\\x1b[0m'
    assert cases["chinese"]["network"] == "残差网络"


def test_markdown_keeps_markup_and_bars_as_text(tmp_path):
    write(tmp_path / "run_1", user={"note": "<b>*a*</b> | [x](y)\nz"}, training={"loss": 0.5})
    assert lineage("ls", tmp_path, "--format", "markdown", "--columns", "user,loss").stdout.splitlines() == [
        "| run | user.note | loss |",
        "| --- | --- | ---: |",
        r"| run_1 | \<b\>\*a\*\</b\> \| \[x\](y)\\nz | 0.5 |",
    ]


def test_parquet_keeps_types_and_values(awkward, tmp_path):
    folder, manifest = awkward
    lineage("ls", folder, "--output", tmp_path / "runs.parquet")
    table = duckdb.read_parquet(str(tmp_path / "runs.parquet"))
    types = dict(zip(table.columns, map(str, table.types)))
    assert [types[name] for name in ("epoch", "loss", "user.schedule.warmup", "user.mixed", "started")] == [
        *("BIGINT", "DOUBLE", "BOOLEAN", "VARCHAR", "TIMESTAMP WITH TIME ZONE")
    ]
    assert {"metrics.Accuracy", "metrics.accuracy_2"} <= types.keys()
    found = table.project("run, epoch, loss::VARCHAR, epoch(started)").fetchall()
    assert [(run, epoch, loss and repr(float(loss)), time) for run, epoch, loss, time in found] == [
        (run["run"], run["epoch"], None if run["loss"] is None else repr(float(run["loss"])), run["started"])
        for run in manifest["runs"]
    ]
    assert table.aggregate('max("user.past_double"), max("user.past_int64")').fetchall()[0] == (
        2**53 + 1,
        str(2**64 + 1),
    )


def test_parquet_of_no_runs_is_still_a_table(sweep, tmp_path):
    lineage("ls", sweep[0], "--limit", 0, "--columns", "loss", "--output", tmp_path / "none.parquet")
    table = duckdb.read_parquet(str(tmp_path / "none.parquet"))
    assert (table.columns, table.fetchall()) == (["run", "loss"], [])


def test_a_data_frame_keeps_integers_truth_values_and_times(tmp_path):
    try:
        import pandas
    except ImportError:
        unavailable("pandas is not installed")
    write(
        tmp_path / "a", user={"seed": 2**53 + 1, "flip": True, "x": 1, "out": Path("/o")}, metrics={"f": 0.5}
    )
    write(tmp_path / "b", user={"x": "auto"})
    frame = select_runs(tmp_path).to_pandas().set_index("run")
    assert frame.loc["a", "user.seed"] == 2**53 + 1
    assert frame.loc["b", "user.flip"] is pandas.NA
    assert math.isnan(frame.loc["b", "metrics.f"])
    assert frame["user.x"].tolist() == [1, "auto"]
    assert frame.loc["a", "user.out"] == "/o"
    assert frame.loc["a", "started"] == datetime.datetime(
        2023, 11, 14, 22, 13, 20, tzinfo=datetime.timezone.utc
    )


def test_a_failed_export_leaves_the_old_file(sweep, tmp_path):
    target = tmp_path / "runs.csv"
    target.write_text("old")
    lineage("ls", sweep[0], "--columns", "typo", "--output", target, code=1)
    assert target.read_text() == "old"
    assert "cannot write" in lineage("ls", sweep[0], "--output", tmp_path / "no" / "runs.csv", code=1).stderr


@pytest.mark.parametrize("output_format", ["table", "json", "csv", "markdown", "parquet"])
def test_a_folder_name_that_is_no_utf8_can_be_filtered_and_exported(tmp_path, output_format):
    name = os.fsdecode(b"caf\xe9")
    write(tmp_path / name)
    assert (
        b"caf"
        in lineage("ls", tmp_path, "--where", "run like 'caf%'", "--format", output_format).stdout_bytes
    )
    assert as_json("ls", tmp_path)[0]["run"] == name
