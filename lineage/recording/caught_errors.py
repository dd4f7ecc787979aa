"""Notices that the script has caught an exception which ended its training, as a sweep does for a trial.

Short of tracing every call, Python tells nobody of a caught exception. So each update notes the script's
`try` statements around its loop. We learn that one of their handlers runs when it prints, or when it drops
the traceback that held the training's frame. That frame is never held here, so its variables die on time.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import sys
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from lineage.provenance.user_code import is_local
from lineage.recording.status import failure_of

_NO_FAILURES = ("StopIteration", "GeneratorExit", "SystemExit")
_LOOPS = (ast.For, ast.While, ast.ListComp)


class _FrameMarker:
    """Lies in a frame's unused `f_trace`, and so dies with the frame."""

    def __call__(self, *_: Any) -> None:
        """A debugger that is started later calls it."""


class _Try(NamedTuple):
    """A `try` statement whose body was running at the last update."""

    code: CodeType
    later_lines: range
    """The rest of the loop that is in the statement's own body, after the line that was running."""
    handlers: list[ast.ExceptHandler]
    callee: weakref.ref[_FrameMarker] | None
    """The marker of the frame that the running line had called."""

    def handler_running_in(self, frame: FrameType) -> ast.ExceptHandler | None:
        running = (each for each in self.handlers if _contains_line(each, frame.f_lineno))
        return next(running, None) if frame.f_code is self.code else None


class CaughtErrors:
    """Keeps the exception that the script has caught since one training's last update, if any."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.is_in_doubt = False
        """Whether a handler for several kinds has caught one, which may have been a Ctrl-C or a failure."""
        self._tries: list[_Try] | None = None

    def note_update(self) -> None:
        """Says that the training goes on, so an earlier error did not end it."""
        self.error, self.is_in_doubt = None, False
        if self._tries != []:  # Most scripts have no such statement, and pay for the search only once.
            self._tries = list(self._tries_around_loop())

    def keep(self, error: BaseException) -> None:
        """Keeps a copy without the traceback, whose frames hold the step's tensors."""
        failure = failure_of(error, None)
        self._keep_error_of_type(failure.type, failure.message, is_runtime=isinstance(error, RuntimeError))

    def note_handled(self, error: BaseException) -> None:
        """Keeps the exception that is being handled, if it came out of the training."""
        caught = error.__traceback__
        for each in self._tries or ():
            if caught and each.handler_running_in(caught.tb_frame):
                # From any other place it may be the next trial's, which has had no update yet.
                marker = each.callee and each.callee()
                is_from_callee = marker and caught.tb_next and caught.tb_next.tb_frame.f_trace is marker
                if is_from_callee or caught.tb_lineno in each.later_lines:
                    self.keep(error)

    def _keep_error_of_type(self, name: str, message: str, *, is_runtime: bool) -> None:
        if name not in _NO_FAILURES:
            self.error = type(name, (RuntimeError if is_runtime else Exception,), {})(message)

    def _tries_around_loop(self) -> Iterator[_Try]:
        """Yields those outside the innermost loop. One inside it skips a batch, and ends no training."""
        callee, is_past_loop = sys._getframe(), False
        while frame := callee.f_back:
            later_lines = range(0)
            for node in _loops_and_tries(frame.f_code.co_filename, frame.f_lineno):
                if isinstance(node, _LOOPS):
                    is_past_loop, later_lines = True, range(frame.f_lineno + 1, (node.end_lineno or 0) + 1)
                elif is_past_loop and isinstance(node, ast.Try):
                    callee.f_trace = marker = callee.f_trace or _FrameMarker()
                    ref = weakref.ref(marker, self._callee_died) if isinstance(marker, _FrameMarker) else None
                    yield _Try(frame.f_code, later_lines, node.handlers, ref)
            callee = frame

    def _callee_died(self, _: object) -> None:
        """A frame that returns dies at once. One that dies in a handler was held by its traceback."""
        frame = sys._getframe().f_back
        for each in self._tries or ():
            if frame and not self.error and (handler := each.handler_running_in(frame)):
                name = getattr(handler.type, "id", getattr(handler.type, "attr", "BaseException"))
                self.is_in_doubt = name == "BaseException"
                if not self.is_in_doubt:
                    self._keep_error_of_type(
                        name, f"the script caught it in line {handler.lineno}", is_runtime=True
                    )


@functools.lru_cache(maxsize=4096)
def _loops_and_tries(path: str, line: int) -> list[ast.AST]:
    """Returns the loops and `try` bodies around a line of the user's, in its function, innermost first."""
    found: list[ast.AST] = []
    for node in ast.walk(_syntax_tree(path)) if is_local(path) else ():
        if isinstance(node, ast.FunctionDef) and _contains_line(node, line):
            found.clear()
        is_try = (
            isinstance(node, ast.Try) and node.handlers and any(_contains_line(it, line) for it in node.body)
        )
        if is_try or (isinstance(node, _LOOPS) and _contains_line(node, line)):
            found.insert(0, node)
    return found


@functools.lru_cache(maxsize=16)
def _syntax_tree(path: str) -> ast.AST:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has warned of this source before.
        return ast.parse("".join(linecache.getlines(path)))
    return ast.Pass()


def _contains_line(node: Any, line: int | None) -> bool:
    return bool(line and node.lineno <= line <= node.end_lineno)
