"""`lineage fake`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineage.commands.render.output import inert, progress, warn

if TYPE_CHECKING:
    from lineage.synthetic.plan import Plan

_RUNS_PER_WORKER = 500
_WORKERS_THAT_HELP = 4  # One process does all the writing, and keeps up with no more.


def _list_scenarios(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        from lineage.synthetic.scenarios import SCENARIOS

        for name, scenario in SCENARIOS.items():
            click.echo(f"{name:10}{scenario.summary}")
        context.exit()


@click.command("fake", short_help="Write fake runs, and a manifest of the right answers.")
@click.argument("folder", metavar="DIR", type=click.Path())
@click.option(
    "--runs", type=click.IntRange(1), metavar="N", help="How many.  [default: 20, or each case of a scenario]"
)
@click.option("--seed", type=int, help="The same seed gives the same bytes.  [default: chosen, and printed]")
@click.option("--prefix", default="train_", show_default=True, help="The start of each run's name.")
@click.option(
    "--start-id", type=click.IntRange(0), metavar="K", default=1, show_default=True, help="The first number."
)
@click.option(
    "--mode",
    type=click.Choice(["train", "eval", "both"]),
    default="both",
    show_default=True,
    help="Which halves of a run.",
)
@click.option("--no-random", is_flag=True, help="Give every run the same fixed values.")
@click.option("--params", metavar="FILE", help='JSON overrides: {"train_1": {"train": {"loss": 0.3}}}.')
@click.option("--recipe", metavar="FILE", help="A TOML description of the sweep.")
@click.option("--scenario", metavar="NAME", default="sweep", show_default=True, help="What kind of runs.")
@click.option(
    "--list-scenarios",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_scenarios,
    help="Describe the scenarios, and exit.",
)
@click.option("--curves", is_flag=True, help="Add loss curves.")
@click.option("--live", is_flag=True, help="Keep the last three runs training until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.01, 86_400),
    default=2.0,
    show_default=True,
    metavar="SECONDS",
    help="The length of a live epoch.",
)
@click.option(
    "--workers", type=click.IntRange(1, 64), metavar="N", help="Processes.  [default: by runs and cores]"
)
def command(
    folder: str, no_random: bool, live: bool, interval: float, workers: int | None, **options: Any
) -> None:
    """Write fake runs into DIR, and a manifest of the right answers beside them.

    Nothing is ever overwritten or deleted.
    """
    from lineage.synthetic.plan import MisuseError, make_plan

    try:
        _write_runs(folder, make_plan(random=not no_random, **options), workers, interval if live else None)
    except MisuseError as error:
        raise click.UsageError(inert(str(error))) from None


def _write_runs(folder: str, plan: Plan, workers: int | None, live_interval: float | None) -> None:
    from lineage.synthetic.generation import write_generation
    from lineage.synthetic.live import write_live

    count = len(plan.numbers)
    workers = workers or max(1, min(count // _RUNS_PER_WORKER, os.cpu_count() or 1, _WORKERS_THAT_HELP))
    with contextlib.ExitStack() as bar:
        advance = bar.enter_context(progress("Writing runs", count))

        def announce(manifest: Path, live_names: list[str]) -> None:
            bar.close()
            click.echo(inert(f"Wrote {count} run{'s' * (count > 1)} to {folder} with seed {plan.seed}"))
            click.echo(inert(f"Manifest: {manifest}"))
            if live_names:
                click.echo(inert(f"Live until Ctrl-C: {', '.join(live_names)}"))

        if live_interval:
            write_live(folder, plan, workers, live_interval, advance, announce)
        else:
            announce(write_generation(folder, plan, workers, advance), [])
    if plan.scenario.breaks_mindinsight:
        warn(f"these runs break MindInsight on purpose, also for any other runs in {folder}")
