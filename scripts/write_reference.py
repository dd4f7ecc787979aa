"""Writes the reference pages of the command line and the Python API from the code: `make docs`."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
import sys
from pathlib import Path

import click

from lineage.commands import main

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = (
    "lineage lineage.run lineage.query lineage.reproducing lineage.exporting lineage.packing lineage.cleanup "
    "lineage.staging lineage.staging.openi lineage.synthetic lineage.viewing"
)
NOTICE = "<!-- Written by `make docs` from the code. Change the code, and not this page. -->\n"


def command_line() -> str:
    parts = [
        "# Command line\n",
        NOTICE,
        "Commands exit with 0 for success, 1 for failure and 2 for misuse.\n",
    ]

    def add(command, name, parent):
        context = click.Context(command, parent, name, terminal_width=110, **command.context_settings)
        parts.append(f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n")
        for each in command.list_commands(context) if isinstance(command, click.Group) else ():
            add(command.get_command(context, each), each, context)

    add(main, "lineage", None)
    return "\n".join(parts)


def tree_of(module: str) -> ast.Module:
    """The source is read and not imported, so that the page is the same without MindSpore or an extra."""
    path = ROOT.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8"))


def definition_of(module: str, name: str) -> ast.AST | None:
    tree = tree_of(module)
    if defined := [node for node in tree.body if getattr(node, "name", None) == name]:
        return defined[-1]  # Any before it are overloads.
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return definition_of(node.module, name)
    return None


def public_names(module: str) -> list[str]:
    """`__all__`, and the names that need MindSpore, which it leaves out."""
    imports = (node for node in ast.walk(tree_of(module)) if isinstance(node, ast.ImportFrom))
    lazy = [each.name for node in imports for each in node.names if each.asname == each.name]
    return sorted({*importlib.import_module(module).__all__, *lazy}, key=str.lower)


def signature(name: str, function: ast.FunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args))
    returns = (
        f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    )
    return f"{name}({arguments}){returns}"


def prose(node: ast.AST) -> str:
    return f"{text}\n" if (text := ast.get_docstring(node)) else ""


def one_line(text: str) -> str:
    return " ".join(inspect.cleandoc(text).split())


def members(kind: ast.ClassDef) -> list[str]:
    lines = []
    for node, after in zip(kind.body, [*kind.body[1:], None]):
        has_note = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
        note = after.value.value if has_note else ""
        if isinstance(node, ast.AnnAssign):
            head = f"{node.target.id}: {ast.unparse(node.annotation)}"
        elif isinstance(node, ast.Assign):
            head = ast.unparse(node.targets[0])
        elif isinstance(node, ast.FunctionDef):
            is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
            head = f"{node.name}: {ast.unparse(node.returns)}" if is_property else signature(node.name, node)
            note = ast.get_docstring(node) or ""
        else:
            continue
        if not head.startswith("_"):
            lines.append(f"- `{head}` {one_line(note)}".rstrip())
    return lines


def entry(name: str, node: ast.AST) -> str:
    functions = [each for each in getattr(node, "body", ()) if getattr(each, "name", "") == "__init__"]
    called = node if isinstance(node, ast.FunctionDef) else next(iter(functions), None)
    parts = [f"### {name}\n", f"```py\n{signature(name, called)}\n```\n" if called else "", prose(node)]
    if isinstance(node, ast.ClassDef) and (lines := members(node)):
        parts.append("\n".join(lines) + "\n")
    return "\n".join(filter(None, parts))


def python_api() -> str:
    parts, seen = ["# Python API\n", NOTICE, "These names are public. All others may change.\n"], set()
    for module in PUBLIC.split():
        parts += [f"## {module}\n", prose(tree_of(module))]
        for name in public_names(module):
            if (node := definition_of(module, name)) and (key := (name, ast.dump(node))) not in seen:
                seen.add(key)
                parts.append(entry(name, node))
            else:
                parts.append(f"### {name}\n\n{'As above.' if node else 'A constant.'}\n")
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    pages = {"command-line.md": command_line(), "python-api.md": python_api()}
    paths = {ROOT / "docs/reference" / name: text for name, text in pages.items()}
    if "--check" in sys.argv:
        stale = [path.name for path, text in paths.items() if path.read_text("utf-8") != text]
        sys.exit(f"{', '.join(stale)}: out of date, run `make docs`" if stale else 0)
    for path, text in paths.items():
        path.write_text(text, "utf-8")
