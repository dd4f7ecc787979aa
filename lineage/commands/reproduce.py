"""`lineage reproduce`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lineage.commands.options import format_option
from lineage.commands.render.terminal import inert, warn
from lineage.commands.restore import checkout_option, shell_lines

if TYPE_CHECKING:
    from lineage.reproducing import Plan, Reproduction


def _moves(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    moves = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not (old and new):
            raise click.BadParameter(f"{inert(pair)!r} is not OLD=NEW.")
        moves[old] = new
    return moves


@click.command("reproduce")
@click.argument("run", metavar="RUN")
@click.option("--data", metavar="OLD=NEW", multiple=True, callback=_moves, help="Where an input is now.")
@click.option("--epochs", metavar="N", type=click.IntRange(1), help="Stop after N epochs, and compare those.")
@click.option("--other-data", is_flag=True, help="Run even if an input has changed or is missing.")
@click.option("--folder", metavar="DIR", help="Where to run, and keep the result. [default: a temporary one]")
@click.option(
    "--no-sandbox", is_flag=True, help="Run where there is no sandbox. It may overwrite your files."
)
@checkout_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask before the stored code is executed.")
@format_option
def command(run: str, yes: bool, no_sandbox: bool, output_format: str, **options: Any) -> None:
    """Run a run's stored code again, and say whether the weights come out the same.

    Exits with 0 only if they are identical. It runs in a sandbox, where all writes go to a scratch folder.
    """
    from lineage.commands.render.output import write_json, write_lines
    from lineage.process.signals import handling
    from lineage.reproducing import reproduce_run

    def show_and_ask(plan: Plan) -> None:
        for warning in plan.warnings:
            warn(warning)
        if no_sandbox:
            warn("without the sandbox, a write to an absolute path or to an input changes your own file")
        lines = shell_lines(plan.working_folder, plan.variables, plan.command)
        inputs = [f"{each.kind} {each.found_at or each.path}: {each.state}" for each in plan.inputs]
        for line in (*inputs, f"This executes the code that is stored with {run}:", *lines):
            click.echo(inert(line), err=True)
        if not yes:
            click.confirm("Run it?", abort=True, err=True)
        click.echo(inert(f"Its output goes to {plan.folder}/console.txt"), err=True)

    # An exit, unlike a signal's own action, also ends the second run.
    with handling([signal.SIGTERM], lambda number, frame: sys.exit(128 + number)):
        result = reproduce_run(run, sandbox=not no_sandbox, before_running=show_and_ask, **options)
    if output_format == "json":
        write_json(result)
    else:
        write_lines(map(inert, _lines(result)))
    if result.verdict != "identical":
        raise click.exceptions.Exit(1)


def _lines(result: Reproduction) -> Iterator[str]:
    from lineage.values import flatten

    yield f"{result.run}: {result.verdict}: {result.summary}"
    then, now = flatten(result.original_scores), flatten(result.reproduced_scores)
    yield from (f"  {name}: {then[name]} then, {now[name]} now" for name in then if name in now)
    if result.causes:
        yield "Likely causes:"
        yield from (f"  {cause.message}" for cause in result.causes)
    if result.second_run or result.folder:
        yield f"The second run is in {result.second_run or result.folder}"
