"""OpenCV's images, videos, stored matrices and networks."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import WRITE, Argument
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    cv2 = sys.modules["cv2"]
    read, write = Argument(0, "filename"), Argument(0, "filename", WRITE)
    readers = ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount")
    writers = ("imwrite", "imwritemulti", "imwriteanimation", "imwriteWithMetadata")
    reporting.before_functions(hook, cv2, {**dict.fromkeys(readers, read), **dict.fromkeys(writers, write)})
    classes: dict[str, Any] = {
        "VideoCapture": read,
        "CascadeClassifier": read,
        "VideoWriter": write,
        "FileStorage": _report_file_storage,
    }
    for name, reporter in classes.items():
        reporting.before_native_class(hook, cv2, name, reporter)
    if dnn := getattr(cv2, "dnn", None):
        loaders = (name for name in dir(dnn) if name.startswith("readNet"))
        reporting.before_functions(hook, dnn, dict.fromkeys(loaders, _report_arguments_as_read))
    reporting.mark_as_covered(hook, "cv2")


def _report_file_storage(filename: Any = None, flags: int = 0, *_: Any, **__: Any) -> None:
    reporting.report(filename, WRITE if flags & 3 else reporting.READ)


def _report_arguments_as_read(*args: Any, **kwargs: Any) -> None:
    for each in (*args, *kwargs.values()):
        reporting.report(each, reporting.READ)
