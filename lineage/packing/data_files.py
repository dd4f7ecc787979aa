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
from lineage.query.graph.files import EVALUATION, reads_of
from lineage.redaction.tables import are_config_keys, describe_data, without_data
from lineage.run import Run

# No parser for YAML or TOML is at hand, so keys and list items are found in the text.
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_KEY = re.compile(r"""(?m)(?:^|[{,])[ -]{0,8}["']?(\w[^\n"':=,{}\[\]]{0,99}?)["']? ?[:=]|^--(\w[\w.-]*)""")
_LIST_ITEM = re.compile(r"""(?m)^- [^:\n]*$|[\[,](?=\s?(?:"[^"\n]*"|[\w.' +-]+)\s?[,\]])""")


def without_data_files(run: Run, snapshots: Sequence[Snapshot]) -> tuple[Run, list[Snapshot]]:
    """Return the run with a description for the values of such files, and its snapshots without them."""
    user, kept = dict(run.user), []
    declared = {
        each.path for each in reads_of(run) if each.kind == "data" or each.role in ("data", EVALUATION)
    }
    for snapshot in snapshots:
        data = [
            each
            for each in snapshot.files
            if each.kind == "settings"
            and (
                os.path.normpath(os.path.join(snapshot.folder, each.name)) in declared or not _is_config(each)
            )
        ]
        files = tuple(each for each in snapshot.files if each not in data)
        reasons = dict.fromkeys((each.name for each in data), "it looks like data")
        kept.append(replace(snapshot, files=files, left_out={**snapshot.left_out, **reasons}))
        for file in data:
            keys = set(_keys_in(_plain_text(file)))
            user = {name: _without_content_of(file, keys, name, value) for name, value in user.items()}
    return replace(run, user=user), kept


def _is_config(file: SnapshotFile) -> bool:
    """Tell whether a file's content shows it to be a config. Its name shows nothing."""
    text = _plain_text(file)
    content = {"": _json_or_none(file)}
    return without_data(content) == content and are_config_keys(_keys_in(text), len(_LIST_ITEM.findall(text)))


def _without_content_of(file: SnapshotFile, keys: set[str], name: str, value: Any) -> Any:
    """Return a hyperparameter with a description for each part that came from a file with these keys."""
    if not (value and isinstance(value, (dict, list))):
        return value
    has_its_keys = isinstance(value, dict) and keys.issuperset(value)
    if has_its_keys or name == Path(file.name).stem or value == _json_or_none(file):
        return describe_data(value)
    if isinstance(value, list):
        return describe_data(value) if name in keys else value
    return {key: _without_content_of(file, keys, key, each) for key, each in value.items()}


def _plain_text(file: SnapshotFile) -> str:
    """Return its text without comments, indents and repeated spaces."""
    lines = (" ".join(line.split()) for line in _COMMENT.sub("", file.text).splitlines())
    return "\n".join(filter(None, lines))


def _keys_in(text: str) -> list[str]:
    return [key or flag for key, flag in _KEY.findall(text)]


def _json_or_none(file: SnapshotFile) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(file.content)
    return None
