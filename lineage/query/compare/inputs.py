"""The files that a run read, as `diff` and `--across-seeds` compare them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from lineage.query.graph.files import EVALUATION, POSSIBLE_INPUT
from lineage.run import Artifact, Code, Run, Training
from lineage.values import listed

CONFIG = "config"
_WATCHED_ROLES = (None, CONFIG, EVALUATION, POSSIBLE_INPUT)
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
