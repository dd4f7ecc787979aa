"""Finding the checkpoint to start from, and loading it only if it fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lineage import LineageError
from trainer.console import silenced, warn
from trainer.examples import contents, file_names, folders, shown

_OPTIMIZER_STATE = ("moment", "accum.", "stat.", "adam_", "vhat.")


def find_checkpoint(pretrained: Sequence[Path], datasets: Sequence[Path], data: Path) -> Path | None:
    """Returns the first pretrained checkpoint, or else one that came as a dataset of its own."""
    if pretrained:
        first, *others = pretrained
        for other in others:
            warn("ignoring %s: starting from %s", shown(other), shown(first))
        found = _checkpoints_in(first) if first.is_dir() else [first]
        if not found:
            raise LineageError(f"found no .ckpt file ({contents(first)}): name one with --ckpt_url")
    else:
        # Checkpoints beside the data are more often an earlier run's results than a start.
        others = [dataset for dataset in datasets if not data.is_relative_to(dataset)]
        found = [path for dataset in others for path in _checkpoints_in(dataset)]
    if len(found) > 1:
        raise LineageError(
            f"found {len(found)} checkpoints, such as {shown(found[0])} and {shown(found[1])}: "
            "choose one with --ckpt_url"
        )
    return found[0] if found else None


def load_weights(network: Any, path: Path) -> None:
    """Loads all parameters or raises LineageError. `load_param_into_net` only logs missing ones."""
    import mindspore

    try:
        with silenced():
            stored = mindspore.load_checkpoint(str(path))
    except (RuntimeError, TypeError, ValueError) as error:
        raise LineageError(f"{shown(path)} is cut off or no checkpoint: name a whole .ckpt file") from error
    shapes = {parameter.name: parameter.shape for parameter in network.get_parameters()}
    prefix = _wrapper_prefix(stored, list(shapes))
    for name, shape in shapes.items():
        found = stored.get(prefix + name)
        if found is None or found.shape != shape:
            cause = f"it has no {name}" if found is None else f"its {name} is {found.shape}, not {shape}"
            raise LineageError(
                f"{shown(path)} does not fit {type(network).__name__}: {cause}; check --network and the file"
            )
    for parameter in network.get_parameters():
        parameter.set_data(stored[prefix + parameter.name].astype(parameter.dtype))


def _checkpoints_in(root: Path) -> list[Path]:
    return [
        folder / name for folder in folders(root) for name in file_names(folder) if name.endswith(".ckpt")
    ]


def _wrapper_prefix(stored: Mapping[str, Any], names: Sequence[str]) -> str:
    """Returns what a cell around the network put before each name, such as `network.`."""
    prefixes = [key.removesuffix(names[0]) for key in stored if f".{key}".endswith(f".{names[0]}")]
    # An optimizer's state repeats the names, behind a prefix of its own.
    return min((each for each in prefixes if not each.startswith(_OPTIMIZER_STATE)), key=len, default="")
