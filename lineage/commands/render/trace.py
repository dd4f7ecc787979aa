"""A file's writer and its family, as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lineage.commands.render.grid import section, tree_lines
from lineage.commands.render.output import bold
from lineage.commands.render.terminal import inert
from lineage.query.graph.link_keys import digests_in_memory
from lineage.query.graph.parents import Link
from lineage.query.graph.trace import Match, Trace
from lineage.query.graph.trace_views import files_text, label, match_evidence, scores_text
from lineage.query.table.display import cell, local_time
from lineage.run import Code, Dataset, Run, Training, Values


def trace_lines(trace: Trace) -> Iterator[str]:
    def matches(found: Sequence[Match]) -> list[list[str]]:
        return [[line] for match in found for line in _match(match, trace)]

    yield f"{bold(inert(trace.checkpoint))}  {trace.digest}"
    title = "Written by" if len(trace.writers) < 2 else f"Written by any of these {len(trace.writers)}"
    yield from section(title, matches(trace.writers))
    yield from section(
        "Written by none of these runs, but it shares trained tensors with", matches(trace.relatives)
    )
    yield from section(
        "Scored by", [[label(each.run, trace), scores_text(each.metrics)] for each in trace.scored_by]
    )
    yield from _tree("Ancestors", trace.ancestors, trace, lambda link: link.child, lambda link: link.parent)
    yield from _tree(
        "Descendants", trace.descendants, trace, lambda link: link.parent, lambda link: link.child
    )


def _match(match: Match, trace: Trace) -> list[str]:
    files = f"{files_text(match.run, match.checkpoints, match.epoch)} ({match_evidence(match)})"
    is_artifact = {each.path for each in match.run.artifacts} & {each.path for each in match.checkpoints}
    return _member(
        match.run, label(match.run, trace), match.metrics, "artifact" if is_artifact else "weights", files
    )


def _tree(
    title: str,
    links: Sequence[Link],
    trace: Trace,
    near: Callable[[Link], Run | None],
    far: Callable[[Link], Run | None],
) -> Iterator[str]:
    onward: dict[int, list[Link]] = {}
    for link in links:
        onward.setdefault(id(near(link)), []).append(link)
    starts = [id(match.run) for match in trace.writers] or [id(None)]
    roots = [link for start in starts for link in onward.pop(start, ())]

    def lines(link: Link) -> list[str]:
        run, files = far(link), f"{files_text(link.parent, link.checkpoints)} ({link.evidence})"
        if run is None:
            return ["a checkpoint from elsewhere", f"weights  {files}"]
        name = label(run, trace) if link.certain else f"possibly {label(run, trace)}"
        metrics = link.metrics if run is link.parent else run.metrics
        return _member(run, name, metrics, "input" if link.role else "weights", files)

    # Ties can lead to a run by several ways. `pop` draws its relatives only the first time.
    tree = tree_lines(roots, lines, lambda link: onward.pop(id(far(link)), []))
    return section(title, [[line] for line in tree])


def _member(run: Run, name: str, metrics: Values, kind: str, files: str) -> list[str]:
    facts = [run.status.value, local_time(run.started or run.updated), scores_text(metrics)]
    return [
        f"{name}  ({', '.join(filter(None, facts))})",
        f"{kind:8} {files}",
        *(f"data     {text}" for text in data_texts((run.training or Training()).dataset) or ["unknown"]),
        f"code     {code_text(run.code) or 'unknown'}",
    ]


def data_texts(dataset: Dataset) -> list[str]:
    files = [
        f"{each.url or each.path} ({cell('files', each.digest) or 'no digest'})" for each in dataset.sources
    ]
    return files + [f"in memory ({digest})" for digest in digests_in_memory(dataset)]


def code_text(code: Code | None) -> str:
    code = code or Code()
    digest = code.files.get(code.script or "")
    commit = code.commit and f"commit {code.commit[:12]}{' with changes' if code.dirty else ''}"
    script = f"{code.script} ({cell('files', digest)})" if digest else code.script
    return ", ".join(filter(None, [script, commit]))
