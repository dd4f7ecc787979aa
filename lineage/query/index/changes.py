"""Which run folders differ from the index. The walk that tells is most of an indexed query's time."""

from __future__ import annotations

import functools

from lineage.query.index.workers import map_on_cores, usable_cores
from lineage.query.walking import Listing, Stamp, scan, scan_share

_WORTH_SHARING = 20_000
_inherited: dict[str, Stamp] = {}  # Forked workers read it in place: pickling it would cost what they save.


def changes(base: str, known: dict[str, Stamp]) -> tuple[list[Listing], set[str]]:
    """The folders to read, and the names in the index that no longer hold."""
    if len(known) >= _WORTH_SHARING and (cores := usable_cores()) > 1:
        _inherited.update(known)
        try:
            results = map_on_cores(functools.partial(_check_share, base, cores), range(cores))
        finally:
            _inherited.clear()
        shares = [each for each in results if each is not None]
        listings = [listing for changed, _ in shares for listing in changed]
        # A deleted run, like a link, is rare enough to be left to the walk below.
        if len(shares) == cores and sum(met for _, met in shares) == len(known):
            return listings, {listing.name for listing in listings if listing.name in known}
    outdated, listings = set(known), []
    for listing in scan(base):
        if known.get(listing.name) == listing.stamp:
            outdated.remove(listing.name)
        else:
            listings.append(listing)
    return listings, outdated


def _check_share(base: str, shares: int, share: int) -> tuple[list[Listing], int] | None:
    """What changed, and how many known folders were met. None if there are links to follow."""
    links: list[tuple[str, str]] = []
    changed, met = [], 0
    for listing in scan_share(base, share, shares, links):
        stamp = _inherited.get(listing.name)
        met += stamp is not None
        if stamp != listing.stamp:
            changed.append(listing)
    return None if links else (changed, met)
