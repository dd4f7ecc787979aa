"""The libraries of HDF5 files, LMDB's databases, images and videos, and safetensors."""

from __future__ import annotations

import os
import sys
from typing import Any

from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import READ, UPDATE, WRITE, Argument, watch
from lineage.integrations.patching import Hook


def in_h5py(hook: Hook) -> None:
    def report_open(file: Any, name: Any = None, mode: Any = "r", *_: Any, **__: Any) -> None:
        reporting.report(name.decode() if isinstance(name, bytes) else name, reporting.flags_of(mode))

    watch(hook, "h5py", {"File.__init__": report_open})
    reporting.mark_as_covered(hook, "h5py")


def in_lmdb(hook: Hook) -> None:
    def report_open(
        path: Any = None, map_size: int = 0, subdir: bool = True, readonly: bool = False, *_: Any, **__: Any
    ) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            path = os.path.join(os.fsdecode(path), "data.mdb") if subdir else os.fsdecode(path)
            reporting.report(path, READ if readonly else UPDATE)

    watch(hook, "lmdb", {"open": report_open, "Environment": report_open})
    reporting.mark_as_covered(hook, "lmdb")


def in_opencv(hook: Hook) -> None:
    def report_storage(filename: Any = None, flags: int = 0, *_: Any, **__: Any) -> None:
        reporting.report(filename, WRITE if flags & 3 else READ)

    readers = ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount")
    writers = ("imwrite", "imwritemulti", "imwriteanimation", "imwriteWithMetadata")
    reads = dict.fromkeys((*readers, "VideoCapture", "CascadeClassifier"), Argument(0, "filename"))
    writes = dict.fromkeys((*writers, "VideoWriter"), Argument(0, "filename", WRITE))
    watch(hook, "cv2", {**reads, **writes, "FileStorage": report_storage})
    if dnn := getattr(sys.modules["cv2"], "dnn", None):
        loaders = (name for name in dir(dnn) if name.startswith("readNet"))
        watch(hook, "cv2.dnn", dict.fromkeys(loaders, reporting.report_all_as_read))
    reporting.mark_as_covered(hook, "cv2")


def in_safetensors(hook: Hook) -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] == "safetensors" and "._" not in name:
            watch(hook, name, {"safe_open": Argument(0, "filename")})
    watch(hook, "safetensors", {"serialize_file": Argument(1, "filename", WRITE)})
    reporting.mark_as_covered(hook, "safetensors")
