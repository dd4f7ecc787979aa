"""Writing a report beside `ls`, and opening it beside MindInsight's page on the 999 runs that it can show.

python -m benchmarks.report [RUNS]
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import LINEAGE, Cost, measure, report
from lineage.synthetic import generate
from tests.support.browser import launch, new_tab, open_model_lineage
from tests.support.mindinsight import serve

RUNS = 10_000
ROUNDS = 5
WRITING_ROUNDS = 3
SETTLING_SECONDS = 2  # Files newer than this do not enter the index.
TARGET_TIMES_LS = 5
TARGET_SECONDS = 3
LAPTOP = {"width": 1366, "height": 768}
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def open_report(page: Any, url: str) -> None:
    """Usable means that the table is there, and that the charts are painted to the end."""
    page.goto(url)
    page.wait_for_selector("#table tbody .link", state="attached")
    page.wait_for_selector('#all-lines[aria-busy="false"]')
    page.evaluate(PAINTED)


def search(page: Any) -> None:
    page.fill("#search", "adam")
    page.wait_for_selector("#count:has-text(' of ')")
    page.evaluate(PAINTED)


def median_seconds(chromium: Any, *actions: Callable[[Any], object]) -> list[float]:
    """Of each action, done one after another in a new tab."""
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(ROUNDS):
        with new_tab(chromium, viewport=LAPTOP) as tab:
            for action, times in zip(actions, seconds):
                start = time.perf_counter()
                action(tab.page)
                times.append(time.perf_counter() - start)
    return list(map(statistics.median, seconds))


def writing_beside_ls(runs: Path, page_file: Path, scratch: Path) -> tuple[Cost, float]:
    """The median report, and the median seconds of `ls`. Each starts with no index."""
    reports, listings = [], []
    for number in range(WRITING_ROUNDS):
        cold = [{**os.environ, "LINEAGE_CACHE_DIR": f"{scratch}/cache-{number}-{side}"} for side in "ab"]
        listings.append(measure([*LINEAGE, "ls", runs, "--format", "json"], cold[0]).seconds)
        reports.append(measure([*LINEAGE, "report", runs, "--output", page_file], cold[1]))
    return sorted(reports, key=lambda cost: cost.seconds)[WRITING_ROUNDS // 2], statistics.median(listings)


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        many, few, page_file = (Path(scratch, name) for name in ("many", "few", "report.html"))
        generate(many, runs, seed=0, curves=True)
        generate(few, min(runs, 999), seed=0)
        time.sleep(SETTLING_SECONDS)
        writing, listing = writing_beside_ls(many, page_file, Path(scratch))
        report(
            f"writing a report of {runs:,} runs with curves and no index",
            f"{writing.seconds:.2f} s and {writing.megabytes:.0f} MB, {writing.seconds / listing:.1f} times "
            f"the {listing:.2f} s of `ls --format json`; "
            f"the file has {page_file.stat().st_size / 1e6:.1f} MB",
            f"at most {TARGET_TIMES_LS} times",
            writing.seconds <= TARGET_TIMES_LS * listing,
        )
        with launch() as chromium:
            opening, searching = median_seconds(
                chromium, lambda page: open_report(page, page_file.as_uri()), search
            )
            with serve(few) as mindinsight:
                (theirs,) = median_seconds(chromium, lambda page: open_model_lineage(page, mindinsight.url))
        report(
            "opening it",
            f"{opening:.2f} s, {opening / theirs:.2f} times MindInsight's {theirs:.2f} s "
            f"for {min(runs, 999)} runs; a search takes {searching:.2f} s",
            f"usable within {TARGET_SECONDS} s",
            opening <= TARGET_SECONDS,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else RUNS)
