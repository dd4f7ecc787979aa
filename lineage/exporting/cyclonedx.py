"""A file's chain as a CycloneDX ML-BOM: the model, what it was made from, and the packages that made it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.exporting.files import Input, PublicFile, inputs_of, public_file
from lineage.exporting.publishing import Publisher
from lineage.query.graph.files import EVALUATION, MODEL_SUFFIXES, PART
from lineage.query.graph.trace import Trace, trace_checkpoint
from lineage.run import Checkpoint, Run, Values
from lineage.values import as_text, flatten

_MODEL = "machine-learning-model"


def cyclonedx_bom(
    file: StrPath, base: StrPath | None = None, *, include: Collection[str] = ()
) -> dict[str, Any]:
    """Return the CycloneDX 1.6 ML-BOM of a file or folder, as a dict for `json.dump`.

    `file` and `base` are as in `trace_checkpoint`, and `include` is as in `model_card`.
    Raises `LineageError` if no run below `base` wrote the file.
    """
    trace = trace_to_writers(file, base)
    bom = _Bom(trace, Publisher(trace.runs, include))
    top = public_file(Checkpoint(os.path.abspath(trace.checkpoint), digest=trace.digest), bom.public)
    is_tie = len(trace.writers) > 1 and any(each.by != PART for each in trace.writers)
    for match in trace.writers:
        bom.add_output(top, match.run, match.metrics)
    bom.public.finish()
    has_gaps = is_tie or trace.unknown or any(each.missing_run for each in trace.sources)
    is_complete = not has_gaps and all(each.certain for each in trace.ancestors)
    tool = {"type": "application", "name": "mindlineage"}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [tool]}, "component": bom.components.pop(top.key)},
        "components": list(bom.components.values()),
        "dependencies": [{"ref": key, "dependsOn": sorted(keys)} for key, keys in bom.dependencies.items()],
        "compositions": [{"aggregate": "complete" if is_complete else "unknown", "dependencies": [top.key]}],
    }


def trace_to_writers(file: StrPath, base: StrPath | None) -> Trace:
    """Trace a file, and raise `LineageError` if no run wrote it."""
    trace = trace_checkpoint(file, base)
    if not trace.writers:
        raise LineageError(f"no recorded run wrote {file}; give the folder that holds its runs as DIR")
    return trace


class _Bom:
    def __init__(self, trace: Trace, public: Publisher) -> None:
        self._trace, self.public = trace, public
        self.components: dict[str, dict[str, Any]] = {}
        self.dependencies: dict[str, set[str]] = {}
        self._done: set[tuple[str, int]] = set()

    def add_output(self, file: PublicFile, run: Run, metrics: Values) -> None:
        """Add a file that a run wrote, and all that it was made from."""
        pending = [(file, run, metrics)]
        for file, run, metrics in pending:
            if (file.key, id(run)) in self._done:
                continue
            self._done.add((file.key, id(run)))
            links = (each for each in self._trace.ancestors if each.child is run)
            inputs = inputs_of(run, links, self.public)
            is_model = bool(metrics) or _is_checkpoint(file, run, self.public)
            component = self._add_file_component(file, is_model=is_model)
            component.setdefault("properties", []).extend(self._run_properties(run))
            if run.training and component["type"] == _MODEL:
                component["modelCard"] = self._model_card(run, metrics, inputs)
            made_from = {each.file.key for each in inputs if each.role != EVALUATION} - {file.key}
            self.dependencies.setdefault(file.key, set()).update(made_from, self._add_package_components(run))
            for each in inputs:
                self._add_file_component(each.file, is_model=each.role == "parent")
                if each.link and each.link.parent:
                    pending.append((each.file, each.link.parent, each.link.metrics))

    def _add_file_component(self, file: PublicFile, *, is_model: bool) -> dict[str, Any]:
        component = self.components.setdefault(
            file.key, {"bom-ref": file.key, "name": file.name, "type": "data"}
        )
        if is_model or file.name.endswith(MODEL_SUFFIXES):
            component["type"] = _MODEL
        if found := re.fullmatch("sha256:([0-9a-f]{64})", file.digest or ""):
            component["hashes"] = [{"alg": "SHA-256", "content": found[1]}]
        return component

    def _run_properties(self, run: Run) -> list[dict[str, str]]:
        facts = {
            "run": self.public.file_name(self._trace.label(run)),
            "command": shlex.join(self.public.command(run)) or None,
            "commit": run.code and run.code.commit,
            "synthetic": run.synthetic or None,
        }
        return _as_bom_properties(facts)

    def _model_card(self, run: Run, metrics: Values, inputs: list[Input]) -> dict[str, Any]:
        params = self.public.params(run)
        data = dict.fromkeys(each.file.key for each in inputs if each.role == "data")
        numbers = [
            {"type": self.public.text(name), "value": as_text(value)}
            for name, value in flatten(metrics).items()
            if type(value) in (int, float)
        ]
        architecture = {"modelArchitecture": params["network"]} if "network" in params else {}
        return {
            "modelParameters": {**architecture, "datasets": [{"ref": key} for key in data]},
            "quantitativeAnalysis": {"performanceMetrics": numbers},
            "properties": _as_bom_properties(params),
        }

    def _add_package_components(self, run: Run) -> Iterator[str]:
        for name, version in run.environment.packages.items() if run.environment else ():
            url = f"pkg:pypi/{quote(name.lower().replace('_', '-'))}@{quote(version, safe='')}"
            self.components[url] = {
                "bom-ref": url,
                "type": "library",
                "name": name,
                "version": version,
                "purl": url,
            }
            yield url


def _is_checkpoint(file: PublicFile, run: Run, public: Publisher) -> bool:
    saved = run.training.checkpoints if run.training else ()
    if file.digest:
        return any(each.digest == file.digest for each in saved)
    return any(public_file(each, public).key == file.key for each in saved)


def _as_bom_properties(facts: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {"name": f"mindlineage:{name}", "value": as_text(each)}
        for name, each in facts.items()
        if each is not None
    ]
