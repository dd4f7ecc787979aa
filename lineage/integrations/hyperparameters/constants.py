"""Telling a script's constants from its counters and results, by how its source assigns them."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator
from itertools import repeat

_PURE_CALL = re.compile(
    r"int|float|str|bool|dict|list|tuple|min|max|round|abs|pow|Path|pathlib\.Path|os\.getenv|os\.environ\.get"
    r"|os\.path\.(join|expanduser)|(math|np|numpy)\.(sqrt|log|exp|ceil|floor|float32|float64|int32)"
)
_SOURCE = re.compile(r"(?i)sys|os|math|np|numpy|.*(args|cfg|conf|config|opt|options|settings|params)")
_CHANGING_METHODS = ("append", "extend", "add", "insert", "pop")
_COUNTER_NAME = re.compile(r"(?i)^(best|total_loss|running)(_|$)")


class Constants:
    def __init__(self, source: str) -> None:
        self.changing: set[str] = set()
        """Assigned or changed in a loop, counted up, or assigned by a function."""
        self._computed: set[str] = set()
        self._assigned: set[str] = set()
        self._imports: list[tuple[str, str, str]] = []
        self._needs: dict[str, set[str]] = {}
        """The variables that each one is made from, other than modules and configs."""
        with contextlib.suppress(SyntaxError, ValueError):
            self._visit(ast.parse(source), in_loop=False, in_function=False)
        self.fixed = self._assigned - self._computed - self.changing
        """Only ever given literals, arguments, variables of the environment, or sums of such."""
        imported = {name for name, _, _ in self._imports}
        while unsure := {name for name in self.fixed if self._needs[name] - self.fixed - imported}:
            self.fixed -= unsure

    def imported(self, name: str) -> Iterator[tuple[str, str]]:
        """Yields the modules that a name may have come from, each with its name there."""
        for alias, module, original in self._imports:
            if alias in (name, "*") and name not in self._assigned:
                yield module, name if alias == "*" else original

    def _visit(self, node: ast.AST, *, in_loop: bool, in_function: bool) -> None:
        """Sorts the globals that this node and those below it assign into changing, computed and plain."""
        if isinstance(node, ast.Global):
            self.changing.update(node.names)
        elif isinstance(node, ast.ImportFrom) and not in_function:
            self._imports += [(each.asname or each.name, node.module or "", each.name) for each in node.names]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _CHANGING_METHODS:
            # `history["loss"].append(...)` makes a result of it, but a script may add to `config["layers"]`.
            is_direct = isinstance(getattr(node.func, "value", 0), ast.Name)
            names = _base_variable(node.func)
            self.changing.update(each for each in names if is_direct or not _SOURCE.fullmatch(each))
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)) and node.value:
            is_repeated = in_loop or isinstance(node, ast.AugAssign)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._note_assignment(target, node.value, is_repeated, in_function)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and not in_function:
            self.changing.update({node.id} if in_loop else ())
            self._computed.update({node.id} - self._assigned)
        in_loop |= isinstance(node, (ast.For, ast.While))
        if isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)):
            in_function, in_loop = True, False
        for child in ast.iter_child_nodes(node):
            self._visit(child, in_loop=in_loop, in_function=in_function)

    def _note_assignment(
        self, target: ast.expr, value: ast.expr, is_repeated: bool, in_function: bool
    ) -> None:
        """Records one target of an assignment. `is_repeated` is for one in a loop, or with `+=`."""
        if isinstance(target, (ast.Tuple, ast.List)):
            values = getattr(value, "elts", ())
            for each, its in zip(target.elts, values if len(values) == len(target.elts) else repeat(value)):
                self._note_assignment(each, its, is_repeated, in_function)
        elif not isinstance(target, ast.Name):
            # `best["accuracy"] = score` makes a result of it, but a sweep may set `config["lr"]`.
            names = {each for each in _base_variable(target) if not _SOURCE.fullmatch(each)}
            self.changing.update(names if is_repeated or in_function else ())
        elif not in_function:
            self._assigned.add(target.id)
            used = self._needs.setdefault(target.id, set())
            if _COUNTER_NAME.search(target.id) or not _is_constant(value, used):
                self._computed.add(target.id)


def _base_variable(node: ast.expr) -> set[str]:
    """Returns `a` for `a.b[0]`, or nothing where no variable is at the base."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _is_constant(node: ast.AST, used: set[str]) -> bool:
    """Returns whether an expression is constant if its variables are. Adds their names to `used`."""
    if isinstance(node, ast.Name) and not _SOURCE.fullmatch(node.id):
        used.add(node.id)
    if isinstance(node, ast.Call):
        is_pure = _PURE_CALL.fullmatch(ast.unparse(node.func)) is not None
        return is_pure and all(_is_constant(each, used) for each in (*node.args, *node.keywords))
    is_plain = not isinstance(node, (ast.Lambda, ast.comprehension))
    return is_plain and all(_is_constant(each, used) for each in ast.iter_child_nodes(node))
