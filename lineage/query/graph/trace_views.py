"""A trace as JSON and as a notebook's table, and the words that the terminal shares with that table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lineage.notebook import table_html
from lineage.query.graph.parents import Link
from lineage.query.table.display import cell
from lineage.run import Checkpoint, Run, Values
from lineage.storage.urls import is_bucket_url
from lineage.values import flatten

if TYPE_CHECKING:
    from lineage.query.graph.trace import Match, Trace

_EVIDENCE = {
    "digest": "the same bytes",
    "weights": "other bytes, but {0.matched} of {0.total} match",
    "path": "the same path and size; the run recorded no digest",
}


def trace_document(trace: Trace) -> dict[str, Any]:
    return {
        "checkpoint": trace.checkpoint,
        "digest": trace.digest,
        "writers": list(map(_match, trace.writers)),
        "relatives": list(map(_match, trace.relatives)),
        "ancestors": [link_document(link) for link in trace.ancestors],
        "descendants": [
            _link(link, link.child, link.child.metrics, parent=link.parent and link.parent.name)
            for link in trace.descendants
        ],
        "scored_by": [_member(match.run, match.metrics, ()) for match in trace.scored_by],
    }


def link_document(link: Link) -> dict[str, Any]:
    """About the parent."""
    return _link(link, link.parent, link.metrics, child=link.child.name)


def _match(match: Match) -> dict[str, Any]:
    evidence = {key: getattr(match, key) for key in ("by", "matched", "total", "epoch")}
    return {**_member(match.run, match.metrics, match.checkpoints), **evidence}


def _link(link: Link, member: Run | None, metrics: Values, **other_end: object) -> dict[str, Any]:
    keys = ("matched", "total", "trained", "named", "tied", "certain", "role")
    return {
        **_member(member, metrics, link.checkpoints),
        **other_end,
        **{key: getattr(link, key) for key in keys},
    }


def _member(run: Run | None, metrics: Values, files: Sequence[Checkpoint]) -> dict[str, Any]:
    run = run or Run()
    return {
        "run": run.name or None,
        "id": run.id,
        "status": run.status,
        "started": run.started,
        "metrics": metrics,
        "data": run.training.dataset.sources if run.training else (),
        "code": run.code,
        "checkpoints": [each.path for each in files],
        "urls": [each.url for each in files if each.url],
    }


def trace_html(trace: Trace) -> str:
    def match_row(relation: str, match: Match) -> list[str]:
        files = files_text(match.run, match.checkpoints, match.epoch)
        return [relation, label(match.run, trace), scores_text(match.metrics), files, match_evidence(match)]

    def link_row(relation: str, link: Link, run: Run | None, metrics: Values) -> list[str]:
        name = label(run, trace) if run else "a file from elsewhere"
        files = files_text(link.parent, link.checkpoints)
        return [
            relation if link.certain else f"possibly {relation}",
            name,
            scores_text(metrics),
            files,
            link.evidence,
        ]

    rows = [
        *(
            link_row(f"parent of {each.child.name}", each, each.parent, each.metrics)
            for each in trace.ancestors[::-1]
        ),
        *(match_row("wrote it", each) for each in trace.writers),
        *(match_row("trained part of it", each) for each in trace.relatives),
        *(
            ["scored it", label(each.run, trace), scores_text(each.metrics), "", ""]
            for each in trace.scored_by
        ),
        *(
            link_row(
                f"child of {each.parent.name if each.parent else 'it'}", each, each.child, each.child.metrics
            )
            for each in trace.descendants
        ),
    ]
    caption = trace.checkpoint if trace.writers else f"No recorded run wrote {trace.checkpoint}"
    return table_html(["", "run", "scores", "file", "evidence"], rows, caption)


def label(run: Run, trace: Trace) -> str:
    """As a RUN on the command line."""
    return f"{run.name}@{run.id}" if run.id and (run.name, run.id) in trace.earlier else run.name


def match_evidence(match: Match) -> str:
    return _EVIDENCE[match.by].format(match)


def files_text(writer: Run | None, files: Sequence[Checkpoint], epoch: int | None = None) -> str:
    note = " (not in the bucket)" if writer and is_bucket_url(writer.folder) else ""
    is_final = epoch is None or (writer and writer.training and writer.training.epoch == epoch)
    places = dict.fromkeys(each.url or each.path + note for each in files)
    return " or ".join(places) or ("its final weights" if is_final else f"its weights at epoch {epoch}")


def scores_text(metrics: Values, most: int = 4) -> str:
    scores = flatten(metrics)
    texts = [
        f"{name} {cell('metrics', value)}"
        for name, value in scores.items()
        if not isinstance(value, (list, dict))
    ]
    return ", ".join(texts[:most] + ["..."] * (len(scores) > len(texts[:most])))
