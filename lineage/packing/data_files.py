"""Keeping small datasets out of a pack. A run takes any small JSON or YAML file for a config."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.provenance.snapshot import Snapshot, SnapshotFile
from lineage.query.graph.files import EVALUATION, folders_above, reads_of
from lineage.redaction.tables import describe_data, holds_settings, without_data
from lineage.run import Run

_CONFIG_NAME = re.compile(r"(?i)conf|cfg|param|setting|args|opts")
_YAML_LIST = re.compile(rb"(?m)^(- |\[)")
_YAML_KEY = re.compile(rb"(?m)^[^\s#-].*:")


def without_data_files(run: Run, snapshots: Sequence[Snapshot]) -> tuple[Run, list[Snapshot]]:
    """Return the run with a description for the values of such files, and its snapshots without them."""
    user, kept = dict(run.user), []
    for snapshot in snapshots:
        data = [each for each in snapshot.files if _is_data_and_not_config(each, snapshot, run)]
        files = tuple(each for each in snapshot.files if each not in data)
        reasons = dict.fromkeys((each.name for each in data), "it looks like data")
        kept.append(replace(snapshot, files=files, left_out={**snapshot.left_out, **reasons}))
        for file in data:
            content = without_data({"": _parsed(file, run)})[""]
            for name, value in user.items():
                if isinstance(value, (dict, list)) and (value == content or name == Path(file.name).stem):
                    user[name] = describe_data(value)
    return replace(run, user=user), kept


def _is_data_and_not_config(file: SnapshotFile, snapshot: Snapshot, run: Run) -> bool:
    if file.kind != "settings":
        return False
    path = os.path.normpath(os.path.join(snapshot.folder, file.name))
    declared = {
        each.path for each in reads_of(run) if each.kind == "data" or each.role in ("data", EVALUATION)
    }
    if path in declared:
        return True
    if _CONFIG_NAME.search(file.name):
        return False
    if isinstance(content := _parsed(file, run), (dict, list)) or str(content).startswith("<table of"):
        return not holds_settings(content)
    is_list = _YAML_LIST.search(file.content) and not _YAML_KEY.search(file.content)
    return bool(is_list and file.name.endswith((".yaml", ".yml"))) or not declared.isdisjoint(
        folders_above(path)
    )


def _parsed(file: SnapshotFile, run: Run) -> Any:
    """Return a file's JSON, or else what the run recorded of it, since no YAML parser is at hand."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(file.content)
    return run.user.get(Path(file.name).stem)
