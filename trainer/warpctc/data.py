"""Captchas named `<index>-<digits>.png`, in `train/` and `test/` or all in one folder."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lineage import LineageError
from trainer.console import warn
from trainer.examples import Data, Examples, file_names, find_folder, shown

WIDTH, HEIGHT = 80, 32
"""Every image is scaled to this."""
MAX_DIGITS = 8
"""The network reads 20 strips, and CTC needs up to two for a digit."""
BLANK = 10
"""CTC's class for "no digit here". It also pads labels."""

_NAME = re.compile(r"[0-9]+-([0-9]+)\.png", re.IGNORECASE)
_HOLD_OUT_EVERY = 10
_LAYOUT = (
    "WarpCTC needs images named <index>-<digits>.png under --dataset_path, "
    "which `python -m trainer.captchas DIR` makes"
)


def load(datasets: Sequence[Path]) -> Data:
    """Reads the first dataset of captchas. Without `test/`, every tenth is held out for the test."""
    if not datasets:
        raise LineageError(f"no data was given: {_LAYOUT}")
    folder = find_folder(datasets, _holds_data, _LAYOUT)
    train = folder / "train" if _has_captchas(folder / "train") else folder
    labels = _labels_by_file_name(train)
    if _has_captchas(folder / "test"):
        return Data(
            _read_examples(train, labels),
            _read_examples(folder / "test", _labels_by_file_name(folder / "test")),
        )
    if len(labels) < _HOLD_OUT_EVERY:
        raise LineageError(
            f"{shown(train)} has too few captchas to hold some out: add more, or a test/ folder"
        )
    held_out = {name: labels.pop(name) for name in list(labels)[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]}
    return Data(_read_examples(train, labels), _read_examples(train, held_out))


def _holds_data(folder: Path) -> bool:
    return _has_captchas(folder / "train") or _has_captchas(folder)


def _has_captchas(folder: Path) -> bool:
    return any(map(_NAME.fullmatch, file_names(folder)))


def _labels_by_file_name(folder: Path) -> dict[str, str]:
    images = [name for name in file_names(folder) if name.lower().endswith(".png")]
    labels = {name: match[1] for name in images if (match := _NAME.fullmatch(name))}
    if misnamed := [name for name in images if name not in labels]:
        warn(
            "%s: skipping %d of %d images, such as %s, that are not named <index>-<digits>.png",
            *(shown(folder), len(misnamed), len(images), misnamed[0]),
        )
    return labels


def _read_examples(folder: Path, labels: dict[str, str]) -> Examples:
    images = np.empty((len(labels), HEIGHT, WIDTH, 1), np.uint8)
    padded = np.full((len(labels), MAX_DIGITS), BLANK, np.int32)
    for row, (name, digits) in enumerate(labels.items()):
        if len(digits) > MAX_DIGITS:
            raise LineageError(f"{shown(folder / name)} has more than {MAX_DIGITS} digits: remove it")
        images[row, :, :, 0] = _read_image(folder / name)
        padded[row, : len(digits)] = [int(digit) for digit in digits]
    return Examples(folder, images, padded)


def _read_image(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        try:
            with Image.open(file) as image:
                return np.asarray(_to_greyscale(image).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise LineageError(f"{shown(path)} is cut off or no image: replace or remove it") from None


def _to_greyscale(image: Image.Image) -> Image.Image:
    if "A" in image.getbands() or "transparency" in image.info:
        # Transparent pixels are usually stored as black, the same as the ink.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")
