"""Putting a script's hyperparameters together from its arguments, its variables and its config files."""

from __future__ import annotations

import argparse
import linecache
import os
import sys
from collections import ChainMap
from collections.abc import Mapping
from pathlib import PurePath
from types import FrameType
from typing import Any

from lineage.integrations.hyperparameters import arguments
from lineage.integrations.hyperparameters.config_files import read_config_files
from lineage.integrations.hyperparameters.variables import (
    CONFIG_NAME,
    SCALAR,
    global_values,
    local_configs,
    main_file,
    script_frames,
)
from lineage.provenance.file_access.hook import FileHook
from lineage.provenance.user_code import is_local
from lineage.redaction import known_secrets, redact_params, remember_secrets
from lineage.redaction.arguments import remember_option
from lineage.redaction.hiding import secrets_in_file
from lineage.redaction.known import remember
from lineage.redaction.tables import describe_data, is_literal_table, without_data
from lineage.settings_objects import members_of
from lineage.values import flatten, plain

_MAX_VALUES = 1000


def found_values() -> dict[str, Any]:
    """Returns the hyperparameters of the job that now begins or, once the script has ended, of all of it.

    Arguments and constants stand under their own names, and the rest under that of its object or file.
    """
    for names, value in arguments.options:
        remember_option(names, value)
    # The snapshot finds these too, but only after the first record is written.
    remember(secrets_in_file("script.py", "".join(linecache.getlines(main_file()))) or ())
    frames, files = list(script_frames()), read_config_files()
    parsed = _parsed_arguments(is_running=bool(frames))
    given, objects = dict(parsed), {}
    for name, (kind, read) in _hyperparameter_variables(frames, list(files.values())).items():
        # A project that merges its file and its flags in one object goes by that object.
        is_config = CONFIG_NAME.search(name) or kind.__name__ == "DictConfig"
        is_merged = is_config and isinstance(read, dict) and given and given.keys() <= read.keys()
        if kind is argparse.Namespace or is_merged:
            given |= read
        elif not (isinstance(read, dict) and read.items() <= given.items()):  # As in `def main(**options)`.
            objects[name] = read
    # `lr = args.lr * devices` is what the training uses, and must not be lost behind the argument.
    hidden = {name: each for name, each in objects.items() if given.get(name, each) != each}
    hidden = {name: each for name, each in hidden.items() if not isinstance(each, dict)}
    found = objects | given | ({"globals": hidden} if hidden else {})
    contents = {path: _plain_copy(held) for path, held in files.items()}
    configs = [each for each in (*objects.values(), *given.values()) if isinstance(each, dict)]
    for path, read in contents.items():
        # A plain copy of another file has not taken this one in. Of the same form, this is another job's.
        merged = [each for each in configs if each not in contents.values() or _have_same_keys(each, read)]
        if (read.keys() - parsed.keys()) & given.keys():  # The script has merged it with the arguments.
            merged.append(given)
        if not _is_recorded(read, given, merged) and (kept := _without_overridden(read, given)):
            folder, name = os.path.split(os.path.splitext(path)[0])
            found.setdefault(name if name not in found else f"{os.path.basename(folder)}_{name}", kept)
    return found


def send_values(hook: FileHook) -> None:
    """Sends the script's hyperparameters to `lineage run`, without secrets, where no run has got them."""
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


def _parsed_arguments(*, is_running: bool) -> dict[str, Any]:
    """Returns the latest results of the script's parsers. After a sweep, only what all its jobs had."""
    script, found = main_file(), {}
    for results in list(arguments.results.values()):
        path = results[-1].asked_by
        if path is None or path == script or path[0] == "<" or is_local(path):
            jobs = [_plain_copy(each.values) for each in results[-1 if is_running else 0 :]]
            for name, value in ChainMap(*reversed(jobs)).items():
                if all(each[name] == value if name in each else results[-1].is_partial for each in jobs):
                    found[name] = value
    return found


def _hyperparameter_variables(
    frames: list[FrameType], files: list[dict[Any, Any]]
) -> dict[str, tuple[type, Any]]:
    """Returns the type and the plain value of each variable that holds hyperparameters."""
    found = {}
    for name, value in global_values(frames, files):
        kind, read = type(value), _plain_copy(value)
        is_config = CONFIG_NAME.search(name) or (
            kind is dict and any(each.keys() <= value.keys() for each in files)
        )
        is_table = kind in (dict, list, tuple) and not is_config and is_literal_table(read)
        found[name] = kind, describe_data(read) if is_table else read
    for frame in reversed(frames):
        own = {name: (type(value), _plain_copy(value)) for name, value in local_configs(frame, files)}
        # A function goes by its own config. Others of that form are its defaults, or other jobs'.
        for _, read in own.values():
            found = {name: each for name, each in found.items() if not _have_same_keys(each[1], read)}
        found |= own
    return found


def _have_same_keys(first: Any, second: Any) -> bool:
    return isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys()


def _is_recorded(file: Mapping[str, Any], given: Mapping[str, Any], configs: list[dict[str, Any]]) -> bool:
    """Returns whether a config object holds most of a file's keys, or the arguments all that counts of it."""
    if any(2 * len(file.keys() & each.keys()) > len(file) for each in configs):
        return True
    return _without_overridden(file, given).items() <= given.items()


def _without_overridden(
    file: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """Returns a file's values but those that a flag replaced, or that were only an option's default."""
    flags, kept = _typed_flags(), {}
    for name, value in file.items():
        if given.get(name, value) != value:
            # An option that has left its default was given, however the flag was abbreviated.
            default = _plain_copy(arguments.defaults.get(name, given[name]))
            if name in flags or default != given[name]:
                continue
        if isinstance(value, dict):
            kept[name] = _without_overridden(value, given, f"{prefix}{name}.")
        elif not (prefix and prefix + name in flags):
            kept[name] = value
    return kept


def _typed_flags() -> set[str]:
    """Returns the names on the command line, with each option's other names, as `batch_size` for `-b`."""
    words = {word.partition("=")[0] for word in sys.argv[1:]}
    aliases = (name for names, _ in arguments.options if not words.isdisjoint(names) for name in names)
    return {word.lstrip("-").replace("-", "_") for word in (*words, *aliases)}


def _plain_copy(value: Any) -> Any:
    """Copies a value into plain types. A config is empty if it is too large to be one."""
    is_simple = isinstance(value, (*SCALAR, list, tuple)) and not hasattr(value, "_fields")
    members = None if is_simple else members_of(value)
    if members is None:
        return plain(value, paths=True)
    if len(members) > _MAX_VALUES:
        return {}
    # Reading a tensor would make the host wait for the device.
    members = {key: each for key, each in members.items() if not hasattr(type(each), "asnumpy")}
    read = without_data(plain(members, paths=True))
    return read if len(flatten(read)) <= _MAX_VALUES else {}
