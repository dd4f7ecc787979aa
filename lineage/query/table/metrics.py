"""Which columns are metrics, whether lower is better, and which data each run measured them on."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lineage.errors import LineageError
from lineage.query.table.columns import resolve
from lineage.run import Evaluation
from lineage.values import as_text

Columns = Mapping[str, Sequence[Any]]
"""For each column, one value for each run."""

_LOWER_IS_BETTER = re.compile(
    r"(?:\w*(?:loss|losses|error|errors)|ade|bce|bp[bcdw]|brier|ce|cer|chamfer|cost|crossentropy|distance|"
    r"divergence|duration|ece|eer|entropy|epe|err|fde|fid|flops|fnr|fpr|hausdorff|hd95|kid|kld?|l1|l2|latency|"
    r"lpips|mae|mape|mcd|mpjpe|mse|msle|niqe|nll|nme|nmse|nrmse|perplexity|ppl|regret|rmse|rmsle|seconds|size|"
    r"smape|time|wer|xent|损失|误差|错误率)"
)
_HIGHER_IS_BETTER = re.compile(
    r"(?:\w*accuracy|acc|ap|auc|aupr|auprc|auroc|bleu|cider|correlation|dice|em|f1|fbeta|fps|fscore|hits?|iou|"
    r"jaccard|kappa|map|mcc|meteor|miou|mrr|ndcg|pearson|precision|psnr|r2|recall|reward|rouge|rougel|"
    r"sensitivity|snr|spearman|specificity|ssim|throughput|top[0-9]+|tpr|准确率|精度|精确率|召回率)"
)
# With one of these, the name is of something other than the metric: `loss_scale`, `accuracy_drop`, `neg_mse`.
_DERIVED = re.compile(
    "change|decrease|delta|diff|drop|epoch|gain|gap|inv|minus|neg|reduction|scale|std|step|var|weight"
)
_CAMEL_CASE_PART = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_METRIC_FAMILIES = ("metrics", "max", "min")
_MOST_NAMED = 4


def is_number(value: Any) -> bool:
    """Tells whether the value is an int or a float. A bool is neither."""
    return type(value) in (int, float)


def is_finite(value: Any) -> bool:
    """Tells whether the value is a number other than NaN and the infinities."""
    return type(value) in (int, float) and abs(value) < math.inf


def lower_is_better(metric: str) -> bool | None:
    """Tells from a metric's name whether lower is better. Returns None if the name does not say."""
    family, _, key = metric.partition(".")
    if family in ("max_epoch", "min_epoch"):
        return None
    if family == "losses" or (family in ("max", "min") and key.partition(".")[0] == "loss"):
        return True
    words = list(_name_words(metric))
    if "likelihood" in words:
        return not {"neg", "negative"}.isdisjoint(words)
    votes = [bool(_LOWER_IS_BETTER.fullmatch(word)) for word in words if _is_metric_word(word)]
    # `epoch_loss` is a loss, but `loss_epoch` may be the epoch at which it was lowest.
    other = (word for word in words if word not in ("epoch", "step") or word == words[-1])
    if not votes or any(map(_DERIVED.fullmatch, other)):
        return None
    if len(set(votes)) == 1:
        return votes[0]
    # `dice_loss` is a loss and `l2_accuracy` an accuracy. `loss_dice` and `time_to_accuracy` do not say.
    is_relation = "@" in metric or not {"at", "to", "per", "vs"}.isdisjoint(words)
    is_named_last = re.search("(loss|losses|err|errors?|acc|accuracy)$", words[-1])
    return votes[-1] if is_named_last and not is_relation and "loss" not in words[:-1] else None


def is_cost(metric: str) -> bool:
    """Tells whether lower is better. If the name does not say, it is only in the `min.*` columns."""
    known = lower_is_better(metric)
    return metric.startswith("min.") if known is None else known


def _is_metric_word(word: str) -> bool:
    return bool(_LOWER_IS_BETTER.fullmatch(word) or _HIGHER_IS_BETTER.fullmatch(word))


def _name_words(name: str) -> Iterator[str]:
    """Splits a name into words. `mIoU`, `L1` and `AP50` are one word each, and `top1Error` is two."""
    for word in re.findall(r"[^\W_]+", name):
        whole = next(filter(_is_metric_word, (word.lower(), word.lower().rstrip("0123456789"))), None)
        parts = [part.lower() for part in _CAMEL_CASE_PART.findall(word)]
        yield from [whole] if whole and not any(map(_DERIVED.fullmatch, parts)) else parts


def curve_of_score(name: str) -> str:
    """Returns a metric's name among the curves and extremes, where `loss` is the training's."""
    return next(iter(Evaluation({name: 0}).numbers()))


def is_metric(column: str) -> bool:
    """Tells whether the column is the loss, a metric, or a curve's maximum or minimum."""
    return column == "loss" or column.partition(".")[0] in _METRIC_FAMILIES


def metrics_in(columns: Columns) -> list[str]:
    """Returns the metric columns, the likeliest first: one that many runs have, and an accuracy.

    Best epochs come last: the highest of a metric, and the lowest of a loss.
    """
    worst = {"max": True, "min": False}
    names = [
        name
        for name in filter(is_metric, columns)
        if name[:3] not in worst or lower_is_better(name) is not worst[name[:3]]
    ]
    counts = {name: sum(map(is_number, columns[name])) for name in names}
    most = max((count for name, count in counts.items() if name.startswith("metrics.")), default=0)

    def unlikeliness(name: str) -> tuple[bool, bool, bool, bool, int]:
        accuracy = any(word == "acc" or word.endswith("accuracy") for word in _name_words(name))
        return name[:3] in worst, counts[name] < most / 2, name == "loss", not accuracy, -counts[name]

    return sorted(filter(counts.get, counts), key=unlikeliness)


def metric_column(typed: str, columns: Collection[str]) -> str:
    """Resolves a typed name, and prefers a metric: `accuracy` is `metrics.accuracy`, not `user.accuracy`."""
    short = f"metrics.{typed}"
    if typed not in columns and short.casefold() in map(str.casefold, columns):
        return resolve(short, columns)
    return resolve(typed, columns)


def require_numbers(metric: str, values: Iterable[Any]) -> None:
    """Raises `LineageError` if no run has a number for the metric."""
    if not any(map(is_number, values)):
        raise LineageError(f"none of these runs has a number for {metric}; choose another with --metric")


def _evaluation_prefix(metric: str, columns: Collection[str]) -> str | None:
    """Returns the start of the columns that describe a named metric's evaluation: `evaluations.test.`."""
    key = metric.partition(".")[2]
    starts = {name.rpartition(".")[0] + "." for name in columns if name.startswith("evaluations.")}
    return max((start for start in starts if f"evaluations.{key}".startswith(start)), key=len, default=None)


def epoch_column(metric: str, columns: Collection[str]) -> str | None:
    """Returns the column that tells which epoch a metric is of."""
    family, _, key = metric.partition(".")
    if family in ("max", "min"):
        return f"{family}_epoch.{key}"
    named = _evaluation_prefix(metric, columns)
    return None if family != "metrics" else f"{named}epoch" if named else "evaluated_epoch"


def data_of(metric: str, columns: Columns) -> list[str | None]:
    """Names the data that each run measured the metric on. Equal data gets one name, and unknown None.

    Data is the same if its digest is, or else its place, and if it has as many rows.
    """
    family, _, key = metric.partition(".")
    values = columns[metric]
    if family not in _METRIC_FAMILIES or (family != "metrics" and key.partition(".")[0] == "loss"):
        return [None] * len(values)
    start = f"{_evaluation_prefix(metric, columns) or 'valid_'}dataset_"
    names = [start + each for each in ("digest", "url", "path", "size")]
    parts = [columns[name] if name in columns else [None] * len(values) for name in names]
    texts = [[each and as_text(each) for each in part] if list in map(type, part) else part for part in parts]
    facts = list(zip(*texts))
    labels = _dataset_labels(dict.fromkeys(facts))
    return [labels[each] if is_number(value) else None for each, value in zip(facts, values)]


def _dataset_labels(facts: Collection[tuple[Any, ...]]) -> dict[tuple[Any, ...], str | None]:
    """Maps each (digest, url, path, size) to a label, which is the same for the same data."""
    # A run that lacks a digest or a size gets those of another run that read the same place.
    digests = {url or path: digest for digest, url, path, _ in facts if digest and (url or path)}
    contents = {each: each[0] or digests.get(each[1] or each[2]) or each[1] or each[2] for each in facts}
    sizes = {content: each[3] for each, content in contents.items() if each[3]}
    only_sizes = not any(contents.values())
    names: dict[tuple[Any, ...], str] = {}
    labels: dict[tuple[Any, ...], str | None] = dict.fromkeys(facts)
    for each, content in contents.items():
        _, url, path, size = each
        if content or (size and only_sizes):
            size = size or sizes.get(content)
            digest = "" if content in (None, url, path) else content.removeprefix("sha256:")[:12]
            details = ", ".join(filter(None, [size and f"{size:,} rows", digest and f"digest {digest}"]))
            place = url or path or ("data in memory" if content else "unnamed data")
            labels[each] = names.setdefault((content, size), f"{place} ({details})" if details else place)
    return labels


def unfair_text(metric: str, columns: Columns) -> str | None:
    """Returns a warning that names the datasets, if the runs measured the metric on different ones."""
    counts = Counter(filter(None, data_of(metric, columns)))
    if len(counts) < 2:
        return None
    named = [f"{count:,} on {label}" for label, count in counts.most_common(_MOST_NAMED)]
    more = [f"and {len(counts) - _MOST_NAMED:,} more datasets"] if len(counts) > _MOST_NAMED else []
    return (
        f"the runs measured {metric} on different data, so the ranking may mislead: {'; '.join(named + more)}"
    )
