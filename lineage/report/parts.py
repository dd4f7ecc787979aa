"""The parts that many runs share, each stored once: data, pipelines, layers, and what `diff` compares."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Mapping, Set
from typing import Any, TypeVar

from lineage.query.compare.comparable import details_of, facts_of
from lineage.query.compare.layers import layer_text
from lineage.query.table.fields import Group
from lineage.query.table.pipelines import Step
from lineage.report.columns import for_page, identity
from lineage.run import Dataset, Layer, Operation, Run, Stage, Values
from lineage.values import as_text, flatten

_Part = TypeVar("_Part")


class Parts:
    """Stores each distinct part once. Each public method returns the part's index in `stored`."""

    def __init__(self) -> None:
        self.stored: list[Any] = []
        self._by_content: dict[str, int] = {}
        self._by_id: dict[int, tuple[object, int]] = {}

    def _store(self, part: Any) -> int:
        """Returns a part's index in `stored`, where it is added unless an equal one is there."""
        place = self._by_content.setdefault(repr(part), len(self.stored))
        if place == len(self.stored):
            self.stored.append(part)
        return place

    def _pack_once(self, original: _Part, packed: Callable[[_Part], Any]) -> int:
        """Packs and stores an object once. The reader shares equal parts; holding one keeps its id unique."""
        if id(original) not in self._by_id:
            self._by_id[id(original)] = original, self._store(packed(original))
        return self._by_id[id(original)][1]

    def sources(self, dataset: Dataset) -> int:
        """Stores the paths and digests of a dataset's sources."""
        return self._store(
            [{"path": each.url or each.path, "digest": each.digest} for each in dataset.sources]
        )

    def stage(self, stage: Stage) -> int:
        """Stores a stage of a data pipeline, with those that feed it."""
        return self._pack_once(stage, self._pack_stage)

    def _pack_stage(self, stage: Stage) -> dict[str, Any]:
        def described(part: Stage | Operation) -> dict[str, Any]:
            return {"name": part.name, "params": _items_for_page(flatten(part.params))}

        inner = [stage.sampler, *stage.operations] if stage.sampler else stage.operations
        operations = [self._store(described(each)) for each in inner]
        return {
            **described(stage),
            "operations": operations,
            "children": list(map(self.stage, stage.children)),
        }

    def layer(self, layer: Layer) -> int:
        """Stores a layer, with those inside it."""
        return self._pack_once(layer, self._pack_layer)

    def _pack_layer(self, layer: Layer) -> dict[str, Any]:
        children, text = list(map(self.layer, layer.children)), layer_text(layer)
        inside = [[self.stored[child][key] for key in ("name", "repeats", "token")] for child in children]
        return {
            "name": layer.name,
            "type": layer.type,
            "repeats": layer.repeats,
            "shapes": list(layer.shapes.items()),
            "frozen": layer.frozen,
            "settings": _items_for_page(layer.settings),
            "children": children,
            "text": text,
            "token": _token([text, inside]),
        }

    def facts(self, run: Run, in_columns: Set[str]) -> int:
        """Stores what page/differences.js needs beside the values that it finds in the columns."""
        facts = facts_of(run)
        values, essences = facts.values, facts.essences
        extras = [(name, *_token_and_value(values[name])) for name in sorted(values.keys() - in_columns)]
        usual = self._store(_pack_details(details_of(run)))
        # `everything` adds only the attempts' hosts.
        every = self._store(_pack_details(details_of(run, everything=True))) if run.attempts else usual
        return self._store(
            {
                "complete": self._store(sorted(facts.complete)),
                "essences": self._store(list(zip(essences, map(_token, essences.values())))),
                "extras": self._store(extras),
                "details": [usual, every],
                "pipelines": {
                    name: self._pack_once(steps, self._pack_steps) for name, steps in facts.pipelines.items()
                },
            }
        )

    def _pack_steps(self, steps: list[Step]) -> list[int]:
        return [self._store(_pack_pipeline_step(step)) for step in steps]


def _pack_details(details: Mapping[tuple[Group, str], Any]) -> list[Any]:
    """Returns the further values that `diff` compares, each as (name, group, hash, value)."""
    return [(name, group.value, *_token_and_value(value)) for (group, name), value in details.items()]


def _token_and_value(value: Any) -> tuple[Any, ...]:
    """Returns a value's hash for comparing and its form for showing, or nothing for None."""
    return () if value is None else (_token(value), for_page(value))


def _pack_pipeline_step(step: Step) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "label": step.label,
        "signature": _token(as_text([step.kind, sorted(step.params.items())])),
        "params": [(key, _token_and_value(value)) for key, value in step.params.items() if value is not None],
    }


def _items_for_page(values: Values) -> list[tuple[str, Any]]:
    return [(key, for_page(value)) for key, value in values.items() if value is not None]


def _token(value: Any) -> str:
    """Returns a short hash that is equal for the values that `lineage diff` calls the same."""
    return _short_hash(value if type(value) is str else identity(value))


@functools.lru_cache(maxsize=4096)
def _short_hash(key: Hashable) -> str:
    return hashlib.blake2b(ascii(key).encode(), digest_size=6).hexdigest()
