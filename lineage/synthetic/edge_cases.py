"""The cases of two scenarios: legal runs that are hard on a dashboard, and damaged files."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lineage.run import Dataset, Evaluation, Operation, Run, Source, Stage, Training, Values
from lineage.summary.records import bodies, frame
from lineage.summary.schema import LineageEvent
from lineage.synthetic.run_files import File, lineage_file
from lineage.synthetic.seeding import SeededRandom, rounded

_Change = Callable[[Run], Run]
_Corrupt = Callable[[str, bytes], File]
_MARKUP = "<img src=x onerror=\"document.title='markup ran'\"></script>"
_ODD_TEXTS = {
    "note": 'two\nlines, "quoted", \\ and \x1b[31mred\x1b[0m',
    "long": "word " * 400,
    "blank": "",
    "looks_missing": "None",
    "it's": "'; DROP TABLE runs; --",
}


def _with_training(run: Run, **changes: Any) -> Run:
    return replace(run, training=replace(run.training or Training(), **changes))


def _with_metrics(run: Run, metrics: dict[str, Any]) -> Run:
    return replace(run, evaluations=(replace(run.evaluation or Evaluation(), metrics=metrics),))


def _adding(*, metrics: Values | None = None, user: Values | None = None, **training: Any) -> _Change:
    """Returns a change that adds these metrics and user values, and sets these fields of the training."""

    def change(run: Run) -> Run:
        run = _with_metrics(_with_training(run, **training), {**run.metrics, **(metrics or {})})
        return replace(run, user={**run.user, **copy.deepcopy(user or {})})

    return change


def _with_300_metrics(run: Run) -> Run:
    rng = SeededRandom(f"{run.id}/metrics")
    scores = {f"class_{index:03}": rounded(rng.fraction(), 4) for index in range(300 - len(run.metrics))}
    return _with_metrics(run, {**run.metrics, **scores})


def _with_branching_pipeline(run: Run) -> Run:
    """Gives it a pipeline that joins two halves of the data, and then pairs them with masks."""
    training = run.training or Training()
    rows = training.dataset.size or 0
    paths = "/data/photos/day", "/data/photos/night", "/data/masks"
    day, night, masks = (
        Stage(
            "ImageFolderDataset",
            {"dataset_dir": path},
            sampler=Operation("SequentialSampler", {"num_samples": count}),
        )
        for path, count in zip(paths, (rows // 2, rows - rows // 2, rows))
    )
    resize = Operation("Resize", {"size": [64, 64]})
    resized = Stage("MapDataset", {"input_columns": ["mask"]}, (resize,), children=(masks,))
    paired = Stage("ZipDataset", children=(Stage("ConcatDataset", children=(day, night)), resized))
    batching = {"batch_size": training.batch_size, "drop_remainder": True}
    pipeline = Stage("BatchDataset", batching, children=(paired,))
    return _with_training(run, dataset=Dataset(rows, tuple(map(Source, paths)), pipeline))


# MindInsight loads every one of these.
AWKWARD: dict[str, _Change] = {
    "ordinary": lambda run: run,
    "nan-loss": lambda run: _with_metrics(
        _with_training(run, loss=math.nan), dict.fromkeys(run.metrics, math.nan)
    ),
    "infinite-loss": lambda run: _with_metrics(_with_training(run, loss=math.inf), {"Perplexity": math.inf}),
    "negative-infinite-loss": _adding(loss=-math.inf, user={"clip": math.nan}),
    "no-evaluation": lambda run: replace(run, evaluations=()),
    "evaluation-only": lambda run: replace(run, training=None),
    "almost-nothing": lambda run: replace(
        run, training=Training(network="Net"), evaluations=(), user={}, code=None, environment=None
    ),
    "other-columns": lambda run: replace(_with_metrics(run, {"BLEU": 31.4}), user={"beam": {"width": 4}}),
    "mixed-integer": _adding(user={"mixed": 8}),
    "mixed-float": _adding(user={"mixed": 0.5}),
    "mixed-text": _adding(metrics={"grade": "good"}, user={"mixed": "16"}),
    "mixed-others": _adding(user={"mixed": True, "layers": [64, [3, 3], "relu"], "resume": None}),
    "chinese": _adding(
        network="残差网络",
        metrics={"准确率": 0.875},
        user={"实验名称": "图像分类（第二轮）", "数据": {"增强": True}, "mood": "🚀 naïve"},
    ),
    "markup": _adding(
        network="<b>Net</b>",
        metrics={"<i>score</i>": 0.5},
        user={"note": _MARKUP, "<u>key</u>": "[bold red]**a** | `b` &amp; {{ 1 + 1 }}[/]"},
    ),
    "formulas": _adding(
        network="=1+1",
        user={"note": "=SUM(A1:A9)", "plus": "+1+1", "minus": "-1+1", "at": "@SUM(1,1)", "=key": "\t=1+1"},
    ),
    "odd-text": _adding(user=_ODD_TEXTS),
    "odd-keys": _adding(
        metrics={"accuracy": 0.25, "mAP@0.5/small": 0.125},
        user={"a.b": 1, "a": {"b": 2}, "Dropout": 0.9, "with space": 3, "loss": "mine", "nothing": {}},
    ),
    "huge-integers": _adding(
        model_size=5 * 2**40,
        user={"tokens": 2**31, "past_double": 2**53 + 1, "past_int64": 2**64 + 1, "negative": -(10**30)},
    ),
    "zeros": lambda run: _with_metrics(
        _with_training(run, loss=0.0, learning_rate=0.0), dict.fromkeys(run.metrics, 0.0)
    ),
    "300-metrics": _with_300_metrics,
    "branching-pipeline": _with_branching_pipeline,
}
AWKWARD_SUFFIXES = {"chinese": "_实验", "odd-text": " (copy) & more"}
"""For the names of these runs' folders."""


@dataclass(frozen=True)
class Damage:
    corrupt: _Corrupt
    readable: bool
    """Whether our reader still gets every value, with no warning."""
    in_mindinsight: str

    def description(self, kind: str, run: Run) -> dict[str, Any]:
        """Returns the manifest's entry for this damage to the run."""
        name, _ = self.corrupt(*lineage_file(run))
        return {"kind": kind, "file": name, "readable": self.readable, "in_mindinsight": self.in_mindinsight}


def _corrupt_content(change: Callable[[bytes], bytes]) -> _Corrupt:
    return lambda name, content: (name, change(content))


def _corrupt_event(field: str, change: Callable[[Any], object]) -> _Corrupt:
    """Changes what MindInsight reads in one record. The checksums and our extension stay right."""

    def changed(body: bytes) -> bytes:
        event = LineageEvent.FromString(body)
        if event.HasField(field):
            change(getattr(event, field))
        return frame(event.SerializeToString())

    return _corrupt_content(lambda content: b"".join(map(changed, bodies(content))))


def _flip_bit(content: bytes) -> bytes:
    """Flips a bit in the optimizer's name, so that the file still parses and says something else."""
    training = LineageEvent.FromString(list(bodies(content))[1]).train_lineage
    place = content.index(training.hyper_parameters.SerializeToString()) + 2
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def _strip_operations(graph: Any) -> None:
    graph.ClearField("operations")
    for child in graph.children:
        _strip_operations(child)


def _corrupt_metrics(text: bytes) -> _Corrupt:
    return _corrupt_event("evaluation_lineage", lambda message: setattr(message, "metric", text))


def _name_in_milliseconds(name: str, content: bytes) -> File:
    return re.sub(r"summary\.[0-9]+", r"\g<0>000", name), content


_DROPPED, _WITH_OLDER = "the run is dropped", "the run and all older ones fail to load"
# Accidents, and inputs that our own writers never produce.
DAMAGED = {
    "torn": Damage(_corrupt_content(lambda content: content[:-10]), False, _DROPPED),
    "bit-flip": Damage(_corrupt_content(_flip_bit), False, "the optimizer is wrong"),
    "empty-file": Damage(_corrupt_content(lambda content: b""), False, _DROPPED),
    "not-protobuf": Damage(_corrupt_content(lambda content: content + frame(b"\xff" * 16)), False, _DROPPED),
    "empty-user-values": Damage(
        _corrupt_event("user_defined_info", lambda info: info.Clear()), True, _WITH_OLDER
    ),
    "invalid-metric": Damage(_corrupt_metrics(b"{'Accuracy': 0.9}"), True, _WITH_OLDER),
    "nan-metric": Damage(_corrupt_metrics(b'{"Accuracy": NaN}'), True, "sorting by the metric is wrong"),
    "infinite-loss": Damage(
        _corrupt_event("train_lineage", lambda message: setattr(message.algorithm, "loss", math.inf)),
        True,
        "loss vanishes from the importance chart",
    ),
    "map-without-operations": Damage(
        _corrupt_event("dataset_graph", _strip_operations), True, "the dataset lineage page is empty"
    ),
    "milliseconds-in-name": Damage(_name_in_milliseconds, True, "no run loads"),
}
