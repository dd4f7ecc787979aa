"""The files of one folder as a list of trainings."""

from __future__ import annotations

from collections.abc import Iterable

from lineage.run import Run, Status
from lineage.summary.decode import Decoded
from lineage.summary.rank_failures import RankFailure
from lineage.summary.typed_json import amended

_RANKS_START_WITHIN_SECONDS = 600  # The time that MindSpore gives a cluster to form.


def merge_files(files: Iterable[tuple[str, Decoded]]) -> list[Run]:
    """`files` come in MindInsight's order, and the trainings leave oldest first."""
    runs: list[Run] = []
    joining: list[tuple[Run, str | None, int]] = []
    for name, decoded in _without_repeats(files):
        assert decoded.run
        run = amended(decoded.run, files=(name,))
        if run.training:
            runs.append(run)
        else:
            joining.append((run, decoded.joins, len(runs) - 1))
    positions = {run.id: position for position, run in enumerate(runs) if run.id}
    untrained: Run | None = None
    for run, joins, position in joining:
        position = positions.get(joins or "", position)
        if position >= 0:
            runs[position] = _joined(runs[position], run)
        else:
            untrained = _joined(untrained, run) if untrained else run
    return [untrained, *runs] if untrained else runs


def _without_repeats(files: Iterable[tuple[str, Decoded]]) -> list[tuple[str, Decoded]]:
    kept: list[tuple[str, Decoded]] = []
    for name, decoded in files:
        if decoded.run:
            if decoded.ours and kept:
                kept = [each for each in kept if not _is_retold(each[1], decoded.run)]
            kept.append((name, decoded))
    return kept


def _is_retold(earlier: Decoded, run: Run) -> bool:
    """Whether a file says nothing that the later file of ours does not say better."""
    other = earlier.run
    assert other
    if earlier.ours:
        return other.id is not None and other.id == run.id  # A bucket keeps the name from before a rename.
    # A SummaryCollector that wrote while we did saw the same training or evaluation.
    if other.updated is None or run.started is None or other.updated < run.started or run.synthetic:
        return False
    return bool(run.training) if other.training else bool(run.evaluations)


def _joined(run: Run, later: Run) -> Run:
    evaluations = run.evaluations + later.evaluations
    if all(evaluation.time for evaluation in evaluations):
        # Another process may have evaluated while the training went on.
        evaluations = tuple(sorted(evaluations, key=lambda evaluation: evaluation.time or 0))
    return amended(
        run,
        evaluations=evaluations,
        evaluations_dropped=run.evaluations_dropped + later.evaluations_dropped,
        user={**run.user, **later.user},
        files=run.files + later.files,
    )


def with_rank_failure(runs: list[Run], name: str, entry: RankFailure) -> list[Run]:
    """The failure goes to the training that began with that rank, or stands alone if rank 0 left none."""
    distances = {
        position: abs(run.started - entry.started)
        for position, run in enumerate(runs)
        if run.started is not None and not _ended_before(run, entry.started)
    }
    position = min(distances, key=distances.__getitem__, default=None)
    if position is None or distances[position] > _RANKS_START_WITHIN_SECONDS:
        position = sum((run.started or run.updated or 0) <= entry.started for run in runs)
        runs = [*runs[:position], Run(started=entry.started), *runs[position:]]
    run = runs[position]
    failed = amended(
        run,
        status=Status.FAILED,
        failures=(*run.failures, entry.failure),
        files=run.files if name in run.files else (*run.files, name),
    )
    return [*runs[:position], failed, *runs[position + 1 :]]


def _ended_before(run: Run, time: float) -> bool:
    return run.status in (Status.COMPLETED, Status.STOPPED) and (run.updated or time) < time
