"""`lineage run`."""

from __future__ import annotations

import contextlib
import os

import click

from lineage.commands.render.output import inert
from lineage.errors import LineageError


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--dir", "base", default="runs", show_default=True, metavar="DIR", help="Where new runs go.")
@click.option("--name", help="The run's name. By default, the script's name and the time.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME=REGEX",
    help="A metric that the script prints, with ( ) around the number. May be given several times.",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=click.Path(exists=True),
    help="A file or folder that a program other than Python reads. May be given several times.",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(),
    help="A file or folder that such a program writes. May be given several times.",
)
@click.option("--strace", is_flag=True, help="See the files of every program, through the installed strace.")
@click.option("--no-snapshot", is_flag=True, help="Do not keep the script's source with the run.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    base: str,
    name: str | None,
    metrics: tuple[str, ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    strace: bool,
    no_snapshot: bool,
    words: tuple[str, ...],
) -> None:
    """Record any command, with the files that it reads and writes and no edit to its code.

    \b
      lineage run -- python train.py --lr 0.01
      lineage run --name clean -- sh clean.sh raw.csv clean.csv
      lineage run --metric 'accuracy=Accuracy: (\\S+)' -- bash train.sh

    Each training gets a new folder under DIR, and a command that trains nothing gets one as a step. The
    command keeps its input, output, signals and exit status. Afterwards, outstanding digests get up to
    LINEAGE_DIGEST_SECONDS (600), which Ctrl-C cuts short.
    """
    from lineage.launch.launcher import Launch, end_like
    from lineage.recording.request import Request, patterns_of

    if name is not None and (name.strip(". ") == "" or "/" in name or len(os.fsencode(name)) > 200):
        raise click.BadParameter(
            "it must be a folder's name: no slash, at most 200 bytes", param_hint="--name"
        )
    if "://" in base:
        raise click.BadParameter("runs are written to a local folder, not to a URL", param_hint="--dir")
    try:
        patterns = patterns_of(metrics)
    except LineageError as error:
        raise click.BadParameter(inert(str(error)), param_hint="--metric") from None
    if no_snapshot:
        os.environ["LINEAGE_SNAPSHOT"] = "0"
    inputs, outputs = (tuple(map(os.path.abspath, paths)) for paths in (inputs, outputs))
    base = os.path.abspath(os.path.expanduser(base))
    try:
        launch = Launch(words, Request(base, name, patterns, inputs=inputs, outputs=outputs, strace=strace))
    except OSError as error:
        click.echo(inert(f"Error: cannot run {words[0]}: {error.strerror}"), err=True)
        # A shell gives these.
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    end_like(launch.wait(_print_notice))


def _print_notice(line: str) -> None:
    with contextlib.suppress(OSError):  # The terminal may be gone.
        click.echo(inert(f"lineage: {line}"), err=True)
