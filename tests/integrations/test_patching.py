"""How an integration patches a library, fails, and is undone."""

import subprocess
import sys
import types

import pytest

from lineage import read_run
from lineage.integrations.patching import Hook
from lineage.recording.events import Event, emit
from tests.support.manual import blocks_of
from tests.support.programs import environment


class Base:
    def step(self):
        return 1


class Derived(Base):
    pass


def doubled(original, *args):
    return 2 * original(*args)


def test_undo_takes_back_methods_functions_and_listeners(monkeypatch):
    library, script = types.ModuleType("library"), types.ModuleType("script")
    library.save = script.renamed = lambda: 1
    for module in (library, script):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    hook = Hook("a library")
    hook.part("steps").wrap(Derived, "step", doubled)
    hook.wrap_functions(library, {"save": doubled})
    hook.on(Event.METRICS_PRINTED, lambda _: True)

    def observe():
        return Derived().step(), library.save(), script.renamed(), emit(Event.METRICS_PRINTED, {})

    assert observe() == (2, 2, 2, True)
    hook.undo()
    assert observe() == (1, 1, 1, False)
    assert "step" not in vars(Derived)


def test_a_fault_raises_in_tests_and_for_users_warns_once(monkeypatch, caplog):
    faulty = Hook("the loss").guarded(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        faulty()
    monkeypatch.delenv("LINEAGE_STRICT_HOOKS")
    assert (faulty(), faulty()) == (None, None)
    assert caplog.text.count("cannot record the loss") == 1


TOY = """
class Trainer:
    model, lr, on_step = [], 0.2, None

    def fit(self):
        for loss in (3.0, 2.0):
            self.on_step(loss)
        raise ValueError("it diverged")
"""
SCRIPT = """
import lineage, lineage.integrations as integrations
integrations.__path__.append(".")
integrations.INTEGRATIONS["toy_integration"] = "toy"
lineage.autolog("run")
import toy
toy.Trainer().fit()
"""


def test_the_integration_that_the_architecture_page_shows_records_a_trainer(tmp_path):
    (tmp_path / "toy_integration.py").write_text(*blocks_of("docs/architecture.md", "py"))
    (tmp_path / "toy.py").write_text(TOY)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment(), capture_output=True
    )
    assert done.returncode == 1, done.stderr
    run = read_run(tmp_path / "run")
    assert (run.status, run.failures[0].message) == ("failed", "it diverged")
    assert (run.training.learning_rate, run.training.steps, run.training.loss) == (0.2, 2, 2.0)
