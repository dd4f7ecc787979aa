"""Runs as TensorBoard's event files, written without TensorBoard or TensorFlow."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.exporting.contents import Exported, Point, Tally, chosen_runs, curves_of, params_in, text_metrics
from lineage.query.table.metrics import is_finite
from lineage.query.table.rows import row_of
from lineage.run import Run, Status
from lineage.storage.urls import is_bucket_url
from lineage.summary.graph import fits_float32
from lineage.summary.records import frame
from lineage.summary.schema import message_classes, to_wire
from lineage.values import as_text

_FILE_NAME = "events.out.tfevents.lineage"
# The fields that we use of TensorBoard's event.proto, summary.proto and plugins/hparams/plugin_data.proto.
_Event, _HParamsData = message_classes(
    {
        "Event": {
            "wall_time": (1, "double"),
            "step": (2, "int64"),
            "file_version": (3, "bytes"),
            "summary": (5, "Summary"),
        },
        "Summary": {"value": (1, "Value[]")},
        "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "metadata": (9, "Metadata")},
        "Metadata": {"plugin_data": (1, "PluginData")},
        "PluginData": {"plugin_name": (1, "bytes"), "content": (2, "bytes")},
        "HParamsData": {"session_start_info": (3, "SessionStart"), "session_end_info": (4, "SessionEnd")},
        "SessionStart": {"hparams": (1, "HParam[]"), "model_uri": (2, "bytes"), "start_time": (5, "double")},
        "SessionEnd": {"status": (1, "int32"), "end_time": (2, "double")},
        "HParam": {"key": (1, "bytes"), "value": (2, "HParamValue")},
        "HParamValue": {"number": (2, "double"), "text": (3, "bytes"), "flag": (4, "bool")},
    },
    "Event",
    "HParamsData",
)
_UNKNOWN, _SUCCESS, _FAILURE, _RUNNING = range(4)
_STATUSES = {
    **dict.fromkeys((Status.COMPLETED, Status.STOPPED), _SUCCESS),
    **dict.fromkeys((Status.FAILED, Status.INTERRUPTED, Status.KILLED), _FAILURE),
    Status.RUNNING: _RUNNING,
}


def export_tensorboard(
    base: StrPath,
    output: StrPath,
    *,
    where: str | None = None,
    earlier: bool = False,
    progress: Callable[[Sequence[Run]], Iterable[Run]] = iter,
) -> Exported:
    """Write a folder below `output` for each run, with its curves and what the HParams tab shows.

    `base`, `where` and `earlier` are as in `select_runs`. Exporting again replaces our file in each folder.
    `progress` wraps the loop over the runs, as `tqdm` does. Steps get no row in the HParams tab.

    Returns the names of the runs that were written. Raises `LineageError` if `output` cannot be written.
    """
    if is_bucket_url(os.fspath(output)):
        raise LineageError(f"{output}: event files cannot be written to a bucket; give a local folder")
    runs, tally = chosen_runs(base, where, earlier), Tally()
    kinds: dict[str, set[str]] = {}
    for run in runs:
        for name, value in () if run.is_step else _hparams(run).items():
            kinds.setdefault(name, set()).add(_hparam_type(value))
    for run in progress(runs):
        events = [
            _Event(wall_time=run.started or run.updated or 0, file_version=b"brain.Event:2"),
            *(() if run.is_step else _hparams_session_events(run, kinds, tally)),
            *_scalar_events(run, curves_of(run, tally), tally),
        ]
        content = b"".join(frame(each.SerializeToString()) for each in events)
        _write_if_changed(Path(output, run.name), content, run, tally)
    return tally.finish()


def _hparams(run: Run) -> dict[str, Any]:
    row = row_of(run)
    remarks: dict[str, Any] = {name: row[name] for name in ("status", "tags", "note") if name in row}
    if run.synthetic:
        remarks["synthetic"] = True
    return {**params_in(row), **text_metrics(run), **remarks}


def _hparam_type(value: Any) -> str:
    if type(value) is bool:
        return "flag"
    return "number" if is_finite(value) and float(value) == value else "text"


def _hparams_session_events(run: Run, kinds: Mapping[str, set[str]], tally: Tally) -> Iterator[Any]:
    """Yield a run's HParams events. With no experiment summary, TensorBoard takes the columns from them."""
    start = _HParamsData()
    info = start.session_start_info
    info.start_time = run.started or 0
    info.model_uri = to_wire((run.training and run.training.model_path) or "")
    for name, value in _hparams(run).items():
        # The tab's filters fail on a column of mixed types.
        kind = _hparam_type(value) if len(kinds[name]) == 1 else "text"
        if kind == "text" and isinstance(value, (int, float)):
            tally.adapt(run, f"{name} is written as text, since not all its values are of one type that fits")
        info.hparams.add(
            key=to_wire(name), value={kind: to_wire(as_text(value)) if kind == "text" else value}
        )
    yield _hparams_event("session_start_info", start, run.started)
    end = {"status": _STATUSES.get(run.status, _UNKNOWN), "end_time": run.updated or 0}
    yield _hparams_event("session_end_info", _HParamsData(session_end_info=end), run.updated)


def _hparams_event(tag: str, data: Any, time: float | None) -> Any:
    plugin = {"plugin_name": b"hparams", "content": data.SerializeToString()}
    value = {"tag": to_wire(f"_hparams_/{tag}"), "metadata": {"plugin_data": plugin}}
    return _Event(wall_time=time or 0, summary={"value": [value]})


def _scalar_events(run: Run, curves: Mapping[str, Sequence[Point]], tally: Tally) -> Iterator[Any]:
    points = [(point, tag) for tag, curve in curves.items() for point in curve]
    for (step, value, time), tag in sorted(points, key=lambda each: each[0].step):
        if math.isfinite(value) and not fits_float32(value):
            tally.adapt(run, f"{tag} is too large for TensorBoard's float32, and is written as infinity")
            value = math.copysign(math.inf, value)
        event = _Event(wall_time=time, step=step)
        event.summary.value.add(tag=to_wire(tag), simple_value=value)
        yield event


def _write_if_changed(folder: Path, content: bytes, run: Run, tally: Tally) -> None:
    path = folder / _FILE_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        before = path.read_bytes() if path.exists() else None
        if before != content:
            replace_file(path, content)
    except OSError as error:
        raise LineageError(f"cannot write {path}: {error.strerror}; choose another output folder") from error
    names = tally.created if before is None else tally.unchanged if before == content else tally.updated
    names.append(run.name)
