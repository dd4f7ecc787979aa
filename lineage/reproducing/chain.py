"""Making a file again: every run that led to it, from the sources on, in one scratch folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.query.graph.checkpoint_metrics import exported_from
from lineage.query.graph.files import NO_TRAINING, Read, unwatched_reasons, written_by
from lineage.query.graph.parents import Link
from lineage.query.graph.trace import Trace, trace_checkpoint
from lineage.reproducing.planning import InputCheck, Plan, input_fault, moves_of
from lineage.reproducing.repetition import Repetition, without_scratch
from lineage.reproducing.restoring import stored_code
from lineage.reproducing.scratch import new_scratch, remove_scratch
from lineage.reproducing.verdict import Reproduction
from lineage.run import Checkpoint, Run
from lineage.storage.mirror import mirror_of
from lineage.summary.decode import decode_run
from lineage.summary.names import is_lineage_name
from lineage.summary.reader import read_file
from lineage.values import listed


@dataclass(frozen=True)
class ChainReproduction:
    """How a second pass through the runs that led to a file compares with the first."""

    file: str
    verdict: str
    """`identical`, `diverged` or `failed`."""
    summary: str
    first_different_step: str | None = None
    """The run whose result differs. It is the last of `steps`."""
    steps: tuple[Reproduction, ...] = ()
    """In the order in which they ran, up to the first that was not identical."""
    not_run: tuple[str, ...] = ()
    inputs: tuple[InputCheck, ...] = ()
    """The sources of the chain."""
    folder: str | None = None
    """The scratch folder, if it was kept."""


@dataclass
class _Step:
    run: Run
    needed: list[Checkpoint] = field(default_factory=list)
    """Its outputs that lead to the file."""
    readers: list[Read] = field(default_factory=list)
    """Those outputs as later steps recorded them, perhaps under the name of a copy."""
    made: set[str] = field(default_factory=set)
    """Its inputs that earlier steps wrote."""


def reproduce_file(
    file: StrPath,
    base: StrPath | None = None,
    *,
    data: Mapping[str, StrPath] | None = None,
    folder: StrPath | None = None,
    checkout: StrPath | None = None,
    other_data: bool = False,
    sandbox: bool = True,
    before_running: Callable[[Sequence[Plan]], None] | None = None,
) -> ChainReproduction:
    """Executes the runs below `base` that led to a file, and returns the first whose result differs.

    Each reads what the ones before it wrote this time, so the files in between need not exist any more. The
    options are those of `reproduce_run`, and `before_running` is shown all plans at once. Raises LineageError
    if no run wrote the file, or if one of the runs cannot be repeated here.
    """
    path = os.fspath(file)
    steps = _steps_in_order(trace_checkpoint(path, base))
    stored = [(step.run, stored_code(step.run, None, checkout)[0]) for step in steps]
    scratch, moves = new_scratch([step.run for step in steps], folder), moves_of(stored, data or {})
    repetitions = [
        Repetition(run, snapshot, scratch, moves, sandbox=sandbox, made=step.made)
        for step, (run, snapshot) in zip(steps, stored)
    ]
    sources = tuple(dict.fromkeys(e for its in repetitions for e in its.plan.inputs if e.state != "made"))
    names = [step.run.name for step in steps]
    if not other_data and (fault := input_fault(sources)):
        return ChainReproduction(path, "failed", fault, not_run=tuple(names), inputs=sources)
    if before_running:
        before_running([each.plan for each in repetitions])
    results = tuple(_results(steps, repetitions, [each.path for each in sources]))
    verdict, not_run = results[-1].verdict, tuple(names[len(results) :])
    different = results[-1].run if verdict == "diverged" else None
    summary = _chain_summary(steps, results)
    result = ChainReproduction(path, verdict, summary, different, results, not_run, sources, scratch)
    if folder is None and verdict == "identical":
        remove_scratch(scratch)
        return replace(result, steps=tuple(map(without_scratch, results)), folder=None)
    return result


def _chain_summary(steps: list[_Step], results: Sequence[Reproduction]) -> str:
    last = results[-1]
    if last.verdict != "identical":
        problem = "could not be repeated" if last.verdict == "failed" else "is the first whose result differs"
        return f"step {len(results)} of {len(steps)}, {last.run}, {problem}"
    subject = f"all {len(steps)} steps" if len(steps) > 1 else "its one step"
    summary = f"{subject} gave the same result"
    if blind := [step.run.name for step in steps if unwatched_reasons(step.run)]:
        summary += f"; {listed(blind)} may have read further files, which were taken as they are now"
    return summary


def _results(steps: list[_Step], repetitions: list[Repetition], sources: list[str]) -> Iterator[Reproduction]:
    """Runs each step again and yields its result, up to the first that is not identical."""
    for number, (step, repetition) in enumerate(zip(steps, repetitions)):
        process = step.run.process
        if twin := next(
            (each for each in repetitions[:number] if process and each.first.process == process), None
        ):
            repetition.share_execution(twin)
        else:
            repetition.execute(sources)
        yield (result := repetition.result(step.needed))
        if result.verdict != "identical":
            return
        for file, output in zip(step.needed, result.outputs):
            copies = [read.path for read in step.readers if read.digest and read.digest == file.digest]
            for path in (file.path, *copies) if output.found_at else ():
                repetition.scratch.put_copy(output.found_at or "", path)


def _steps_in_order(trace: Trace) -> list[_Step]:
    """Returns the runs that led to a file, parents first. Of runs that made the same bytes, the latest."""
    if not trace.writers:
        raise LineageError(f"no recorded run wrote {trace.checkpoint}; give the folder of its runs as DIR")
    latest = max(trace.writers, key=lambda match: match.run.started or 0)
    if latest.by == "weights" and not latest.checkpoints:
        raise LineageError(
            f"{trace.checkpoint} holds weights of {latest.run.name}, but no recorded run wrote this file: "
            "give that run instead"
        )
    steps: dict[int, _Step] = {}
    seen: set[int] = set()

    def visit(run: Run) -> _Step:
        if id(run) not in seen:
            seen.add(id(run))
            step = _Step(replace(run, name=trace.label(run)))
            for link in _parent_links(run, trace):
                if link.parent and (id(link.parent) in steps or id(link.parent) not in seen):
                    parent = visit(link.parent)
                    parent.needed += [each for each in link.checkpoints if each not in parent.needed]
                    parent.readers += link.reads
                    step.made.update(read.path for read in link.reads)
            steps[id(run)] = step
        return steps[id(run)]

    for match in trace.writers if latest.by == "part" else [latest]:
        kept = [each for each in match.checkpoints if not each.rotated]
        visit(match.run).needed += kept or match.checkpoints
    return [part for step in steps.values() for part in _with_joined_scripts(step)]


def _parent_links(child: Run, trace: Trace) -> list[Link]:
    links = [link for link in trace.ancestors if link.child is child and link.parent and link.leads_on]
    links.sort(key=lambda link: (link.parent and link.parent.started) or 0)
    return list({(link.role, link.reads) if link.tied else id(link): link for link in links}.values())


def _with_joined_scripts(step: _Step) -> list[_Step]:
    """Splits off the scripts that only exported a checkpoint: each is a command, in its training's record."""
    run, scripts = step.run, []
    for name in filter(is_lineage_name, run.files[1:]):
        joined = decode_run(read_file(os.path.join(mirror_of(run.folder, deep=False).folder, name)))
        if not (script := joined.run) or script.training:
            continue
        written = {(each.path, each.digest) for each in (*written_by(script), *joined.checkpoints)}
        if needed := [each for each in step.needed if (each.path, each.digest) in written]:
            step.needed = [each for each in step.needed if each not in needed]
            read = {each.digest for each in script.inputs}
            own = [each for each in written_by(run) if each.digest in read and each.digest]
            own += [e for its in script.artifacts for e in exported_from(its, run.training or NO_TRAINING)]
            step.needed = list(dict.fromkeys([*step.needed, *(each for each in own if not each.rotated)]))
            step.readers += [Read("input", each.path, each.digest) for each in script.inputs]
            made = {each.path for each in script.inputs if each.digest in {file.digest for file in own}}
            label = f"{run.name} (export of {os.path.basename(needed[0].path)})"
            script = replace(script, name=label, folder=run.folder)
            scripts.append(_Step(script, needed, step.readers, step.made | made))
    return [step, *scripts]
