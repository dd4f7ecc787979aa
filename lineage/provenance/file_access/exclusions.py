"""The files that are no run's inputs or outputs: those of the system, of packages, of tools, and ours."""

from __future__ import annotations

import os
import sys

STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_OUR_PACKAGE = os.path.join(os.path.abspath(__file__).rsplit(os.sep, 3)[0], "")
# A project that is its own virtual environment may have a `lib` of its own.
_PREFIXES = {"/usr", "/usr/local", sys.prefix, sys.base_prefix} - {os.environ.get("PWD", "")}
_INSTALLED = ("bin", "etc", "include", "lib", "lib64", "libexec", "sbin", "share", "ssl")
_SYSTEM = (
    *("/proc/", "/sys/", "/dev/", "/run/", "/var/run/", "/usr/local/Ascend/"),
    *("/bin/", "/etc/", "/lib/", "/lib64/", "/sbin/", "/usr/local/cuda", STANDARD_LIBRARY, _OUR_PACKAGE),
    *(os.path.join(prefix, name, "") for prefix in _PREFIXES for name in _INSTALLED),
)
_DATA_IN_SYSTEM = ("/dev/shm/", "/run/media/")
_PRIVATE_FOLDERS = {".aws", ".azure", ".config", ".docker", ".gnupg", ".kube", ".ssh"}
_TOOL_FOLDERS = {
    *_PRIVATE_FOLDERS,
    *("site-packages", "dist-packages", "__pycache__", ".git", ".hg", ".svn", ".locks", ".no_exist"),
    *(".ipython", ".jupyter", ".matplotlib", ".ipynb_checkpoints"),
    *(".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *("kernel_meta", ".nv", ".triton"),
}
_TOOL_CACHES = {"fontconfig", "jedi", "matplotlib", "mindlineage", "numba", "pip", "torch_extensions", "uv"}
_TOOL_PREFIXES = ("kernel_meta_", "torchinductor_", "pymp-", ".lineage-")
_TOOL_ENDINGS = (".pyc", ".so", ".lock", "-journal", "-wal", "-shm", "pyvenv.cfg", "lock.mdb", "-lock")


def is_excluded_folder(folder: str) -> bool:
    """Returns whether nothing below an absolute folder counts. Models and datasets in `~/.cache` do."""
    inside, parts = os.path.join(folder, ""), folder.split(os.sep)
    if inside.startswith(_SYSTEM) and not inside.startswith(_DATA_IN_SYSTEM):
        return True
    if (cache := os.environ.get("LINEAGE_CACHE_DIR")) and inside.startswith(os.path.join(cache, "")):
        return True
    return any(
        part in _TOOL_FOLDERS
        or part.startswith(_TOOL_PREFIXES)
        or part.endswith((".dist-info", ".egg-info"))
        or (part == "graph_cache" and before.startswith("rank_"))
        or (before in (".cache", "cache") and part in _TOOL_CACHES)
        for before, part in zip(parts, parts[1:])
    )


def is_private_folder(folder: str) -> bool:
    """Returns whether a folder is excluded, but may hold credentials."""
    return folder.startswith("/run/secrets") or not _PRIVATE_FOLDERS.isdisjoint(folder.split(os.sep))


def is_excluded_name(name: str) -> bool:
    """Returns whether a file is compiled code, a lock, a database's journal, or a summary file."""
    is_summary = name.endswith(("_lineage", "_MS")) and "summary." in name
    return is_summary or name.endswith(_TOOL_ENDINGS) or name.startswith(".lineage-")


def is_log(path: str) -> bool:
    """Returns whether a file is named like a log, to which each run adds lines that no other reads."""
    folder, name = os.path.split(path.lower())
    words = "".join(each if each.isalpha() else " " for each in f"{os.path.basename(folder)}/{name}").split()
    return not {"log", "logs", "out", "err"}.isdisjoint(words[-1:]) or not {"log", "logs"}.isdisjoint(words)
