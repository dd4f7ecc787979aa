"""A link as JSON, and the words for files and metrics that the terminal shares with a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lineage.query.graph.joined_scripts import author_of
from lineage.query.graph.parents import Link
from lineage.query.table.display import cell
from lineage.run import Checkpoint, Run, Values
from lineage.storage.urls import is_bucket_url
from lineage.values import flatten

_LINK_KEYS = ("matched", "total", "trained", "named", "tied", "certain", "role", "by")


def link_document(link: Link) -> dict[str, Any]:
    """Returns the JSON of a link's parent."""
    parent = run_entry(link.parent, link.metrics, link.checkpoints)
    return {**parent, "child": link.child.name, **link_facts(link), "missing": link.missing}


def link_facts(link: Link) -> dict[str, Any]:
    """Returns the JSON of a link's evidence."""
    return {key: getattr(link, key) for key in _LINK_KEYS}


def run_entry(run: Run | None, metrics: Values, files: Sequence[Checkpoint]) -> dict[str, Any]:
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


def files_text(writer: Run | None, files: Sequence[Checkpoint], epoch: int | None = None) -> str:
    """Returns the files as alternatives, or which weights of the run are meant if there is no file."""
    note = " (not in the bucket)" if writer and is_bucket_url(writer.folder) else ""
    is_final = epoch is None or (writer and writer.training and writer.training.epoch == epoch)
    places = dict.fromkeys(each.url or each.path + note for each in files)
    return " or ".join(places) or ("its final weights" if is_final else f"its weights at epoch {epoch}")


def scores_text(metrics: Values, most: int = 4) -> str:
    """Returns the first few metrics with their values."""
    scores = flatten(metrics)
    texts = [
        f"{name} {cell('metrics', value)}"
        for name, value in scores.items()
        if not isinstance(value, (list, dict))
    ]
    return ", ".join(texts[:most] + ["..."] * (len(scores) > len(texts[:most])))
