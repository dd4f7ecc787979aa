"""The state of a git checkout, as far as git tells it in good time."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from lineage.run import Code

_TIMEOUT_SECONDS = 3


def repository_of(folder: str) -> str | None:
    path = Path(folder)
    return next((str(each) for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def with_git_state(code: Code) -> Code:
    """Dirty means that the commit is not the code: a tracked file changed, or one that ran is untracked."""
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
        dirty=any(not line.startswith("# ") for line in lines) or runs_untracked_files(code),
        remote=_git(code.folder, "config", "--get", f"remote.{remote}.url") or None,
    )


def runs_untracked_files(code: Code) -> bool | None:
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
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).strip()
