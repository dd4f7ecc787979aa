"""Deciding whether a training continues one that its folder holds, and from where.

Counts that were a guess would be wrong for the rest of the run. So where the place is not certain, the
training is a new one, and `trace` finds its parent.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, replace

from lineage.process.liveness import is_alive
from lineage.provenance.checkpoint_files import checkpoint_files, version_of
from lineage.provenance.weights import checkpoint_weights
from lineage.recording.evaluations import epoch_with, holder_of, weights_hash
from lineage.run import Attempt, Checkpoint, Evaluation, Extremes, Run, Status, Training
from lineage.summary.curves import read_series
from lineage.summary.decode import decode_run
from lineage.summary.reader import read_file, with_status_now
from lineage.values import shortest_float32

EPOCHS_ALWAYS_SAVED = 100
_MAX_ATTEMPTS = 200
_MAX_FILES_TRIED = 8
_FINISHED = (Status.COMPLETED, Status.STOPPED)


@dataclass(frozen=True)
class Resumption:
    run: Run
    epoch: int
    """The last one that the checkpoint had completed."""
    steps: int
    path: str | None = None

    @property
    def is_at_the_end(self) -> bool:
        training = self.run.training or Training()
        return self.steps >= (training.steps or 0) and self.epoch >= (training.epoch or 0)


def find_resumption(stored: Run, new: Run, parent: str | None, initial_epoch: int) -> Resumption | str | None:
    """Returns where `new`, before its first step, continues a stored run, or text that says why not."""
    judged = with_status_now(stored)
    for run in (judged, *reversed(judged.earlier[-_MAX_FILES_TRIED:])):
        if run.id and run.training and not run.synthetic:
            if found := _resumption_of(run, new, parent, initial_epoch):
                return (
                    replace(found, run=_without_amendments(run)) if isinstance(found, Resumption) else found
                )
            if run.training.steps or run.training.epoch:
                return None  # Only a start that failed before its first step is looked past.
    return None


def _without_amendments(run: Run) -> Run:
    """Returns the run without what other processes added, which stays in their files."""
    content = read_file(os.path.join(run.folder, run.files[0]))
    own = decode_run(content, folder=run.folder, files=run.files, earlier=run.earlier).run or run
    return replace(own, status=run.status, failures=run.failures)


def _resumption_of(run: Run, new: Run, parent: str | None, initial_epoch: int) -> Resumption | str | None:
    """Returns what `find_resumption` does, for one stored training."""
    old, training = run.training, new.training
    assert old
    assert training
    weights = training.initial_weights
    if weights and weights == old.initial_weights:
        return Resumption(run, 0, 0) if _is_restart_from_scratch(run, new) else None
    found = _locate_initial_weights(run, training, parent, initial_epoch)
    if not isinstance(found, Resumption):
        return found
    if training.optimizer and old.optimizer and training.optimizer not in old.optimizer:
        return f"its optimizer is {training.optimizer}, and was {old.optimizer}"
    if run.process and run.process != new.process and is_alive(run.process):
        return "that training is still running"
    if run.status in _FINISHED and not found.is_at_the_end:
        return "that training had gone further and finished"
    return found


def _is_restart_from_scratch(run: Run, new: Run) -> bool:
    """Returns whether the very same job runs again, after it was killed before its first checkpoint."""

    def identity(each: Run) -> object:
        training, code = each.training or Training(), each.code
        return training.optimizer, training.learning_rate, each.user, code and (code.command, code.files)

    was_cut_off = run.status not in (*_FINISHED, Status.FAILED)
    is_dead = not (run.process and run.process != new.process and is_alive(run.process))
    return (
        was_cut_off
        and is_dead
        and not (run.training and run.training.checkpoints)
        and identity(run) == identity(new)
    )


def _locate_initial_weights(
    run: Run, new: Training, parent: str | None, initial_epoch: int
) -> Resumption | str | None:
    """Returns the epoch and step at which `run` had the new training's weights, or why that is unknown."""
    old, weights = run.training or Training(), new.initial_weights
    per_epoch = old.steps_per_epoch or new.steps_per_epoch or _steps_per_epoch_from_data(new)
    listed = holder_of(weights, old) if weights else _listed_checkpoint_at(parent, old)
    if listed and (listed.step or (listed.epoch and not old.steps)):
        epoch = (listed.epoch or 1) - (not _was_saved_at_epoch_end(listed, old, per_epoch))
        return Resumption(run, epoch, listed.step or 0, listed.path)
    if not weights:
        return None
    ended = epoch_with(weights, old)
    if weights == old.final_weights:
        return Resumption(run, old.epoch or 0, old.steps or 0, _find_checkpoint_file(weights, run, parent))
    path = listed.path if listed else None
    if not path and (ended or run.status not in _FINISHED):
        path = _find_checkpoint_file(weights, run, parent)
    if not (path or ended):
        return None
    # The job was killed between writing the file and recording it.
    ended = ended or initial_epoch or _guess_unrecorded_epoch(run, per_epoch)
    is_regular = per_epoch and (old.steps or 0) // per_epoch - (old.epoch or 0) in (0, 1)
    if not ended or (old.steps and not is_regular):
        return f"the record does not say at which step {path or 'they'} stood: log each checkpoint"
    return Resumption(run, ended, ended * (per_epoch or 0) if old.steps or not old.epoch else 0, path)


def _steps_per_epoch_from_data(training: Training) -> int | None:
    size, batch = training.dataset.size, training.global_batch_size
    return size // batch if size and batch and size % batch == 0 else None


def _listed_checkpoint_at(path: str | None, training: Training) -> Checkpoint | None:
    found = next((each for each in reversed(training.checkpoints) if each.path == path), None)
    version = version_of(found.path) if found else None
    return found if found and version and not found.rotated and version[1] == found.size else None


def _was_saved_at_epoch_end(checkpoint: Checkpoint, training: Training, per_epoch: int | None) -> bool:
    epoch = checkpoint.epoch or 0
    return (
        checkpoint.step is None
        or checkpoint.step == epoch * (per_epoch or 0)
        or training.epoch_weights.get(str(epoch)) == weights_hash(checkpoint.weights)
    )


def _guess_unrecorded_epoch(run: Run, per_epoch: int | None) -> int | None:
    """Returns the epoch after the last recorded one, if each epoch's end was saved and checkpointed."""
    training, epoch = run.training or Training(), (run.training and run.training.epoch) or 0
    attempt = run.attempts[-1] if run.attempts else Attempt(started=run.started)
    first = next((each.epoch for each in training.checkpoints if each.path == attempt.resumed_from), None)
    done = epoch - (first or 0)
    is_up_to_date = done < EPOCHS_ALWAYS_SAVED or (run.updated or 0) - (attempt.started or 0) > 2 * done
    at_ends = all(_was_saved_at_epoch_end(each, training, per_epoch) for each in training.checkpoints)
    return epoch + 1 if is_up_to_date and at_ends and (training.checkpoints or not epoch) else None


def _find_checkpoint_file(weights: tuple[str, ...], run: Run, parent: str | None) -> str | None:
    """Returns a checkpoint with these weights that was written in the run's folder since it started."""
    times = {path: (version_of(path) or (0, 0, 0))[2] / 1e9 for path in checkpoint_files(run.folder)}
    since = (run.started or 0) - 1
    recent = sorted((path for path in times if times[path] >= since), key=times.__getitem__, reverse=True)
    for path in [parent] if parent in recent and parent else recent[:_MAX_FILES_TRIED]:
        with contextlib.suppress(OSError):
            if set(weights) <= set(checkpoint_weights(path)):
                return os.path.abspath(path)
    return None


def samples_at(place: Resumption, rows_per_epoch: int | None) -> int | None:
    """Returns how many samples the training had seen where it is resumed, or None if that is unknown."""
    old = place.run.training or Training()
    if place.steps == (old.steps or 0):
        return old.samples if place.steps else 0
    per_epoch, batch = old.steps_per_epoch, old.batch_size
    # With accumulated or skipped updates, a step is not one batch.
    if not place.steps or not (per_epoch and batch) or (old.samples or 0) > (old.steps or 0) * batch:
        return None if place.steps else 0
    epochs, rest = divmod(old.steps or 0, per_epoch)
    if old.samples and epochs and (old.samples - rest * batch) % epochs == 0:
        rows_per_epoch = rows_per_epoch or (old.samples - rest * batch) // epochs
    epochs, rest = divmod(place.steps, per_epoch)
    return epochs * rows_per_epoch + rest * batch if rows_per_epoch and epochs == place.epoch else None


def continued(place: Resumption, new: Run) -> Run:
    """Returns the stored run, cut back to `place` and described as the new attempt is."""
    run, old, training = place.run, place.run.training, new.training
    assert old
    assert training
    if place.steps or place.epoch:
        has_same_groups = len(old.parameter_groups) == len(training.parameter_groups)
        training = replace(
            training,
            learning_rate=old.learning_rate,
            parameter_groups=old.parameter_groups if has_same_groups else training.parameter_groups,
            initial_weights=old.initial_weights,
            epoch=place.epoch or None,
            steps=place.steps or None,
            steps_per_epoch=training.steps_per_epoch or old.steps_per_epoch,
            loss=old.loss if place.steps == old.steps else None,
            epoch_weights={key: its for key, its in old.epoch_weights.items() if int(key) <= place.epoch},
            loss_extremes=_loss_extremes_up_to(place),
        )
    checkpoints = old.checkpoints
    if place.path and all(each.path != place.path or each.rotated for each in checkpoints):
        size, weights = (
            (version_of(place.path) or (0, None))[1],
            new.training and new.training.initial_weights,
        )
        found = Checkpoint(place.path, size, None, place.epoch or None, place.steps or None, weights or ())
        checkpoints += (found,)
    return replace(
        new,
        id=run.id,
        started=run.started,
        training=replace(
            training, checkpoints=checkpoints, checkpoints_dropped=old.checkpoints_dropped, parent=old.parent
        ),
        evaluations=tuple(each for each in run.evaluations if not _is_past_resumption(each, place)),
        evaluations_dropped=run.evaluations_dropped,
        dropped_extremes=run.dropped_extremes,
        user={**run.user, **new.user},
        inputs=run.inputs,
        artifacts=run.artifacts,
        attempts=(*_earlier_attempts(run), attempt_of(new, new.started, place.path)),
    )


def _is_past_resumption(evaluation: Evaluation, place: Resumption) -> bool:
    return evaluation.step > place.steps if evaluation.step else (evaluation.epoch or 0) > place.epoch


def _loss_extremes_up_to(place: Resumption) -> dict[str, Extremes]:
    """Returns the losses' extremes, from the curves where the stored ones do not fit `place`."""
    old = place.run.training or Training()
    extremes = dict(old.loss_extremes)
    stale = [
        key
        for key, its in extremes.items()
        if max(its.min_epoch or 0, its.max_epoch or 0) > place.epoch or place.epoch > (old.epoch or 0)
    ]
    curves = read_series(place.run) if stale else {}
    stride = (old.steps_per_epoch or 0) if old.steps else 1
    for key in stale:
        if key in curves and stride:
            del extremes[key]
            for step, value in zip(curves[key].steps, curves[key].values):
                if step % stride == 0 and step // stride <= place.epoch:
                    extremes = Extremes.added(extremes, {key: shortest_float32(value)}, step // stride)
    return extremes


def _earlier_attempts(run: Run) -> tuple[Attempt, ...]:
    """Returns the run's attempts, the last one with its ending as it is known now."""
    last = run.attempts[-1] if run.attempts else Attempt()
    run = replace(run, status=Status.SILENT) if run.status is Status.RUNNING else run
    attempts = (*run.attempts[:-1], attempt_of(run, last.started, last.resumed_from))
    return attempts if len(attempts) < _MAX_ATTEMPTS else (attempts[0], *attempts[2:])


def attempt_of(run: Run, started: float | None = None, resumed_from: str | None = None) -> Attempt:
    """Returns the run's present state as one attempt."""
    training = run.training or Training()
    return Attempt(
        status=run.status,
        started=started or run.started,
        updated=run.updated,
        host=run.host,
        job_id=run.job_id,
        resumed_from=resumed_from,
        epoch=training.epoch,
        steps=training.steps,
        code=run.code,
        failures=run.failures,
    )
