"""A run is a value: recorders and the generator make one, the codec stores it, commands read it.

None always means "not known". Mappings inside these values may be shared between runs: do not change them.
The field names are also the keys of the stored JSON, so a field may be added, but never renamed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Optional

__all__ = [
    "Checkpoint",
    "Code",
    "Dataset",
    "Environment",
    "Evaluation",
    "Failure",
    "Operation",
    "ParameterGroup",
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
    """The bucket URL that a parent was staged from."""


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
class Process:
    """Enough to tell, on the same host, whether the recording process still lives."""

    scope: str
    pid: int
    start: int


@dataclass(frozen=True)
class Run:
    """A training with its evaluations. Either may be missing."""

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

    # The reader fills in the rest. It is not stored, and takes no part in comparing runs.
    name: str = field(default="", compare=False)
    """The folder's name, or its path below the base that was scanned."""
    folder: str = field(default="", compare=False)
    files: tuple[str, ...] = field(default=(), compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """Damage met while reading the folder. Each names its file."""
    earlier: "tuple[Run, ...]" = field(default=(), compare=False)
    """Earlier trainings in the same folder, oldest first."""

    @property
    def evaluation(self) -> Optional[Evaluation]:
        """The latest evaluation that was not of other weights."""
        return next((each for each in reversed(self.evaluations) if not each.other_weights), None)

    @property
    def metrics(self) -> Values:
        evaluation = self.evaluation
        return evaluation.metrics if evaluation else {}
