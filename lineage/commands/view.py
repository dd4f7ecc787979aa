"""`lineage view`."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

import click

from lineage.commands.options import dir_argument, selection_options
from lineage.commands.render.output import inert
from lineage.process.signals import handling

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@click.command("view")
@dir_argument
@selection_options
@click.option(
    "--port",
    metavar="P",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="On 127.0.0.1. 0 takes a free one.",
)
@click.option(
    "--mindinsight",
    metavar="ENV",
    help="A Python environment that has MindInsight, so that none is installed. Or set LINEAGE_MINDINSIGHT.",
)
@click.option("--as-is", is_flag=True, help="Give MindInsight DIR itself, profiles too, and all its faults.")
def command(
    base: str,
    where: str | None,
    sort: tuple[str, ...],
    limit: int | None,
    port: int,
    mindinsight: str | None,
    as_is: bool,
) -> None:
    """Show runs in MindInsight, until Ctrl-C.

    DIR is a folder or a bucket URL, and is never changed. MindInsight is installed on first use.
    """
    from lineage.viewing.view import view_runs

    if as_is and (where or sort or limit is not None):
        raise click.UsageError("--as-is shows all of DIR: leave it out to use --where, --sort or --limit")
    with handling(_STOP_SIGNALS, _interrupt_once):
        if as_is:
            _serve_unrepaired(base, port, mindinsight)
            return
        with (
            view_runs(
                base, where, sort, limit, port=port, mindinsight=mindinsight, progress=_print_progress
            ) as view,
            contextlib.suppress(KeyboardInterrupt),
        ):
            _print_mindinsight_url("1 run" if len(view) == 1 else f"{len(view)} runs", view.url)
            view.follow()


def _serve_unrepaired(base: str, port: int, mindinsight: str | None) -> None:
    """Runs MindInsight on the folder itself, and not on repaired copies, until Ctrl-C."""
    from lineage.viewing.installation import mindinsight_python
    from lineage.viewing.server import listen, serving

    if not os.path.isdir(base):
        raise click.ClickException(f"{inert(base)} is no local folder, which --as-is needs")
    with (
        listen(port) as listener,
        serving(Path(base), mindinsight_python(mindinsight, _print_progress), listener) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        _print_mindinsight_url(base, server.url)
        server.watch()


def _print_progress(line: str) -> None:
    is_detail = line.startswith(" ")
    if sys.stderr.isatty() or not is_detail:
        click.echo(inert(line), err=True)


def _print_mindinsight_url(what: str, url: str) -> None:
    _print_progress(f"MindInsight shows {what}. Ctrl-C stops it.")
    click.echo(f"{url}/#/model-traceback")


def _interrupt_once(*_: object) -> None:
    """Raises KeyboardInterrupt, and ignores further signals so that the clean-up can finish."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
