"""A model card: Markdown, with the front matter that model hubs read. It states only what was recorded."""

from __future__ import annotations

import logging
import math
import os
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.exporting.contents import settings_in
from lineage.exporting.publishing import Publisher, code_block, markdown, table, yaml_lines
from lineage.provenance.snapshot import Snapshot, read_snapshot
from lineage.query.graph.candidates import parents_of
from lineage.query.graph.parents import Link
from lineage.query.table.display import moment
from lineage.query.table.fields import Group, field_of, in_field_order, only_repeats
from lineage.query.table.rows import row_of
from lineage.query.table.scanning import load_run
from lineage.run import Code, Dataset, Evaluation, Run, Training
from lineage.summary.annotations import key_of
from lineage.values import flatten

_logger = logging.getLogger("lineage")
_ENDINGS = {
    "completed": "",
    "unknown": "",
    "stopped": "The training was stopped early, on request.",
    "running": "The training had not ended when this card was written.",
    "silent": "The training has no recorded end.",
}


class _Score(NamedTuple):
    name: str
    value: Any
    evaluation: Evaluation


def model_card(run: Run | StrPath, *, base: StrPath | None = None) -> str:
    """The card of a run, or of a RUN as `load_run` takes it. Hosts and private paths are left out.

    Its ancestors are looked for below `base`, by default among the runs beside it.
    """
    run = run if isinstance(run, Run) else load_run(run)
    card = _Card(run, _ancestors(run, base))
    sections = {
        "Scores": card.scores(),
        "Data": card.data(),
        "Settings": card.settings(),
        "Ancestry": card.ancestry(),
        "Files": card.files(),
        "Code": card.code(),
        "How to reproduce": card.reproduction(),
    }
    lines = [
        "---",
        *yaml_lines(card.front_matter()),
        "---",
        "",
        f"# {markdown(card.name)}",
        "",
        card.summary(),
    ]
    for title, body in sections.items():
        lines += ["", f"## {title}", "", *body] if body else []
    return "\n".join([*lines, ""])


def _ancestors(run: Run, base: StrPath | None) -> list[Link]:
    """Nearest first. The search goes on only from a parent that is certain."""
    links, queue, seen = [], [run], {key_of(run)}
    for child in queue:
        for link in parents_of(child, None if base is None else os.fspath(base)):
            links.append(link)
            if link.parent and link.certain and key_of(link.parent) not in seen:
                seen.add(key_of(link.parent))
                queue.append(link.parent)
    return links


class _Card:
    def __init__(self, run: Run, links: Sequence[Link]) -> None:
        self._run, self._links, self._row = run, links, row_of(run)
        self._training, self._code = run.training or Training(), run.code or Code()
        runs = [run, *(link.parent for link in links if link.parent)]
        hosts = [one.host for one in runs] + [each.host for one in runs for each in one.attempts]
        self._public = Publisher(hosts)
        self.name = self._name_of(run)
        self._scores = [
            _Score(name, value, run.evaluation_of(name) or Evaluation())
            for name, value in flatten(run.metrics).items()
        ]

    def _name_of(self, run: Run) -> str:
        """Its folder's name, with the `@ID` that tells it from the folder's other trainings if it has one."""
        place = run.folder if "://" in run.folder else os.path.abspath(run.folder or run.name)
        _, at, key = run.name.rpartition("@")
        is_keyed = at and not place.rstrip("/").endswith(at + key) and re.fullmatch(r"#?\w+", key)
        return self._public.file_name(place) + (f"@{run.id or key}" if is_keyed else "")

    def _table(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
        return table(header, [[self._public.value(cell) for cell in row] for row in rows])

    def _data_name(self, dataset: Dataset) -> str | None:
        return ", ".join(self._public.file_name(each.url or each.path) for each in dataset.sources) or None

    def front_matter(self) -> dict[str, Any]:
        """Hubs require each result's task and type of dataset. Neither is recorded, so both are `other`."""
        results: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, value, evaluation in self._scores:
            if type(value) in (int, float) and math.isfinite(value):
                names = _readers(evaluation.dataset), self._data_name(evaluation.dataset)
                data = {"type": "other", "name": ": ".join(filter(None, names)) or "unknown"}
                if evaluation.name:
                    name, data["split"] = name[len(evaluation.name) + 1 :], self._public.text(evaluation.name)
                result = {"task": {"type": "other"}, "dataset": data, "metrics": []}
                metric = {
                    "type": self._public.text(name).lower(),
                    "name": self._public.text(name),
                    "value": value,
                }
                results.setdefault(tuple(data.values()), result)["metrics"].append(metric)
        metrics = [each["type"] for result in results.values() for each in result["metrics"]]
        matter = {
            "library_name": "mindspore",
            "tags": ["mindspore", *(["synthetic"] if self._run.synthetic else [])],
            "metrics": list(dict.fromkeys(metrics)),
            "model-index": [{"name": self.name, "results": list(results.values())}] if results else None,
        }
        return {key: value for key, value in matter.items() if value}

    def summary(self) -> str:
        run, training, started = self._run, self._training, moment(self._run.started)
        facts = [
            f"with {training.parameters:,} parameters" if training.parameters else None,
            f"trained for {training.epoch} epoch{'s' * (training.epoch != 1)}" if training.epoch else None,
            f"in {len(run.attempts)} attempts" if run.attempts else None,
            f"begun on {started:%Y-%m-%d}" if started else None,
        ]
        network = self._public.text(training.network) if training.network else "model"
        cause = f" ({run.failures[0].type})" if run.failures else ""
        sentences = [
            "This run is synthetic: its values were generated, and no model was trained." * run.synthetic,
            ", ".join(filter(None, [f"A MindSpore {network}", *facts])) + ".",
            _ENDINGS.get(
                run.status.value, f"The training did not finish: its status is {run.status}{cause}."
            ),
            "Its record is damaged, so facts may be missing." * bool(run.warnings),
        ]
        return markdown(" ".join(filter(None, sentences)))

    def scores(self) -> list[str]:
        rows: list[Sequence[Any]] = [
            (
                name,
                value,
                self._data_name(each.dataset),
                each.dataset.size,
                each.epoch,
                self._file(each.checkpoint),
            )
            for name, value, each in self._scores
        ]
        losses = {
            "": self._training.loss,
            **{f" ({name})": each for name, each in self._training.losses.items()},
        }
        rows += [
            (f"training loss{name}", loss, None, None, self._training.epoch, None)
            for name, loss in losses.items()
            if loss is not None
        ]
        return self._table(("Score", "Value", "Data", "Rows", "Epoch", "Checkpoint"), rows)

    def _file(self, path: str | None) -> str | None:
        return self._public.file_name(path) if path else None

    def data(self) -> list[str]:
        run = self._run
        uses = [("training", self._training.dataset, "train_")]
        uses += [("evaluation", run.evaluation.dataset, "valid_")] if run.evaluation else []
        uses += [(name, each.dataset, f"evaluations.{name}.") for name, each in run.named_evaluations.items()]
        rows: list[Sequence[Any]] = [
            (use, self._data_name(data), _readers(data), data.size, self._row.get(f"{prefix}dataset_digest"))
            for use, data, prefix in uses
        ]
        rows += [
            (each.role or "input", self._file(each.path), None, None, each.digest) for each in run.inputs
        ]
        return self._table(
            ("Use", "Name", "Read by", "Rows", "Digest"), [row for row in rows if any(row[1:])]
        )

    def settings(self) -> list[str]:
        row = self._row
        shown = [
            (name, self._public.value(row[name], name))
            for name in in_field_order(settings_in(row))
            if field_of(name).group in (Group.HYPERPARAMETERS, Group.USER, Group.PIPELINE)
            and not field_of(name).minor
            and not only_repeats(name, lambda column: [row.get(column)])
        ]
        return table(("Setting", "Value"), [(self._public.text(name), value) for name, value in shown])

    def ancestry(self) -> list[str]:
        rows = [
            (
                self._name_of(link.child),
                link.role or "starting weights",
                self._name_of(link.parent) if link.parent else None,
                self._file(link.checkpoints[-1].path) if link.checkpoints else None,
                link.evidence if link.certain else f"uncertain: {link.evidence}",
            )
            for link in self._links
        ]
        return self._table(("Run", "Took", "From run", "File", "Evidence"), rows)

    def files(self) -> list[str]:
        """The last checkpoint, those that a score is of, and what was shipped."""
        training = self._training
        wanted = {training.model_path, *(score.evaluation.checkpoint for score in self._scores)}
        latest = {each.path: each for each in training.checkpoints if each.path in wanted}
        rows: list[Sequence[Any]] = [
            (self._file(each.path), each.epoch, each.size, each.digest) for each in latest.values()
        ]
        if training.model_path and not latest:
            rows.append((self._file(training.model_path), None, training.model_size, None))
        rows += [(self._file(each.path), None, each.size, each.digest) for each in self._run.artifacts]
        return self._table(("File", "Epoch", "Bytes", "Digest"), rows)

    def code(self) -> list[str]:
        code, row = self._code, self._row
        changes = {None: None, True: "yes", False: "no"}[code.dirty]
        facts = {"Script": code.script, "Commit": code.commit, "Uncommitted changes": changes}
        labels = {"mindspore": "MindSpore", "python": "Python", "device": "Device", "cann": "CANN"}
        # Versions may look like addresses, and hold nothing private.
        rows = [
            *self._public.value(facts).items(),
            *((label, row.get(name)) for name, label in labels.items()),
        ]
        return table(("Part", "Recorded"), [each for each in rows if each[1] is not None])

    def reproduction(self) -> list[str]:
        code, seeds, snapshot = self._code, self._training.seeds, _snapshot_of(self._run)
        lines = []
        if command := _command(code, snapshot):
            shown = self._public.value(list(command))
            remark = " A shortened path begins with `…`." * any("…" in word for word in shown)
            lines += ["", f"The training was started with this command.{remark}", ""]
            lines += code_block(shlex.join(shown))
        if seeds is not None and not seeds:
            lines += ["", "No seed was set, so another training may end with other weights."]
        if code.dirty:
            lines += ["", "The code had uncommitted changes, so the commit alone does not restore it."]
        if snapshot or (command and code.commit and code.dirty is False and not self._run.synthetic):
            needed = "the run's folder" if snapshot else "the run's folder and that commit"
            lines += ["", f"With {needed} at hand, mindlineage runs it again and compares the weights:", ""]
            lines += code_block(shlex.join(["lineage", "reproduce", self.name]))
        return lines[1:]


def _snapshot_of(run: Run) -> Snapshot | None:
    try:
        return read_snapshot(run)
    except LineageError as error:
        _logger.warning("%s", error)
        return None


def _command(code: Code, snapshot: Snapshot | None) -> tuple[str, ...]:
    """As one would type it. A notebook has none: its process was started by Jupyter."""
    if code.launcher:
        return code.launcher
    if snapshot:
        is_notebook = any(file.kind == "cells" for file in snapshot.files)
        return () if is_notebook else ("python", *snapshot.command[1:])
    if code.command and code.command[0].endswith(".py"):
        return ("python", *code.command) if code.script else ()
    return code.command


def _readers(dataset: Dataset) -> str | None:
    stages = dataset.pipeline.walk() if dataset.pipeline else ()
    return ", ".join(dict.fromkeys(each.name for each in stages if not each.children)) or None
