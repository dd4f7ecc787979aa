"""`lineage export`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from lineage.commands.options import dir_argument, where_option
from lineage.commands.render.output import inert, progress, write_json, write_lines

if TYPE_CHECKING:
    from lineage.exporting import Exported
    from lineage.run import Run

_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # With its own default, a wrong address takes minutes to fail.
}
_earlier_option = click.option(
    "--earlier", is_flag=True, help="Also the earlier trainings of folders that were used again."
)
include_option = click.option(
    "--include", metavar="NAME", multiple=True, help="Also publish this value, which would be left out."
)


@click.group("export", short_help="Hand runs to other tools, or write a model card.")
def command() -> None:
    """Hand runs to other tools. DIR and RUN may be bucket URLs."""


@command.command("tensorboard")
@dir_argument
@click.option(
    "--output",
    metavar="FOLDER",
    required=True,
    type=click.Path(file_okay=False),
    help="TensorBoard's --logdir.",
)
@where_option
@_earlier_option
def tensorboard(base: str, output: str, **options: Any) -> None:
    """Write event files with curves and hyperparameters, in a folder for each run."""
    from lineage.exporting import export_tensorboard

    _print_export_counts(export_tensorboard(base, output, progress=_with_progress_bar, **options), output)


@command.command("mlflow")
@dir_argument
@click.option(
    "--tracking-uri",
    metavar="URI",
    required=True,
    envvar="MLFLOW_TRACKING_URI",
    show_envvar=True,
    help="Such as http://127.0.0.1:5000.",
)
@click.option(
    "--experiment", metavar="NAME", default="lineage", show_default=True, help="Made if it does not exist."
)
@where_option
@_earlier_option
def mlflow(base: str, tracking_uri: str, **options: Any) -> None:
    """Create or update an MLflow run for each run. Running it again never duplicates one."""
    from lineage.exporting import export_mlflow

    for name, value in _MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    done = export_mlflow(base, tracking_uri, progress=_with_progress_bar, **options)
    _print_export_counts(done, f"the experiment {options['experiment']}")


@command.command("card")
@click.argument("run", metavar="RUN")
@click.option("--dir", "base", metavar="DIR", help="Where its ancestors are.  [default: beside RUN]")
@include_option
def card(run: str, base: str | None, include: tuple[str, ...]) -> None:
    """Print a model card in Markdown.

    It states the training's fields, and of your own values and the command only numbers, booleans and short
    choices. stderr names what was left out.
    """
    from lineage.exporting import model_card

    write_lines(model_card(run, base=base, include=include).splitlines(), for_people=False)


@command.command("openlineage")
@dir_argument
@click.option(
    "--namespace", metavar="NAME", default="mindlineage", show_default=True, help="Of jobs and datasets."
)
@where_option
@_earlier_option
@include_option
def openlineage(base: str, **options: Any) -> None:
    """Print OpenLineage's run events as JSON, one to a line.

    Files go by their last name and their digest. Values are left out as in the model card.
    """
    from lineage.exporting import openlineage_events

    write_lines(map(json.dumps, openlineage_events(base, **options)), for_people=False)


@command.command("cyclonedx")
@click.argument("file", metavar="FILE")
@dir_argument
@include_option
def cyclonedx(file: str, base: str, include: tuple[str, ...]) -> None:
    """Print a CycloneDX ML-BOM of FILE as JSON.

    It has the models, data and packages that FILE was made from. Values are left out as in the model card.
    """
    from lineage.exporting import cyclonedx_bom

    write_json(cyclonedx_bom(file, base, include=include))


def _with_progress_bar(runs: Sequence[Run]) -> Iterator[Run]:
    with progress("Exporting runs", len(runs)) as advance:
        for run in runs:
            yield run
            advance(1)


def _print_export_counts(done: Exported, target: str) -> None:
    counts = {"new": len(done.created), "updated": len(done.updated), "unchanged": len(done.unchanged)}
    total, parts = sum(counts.values()), ", ".join(f"{count:,} {what}" for what, count in counts.items())
    click.echo(inert(f"Exported {total:,} run{'s' * (total != 1)} to {target}: {parts}."))
