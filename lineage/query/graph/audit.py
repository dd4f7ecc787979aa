"""A gate for a file that is about to ship: each check passes only on proof."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lineage.disk import StrPath
from lineage.provenance.digests import file_digest, folder_files
from lineage.provenance.model_folders import is_weights
from lineage.query.graph.files import reads_of
from lineage.query.graph.held_out import FAILED, PASSED, UNKNOWN, HeldOut, Objection, OtherRuns, gaps
from lineage.query.graph.trace import Trace, trace_checkpoint
from lineage.query.table.columns import UnknownColumnError
from lineage.query.table.index.table import Table
from lineage.query.table.scanning import default_base
from lineage.query.table.sql.condition import matching
from lineage.run import Evaluation, Run, Values


@dataclass(frozen=True)
class Check:
    """One requirement, and what became of it."""

    kind: str
    """`origin`, `require`, `require-all` or `never-trained-on`."""
    argument: str
    """The file, the condition or the path."""
    state: str
    """`passed`, `failed`, or `unknown` where the records prove neither."""
    reasons: tuple[str, ...]
    """Why it did not pass."""


@dataclass(frozen=True)
class Audit:
    """The checks of one file."""

    path: str
    digest: str
    runs: tuple[str, ...]
    """The runs that it came from, each after its own parents."""
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(each.state == PASSED for each in self.checks)


def audit_file(
    path: StrPath,
    base: StrPath | None = None,
    *,
    require: str | Iterable[str] = (),
    require_all: str | Iterable[str] = (),
    never_trained_on: StrPath | Iterable[StrPath] = (),
) -> Audit:
    """Checks a local file or folder against the runs below a folder or bucket URL.

    `require` are SQL conditions on the run that wrote it, with the metrics of this very file, and
    `require_all` on every ancestor too. `never_trained_on` are local files or folders that its weights must
    not come from. Returns an `Audit`. Raises LineageError for a path or a condition that cannot be used.
    """
    base = default_base() if base is None else os.fspath(base)
    trace = trace_checkpoint(path, base)
    origin = list(_origin_objections(trace, base))
    own = [(match.run, match.metrics) for match in trace.writers]
    every = own + [(link.parent, link.metrics) for link in trace.ancestors if link.parent]

    def check(kind: str, argument: str, objections: Iterable[Objection]) -> Check:
        found = list(dict.fromkeys(objections))
        if origin and not found:
            found = [(UNKNOWN, "its origin is not proven")]
        states = {state for state, _ in found}
        state = FAILED if FAILED in states else UNKNOWN if states else PASSED
        return Check(kind, argument, state, tuple(reason for each, reason in found if each == state))

    other_runs = OtherRuns(base)
    checks = [check("origin", trace.checkpoint, origin)]
    checks += [
        check("require", each, _condition_objections(each, own, trace)) for each in _as_strings(require)
    ]
    for each in _as_strings(require_all):
        open_ends = (gap for run in trace.runs for gap in gaps(run, reads_of(run), trace))
        objections = [*_condition_objections(each, every, trace), *open_ends, *other_runs.damage(trace)]
        checks.append(check("require-all", each, objections))
    for each in _as_strings(never_trained_on):
        objections = [*HeldOut(each, trace, other_runs).objections(), *other_runs.damage(trace)]
        checks.append(check("never-trained-on", each, objections))
    return Audit(trace.checkpoint, trace.digest, tuple(map(trace.label, trace.runs)), tuple(checks))


def _as_strings(given: StrPath | Iterable[StrPath]) -> list[str]:
    return (
        [os.fspath(given)] if isinstance(given, (str, os.PathLike)) else [os.fspath(each) for each in given]
    )


def _origin_objections(trace: Trace, base: str) -> Iterator[Objection]:
    """Yields why it is not proven that recorded runs wrote the file, or all weights in the folder."""
    if not trace.writers:
        yield UNKNOWN, f"no run in {base} recorded writing it"
    for match in trace.writers:
        if match.by == "path":
            yield UNKNOWN, f"{trace.label(match.run)} wrote this path, but recorded no digest"
    files = [file for match in trace.writers if match.by != "weights" for file in match.checkpoints]
    is_assembled = any(match.by == "part" for match in trace.writers)
    if os.path.isdir(trace.checkpoint) and (is_assembled or any(file.members for file in files)):
        digests = {digest for file in files for digest in (file.digest, *file.members.values())}
        folders = tuple(f"{file.path}/" for file in files if not file.members)
        for name, file, _ in folder_files(os.path.realpath(trace.checkpoint)):
            # A model's folder may also hold a tokenizer or a README, but no other weights.
            matters = is_assembled or is_weights(name)
            if matters and not file.startswith(folders) and file_digest(file) not in digests:
                yield UNKNOWN, f"no run in {base} recorded writing {name}"


def _condition_objections(
    condition: str, runs: Sequence[tuple[Run, Values]], trace: Trace
) -> Iterator[Objection]:
    """Yields an objection for each run that does not meet the condition with the metrics of its file."""
    if not runs:
        return
    judged = [
        replace(run, name=trace.label(run), evaluations=(Evaluation(metrics),), dropped_extremes={})
        for run, metrics in runs
    ]
    table = Table.of_runs(judged)
    try:
        met, columns = matching(condition, table)
        unmet, _ = matching(f"NOT ({condition}\n)", table)
    except UnknownColumnError as error:
        unmatched = [trace.label(run) for run, metrics in runs if run.metrics and not metrics]
        cause = (
            f" (no evaluation of {unmatched[0]} is known to be of this file's weights)" if unmatched else ""
        )
        yield UNKNOWN, f"for these very files{cause}, {error}"
        return
    for row in sorted(set(range(len(table))).difference(met)):
        values = [(name, table.column(name)[row]) for name in dict.fromkeys(columns)]
        facts = ", ".join(f"no {name}" if value is None else f"{name} = {value!r}" for name, value in values)
        yield (
            FAILED if row in unmet else UNKNOWN,
            f"{table.column('run')[row]} has {facts or 'no such values'}",
        )
