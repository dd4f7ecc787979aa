"""The DuckDB time zone that keeps the user's clock.

DuckDB knows zones only by name. It takes `TZ=CST-8`, or any other POSIX rule, for UTC.
"""

from __future__ import annotations

import json
import time

import duckdb

_WEEK = 7 * 86400
_WEEKS_BACK = 4 * 52
_WRONG_OFFSETS = """(
    SELECT count(*) FROM (SELECT unnest(from_json($1, '[["BIGINT"]]')) AS pair)
    WHERE epoch(timezone({zone}, to_timestamp(pair[1]))) != pair[1] + pair[2]
)"""


def set_local_zone(connection: duckdb.DuckDBPyConnection) -> bool:
    """Sets the zone whose offsets agree best with the C library's. Returns False if none has today's."""
    now = int(time.time())
    offsets = json.dumps([(moment, _utc_offset(moment)) for moment in _sample_times(now)])
    own = _WRONG_OFFSETS.format(zone="current_setting('TimeZone')")
    if connection.execute(f"SELECT {own}", [offsets]).fetchall() == [(0,)]:
        return True
    zones = connection.execute(
        "SELECT name FROM (SELECT name FROM pg_timezone_names() WHERE epoch(utc_offset) = $2) "
        f"ORDER BY {_WRONG_OFFSETS.format(zone='name')}, name NOT LIKE 'Etc/%', name LIMIT 1",
        [offsets, _utc_offset(now)],
    ).fetchall()
    for (name,) in zones:
        connection.execute(f"SET TimeZone = '{name}'")
    return bool(zones)


def _utc_offset(moment: int) -> int:
    return time.localtime(moment).tm_gmtoff


def _sample_times(now: int) -> list[int]:
    """Returns a time for each week of the last few years, and the seconds around each change of clocks."""
    samples = {now}
    for end in range(now, now - _WEEKS_BACK * _WEEK, -_WEEK):
        low, high = end - _WEEK, end
        while _utc_offset(low) != _utc_offset(high) and high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if _utc_offset(middle) == _utc_offset(low) else (low, middle)
        samples.update((low, high))
    return sorted(samples)
