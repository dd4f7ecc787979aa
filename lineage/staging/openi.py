"""The helpers of OpenI's example scripts, under their own names. Unlike the originals, they raise on failure.

Every rank may call them: one process of a node downloads, and the others wait for it.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.lazy import lazy_exports
from lineage.process.ranks import current_rank
from lineage.staging import contracts
from lineage.staging.clashes import upload_one
from lineage.staging.inputs import Input, fetch
from lineage.staging.uploads import upload_folder
from lineage.storage.copying import copy_file, copy_folder
from lineage.storage.listing import Expected
from lineage.storage.urls import is_bucket_url, last_name, location

if TYPE_CHECKING:
    from lineage.staging.callbacks import EnvToOpenIEpochEnd as EnvToOpenIEpochEnd

# The callback is public too, but listing it would make `import *` load MindSpore.
__all__ = [
    "c2net_multidataset_to_env",
    "env_to_openi",
    "obs_copy_file",
    "obs_copy_folder",
    "openi_dataset_to_Env",
    "openi_multidataset_to_env",
    "pretrain_to_env",
]

__getattr__, __dir__ = lazy_exports(__name__)


def openi_dataset_to_Env(data_url: str, data_dir: StrPath) -> None:
    """Makes `data_dir` a copy of the folder at `data_url`."""
    _fetch_unless_scheduler(contracts.single(data_url, Expected.FOLDER), data_dir)


def openi_multidataset_to_env(multi_data_url: str, data_dir: StrPath) -> None:
    """Puts each dataset of the JSON list in `data_dir/<name>/`."""
    _fetch_into_folder(contracts.datasets_in(multi_data_url, "multi_data_url"), data_dir)


def c2net_multidataset_to_env(multi_data_url: str, data_dir: StrPath) -> None:
    """Unpacks each archive of the JSON list: `x.zip` or `x.tar.gz` goes to `data_dir/x/`."""
    _fetch_into_folder(contracts.datasets_in(multi_data_url, "multi_data_url", unpack=True), data_dir)


def pretrain_to_env(pretrain_url: str, pretrain_dir: StrPath) -> None:
    """Puts each model of the JSON list at `pretrain_dir/<name>`."""
    _fetch_into_folder(contracts.models_in(pretrain_url, "pretrain_url"), pretrain_dir)


def env_to_openi(train_dir: StrPath, train_url: str) -> None:
    """Uploads the files of `train_dir` that this node has not sent yet, lineage files first."""
    if not current_rank().is_scheduler:
        upload_folder(train_dir, train_url)


def obs_copy_file(src: StrPath, dst: StrPath) -> None:
    """Copies one file in any direction. `dst` is its full new name. An upload replaces no other job's."""
    if _is_download(src, dst) and not os.fspath(dst).endswith("/"):
        _fetch_unless_scheduler(contracts.single(os.fspath(src), Expected.FILE), dst)
    elif current_rank().is_scheduler:
        return
    elif is_bucket_url(dst) and os.path.isfile(src):
        upload_one(Path(src), location(dst))
    else:
        copy_file(src, dst)


def obs_copy_folder(src: StrPath, dst: StrPath) -> None:
    """Copies what a folder holds into another, in any direction. An upload replaces no other job's file."""
    if _is_download(src, dst):
        url = location(src)
        _fetch_unless_scheduler(Input(url, last_name(url), Expected.FOLDER), dst, merge=True)
    elif current_rank().is_scheduler:
        return
    elif is_bucket_url(dst) and not is_bucket_url(src):
        upload_folder(src, dst, everything=True)
    else:
        copy_folder(src, dst)


def _is_download(source: StrPath, destination: StrPath) -> bool:
    return is_bucket_url(source) and not is_bucket_url(destination)


def _fetch_into_folder(inputs: list[Input], folder: StrPath) -> None:
    for source in inputs:
        _fetch_unless_scheduler(source, _require_local_path(folder) / source.name)


def _fetch_unless_scheduler(source: Input, target: StrPath, *, merge: bool = False) -> None:
    if not current_rank().is_scheduler:
        fetch(source, _require_local_path(target), merge=merge)


def _require_local_path(path: StrPath) -> Path:
    text = location(path)
    if is_bucket_url(text):
        raise LineageError(f"{text} is no local folder: give the URL first, and then the folder")
    return Path(text)
