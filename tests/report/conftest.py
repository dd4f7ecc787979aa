import pytest

from lineage import write_report
from tests.query.importance.conftest import _report_extra  # noqa: F401
from tests.report.reader import Reader
from tests.support.browser import browser, new_tab  # noqa: F401


@pytest.fixture
def open_report(browser, tmp_path):  # noqa: F811
    """Opens a folder's report, offline. It must log no error, and ask for nothing but itself."""
    path = tmp_path / "report.html"
    with new_tab(browser, offline=True, viewport={"width": 1280, "height": 720}) as tab:

        def opened(folder, **options):
            write_report(folder, path, **options)
            tab.page.goto(path.as_uri())
            assert tab.problems == []
            return Reader(tab.page)

        yield opened
        assert tab.problems == []
        assert [url for url in tab.requests if not url.startswith(("data:", "blob:", path.as_uri()))] == []
