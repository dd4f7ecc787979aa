"""A trace as text and as JSON."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from lineage.commands.render.grid import section, tree_lines
from lineage.commands.render.output import bold, inert
from lineage.query.graph.files import NO_TRAINING, digests_in_memory
from lineage.query.graph.joined_scripts import author_of
from lineage.query.graph.matches import Match
from lineage.query.graph.parents import Link
from lineage.query.graph.trace import SourceFile, Trace, files_text
from lineage.query.table.display import cell, local_time, scores_text
from lineage.run import Checkpoint, Code, Dataset, Run, Values

_FILES_SHOWN = 3
_LINK_KEYS = ("matched", "total", "trained", "named", "tied", "certain", "role", "by")
_RUN_IS_MISSING = "its run is missing from this folder, or it was downloaded"


def trace_document(trace: Trace) -> dict[str, Any]:
    """Returns the JSON of `lineage trace`."""

    def match_entry(match: Match) -> dict[str, Any]:
        evidence = {key: getattr(match, key) for key in ("by", "matched", "total", "epoch")}
        return {**_run_entry(match.run, match.metrics, match.checkpoints), **evidence}

    def child_entry(link: Link) -> dict[str, Any]:
        child = _run_entry(link.child, link.child.metrics, link.checkpoints)
        return {**child, "parent": link.parent and link.parent.name, **_evidence_entry(link)}

    return {
        "checkpoint": trace.checkpoint,
        "digest": trace.digest,
        "writers": list(map(match_entry, trace.writers)),
        "relatives": list(map(match_entry, trace.relatives)),
        "ancestors": list(map(link_document, trace.ancestors)),
        "sources": trace.sources,
        "unknown": [{"run": run, "reasons": reasons} for run, reasons in trace.unknown.items()],
        "descendants": list(map(child_entry, trace.descendants)),
        "scored_by": [_run_entry(match.run, match.metrics, ()) for match in trace.scored_by],
        "packed": None if trace.packed is None else sorted(trace.packed),
    }


def link_document(link: Link) -> dict[str, Any]:
    """Returns the JSON of a link's parent."""
    parent = _run_entry(link.parent, link.metrics, link.checkpoints)
    return {**parent, "child": link.child.name, **_evidence_entry(link), "missing": link.missing}


def _evidence_entry(link: Link) -> dict[str, Any]:
    """Returns the JSON of a link's evidence."""
    return {key: getattr(link, key) for key in _LINK_KEYS}


def _run_entry(run: Run | None, metrics: Values, files: Sequence[Checkpoint]) -> dict[str, Any]:
    """Returns the keys that every run in the JSON of a trace has."""
    known = run or Run()
    author = author_of(known, files)
    return {
        "run": known.name or None,
        "id": known.id,
        "kind": run and run.kind,
        "status": known.status,
        "started": author.started or known.started,
        "metrics": metrics,
        "data": known.training.dataset.sources if known.training else (),
        "code": author.code,
        "checkpoints": [each.path for each in files],
        "urls": [each.url for each in files if each.url],
    }


def trace_lines(trace: Trace) -> Iterator[str]:
    """Yields the text of `lineage trace`."""

    def matches(found: Sequence[Match]) -> list[list[str]]:
        return [[line] for match in found for line in _match_lines(match, trace)]

    yield f"{bold(inert(trace.checkpoint))}  {trace.digest}"
    is_tie = len(trace.writers) > 1 and trace.writers[0].by != "part"
    title = f"Written by any of these {len(trace.writers)}" if is_tie else "Written by"
    yield from section(title, matches(trace.writers))
    title = "Written by none of these runs, but it shares trained tensors with"
    yield from section(title, matches(trace.relatives))
    yield from section("Scored by", [[trace.label(e.run), scores_text(e.metrics)] for e in trace.scored_by])
    yield from section("Ancestors", _link_tree_rows(trace, upwards=True))
    yield from section("Sources", [_source_file_row(each, trace) for each in trace.sources])
    title = "There may be more: the reads of these runs are not fully known"
    yield from section(title, [[run, "; ".join(reasons)] for run, reasons in trace.unknown.items()])
    yield from section("Descendants", _link_tree_rows(trace, upwards=False))


def _source_file_row(source: SourceFile, trace: Trace) -> list[str]:
    notes = [f"read by {', '.join(source.read_by)}"]
    if source.hub_name:
        notes.append(f"from the hub: {source.hub_name}{f'@{source.revision}' if source.revision else ''}")
    if source.possible_writers:
        notes.append(f"possibly written by {' or '.join(source.possible_writers)}")
    notes += [_RUN_IS_MISSING] * source.missing_run
    place = (source.url or source.path) + _not_in_pack_note([source.digest], trace)
    return [place, cell("files", source.digest) or "no digest", "; ".join(notes)]


def _not_in_pack_note(digests: Sequence[str | None], trace: Trace) -> str:
    """Returns a remark for files that the unpacked pack names but does not hold, or else nothing."""
    is_left_out = trace.packed is not None and digests and trace.packed.isdisjoint(digests)
    return " (only referred to)" if is_left_out else ""


def _match_lines(match: Match, trace: Trace) -> list[str]:
    """Describes a run that wrote the traced file or trained its weights, with the evidence."""
    files = _first_files_text(match.run, match.checkpoints) if match.by == "part" else None
    text = f"{files or files_text(match.run, match.checkpoints, match.epoch)} ({match.evidence})"
    is_artifact = {each.path for each in match.run.artifacts} & {each.path for each in match.checkpoints}
    author, kind = author_of(match.run, match.checkpoints), "artifact" if is_artifact else "weights"
    return _run_lines(match.run, author, trace.label(match.run), match.metrics, kind, text)


def _first_files_text(writer: Run | None, files: Sequence[Checkpoint]) -> str:
    more = len(files) - _FILES_SHOWN
    shown = ", ".join(files_text(writer, [each]) for each in files[:_FILES_SHOWN])
    return f"{shown} and {more} more" if more > 0 else shown


def _link_tree_rows(trace: Trace, *, upwards: bool) -> list[list[str]]:
    """Draws the traced file's ancestors, or else its descendants, as a tree."""
    onward: dict[int, list[Link]] = {}
    for link in trace.ancestors if upwards else trace.descendants:
        onward.setdefault(id(link.child if upwards else link.parent), []).append(link)
    starts = [id(match.run) for match in trace.writers] or [id(None)]
    roots = [link for start in starts for link in onward.pop(start, ())]

    def lines(link: Link) -> list[str]:
        files = (_first_files_text if link.role else files_text)(link.parent, link.checkpoints)
        files += f"{_not_in_pack_note([each.digest for each in link.checkpoints], trace)} ({link.evidence})"
        if (run := link.parent if upwards else link.child) is None:
            origin = f"a checkpoint from elsewhere: {_RUN_IS_MISSING}"
            name = origin if link.missing else f"{link.checkpoints[0].hub_name}, from the hub"
            return [name, f"weights  {files}"]
        name = trace.label(run) if link.certain else f"possibly {trace.label(run)}"
        if upwards:
            author = author_of(run, link.checkpoints)
            return _run_lines(run, author, name, link.metrics, "wrote" if link.role else "weights", files)
        return _run_lines(run, run, name, run.metrics, "input" if link.role else "weights", files)

    # Several ways can lead to one run. `pop` draws its relatives only the first time.
    tree = tree_lines(roots, lines, lambda link: onward.pop(id(link.parent if upwards else link.child), []))
    return [[line] for line in tree]


def _run_lines(run: Run, author: Run, name: str, metrics: Values, kind: str, files: str) -> list[str]:
    """Describes one run. `author` is the run itself, or the script that joined it and wrote the files."""
    facts = [run.status.value, local_time(author.started or author.updated), scores_text(metrics)]
    data = data_texts((run.training or NO_TRAINING).dataset)
    lines = [f"{name}  ({', '.join(filter(None, facts))})", f"{kind:8} {files}"]
    lines += [f"command  {text}" for text in [command_text(author)] if text]
    lines += [f"data     {text}" for text in data or ["unknown"] * (not run.is_step and run.unseen is None)]
    lines += [f"trained  {command_text(run)}"] * bool(author is not run and run.code)
    code = code_text(author.code)
    return [*lines, f"code     {code or 'unknown'}"] if code or not run.is_step else lines


def command_text(run: Run) -> str:
    """Returns the run's command with its arguments, and of the program only its name."""
    program, *arguments = (run.code and run.code.command) or [""]
    return shlex.join([os.path.basename(program), *arguments]) if program else ""


def data_texts(dataset: Dataset) -> list[str]:
    """Names each source of a dataset, with its digest."""
    files = [
        f"{each.url or each.path} ({cell('files', each.digest) or 'no digest'})" for each in dataset.sources
    ]
    return files + [f"in memory ({digest})" for digest in digests_in_memory(dataset)]


def code_text(code: Code | None) -> str:
    """Names the script with its digest, and the commit."""
    code = code or Code()
    digest = code.files.get(code.script or "")
    commit = code.commit and f"commit {code.commit[:12]}{' with changes' if code.dirty else ''}"
    script = f"{code.script} ({cell('files', digest)})" if digest else code.script
    return ", ".join(filter(None, [script, commit]))
