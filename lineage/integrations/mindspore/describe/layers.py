"""A network as a tree of layers. It reads shapes and flags only, so nothing is fetched or initialised."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from mindspore import nn

from lineage.integrations.mindspore.describe.networks import children_of, class_name, own_parameters
from lineage.integrations.mindspore.describe.parameters import whole_shape
from lineage.run import Layer
from lineage.values import plain

MAX_LAYERS = 1500
_MAX_DEPTH = 16
_MIN_NAMED_REPEATS = 4
_MAX_UNGROUPED = 64
_MAX_PATTERN = 16
RUNNING_STATISTICS = ("moving_", "running_", "num_batches_tracked")
# A fixed list, since other attributes hold a block's own number, or not what was given: BatchNorm keeps
# `1 - momentum` as its `momentum`.
_SETTINGS = frozenset(
    {"kernel_size", "stride", "padding", "pad_mode", "dilation", "group", "groups", "output_size"}
    | {"p", "keep_prob", "drop_prob", "dropout", "eps", "epsilon", "num_groups", "alpha", "negative_slope"}
    | {"approximate", "axis", "scale_factor", "num_heads", "num_layers", "bidirectional", "padding_idx"}
    | {"mode", "align_corners", "dim", "min_val", "max_val", "batch_first"}
)


def layers_of(name: str, network: Any, is_trained: Callable[[Any], bool]) -> Layer:
    """Returns a network's tree of layers, with repeats folded and at most `MAX_LAYERS` layers."""
    return trimmed(_layer_tree(name, network, is_trained, (network,)))


def trimmed(tree: Layer) -> Layer:
    """Leaves out the deepest levels of a tree that has over `MAX_LAYERS` layers."""
    for depth in range(_MAX_DEPTH, 0, -1):
        if _count_layers(cut := _truncate(tree, depth)) <= MAX_LAYERS:
            return cut
    return _truncate(tree, 1, MAX_LAYERS // 2 - 1)


def _layer_tree(name: str, cell: Any, is_trained: Callable[[Any], bool], parents: tuple[Any, ...]) -> Layer:
    parameters = own_parameters(cell)
    children = [
        _layer_tree(key, child, is_trained, (*parents, child))
        for key, child in _children_with_repeats(cell).items()
        if not any(child is each for each in parents)
    ]
    return Layer(
        name,
        class_name(cell),
        shapes={key: whole_shape(each) for key, each in parameters.items()},
        frozen=tuple(
            key
            for key, each in parameters.items()
            if not (is_trained(each) or key.startswith(RUNNING_STATISTICS))
        ),
        settings=settings_of(cell),
        children=folded(children),
    )


def _children_with_repeats(cell: Any) -> dict[str, Any]:
    """Returns the children, also one that a list holds twice, which `name_cells` gives once."""
    return dict(cell._cells) if isinstance(cell, (nn.SequentialCell, nn.CellList)) else children_of(cell)


def settings_of(cell: Any) -> dict[str, Any]:
    """Returns a layer's config, such as its kernel size or dropout."""
    held = vars(cell)
    settings = {
        name: plain(held[name]) for name in sorted(_SETTINGS & held.keys()) if _is_short_value(held[name])
    }
    if "p" in settings:  # Dropout then ignores its `keep_prob`, and leaves it at the default.
        settings.pop("keep_prob", None)
    return settings


def _is_short_value(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return len(value) <= 8 and all(isinstance(each, int) for each in value)
    return isinstance(value, (int, float)) or (isinstance(value, str) and len(value) <= 40)


def _without_name_number(layer: Layer) -> Layer:
    """Makes layers equal that differ only in the number at the end of their names."""
    return replace(layer, name=layer.name.rstrip("0123456789"))


def folded(children: list[Layer]) -> tuple[Layer, ...]:
    """Folds equal layers and repeated patterns of them."""
    return _fold_patterns(list(_fold_equal(children)))


def _fold_equal(layers: list[Layer]) -> Iterator[Layer]:
    """Folds equal items of a list, or many numbered blocks. `fc1` and `fc2` keep their names."""
    for likeness, group in itertools.groupby(layers, _without_name_number):
        equal = list(group)
        if not likeness.name or len(equal) >= _MIN_NAMED_REPEATS:
            yield replace(equal[0], repeats=len(equal))
        else:
            yield from equal


def _fold_patterns(layers: list[Layer]) -> tuple[Layer, ...]:
    """Folds a pattern such as Dense, ReLU, Dense, ReLU in a long list into one unnamed layer."""
    if len(layers) <= _MAX_UNGROUPED:
        return tuple(layers)
    likenesses, grouped, start = list(map(_without_name_number, layers)), [], 0
    while start < len(layers):
        length, repeats = _pattern_at(likenesses, start)
        members = tuple(layers[start : start + length])
        kind = "+".join(each.type for each in members)
        grouped.append(Layer("", kind, repeats=repeats, children=members) if repeats > 1 else layers[start])
        start += length * repeats
    return tuple(grouped)


def _pattern_at(layers: list[Layer], start: int) -> tuple[int, int]:
    """Returns the length of the shortest pattern that repeats from here, and how often it does."""
    for length in range(2, _MAX_PATTERN + 1):
        pattern, repeats = layers[start : start + length], 1
        while layers[start + repeats * length : start + (repeats + 1) * length] == pattern:
            repeats += 1
        if repeats >= _MIN_NAMED_REPEATS:
            return length, repeats
    return 1, 1


def _truncate(layer: Layer, depth: int, width: int | None = None) -> Layer:
    """Replaces the layers below `depth`, and the children past `width`, by a count of them."""
    if not layer.children:
        return layer
    kept = [_truncate(child, depth - 1) for child in layer.children[: width if depth else 0]]
    if omitted := sum(map(_count_layers, layer.children[len(kept) :])):
        kept.append(Layer("...", "...", settings={"omitted": omitted}))
    return replace(layer, children=tuple(kept))


def _count_layers(layer: Layer) -> int:
    return 1 + sum(map(_count_layers, layer.children))
