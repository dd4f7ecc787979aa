"""A script's hyperparameters on their way to `lineage run`, where no integration has recorded them."""

from __future__ import annotations

import os
from pathlib import PurePath
from typing import Any

from lineage.integrations.hyperparameters.discovery import found_values
from lineage.provenance.file_access.hook import FileHook
from lineage.redaction import known_secrets, redact_params, remember_secrets


def send_values(hook: FileHook) -> None:
    remember_secrets(dict(os.environ))
    values = redact_params(found_values())
    hook.send("secrets", *known_secrets())
    hook.send("values", _portable(values))


def _portable(value: Any) -> Any:
    """The log holds only built-in types, so a path goes as a tuple."""
    if isinstance(value, dict):
        return {key: _portable(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_portable, value))
    return (str(value),) if isinstance(value, PurePath) else value
