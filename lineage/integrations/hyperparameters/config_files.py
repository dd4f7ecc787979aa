"""The values of the config files that the script has read for the job that now begins."""

from __future__ import annotations

import configparser
import contextlib
import glob
import json
import os
import re
import sys
from typing import Any

from lineage.provenance.snapshot.texts import opened_settings
from lineage.provenance.user_code import working_folder

_LIBRARY_FILE = re.compile(
    r"(.*\.index|trainer_state|tokenizer|special_tokens_map|added_tokens|vocab|dataset_(infos?|dict)"
    r"|(tokenizer|adapter|generation|preprocessor|processor)_config)\.json"
)
_CACHES = ("HF_HOME", "HF_DATASETS_CACHE", "HF_HUB_CACHE", "MODELSCOPE_CACHE", "TORCH_HOME", "XDG_CACHE_HOME")
_seen: dict[str, bytes] = {}
_current: dict[str, bytes] = {}


def read_config_files() -> dict[str, dict[Any, Any]]:
    """Returns each file's values by its path.

    Where the script has read further files since its last job began, the earlier ones were that job's.
    """
    unseen = {path: content for path, content in opened_settings().items() if _seen.get(path) != content}
    if new := {path: content for path, content in unseen.items() if not _is_librarys_file(path)}:
        _seen.update(new)
        _current.clear()
        _current.update(new)
    parsed = {path: _parse(path, content) for path, content in _current.items()}
    return {path: values for path, values in parsed.items() if isinstance(values, dict) and values}


def ignore_files_read_so_far() -> None:
    """Leaves the files that the script has read until now out of `read_config_files`."""
    _seen.update(opened_settings())
    _current.clear()


def _is_librarys_file(path: str) -> bool:
    """Returns whether a library keeps the file in its cache, or has saved it with a model or a dataset."""
    folder, name = os.path.split(path)
    caches = (os.path.join(os.path.abspath(each), "") for each in map(os.environ.get, _CACHES) if each)
    project = os.path.join(working_folder() or "", "")
    if "/models--" in folder or any(
        path.startswith(each) and not project.startswith(each) for each in caches
    ):
        return True
    if beside := {"config.json": "*.safetensors", "state.json": "*.arrow"}.get(name):
        return bool(glob.glob(f"{glob.escape(folder)}/{beside}"))
    return _LIBRARY_FILE.fullmatch(name) is not None


def _parse(path: str, content: bytes) -> Any:
    """Parses a file with the library that the script has loaded. Returns None if that fails."""
    with contextlib.suppress(Exception):
        ending, text = os.path.splitext(path)[1].lower(), content.decode("utf-8-sig")
        if ending == ".json":
            return json.loads(text)
        if ending in (".yaml", ".yml"):
            # To OmegaConf `1e-3` is a number, and to PyYAML it is text.
            if omegaconf := sys.modules.get("omegaconf"):
                return omegaconf.OmegaConf.to_container(omegaconf.OmegaConf.create(text.split("\n---")[0]))
            # The model zoo's files go on with help texts, as further documents.
            return next(sys.modules["yaml"].safe_load_all(text))
        if ending == ".toml":
            library = next(name for name in ("tomllib", "tomli", "toml") if name in sys.modules)
            return sys.modules[library].loads(text)
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        return {name: dict(section) for name, section in parser.items() if section}
    return None
