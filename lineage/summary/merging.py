"""The files of one folder as a list of runs, each with what later processes and other ranks added."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from lineage.run import Artifact, Attempt, Run, Status
from lineage.summary.decode import Decoded
from lineage.summary.rank_failures import RankFailure

_RANKS_START_WITHIN_SECONDS = 600  # The time that MindSpore gives a cluster to form.


def merge_files(files: Iterable[Decoded]) -> list[Run]:
    """Returns the folder's runs, oldest first, from its files in the order that MindInsight applies them."""
    runs: list[Run] = []
    joining: list[tuple[Decoded, int]] = []
    for decoded in _without_superseded(files):
        assert decoded.run
        if decoded.run.training or (decoded.run.is_step and not decoded.joins):
            runs.append(decoded.run)
        else:
            trainings = (position for position, run in enumerate(runs) if run.training)
            joining.append((decoded, max(trainings, default=len(runs) - 1)))
    positions = {run.id: position for position, run in enumerate(runs) if run.id}
    untrained: Run | None = None
    for decoded, position in joining:
        position = positions.get(decoded.joins or "", position)
        if position >= 0:
            runs[position] = _merge_later_file(runs[position], decoded)
        else:
            untrained = _merge_later_file(untrained, decoded) if untrained else decoded.run
    return [untrained, *runs] if untrained else runs


def _without_superseded(files: Iterable[Decoded]) -> list[Decoded]:
    """Drops the files that a later one replaces, and a damaged file that has an intact copy."""
    kept: list[Decoded] = []
    for decoded in files:
        if decoded.run and not (
            decoded.damage and any(_is_intact_copy_of(each, decoded.run) for each in kept)
        ):
            if decoded.ours and kept:
                kept = [each for each in kept if not _is_superseded(each, decoded.run)]
            kept.append(decoded)
    return kept


def _is_intact_copy_of(earlier: Decoded, run: Run) -> bool:
    """Recognises the spare copy that is kept while a file is overwritten on a mount without rename."""
    return bool(run.id and earlier.run and earlier.run.id == run.id and not earlier.damage)


def _is_superseded(earlier: Decoded, run: Run) -> bool:
    """Tells whether a later file of ours, which holds `run`, records the same training or evaluation."""
    other = earlier.run
    assert other
    if earlier.ours:
        # A bucket keeps the name from before a rename, and an earlier attempt's file.
        return other.id is not None and other.id == run.id
    # A SummaryCollector that wrote while we did saw the same training or evaluation.
    if other.updated is None or run.started is None or other.updated < run.started or run.synthetic:
        return False
    return bool(run.training) if other.training else bool(run.evaluations) and not run.is_step


def _merge_later_file(run: Run, file: Decoded) -> Run:
    """Adds to a run the evaluations, checkpoints, user values and files that a later process recorded."""
    later, training = file.run, run.training
    assert later
    added = tuple(replace(each, code=later.code, environment=later.environment) for each in later.evaluations)
    evaluations = run.evaluations + added
    if all(evaluation.time for evaluation in evaluations):
        # Another process may have evaluated while the training went on.
        evaluations = tuple(sorted(evaluations, key=lambda evaluation: evaluation.time or 0))
    if training and file.checkpoints:
        paths = {each.path: each.digest for each in file.checkpoints}
        kept = [
            replace(each, rotated=True) if each.path in paths else each
            for each in training.checkpoints
            if each.path not in paths or paths[each.path] != each.digest
        ]
        training = training.with_checkpoints((*kept, *file.checkpoints))
    return replace(
        run,
        training=training,
        evaluations=evaluations,
        evaluations_dropped=run.evaluations_dropped + later.evaluations_dropped,
        user={**run.user, **later.user},
        inputs=_distinct_inputs(run.inputs + later.inputs),
        artifacts=tuple({each.path: each for each in run.artifacts + later.artifacts}.values()),
        unseen=_merge_unseen(run, later),
        files=run.files + later.files,
    )


def _distinct_inputs(inputs: tuple[Artifact, ...]) -> tuple[Artifact, ...]:
    """Drops repeated inputs. Each version of a file stays, so a later read does not hide the training's."""
    found: dict[tuple[str | None, ...], Artifact] = {}
    for each in inputs:
        found.setdefault((each.path, each.role, each.digest), each)
    return tuple(found.values())


def _merge_unseen(run: Run, later: Run) -> tuple[str, ...] | None:
    """Returns both runs' reasons why their lists of files may be incomplete."""
    if run.unseen is None:
        return None
    unwatched = ("the files of a later evaluation were not recorded",) if later.evaluations else ()
    return tuple(dict.fromkeys(run.unseen + (unwatched if later.unseen is None else later.unseen)))


def with_rank_failure(runs: list[Run], name: str, entry: RankFailure) -> list[Run]:
    """Adds a rank's failure to the attempt that started with it, or as a run if rank 0 recorded none."""
    distances = {
        (position, number): abs(each.started - entry.started)
        for position, run in enumerate(runs)
        for number, each in enumerate(run.attempts or [Attempt(run.status, run.started, run.updated)])
        if each.started is not None and not _ended_before(each.status, each.updated, entry.started)
    }
    nearest = min(distances, key=distances.__getitem__, default=None)
    if nearest is None or distances[nearest] > _RANKS_START_WITHIN_SECONDS:
        position = sum((run.started or run.updated or 0) <= entry.started for run in runs)
        runs, nearest = [*runs[:position], Run(started=entry.started), *runs[position:]], (position, 0)
    position, number = nearest
    run = runs[position]
    attempts = list(run.attempts)
    if attempts and entry.failure not in attempts[number].failures:
        failures = (*attempts[number].failures, entry.failure)
        attempts[number] = replace(attempts[number], status=Status.FAILED, failures=failures)
    if number >= len(attempts) - 1:
        run = replace(run, status=Status.FAILED, failures=(*run.failures, entry.failure))
    run = replace(run, attempts=tuple(attempts), files=run.files if name in run.files else (*run.files, name))
    return [*runs[:position], run, *runs[position + 1 :]]


def _ended_before(status: Status, updated: float | None, time: float) -> bool:
    """Tells whether an attempt had completed or been stopped before that time."""
    return status in (Status.COMPLETED, Status.STOPPED) and (updated or time) < time
