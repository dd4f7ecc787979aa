"""A model card: Markdown, with the front matter that model hubs read. It states only what was recorded."""

from __future__ import annotations

import logging
import math
import os
import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.exporting.contents import datasets_in
from lineage.exporting.markdown import code_block, markdown, table, yaml_lines
from lineage.exporting.publishing import LEFT_OUT, Publisher
from lineage.provenance.snapshot import Snapshot, read_snapshot
from lineage.provenance.snapshot.redacting import secrets_of_files
from lineage.query.graph.candidates import family_of
from lineage.query.graph.checkpoint_metrics import checkpoint_path
from lineage.query.graph.files import input_files
from lineage.query.graph.parents import Link
from lineage.query.table.display import moment
from lineage.query.table.rows import row_of
from lineage.query.table.scanning import load_run
from lineage.redaction import is_credential_file
from lineage.run import Artifact, Code, Dataset, Evaluation, Run, Training

_logger = logging.getLogger("lineage")
_MAX_FILES = 20
_ENDINGS = {
    "completed": "",
    "unknown": "",
    "stopped": "The {} was stopped early, on request.",
    "running": "The {} had not ended when this card was written.",
    "silent": "The {} has no recorded end.",
}


class _Metric(NamedTuple):
    name: str
    value: Any
    evaluation: Evaluation
    checkpoint: str | None


def model_card(run: Run | StrPath, *, base: StrPath | None = None, include: Collection[str] = ()) -> str:
    """Return the model card of a run, or of a RUN as `load_run` takes it, as Markdown.

    Of the user's values and the command it states only numbers, booleans and known choices, and those that
    `include` names. The names of the others are logged as a warning. Ancestors are looked for below `base`,
    by default among the runs beside it.

    Raises `LineageError` if the run cannot be read, or has no value of a name in `include`.
    """
    run = run if isinstance(run, Run) else load_run(run)
    family, own = family_of(run, None if base is None else os.fspath(base))
    card = _Card(run, family.ancestors(own), include)
    sections = {
        "Metrics": card.metrics(),
        "Data": card.data(),
        "Hyperparameters": table(("Hyperparameter", "Value"), card.public.params(run).items()),
        "Ancestry": card.ancestry(),
        "Files": card.files(),
        "Code": card.code(),
        "How to reproduce": card.reproduction(),
    }
    lines = ["---", *yaml_lines(card.front_matter()), "---", ""]
    lines += [f"# {markdown(card.name)}", "", card.summary()]
    for title, body in sections.items():
        lines += ["", f"## {title}", "", *body] if body else []
    card.public.finish()
    return "\n".join([*lines, ""])


class _Card:
    def __init__(self, run: Run, links: Sequence[Link], include: Collection[str]) -> None:
        self._snapshot = _snapshot_or_warn(run)
        secrets = secrets_of_files(self._snapshot.files if self._snapshot else ())
        self._run, self._links, self._row = run, links, row_of(run)
        self._training, self._code = run.training or Training(), run.code or Code()
        self.public = Publisher([run, *(link.parent for link in links if link.parent)], include, secrets)
        self.name = self._public_run_name(run)
        self._metrics = [
            _Metric(name, value, evaluation, checkpoint_path(evaluation, run))
            for name, value in self.public.metrics(run).items()
            for evaluation in [run.evaluation_of(name) or Evaluation()]
        ]

    def _public_run_name(self, run: Run) -> str:
        """Return its folder's name, with the `@ID` that tells it from the folder's other trainings."""
        place = run.folder if "://" in run.folder else os.path.abspath(run.folder or run.name)
        _, at, key = run.name.rpartition("@")
        is_keyed = at and not place.rstrip("/").endswith(at + key) and re.fullmatch(r"#?\w+", key)
        return self.public.file_name(place) + (f"@{run.id or key}" if is_keyed else "")

    def _public_table(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
        """Return a Markdown table, with secrets, hosts and folders hidden in its first column."""
        return table(header, [[self.public.text(first), *others] for first, *others in rows])

    def _data_name(self, dataset: Dataset) -> str | None:
        return ", ".join(self.public.file_name(each.url or each.path) for each in dataset.sources) or None

    def front_matter(self) -> dict[str, Any]:
        """Hubs require each result's task and type of dataset. Neither is recorded, so both are `other`."""
        results: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, value, evaluation, _ in self._metrics:
            if type(value) in (int, float) and math.isfinite(value):
                names = _dataset_classes(evaluation.dataset), self._data_name(evaluation.dataset)
                data = {"type": "other", "name": ": ".join(filter(None, names)) or "unknown"}
                if evaluation.name:
                    name, data["split"] = name[len(evaluation.name) + 1 :], self.public.text(evaluation.name)
                result = {"task": {"type": "other"}, "dataset": data, "metrics": []}
                name = self.public.text(name)
                metric = {"type": name.lower(), "name": name, "value": value}
                results.setdefault(tuple(data.values()), result)["metrics"].append(metric)
        metrics = [each["type"] for result in results.values() for each in result["metrics"]]
        matter = {
            "library_name": "mindspore",
            "tags": ["mindspore", *(["synthetic"] if self._run.synthetic else [])],
            "base_model": self._training.parent and self._training.parent.hub_name,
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
        network = self.public.text(training.network) if training.network else "model"
        subject = "A step that trained no model" if run.is_step else f"A MindSpore {network}"
        cause = f" ({run.failures[0].type})" if run.failures else ""
        ending = _ENDINGS.get(run.status.value, f"The {{}} did not finish: its status is {run.status}")
        sentences = [
            "This run is synthetic: its values were generated, and no model was trained." * run.synthetic,
            ", ".join(filter(None, [subject, *facts])) + ".",
            ending.format(run.kind) + f"{cause}." * (run.status.value not in _ENDINGS),
            "Its record is damaged, so facts may be missing." * bool(run.warnings),
        ]
        return markdown(" ".join(filter(None, sentences)))

    def metrics(self) -> list[str]:
        rows: list[Sequence[Any]] = []
        for name, value, each, path in self._metrics:
            data, checkpoint = self._data_name(each.dataset), self._file(path)
            rows.append((name, value, data, each.dataset.size, each.epoch, checkpoint))
        losses = {"": self._training.loss}
        losses |= {f" ({name})": each for name, each in self._training.losses.items()}
        rows += [
            (f"training loss{name}", loss, None, None, self._training.epoch, None)
            for name, loss in losses.items()
            if loss is not None
        ]
        return self._public_table(("Metric", "Value", "Data", "Rows", "Epoch", "Checkpoint"), rows)

    def _file(self, path: str | None) -> str | None:
        """Return a file's last name, as it may be published."""
        return self.public.file_name(path) if path else None

    def data(self) -> list[str]:
        run = self._run
        rows: list[Sequence[Any]] = [
            (use, self._data_name(data), _dataset_classes(data), data.size, digest, None)
            for use, data, digest in datasets_in(run, self._row)
        ]
        inputs = [each for each in input_files(run) if not is_credential_file(each.path)]
        rows += [
            (each.role or "input", self._file(each.path), None, None, each.digest, each.files)
            for each in inputs[:_MAX_FILES]
        ]
        lines = self._public_table(
            ("Use", "Name", "Read by", "Rows", "Digest", "Files"), [row for row in rows if any(row[1:])]
        )
        unseen = ["", "It may have read files that were not seen."] if run.unseen else []
        return [*lines, *_unlisted_files_lines(inputs, "read"), *unseen][0 if lines else 1 :]

    def ancestry(self) -> list[str]:
        rows = [
            (
                self._public_run_name(link.child),
                link.role or "starting weights",
                self._public_run_name(link.parent) if link.parent else None,
                self._file(link.checkpoints[-1].path) if link.checkpoints else None,
                self.public.text(link.evidence if link.certain else f"uncertain: {link.evidence}"),
            )
            for link in self._links
        ]
        lines = self._public_table(("Run", "Took", "From run", "File", "Evidence"), rows)
        if (parent := self._training.parent) and parent.hub_name:
            revision = f", at revision {parent.revision}" if parent.revision else ""
            return [markdown(f"The base model is {parent.hub_name}{revision}."), *[""] * bool(lines), *lines]
        return lines

    def files(self) -> list[str]:
        """List the last checkpoint, those that a metric is of, and the other outputs, models first."""
        training = self._training
        wanted = {training.model_path, *(each.checkpoint for each in self._metrics)}
        latest = {each.path: each for each in training.checkpoints if each.path in wanted}
        rows: list[Sequence[Any]] = [
            (self._file(each.path), each.epoch, each.size, each.digest, len(each.members) or None)
            for each in latest.values()
        ]
        if training.model_path and not latest:
            rows.append((self._file(training.model_path), None, training.model_size, None, None))
        outputs = sorted(self._run.artifacts, key=lambda each: not each.weights)
        rows += [
            (self._file(each.path), None, each.size, each.digest, each.files) for each in outputs[:_MAX_FILES]
        ]
        lines = self._public_table(("File", "Epoch", "Bytes", "Digest", "Files"), rows)
        return [*lines, *_unlisted_files_lines(outputs, "wrote")]

    def code(self) -> list[str]:
        code, row = self._code, self._row
        facts = {
            "Script": code.script and self.public.text(code.script),
            "Commit": code.commit,
            "Uncommitted changes": {None: None, True: "yes", False: "no"}[code.dirty],
            # Versions may look like addresses, and hold nothing private.
            "MindSpore": row.get("mindspore"),
            "Python": row.get("python"),
            "Device": row.get("device"),
            "CANN": row.get("cann"),
        }
        return table(("Part", "Recorded"), [each for each in facts.items() if each[1] is not None])

    def reproduction(self) -> list[str]:
        code, seeds, snapshot = self._code, self._training.seeds, self._snapshot
        lines = []
        if command := _command(code, snapshot):
            shown = self.public.command(self._run, command)
            remark = f" `{LEFT_OUT}` stands for a value that is left out." * (LEFT_OUT in "".join(shown))
            lines += ["", f"The {self._run.kind} was started with this command.{remark}", ""]
            lines += code_block(shlex.join(shown))
        if seeds is not None and not seeds:
            lines += ["", "No seed was set, so another training may end with other weights."]
        if code.dirty:
            lines += ["", "The code had uncommitted changes, so the commit alone does not restore it."]
        if snapshot or (command and code.commit and code.dirty is False and not self._run.synthetic):
            needed = "the run's folder" if snapshot else "the run's folder and that commit"
            lines += ["", f"With {needed} at hand, mindlineage runs it again and compares the result:", ""]
            lines += code_block(shlex.join(["lineage", "reproduce", self.name]))
        return lines[1:]


def _unlisted_files_lines(files: Sequence[Artifact], verb: str) -> list[str]:
    count = sum(each.files or 1 for each in files[_MAX_FILES:])
    return ["", f"It {verb} {count:,} more file{'s' * (count != 1)}."] if count else []


def _snapshot_or_warn(run: Run) -> Snapshot | None:
    try:
        return read_snapshot(run)
    except LineageError as error:
        _logger.warning("%s", error)
        return None


def _command(code: Code, snapshot: Snapshot | None) -> tuple[str, ...]:
    """Return the command as one would type it. A notebook has none: its process was started by Jupyter."""
    if code.launcher:
        return code.launcher
    if snapshot:
        is_notebook = any(file.kind == "cells" for file in snapshot.files)
        return () if is_notebook else ("python", *snapshot.command[1:])
    if code.command and code.command[0].endswith(".py"):
        return ("python", *code.command) if code.script else ()
    return code.command


def _dataset_classes(dataset: Dataset) -> str | None:
    stages = dataset.pipeline.walk() if dataset.pipeline else ()
    return ", ".join(dict.fromkeys(each.name for each in stages if not each.children)) or None
