"""How an integration patches a library, fails, and is undone."""

import sys
import types

import pytest

from lineage.integrations.patching import Hook
from lineage.recording.events import Event, emit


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
