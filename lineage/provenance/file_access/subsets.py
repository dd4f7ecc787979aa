"""Telling which of a folder's files were read without keeping their names, by the lowest hashes of the paths.

These depend neither on the order of the reads nor on how workers share them.
"""

from __future__ import annotations

from zlib import crc32

SAMPLE_SIZE = 64
PRIME = 1_000_000_007
"""A CRC alone keeps the patterns of numbered names, and its remainder does not."""


def path_hash(path: str) -> int:
    """Returns the hash of an absolute path."""
    return crc32(path.encode("utf-8", "surrogatepass")) % PRIME


def crc_of_folder(folder: str) -> int:
    """Returns the CRC from which that of each path in the folder goes on."""
    return crc32(f"{folder}/".encode("utf-8", "surrogatepass"))


def keep_if_lowest(lowest: list[int], value: int) -> bool:
    """Adds a hash to a sorted sample. Returns False if it is too high, or is there already."""
    if (len(lowest) == SAMPLE_SIZE and value > lowest[-1]) or value in lowest:
        return False
    lowest[:] = sorted([*lowest, value])[:SAMPLE_SIZE]
    return True
