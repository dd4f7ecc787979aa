"""A pipeline as a list of steps, which is what people filter by, and which steps of two pipelines match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from lineage.run import Stage, Values
from lineage.values import as_text, flatten


@dataclass(frozen=True)
class Step:
    kind: str
    label: str
    """The kind, numbered from its second use on: Resize, Resize_2."""
    params: Values


def steps_of(pipeline: Stage) -> list[Step]:
    """Returns the steps in the order that data passes them. Each operation of a map stage is one."""
    steps, uses = [], Counter[str]()
    for kind, params in _kinds_and_params(pipeline):
        uses[kind] += 1
        steps.append(Step(kind, kind if uses[kind] == 1 else f"{kind}_{uses[kind]}", flatten(params)))
    return steps


def _kinds_and_params(pipeline: Stage) -> Iterator[tuple[str, Values]]:
    """Yields the name and parameters of each stage, sampler and map operation, in the data's order."""
    for stage in pipeline.walk():
        params = dict(stage.params)
        if len(stage.children) > 1:
            params["inputs"] = len(stage.children)  # Without it, two trees could give one list.
        if params.get("output_columns") == params.get("input_columns"):
            params.pop("output_columns", None)
        if not stage.operations:
            yield stage.name.removesuffix("Dataset") or stage.name, params
        if stage.sampler:
            yield stage.sampler.name, stage.sampler.params
        for operation in stage.operations:
            yield operation.name, {**params, **operation.params}


def outline(steps: list[Step]) -> str:
    """Names the steps in one line: `Mnist > Resize > Batch`."""
    return " > ".join(step.kind for step in steps)


def pipeline_columns(pipeline: Stage, name: str) -> Values:
    """Returns the outline under `name`, and each parameter under `name.Step.parameter`."""
    steps = steps_of(pipeline)
    columns: dict[str, Any] = {name: outline(steps)}
    for step in steps:
        for key, value in step.params.items():
            if value is not None:
                columns[f"{name}.{step.label}.{key}"] = value
    return columns


@dataclass
class MatchedStep:
    """One step, as it occurs in each of several pipelines."""

    label: str
    places: list[int | None]
    """Its index in each pipeline."""
    moved: bool = False


def match_steps(pipelines: Sequence[list[Step]]) -> list[MatchedStep]:
    """Returns the first pipeline's steps, and then those that the others add."""
    first = pipelines[0]
    matches = [
        MatchedStep(step.label, [place] + [None] * (len(pipelines) - 1)) for place, step in enumerate(first)
    ]
    added: dict[tuple[str, int], MatchedStep] = {}
    for number, steps in enumerate(pipelines[1:], 1):
        pairs = _pair_steps(first, steps)
        unmoved = _longest_increasing_subsequence([pairs[place] for place in sorted(pairs)])
        uses: Counter[str] = Counter()
        for place, step in enumerate(steps):
            if place in pairs:
                match = matches[pairs[place]]
                match.moved |= pairs[place] not in unmoved
            else:
                uses[step.kind] += 1
                match = added.setdefault(
                    (step.kind, uses[step.kind]), MatchedStep(step.label, [None] * len(pipelines))
                )
            match.places[number] = place
    return matches + list(added.values())


def _pair_steps(first: list[Step], other: list[Step]) -> dict[int, int]:
    """Maps places in `other` to places in `first`. Equal steps pair first, then those of one kind."""
    pairs: dict[int, int] = {}
    keys: list[Callable[[Step], str]] = [
        lambda step: as_text([step.kind, sorted(step.params.items())]),
        lambda step: step.kind,
    ]
    for key in keys:
        taken = set(pairs.values())
        left = {place: key(step) for place, step in enumerate(first) if place not in taken}
        right = {place: key(step) for place, step in enumerate(other) if place not in pairs}
        left_places, right_places = list(left), list(right)
        matcher = SequenceMatcher(None, list(left.values()), list(right.values()), autojunk=False)
        for left_start, right_start, size in matcher.get_matching_blocks():
            for offset in range(size):
                pairs[right_places[right_start + offset]] = left_places[left_start + offset]
                del left[left_places[left_start + offset]], right[right_places[right_start + offset]]
        for place, wanted in right.items():
            partner = next((each for each, held in left.items() if held == wanted), None)
            if partner is not None:
                pairs[place] = partner
                del left[partner]
    return pairs


def _longest_increasing_subsequence(places: list[int]) -> set[int]:
    chains: list[tuple[int, ...]] = [()]
    for place in places:
        below = [chain for chain in chains if not chain or chain[-1] < place]
        chains.append((*max(below, key=len), place))
    longest = max(chains, key=len)
    return set(longest)
