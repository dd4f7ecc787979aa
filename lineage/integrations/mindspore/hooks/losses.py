"""Which result of a training step is its loss, and which function made it."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mindspore import Tensor

from lineage.integrations.mindspore.hooks.source import UNKNOWN, Function, inside_gradient, is_cell

Place = tuple[int, ...]
"""The indexes that lead to a value in nested tuples."""

_LOSS_NAME = re.compile(r"(?i)^(?!.*scal)(.*(loss|cost|objective).*|err_?[dg].*)$")
_LOSS_FUNCTION = re.compile(r"(?i)loss|entropy|criterion|kl_div|\bmse\b")
_KEEPING = ("depend", "Depend", "stop_gradient", "unscale", "mean", "reduce_mean", "astype", "squeeze")
_SCALE_NAME = re.compile(
    r"(?i)_?((loss|amp|grad)_?scal(e|ing)(_value|_factor)?|scale_value|scal(e|ing)_sens\w*)"
)
_USUAL_SCALES = {2**power for power in range(10, 25)}
_MAX_DEPTH = 8


@dataclass(frozen=True)
class _Found:
    name: str
    place: Place
    is_differentiated: bool = False


def places_of_losses(called: Any, arguments: Sequence[Any]) -> dict[str, Place]:
    """Where a compiled function returns its losses. What was differentiated counts before a mere name."""
    found = list(_returned(called, arguments, 0))
    for chosen in (
        [each for each in found if each.is_differentiated],
        [each for each in found if each.name in ("loss", "total_loss")],
    ):
        if chosen:
            return {each.name: each.place for each in chosen}
    return {each.name: each.place for each in found}


def _returned(called: Any, arguments: Sequence[Any], depth: int) -> Iterator[_Found]:
    if gradient := inside_gradient(called):
        if getattr(gradient.get("grad_"), "get_value", False):
            yield _Found("loss", (0,), is_differentiated=True)
    elif function := Function.of(called, arguments):
        if result := _result_of(function):
            yield from _losses_in(function, result, depth)
    elif is_cell(cell := getattr(called, "__self__", called)) and hasattr(cell, "optimizer"):
        yield _Found("loss", (), is_differentiated=True)  # MindSpore's own train cells return the loss first.


def _result_of(function: Function) -> ast.expr | None:
    if isinstance(function.tree, ast.Lambda):
        return function.tree.body
    last = getattr(function.tree, "body", [None])[-1]
    while isinstance(last, ast.If):
        last = (last.orelse or last.body)[-1]
    return last.value if isinstance(last, ast.Return) else None


def _losses_in(function: Function, node: ast.expr, depth: int) -> Iterator[_Found]:
    node = _bare(function, node)
    if depth > _MAX_DEPTH:
        return
    if isinstance(node, (ast.Tuple, ast.List)):
        for index, item in enumerate(node.elts):
            for each in _losses_in(function, item, depth):
                yield _Found(each.name, (index, *each.place), each.is_differentiated)
    elif isinstance(node, ast.Call):
        maker = _origin(function, node.func)[0] if isinstance(node.func, ast.Name) else node.func
        if isinstance(maker, ast.Call) and "value_and_grad" in ast.unparse(maker.func):
            yield _Found("loss", (0,), is_differentiated=True)
        else:
            given = [function.value_of(each) for each in node.args]
            yield from _returned(function.value_of(node.func), given, depth + 1)
    elif isinstance(node, ast.Name):
        yield from _losses_in_variable(function, node, depth)


def _losses_in_variable(function: Function, node: ast.Name, depth: int) -> Iterator[_Found]:
    value, place = _origin(function, node)
    inner = [] if value is None else list(_losses_in(function, value, depth + 1))
    # A loss that comes with other results is the first of them, so its place may go on with zeros.
    held = [each for each in inner if (*each.place, 0, 0)[: len(place)] == place]
    for each in held:
        rest = each.place[len(place) :]
        yield _Found(node.id if len(held) == 1 else each.name, rest, each.is_differentiated)
    if not held and _LOSS_NAME.search(node.id):
        yield _Found(node.id, ())


def _origin(function: Function, name: ast.Name) -> tuple[ast.expr | None, Place]:
    """What was last assigned to a variable before this use, and the variable's place in it."""
    earlier = [
        (node.lineno, node.value if isinstance(node, ast.Assign) else None, place)
        for node in ast.walk(function.tree)
        if isinstance(node, (ast.Assign, ast.AugAssign)) and (node.end_lineno or 0) < name.lineno
        for place in _places(node.targets[0] if isinstance(node, ast.Assign) else node.target, name.id)
    ]
    return max(earlier, key=lambda each: each[0])[1:] if earlier else (None, ())


def _places(target: ast.expr, name: str) -> Iterator[Place]:
    if isinstance(target, ast.Name) and target.id == name:
        yield ()
    for index, item in enumerate(getattr(target, "elts", ())):
        yield from ((index, *place) for place in _places(item, name))


def _bare(function: Function, node: ast.expr) -> ast.expr:
    """Without the calls around it that keep a loss the loss, such as `ops.depend(loss, ...)`."""
    while isinstance(node, ast.Call):
        callee = node.func.func if isinstance(node.func, ast.Call) else node.func
        name = getattr(callee, "attr", getattr(callee, "id", ""))
        if name not in _KEEPING:
            break
        is_method = name in ("mean", "astype", "squeeze") and isinstance(callee, ast.Attribute)
        if is_method and not inspect.ismodule(function.value_of(callee.value)):  # type: ignore[attr-defined]
            node = callee.value  # type: ignore[attr-defined]
        elif node.args:
            node = node.args[0]
        else:
            break
    return node


def makers_of_loss(differentiated: Any, arguments: Sequence[Any] = ()) -> tuple[Any, Any]:
    """The function whose result is the loss, and the scale that it was multiplied by. Either may be None.

    The scale is UNKNOWN where the source shows one, but not its value.
    """
    function, scale = Function.of(differentiated, arguments), None
    node = function and _result_of(function)
    node = node.elts[0] if isinstance(node, ast.Tuple) else node
    while function and node:
        node = _bare(function, node)
        callee = function.value_of(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Name):
            node = _origin(function, node)[0]
        elif isinstance(node, ast.Call) and node.args and _is_scaling(callee):
            scale, node = callee.__self__.scale_value, node.args[0]  # type: ignore[union-attr]
        elif factors := _scaled_by_hand(node):
            node, scale = factors[0], function.value_of(factors[1])
            scale = scale if isinstance(scale, (int, float, Tensor)) else UNKNOWN
        else:
            is_loss = inspect.isfunction(callee) and _LOSS_FUNCTION.search(callee.__name__)
            return callee if is_loss else None, scale
    return None, scale


def _scaled_by_hand(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    """The loss and the factor in `loss * loss_scale` or `1024 * loss`. Other factors are weights."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        for loss, factor in ((node.left, node.right), (node.right, node.left)):
            is_usual = isinstance(factor, ast.Constant) and factor.value in _USUAL_SCALES
            if is_usual or _SCALE_NAME.fullmatch(getattr(factor, "attr", getattr(factor, "id", ""))):
                return loss, factor
    return None


def _is_scaling(callee: Any) -> bool:
    return inspect.ismethod(callee) and callee.__name__ == "scale" and hasattr(callee.__self__, "scale_value")


def loss_at(result: Any, place: Place) -> Any:
    """The tensor there, or the first of several. None if the result is not as the source suggested."""
    for index in place:
        result = result[index] if isinstance(result, (tuple, list)) and index < len(result) else None
    while isinstance(result, (tuple, list)) and result:
        result = result[0]
    return result if isinstance(result, Tensor) else None


def loss_among(outputs: Any, *, has_aux: bool) -> Any:
    """A differentiated function's loss. Without `has_aux` its outputs are added up, so two give none."""
    if has_aux or not isinstance(outputs, (tuple, list)):
        return loss_at(outputs, ())
    numbers = [each for each in outputs if isinstance(each, Tensor) and each.size == 1]
    return numbers[0] if len(numbers) == 1 and numbers[0] is outputs[0] else None
