"""Runs with chosen values, on disk."""

from lineage.run import Run, Status, Training
from lineage.summary.curves import encode_point
from lineage.summary.encode import encode_run
from lineage.summary.names import curves_name, lineage_name

START = 1_700_000_000


def store(folder, points=(), *, id="abc123", status=Status.COMPLETED, started=START, training=None, **fields):
    """`points` are (step, values), a second apart from the start on."""
    run = Run(id, status, started, started + 100, training=training or Training(), synthetic=True, **fields)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / lineage_name(started, id, None)).write_bytes(encode_run(run))
    curves = b"".join(encode_point(started + step, step, values) for step, values in points)
    (folder / curves_name(started, id, None)).write_bytes(curves)
