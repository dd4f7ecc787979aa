"""The parts of a run that fields name as their source."""

from __future__ import annotations

import functools
import hashlib
import shlex

from lineage.run import Dataset, Failure, Run, Training, Values

_NO_TRAINING = Training()
_NO_DATASET = Dataset()
_command_line = functools.lru_cache(maxsize=256)(shlex.join)


def parts_of(run: Run) -> dict[str, Values]:
    training, evaluation = run.training or _NO_TRAINING, run.evaluation
    train, valid = training.dataset, evaluation.dataset if evaluation else _NO_DATASET
    objects = {
        "run": run,
        "training": run.training,
        "evaluation": evaluation,
        "first_group": training.parameter_groups[0] if training.parameter_groups else None,
        "parent": training.parent,
        "train_dataset": train,
        "valid_dataset": valid,
        "code": run.code,
        "environment": run.environment,
    }
    parts: dict[str, Values] = {name: each.__dict__ for name, each in objects.items() if each is not None}
    parts["derived"] = _derived(run, training)
    if train.sources:
        parts["train_sources"] = _sources(train)
    if valid.sources:
        parts["valid_sources"] = _sources(valid)
    return parts


def _derived(run: Run, training: Training) -> Values:
    groups, evaluation = training.parameter_groups, run.evaluation
    evaluated_epoch = evaluation.epoch if evaluation else None
    return {
        "status": run.status.value,
        "duration": None if run.started is None or run.updated is None else run.updated - run.started,
        # Only where the metrics could be mistaken for those of the last epoch.
        "evaluated_epoch": None if evaluated_epoch == training.epoch else evaluated_epoch,
        "failure": "; ".join(map(_failure_text, run.failures)) or None,
        "command": _command_line(run.code.command) if run.code and run.code.command else None,
        "initial_weights": _fingerprint(training.initial_weights),
        "final_weights": _fingerprint(training.final_weights),
        # A single group says nothing that the other fields do not.
        "parameter_groups": {str(number): vars(group) for number, group in enumerate(groups, 1)}
        if len(groups) > 1
        else None,
    }


def _failure_text(failure: Failure) -> str:
    rank = "" if failure.rank is None else f"rank {failure.rank}: "
    return f"{rank}{failure.type}: {failure.message}" if failure.message else f"{rank}{failure.type}"


def _fingerprint(weights: tuple[str, ...]) -> str | None:
    return hashlib.sha256(" ".join(sorted(weights)).encode()).hexdigest()[:16] if weights else None


def _sources(dataset: Dataset) -> Values:
    """Several sources give lists, and a list with a gap in it is not known."""
    if len(dataset.sources) == 1:
        return dataset.sources[0].__dict__
    lists = {key: [getattr(source, key) for source in dataset.sources] for key in ("path", "url", "digest")}
    return {key: None if None in values else values for key, values in lists.items()}
