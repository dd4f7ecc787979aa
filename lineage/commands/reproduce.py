"""`lineage reproduce`."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from lineage.commands.options import format_option
from lineage.commands.render.output import inert, warn, write_result
from lineage.commands.restore import checkout_option, shell_lines
from lineage.process.signals import handling
from lineage.values import flatten

if TYPE_CHECKING:
    from lineage.reproducing import ChainReproduction, Plan, Reproduction


def _parse_moves(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Parses the OLD=NEW pairs of --data."""
    moves = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not (old and new):
            raise click.BadParameter(f"{inert(pair)!r} is not OLD=NEW.")
        moves[old] = new
    return moves


@click.command("reproduce")
@click.argument("target", metavar="RUN|FILE")
@click.argument("base", metavar="[DIR]", required=False)
@click.option(
    "--data", metavar="OLD=NEW", multiple=True, callback=_parse_moves, help="Where an input is now."
)
@click.option("--epochs", metavar="N", type=click.IntRange(1), help="Stop after N epochs, and compare those.")
@click.option("--other-data", is_flag=True, help="Run even if an input has changed or is missing.")
@click.option("--folder", metavar="DIR", help="Where to run, and keep the result. [default: a temporary one]")
@click.option(
    "--no-sandbox", is_flag=True, help="Run where there is no sandbox. It may overwrite your files."
)
@checkout_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask before the stored code is executed.")
@format_option
def command(
    target: str, base: str | None, yes: bool, no_sandbox: bool, output_format: str, **options: Any
) -> None:
    """Run stored code again in a sandbox, and say whether the result is the same.

    For a RUN it compares a training's weights or a step's outputs. For a FILE it runs every step that led to
    it, by the runs in DIR, and names the first whose result differs. All writes go to a scratch folder.
    Exits with 0 only if the result is identical.
    """
    from lineage.reproducing import reproduce_file, reproduce_run

    def confirm(*plans: Plan) -> None:
        _print_plans(target, plans)
        if no_sandbox:
            warn("without the sandbox, a write to an absolute path or to an input changes your own file")
        if not yes:
            click.confirm("Run it?", abort=True, err=True)
        click.echo(inert(f"Its output goes to {plans[0].folder}/console.txt"), err=True)

    is_file = _is_file(target)
    if is_file and options.pop("epochs"):
        raise click.UsageError("--epochs is for a RUN: the next step of a chain needs the whole training")
    if base and not is_file:
        raise click.UsageError(f"DIR goes with a FILE, and {target} is a run or does not exist")
    options["sandbox"] = not no_sandbox
    result: Reproduction | ChainReproduction
    # An exit, unlike a signal's own action, also ends the second run.
    with handling([signal.SIGTERM], lambda number, frame: sys.exit(128 + number)):
        if is_file:
            result = reproduce_file(target, base, before_running=lambda plans: confirm(*plans), **options)
            lines = _chain_lines(result)
        else:
            result = reproduce_run(target, before_running=confirm, **options)
            lines = _run_lines(result)
    write_result(output_format, result, lines)
    if result.verdict != "identical":
        raise click.exceptions.Exit(1)


def _is_file(target: str) -> bool:
    """Tells whether it names a file, or a folder that holds no run's record."""
    from lineage.summary.names import is_lineage_name

    return os.path.isfile(target) or (
        os.path.isdir(target) and not any(map(is_lineage_name, os.listdir(target)))
    )


def _print_plans(target: str, plans: Sequence[Plan]) -> None:
    """Prints on stderr the warnings, the inputs and the commands that are about to be run."""
    for warning in dict.fromkeys(each for plan in plans for each in plan.warnings):
        warn(warning)
    inputs = [each for plan in plans for each in plan.inputs if each.state != "made"]
    lines = list(dict.fromkeys(f"{each.kind} {each.found_at or each.path}: {each.state}" for each in inputs))
    lines.append(f"This executes the code that is stored with {target}:")
    for plan in plans:
        lines += shell_lines(plan.working_folder, plan.variables, plan.command)
    for line in lines:
        click.echo(inert(line), err=True)


def _chain_lines(result: ChainReproduction) -> Iterator[str]:
    """Yields the verdict on each step that led to a file, and then on the file."""
    for step in result.steps:
        yield from _run_lines(replace(step, second_run=None))
    yield f"{result.file}: {result.verdict}: {result.summary}"
    if result.folder:
        yield f"What the steps wrote is in {result.folder}/files"


def _run_lines(result: Reproduction) -> Iterator[str]:
    """Yields the verdict on one reproduced run, its metrics then and now, and the likely causes."""

    yield f"{result.run}: {result.verdict}: {result.summary}"
    then, now = flatten(result.original_scores), flatten(result.reproduced_scores)
    yield from (f"  {name}: {then[name]} then, {now[name]} now" for name in then if name in now)
    yield from (
        f"  compare {e.path} with {e.found_at}" for e in result.outputs if e.state == "changed" and e.found_at
    )
    if result.causes:
        yield "Likely causes:"
        yield from (f"  {cause.message}" for cause in result.causes)
    if result.second_run or result.folder:
        yield f"The second run is in {result.second_run or result.folder}"
