"""Which exceptions that a script catches have ended its training."""

import runpy
import sys
import textwrap
import weakref

import pytest

from lineage.recording.caught_errors import CaughtErrors

TRAIN = """
def train(error=None, early=None):
    if early:
        raise early
    for epoch in range(2):
        for batch in range(3):
            update()
        if error:
            raise error('nan')
"""


def caught_by(source, folder, **names):
    """Runs a script in which `update` is a step, and `say` prints. Gives the error that is kept."""
    caught = CaughtErrors()
    (folder / "script.py").write_text(TRAIN + textwrap.dedent(source))
    say = lambda: sys.exc_info()[1] and caught.note_handled(sys.exc_info()[1])  # noqa: E731
    runpy.run_path(str(folder / "script.py"), {"update": lambda: caught.note_update(), "say": say, **names})
    if caught.is_in_doubt:
        return "in doubt"
    return caught.error and (type(caught.error).__name__, str(caught.error))


@pytest.mark.parametrize(
    ("body", "handler", "expected"),
    [
        ("train(ValueError)", "Exception: say()", ("ValueError", "nan")),
        ("train(ValueError)", "ValueError as error: str(error)", "ValueError"),
        ("train(ValueError)", "Exception: pass", "Exception"),
        ("train(ValueError)", "(OSError, ValueError): continue", "in doubt"),
        ("train(KeyboardInterrupt)", "KeyboardInterrupt: pass", "KeyboardInterrupt"),
        (
            "for _ in 'ab':\n          update()\n          raise OSError('x')",
            "OSError: say()",
            ("OSError", "x"),
        ),
        ("train()", "Exception: say()", None),
        ("train(StopIteration)", "StopIteration: say()", None),
        ("train(StopIteration)", "StopIteration: pass", None),
        # The second trial fails before its first update, which is no fault of the first.
        ("train(early=trial and ValueError)", "ValueError: say()", None),
        ("train(early=trial and ValueError)", "ValueError: pass", None),
        ("if not trial: train()\n        else: train(early=ValueError)", "ValueError: say()", None),
        ("1 / (1 - trial)\n        train()", "ZeroDivisionError: say()", None),
        # The same training is taken up again.
        ("train(not trial and ValueError)", "ValueError: say()", None),
    ],
)
def test_a_handler_around_the_loop(tmp_path, body, handler, expected):
    source = f"for trial in range(2):\n    try:\n        {body}\n    except {handler}\n"
    if (
        isinstance(expected, str) and expected != "in doubt"
    ):  # A handler that says nothing is known only by its clause.
        expected = (expected, "the script caught it in line 13")
    assert caught_by(source, tmp_path) == expected


@pytest.mark.parametrize(
    "source",
    [
        "for batch in range(3):\n try:\n  update()\n  1 / 0\n except Exception:\n  say()",
        "train()\ntry:\n 1 / 0\nexcept Exception:\n say()",
        "try:\n train()\n try:\n  1 / 0\n except Exception:\n  say()\nexcept Exception:\n pass",
    ],
    ids=["around one batch", "after the training", "after it, inside the outer try"],
)
def test_other_handlers_end_no_training(tmp_path, source):
    assert caught_by(source, tmp_path) is None


def test_the_variables_of_a_training_die_as_it_returns(tmp_path):
    class Network:
        pass

    source = """
    def trial():
        network = Network()
        refs.append(ref(network))
        train()

    try:
        trial()
        refs.append(refs[0]())
    except ValueError:
        pass
    """
    refs = []
    caught_by(source, tmp_path, Network=Network, refs=refs, ref=weakref.ref)
    assert refs[1] is None
