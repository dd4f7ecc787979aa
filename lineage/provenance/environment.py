"""What a process runs on: Python, packages, the system, and a fixed list of variables."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys
from pathlib import Path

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
    """Without the device, which only MindSpore can name."""
    system = platform.uname()
    return Environment(
        python=platform.python_version(),
        mindspore=getattr(sys.modules.get("mindspore"), "__version__", None),
        platform=f"{system.system}-{system.release}-{system.machine}",
        cann=_cann_version(),
        packages=_packages(),
        variables={name: os.environ[name] for name in VARIABLES if name in os.environ},
    )


def _packages() -> dict[str, str]:
    """Versions by package, read from folder names. importlib.metadata would parse a file for each."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for found in filter(None, map(_DISTRIBUTION.fullmatch, sorted(os.listdir(folder or ".")))):
                versions.setdefault(re.sub(r"[_.]+", "-", found[1]).lower(), found[2])
    return dict(sorted(versions.items()))


def _cann_version() -> str | None:
    """Of the installation that the variables name, or else of one in a usual place."""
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
