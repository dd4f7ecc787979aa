"""How many rows a pipeline holds, worked out from its stages.

`get_dataset_size()` counts one padded shard's batches, and runs generators and predicates to do so.
"""

from __future__ import annotations

import copy
import math
import weakref
from dataclasses import dataclass, replace
from typing import Any

import mindspore.dataset as ds

from lineage.integrations.mindspore.describe.arrays import batch_rows, leading_dimension, ready_batches
from lineage.integrations.mindspore.describe.pipeline import kind_of, sampler_of, source_identity

_BATCHING = ("BatchDataset", "PaddedBatchDataset", "BucketBatchByLengthDataset")
_KEEPING_ROWS = ("ShuffleDataset", "ProjectDataset", "RenameDataset", "SyncWaitDataset")
_file_rows: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Rows:
    """What is known of the rows and batches that leave a stage."""

    size: int | None = None
    """Rows before batching in one pass, all shards together."""
    shards: int = 1
    are_shards_even: bool = True
    is_repeated: bool = False
    is_batched: bool = False
    batch_size: int | None = None
    are_batches_full: bool = False
    is_only_last_short: bool = False
    """All batches but the last have `batch_size` rows."""
    may_be_reshaped: bool = False
    """User code has had the batches, so their first dimension need not be the rows."""

    @property
    def in_shard(self) -> int | None:
        """The rows that this process gets in one pass. MindSpore pads shards to one length."""
        if self.size is None or self.shards == 1:
            return self.size
        return math.ceil(self.size / self.shards) if self.are_shards_even else None

    def in_batch(self, columns: Any) -> int | None:
        """Returns the rows in one step's columns, or None if their first dimension may be something else."""
        if not self.is_batched:
            return None if self.may_be_reshaped else batch_rows(columns)
        leading = set(map(leading_dimension, columns))
        is_plain = not self.may_be_reshaped or leading == {self.batch_size}
        return leading.pop() if is_plain and len(leading) == 1 else None

    def is_unpacked(self, shapes: list[tuple[int, ...]]) -> bool:
        """Returns whether a batch's shapes show that user code has made several examples of each row."""
        if not (self.may_be_reshaped and self.batch_size and shapes):
            return False
        return all(self.batch_size not in shape[:2] and not shape[0] % self.batch_size for shape in shapes)

    def in_first(self, steps: int) -> int | None:
        """Returns the rows that one device gets in the first steps of a pass."""
        if self.batch_size and self.are_batches_full:
            return steps * self.batch_size
        if (
            not (self.batch_size and self.size and self.shards == 1)
            or self.is_repeated
            or self.may_be_reshaped
        ):
            return None
        return self.size if steps == math.ceil(self.size / self.batch_size) else None


def listed_batches(data: Any) -> Rows:
    """Returns the `Rows` of a list that holds ready batches."""
    sizes = ready_batches(data)
    if not sizes:
        return Rows()
    is_fixed = set(sizes[:-1]) <= {max(sizes)}
    return Rows(
        sum(sizes),
        is_batched=True,
        batch_size=max(sizes) if is_fixed else None,
        are_batches_full=len(set(sizes)) == 1,
    )


def rows_of(node: Any) -> Rows:
    """Returns what is known of the rows and batches that leave a pipeline."""
    rows = _rows_after_stage(node)
    if rows.is_batched or rows.may_be_reshaped:
        return rows
    # Without a batch stage, what was counted may be samples or ready batches.
    if kind_of(node) == "GeneratorDataset" and rows.shards == 1 and rows.size == node.source_len:
        return listed_batches(node.source)
    return replace(rows, size=None)


def rounds_in(node: Any) -> int:
    """Returns how often one pass goes through the data: the product of its repeats, or -1 without end."""
    below = [rounds_in(child) for child in node.children]
    if kind_of(node) == "ConcatDataset":  # Repeating one of several datasets only gives it more weight.
        return 1 if not _joins_repeats(node) else sum(below) if min(below) > 0 else -1
    rounds = min((each for each in below if each > 0), default=-1) if below else 1
    count = node.count if kind_of(node) == "RepeatDataset" else 1
    return rounds * count if rounds > 0 and count > 0 else -1


def nodes_in(node: Any) -> list[Any]:
    """Returns the stages of a pipeline, sources first."""
    return [*(each for child in node.children for each in nodes_in(child)), node]


def _joins_repeats(node: Any) -> bool:
    """Returns whether it chains stages of a training that each repeat the same data, as in mindyolo."""
    nodes = nodes_in(node) if kind_of(node) == "ConcatDataset" else []
    if "RepeatDataset" not in map(kind_of, nodes):
        return False
    sources = [
        [source_identity(each) for each in nodes_in(part) if not each.children] for part in node.children
    ]
    sizes = {_rows_after_stage(part).size for part in node.children}
    return len(sizes) == 1 and all(each == sources[0] for each in sources)


def _rows_after_stage(node: Any) -> Rows:
    kind, inputs = kind_of(node), [_rows_after_stage(child) for child in node.children]
    if not inputs:
        return _rows_of_source(node)
    if _joins_repeats(node):
        return replace(_rows_after_concat_or_zip(node, inputs, max), is_repeated=True)
    if kind in ("ConcatDataset", "ZipDataset"):
        return _rows_after_concat_or_zip(node, inputs, sum if kind == "ConcatDataset" else min)
    rows = inputs[0]
    if kind in _BATCHING:
        return _rows_after_batch(node, rows)
    if kind in ("RepeatDataset", "ShuffleDataset") and not rows.are_batches_full:
        rows = replace(rows, is_only_last_short=False)
    if kind in ("TakeDataset", "SkipDataset"):
        return _rows_after_take_or_skip(rows, node.count, is_take=kind == "TakeDataset")
    if kind == "RepeatDataset":
        return replace(rows, is_repeated=rows.is_repeated or node.count != 1)
    if kind == "MapDataset":
        return replace(rows, may_be_reshaped=rows.is_batched)
    return rows if kind in _KEEPING_ROWS else replace(rows, size=None)


def _rows_after_batch(node: Any, rows: Rows) -> Rows:
    if rows.is_batched:
        return Rows(shards=rows.shards, is_repeated=rows.is_repeated, may_be_reshaped=True)
    held = vars(node)
    fixed = held.get("batch_size") if held.get("batch_size_func") is None else None
    return replace(
        rows,
        is_batched=True,
        batch_size=fixed,
        are_batches_full=node.drop_remainder,
        is_only_last_short=fixed is not None and held.get("per_batch_map") is None,
        may_be_reshaped=held.get("per_batch_map") is not None,
    )


def _rows_after_take_or_skip(rows: Rows, count: int, *, is_take: bool) -> Rows:
    if count == (-1 if is_take else 0):
        return rows
    per_item = rows.batch_size if rows.is_batched else 1
    if rows.size is None or per_item is None or not rows.are_shards_even or rows.is_repeated:
        return replace(rows, size=None)
    cut = min(rows.size, count * per_item * rows.shards)
    return replace(rows, size=cut if is_take else rows.size - cut)


def _rows_after_concat_or_zip(node: Any, inputs: list[Rows], combine: Any) -> Rows:
    first = inputs[0]
    is_alike = all((each.shards, each.is_batched) == (first.shards, first.is_batched) for each in inputs)
    sizes, batch_sizes = [each.size for each in inputs], {each.batch_size for each in inputs}
    is_repeated = any(each.is_repeated for each in inputs)
    is_known = is_alike and None not in sizes and not (is_repeated and combine is min)
    joined = Rows(
        size=combine(sizes) if is_known else None,
        shards=max(each.shards for each in inputs),
        # Each part of a concatenation may end in a short batch or a padded shard.
        are_shards_even=all(
            each.are_shards_even and each.shards == 1 and not each.is_batched for each in inputs
        ),
        is_repeated=is_repeated,
        is_batched=all(each.is_batched for each in inputs),
        batch_size=first.batch_size if len(batch_sizes) == 1 else None,
        are_batches_full=all(each.are_batches_full for each in inputs),
        may_be_reshaped=any(each.may_be_reshaped for each in inputs),
    )
    dealt = _rows_after_sampler(joined, sampler_of(node))
    # A concatenation's own sampler does not pad its shards.
    is_uneven = dealt.shards > joined.shards and (dealt.size or 0) % dealt.shards
    return replace(dealt, are_shards_even=False) if is_uneven else dealt


def _rows_of_source(node: Any) -> Rows:
    held = vars(node)
    if "source_len" in held:
        if held.get("has_batch_sampler"):
            return Rows()
        rows = Rows(size=node.source_len if node.source_len >= 0 else None)
    else:
        rows = Rows(size=_rows_in_files(node))
    if held.get("sampler") is not None:
        return _rows_after_sampler(rows, node.sampler)
    # A source without a sampler deals out whole files.
    rows = replace(rows, shards=node.num_shards or 1, are_shards_even=(node.num_shards or 1) == 1)
    return _rows_after_take_or_skip(rows, node.num_samples or -1, is_take=True)


def _rows_in_files(node: Any) -> int:
    """Asks a copy of the source that has no sampler and no shards. No user code runs below a source."""
    if node not in _file_rows:
        whole = copy.copy(node)
        vars(whole).update(parent=[], cache=None, dataset_size=None, num_shards=1, shard_id=0, num_samples=0)
        if vars(node).get("sampler") is not None:
            whole.sampler = ds.SequentialSampler()
        if vars(node).get("num_padded"):
            vars(whole).update(padded_sample=None, new_padded_sample=None, num_padded=0)
        _file_rows[node] = whole.get_dataset_size()
    return _file_rows[node]


def _rows_after_sampler(rows: Rows, sampler: Any) -> Rows:
    if sampler is None:
        return rows
    kind, held = type(sampler).__name__, vars(sampler)
    rows = _rows_after_sampler(rows, held.get("child_sampler"))
    if kind == "DistributedSampler":
        rows = replace(rows, shards=rows.shards * sampler.num_shards)
    elif kind == "SequentialSampler":
        rows = _rows_after_take_or_skip(rows, sampler.start_index or 0, is_take=False)
    elif kind in ("SubsetSampler", "SubsetRandomSampler") and rows.shards == 1:
        rows = replace(rows, size=len(sampler.indices))
    elif kind not in ("RandomSampler", "WeightedRandomSampler"):
        return replace(rows, size=None)
    return _rows_after_take_or_skip(rows, held.get("num_samples") or -1, is_take=True)
