"""`lineage run`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.render.terminal import inert
from lineage.errors import LineageError

if TYPE_CHECKING:
    from lineage.launch.launcher import Outcome


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--dir", "base", default="runs", show_default=True, metavar="DIR", help="Where new runs go.")
@click.option("--name", help="The run's name. By default, the script's name and the time.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME=REGEX",
    help="A score that the script prints, with ( ) around the number. May be given several times.",
)
@click.option("--no-snapshot", is_flag=True, help="Do not keep the script's source with the run.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    base: str, name: str | None, metrics: tuple[str, ...], no_snapshot: bool, words: tuple[str, ...]
) -> None:
    """Record the trainings of any command, with no edit to its code.

    \b
      lineage run -- python train.py --lr 0.01
      lineage run --metric 'accuracy=Accuracy: ([0-9.]+)' -- bash train.sh

    Each training gets a new folder under DIR. The command keeps its input, output, signals and exit status.
    """
    from lineage.launch.launcher import end_like, launch
    from lineage.recording.request import Request, patterns_of

    if name is not None and (name.strip(". ") == "" or "/" in name or len(os.fsencode(name)) > 200):
        raise click.BadParameter(
            "it must be a folder's name: no slash, at most 200 bytes", param_hint="--name"
        )
    if "://" in base:
        raise click.BadParameter("runs are written to a local folder, not to a URL", param_hint="--dir")
    try:
        request = Request(os.path.abspath(os.path.expanduser(base)), name, patterns_of(metrics))
    except LineageError as error:
        raise click.BadParameter(inert(str(error)), param_hint="--metric") from None
    if no_snapshot:
        os.environ["LINEAGE_SNAPSHOT"] = "0"
    try:
        outcome = launch(words, request)
    except OSError as error:
        click.echo(inert(f"Error: cannot run {words[0]}: {error.strerror}"), err=True)
        # A shell gives these.
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    with contextlib.suppress(OSError):  # The terminal may be gone.
        for line in _last_lines(outcome, request.base):
            click.echo(inert(f"lineage: {line}"), err=True)
    end_like(outcome.status)


def _last_lines(outcome: Outcome, base: str) -> Iterator[str]:
    folders, lacking = list(filter(os.path.isdir, outcome.texts("run"))), outcome.texts("lacking")
    yield from outcome.texts("hint")
    for text in lacking:
        yield f"{text}, so nothing was recorded there: install the package in that Python"
    if not (folders or lacking):
        if not outcome.texts("watching"):
            yield (
                "no Python process that we could watch imported MindSpore. Where a script resets PYTHONPATH, "
                "or Python runs with -I, -E or -S, call lineage.autolog() instead"
            )
        yield f"no training was recorded. One that still runs in the background will be, under {_short(base)}"
    for folder in folders:
        yield f"recorded in {_short(folder)}"


def _short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))
