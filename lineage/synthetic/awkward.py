"""Runs that are legal, and hard on a dashboard. MindInsight loads every one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lineage.run import Dataset, Evaluation, Operation, Run, Source, Stage, Training
from lineage.synthetic.dice import Dice, rounded

_MARKUP = "<img src=x onerror=\"document.title='markup ran'\"></script>"


def _trained(run: Run, **changes: Any) -> Run:
    return replace(run, training=replace(run.training or Training(), **changes))


def _measured(run: Run, metrics: dict[str, Any]) -> Run:
    return replace(run, evaluations=(replace(run.evaluation or Evaluation(), metrics=metrics),))


def _noted(run: Run, values: dict[str, Any]) -> Run:
    return replace(run, user={**run.user, **values})


def _chinese(run: Run) -> Run:
    run = _measured(_trained(run, network="残差网络"), {**run.metrics, "准确率": 0.875})
    return _noted(run, {"实验名称": "图像分类（第二轮）", "数据": {"增强": True}, "mood": "🚀 naïve"})


def _markup(run: Run) -> Run:
    run = _measured(_trained(run, network="<b>Net</b>"), {**run.metrics, "<i>score</i>": 0.5})
    return _noted(run, {"note": _MARKUP, "<u>key</u>": "[bold red]**a** | `b` &amp; {{ 1 + 1 }}[/]"})


def _formulas(run: Run) -> Run:
    values = {"note": "=SUM(A1:A9)", "plus": "+1+1", "minus": "-1+1", "at": "@SUM(1,1)", "=key": "\t=1+1"}
    return _noted(_trained(run, network="=1+1"), values)


def _odd_text(run: Run) -> Run:
    values = {
        "note": 'two\nlines, "quoted", \\ and \x1b[31mred\x1b[0m',
        "long": "word " * 400,
        "blank": "",
        "looks_missing": "None",
        "it's": "'; DROP TABLE runs; --",
    }
    return _noted(run, values)


def _odd_keys(run: Run) -> Run:
    values = {"a.b": 1, "a": {"b": 2}, "Dropout": 0.9, "with space": 3, "loss": "mine", "nothing": {}}
    return _noted(_measured(run, {**run.metrics, "accuracy": 0.25, "mAP@0.5/small": 0.125}), values)


def _huge_integers(run: Run) -> Run:
    values = {"tokens": 2**31, "past_double": 2**53 + 1, "past_int64": 2**64 + 1, "negative": -(10**30)}
    return _noted(_trained(run, model_size=5 * 2**40), values)


def _many_metrics(run: Run) -> Run:
    dice = Dice(f"{run.id}/metrics")
    scores = {f"class_{index:03}": rounded(dice.fraction(), 4) for index in range(300 - len(run.metrics))}
    return _measured(run, {**run.metrics, **scores})


def _branching(run: Run) -> Run:
    """Two halves of the data are joined, and then paired with masks."""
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
    return _trained(run, dataset=Dataset(rows, tuple(map(Source, paths)), pipeline))


CASES: dict[str, Callable[[Run], Run]] = {
    "ordinary": lambda run: run,
    "nan-loss": lambda run: _measured(_trained(run, loss=math.nan), dict.fromkeys(run.metrics, math.nan)),
    "infinite-loss": lambda run: _measured(_trained(run, loss=math.inf), {"Perplexity": math.inf}),
    "negative-infinite-loss": lambda run: _noted(_trained(run, loss=-math.inf), {"clip": math.nan}),
    "no-evaluation": lambda run: replace(run, evaluations=()),
    "evaluation-only": lambda run: replace(run, training=None),
    "almost-nothing": lambda run: replace(
        run, training=Training(network="Net"), evaluations=(), user={}, code=None, environment=None
    ),
    "other-columns": lambda run: replace(_measured(run, {"BLEU": 31.4}), user={"beam": {"width": 4}}),
    "mixed-integer": lambda run: _noted(run, {"mixed": 8}),
    "mixed-float": lambda run: _noted(run, {"mixed": 0.5}),
    "mixed-text": lambda run: _noted(_measured(run, {**run.metrics, "grade": "good"}), {"mixed": "16"}),
    "mixed-others": lambda run: _noted(run, {"mixed": True, "layers": [64, [3, 3], "relu"], "resume": None}),
    "chinese": _chinese,
    "markup": _markup,
    "formulas": _formulas,
    "odd-text": _odd_text,
    "odd-keys": _odd_keys,
    "huge-integers": _huge_integers,
    "zeros": lambda run: _measured(
        _trained(run, loss=0.0, learning_rate=0.0), dict.fromkeys(run.metrics, 0.0)
    ),
    "300-metrics": _many_metrics,
    "branching-pipeline": _branching,
}
SUFFIXES = {"chinese": "_实验", "odd-text": " (copy) & more"}
"""For the names of these runs' folders."""
