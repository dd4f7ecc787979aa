"""`lineage train`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import math
import os
import signal
import sys
from typing import Any

import click

import lineage
from lineage.commands.render.output import inert, progress, warn
from lineage.errors import MissingExtraError
from lineage.process.signals import handling

_DEFAULTS = {
    "lenet": {"epoch_size": 1, "learning_rate": 0.01},
    "warpctc": {"epoch_size": 6, "learning_rate": 0.05},
}
_POSITIVE = click.IntRange(1)
# Platforms write every flag as --flag=value, and people leave the value out.
_SWITCH: dict[str, Any] = {"type": bool, "is_flag": False, "flag_value": True, "default": None}


def _defaults_help(name: str) -> str:
    """Returns the help text that gives an option's default for each network."""
    return f"[default: {', '.join(f'{values[name]} for {key}' for key, values in _DEFAULTS.items())}]"


def _check_finite(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


def _check_sink_size(context: click.Context, option: click.Parameter, value: int) -> int:
    if value != -1 and value <= 0:
        raise click.BadParameter(f"{value} is neither -1 nor positive.")
    return value


@click.command(
    "train",
    context_settings={
        "ignore_unknown_options": True,
        "show_default": True,
        "token_normalize_func": lambda token: token.replace("-", "_"),
    },
)
@click.option("--network", type=click.Choice(list(_DEFAULTS), case_sensitive=False), default="lenet")
@click.option("--data_url", metavar="DIR", help="Data: a folder, archive or bucket URL. [default: a sample]")
@click.option("--multi_data_url", metavar="JSON", help="OpenI's list of datasets.")
@click.option("--dataset_path", metavar="DIR", help="Data, in place of --data_url.")
@click.option("--ckpt_url", metavar="FILE", help="A checkpoint to start from.")
@click.option("--pretrain_url", metavar="JSON", help="OpenI's list of pretrained checkpoints.")
@click.option("--train_url", metavar="DIR", help="The folder or bucket URL for the run. [default: runs]")
@click.option("--epoch_size", type=_POSITIVE, metavar="N", help=f"Epochs. {_defaults_help('epoch_size')}")
@click.option("--batch_size", type=_POSITIVE, metavar="N", default=32, help="Rows per step on one device.")
@click.option(
    "--learning_rate",
    "--lr",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    callback=_check_finite,
    help=_defaults_help("learning_rate"),
)
@click.option(
    "--momentum", type=click.FloatRange(0, 1, max_open=True), metavar="X", default=0.9, callback=_check_finite
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", default=1)
@click.option("--save_checkpoint_steps", type=_POSITIVE, metavar="N", help="[default: once an epoch]")
@click.option("--keep_checkpoint_max", type=_POSITIVE, metavar="N", default=5, help="Older ones are deleted.")
@click.option(
    "--device_target",
    "--platform",
    "device_target",
    type=click.Choice(["CPU", "GPU", "Ascend"], case_sensitive=False),
    help="[default: what the machine has]",
)
@click.option("--devices", type=_POSITIVE, metavar="N", help="Start N data-parallel workers through msrun.")
@click.option("--run_distribute", help="Refuse to train on one device.", **_SWITCH)
@click.option("--dataset_sink_mode", help="Feed the device directly. [default: except on CPU]", **_SWITCH)
@click.option(
    "--sink_size", metavar="N", default=-1, callback=_check_sink_size, help="Steps per epoch if sinking."
)
@click.option(
    "--validation_size",
    type=click.IntRange(0),
    metavar="N",
    default=0,
    help="Hold out N training rows, and evaluate on them after each epoch.",
)
@click.option(
    "--export", type=click.Choice(["mindir", "onnx"], case_sensitive=False), help="Export the model."
)
@click.option(
    "--resume", help="Go on with an unfinished run of the same flags. [default: if killed]", **_SWITCH
)
@click.option("--model_url", metavar="DIR", help="Where a C2Net job's results go. Ignored elsewhere.")
@click.argument("unknown", nargs=-1, type=click.UNPROCESSED, metavar="")
def command(unknown: tuple[str, ...], model_url: str | None, **flags: Any) -> None:
    """Train LeNet5 or WarpCTC, and record the run.

    Under msrun, mpirun or a rank table it trains data-parallel. Platforms add flags of their own, so
    unknown ones are ignored with a warning.
    """
    from lineage.staging.contracts import c2net_results, flags_in

    words = [*unknown, *([f"--model_url={model_url}"] if model_url else [])]
    if results := c2net_results(flags_in(words)):
        flags["train_url"], words = results, list(unknown)
    _warn_of_unknown_flags(words)
    if importlib.util.find_spec("mindspore") is None:
        raise MissingExtraError.of("MindSpore", "mindspore")
    _import_our_trainer()
    from trainer.console import Console
    from trainer.job import run, starts_workers
    from trainer.settings import Settings

    flags.update({name: value for name, value in _DEFAULTS[flags["network"]].items() if flags[name] is None})
    settings = Settings(**flags)
    # The launcher must unwind, to stop its workers in order.
    endings = (signal.SIGTERM, signal.SIGHUP) if starts_workers(settings) else ()
    with handling(endings, lambda number, frame: sys.exit(128 + number)):
        run(settings, Console(lambda line: click.echo(inert(line)), progress))


def _warn_of_unknown_flags(words: list[str]) -> None:
    if words and not words[0].startswith("-"):
        raise click.UsageError(
            f"'{inert(words[0])}' follows no flag. Name data with --data_url, and put JSON in single quotes."
        )
    # Without the values, which may be secrets.
    if names := [word.partition("=")[0] for word in words if word.startswith("-")]:
        warn(f"ignoring unknown flags: {' '.join(names)}")


def _import_our_trainer() -> None:
    """Imports the `trainer` beside this package, since users often have a trainer.py of their own."""
    spec = importlib.machinery.PathFinder.find_spec("trainer", [os.path.dirname(lineage.__path__[0])])
    if "trainer" not in sys.modules and spec and spec.loader:
        sys.modules["trainer"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["trainer"])
