"""The one description of a run's fields. Columns, `show`, `diff` and the report all follow it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Group(str, Enum):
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


@dataclass(frozen=True)
class Field:
    name: str
    group: Group
    source: str
    """The part of a run that holds it, and the attribute there. `parts` makes them."""
    family: bool = False
    """It stands for many columns, called `name.key`."""
    incidental: bool = False
    """It differs between two recordings of one training: a time, a host or an output path."""
    opaque: bool = False
    """It identifies rather than describes, as a digest or a path does, so overviews leave it out."""
    time: bool = False
    """Unix seconds."""
    optional: bool = False
    """Having no value is itself a fact, and not a gap in the record."""


def _fields(group: Group, *entries: str) -> Iterable[Field]:
    for entry in entries:
        name, source, *traits = entry.split()
        yield Field(name, group, source, **dict.fromkeys(traits, True))


FIELDS = (
    *_fields(
        Group.RUN,
        "run                  run.name                      incidental",
        "id                   run.id                        incidental opaque",
        "started              run.started                   incidental time",
        "updated              run.updated                   incidental time",
        "duration             derived.duration              incidental",
        "host                 run.host                      incidental",
        "job_id               run.job_id                    incidental opaque",
        "synthetic            run.synthetic",
    ),
    *_fields(
        Group.RESULTS,
        "status               derived.status",
        "metrics              evaluation.metrics            family",
        "evaluated_epoch      derived.evaluated_epoch       optional",
        "loss                 training.loss",
        "failure              derived.failure               optional opaque",
        "steps                training.steps",
        "samples              training.samples",
        "model_size           training.model_size",
        "model_path           training.model_path           incidental opaque",
        "final_weights        derived.final_weights         opaque",
    ),
    *_fields(
        Group.HYPERPARAMETERS,
        "learning_rate        training.learning_rate",
        "optimizer            training.optimizer",
        "network              training.network",
        "batch_size           training.batch_size",
        "epoch                training.epoch",
        "loss_function        training.loss_function",
        "device_num           training.device_num",
        "optimizer_settings   training.optimizer_settings   family",
        "schedule             first_group.schedule          optional",
        "min_learning_rate    first_group.min_learning_rate optional",
        "max_learning_rate    first_group.max_learning_rate optional",
        "parameter_groups     derived.parameter_groups      family optional",
        "seed                 training.seed",
        "global_batch_size    training.global_batch_size",
        "parallel_mode        training.parallel_mode",
        "execution_mode       training.execution_mode",
        "amp_level            training.amp_level",
        "sink_mode            training.sink_mode",
        "sink_size            training.sink_size",
        "parent               parent.path                   optional opaque",
        "initial_weights      derived.initial_weights       opaque",
    ),
    *_fields(Group.USER, "user run.user family optional"),
    *_fields(
        Group.PIPELINE,
        "pipeline train_dataset.pipeline family",
        "valid_pipeline valid_dataset.pipeline family",
    ),
    *_fields(
        Group.DATA,
        "train_dataset_size   train_dataset.size",
        "train_dataset_path   train_sources.path            opaque",
        "train_dataset_url    train_sources.url             opaque",
        "train_dataset_digest train_sources.digest          opaque",
        "valid_dataset_size   valid_dataset.size",
        "valid_dataset_path   valid_sources.path            opaque",
        "valid_dataset_url    valid_sources.url             opaque",
        "valid_dataset_digest valid_sources.digest          opaque",
    ),
    *_fields(
        Group.CODE,
        "script               code.script                   opaque",
        "command              derived.command               opaque",
        "code_folder          code.folder                   incidental opaque",
        "git_commit           code.commit                   opaque",
        "git_branch           code.branch",
        "git_dirty            code.dirty",
        "git_remote           code.remote                   opaque",
        "files                code.files                    family opaque",
    ),
    *_fields(
        Group.ENVIRONMENT,
        "python               environment.python",
        "mindspore            environment.mindspore",
        "device               environment.device",
        "cann                 environment.cann",
        "platform             environment.platform          opaque",
        "packages             environment.packages          family opaque",
        "variables            environment.variables         family incidental opaque",
    ),
)

_POSITIONS = {field.name: position for position, field in enumerate(FIELDS)}


def field_of(column: str) -> Field:
    return FIELDS[_POSITIONS[column.partition(".")[0]]]


def in_field_order(columns: Iterable[str]) -> list[str]:
    """A family's columns are in the order of their names, which no file system or cache can change."""
    return sorted(columns, key=lambda column: (_POSITIONS[column.partition(".")[0]], column))
