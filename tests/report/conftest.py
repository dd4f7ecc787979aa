import pytest

from lineage import write_report
from tests.query.importance.conftest import _report_extra  # noqa: F401
from tests.report.reader import Reader
from tests.support.browser import launch, new_tab

LAPTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="package")
def chromium():
    with launch() as browser:
        yield browser


@pytest.fixture(scope="package")
def _tab(chromium):
    with new_tab(chromium, offline=True, viewport=LAPTOP) as tab:
        tab.page.set_default_timeout(20_000)
        yield tab


@pytest.fixture(scope="session")
def _reports():
    return {}


@pytest.fixture
def open_report(_tab, _reports, tmp_path_factory):
    """Opens a folder's report, offline. It must log no error, and ask for nothing but itself."""
    addresses = []

    def opened(folder, fragment="", **options):
        key = (folder, *sorted(options.items()))
        if key not in _reports:
            path = tmp_path_factory.mktemp("report") / "report.html"
            write_report(folder, path, **options)
            _reports[key] = path.as_uri()
        addresses.append(_reports[key])
        _tab.page.goto("about:blank")
        _tab.page.goto(_reports[key] + fragment)
        assert _tab.problems == []
        return Reader(_tab.page)

    _tab.forget()
    _tab.page.set_viewport_size(LAPTOP)
    _tab.page.emulate_media(color_scheme="light")
    yield opened
    assert _tab.problems == []
    assert [url for url in _tab.requests if not url.startswith(("data:", "blob:", *addresses))] == []
