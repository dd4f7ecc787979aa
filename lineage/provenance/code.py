"""Which code this process runs: its command line, its own source files, and their place in git."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from lineage.provenance.digests import file_digest
from lineage.run import Code

_MAX_FILES = 500
_OUR_PACKAGE = f"{Path(__file__).resolve().parents[1]}{os.sep}"
_GIT_TIMEOUT_SECONDS = 3


def current_code() -> Code:
    main = _source_of(sys.modules.get("__main__"))
    script = main if main and _is_local(main) else None
    code = Code(command=tuple(sys.argv))
    if main is None:  # A notebook, or `python -c`.
        start = os.getcwd()
    elif first := script or next(iter(_local_files()), None):
        start = os.path.dirname(first)
    else:  # An installed program that imports no local module has no project.
        return code
    repository = _repository_of(start)
    folder = repository or start
    code = with_new_modules(replace(code, folder=folder, script=script and os.path.relpath(script, folder)))
    return _with_git_state(code) if repository else code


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
    return replace(code, dirty=_runs_untracked_files(code)) if code.dirty is False else code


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
    return not ("site-packages" in path or "dist-packages" in path or path.startswith(_installed_folders()))


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts")]
    return (
        _OUR_PACKAGE,
        *(os.path.join(each, "") for folder in folders for each in (folder, os.path.realpath(folder))),
    )


def _repository_of(folder: str) -> str | None:
    path = Path(folder)
    return next((str(each) for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def _with_git_state(code: Code) -> Code:
    """A checkout is dirty if a tracked file has changed, or a file that ran is untracked."""
    assert code.folder
    status = _git(code.folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    if status is None:  # It may only be too slow, on a large checkout.
        return replace(code, commit=_git(code.folder, "rev-parse", "--verify", "--quiet", "HEAD") or None)
    lines = status.splitlines()
    headers = dict(line[2:].partition(" ")[::2] for line in lines if line.startswith("# "))
    commit, branch = headers.get("branch.oid"), headers.get("branch.head")
    remote = headers.get("branch.upstream", "origin").partition("/")[0]
    return replace(
        code,
        commit=None if commit == "(initial)" else commit,
        branch=None if branch == "(detached)" else branch,
        dirty=any(not line.startswith("# ") for line in lines) or _runs_untracked_files(code),
        remote=_git(code.folder, "config", "--get", f"remote.{remote}.url") or None,
    )


def _runs_untracked_files(code: Code) -> bool | None:
    assert code.folder
    inside = [name for name in code.files if not name.startswith("..")]
    if not inside:
        return False
    tracked = _git(
        code.folder, "--literal-pathspecs", "ls-files", "--recurse-submodules", "-z", "--", *inside
    )
    return None if tracked is None else not set(inside) <= set(tracked.split("\0"))


def _git(folder: str, *arguments: str) -> str | None:
    program = shutil.which("git")
    if program is None:
        return None
    try:
        # With a full path and open descriptors, Python spawns git without forking the training process.
        done = subprocess.run(
            [program, "--no-optional-locks", "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            close_fds=False,
            timeout=_GIT_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).strip()
