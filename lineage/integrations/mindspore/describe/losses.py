"""Which result of a training step is its loss, and which function made it."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mindspore import Tensor

from lineage.integrations.mindspore.describe.networks import cells_in, is_loss, is_optimizer
from lineage.integrations.mindspore.describe.source import UNKNOWN, Function, inside_gradient, is_cell

Place = tuple[int, ...]
"""The indexes that lead to a value in nested tuples."""
_Statement = tuple[ast.AST, bool]
"""With whether it runs at every call."""

_LOSS_NAME = re.compile(r"(?i)^(?!.*scal)(.*(loss|cost|objective).*|err_?[dg].*)$")
_LOSS_FUNCTION = re.compile(r"(?i)loss|entropy|criterion|kl_div|\bmse\b")
_KEEPING = ("depend", "Depend", "stop_gradient", "unscale", "mean", "reduce_mean", "astype", "to", "squeeze")
_METHODS = ("sum", "mean", "astype", "squeeze", "to", "float", "half", "value")
_SCALE_NAME = re.compile(
    r"(?i)_?((loss|amp|grad)_?scal(e|ing)(_value|_factor)?|scale_value|scal(e|ing)_sens\w*)"
)
_CASTS = ("to", "astype", "cast", "Cast", "Tensor", "tensor", "float", "half", "value", "scalar_to_tensor")
_ARITHMETIC = ("add", "square", "abs", "pow", "sqrt", "log", "norm")
_USUAL_SCALES = {2**power for power in range(7, 33)}
_MAX_DEPTH = 8
FORMULA = object()
"""Stands for the maker of a loss that no one loss function returns."""


@dataclass(frozen=True)
class _Loss:
    name: str
    place: Place
    is_differentiated: bool = False
    is_scaled: bool = False
    is_tied: bool = False
    """It is returned as `depend(loss, optimizer(gradients))`."""


def places_of_losses(called: Any, arguments: Sequence[Any]) -> dict[str, Place]:
    """Returns where a compiled function returns its losses. What was differentiated counts before a name."""
    # A compiled gradient function's own result is unscaled by whoever reads it.
    found = [
        each
        for each in _returned_losses(called, arguments, 0)
        if not each.is_scaled or inside_gradient(called)
    ]
    for chosen in (
        [each for each in found if each.is_differentiated],
        [each for each in found if each.name in ("loss", "total_loss")],
        [each for each in found if each.is_tied],
    ):
        if chosen:
            return {each.name: each.place for each in chosen}
    return {each.name: each.place for each in found}


def place_under_model(train_cell: Any) -> Place | None:
    """Returns where a train cell of `Model` has its loss: first, unless the source shows otherwise."""
    places = list(places_of_losses(train_cell, ()).values())
    is_scaled = (
        any(each.is_scaled for each in _returned_losses(train_cell, (), 0))
        or makers_of_loss(train_cell)[1] is not None
    )
    return places[0] if len(places) == 1 else None if is_scaled else ()


def _returned_losses(called: Any, arguments: Sequence[Any], depth: int) -> list[_Loss]:
    """Returns the losses that a function or cell returns, by its source, each with its place."""
    if gradient := inside_gradient(called):
        gives_value = getattr(gradient.get("grad_"), "get_value", False)
        is_scaled = makers_of_loss(gradient["fn"], arguments)[1] is not None
        return [_Loss("loss", (0,), is_differentiated=True, is_scaled=is_scaled)] if gives_value else []
    if function := Function.of(called, arguments):
        return _losses_in_all_branches(
            [_losses_in(function, each, depth) for each in _return_expressions(function)]
        )
    if not (is_cell(cell := getattr(called, "__self__", called)) and hasattr(cell, "optimizer")):
        return []
    # MindSpore's own train cells return the loss first.
    is_scaled = makers_of_loss(getattr(cell, "network", None))[1] is not None
    return [_Loss("loss", (), is_differentiated=True, is_scaled=is_scaled)]


def _losses_in_all_branches(branches: list[list[_Loss]]) -> list[_Loss]:
    """Returns the losses that stand at the same place whichever branch runs. `(loss, ...)` is as `loss`."""

    def key(found: _Loss) -> Place:
        return (*found.place, *[0] * _MAX_DEPTH)[:_MAX_DEPTH]

    shared = [set(map(key, each)) for each in branches]
    shortest = min(branches, key=lambda branch: sum(len(each.place) for each in branch), default=[])
    scaled = {key(each) for branch in branches for each in branch if each.is_scaled}
    kept = [each for each in shortest if all(key(each) in places for places in shared)]
    return [replace(each, is_scaled=key(each) in scaled) for each in kept]


def _reachable_statements(
    function: Function, body: Sequence[ast.AST], *, is_sure: bool = True
) -> list[_Statement]:
    """Returns those that can run, without branches that a constant flag rules out and inner functions."""
    found: list[_Statement] = []
    for node in body:
        if isinstance(node, ast.If) and type(test := function.value_of(node.test)) is bool:
            found += _reachable_statements(function, node.body if test else node.orelse, is_sure=is_sure)
        elif not isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.expr)):
            inner = list(ast.iter_child_nodes(node))
            below = _reachable_statements(function, inner, is_sure=is_sure and isinstance(node, ast.With))
            found += [(node, is_sure), *below]
        if found and isinstance(found[-1][0], ast.Return) and found[-1][1]:
            break
    return found


def _return_expressions(function: Function) -> list[ast.expr]:
    if isinstance(function.tree, ast.Lambda):
        return [function.tree.body]
    statements = _reachable_statements(function, getattr(function.tree, "body", []))
    return [node.value or ast.Constant(None) for node, _ in statements if isinstance(node, ast.Return)]


def _losses_in(function: Function, node: ast.expr, depth: int) -> list[_Loss]:
    """Returns the losses in the value of an expression, each with its place in that value."""
    if (bare := _strip_wrapping_calls(function, node)) is not node:
        is_unscaled = any(isinstance(it, ast.Call) and _called_name(it) == "unscale" for it in ast.walk(node))
        found = _losses_in(function, bare, depth)
        if not any(each.is_differentiated for each in found):
            found = _loss_tied_to_update(function, node, depth) or found
        return [replace(each, is_scaled=each.is_scaled and not is_unscaled) for each in found]
    if depth > _MAX_DEPTH:
        return []
    if isinstance(node, (ast.Tuple, ast.List)):
        items = ((index, _losses_in(function, item, depth)) for index, item in enumerate(node.elts))
        return [replace(each, place=(index, *each.place)) for index, found in items for each in found]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        is_unscaled = _as_loss_scale(function, node.right) is not None
        return [
            replace(it, is_scaled=it.is_scaled and not is_unscaled)
            for it in _losses_in(function, node.left, depth)
        ]
    if isinstance(node, ast.IfExp):
        return _losses_in_all_branches(
            [_losses_in(function, each, depth) for each in (node.body, node.orelse)]
        )
    if isinstance(node, ast.Call):
        return _losses_of_call(function, node, depth)
    if isinstance(node, ast.Name):
        origins = _last_assignments(function, node) or [(None, ())]
        return _losses_in_all_branches(
            [_losses_in_variable(function, node.id, *each, depth) for each in origins]
        )
    return []


def _loss_tied_to_update(function: Function, node: ast.expr, depth: int) -> list[_Loss]:
    """Returns the `x` of `depend(x, optimizer(gradients))`, if a forward call has returned it."""
    if not (isinstance(node, ast.Call) and _called_name(node).lower() == "depend" and len(node.args) == 2):
        return []
    loss, update = node.args
    updates = [each for each, _ in _last_assignments(function, update)] or [update]
    if not any(isinstance(it, ast.Call) and is_optimizer(function.value_of(it.func)) for it in updates):
        return []
    if not (isinstance(loss, ast.Name) and _comes_from_cell(function, loss)):
        return []
    is_scaled = _maker_and_scale(function, loss, depth + 1)[1] is not None
    return [_Loss(loss.id, (), is_scaled=is_scaled, is_tied=True)]


def _comes_from_cell(function: Function, node: ast.expr | None) -> bool:
    """Returns whether it is a cell's result or a part of one, which may have gone through variables."""
    if isinstance(node, ast.Name) and (origins := _last_assignments(function, node)):
        return all(_comes_from_cell(function, each) for each, _ in origins)
    return isinstance(node, ast.Call) and is_cell(function.value_of(node.func))


def _losses_of_call(function: Function, node: ast.Call, depth: int) -> list[_Loss]:
    """Returns the losses in a call's result. That of `value_and_grad` has its loss first."""
    makers = [each[0] for each in _last_assignments(function, node.func)] or [node.func]
    gradients = [it for it in makers if isinstance(it, ast.Call) and "value_and_grad" in ast.unparse(it.func)]
    if len(gradients) < len(makers):
        return _returned_losses(
            function.value_of(node.func), list(map(function.value_of, node.args)), depth + 1
        )
    scales = [makers_of_loss(function.value_of(each.args[0]))[1] for each in gradients if each.args]
    return [_Loss("loss", (0,), is_differentiated=True, is_scaled=any(it is not None for it in scales))]


def _losses_in_variable(
    function: Function, name: str, value: ast.expr | None, place: Place, depth: int
) -> list[_Loss]:
    """Returns the losses in a variable that was assigned the part of `value` at `place`."""
    inner = [] if value is None else _losses_in(function, value, depth + 1)
    # A loss that comes with other results is the first of them, so its place may go on with zeros.
    held = [each for each in inner if (*each.place, 0, 0)[: len(place)] == place]
    if not held:
        # A name counts only for what a call returned, and not beside what was differentiated.
        is_result = (
            value and isinstance(_strip_wrapping_calls(function, value), ast.Call) and _LOSS_NAME.search(name)
        )
        if not (value and is_result) or any(each.is_differentiated for each in inner):
            return []
        return [_Loss(name, (), is_scaled=_maker_and_scale(function, value, depth + 1)[1] is not None)]
    return [
        replace(each, name=name if len(held) == 1 else each.name, place=each.place[len(place) :])
        for each in held
    ]


def _last_assignments(function: Function, name: ast.expr) -> list[tuple[ast.expr | None, Place]]:
    """Returns what may last have been assigned to a variable before this use, each with its place in that."""
    found: list[tuple[ast.expr | None, Place]] = []
    body = getattr(function.tree, "body", None)
    if not (isinstance(name, ast.Name) and isinstance(body, list)):
        return found
    for node, is_sure in _reachable_statements(function, body):
        if isinstance(node, (ast.Assign, ast.AugAssign)) and (node.end_lineno or 0) < name.lineno:
            target, value = node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value
            if isinstance(node, ast.AugAssign):
                value = ast.BinOp(node.target, node.op, value)
            for place in _places_in_target(target, name.id):
                found = [*([] if is_sure else found), _index_into_tuples(value, place)]
    return found


def _index_into_tuples(value: ast.expr, place: Place) -> tuple[ast.expr, Place]:
    """Follows `place` into literal tuples. Returns the item, and the rest of the place."""
    while place and isinstance(value, ast.Tuple) and place[0] < len(value.elts):
        value, place = value.elts[place[0]], place[1:]
    return value, place


def _places_in_target(target: ast.expr, name: str) -> Iterator[Place]:
    """Yields where a variable stands in an assignment's target, such as `(loss, _), grads`."""
    if isinstance(target, ast.Name) and target.id == name:
        yield ()
    for index, item in enumerate(getattr(target, "elts", ())):
        yield from ((index, *place) for place in _places_in_target(item, name))


def _strip_wrapping_calls(function: Function, node: ast.expr, around: Sequence[str] = _KEEPING) -> ast.expr:
    """Strips the calls around a value that keep it what it is, such as `ops.depend(loss, ...)`."""
    while isinstance(node, ast.Call) and _called_name(node) in around:
        owner = getattr(node.func, "value", None)
        is_method = owner is not None and _called_name(node) in _METHODS
        if owner and is_method and not inspect.ismodule(function.value_of(owner)):
            node = owner
        elif node.args:
            node = node.args[0]
        else:
            break
    return node


def _called_name(node: ast.Call) -> str:
    callee = node.func.func if isinstance(node.func, ast.Call) else node.func
    return str(getattr(callee, "attr", getattr(callee, "id", "")))


def makers_of_loss(differentiated: Any, arguments: Sequence[Any] = (), depth: int = 0) -> tuple[Any, Any]:
    """Returns the function whose result is the loss, and the loss scale. Either may be None.

    The scale is UNKNOWN where the source shows a factor that may be one, but does not prove it or its value.
    """
    function = Function.of(differentiated, arguments)
    if function is None and is_cell(differentiated) and "_loss_fn" in differentiated._cells:  # WithLossCell
        return None, makers_of_loss(differentiated._loss_fn, (), depth + 1)[1]
    if function is None or depth > _MAX_DEPTH:
        return None, None
    return _common_maker_and_scale(
        [_maker_and_scale(function, each, depth) for each in _return_expressions(function)]
    )


def is_only_a_term(loss_name: str | None, network: Any) -> bool:
    """Returns whether the cell that holds a loss of this class returns a sum or a formula instead."""
    holders = (it for it in cells_in(network) if loss_name in [type(each).__name__ for each in it.cells()])
    return any(makers_of_loss(each)[0] is FORMULA for each in holders)


def _common_maker_and_scale(branches: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Returns the loss function and the loss scale on which all branches agree."""
    maker, scale = branches[0] if branches else (None, None)
    return (
        maker if all(each is maker for each, _ in branches) else None,
        scale if all(each is scale for _, each in branches) else UNKNOWN,
    )


def _maker_and_scale(function: Function, node: ast.expr, depth: int) -> tuple[Any, Any]:
    """Returns the loss function and the loss scale behind an expression, as `makers_of_loss` does."""
    node = node.elts[0] if isinstance(node, ast.Tuple) and node.elts else node
    is_unscaled = isinstance(node, ast.Call) and _called_name(node) == "unscale"
    node = _strip_wrapping_calls(function, node, (*_KEEPING, "sum"))
    callee: Any = function.value_of(node.func) if isinstance(node, ast.Call) else None
    if is_unscaled or depth > 2 * _MAX_DEPTH:
        return None, None
    if isinstance(node, ast.Name):
        origins = _last_assignments(function, node)
        return _common_maker_and_scale(
            [_maker_and_scale(function, it, depth + 1) for it, place in origins if it and not any(place)]
        )
    if isinstance(node, ast.Call) and node.args and _called_name(node) == "scale":
        scale = getattr(getattr(callee, "__self__", None), "scale_value", UNKNOWN)
        return _maker_and_scale(function, node.args[0], depth + 1)[0], scale
    for loss, factor in itertools.permutations(_factors(function, node), 2):
        if (scale := _as_loss_scale(function, factor)) is not None:
            return _maker_and_scale(function, loss, depth + 1)[0], scale
    if isinstance(node, ast.Call):
        maker, scale = makers_of_loss(callee, list(map(function.value_of, node.args)), depth + 1)
        if inspect.isfunction(callee) and _LOSS_FUNCTION.search(callee.__name__):
            return callee, scale
        is_named = is_cell(callee) and is_loss(_called_name(node), callee)
        return None if is_named else FORMULA if _called_name(node) in _ARITHMETIC else maker, scale
    if isinstance(node, ast.BinOp) and isinstance(
        node.op, ast.Div
    ):  # As by the number of accumulated batches.
        maker, scale = _maker_and_scale(function, node.left, depth + 1)
        return maker, scale if _as_loss_scale(function, node.right) is None else None
    return FORMULA if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Mult) else None, None


def _factors(function: Function, node: ast.expr) -> list[ast.expr]:
    """Returns the two factors of a product, or none for any other expression."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return [node.left, node.right]
    if isinstance(node, ast.Call) and _called_name(node) in ("mul", "Mul", "multiply"):
        return node.args if len(node.args) == 2 else [getattr(node.func, "value", node.func), *node.args]
    return []


def _as_loss_scale(function: Function, factor: ast.expr) -> Any:
    """Returns a loss scale's value. A large power of two that has no such name may as well be a weight."""
    is_named = False
    for _ in range(_MAX_DEPTH):
        factor = _strip_wrapping_calls(function, factor, _CASTS)
        is_named |= bool(_SCALE_NAME.fullmatch(getattr(factor, "attr", getattr(factor, "id", ""))))
        origins = _last_assignments(function, factor)
        if len(origins) != 1 or origins[0][0] is None or origins[0][1]:
            break
        factor = origins[0][0]
    value = function.value_of(factor)
    if is_named:
        return value if isinstance(value, (int, float, Tensor)) else UNKNOWN
    text = ast.unparse(factor)
    is_usual = (isinstance(value, (int, float)) and value in _USUAL_SCALES) or re.match(
        r"2(\.0)? \*\* \d", text
    )
    is_scale = re.search(r"(?i)scale(r|_?value)|loss_?scal", text) or (
        "scal" in text and isinstance(value, Tensor)
    )
    return UNKNOWN if is_usual or is_scale else None


def loss_at(result: Any, place: Place) -> Any:
    """Returns the tensor at a place, or the first of several. None if the result has another form."""
    for index in place:
        result = result[index] if isinstance(result, (tuple, list)) and index < len(result) else None
    while isinstance(result, (tuple, list)) and result:
        result = result[0]
    return result if isinstance(result, Tensor) else None


def loss_among(outputs: Any, *, has_aux: bool) -> Any:
    """Returns a differentiated function's loss. Without `has_aux` outputs are summed, so two give None."""
    if has_aux or not isinstance(outputs, (tuple, list)):
        return loss_at(outputs, ())
    numbers = [each for each in outputs if isinstance(each, Tensor) and each.size == 1]
    return numbers[0] if len(numbers) == 1 and numbers[0] is outputs[0] else None
