"""`lineage.autolog()`, and its twin that `lineage run` calls when a process has imported a library."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.integrations import INTEGRATIONS
from lineage.integrations.patching import Hook, install
from lineage.launch.startup import _lineage_early
from lineage.recording.request import Request, patterns_of

_script: object = None


def autolog(
    folder: StrPath | None = None, *, metrics: Mapping[str, str] | None = None, snapshot: bool = True
) -> None:
    """Records every training of this process from now on. Call it before or after `import mindspore`.

    The first goes to `folder`, if that holds no run yet, and any other to a new folder below it. Without
    `folder`, each gets a new one under `runs`. `metrics` names metrics that the script only prints, as in
    `{"accuracy": r"Accuracy: ([0-9.]+)"}`. `snapshot=False` keeps the source out of the run.
    """
    from lineage.recording.active import active

    request = Request.from_variables()
    if folder is not None:
        path = os.fsdecode(folder) if isinstance(folder, (str, os.PathLike)) else ""
        if not path or "://" in path:
            raise LineageError(f"folder must be the path of a local folder, not {folder!r}")
        request = replace(request, base=os.path.abspath(os.path.expanduser(folder)), may_use_base=True)
    if not isinstance(metrics, (Mapping, type(None))):
        raise LineageError(f"metrics must be a dict of names and patterns, not {type(metrics).__name__}")
    words = (f"{name}={getattr(each, 'pattern', each)}" for name, each in (metrics or {}).items())
    request = replace(request, metrics={**request.metrics, **patterns_of(words)})
    request.check_base()
    if not snapshot:
        os.environ["LINEAGE_SNAPSHOT"] = "0"
    if os.environ.get("MS_ROLE") != "MS_SCHED":
        _follow_script()
        _startup_module().watch(INTEGRATIONS)
    active.request = request


def install_integration(name: str) -> None:
    """Installs one of `INTEGRATIONS`. The first that can start a run has the script followed to its end."""
    install(name)
    # Our own imports load libraries too, such as argparse, while that module is still incomplete.
    if hasattr(sys.modules.get("lineage.recording.active"), "active"):
        with Hook("anything without edits").installing():
            _follow_script()


def _follow_script() -> None:
    """Starts, once, to watch the script's files, console and end."""
    global _script
    if _script is None:
        from lineage.launch.script import Script
        from lineage.provenance.file_access.watching import watch_files
        from lineage.recording.active import active

        watch_files()
        active.request = Request.from_variables()
        _script = script = Script(_startup_module())
        script.install()


def _startup_module() -> ModuleType:
    """Returns the start-up module, which `lineage run` has already loaded under another name."""
    return sys.modules.get("_lineage_early", _lineage_early)
