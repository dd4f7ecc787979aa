"""What a process runs on: Python, packages, the system, and a fixed list of variables."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.run import Environment

VARIABLES = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "ASCEND_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "HCCL_DETERMINISTIC",
    "MA_NUM_HOSTS",
    "OMP_NUM_THREADS",
    "PYTHONHASHSEED",
    "RANK_SIZE",
)
_DISTRIBUTION = re.compile(r"([^-]+)-([0-9][^-]*)(?:-py.*)?\.(?:dist|egg)-info")
_CANN_HOMES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_NNAE_HOME")
_CANN_PLACES = tuple(f"/usr/local/Ascend/{each}/latest" for each in ("ascend-toolkit", "nnae", "nnrt"))
_CANN_INFO = "ascend_*_install.info"
_CANN_VERSION = re.compile(r"^version=(\S+)", re.MULTILINE)


def current_environment() -> Environment:
    """Returns this process's environment, without the device, which only the framework can name."""
    found = command_environment({"version": platform.python_version(), "path": sys.path})
    return replace(found, mindspore=getattr(sys.modules.get("mindspore"), "__version__", None))


def command_environment(python: Mapping[str, Any] | None) -> Environment:
    """Returns a command's environment. `python` has the `version` and `path` of its first Python, if any."""
    system = platform.uname()
    return Environment(
        python=python["version"] if python else None,
        platform=f"{system.system}-{system.release}-{system.machine}",
        cann=_cann_version(),
        packages=_package_versions(python["path"]) if python else {},
        variables={name: os.environ[name] for name in VARIABLES if name in os.environ},
    )


def _package_versions(folders: Iterable[str]) -> dict[str, str]:
    """Returns versions by package, from folder names. importlib.metadata would parse a file for each."""
    versions: dict[str, str] = {}
    for folder in folders:
        with contextlib.suppress(OSError):
            for found in filter(None, map(_DISTRIBUTION.fullmatch, sorted(os.listdir(folder or ".")))):
                versions.setdefault(re.sub(r"[_.]+", "-", found[1]).lower(), found[2])
    return dict(sorted(versions.items()))


def _cann_version() -> str | None:
    """Returns the version of the CANN that the variables name, or else of one in a usual place."""
    named = [Path(os.environ[name]) for name in _CANN_HOMES if os.environ.get(name)]
    if operators := os.environ.get("ASCEND_OPP_PATH"):  # Older images set only this, to `<home>/opp`.
        named.append(Path(operators).parent)
    for home in named or map(Path, _CANN_PLACES):
        with contextlib.suppress(OSError):
            # The toolkit keeps the file in a folder for the processor, and nnae at its top.
            for path in sorted([*home.glob(f"*-linux/{_CANN_INFO}"), *home.glob(_CANN_INFO)]):
                if found := _CANN_VERSION.search(path.read_text(errors="replace")):
                    return found[1]
    return None
