"""Which of the source and config files in the log of file access a snapshot may hold."""

from __future__ import annotations

import functools
import json
import os
from collections import Counter
from collections.abc import Mapping

from lineage.provenance import user_code
from lineage.provenance.file_access.hook import MAX_CONFIG_BYTES, MAX_JSON_FILES, MAX_SOURCE_BYTES
from lineage.provenance.file_access.log import Text
from lineage.provenance.file_access.watching import current_log
from lineage.redaction import is_credential_file
from lineage.summary.names import is_record_name

PART_OF_DATA = "it is part of the data"


def snapshots_are_on() -> bool:
    """Returns False if LINEAGE_SNAPSHOT switches snapshots off."""
    return os.environ.get("LINEAGE_SNAPSHOT", "").strip().lower() not in ("0", "false", "no", "off")


def opened_settings() -> dict[str, bytes]:
    """Returns the config files that the process was seen to read, as they were then, with their secrets."""
    log = current_log()
    return configs_among(dict(log.refresh().texts)) if log else {}


def configs_among(texts: Mapping[str, Text]) -> dict[str, bytes]:
    """Returns the content, by path, of the config files that a snapshot may hold and has no note on."""
    kept = screened({path: each for path, each in texts.items() if each.kind == "settings"})
    return {path: each.content for path, each in kept.items() if each.content is not None and not each.note}


def screened(texts: Mapping[str, Text]) -> dict[str, Text]:
    """Returns the user's own files. One that may not be kept has a `note` in place of its content."""
    json_files = Counter(os.path.dirname(path) for path in texts if path.endswith(".json"))
    found = {}
    for path, text in texts.items():
        folder, name = os.path.split(path)
        is_tools = text.kind == "settings" and _is_tool_folder(folder)
        if user_code.is_local(path) and not (is_record_name(name) or is_tools):
            is_label = path.endswith(".json") and json_files[folder] > MAX_JSON_FILES
            refusal = PART_OF_DATA if is_label else _reason_to_leave_out(path, text)
            real = user_code.resolved(path) if text.kind == "module" else path
            found[real] = text._replace(content=None, note=refusal) if refusal else text
    return found


@functools.lru_cache(maxsize=4096)
def _reason_to_leave_out(path: str, text: Text) -> str | None:
    limit = MAX_CONFIG_BYTES if text.kind == "settings" else MAX_SOURCE_BYTES
    if is_credential_file(path):
        return "it may hold credentials"
    if text.size > limit:
        return f"it has {text.size} bytes, over the limit of {limit}"
    if text.content is None:
        return "it could not be read"
    if b"\0" in text.content:
        return "it is not text that can be searched for secrets"
    return "it looks like data" if path.endswith(".json") and _is_json_data(text.content) else None


def _is_json_data(content: bytes) -> bool:
    """Returns whether JSON looks like data. A config is one object, with few keys and short lists."""
    try:
        waiting = [json.loads(content)]
    except ValueError as error:  # Comments are common in settings, and one object to a line in data.
        return "Extra data" in str(error)
    except RecursionError:
        return True
    if not isinstance(waiting[0], dict):
        return True
    keys = items = 0
    for value in waiting:
        if isinstance(value, dict):
            keys += len(value)
            waiting += value.values()
        elif isinstance(value, list):
            items += len(value)
            waiting += value
    return keys > 1000 or items > 128


def _is_tool_folder(folder: str) -> bool:
    """Returns whether a folder is a tool's, such as `~/.cache`, and not one that the project lies in."""
    own = f"{user_code.working_folder()}{os.sep}{user_code.script_path()}".split(os.sep)
    return any(part[:1] == "." and part not in own for part in folder.split(os.sep))
