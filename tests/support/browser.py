"""The Chromium on PATH, driven by Playwright.

Import both fixtures into a test module or a conftest:


    def test_page_loads_cleanly(tab):
        tab.page.goto(url)
        assert tab.problems == []
"""

import contextlib
import urllib.parse
from dataclasses import dataclass, field

import pytest

from tests.support.programs import require_program, unavailable

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_ROWS = ".el-table__body-wrapper tr.el-table__row"


@dataclass
class Tab:
    """A Playwright page, and everything that it asked for or complained of."""

    page: object
    requests: list = field(default_factory=list)
    console_errors: list = field(default_factory=list)
    failed_responses: list = field(default_factory=list)
    failed_requests: list = field(default_factory=list)

    def __post_init__(self):
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        self.page.on("console", self._note_message)
        self.page.on("response", self._note_response)
        self.page.on("requestfailed", self._note_failure)

    def _note_message(self, message):
        if message.type == "error":
            self.console_errors.append(message.text)

    def _note_response(self, response):
        if response.status >= 400:
            self.failed_responses.append(f"{response.status} {response.url}")

    def _note_failure(self, request):
        if request.failure != "net::ERR_ABORTED":  # Leaving a page cancels what it was fetching.
            self.failed_requests.append(f"{request.failure} {request.url}")

    def forget(self):
        """For the next test that shares the tab."""
        for notes in (self.requests, self.console_errors, self.failed_responses, self.failed_requests):
            notes.clear()

    @property
    def problems(self):
        return self.console_errors + self.failed_responses + self.failed_requests


@contextlib.contextmanager
def launch():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("Playwright is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        with contextlib.closing(chromium):
            yield chromium


@contextlib.contextmanager
def new_tab(chromium, **options):
    """`options` are those of Playwright's `new_context`, such as `offline=True`."""
    options = {"locale": "en-US", "viewport": {"width": 1600, "height": 1000}, **options}
    with contextlib.closing(chromium.new_context(**options)) as context:
        context.set_default_timeout(60_000)
        yield Tab(context.new_page())


@pytest.fixture(scope="module")
def browser():
    # Not for the session: a thread can hold only one Playwright, and each importer gets its own fixture.
    with launch() as chromium:
        yield chromium


@pytest.fixture
def tab(browser):
    with new_tab(browser) as opened:
        yield opened


@dataclass(frozen=True)
class Table:
    """The first page of a MindInsight table. Each row maps a header to its (last) cell's text."""

    headers: list
    rows: list
    total: int


def open_model_lineage(page, url, page_size=10):
    return _open_table(page, f"{url}/#/model-traceback", "#echart canvas", page_size)


def open_dataset_lineage(page, url, page_size=10):
    return _open_table(page, f"{url}/#/data-traceback", "#data-echart canvas", page_size)


def open_data_graph(page, url, train_id):
    """The labels of the nodes in one run's pipeline. `train_id` looks like "./run"."""
    _load_anew(page, f"{url}/#/train-manage/data-map?train_id={urllib.parse.quote(train_id, safe='')}")
    page.wait_for_selector("#graph g.node text")
    return page.locator("#graph g.node text").all_text_contents()


def _load_anew(page, address):
    """After a mere change of the hash, a timer of MindInsight's last page may draw into what is gone."""
    page.goto("about:blank")
    page.goto(address)


def _open_table(page, address, chart, page_size):
    _load_anew(page, address)
    for selector in (chart, _ROWS, ".el-pagination__total"):
        page.wait_for_selector(selector)
    total = int(page.text_content(".el-pagination__total").split()[-1])
    if page_size != 10:
        page.click(".el-pagination__sizes input")
        page.click(f".el-select-dropdown__item:has-text('{page_size}/page'):visible")
        page.locator(_ROWS).nth(min(total, page_size) - 1).wait_for(state="attached")
    # Headers are grouped in two rows, so only a class ties a cell to its own.
    headers, rows = page.evaluate(
        """rows => {
            const column = cell => cell.className.match(/el-table_\\d+_column_\\S+/)?.[0];
            const leaves = [...document.querySelectorAll('.el-table__header-wrapper th.is-leaf')];
            const names = Object.fromEntries(leaves.map(cell => [column(cell), cell.textContent.trim()]));
            const read = row => [...row.cells].map(cell => [names[column(cell)], cell.textContent.trim()]);
            return [Object.values(names), [...document.querySelectorAll(rows)].map(read)];
        }""",
        _ROWS,
    )
    return Table([header for header in headers if header], [dict(row) for row in rows], total)
