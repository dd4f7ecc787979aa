"""Opening a report of 10,000 runs in Chromium, beside MindInsight's page on the 999 that it can show."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import LINEAGE, measure, report
from lineage.synthetic import generate
from tests.support.browser import launch, new_tab, open_model_lineage
from tests.support.mindinsight import serve

RUNS = 10_000
ROUNDS = 5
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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, launch() as chromium:
        many, few, page_file = (Path(scratch, name) for name in ("many", "few", "report.html"))
        generate(many, RUNS, seed=0, curves=True)
        generate(few, 999, seed=0)
        writing = measure(
            [*LINEAGE, "report", many, "--output", page_file],
            {**os.environ, "LINEAGE_CACHE_DIR": f"{scratch}/cache"},
        )
        opening, searching = median_seconds(
            chromium, lambda page: open_report(page, page_file.as_uri()), search
        )
        with serve(few) as mindinsight:
            (theirs,) = median_seconds(chromium, lambda page: open_model_lineage(page, mindinsight.url))
        report(
            f"opening a report of {RUNS:,} runs with curves",
            f"{opening:.2f} s, {opening / theirs:.2f} times MindInsight's {theirs:.2f} s for 999 runs; "
            f"a search takes {searching:.2f} s; the file has {page_file.stat().st_size / 1e6:.1f} MB, "
            f"and writing it with no index took {writing.seconds:.1f} s and {writing.megabytes:.0f} MB",
            f"usable within {TARGET_SECONDS} s",
            opening <= TARGET_SECONDS,
        )


if __name__ == "__main__":
    main()
