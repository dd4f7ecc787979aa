"""Adding the code, the environment and the named parent to a run."""

from __future__ import annotations

from dataclasses import replace

from lineage.provenance.code import current_code, with_new_modules
from lineage.provenance.environment import current_environment
from lineage.recording.checkpoints import HashedCheckpoint
from lineage.recording.draft import Draft
from lineage.redaction import redact
from lineage.values import plain


def add_provenance(draft: Draft, device: str | None, parent: str | None) -> None:
    """Each part is taken once, when it is first known."""
    if draft.run.code is None:
        with draft.faults.guard("the code"):
            code = current_code()
            command = tuple(redact([plain(word) for word in code.command], draft.secrets))
            draft.update(code=replace(code, command=command, remote=redact(code.remote, draft.secrets)))
    environment = draft.run.environment
    if environment is None or (device and not environment.device):
        with draft.faults.guard("the environment"):
            draft.update(environment=replace(current_environment(), device=device))
    if parent and draft.parent is None:
        with draft.faults.guard("the parent checkpoint"):
            draft.parent = HashedCheckpoint.of_parent(parent)


def refresh_code(draft: Draft) -> None:
    if draft.run.code:
        with draft.faults.guard("the code"):
            draft.update(code=with_new_modules(draft.run.code))
