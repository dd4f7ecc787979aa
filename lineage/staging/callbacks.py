"""Callbacks that send results to a bucket while a model trains."""

from __future__ import annotations

import atexit
import ctypes
import logging
import os

from mindspore.train.callback import Callback

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.staging.uploads import ResultUploader
from lineage.storage.urls import location

_log = logging.getLogger("lineage")


class UploadEachEpoch(Callback):  # type: ignore[misc]
    """Starts an upload in the background after each epoch. List it after the callbacks that write files."""

    def __init__(self, uploader: ResultUploader) -> None:
        super().__init__()
        if not isinstance(uploader, ResultUploader):
            raise LineageError(f"UploadEachEpoch takes a ResultUploader, not a {type(uploader).__name__}")
        self._uploader = uploader

    def on_train_epoch_end(self, run_context: object) -> None:
        self._uploader.upload_soon()


class EnvToOpenIEpochEnd(UploadEachEpoch):
    """Uploads `train_dir` after each epoch, and when the training ends, fails or is stopped.

    It raises nothing in `model.train`. What is still unsent when the script ends makes it exit with 1.
    """

    def __init__(self, train_dir: StrPath, obs_train_url: str) -> None:
        super().__init__(ResultUploader(train_dir, location(obs_train_url)))

    def __enter__(self) -> EnvToOpenIEpochEnd:
        self._uploader._begin(may_refuse=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Callbacks that are listed before this one close after it, and the script may go on to save more.
        atexit.unregister(self._upload_at_exit)
        atexit.register(self._upload_at_exit, os.getpid())
        try:
            self._uploader.__exit__(kind, error, traceback)
        except LineageError as failure:
            _log.error("%s (this is tried again when the script ends)", failure)

    def _upload_at_exit(self, pid: int) -> None:
        try:
            if os.getpid() == pid:
                self._uploader.__exit__(None, None, None)
        except LineageError as error:
            _log.error("%s", error)
            _exit_with_failure()


def _exit_with_failure() -> None:
    """Makes the process exit with 1 from `atexit`, where `os._exit` would skip the script's handlers.

    The C library is asked to flush and exit with 1, which it does once Python has wholly shut down.
    """
    if os.name != "posix":
        os._exit(1)
    library = ctypes.CDLL(None)
    library["__cxa_atexit"](library["_exit"], ctypes.c_void_p(1), None)
    library["__cxa_atexit"](library["fflush"], None, None)
