"""Which code this process runs: its command line, its own source files, and their place in git."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from lineage.provenance.digests import file_digest
from lineage.provenance.git import repository_of, runs_untracked_files, with_git_state
from lineage.run import Code

_MAX_FILES = 500
_OURS = f"{Path(__file__).resolve().parents[1]}{os.sep}"


def current_code() -> Code:
    main = _source_of(sys.modules.get("__main__"))
    script = main if main and _is_local(main) else None
    files = _local_files()
    # A notebook has no script. An installed program that imports no local module has no project at all.
    anchor = script or (os.path.join(os.getcwd(), "notebook") if main is None else next(iter(files), None))
    code = Code(command=tuple(sys.argv))
    if anchor is None:
        return code
    repository = repository_of(os.path.dirname(anchor))
    folder = repository or os.path.dirname(anchor)
    code = with_new_modules(replace(code, folder=folder, script=script and os.path.relpath(script, folder)))
    return with_git_state(code) if repository else code


def with_new_modules(code: Code) -> Code:
    """Adds what has been imported since. A file that is already listed keeps the digest that it had."""
    if code.folder is None:
        return code
    files = dict(code.files)
    for path in _local_files():
        name = os.path.relpath(path, code.folder)
        if name not in files and (len(files) < _MAX_FILES or name == code.script):
            with contextlib.suppress(OSError):
                files[name] = file_digest(path)
    if len(files) == len(code.files):
        return code
    code = replace(code, files=dict(sorted(files.items())))
    return replace(code, dirty=runs_untracked_files(code)) if code.dirty is False else code


def _local_files() -> list[str]:
    sources = map(_source_of, list(sys.modules.values()))
    return list(dict.fromkeys(path for path in sources if path and _is_local(path)))


def _source_of(module: object) -> str | None:
    try:
        # Plain attribute access would make a lazy module load itself.
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return _resolved(path) if isinstance(path, str) and not path.startswith("<") else None


@functools.cache
def _resolved(path: str) -> str:
    return os.path.realpath(path) if _is_local(path) else path


@functools.cache
def _is_local(path: str) -> bool:
    return not ("site-packages" in path or "dist-packages" in path or path.startswith(_installed()))


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts")]
    return (
        _OURS,
        *(os.path.join(each, "") for folder in folders for each in (folder, os.path.realpath(folder))),
    )
