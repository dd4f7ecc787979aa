"""Callbacks that send results to a bucket while a model trains."""

from __future__ import annotations

import atexit
import logging
import os

from mindspore.train.callback import Callback

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.staging.uploads import ResultUploader
from lineage.storage.urls import location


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
    """Uploads `train_dir` after each epoch, and when the training ends, fails or is stopped."""

    def __init__(self, train_dir: StrPath, obs_train_url: str) -> None:
        super().__init__(ResultUploader(train_dir, location(obs_train_url)))

    def __enter__(self) -> EnvToOpenIEpochEnd:
        self._uploader.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._uploader.__exit__(kind, error, traceback)
        # Callbacks that are listed before this one close after it, and the run's end is written then.
        atexit.unregister(self._sweep)
        atexit.register(self._sweep, os.getpid())

    def _sweep(self, pid: int) -> None:
        try:
            if os.getpid() == pid:
                self._uploader.upload()
        except LineageError as error:
            logging.getLogger("lineage").error("%s", error)
