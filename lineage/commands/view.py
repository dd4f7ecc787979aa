"""`lineage view`."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

import click

from lineage.commands.options import selection_options
from lineage.commands.render.terminal import inert

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command("view")
@click.argument("base", metavar="DIR")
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
    with _stop_signals_interrupting():
        if as_is:
            _serve_as_it_is(base, port, mindinsight)
            return
        with (
            view_runs(base, where, sort, limit, port=port, mindinsight=mindinsight, progress=_say) as view,
            contextlib.suppress(KeyboardInterrupt),
        ):
            _announce("1 run" if len(view) == 1 else f"{len(view)} runs", view.url)
            view.follow()


def _serve_as_it_is(base: str, port: int, mindinsight: str | None) -> None:
    from pathlib import Path

    from lineage.viewing.installation import mindinsight_python
    from lineage.viewing.server import listen, serving

    if not os.path.isdir(base):
        raise click.ClickException(f"{inert(base)} is no local folder, which --as-is needs")
    with (
        listen(port) as listener,
        serving(Path(base), mindinsight_python(mindinsight, _say), listener) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        _announce(base, server.url)
        server.watch()


def _say(line: str) -> None:
    is_detail = line.startswith(" ")
    if sys.stderr.isatty() or not is_detail:
        click.echo(inert(line), err=True)


def _announce(what: str, url: str) -> None:
    _say(f"MindInsight shows {what}. Ctrl-C stops it.")
    click.echo(f"{url}/#/model-traceback")


@contextlib.contextmanager
def _stop_signals_interrupting() -> Iterator[None]:
    """Only the first signal interrupts, so that a second cannot cut the cleaning up short."""

    def interrupt(*_: object) -> None:
        for number in previous:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    # One that is ignored stays so, as `nohup` asks.
    previous = {each: old for each in _STOP_SIGNALS if (old := signal.getsignal(each)) != signal.SIG_IGN}
    for number in previous:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
