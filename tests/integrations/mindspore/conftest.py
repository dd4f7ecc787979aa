import logging

import pytest


def pytest_ignore_collect(config):
    """These modules import MindSpore as they load, which takes seconds even if no test of theirs runs."""
    return "not mindspore" in config.option.markexpr or None


@pytest.fixture(autouse=True)
def _as_a_new_script_finds_it(tmp_path_factory, monkeypatch):
    import mindspore as ms

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(1)
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # MindSpore leaves folders where it runs.


@pytest.fixture(params=["graph", "pynative"])
def mode(request):
    import mindspore as ms

    ms.set_context(mode=ms.GRAPH_MODE if request.param == "graph" else ms.PYNATIVE_MODE)
    return request.param


@pytest.fixture
def warnings(caplog):
    return lambda: [
        each.getMessage()
        for each in caplog.records
        if each.name == "lineage" and each.levelno >= logging.WARNING
    ]
