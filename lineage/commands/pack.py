"""`lineage pack`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lineage.commands.export import include_option
from lineage.commands.options import dir_argument, format_option
from lineage.commands.render.output import write_result
from lineage.values import listed

if TYPE_CHECKING:
    from lineage.packing import Packed

_MAX_SHOWN = 8


@click.command("pack", short_help="Zip a model with the records of all that led to it.")
@click.argument("file", metavar="FILE")
@dir_argument
@click.option("--output", metavar="ZIP", required=True, help="The zip to write. Only a pack is replaced.")
@include_option
@format_option
def command(file: str, base: str, output: str, include: tuple[str, ...], output_format: str) -> None:
    """Zip FILE with the records and code of all its ancestors in DIR, a model card and a report.

    Data stays out. Wherever the zip is unpacked, `sha256sum -c SHA256SUMS`, trace, show, restore and verify
    work on it. The records hold private things, such as paths and hosts, which are listed.
    """
    from lineage.packing import pack

    packed = pack(file, output, base, include=include)
    write_result(output_format, packed, _pack_lines(packed))


def _pack_lines(packed: Packed) -> Iterator[str]:
    """Tells what the zip holds, what it only refers to, and what in it is private."""
    yield f"Wrote {packed.output}, with {packed.file} and the runs {listed(packed.runs, _MAX_SHOWN)}."
    if packed.referred:
        yield f"Only referred to: {listed(packed.referred, _MAX_SHOWN)}"
    if packed.private:
        yield "It holds these private things:"
        yield from (f"  {kind}: {listed(items, _MAX_SHOWN)}" for kind, items in packed.private.items())
