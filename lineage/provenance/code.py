"""A run's `Code`: its command, the digests of its source files, and their place in git."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lineage.provenance.git import repository_of, runs_uncommitted_files, with_git_state
from lineage.provenance.user_code import (
    launcher,
    loaded_sources,
    local_modules,
    main_path,
    script_path,
    working_folder,
)
from lineage.run import Code

_MAX_FILES = 500


def current_code() -> Code:
    """Returns this process's command, source files and git state."""
    script = script_path()
    code = Code(command=tuple(sys.argv), working_folder=working_folder(), launcher=launcher())
    if main_path() is None:  # A notebook, or `python -c`.
        start = os.getcwd()
    elif first := script or next(iter(local_modules()), None):
        start = os.path.dirname(first)
    else:  # An installed program that imports no local module has no project.
        return code
    repository = repository_of(start)
    folder = repository or start
    code = with_new_modules(replace(code, folder=folder, script=script and os.path.relpath(script, folder)))
    return with_git_state(code) if repository else code


def command_code(command: tuple[str, ...], script: str | None, sources: Mapping[str, bytes | None]) -> Code:
    """Returns the code of a command that is given in this process's folder, from the texts that it ran."""
    start = os.path.dirname(script) if script else working_folder() or os.sep
    folder = (repository := repository_of(start)) or start
    kept = [(path, text) for path, text in sources.items() if text is not None][:_MAX_FILES]
    files = {relative_name(path, folder): _source_digest(text) for path, text in sorted(kept)}
    code = Code(
        command, folder, script and relative_name(script, folder), files, working_folder=working_folder()
    )
    return with_git_state(code) if repository else code


def _source_digest(text: bytes) -> str:
    return f"sha256:{hashlib.sha256(text).hexdigest()}"


def with_new_modules(code: Code) -> Code:
    """Adds what has been imported since. A file that is already listed keeps the digest that it had."""
    if code.folder is None:
        return code
    files = dict(code.files)
    for path in local_modules():
        name = relative_name(path, code.folder)
        if name not in files and (len(files) < _MAX_FILES or name == code.script):
            with contextlib.suppress(OSError):
                text = loaded_sources[path] if path in loaded_sources else Path(path).read_bytes()
                files[name] = _source_digest(text)
    if len(files) == len(code.files):
        return code
    code = replace(code, files=dict(sorted(files.items())))
    return replace(code, dirty=runs_uncommitted_files(code)) if code.dirty is False else code


def relative_name(path: str, folder: str) -> str:
    """Returns the path relative to the folder."""
    # `relpath` takes ten times as long, and there may be hundreds of files.
    return path[len(folder) + 1 :] if path.startswith(folder + os.sep) else os.path.relpath(path, folder)
