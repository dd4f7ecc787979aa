"""The `lineage` command. Each module here parses, calls the library and prints.

`--help` loads all of them, so they import the library inside their functions.
"""

from __future__ import annotations

import importlib
import logging
from typing import Any

import click

from lineage import LineageError, __version__
from lineage.commands.render.output import inert, warn

# Each command is a module of this package that defines `command`.
_SECTIONS = {
    "Make runs": ("run", "train", "fake"),
    "Compare": ("ls", "show", "logs", "diff", "importance"),
    "Trace and prove": ("trace", "impact", "verify", "audit", "restore", "reproduce"),
    "Label and clean up": ("tag", "note", "gc", "rm"),
    "View and share": ("report", "view", "check", "export", "pack"),
}
_COMMANDS = [name for names in _SECTIONS.values() for name in names]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, _COMMANDS))
        for title, names in _SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            room = formatter.width - widest - 4
            rows = [(name.ljust(widest), each.get_short_help_str(room)) for name, each in commands.items()]
            with formatter.section(title):
                formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        handler = _Warnings(logging.WARNING)
        logging.getLogger("lineage").addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except LineageError as error:
            raise click.ClickException(inert(str(error))) from error
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(inert(message)) from error
        finally:
            logging.getLogger("lineage").removeHandler(handler)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mindlineage")
def main() -> None:
    """Record, query, compare and trace what produced a MindSpore model.

    \b
    To record a script as it is:  lineage run -- python train.py
    Or add a callback to it:      lineage.TrainLineage("runs/first")
    """
