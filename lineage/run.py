"""A run is a value: recorders and the generator make one, the codec stores it, commands read it.

None always means "not known". Mappings inside these values may be shared between runs: do not change them.
The field names are also the keys of the stored JSON, so a field may be added, but never renamed.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, Optional

from lineage.notebook import values_html
from lineage.values import flatten

__all__ = [
    "Artifact",
    "Attempt",
    "Checkpoint",
    "Code",
    "Dataset",
    "Environment",
    "Evaluation",
    "Extremes",
    "Failure",
    "Layer",
    "Operation",
    "ParameterGroup",
    "Resources",
    "Run",
    "Source",
    "Stage",
    "Status",
    "Training",
]

Values = Mapping[str, Any]
"""None, bool, int, float and str, and lists and dicts of them. A user's own values may also be paths."""


class Status(str, Enum):
    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"
    """Ended early, on request."""
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    """Ctrl-C or SIGTERM."""
    KILLED = "killed"
    """No end record, and proof on this host that the process is gone."""
    SILENT = "silent"
    """No end record, long unchanged, and no proof either way."""
    UNKNOWN = "unknown"
    """The writer did not say."""

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Operation:
    """A transform inside a map stage, or a sampler."""

    name: str
    params: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """A node of a data pipeline. The root is the last stage, and children lead towards the sources."""

    name: str
    params: Values = field(default_factory=dict)
    operations: tuple[Operation, ...] = ()
    sampler: Optional[Operation] = None
    children: "tuple[Stage, ...]" = ()

    def walk(self) -> Iterator["Stage"]:
        """Every stage, in the order that the data passes them."""
        for child in self.children:
            yield from child.walk()
        yield self


@dataclass(frozen=True)
class Source:
    """A folder or file that data was read from."""

    path: str
    url: Optional[str] = None
    """The bucket URL that it was staged from."""
    digest: Optional[str] = None
    note: Optional[str] = None
    """Why there is no digest."""


@dataclass(frozen=True)
class Dataset:
    size: Optional[int] = None
    """Rows that enter batching in one pass, all shards together."""
    sources: tuple[Source, ...] = ()
    pipeline: Optional[Stage] = None

    @property
    def path(self) -> Optional[str]:
        """Where the first source was read."""
        return self.sources[0].path if self.sources else None


@dataclass(frozen=True)
class Checkpoint:
    path: str
    size: Optional[int] = None
    digest: Optional[str] = None
    epoch: Optional[int] = None
    step: Optional[int] = None
    weights: tuple[str, ...] = ()
    """Hashes of a sample of the network's tensors in the file."""
    rotated: bool = False
    """The training itself deleted or overwrote the file."""
    url: Optional[str] = None
    """The bucket URL that a parent was staged from, or that the run's own checkpoint was sent to."""
    members: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Where `path` is a folder: the digest of each shard, index and config in it, by its name."""
    hub_name: Optional[str] = None
    """Of a parent that came from a model hub, such as `openai-community/gpt2`."""
    revision: Optional[str] = None


@dataclass(frozen=True)
class Artifact:
    """A file or folder that a run read or wrote, other than its data and its checkpoints."""

    path: str
    role: Optional[str] = None
    """What an input served as, such as `teacher`."""
    size: Optional[int] = None
    digest: Optional[str] = None
    url: Optional[str] = None
    """The bucket URL that it was staged from or sent to."""
    time: Optional[float] = None
    """When an input was first read, or an output last written."""
    note: Optional[str] = None
    """Why there is no digest."""
    files: Optional[int] = None
    """Where one entry stands for a folder: how many files its digest covers."""
    weights: tuple[str, ...] = ()
    """Of an exported model: those of the network that was exported, comparable with `Checkpoint.weights`."""
    subset: Optional[str] = None
    """Of an input folder: a hash that differs between runs which read other files of it, at this path."""


@dataclass(frozen=True)
class Layer:
    """A cell of a network."""

    name: str
    """Its name in the cell that holds it. Of folded layers, the first one's."""
    type: str
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Of its own parameters, by their names."""
    frozen: tuple[str, ...] = ()
    """Those of them that could be trained, and are not."""
    settings: Values = field(default_factory=dict)
    """Such as a stride, or a dropout's probability."""
    repeats: int = 1
    """How many equal layers in a row it stands for."""
    children: "tuple[Layer, ...]" = ()


@dataclass(frozen=True)
class Extremes:
    """The lowest and the highest value of a metric or the loss, each with the first epoch that had it."""

    min: float
    max: float
    min_epoch: Optional[int] = None
    max_epoch: Optional[int] = None

    def with_later(self, later: "Extremes") -> "Extremes":
        low, high = later if later.min < self.min else self, later if later.max > self.max else self
        return Extremes(low.min, high.max, low.min_epoch, high.max_epoch)

    @staticmethod
    def added(
        known: "Mapping[str, Extremes]", values: Mapping[str, float], epoch: Optional[int]
    ) -> "dict[str, Extremes]":
        """Those that are known, with one more epoch's values. NaN is neither high nor low."""
        found = dict(known)
        for key, value in values.items():
            if value == value:
                point = Extremes(value, value, epoch, epoch)
                found[key] = found[key].with_later(point) if key in found else point
        return found


@dataclass(frozen=True)
class ParameterGroup:
    learning_rate: Optional[float] = None
    """At the first step."""
    schedule: Optional[str] = None
    """`list`, or the class of the schedule. None for a constant rate."""
    min_learning_rate: Optional[float] = None
    max_learning_rate: Optional[float] = None
    weight_decay: Optional[float] = None
    tensors: Optional[int] = None


@dataclass(frozen=True)
class Training:
    network: Optional[str] = None
    optimizer: Optional[str] = None
    loss_function: Optional[str] = None
    learning_rate: Optional[float] = None
    """At the first step, of the first parameter group."""
    optimizer_settings: Values = field(default_factory=dict)
    parameter_groups: tuple[ParameterGroup, ...] = ()
    epoch: Optional[int] = None
    """The last one completed."""
    steps: Optional[int] = None
    samples: Optional[int] = None
    """Rows that one device has trained on."""
    loss: Optional[float] = None
    batch_size: Optional[int] = None
    """Rows per step on one device."""
    global_batch_size: Optional[int] = None
    device_num: Optional[int] = None
    parallel_mode: Optional[str] = None
    execution_mode: Optional[str] = None
    """`graph` or `pynative`."""
    sink_mode: Optional[bool] = None
    sink_size: Optional[int] = None
    amp_level: Optional[str] = None
    seed: Optional[int] = None
    dataset: Dataset = Dataset()
    model_path: Optional[str] = None
    """The last checkpoint written."""
    model_size: Optional[int] = None
    checkpoints: tuple[Checkpoint, ...] = ()
    checkpoints_dropped: int = 0
    parent: Optional[Checkpoint] = None
    """The checkpoint that the user named as the start."""
    initial_weights: tuple[str, ...] = ()
    """Comparable with `Checkpoint.weights`, as are the final ones."""
    final_weights: tuple[str, ...] = ()
    final_digest: Optional[str] = None
    """Of all the final weights, and not of a sample."""
    epoch_weights: Mapping[str, str] = field(default_factory=dict)
    """One hash of the sampled weights at the end of an epoch, by its number. Long runs keep some epochs."""
    planned_epochs: Optional[int] = None
    steps_per_epoch: Optional[int] = None
    """Of the last whole epoch, or before that as the pipeline tells."""
    parameters: Optional[int] = None
    """How many values the networks hold."""
    trained_parameters: Optional[int] = None
    layers: tuple[Layer, ...] = ()
    """One tree for each network."""
    losses: Mapping[str, float] = field(default_factory=dict)
    """The latest of each, where the steps have several with names."""
    loss_extremes: Mapping[str, Extremes] = field(default_factory=dict)
    """Over the ends of epochs: of `loss`, or of `loss.NAME` for each of several."""
    seeds: Optional[Mapping[str, int]] = None
    """By what set them: `set_seed`, `manual_seed` or `dataset`. Empty if none was set."""
    model_epochs: Optional[int] = None
    """What `Model.train` counted as epochs, where `sink_size` makes those no passes over the data."""

    def with_checkpoints(self, checkpoints: tuple[Checkpoint, ...]) -> "Training":
        """The model is the last of them that holds weights, since one may hold only an optimizer's state."""
        model = next(
            (each for each in reversed(checkpoints) if each.weights), checkpoints[-1] if checkpoints else None
        )
        path, size = (model.path, model.size) if model else (None, None)
        return replace(self, checkpoints=checkpoints, model_path=path, model_size=size)


@dataclass(frozen=True)
class Code:
    command: tuple[str, ...] = ()
    folder: Optional[str] = None
    """The project's root, which `script` and `files` are relative to."""
    script: Optional[str] = None
    files: Mapping[str, str] = field(default_factory=dict)
    """The digest of the script and of each local module that it imported."""
    commit: Optional[str] = None
    branch: Optional[str] = None
    dirty: Optional[bool] = None
    remote: Optional[str] = None
    working_folder: Optional[str] = None
    """Where the command was given."""
    launcher: tuple[str, ...] = ()
    """The command that started `command`, such as a shell script or `msrun`."""


@dataclass(frozen=True)
class Environment:
    python: Optional[str] = None
    mindspore: Optional[str] = None
    platform: Optional[str] = None
    device: Optional[str] = None
    cann: Optional[str] = None
    packages: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    type: str
    message: str = ""
    rank: Optional[int] = None


@dataclass(frozen=True)
class Evaluation:
    metrics: Values = field(default_factory=dict)
    dataset: Dataset = Dataset()
    time: Optional[float] = None
    epoch: Optional[int] = None
    """How far the evaluated weights had been trained."""
    step: Optional[int] = None
    weights: tuple[str, ...] = ()
    checkpoint: Optional[str] = None
    """The path of the run's checkpoint that holds these weights."""
    other_weights: bool = False
    """They were not the training's latest weights, but an older checkpoint's or another model's."""
    name: Optional[str] = None
    code: Optional[Code] = None
    """Of an evaluation that ran in a process of its own, as are the next two."""
    environment: Optional[Environment] = None
    failure: Optional[Failure] = None
    adds_to_previous: bool = False
    """It gives more metrics of the weights that the one before it, of the same name, judged."""

    @property
    def is_of_own_weights(self) -> bool:
        """Whether it evaluated weights that this training had at some time."""
        return not self.failure and bool(not self.other_weights or self.checkpoint or self.epoch)

    def numbers(self) -> dict[str, float]:
        """Its metrics by the names of their curves, such as `accuracy` and `test.accuracy`."""
        values = self.metrics
        if self.name or dict in map(type, values.values()):
            values = flatten({self.name: values} if self.name else values)
        return {
            # These two are the training's own curves.
            f"eval_{key}" if key == "learning_rate" or key.partition(".")[0] == "loss" else key: value
            for key, value in values.items()
            if type(value) in (int, float) and value == value
        }


@dataclass(frozen=True)
class Attempt:
    """One process's part in a training that was resumed."""

    status: Status = Status.UNKNOWN
    started: Optional[float] = None
    updated: Optional[float] = None
    host: Optional[str] = None
    job_id: Optional[str] = None
    resumed_from: Optional[str] = None
    """The path of the checkpoint that it began with."""
    epoch: Optional[int] = None
    """How far the training was when the attempt ended."""
    steps: Optional[int] = None
    code: Optional[Code] = None
    failures: tuple[Failure, ...] = ()


@dataclass(frozen=True)
class Resources:
    """What the job took of its machine. Memory is in bytes."""

    peak_memory: Optional[int] = None
    last_memory: Optional[int] = None
    memory_limit: Optional[int] = None
    """Of the job's control group, or else of the machine."""
    peak_cpu: Optional[float] = None
    """In cores."""
    peak_device_memory: Optional[int] = None
    """On one Ascend or NVIDIA card."""
    peak_device_use: Optional[float] = None
    """In percent."""
    peak_device_power: Optional[float] = None
    """In watts."""


@dataclass(frozen=True)
class Process:
    """Enough to tell, on the same host, whether the recording process still lives."""

    scope: str
    pid: int
    start: int


def _deep_merge(earlier: Values, later: Values) -> Values:
    found = dict(earlier)
    for key, value in later.items():
        are_dicts = isinstance(value, dict) and isinstance(found.get(key), dict)
        found[key] = _deep_merge(found[key], value) if are_dicts else value
    return found


@dataclass(frozen=True)
class Run:
    """A command, with its code, hyperparameters, inputs and outputs. Some runs train, and some evaluate."""

    id: Optional[str] = None
    """Letters and digits that tell this training from others in its folder. None from other writers."""
    status: Status = Status.UNKNOWN
    started: Optional[float] = None
    """Unix seconds."""
    updated: Optional[float] = None
    """When the run ended, or was last seen."""
    host: Optional[str] = None
    job_id: Optional[str] = None
    process: Optional[Process] = None
    synthetic: bool = False
    training: Optional[Training] = None
    evaluations: tuple[Evaluation, ...] = ()
    """Oldest first."""
    evaluations_dropped: int = 0
    user: Values = field(default_factory=dict)
    code: Optional[Code] = None
    environment: Optional[Environment] = None
    failures: tuple[Failure, ...] = ()

    # The reader fills in these. They are not stored, and take no part in comparing runs.
    name: str = field(default="", compare=False)
    """The folder's name, or its path below the base that was scanned."""
    folder: str = field(default="", compare=False)
    files: tuple[str, ...] = field(default=(), compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """Damage met while reading the folder. Each names its file."""
    earlier: "tuple[Run, ...]" = field(default=(), compare=False)
    """Earlier trainings in the same folder, oldest first."""
    tags: tuple[str, ...] = field(default=(), compare=False)
    note: Optional[str] = field(default=None, compare=False)

    # Stored again. A new field goes last, so that no argument changes its position.
    inputs: tuple[Artifact, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    """Oldest first, the latest included. Empty for a training that was never resumed."""
    dropped_extremes: Mapping[str, Extremes] = field(default_factory=dict)
    """Of the evaluations that were dropped."""
    is_step: bool = False
    """It is a command or a `Recorder` block that trained nothing, such as a step that prepares data."""
    unseen: Optional[tuple[str, ...]] = None
    """Why `inputs` and `artifacts` may lack files. Empty if they are complete, None if nobody watched."""
    resources: Optional[Resources] = None

    @property
    def kind(self) -> str:
        """`training`, `step`, or `evaluation` for metrics of a model that no known run trained."""
        if self.is_step:
            return "step"
        return "evaluation" if self.evaluations and not self.training else "training"

    def __repr__(self) -> str:
        training, metrics = self.training or Training(), list(flatten(self.metrics).items())[:3]
        facts = [self.status, training.network, training.epoch and f"epoch {training.epoch}"]
        facts += [f"{key} {value:.4g}" for key, value in metrics if isinstance(value, float)]
        return f"<Run {self.name or self.id!r}: {', '.join(str(each) for each in facts if each)}>"

    def _repr_html_(self) -> str:
        training = {each.name: getattr(self.training, each.name, None) for each in fields(Training)}
        del training["epoch_weights"]
        extras = {"user": dict(self.user), "tags": ", ".join(self.tags) or None, "note": self.note}
        return values_html(
            f"{self.name}: {self.status}", {"metrics": dict(self.metrics), **training, **extras}
        )

    @property
    def evaluation(self) -> Optional[Evaluation]:
        """The latest evaluation without a name that was not of other weights."""
        for each in reversed(self.evaluations):
            if not (each.other_weights or each.name or each.failure):
                return each
        return None

    @property
    def named_evaluations(self) -> Mapping[str, Evaluation]:
        """The latest of each name that evaluated the run's own weights, be they an earlier checkpoint's."""
        return {name: current[-1] for name, current in self._current_evaluations_by_name().items() if name}

    @property
    def metrics(self) -> Values:
        """The metrics of `evaluation`, and under each name those of the named ones."""
        if len(self.evaluations) == 1 and (only := self.evaluation):
            return only.metrics
        merged = {
            name: functools.reduce(_deep_merge, (each.metrics for each in current))
            for name, current in self._current_evaluations_by_name().items()
        }
        return {**merged.pop("", {}), **merged}

    def evaluation_of(self, metric: str) -> Optional[Evaluation]:
        """The one that a metric in `metrics` comes from, by a name such as `accuracy` or `test.accuracy`."""
        for name, current in sorted(self._current_evaluations_by_name().items(), reverse=True):
            for each in reversed(current):
                if metric in flatten({name: each.metrics} if name else each.metrics):
                    return each
        return None

    def _current_evaluations_by_name(self) -> dict[str, list[Evaluation]]:
        """Returns the evaluations that supply `metrics`: each name's latest, and those that it adds to."""
        found: dict[str, list[Evaluation]] = {}
        for each in self.evaluations:
            if each.is_of_own_weights if each.name else not (each.other_weights or each.failure):
                name = each.name or ""
                found[name] = [*found.get(name, ()), each] if each.adds_to_previous else [each]
        return found

    @property
    def extremes(self) -> Mapping[str, Extremes]:
        """Of the loss and of each metric over the whole training, by the names of their curves."""
        found = {**(self.training.loss_extremes if self.training else {}), **self.dropped_extremes}
        curves: dict[str, dict[float, Optional[int]]] = {}
        # As on the curve, the last value of the same weights counts. An earlier one may be of other data.
        points = {
            (key, (each.step, each.weights) if each.step and each.weights else number): (value, each.epoch)
            for number, each in enumerate(self.evaluations)
            if each.is_of_own_weights
            for key, value in each.numbers().items()
        }
        for (key, _), (value, epoch) in points.items():
            curves.setdefault(key, {}).setdefault(value, epoch)
        for key, first_epochs in curves.items():
            low, high = min(first_epochs), max(first_epochs)
            later = Extremes(low, high, first_epochs[low], first_epochs[high])
            found[key] = found[key].with_later(later) if key in found else later
        return found
