"""Asking git about a checkout, also about one that another user owns."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lineage.run import Code

_TIMEOUT_SECONDS = 3
# They decide whether a file counts as changed, and none of them can name a program.
_HARMLESS_SETTINGS = r"^core\.(filemode|autocrlf|eol|symlinks|ignorecase)$"
# A git hook that starts a job passes these on, and they win over the folder that git is given.
_CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def repository_of(folder: str) -> str | None:
    """Returns the root of the git checkout that holds the folder, or None."""
    path = Path(folder)
    return next((str(each) for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


def with_git_state(code: Code) -> Code:
    """Adds the commit. The code is dirty if a tracked file has changed, or one that ran is not committed."""
    assert code.folder
    status = _git_text(code.folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    if status is None:
        return _with_state_from_refs(code)
    lines = status.splitlines()
    headers = dict(line[2:].partition(" ")[::2] for line in lines if line.startswith("# "))
    commit, branch = headers.get("branch.oid"), headers.get("branch.head")
    return replace(
        code,
        commit=None if commit == "(initial)" else commit,
        branch=None if branch == "(detached)" else branch,
        dirty=any(not line.startswith("# ") for line in lines) or runs_uncommitted_files(code),
        remote=_remote_url(code.folder, headers.get("branch.upstream", "origin").partition("/")[0]),
    )


def runs_uncommitted_files(code: Code) -> bool | None:
    """Returns whether a file that ran is untracked, or is edited in another checkout. None if not known."""
    assert code.folder
    by_checkout: dict[str | None, list[str]] = {}
    for name in code.files:
        if name.startswith(".."):
            path = os.path.normpath(os.path.join(code.folder, name))
            by_checkout.setdefault(repository_of(os.path.dirname(path)), []).append(path)
    status = "--literal-pathspecs", "status", "--porcelain", "--ignored", "--untracked-files=all", "--"
    changes = [
        _git_text(checkout, *status, *paths) if checkout else None for checkout, paths in by_checkout.items()
    ]
    answers = [_has_untracked_source_files(code), *(None if each is None else bool(each) for each in changes)]
    return True if any(answers) else None if None in answers else False


def _has_untracked_source_files(code: Code) -> bool | None:
    assert code.folder
    inside = [name for name in code.files if not name.startswith("..")]
    if not inside:
        return False
    listing = "--literal-pathspecs", "ls-files", "-z"
    tracked = _git_text(code.folder, *listing, "--recurse-submodules", "--", *inside)
    if tracked is None and code.commit:
        tracked = _query_foreign_checkout(code.folder, code.commit, *listing, "--", *inside)
    return None if tracked is None else not set(inside) <= set(tracked.split("\0"))


def committed_files(folder: str, commit: str, max_bytes: int) -> dict[str, bytes | None] | None:
    """Returns each file of a commit, with None for a larger one, or None if the checkout lacks it."""
    with _isolated_git_variables(folder, commit) as variables:
        listing = variables and _run_git(folder, ["ls-tree", "-rlz", "--full-tree", commit], variables, None)
        if not listing:
            return None
        entries = [
            os.fsdecode(entry).partition("\t") for entry in listing.split(b"\0") if entry[:3] == b"100"
        ]
        sizes = {name: facts.split()[2:] for facts, _, name in entries}
        wanted = {name: blob for name, (blob, size) in sizes.items() if int(size) <= max_bytes}
        request = "".join(f"{blob}\n" for blob in wanted.values()).encode()
        answer = _run_git(folder, ["cat-file", "--batch"], variables, None, request)
    if answer is None:
        return None
    stream = io.BytesIO(answer)  # For each a line that ends with its size, its content, and a line end.
    contents = {name: stream.read(int(stream.readline().split()[-1]) + 1)[:-1] for name in wanted}
    return {name: contents.get(name) for name in sizes}


def _with_state_from_refs(code: Code) -> Code:
    """Adds the commit where `git status` timed out on a large checkout, or refused another user's."""
    assert code.folder
    commit = _read_metadata(code.folder, "rev-parse", "--verify", "--quiet", "HEAD")
    branch = _read_metadata(code.folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    upstream = branch and _read_metadata(code.folder, "config", "--get", f"branch.{branch}.remote")
    remote = _remote_url(code.folder, upstream or "origin")
    folder, code = code.folder, replace(code, commit=commit, branch=branch, remote=remote)
    if commit is None or _git_text(folder, "rev-parse", "--git-dir"):
        return code
    status = _query_foreign_checkout(
        folder, commit, "status", "--porcelain", "-uno", "--ignore-submodules=all"
    )
    return code if status is None else replace(code, dirty=bool(status) or runs_uncommitted_files(code))


def _remote_url(folder: str, name: str) -> str | None:
    return _read_metadata(folder, "config", "--get", f"remote.{name}.url")


def _read_metadata(folder: str, *arguments: str) -> str | None:
    """Runs git whoever owns the checkout. Use it only for commands that read no index and no object."""
    return _git_text(folder, f"--git-dir={os.path.join(folder, '.git')}", *arguments) or None


def _query_foreign_checkout(folder: str, commit: str, *arguments: str) -> str | None:
    """Runs git on another user's checkout. Returns None if that has submodules or filters."""
    filters = _read_metadata(folder, "config", "--local", "--get-regexp", r"^filter\.")
    if filters or os.path.exists(os.path.join(folder, ".gitmodules")):
        return None
    settings = (_read_metadata(folder, "config", "--get-regexp", _HARMLESS_SETTINGS) or "").splitlines()
    options = [word for line in settings for word in ("-c", line.replace(" ", "=", 1))]
    with _isolated_git_variables(folder, commit) as variables:
        return _git_text(folder, *options, *arguments, **variables) if variables else None


@contextlib.contextmanager
def _isolated_git_variables(folder: str, commit: str) -> Iterator[dict[str, str]]:
    """Yields variables that give git a checkout's files, index and objects, but not its settings or hooks.

    Those can name programs for git to run, which is why git refuses a checkout that another user owns.
    """
    import tempfile

    answer = _read_metadata(folder, "rev-parse", "--git-path", "index", "--git-path", "objects")
    paths = (answer or "").splitlines()
    if len(paths) != 2 or not commit.isalnum():
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="lineage-git-") as private:
        Path(private, "refs").mkdir()
        Path(private, "HEAD").write_text(f"{commit}\n")
        yield {
            "GIT_DIR": private,
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": paths[0],
            "GIT_OBJECT_DIRECTORY": paths[1],
        }


def _git_text(folder: str, *arguments: str, **variables: str) -> str | None:
    """Returns what git prints, or None if it is missing, fails or times out."""
    output = _run_git(folder, arguments, variables)
    return None if output is None else os.fsdecode(output).strip()


def _run_git(
    folder: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    seconds: float | None = _TIMEOUT_SECONDS,
    given: bytes = b"",
) -> bytes | None:
    program = shutil.which("git")
    if program is None:
        return None
    inherited = {name: value for name, value in os.environ.items() if name not in _CHECKOUT_VARIABLES}
    try:
        # With a full path and open descriptors, Python spawns git without forking the training process.
        return subprocess.run(
            [program, "--no-optional-locks", "-C", folder, *arguments],
            input=given,
            capture_output=True,
            close_fds=False,
            env={**inherited, **variables},
            timeout=seconds,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
