"""The one description of a run's fields. Columns, `show`, `diff`, `importance` and the report follow it.

A new attribute of `Training` takes one line in `FIELDS`, such as `Field("dropout", _HYPER, _SETTING)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Group(str, Enum):
    """The heading that a field stands under."""

    RUN = "run"
    RESULTS = "results"
    HYPERPARAMETERS = "hyperparameters"
    USER = "user"
    PIPELINE = "pipeline"
    DATA = "data"
    CODE = "code"
    ENVIRONMENT = "environment"

    def __str__(self) -> str:
        return self.value


class Kind(Enum):
    SETTING = auto()
    """Chosen before the training, so it can explain a result."""
    RESULT = auto()
    PATH = auto()
    """Where an input was read."""
    IDENTITY = auto()
    """Tells inputs apart without describing them, as a digest or a commit does."""
    NOISE = auto()
    """Differs between two recordings of one training: a time, a host or an output path."""


class Shown(Enum):
    PLAIN = auto()
    TIME = auto()
    """Unix seconds."""
    DURATION = auto()
    """Seconds."""
    BYTES = auto()
    DIGEST = auto()


@dataclass(frozen=True)
class Field:
    name: str
    group: Group
    kind: Kind
    source: str = ""
    """`part.attribute`, with the parts that rows.py takes from a run. By default `training.<name>`."""
    shown: Shown = Shown.PLAIN
    leads: bool = False
    """It comes first in tables and summaries."""
    minor: bool = False
    """Tables show it only on request, since it follows from other fields or is too long to take in."""
    optional: bool = False
    """Having no value is itself a fact, and not a gap in the record."""
    family: bool = False
    """It stands for many columns, called `name.key`."""
    bare: bool = False
    """The keys of this family make sense without its name in front."""
    nested: bool = False
    """This family can also be had whole, as the dict that was recorded."""
    content: str | None = None
    """The field with the digest of what is at this path. If that is equal, another path is no difference."""
    repeats: str | None = None
    """The field that usually has the same value. Where it has, overviews leave this one out."""
    live: bool = False
    """Tables show it while a run goes on."""
    remark: bool = False
    """It is a tag or a note. Tables show it, and comparisons do not."""
    summed: bool = False
    """A group of runs has its total, and not its mean."""

    @property
    def in_overviews(self) -> bool:
        """Whether a table may show it when no columns are named."""
        return self.remark or (self.kind in (Kind.SETTING, Kind.RESULT) and not self.minor)

    @property
    def incidental(self) -> bool:
        return self.kind is Kind.NOISE

    @property
    def time(self) -> bool:
        return self.shown is Shown.TIME


_RUN, _RESULTS, _HYPER, _USER, _PIPELINE, _DATA, _CODE, _ENVIRONMENT = Group
_SETTING, _RESULT, _PATH, _IDENTITY, _NOISE = Kind


def _dataset_fields(name: str) -> Iterable[Field]:
    yield Field(f"{name}_size", _DATA, _SETTING, f"{name}.size")
    yield Field(f"{name}_path", _DATA, _PATH, f"{name}.path", content=f"{name}_digest")
    yield Field(f"{name}_url", _DATA, _PATH, f"{name}.url", content=f"{name}_digest")
    yield Field(f"{name}_digest", _DATA, _IDENTITY, f"{name}.digest", Shown.DIGEST)


FIELDS = (
    Field("run", _RUN, _NOISE, "run.name"),
    Field("id", _RUN, _NOISE, "run.id"),
    Field("kind", _RUN, _IDENTITY, "run.kind"),
    Field("started", _RUN, _NOISE, "run.started", Shown.TIME),
    Field("updated", _RUN, _NOISE, "run.updated", Shown.TIME, live=True),
    Field("duration", _RUN, _NOISE, "derived.duration", Shown.DURATION),
    Field("device_hours", _RUN, _NOISE, "derived.device_hours", summed=True),
    Field("peak_memory", _RUN, _NOISE, "resources.peak_memory", Shown.BYTES),
    Field("host", _RUN, _NOISE, "run.host"),
    Field("job_id", _RUN, _NOISE, "run.job_id"),
    Field("synthetic", _RUN, _RESULT, "run.synthetic"),
    Field("tags", _RUN, _NOISE, "derived.tags", remark=True),
    Field("note", _RUN, _NOISE, "run.note", remark=True),
    Field("status", _RESULTS, _RESULT, "derived.status"),
    Field("metrics", _RESULTS, _RESULT, "derived.metrics", family=True, bare=True, nested=True),
    Field("evaluated_epoch", _RESULTS, _RESULT, "derived.evaluated_epoch", optional=True),
    Field("evaluations", _RESULTS, _NOISE, "derived.evaluations", family=True),
    Field("loss", _RESULTS, _RESULT, leads=True, live=True),
    Field("losses", _RESULTS, _RESULT, family=True),
    Field("max", _RESULTS, _RESULT, "extremes.max", family=True, minor=True),
    Field("max_epoch", _RESULTS, _RESULT, "extremes.max_epoch", family=True, minor=True),
    Field("min", _RESULTS, _RESULT, "extremes.min", family=True, minor=True),
    Field("min_epoch", _RESULTS, _RESULT, "extremes.min_epoch", family=True, minor=True),
    Field("failure", _RESULTS, _RESULT, "derived.failure", optional=True, minor=True),
    Field("attempts", _RESULTS, _RESULT, "derived.attempts", optional=True),
    Field("steps", _RESULTS, _RESULT, minor=True, live=True),
    Field("model_epochs", _RESULTS, _RESULT, minor=True),
    Field("samples", _RESULTS, _RESULT, minor=True),
    Field("model_size", _RESULTS, _RESULT, shown=Shown.BYTES, minor=True),
    Field("model_path", _RESULTS, _NOISE),
    Field("artifacts", _RESULTS, _NOISE, "derived.artifacts", optional=True),
    Field("final_weights", _RESULTS, _RESULT, "derived.final_weights", Shown.DIGEST, minor=True),
    # A warm-up's first learning rate is 0, so its peak comes first.
    Field(
        "max_learning_rate",
        _HYPER,
        _SETTING,
        "first_group.max_learning_rate",
        leads=True,
        optional=True,
        repeats="learning_rate",
    ),
    Field("learning_rate", _HYPER, _SETTING, leads=True),
    Field("optimizer", _HYPER, _SETTING, leads=True),
    Field("network", _HYPER, _SETTING, leads=True),
    Field("batch_size", _HYPER, _SETTING, leads=True),
    Field("epoch", _HYPER, _SETTING, leads=True, live=True),
    Field("planned_epochs", _HYPER, _SETTING, leads=True, live=True, repeats="epoch"),
    Field("parameters", _HYPER, _SETTING),
    Field("trained_parameters", _HYPER, _SETTING, repeats="parameters"),
    Field("architecture", _HYPER, _IDENTITY, "derived.architecture", Shown.DIGEST),
    Field("loss_function", _HYPER, _SETTING),
    Field("device_num", _HYPER, _SETTING),
    Field("optimizer_settings", _HYPER, _SETTING, family=True, bare=True),
    Field("schedule", _HYPER, _SETTING, "first_group.schedule", optional=True),
    Field("min_learning_rate", _HYPER, _SETTING, "first_group.min_learning_rate", optional=True),
    Field("parameter_groups", _HYPER, _SETTING, "derived.parameter_groups", family=True, optional=True),
    Field("seed", _HYPER, _SETTING),
    Field("seeds", _HYPER, _SETTING, "derived.seeds", family=True, repeats="seed"),
    Field("global_batch_size", _HYPER, _SETTING, minor=True),
    Field("parallel_mode", _HYPER, _SETTING),
    Field("execution_mode", _HYPER, _SETTING),
    Field("amp_level", _HYPER, _SETTING),
    Field("sink_mode", _HYPER, _SETTING),
    Field("sink_size", _HYPER, _SETTING),
    Field("parent", _HYPER, _PATH, "parent.path", optional=True, content="initial_weights"),
    Field("parent_digest", _HYPER, _NOISE, "parent.digest", Shown.DIGEST, optional=True),
    Field("parent_hub_name", _HYPER, _SETTING, "parent.hub_name", optional=True),
    Field("parent_revision", _HYPER, _SETTING, "parent.revision", optional=True, minor=True),
    Field("parent_run", _HYPER, _PATH, "other_runs.parent_run", optional=True),
    Field("initial_weights", _HYPER, _IDENTITY, "derived.initial_weights", Shown.DIGEST),
    Field("user", _USER, _SETTING, "run.user", family=True, bare=True, nested=True, optional=True),
    Field("pipeline", _PIPELINE, _SETTING, "train_dataset.pipeline", family=True, bare=True),
    Field("valid_pipeline", _PIPELINE, _SETTING, "valid_dataset.pipeline", family=True, minor=True),
    *_dataset_fields("train_dataset"),
    *_dataset_fields("valid_dataset"),
    Field("inputs", _DATA, _IDENTITY, "derived.inputs", Shown.DIGEST, family=True, optional=True),
    Field("input_paths", _DATA, _NOISE, "derived.input_paths", family=True, optional=True),
    Field("input_subsets", _DATA, _NOISE, "derived.input_subsets"),
    Field("unseen", _DATA, _NOISE, "derived.unseen"),
    Field("script", _CODE, _PATH, "code.script"),
    Field("command", _CODE, _IDENTITY, "derived.command"),
    Field("code_folder", _CODE, _NOISE, "code.folder"),
    Field("git_commit", _CODE, _IDENTITY, "code.commit", Shown.DIGEST),
    Field("git_branch", _CODE, _SETTING, "code.branch"),
    Field("git_dirty", _CODE, _SETTING, "code.dirty"),
    Field("git_remote", _CODE, _PATH, "code.remote"),
    Field("files", _CODE, _IDENTITY, "code.files", Shown.DIGEST, family=True),
    Field("python", _ENVIRONMENT, _SETTING, "environment.python"),
    Field("mindspore", _ENVIRONMENT, _SETTING, "environment.mindspore"),
    Field("device", _ENVIRONMENT, _SETTING, "environment.device"),
    Field("cann", _ENVIRONMENT, _SETTING, "environment.cann"),
    Field("platform", _ENVIRONMENT, _IDENTITY, "environment.platform"),
    Field("packages", _ENVIRONMENT, _IDENTITY, "environment.packages", family=True),
    Field("variables", _ENVIRONMENT, _NOISE, "environment.variables", family=True),
)

LEADING = tuple(field.name for field in FIELDS if field.leads)
NESTED = tuple(field.name for field in FIELDS if field.nested)
LISTED_KEYS = (
    *("run", "status", "network", "optimizer", "loss_function", "learning_rate", "epoch", "batch_size"),
    *("device_num", "loss", "train_dataset_size", "metrics", "user"),
)
"""The keys of `ls --format json` without `--columns`. Programs rely on them, so a new field is not added."""

_POSITIONS = {field.name: position for position, field in enumerate(FIELDS)}
_BY_NAME = {field.name: field for field in FIELDS}
_COMPUTED = Field("", _RESULTS, _RESULT)


def field_of(column: str) -> Field:
    """Returns a column's field. One that a query computes, such as a group's `count`, is a plain result."""
    return _BY_NAME.get(column.partition(".")[0], _COMPUTED)


def is_setting(column: str) -> bool:
    """Tells whether the column is a hyperparameter, or another choice made before the training."""
    return field_of(column).kind is Kind.SETTING


def only_repeats(column: str, values_of: Callable[[str], Sequence[Any]]) -> bool:
    """Tells whether a column equals the one that its field `repeats`, in all runs that have it."""
    other = field_of(column).repeats
    return bool(
        other and all(mine in (None, theirs) for mine, theirs in zip(values_of(column), values_of(other)))
    )


def in_field_order(columns: Iterable[str]) -> list[str]:
    """Sorts columns as `FIELDS` has them, and those of one family by name."""
    return sorted(columns, key=lambda column: (_POSITIONS[column.partition(".")[0]], column))
