"""The hooks on cells, gradients and compiled functions, which find the updates of a hand-written loop."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from mindspore import nn

from lineage.integrations.mindspore.describe.losses import (
    Place,
    loss_among,
    loss_at,
    makers_of_loss,
    places_of_losses,
)
from lineage.integrations.mindspore.describe.networks import is_optimizer
from lineage.integrations.mindspore.describe.pipeline import closure_of
from lineage.integrations.mindspore.describe.source import UNKNOWN, Reach, inside_gradient, is_cell
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.patching import Hook, Patch
from lineage.recording.events import thread

_MAX_PLANS = 64
Cells = list[tuple[str, "weakref.ref[Any]"]]
_Begun = tuple[DetectedRun, list["_Gradient"]]
"""An update under way: its training and its gradients."""


@dataclass
class _Gradient:
    """One call that differentiated a function."""

    function: Any
    arguments: Sequence[Any]
    weights: Any
    loss: Any = None
    cells: Cells = field(default_factory=list)
    is_unscaled: bool = False
    """Whether the loss is known to be free of a loss scale."""
    batch: tuple[int, int] | None = None
    """The pass that last gave a batch before it, and that batch's number."""
    taken_by: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class _CompiledCall:
    """What the source says of a compiled call."""

    reach: Reach
    losses: dict[str, Place]


class _ThreadState(threading.local):
    is_in_cell = False
    forward_calls = 0
    gradient: _Gradient | None = None
    forward: Any = None
    """The output of the last forward run that MindSpore recorded for a gradient."""


class Updates:
    def __init__(self, hook: Hook, trainings: Trainings) -> None:
        self._trainings = trainings
        self._here = _ThreadState()
        self._plans: weakref.WeakKeyDictionary[Any, dict[Any, _CompiledCall]] = weakref.WeakKeyDictionary()
        self._scalers: dict[Any, bool] = {}
        self._is_optimizer: dict[type, bool] = {}
        hook.when_off = trainings.give_up
        self._used, self._plan_of = hook.guarded(trainings.used), hook.guarded(self._find_plan)
        self._before, self._after = hook.guarded(self._before_update), hook.guarded(self._after_update)
        loss_hook = hook.part("the loss of a hand-written loop")
        self._patches: list[Patch] = []
        self._captures: list[tuple[_CompiledCall | None, list[Any], _Begun | None]] = []
        self._keep = loss_hook.guarded(self._keep_gradient)
        self._hook = hook
        with hook.installing():
            self._wrap(nn.Cell, "__call__", self._around_cell_call)
            self._wrap(nn.Cell, "compile_and_run", self._around_compile_and_run)
        # These names are private, and differ between versions.
        with hook.part("steps under mindspore.jit").installing():
            executor = _private_mindspore_class("_JitExecutor", "_MindsporeFunctionExecutor")
            self._wrap(executor, "__call__", self._around_jit_call)
        with contextlib.suppress(AttributeError):  # Older versions capture no bytecode.
            capture = _private_mindspore_class("PIJitCaptureContext")
            hook.wrap(capture, "__exit__", self._around_capture_exit)
            hook.wrap(capture, "__enter__", self._around_capture_enter)
        with loss_hook.installing():
            operations = importlib.import_module("mindspore.ops.composite.base")
            self._wrap(_private_mindspore_class("_PyNativeExecutor"), "end_graph", self._around_end_graph)
            for kind in (operations._Grad, operations.GradOperation):
                self._wrap(kind, "__call__", self._around_grad_operation)

    def _wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        self._patches.append(self._hook.wrap(owner, name, around))

    def _around_cell_call(self, original: Any, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs for every layer at every step, so it does the least that it can."""
        if thread.is_muted:
            return original(cell, *args, **kwargs)
        is_update = self._is_optimizer.get(type(cell))
        if is_update is None:
            is_update = self._is_optimizer[type(cell)] = is_optimizer(cell)
        if is_update:
            return self._run_update([cell], None, functools.partial(original, cell, *args, **kwargs))
        here = self._here
        if here.is_in_cell:
            return original(cell, *args, **kwargs)
        self._used(cell)
        if here.gradient:
            here.gradient.cells.append(("", weakref.ref(cell)))
        here.is_in_cell = True
        try:
            return original(cell, *args, **kwargs)
        finally:
            here.is_in_cell = False
            if not here.gradient:
                self._trainings.here.inferred_at = time.time()

    def _around_compile_and_run(self, original: Any, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._run_compiled(cell, args, functools.partial(original, cell, *args, **kwargs))

    def _around_jit_call(self, original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._run_compiled(executor, args, functools.partial(original, executor, *args, **kwargs))

    def _run_compiled(self, called: Any, args: Sequence[Any], run: Callable[[], Any]) -> Any:
        """Runs a compiled call, as an update if its source shows that it calls an optimizer."""
        is_seen = thread.is_muted or thread.is_in_trainer or self._here.gradient
        plan = None if is_seen else self._plan_of(called, args)
        if plan and plan.reach.optimizers:
            return self._run_update([each() for each in plan.reach.optimizers], plan, run)
        result = run()
        if plan and plan.reach.differentiates:
            self._keep(plan, result)
        elif plan:
            self._trainings.here.inferred_at = time.time()
        return result

    def _around_capture_enter(self, original: Any, capture: Any) -> Any:
        """Lifts our patches during bytecode capture, which reads the code of all that it calls."""
        plan = None
        if not (self._captures or thread.is_muted or thread.is_in_trainer or self._here.gradient):
            args = sys._getframe(2).f_locals.get("args", ())
            called = SimpleNamespace(fn=getattr(capture, "fn", None), obj=next(iter(args), None))
            plan = self._plan_of(called, args)
        optimizers = [each() for each in plan.reach.optimizers] if plan else []
        self._captures.append((plan, optimizers, self._before(optimizers, plan) if optimizers else None))
        for each in self._patches:
            each.lift()
        return original(capture)

    def _around_capture_exit(self, original: Any, capture: Any, kind: Any, *details: Any) -> Any:
        answer = original(capture, kind, *details)
        plan, optimizers, begun = self._captures.pop() if self._captures else (None, [], None)
        for each in () if self._captures else self._patches:
            each.apply()
        if kind is None and begun:
            self._after(*begun, optimizers, plan, getattr(capture, "ret", None))
        elif kind is None and plan and plan.reach.differentiates and not optimizers:
            self._keep(plan, getattr(capture, "ret", None))
        return answer

    def _find_plan(self, called: Any, args: Sequence[Any]) -> _CompiledCall | None:
        """Returns what the source says of a compiled call, which is read once for each kind of call."""
        if not is_cell(called):
            owner, function = called.obj, called.fn
            called, args = (function.__get__(owner), args[1:]) if is_cell(owner) else (function, args)
        holder = getattr(called, "__self__", called)
        # The same function may step another optimizer, or none, when it is given other cells or flags.
        key = (
            getattr(called, "__name__", "") if holder is not called else "",
            is_cell(holder) and holder.training,
            *(each if type(each) is bool else is_cell(each) and each.create_time for each in args),
        )
        plans = self._plans.setdefault(holder, {})
        if key not in plans and len(plans) < _MAX_PLANS:
            reach = Reach.of(called, args)
            plans[key] = _CompiledCall(
                reach, places_of_losses(called, args) if reach.optimizers or reach.differentiates else {}
            )
        plan = plans.get(key)
        if plan and not self._here.is_in_cell:
            self._trainings.used(*(cell for _, cell in _live_cells(plan.reach.outer_cells)))
        return plan

    def _around_end_graph(
        self, original: Any, executor: Any, called: Any, output: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Keeps the output of the forward run that MindSpore has just recorded for a gradient."""
        self._here.forward = None if thread.is_in_trainer else (called, output)
        return original(executor, called, output, *args, **kwargs)

    def _around_grad_operation(self, original: Any, operation: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Wraps only the inner gradient function: the compiler may parse the one that a script keeps.

        In PyNative mode that function asks a second operation, at each call, for one that it calls at once.
        """
        made = original(operation, *args, **kwargs)
        is_outermost = not (thread.is_muted or thread.is_in_trainer or self._here.gradient)
        if args and is_outermost and getattr(operation, "pynative_", False):
            return functools.partial(self._differentiate, made, operation, args)
        return made

    def _differentiate(
        self, made: Any, operation: Any, given: Sequence[Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Runs a gradient function, and keeps its loss for the update that will follow."""
        here = self._here
        gradient = here.gradient = _Gradient(given[0], args, given[1] if len(given) > 1 else None)
        try:
            result = made(*args, **kwargs)
        except Exception as error:
            self._trainings.step_failed(error)
            raise
        finally:
            here.gradient = None
        self._keep(gradient, result, operation)
        return result

    def _keep_gradient(self, found: _Gradient | _CompiledCall, result: Any, operation: Any = None) -> None:
        """Notes a gradient that was just taken, with its loss, until an optimizer uses it."""
        if isinstance(found, _CompiledCall):
            reach = found.reach
            inside = inside_gradient(reach.gradients[0]()) if reach.gradients else {"fn": reach.root()}
            loss = loss_at(result, *found.losses.values()) if len(found.losses) == 1 else None
            gradient = _Gradient(inside.get("fn"), (), inside.get("weights"), loss, found.reach.cells)
        else:
            gradient, (called, outputs), self._here.forward = found, self._here.forward or (0, 0), None
            if getattr(operation, "get_value", False):
                called, outputs = gradient.function, result[0]
            if called is gradient.function:
                gradient.loss = loss_among(outputs, has_aux=getattr(operation, "has_aux", False))
            gradient.function = inside_gradient(gradient.function).get("fn", gradient.function)
            # Batches would stay on the device for as long as we kept them.
            gradient.arguments = [each if callable(each) else None for each in gradient.arguments]
        if gradient.loss is not None and (
            isinstance(found, _Gradient) or inside_gradient(found.reach.root())
        ):
            gradient.loss = self._unscaled_loss(gradient)
        kept = self._trainings.here.gradients
        if kept and kept[-1].taken_by:
            kept = [each for each in kept if not each.taken_by]
        self._trainings.here.gradients = [*kept[-3:], gradient]
        gradient.is_unscaled |= isinstance(found, _CompiledCall) or bool(
            getattr(operation, "sens_param", False)
        )
        if latest := self._trainings.passes.latest():
            gradient.batch = id(latest), latest.batches
        self._here.forward_calls += 1
        self._trainings.saw_gradients = True
        if loop := self._trainings.loop_of_this_thread():
            loop.note_gradient(self._here.forward_calls)

    def _unscaled_loss(self, gradient: _Gradient) -> Any:
        function = gradient.function
        # One factory may make functions around different losses.
        held = closure_of(function).values() if inspect.isfunction(function) else ()
        key = (
            _function_key(function),
            *(each.__code__ if inspect.isfunction(each) else type(each) for each in held),
        )
        if self._scalers.get(key, True):
            scale = makers_of_loss(gradient.function, gradient.arguments)[1]
            self._scalers[key] = scale is not None
            if scale is not None:
                gradient.is_unscaled = True
                return None if scale is UNKNOWN else gradient.loss / scale
        return gradient.loss

    def _run_update(self, optimizers: list[Any], plan: _CompiledCall | None, run: Callable[[], Any]) -> Any:
        begun = None if thread.is_in_trainer else self._before(optimizers, plan)
        thread.is_muted = True
        try:
            result = run()
        except Exception as error:
            self._trainings.step_failed(error)
            raise
        finally:
            thread.is_muted = False
        if begun:
            self._after(*begun, optimizers, plan, result)
        return result

    def _before_update(self, optimizers: list[Any], plan: _CompiledCall | None) -> _Begun | None:
        """Finds the run and the gradients of the coming update. None on ranks that do not write."""
        gradients = [] if plan and plan.reach.differentiates else self._gradients_for(optimizers[0])
        training = self._trainings.updating(
            optimizers, lambda: self._cells_and_loss_function(plan, gradients)
        )
        if training is None:
            return None
        if plan and plan.reach.may_skip and training.loop:
            training.loop.expect_skips()
        return training, gradients

    def _gradients_for(self, optimizer: Any) -> list[_Gradient]:
        """Returns the kept gradients that are of this optimizer's weights, and marks them as used by it."""
        new = [each for each in self._trainings.here.gradients if id(optimizer) not in each.taken_by]
        first = optimizer.parameters[0]
        found = [
            each
            for each in new
            if type(each.weights) is not type(None) and _contains_parameter(each.weights, first)
        ]
        found = found or [each for each in new[-1:] if each.weights is None]
        for each in found:
            each.taken_by.add(id(optimizer))
        return found

    def _cells_and_loss_function(
        self, plan: _CompiledCall | None, gradients: list[_Gradient]
    ) -> tuple[list[tuple[str, Any]], Any]:
        """Returns the cells that the step uses, and the function that made its loss."""
        cells: Cells = list(plan.reach.cells) if plan else []
        functions: list[tuple[Any, Sequence[Any]]]
        functions = [(inside_gradient(each())["fn"], ()) for each in plan.reach.gradients] if plan else []
        for gradient in gradients:
            cells += [*Reach.of(gradient.function, gradient.arguments).cells, *gradient.cells]
            functions.append((gradient.function, gradient.arguments))
        makers = {makers_of_loss(*each)[0] for each in functions}
        makers.update(None for each in gradients if each.loss is None)  # It may be a sum of several.
        named = _live_cells(cells)
        if not any(cell.trainable_params() for _, cell in named if not is_optimizer(cell)):
            named += [("", each) for each in self._trainings.recent_cells()]
        return named, makers.pop() if len(makers) == 1 else None

    def _after_update(
        self,
        training: DetectedRun,
        gradients: list[_Gradient],
        optimizers: list[Any],
        plan: _CompiledCall | None,
        result: Any,
    ) -> None:
        """Reports an update to its run, with the losses that are certain."""
        self._here.forward_calls += bool(plan and not gradients)
        losses = {name: loss_at(result, place) for name, place in plan.losses.items()} if plan else {}
        # Where the gradients of two functions were added up, neither gives the loss.
        # Nor does one of several on the same batch, as for several tasks.
        is_alone = all(each.batch != gradients[-1].batch for each in gradients[:-1])
        is_one_loss = is_alone and len({_function_key(each.function) for each in gradients}) == 1
        if not losses and is_one_loss and not _has_unseen_loss_scale(optimizers[0], gradients[-1]):
            losses = {"": gradients[-1].loss}
        if self._trainings.updated(training, optimizers, losses, self._here.forward_calls):
            self._here.forward_calls = 0


def _private_mindspore_class(*names: str) -> Any:
    modules = [sys.modules.get(name) for name in ("mindspore.graph.api", "mindspore.common.api")]
    for module in modules:
        for name in names:
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"this MindSpore has no {names[0]}")


def _has_unseen_loss_scale(optimizer: Any, gradient: _Gradient) -> bool:
    """Returns whether the optimizer divides by a loss scale that was not found in the loss's source."""
    return not gradient.is_unscaled and vars(optimizer).get("loss_scale", 1) != 1


def _live_cells(cells: Cells) -> list[tuple[str, Any]]:
    return [(name, cell) for name, each in cells if (cell := each()) is not None]


def _function_key(function: Any) -> Any:
    """Returns a key for a function, which stays the same if the function is made anew at each step."""
    return getattr(function, "__code__", None) or id(function)


def _contains_parameter(weights: Any, parameter: Any) -> bool:
    return any(each is parameter for each in (weights if isinstance(weights, (list, tuple)) else [weights]))
