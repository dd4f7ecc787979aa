"""The manifest: the right answers for a generation, taken from its values and never from its files."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lineage.disk import replacing
from lineage.synthetic.plan import Plan
from lineage.synthetic.simulation import Fake
from lineage.values import json_safe

_FORMAT = 1
_NO_ANSWERS = dict.fromkeys(("pipeline", "diverged", "case", "parent", "inheritance", "damage"))
_NO_DETAILS: dict[str, Any] = {
    **dict.fromkeys(("planned_epochs", "seed", "seed_group", "parameters", "trained_parameters", "note")),
    **{key: {} for key in ("scores", "extremes", "losses", "curves")},
    **dict.fromkeys(("checkpoints", "attempts", "earlier", "inputs", "artifacts", "tags"), ()),
}
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, default=str).encode


class Line(NamedTuple):
    """One run in the manifest."""

    name: str
    text: bytes
    score: float | None
    """Higher is better."""


def line_for(fake: Fake, plan: Plan) -> Line:
    """Returns a run's line in the manifest."""
    name, sign = _goal_metric_and_sign(plan)
    entry = _manifest_entry(fake, _NO_DETAILS if plan.recipe.details else {})
    value = entry["metrics"].get(name, math.nan)
    score = sign * value if type(value) in (int, float) and math.isfinite(value) else None
    return Line(fake.run.name, _json_without_nan(entry), score)


def _manifest_entry(fake: Fake, blanks: Mapping[str, Any]) -> dict[str, Any]:
    run, training, evaluation = fake.run, fake.training, fake.run.evaluation
    return {
        "run": run.name,
        "status": run.status.value,
        "network": training.network,
        "optimizer": training.optimizer,
        "loss_function": training.loss_function,
        "learning_rate": training.learning_rate,
        "epoch": training.epoch,
        "batch_size": training.batch_size,
        "device_num": training.device_num,
        "loss": training.loss,
        "train_dataset_size": training.dataset.size,
        "metrics": evaluation.metrics if evaluation else {},
        "user": run.user,
        "id": run.id,
        "started": run.started,
        "steps": training.steps,
        "train_dataset_path": training.dataset.path,
        "valid_dataset_size": evaluation.dataset.size if evaluation else None,
        "model_path": training.model_path,
        "model_size": training.model_size,
        "failure": run.failures[0].type if run.failures else None,
        **_NO_ANSWERS,
        **blanks,
        **fake.answers,
        **({"earlier": [_manifest_entry(fake.earlier, blanks)]} if fake.earlier else {}),
    }


def _goal_metric_and_sign(plan: Plan) -> tuple[str, int]:
    return plan.recipe.goal if plan.random else ("acc", 1)


def _json_without_nan(value: Any) -> bytes:
    try:
        return _encode(value).encode()
    except ValueError:
        return _encode(json_safe(value)).encode()


class Manifest:
    """Collects lines in an unnamed temporary file, so memory stays constant and a kill leaves no litter."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._lines = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `close` is ours to call.
        self._size = self._written = 0
        self._unwritten: list[Line] = []
        self._best: Line | None = None
        self.count = 0
        self.path: Path | None = None
        """None until it is published."""

    def close(self) -> None:
        """Deletes the temporary file. A published manifest stays."""
        with contextlib.suppress(OSError):  # It flushes, which fails again on a full disk.
            self._lines.close()

    def add(self, line: Line) -> None:
        """Adds a run that has been written and will not change."""
        if line.score is not None and (self._best is None or line.score > (self._best.score or 0)):
            self._best = line
        self.count += 1
        self._unwritten = [line]  # Its run is on disk, also if this write fails.
        self._size += self._lines.write(b"%b\n%b" % (b"," if self._written else b"", line.text))
        self._written += 1
        self._unwritten = []

    def publish(self, live: Iterable[Line] = ()) -> Path:
        """Writes or updates the manifest, and returns its path. `live` are the runs that still change."""
        texts = [line.text for line in (*self._unwritten, *live)]
        self.count = self._written + len(texts)
        path = self.path or self._free_path()
        self._lines.truncate(self._size)  # A full disk may have torn the last line.
        self._lines.seek(0)
        with replacing(path) as temporary, open(temporary, "xb") as file:
            file.write(_json_without_nan(self._header())[:-1] + b', "runs": [')
            shutil.copyfileobj(self._lines, file)
            file.write((b",\n" if texts and self._written else b"") + b",\n".join(texts) + b"\n]}\n")
        self.path = path
        return path

    def _header(self) -> dict[str, Any]:
        plan = self._plan
        metric, sign = _goal_metric_and_sign(plan)
        return {
            "format": _FORMAT,
            "scenario": plan.scenario_name,
            "seed": plan.seed,
            "complete": self.count == len(plan.numbers),
            "breaks_mindinsight": plan.scenario.breaks_mindinsight,
            "metric": metric,
            "goal": "max" if sign > 0 else "min",
            "best": self._best.name if self._best else None,
            "effects": [effect.description for effect in plan.recipe.effects if plan.random],
        }

    def _free_path(self) -> Path:
        """Returns a path named after the first run, with a number if that run was deleted and made again."""
        # MindInsight takes a name that holds `summary.<digits>` or `.pb` for one of its own files.
        stem = "manifest-" + re.sub(r"[^\w-]", "-", self._plan.name(self._plan.numbers.start))
        paths = (self._folder / f"{stem}{f'-{n}' if n > 1 else ''}.json" for n in itertools.count(1))
        return next(path for path in paths if not os.path.lexists(path))
