"""The `lineage` command. Each module here parses, calls the library and prints.

`--help` loads all of them, so they import the library inside their functions.
"""

from __future__ import annotations

import importlib.util
import logging
from typing import Any

import click

from lineage import LineageError, __version__
from lineage.commands.render.terminal import inert, warn

# Each is a module of this package that defines `command`.
_COMMANDS = (
    "run",
    "train",
    "fake",
    "ls",
    "show",
    "diff",
    "trace",
    "impact",
    "verify",
    "tag",
    "note",
    "restore",
    "reproduce",
    "check",
    "importance",
    "report",
    "view",
    "export",
)
_COMMANDS = tuple(name for name in _COMMANDS if importlib.util.find_spec(f"{__name__}.{name}"))  # type: ignore[assignment]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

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
    """Record, query, compare and trace what produced a MindSpore model."""
