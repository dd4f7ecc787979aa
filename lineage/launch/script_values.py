"""A script's hyperparameters on their way to `lineage run`, where no integration has recorded them."""

from __future__ import annotations

import os
from pathlib import PurePath
from typing import Any

from lineage.integrations.hyperparameters.discovery import found_values
from lineage.provenance.file_access.hook import FileHook
from lineage.redaction import known_secrets, redact_params, remember_secrets


def send_values(hook: FileHook) -> None:
    """Sends the script's hyperparameters to `lineage run`, with their secrets hidden."""
    remember_secrets(dict(os.environ))
    values = redact_params(found_values())
    hook.send("secrets", *known_secrets())
    hook.send("values", _encode_paths(values))


def _encode_paths(value: Any) -> Any:
    """Replaces each path by a tuple of its text, since the log holds only built-in types."""
    if isinstance(value, dict):
        return {key: _encode_paths(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_encode_paths, value))
    return (str(value),) if isinstance(value, PurePath) else value
