"""A network's layers in words, and which layers differ between networks."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lineage.run import Layer
from lineage.values import as_text

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})")
_MAX_REPEATS = 10_000


def layer_text(layer: Layer) -> str:
    """Describes one layer, without its name: `Dense(weight 8x784 frozen, bias 8, activation=tanh)`."""
    shapes = [
        f"{name} {'x'.join(map(str, shape)) or 'scalar'}{' frozen' * (name in layer.frozen)}"
        for name, shape in layer.shapes.items()
    ]
    facts = [*shapes, *(f"{key}={as_text(value)}" for key, value in layer.settings.items())]
    return f"{layer.type}({', '.join(facts)})" if facts else layer.type


def layer_differences(
    networks: Sequence[Sequence[Layer]], path: str = "layers"
) -> Iterator[tuple[str, list[str | None]]]:
    """Yields the path of each layer that differs, and its text in each network, or None where it lacks it.

    A layer that only one network has stands for all inside it. Neighbours that differ alike are one entry.
    """
    expanded = [_expand_repeats(layers, networks) for layers in networks]
    names = dict.fromkeys(name for each in expanded for name in each)
    for versions, group in itertools.groupby(names, lambda name: [each.get(name) for each in expanded]):
        if all(each == versions[0] for each in versions):
            continue
        first, *rest = group
        name = ".".join(filter(None, [path, f"{first}..{rest[-1]}" if rest else first]))
        texts = [each and layer_text(each) for each in versions]
        if len(set(texts)) > 1:
            yield name, texts
        present = [each.children for each in versions if each]
        for inner, found in layer_differences(present, name) if len(present) > 1 else ():
            given = iter(found)
            yield inner, [each and next(given) for each in versions]


def _expand_repeats(layers: Sequence[Layer], networks: Sequence[Sequence[Layer]]) -> dict[str, Layer]:
    """Expands repeated layers by name. Only the first name is stored, so the others are inferred."""
    found: dict[str, Layer] = {}
    own = {layer.name for layer in layers}
    for layer in layers:
        single = replace(layer, name="", repeats=1)
        for offset in range(min(layer.repeats, _MAX_REPEATS)):
            name = _repeat_name(layer.name, offset, networks, own) if offset else layer.name
            while name in found:
                name += "'"
            found[name] = single
    return found


def _repeat_name(first: str, offset: int, networks: Sequence[Sequence[Layer]], taken: set[str]) -> str:
    """Infers the name of the layer `offset` places after `first`, by counting or from another network."""
    if numbered := _LAST_NUMBER.fullmatch(first):
        counted = f"{numbered[1]}{int(numbered[2]) + offset}"
        if counted not in taken:
            return counted
    for layers in networks:
        places = dict(zip(itertools.accumulate((each.repeats for each in layers), initial=0), layers))
        start = next((place for place, each in places.items() if each.name == first), None)
        if start is not None and (other := places.get(start + offset)) and other.name not in taken:
            return other.name
    return f"{first}+{offset}"
