"""A checkpoint's writer and family, as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lineage.commands.render.grid import section, tree_lines
from lineage.commands.render.output import bold
from lineage.commands.render.show import metrics_text
from lineage.commands.render.terminal import inert
from lineage.query.display import cell, local_time
from lineage.query.parents import Link
from lineage.query.trace import Match, Trace
from lineage.run import Checkpoint, Code, Run

_EVIDENCE = {
    "digest": "the same bytes",
    "weights": "other bytes, but {0.matched} of {0.total} match",
    "path": "the same path and size; the run recorded no digest",
}


def trace_lines(trace: Trace) -> Iterator[str]:
    yield f"{bold(inert(trace.checkpoint))}  {trace.digest}"
    title = "Written by" if len(trace.writers) < 2 else f"Written by any of these {len(trace.writers)}"
    yield from section(title, [[line] for match in trace.writers for line in _match(match)])
    title = "Written by none of these runs, but it shares trained tensors with"
    yield from section(title, [[line] for match in trace.relatives for line in _match(match)])
    yield from _tree("Ancestors", trace.ancestors, trace, lambda link: link.child, lambda link: link.parent)
    yield from _tree(
        "Descendants", trace.descendants, trace, lambda link: link.parent, lambda link: link.child
    )


def _match(match: Match) -> list[str]:
    return _member(match.run, match.checkpoints, _EVIDENCE[match.by].format(match))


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
        return _member(far(link), link.checkpoints, link.evidence, "" if link.certain else "possibly ")

    # Ties can lead to a run by several ways. `pop` draws its relatives only the first time.
    tree = tree_lines(roots, lines, lambda link: onward.pop(id(far(link)), []))
    return section(title, [[line] for line in tree])


def _member(run: Run | None, checkpoints: Sequence[Checkpoint], evidence: str, doubt: str = "") -> list[str]:
    files = " or ".join(each.url or each.path for each in checkpoints) or "its final weights"
    if run is None:
        return ["a checkpoint from elsewhere", f"weights  {files} ({evidence})"]
    facts = [run.status.value, local_time(run.started or run.updated), metrics_text(run.metrics)]
    sources = run.training.dataset.sources if run.training else ()
    data = [
        f"{each.url or each.path} ({cell('train_dataset_digest', each.digest) or 'no digest'})"
        for each in sources
    ]
    return [
        f"{doubt}{run.name}  ({', '.join(filter(None, facts))})",
        f"weights  {files} ({evidence})",
        *(f"data     {text}" for text in data or ["unknown"]),
        f"code     {_code(run.code or Code()) or 'unknown'}",
    ]


def _code(code: Code) -> str:
    digest = code.files.get(code.script or "")
    commit = code.commit and f"commit {code.commit[:12]}{' with changes' if code.dirty else ''}"
    script = f"{code.script} ({cell('files', digest)})" if digest else code.script
    return ", ".join(filter(None, [script, commit]))
