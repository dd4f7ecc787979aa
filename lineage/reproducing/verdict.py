"""Whether a second run came out as the first, where they began to differ, and why they may have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from lineage.errors import LineageError
from lineage.provenance.snapshot import Snapshot
from lineage.redaction import HIDDEN
from lineage.reproducing.planning import InputCheck, Plan, is_the_runs
from lineage.reproducing.restoring import original_path
from lineage.reproducing.sandbox import is_within
from lineage.run import Checkpoint, Environment, Layer, Run, Status, Training, Values
from lineage.values import listed

_ENDED_WELL = (Status.COMPLETED, Status.STOPPED)
_UNSEEDED = re.compile(r"\b(?:default_rng|RandomState|Random|SystemRandom)\(\)|\burandom\(")


@dataclass(frozen=True)
class Cause:
    """A likely reason why a second run came out otherwise."""

    kind: str
    """`data`, `secret`, `seed`, `dropout`, `packages`, `device`, `code`, `variable` or `resumed`."""
    message: str


@dataclass(frozen=True)
class OutputCheck:
    """Whether the second run wrote the same file or folder as the first."""

    path: str
    state: str
    """`same`, `same weights` for a MindIR, `changed`, `missing`, `appended` or `unknown`."""
    found_at: str | None = None
    """Where the second run's lies, in the scratch folder."""


@dataclass(frozen=True)
class Reproduction:
    """How a second run compares with the first."""

    run: str
    verdict: str
    """`identical`, `diverged` or `failed`."""
    summary: str
    """What was compared and so how far the verdict holds, or why it failed."""
    whole_weights: bool = False
    """Whether all the final weights were compared, and not only a sample at the ends of epochs."""
    compared_epochs: int | None = None
    """The last epoch that was compared."""
    first_different_epoch: int | None = None
    last_equal_epoch: int | None = None
    original_scores: Values = field(default_factory=dict)
    reproduced_scores: Values = field(default_factory=dict)
    causes: tuple[Cause, ...] = ()
    inputs: tuple[InputCheck, ...] = ()
    command: tuple[str, ...] = ()
    folder: str | None = None
    """The scratch folder, if it was kept."""
    second_run: str | None = None
    outputs: tuple[OutputCheck, ...] = ()
    """Of a step, and in a chain those that the next steps read."""


def has_weights(run: Run) -> bool:
    training = run.training or Training()
    return bool(training.epoch_weights or training.final_weights or training.checkpoints)


def epochs_to_compare(run: Run, asked: int | None) -> int | None:
    """Returns None for the whole run. A training that did not end well is compared as far as it came."""
    training = run.training
    if not (training and has_weights(run)):
        if not run.artifacts:
            raise LineageError(f"{run.name} recorded no weights and no output to compare a second run with")
        if asked is not None:
            raise LineageError(f"{run.name} recorded no weights by epoch; leave out --epochs")
        return None
    done = max(map(int, training.epoch_weights), default=0)
    if run.status in _ENDED_WELL and (asked is None or 0 < (training.epoch or 0) <= asked):
        return None
    if not done or (asked is not None and asked < 1):
        cure = "leave out --epochs" if run.status in _ENDED_WELL else f"it is {run.status}"
        raise LineageError(f"{run.name} recorded no weights at the end of an epoch to compare; {cure}")
    return min(asked or done, done)


@dataclass(frozen=True)
class Comparison:
    first: Run
    snapshot: Snapshot
    plan: Plan
    limit: int | None
    offered: Checkpoint | None
    """The run's own checkpoint, which the second run may resume from as the first did."""
    second_snapshot: Snapshot | None = None

    def has_enough(self, second: Run) -> bool:
        return self.limit is not None and max(self._epoch_weights(second), default=0) >= self.limit

    def failed(self, summary: str, second: Run | None = None) -> Reproduction:
        causes = self._causes(second)
        return Reproduction(
            self.first.name,
            "failed",
            summary,
            original_scores=self.first.metrics,
            reproduced_scores=second.metrics if second else {},
            # Chance makes weights differ, but does not make a run fail.
            causes=tuple(each for each in causes if each.kind not in ("seed", "dropout")),
            inputs=self.plan.inputs,
            command=self.plan.command,
            second_run=second.folder if second else None,
        )

    def of(self, second: Run | None, problem: str | None) -> Reproduction:
        if second is None:
            return self.failed(problem or "the command ended without recording this training")
        assert self.first.training
        assert second.training
        ours, theirs = self.first.training.epoch_weights, self._epoch_weights(second)
        epochs = sorted(each for each in theirs if str(each) in ours and each <= (self.limit or each))
        different = next((each for each in epochs if theirs[each] != ours[str(each)]), None)
        equal = [each for each in epochs if different is None or each < different]
        result = replace(
            self.failed("", second),
            compared_epochs=max(epochs, default=None),
            first_different_epoch=different,
            last_equal_epoch=max(equal, default=None),
        )
        if not (self.has_enough(second) or second.status in _ENDED_WELL):
            return replace(result, summary=problem or f"the second run is {second.status}")
        whole = None if self.limit else _whole_weights_agree(self.first.training, second.training)
        verdict, summary = self._verdict_and_summary(result, whole, second)
        if epoch := self._resumed_at(second):
            summary += f"; the last attempt was repeated, from the checkpoint of epoch {epoch}"
        return replace(
            result,
            verdict=verdict,
            summary=f"{summary}; afterwards {problem}" if problem else summary,
            whole_weights=whole is not None,
            causes=() if verdict == "identical" else tuple(self._causes(second)),
        )

    def of_outputs(
        self, second: Run | None, problem: str | None, outputs: Sequence[OutputCheck]
    ) -> Reproduction:
        """Returns the verdict by files alone."""
        result = replace(self.failed("", second), outputs=tuple(outputs))
        changed, missing, unknown, appended = (
            listed([each.path for each in outputs if each.state == state])
            for state in ("changed", "missing", "unknown", "appended")
        )
        if problem and (changed or missing or unknown or self.first.status in _ENDED_WELL):
            return replace(result, summary=problem)
        if changed:
            summary = f"it wrote other bytes to {changed}"
            return replace(result, verdict="diverged", summary=summary, causes=tuple(self._causes(second)))
        if missing or unknown:
            summary = f"no difference was found, but there is no digest to compare for {unknown}"
            return replace(result, summary=f"it did not write {missing}" if missing else summary)
        if appended:
            summary = f"it wrote only the end of {appended}: a file that was appended to cannot be compared"
            return replace(result, summary=f"no other difference was found, but {summary}")
        alike = "bytes" if all(each.state == "same" for each in outputs) else "weights"
        summary = f"it wrote the same {alike} to {listed([each.path for each in outputs])}"
        return replace(result, verdict="identical", summary=summary, causes=())

    def _verdict_and_summary(self, result: Reproduction, whole: bool | None, second: Run) -> tuple[str, str]:
        assert self.first.training
        assert second.training
        different, equal = result.first_different_epoch, result.last_equal_epoch
        if whole:
            return "identical", "all the final weights agree"
        if different:
            before = f", and agreed at epoch {equal}" if equal else ""
            return "diverged", f"the weights first differ at epoch {different}{before}"
        if self.limit and not self.has_enough(second):
            return "diverged", f"the second run ended before epoch {self.limit}"
        if self.limit and equal:
            reach = f"up to epoch {equal} of {self.first.training.epoch}"
            return (
                "identical",
                f"a sample of the weights agrees {reach}, which says nothing of what came later",
            )
        samples = self.first.training.final_weights, second.training.final_weights
        if whole is False or (not self.limit and all(samples) and samples[0] != samples[1]):
            before = f", although a sample of them agreed up to epoch {equal}" if equal else ""
            return "diverged", f"the final weights differ{before}"
        if self.limit:
            return "failed", f"the runs have the weights of no epoch up to {self.limit} in common"
        return "failed", "no difference was found, but the runs hold no digests of their whole final weights"

    def _epoch_weights(self, second: Run) -> dict[int, str]:
        """Returns them by the first run's epoch numbers: a script that resumes may count from 1 again."""
        weights = {int(epoch): each for epoch, each in (second.training or Training()).epoch_weights.items()}
        shift = self._resumed_at(second) if 1 in weights else 0
        return {epoch + shift: each for epoch, each in weights.items()}

    def _resumed_at(self, second: Run) -> int:
        """Returns the offered checkpoint's epoch if the second run began with its weights, and else 0."""
        began = set(second.training.initial_weights if second.training else ())
        if self.offered and began and began <= set(self.offered.weights):
            return self.offered.epoch or 0
        return 0

    def _causes(self, second: Run | None) -> Iterator[Cause]:
        """Yields the likely reasons why the second run came out otherwise."""
        first, snapshot = self.first, self.snapshot
        for each in self.plan.inputs:
            if each.state in ("changed", "missing"):
                yield Cause("data", f"other data: {each.path} is {each.state}")
        if second and first.training and all(each.state != "changed" for each in self.plan.inputs):
            yield from _data_causes(first.training, second.training or Training())
        if self.second_snapshot and snapshot.run_folder:  # A commit tells nothing of these.
            yield from _causes_outside_snapshot(snapshot, self.second_snapshot, self.plan.folder)
        hidden = [file.name for file in snapshot.files if file.redacted]
        hidden += [name for name, reason in snapshot.left_out.items() if "credentials" in reason]
        hidden += ["the command"] if any(HIDDEN in word for word in snapshot.command) else []
        if hidden:
            yield Cause("secret", f"a hidden secret, in {listed(hidden)}")
        yield from _randomness_causes(first.training, snapshot)
        if second and first.environment and second.environment:
            yield from _environment_causes(first.environment, second.environment)
        if doubtful := self._files_that_may_differ(second):
            yield Cause("code", f"other code: {listed(doubtful)} may not be what ran the first time")
        if unknown := [name for name, value in snapshot.variables.items() if value is None]:
            yield Cause("variable", f"variables whose values were not kept: {listed(unknown)}")
        if len(first.attempts) > 1:
            yield Cause(
                "resumed", "the first run was resumed, which may have changed its order of data or its state"
            )

    def _files_that_may_differ(self, second: Run | None) -> list[str]:
        names = [file.name for file in self.snapshot.files if "edited" in (file.note or "")]
        names += [name for name, reason in self.snapshot.left_out.items() if name.endswith(".py") and reason]
        if self.first.code and second and second.code:
            # An installed program takes its modules from where it is installed.
            stored = {file.name for file in self.snapshot.files}
            then = {name: each for name, each in self.first.code.files.items() if name not in stored}
            now = second.code.files
            names += [name for name in then if now.get(name, then[name]) != then[name]]
        return names


def _whole_weights_agree(first: Training, second: Training) -> bool | None:
    if first.final_digest and second.final_digest:
        return first.final_digest == second.final_digest
    # Equal files prove it too. Different ones prove nothing, since a checkpoint may hold more than weights.
    one, other = _checkpoint_of_final_weights(first), _checkpoint_of_final_weights(second)
    return True if one and other and one.digest == other.digest else None


def _checkpoint_of_final_weights(training: Training) -> Checkpoint | None:
    last = training.checkpoints[-1] if training.checkpoints else None
    is_final = last and last.step == training.steps and set(training.final_weights) <= set(last.weights)
    return last if last and last.digest and is_final else None


def _data_causes(first: Training, second: Training) -> Iterator[Cause]:
    """Yields differences in data that the script fetched or made, which can be compared only afterwards."""
    for one, other in zip(first.dataset.sources, second.dataset.sources):
        if one.digest and other.digest and one.digest != other.digest:
            yield Cause("data", f"other data: {one.url or one.path} has another digest")
    sizes = first.dataset.size, second.dataset.size
    if all(sizes) and sizes[0] != sizes[1]:
        yield Cause("data", f"other data: {sizes[0]} rows then, and {sizes[1]} now")


def _causes_outside_snapshot(first: Snapshot, second: Snapshot, scratch: str) -> Iterator[Cause]:
    """Yields what the second run took from today's machine, and the first did not."""
    known = {*(file.name for file in first.files), *first.left_out}
    new = (file.name for file in second.files if file.name not in known and file.kind != "cells")
    if files := [name for name in new if not is_within(original_path(second, name), scratch)]:
        yield Cause(
            "code", f"other code: {listed(files)} is not in the snapshot, and was taken from the disk"
        )
    if names := [name for name in second.variables if name not in first.variables and is_the_runs(name)]:
        yield Cause("variable", f"variables that are set now, and were not then: {listed(names)}")


def _randomness_causes(training: Training | None, snapshot: Snapshot) -> Iterator[Cause]:
    if training and training.seed is None and not set(training.seeds or ()) - {"dataset"}:
        yield Cause("seed", "no seed: the run did not call mindspore.set_seed")
    elif names := [file.name for file in snapshot.files if _UNSEEDED.search(file.text)]:
        yield Cause("seed", f"no seed for a random generator in {listed(names)}")
    places = [*_dropout_layer_names(training.layers if training else ())] or [
        file.name for file in snapshot.files if re.search(r"\.dropout(\dd)?\(", file.text)
    ]
    if places:
        yield Cause("dropout", f"Dropout, which can differ whatever seeds are set, in {listed(places)}")


def _dropout_layer_names(layers: Iterable[Layer]) -> Iterator[str]:
    for layer in layers:
        if "Dropout" in layer.type and layer.settings.get("p") != 0 and layer.settings.get("keep_prob") != 1:
            yield layer.name or layer.type
        yield from _dropout_layer_names(layer.children)


def _environment_causes(first: Environment, second: Environment) -> Iterator[Cause]:
    then, now = ({"python": each.python, "cann": each.cann, **each.packages} for each in (first, second))
    names = sorted(then, key=lambda name: name not in ("mindspore", "numpy", "python", "cann"))
    changes = [
        f"{name} {then[name]} -> {now.get(name) or 'none'}" for name in names if then[name] != now.get(name)
    ]
    if changes:
        yield Cause("packages", f"other package versions: {listed(changes)}")
    was, is_now = (f"{each.device} on {(each.platform or '').rpartition('-')[2]}" for each in (first, second))
    if first.device and second.device and was != is_now:
        yield Cause("device", f"another device: {was} then, and {is_now} now")
