"""The page in Firefox. All other tests of it use Chromium."""

import pytest

from lineage import write_report
from tests.support.firefox import firefox

pytestmark = pytest.mark.system


def test_runs_can_be_brushed_shared_compared_and_opened(lineage_runs, tmp_path):
    folder, manifest = lineage_runs(30, scenario="pipeline", seed=1, curves=True)
    write_report(folder, tmp_path / "report.html")
    with firefox(tmp_path) as browser:
        browser.call("Navigate", url=(tmp_path / "report.html").as_uri() + "#axis=optimizer")
        assert browser.texts("#overview .link") == [manifest["best"]]
        browser.drag('[data-column="optimizer"] .track', -10, -110)
        browser.call("Refresh")
        assert browser.texts("#filters .chip") == ["optimizer: SGD ×"]
        expected = {run["run"] for run in manifest["runs"] if run["optimizer"] == "SGD"}
        assert set(browser.texts("#table .link")) == expected
        browser.click("#filters .chip")
        for name in ("train_4", "train_8"):
            browser.click(f'[aria-label="Compare {name}"]')
        assert len(browser.texts('[data-name="learning_rate"] td, #curves .curve')) == 4
        browser.click('#table [aria-label="train_4"]')
        browser.find(".lineage .edge")
        assert browser.texts(".chain .link") == [f"train_{number}" for number in range(1, 8)]
        assert browser.evaluate(
            "(e => e.scrollWidth <= e.clientWidth)(document.querySelector('#detail-body'))"
        )
        browser.click("#close")
        assert browser.texts("dialog[open]") == []
