"""The files that a run read, as `diff` and `--across-seeds` compare them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lineage.query.graph.files import EVALUATION, POSSIBLE_INPUT
from lineage.run import Artifact, Code, Run, Status, Training
from lineage.values import listed

CONFIG = "config"
_WATCHED_ROLES = (None, CONFIG, EVALUATION, POSSIBLE_INPUT)
_ENDED_BY_ITSELF = (Status.COMPLETED, Status.STOPPED, Status.UNKNOWN)
INPUT_COLUMNS = tuple(f"inputs.{role or 'input'}" for role in _WATCHED_ROLES)
"""They list digests without names, so the files are compared one by one instead."""


def compared_inputs(run: Run) -> dict[str, Artifact]:
    """Returns the inputs that the user gave no role, by their paths in the project.

    The run's own outputs are left out, and so is what lies in a folder that is the run's alone.
    """
    training, code = run.training or Training(), run.code or Code()
    checkpoints = {each.path for each in training.checkpoints} | {each.resumed_from for each in run.attempts}
    written = {(each.path, each.digest) for each in run.artifacts}
    own_folders = _output_folder_patterns(run, training, code) if run.inputs else []
    project = os.path.join(code.folder or code.working_folder or "", "")
    found: dict[str, Artifact] = {}
    for each in run.inputs:
        is_own = each.path in checkpoints or (each.path, each.digest) in written
        is_in_own_folder = any(own in f"{each.path}/" for own in own_folders)
        if each.role in _WATCHED_ROLES and not is_own and not is_in_own_folder:
            name = each.path.removeprefix(project)
            found.setdefault(f"{name} (evaluation)" if each.role == EVALUATION else name, each)
    return found


def with_subsets(runs: Sequence[Run]) -> list[Run]:
    """Where the runs read different files of one folder, returns them with that in the folder's digest.

    A run that was cut short may have been about to read more, so its digest is then unknown.
    """
    subsets: dict[str, set[str]] = {}
    for each in (each for run in runs if run.status in _ENDED_BY_ITSELF for each in run.inputs):
        subsets.setdefault(each.path, set()).update(filter(None, [each.subset]))

    def marked(file: Artifact, run: Run) -> Artifact:
        if len(subsets.get(file.path, ())) < 2:
            return file
        is_known = file.subset and run.status in _ENDED_BY_ITSELF
        return replace(
            file, digest=f"subset {file.subset} of {file.digest or file.path}" if is_known else None
        )

    return [replace(run, inputs=tuple(marked(each, run) for each in run.inputs)) for run in runs]


def unseen_notes(runs: Iterable[tuple[str, Sequence[str] | None]]) -> tuple[str, ...]:
    """Returns a caveat if any of the runs, each a name with its `Run.unseen`, may have read further files."""
    incomplete = {name: reasons[0] for name, reasons in runs if reasons}
    if not incomplete:
        return ()
    names, reason = listed(incomplete, 3), next(iter(incomplete.values()))
    return (f"The reads of {names} are not fully known ({reason}), so their data may differ.",)


def _output_folder_patterns(run: Run, training: Training, code: Code) -> list[str]:
    """Returns substrings that mark a path as in the run's folder, or a checkpoint folder of its name."""
    above, name = os.path.split(run.folder if "://" in run.folder else os.path.abspath(run.folder))
    parts = [f"/{os.path.basename(above)}/{name}/"] if run.folder else []
    before, found, _ = (training.model_path or "").rpartition(f"/{name}/")
    if found and run.folder:
        parts.append(before + found)
    # A run may be recorded in, or be named after, the whole project.
    return [
        part for part in parts if not any(part in f"{each}/" for each in (code.folder, code.working_folder))
    ]
