"""`lineage restore`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence

import click

from lineage.commands.options import format_option
from lineage.commands.render.output import inert, warn, write_json, write_lines

checkout_option = click.option(
    "--checkout", metavar="DIR", help="For a run without a snapshot: a git checkout that has its commit."
)


@click.command("restore")
@click.argument("run", metavar="RUN")
@click.argument("folder", metavar="FOLDER")
@click.option("--attempt", metavar="N", type=int, help="Of a resumed run. [default: the last]")
@checkout_option
@format_option
def command(run: str, folder: str, attempt: int | None, checkout: str | None, output_format: str) -> None:
    """Write a run's code and config files into FOLDER, and print its command.

    A requirements file has the recorded versions. Nothing is overwritten.
    """
    from lineage.reproducing import restore_run

    result = restore_run(run, folder, attempt=attempt, checkout=checkout)
    if output_format == "json":
        write_json(result)
        return
    for warning in result.warnings:
        warn(warning)
    origin = f"commit {result.commit[:12]}, as it has no snapshot" if result.commit else "its snapshot"
    count = f"{len(result.files)} file{'s' * (len(result.files) != 1)}"
    lines = [f"Restored {count} of {run} from {origin}. To run it:"]
    if result.requirements:
        lines.append(f"  pip install -r {shlex.quote(os.path.join(folder, result.requirements))}")
    working = os.path.normpath(os.path.join(folder, result.working_folder))
    lines += shell_lines(working, result.variables, result.command)
    if result.launcher:
        lines.append(f"It was started by: {shlex.join(result.launcher)}")
    write_lines(map(inert, lines))


def shell_lines(folder: str, variables: Mapping[str, str], words: Sequence[str]) -> list[str]:
    settings = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in variables.items()]
    return [f"  cd {shlex.quote(folder)}", f"  {' '.join([*settings, shlex.join(words)])}"]
