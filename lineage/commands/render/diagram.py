"""A trace as a graph of files and runs, in the languages of Graphviz and Mermaid."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from lineage.commands.render.grid import shortened
from lineage.commands.render.output import inert
from lineage.commands.render.trace import command_text
from lineage.query.graph.trace import Trace
from lineage.run import Run

_WIDEST_LINE = 60


def dot_lines(trace: Trace) -> Iterator[str]:
    """Yields the trace as a Graphviz graph."""

    def quoted(lines: list[str]) -> str:
        escaped = (re.sub(r'(["\\])', r"\\\1", line).replace("&", "&amp;") for line in lines)
        return '"' + "\\n".join(escaped) + '"'

    diagram = _Diagram(trace)
    yield "digraph lineage {"
    for name, lines in diagram.nodes.values():
        yield f"  {name} [shape={'box' if name.startswith('run') else 'note'}, label={quoted(lines)}];"
    for start, end, label, certain in diagram.arrows:
        attributes = [f"label={quoted([label])}"] * bool(label) + ["style=dashed"] * (not certain)
        yield f"  {start} -> {end}{' [' + ', '.join(attributes) + ']' if attributes else ''};"
    yield "}"


def mermaid_lines(trace: Trace) -> Iterator[str]:
    """Yields the trace as a Mermaid flowchart."""

    def quoted(lines: list[str]) -> str:
        escaped = (re.sub(r"[^\w .,=/-]", lambda found: f"#{ord(found[0])};", line) for line in lines)
        return f'"{"<br>".join(escaped)}"'

    diagram = _Diagram(trace)
    yield "flowchart TD"
    for name, lines in diagram.nodes.values():
        yield f"  {name}[{quoted(lines)}]" if name.startswith("run") else f"  {name}([{quoted(lines)}])"
    for start, end, label, certain in diagram.arrows:
        yield f"  {start} {'-->' if certain else '-.->'}{f'|{quoted([label])}|' if label else ''} {end}"


class _Diagram:
    """Nodes with their names and lines of text, and arrows with a label and whether they are certain."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.nodes: dict[object, tuple[str, list[str]]] = {}
        self.arrows: dict[tuple[str, str, str, bool], None] = {}
        runs = {trace.label(run): run for run in trace.runs}
        for source in trace.sources:
            name = source.hub_name or _file_name(source.path)
            remark = "(its run is missing)" if source.missing_run else ""
            node = self._add_node((source.path, source.digest), "file", [name, remark])
            for label in source.read_by:
                self._add_edge(node, self._run_node(runs[label]))
        traced = self._add_node(trace.digest, "file", [_file_name(trace.checkpoint)])
        records = {(id(e.run), file) for e in trace.writers if e.by == "digest" for file in e.checkpoints}
        for link in (*(each for each in trace.ancestors[::-1] if each.parent), *trace.descendants):
            role = "" if link.role == "input" else link.role or "weights"
            certain = link.certain and (link.named or len(link.checkpoints) < 2)
            if link.parent is None:
                self._add_edge(traced, self._run_node(link.child), role, certain)
                continue
            if not link.checkpoints:
                self._add_edge(
                    self._run_node(link.parent), self._run_node(link.child), "final weights", certain
                )
            for file in link.checkpoints:
                key = id(link.parent), file
                node = traced if key in records else self._add_node(key, "file", [_file_name(file.path)])
                self._add_edge(self._run_node(link.parent), node)
                self._add_edge(node, self._run_node(link.child), role, certain)
        for match in trace.writers:
            certain = len(trace.writers) == 1 or match.by == "part"
            self._add_edge(self._run_node(match.run), traced, "", certain)

    def _run_node(self, run: Run) -> str:
        return self._add_node(id(run), "run", [self._trace.label(run), command_text(run)])

    def _add_node(self, key: object, kind: str, lines: list[str]) -> str:
        texts = [shortened(inert(line), _WIDEST_LINE) for line in lines if line]
        return self.nodes.setdefault(key, (f"{kind}{len(self.nodes)}", texts))[0]

    def _add_edge(self, start: str, end: str, label: str = "", certain: bool = True) -> None:
        self.arrows[start, end, inert(label), certain] = None


def _file_name(path: str) -> str:
    return os.path.basename(os.path.abspath(path)) or path
