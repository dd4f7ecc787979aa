"""Reading the source of a training step.

Python sees one call of a compiled function and nothing inside it. Its source, which MindSpore needs too,
tells which cells it uses, whether it calls an optimizer, and which of its results is the loss.
Nothing here runs the user's code: names are looked up without properties or `__getattr__`.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mindspore import grad, nn, ops, value_and_grad

from lineage.integrations.mindspore.describe.networks import is_builtin, is_optimizer
from lineage.integrations.mindspore.describe.pipeline import closure_of, source_at

_MAX_FUNCTIONS = 300
_MAX_MEMBERS = 64
UNKNOWN = object()
DATA_SINK = "mindspore.train.data_sink"


class Function:
    """A function's syntax tree, with the objects that its names stand for."""

    def __init__(self, function: Any, tree: ast.AST, arguments: Sequence[Any]) -> None:
        code = function.__code__
        self.tree = tree
        self._globals = function.__globals__
        self._names = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNKNOWN)
        self._names.update(closure_of(function))
        self._names.update(zip(code.co_varnames[: code.co_argcount], arguments))

    @classmethod
    def of(cls, called: Any, arguments: Sequence[Any] = ()) -> Function | None:
        """Returns None for MindSpore's own code, and where there is no source."""
        if is_cell(called):
            called = _static_attribute(called, "construct")
        elif type(called) is functools.partial:
            return cls.of(called.func, (*called.args, *arguments))
        elif hasattr(type(called), "__ms_class__"):
            called = _static_attribute(called, "__call__")
        if type(called) is types.MethodType:
            called, arguments = called.__func__, (called.__self__, *arguments)
        if type(called) is not types.FunctionType:
            return None
        called = inspect.unwrap(called)
        module = getattr(called, "__module__", None) or ""
        is_foreign = module.startswith(("mindspore.", "numpy")) and module != DATA_SINK
        tree = None if is_foreign or not hasattr(called, "__code__") else _syntax_tree(called.__code__)
        return cls(called, tree, arguments) if tree else None

    def value_of(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self._names.get(node.id, self._globals.get(node.id, UNKNOWN))
        if isinstance(node, ast.Attribute):
            return _static_attribute(self.value_of(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            return _container_items(self.value_of(node.value)).get(str(self.value_of(node.slice)), UNKNOWN)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            value = self.value_of(node.operand)
            return not value if type(value) is bool else UNKNOWN
        return UNKNOWN


@functools.lru_cache(maxsize=1000)
def _syntax_tree(code: types.CodeType) -> ast.AST | None:
    with contextlib.suppress(OSError, SyntaxError, TypeError):
        # Behind an `if`, a method parses as it is indented, whatever its strings and comments do.
        source = source_at(code)
        tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
        kind = ast.Lambda if code.co_name == "<lambda>" else ast.FunctionDef
        return next((node for node in ast.walk(tree) if isinstance(node, kind)), None)
    return None


def _static_attribute(owner: Any, name: str) -> Any:
    """Returns an attribute without running a property or `__getattr__`, or else UNKNOWN."""
    if is_cell(owner) and name in owner._cells:
        return owner._cells[name]
    value = UNKNOWN if owner is UNKNOWN else inspect.getattr_static(owner, name, UNKNOWN)
    is_method = type(value) is types.FunctionType and inspect.getattr_static(type(owner), name, None) is value
    return types.MethodType(value, owner) if is_method else value


def _container_items(value: Any) -> dict[str, Any]:
    if issubclass(type(value), nn.CellList):
        return dict(value.name_cells())
    if type(value) in (list, tuple, dict) and len(value) <= _MAX_MEMBERS:
        return {str(key): each for key, each in (value.items() if type(value) is dict else enumerate(value))}
    return {}


def is_cell(value: Any) -> bool:
    return issubclass(type(value), nn.Cell)


def inside_gradient(function: Any) -> dict[str, Any]:
    """Returns the variables of a function that `grad` or `value_and_grad` made. Empty for anything else."""
    function = inspect.unwrap(function) if type(function) is types.FunctionType else None
    if getattr(function, "__name__", "") not in ("after_grad", "aux_fn"):
        return {}
    names = closure_of(function)
    inner = names.get("fn_", names.get("fn"))
    return {**names, "fn": inside_gradient(inner).get("fn", inner)}


@dataclass
class Reach:
    """The objects that a function's source leads to. It keeps none of them alive."""

    root: Callable[[], Any]
    cells: list[tuple[str, weakref.ref[Any]]] = field(default_factory=list)
    """The cells that it uses, each with the name that the source has for it."""
    outer_cells: list[tuple[str, weakref.ref[Any]]] = field(default_factory=list)
    """The cells that no other cell calls."""
    optimizers: list[weakref.ref[Any]] = field(default_factory=list)
    may_skip: bool = False
    """Whether a call may update more or less often than once."""
    gradients: list[weakref.ref[Any]] = field(default_factory=list)
    differentiates: bool = False
    """Whether it takes a gradient, be it by a function that it makes at each call."""
    _seen: set[tuple[int, ...]] = field(default_factory=set)
    _depth: int = 0

    @classmethod
    def of(cls, called: Any, arguments: Sequence[Any] = ()) -> Reach:
        reach = cls(weakref.ref(getattr(called, "__self__", called) if inspect.ismethod(called) else called))
        reach._visit("", called, arguments, is_sure=True)
        return reach

    def _visit(self, name: str, value: Any, arguments: Sequence[Any], *, is_sure: bool) -> None:
        """Adds the cells and optimizers that a value leads to. `is_sure` says that it is called once."""
        key = (
            (id(getattr(value, "__func__", 0)), id(value.__self__))
            if inspect.ismethod(value)
            else (id(value),)
        )
        if is_cell(value) and is_optimizer(value):
            self._add_optimizer(value, is_sure=is_sure)
        elif members := _container_items(value):
            for label, member in members.items():
                if is_cell(member):
                    self._visit(f"{name}_{label}" if label.isdigit() else label, member, (), is_sure=False)
        elif key not in self._seen and callable(value):
            self._seen.add(key)
            self._visit_callable(name, value, arguments, is_sure=is_sure)

    def _visit_callable(self, name: str, value: Any, arguments: Sequence[Any], *, is_sure: bool) -> None:
        """Adds a cell, function or gradient function, and all that it calls."""
        gradient = inside_gradient(value)
        makes_gradient = value is grad or value is value_and_grad or type(value) is ops.GradOperation
        self.differentiates |= bool(gradient) or makes_gradient
        if gradient:
            self.gradients.append(weakref.ref(value))
            self._visit(name, gradient["fn"], arguments, is_sure=is_sure)
            return
        cell: Any = value.__self__ if inspect.ismethod(value) else value
        is_network = is_cell(cell) and not is_optimizer(cell)
        if is_network:
            self.cells.append((name, weakref.ref(cell)))
            self.outer_cells += [] if self._depth else self.cells[-1:]
        self._depth += is_network
        # In graph mode, one call of it runs a whole sink.
        self.may_skip |= type(value) is types.FunctionType and value.__module__ == DATA_SINK
        if len(self._seen) < _MAX_FUNCTIONS and (function := Function.of(value, arguments)):
            self._visit_source(function, is_sure=is_sure)
        elif is_cell(cell) and (cell is value or value.__name__ == "construct"):
            # Of MindSpore's own train cells, the others skip an update after an overflow, or accumulate.
            is_plain = inspect.unwrap(type(cell).construct) is inspect.unwrap(nn.TrainOneStepCell.construct)
            for child in cell.cells():
                if is_optimizer(child) or not is_builtin(type(child)) or child.cells():
                    self._visit("", child, (), is_sure=is_sure and (is_plain or not is_optimizer(child)))
        self._depth -= is_network

    def _visit_source(self, function: Function, *, is_sure: bool) -> None:
        """Visits each object that a function's source calls or names."""
        for node, runs_once in _calls_and_names(function, function.tree, is_sure=is_sure):
            target = node.func if isinstance(node, ast.Call) else node
            value = function.value_of(target)
            while value is UNKNOWN and isinstance(target, ast.Subscript):  # Any member may be meant.
                target = target.value
                value = function.value_of(target)
            # `model.encoder(x)` uses the model too, though nobody calls it.
            if isinstance(target, (ast.Attribute, ast.Subscript)) and is_cell(value):
                owner = function.value_of(target.value)
                if is_cell(owner) and _variable_name(target.value) and not is_optimizer(owner):
                    self.cells.append((_variable_name(target.value), weakref.ref(owner)))
            given = [function.value_of(each) for each in node.args] if isinstance(node, ast.Call) else []
            name = _variable_name(
                target.value if inspect.ismethod(value) and hasattr(target, "value") else target
            )
            self._visit(name, value, given, is_sure=runs_once and isinstance(node, ast.Call))

    def _add_optimizer(self, optimizer: Any, *, is_sure: bool) -> None:
        is_known = any(each() is optimizer for each in self.optimizers)
        self.may_skip |= is_known or not is_sure or skips_inside(optimizer)
        if not is_known:
            self.optimizers.append(weakref.ref(optimizer))


def skips_inside(optimizer: Any) -> bool:
    """Returns whether a user's optimizer calls the one that it wraps or derives from only now and then."""
    if (function := Function.of(optimizer)) is None:
        return False
    uses = _calls_and_names(function, function.tree, is_sure=True)
    unsure = [
        function.value_of(node.func) for node, is_sure in uses if isinstance(node, ast.Call) and not is_sure
    ]
    branches = (ast.unparse(each) for each in ast.walk(function.tree) if isinstance(each, ast.If))
    return any(map(is_optimizer, unsure)) or any("super(" in each for each in branches)


def _variable_name(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return str(getattr(node.slice, "value", ""))
    name: str = getattr(node, "attr", getattr(node, "id", ""))
    return "" if name == "self" else name.strip("_")


def _calls_and_names(function: Function, node: ast.AST, *, is_sure: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Yields the calls and names below a node, each with whether it runs exactly once."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and is_reference(node):
        yield node, is_sure
        return
    if isinstance(node, ast.Call) and is_reference(node.func):
        yield node, is_sure
        children.remove(node.func)
    elif isinstance(node, ast.If) and type(test := function.value_of(node.test)) is bool:
        children = list(node.body if test else node.orelse)
    elif isinstance(node, (ast.If, ast.IfExp, ast.For, ast.While, ast.ListComp, ast.BoolOp)):
        is_sure = False
    for child in children:
        yield from _calls_and_names(function, child, is_sure=is_sure)
        # What follows a branch that may return need not run.
        is_sure &= not (
            isinstance(child, ast.If) and any(type(each) is ast.Return for each in ast.walk(child))
        )


def is_reference(node: ast.AST) -> bool:
    """Returns whether it is a name with only attributes and indexes after it."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return isinstance(node, ast.Name)
