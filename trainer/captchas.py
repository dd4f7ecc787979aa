"""`python -m trainer.captchas DIR` draws data for `lineage train --network warpctc`."""

from __future__ import annotations

import random
import string
import sys
import tempfile
from pathlib import Path

import click

from trainer.warpctc.data import MAX_DIGITS


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--train_size", type=click.IntRange(1), default=10_000, help="Images in DIR/train.")
@click.option("--test_size", type=click.IntRange(1), default=1_000, help="Images in DIR/test.")
@click.option("--max_digits", type=click.IntRange(1, MAX_DIGITS), default=4, help="The longest captcha.")
def main(folder: Path, train_size: int, test_size: int, max_digits: int) -> None:
    """Draw captchas of random digits, named <index>-<digits>.png, for `lineage train --network warpctc`."""
    sizes = {"train": train_size, "test": test_size}
    for split in sizes:
        if (folder / split).exists():
            raise click.ClickException(f"{folder / split} exists: remove it, or choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # An interrupted start must not leave what looks like a dataset.
        with tempfile.TemporaryDirectory(prefix=".captchas-", dir=folder) as unfinished:
            for split, size in sizes.items():
                _draw_captchas(Path(unfinished, split), size, max_digits)
            for split in sizes:
                Path(unfinished, split).rename(folder / split)
    except OSError as error:
        raise click.ClickException(f"{folder}: {error.strerror or error}; choose another folder") from None
    click.echo(f"{train_size} training and {test_size} test captchas are in {folder}")


def _draw_captchas(folder: Path, size: int, max_digits: int) -> None:
    try:
        from captcha.image import ImageCaptcha
    except ImportError:
        raise click.ClickException("the captcha package is not installed: pip install captcha") from None
    painter = ImageCaptcha(width=160, height=64)
    folder.mkdir()
    label = folder.name if sys.stderr.isatty() else ""
    with click.progressbar(range(size), label=label, file=sys.stderr) as indexes:
        for index in indexes:
            digits = "".join(random.choices(string.digits, k=random.randint(1, max_digits)))
            painter.write(digits, str(folder / f"{index}-{digits}.png"))


if __name__ == "__main__":
    main(prog_name="python -m trainer.captchas")
