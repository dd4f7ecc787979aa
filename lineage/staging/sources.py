"""A job's inputs, out of its flags and OpenI's variables.

`downloads` is True under DATA_DOWNLOAD_METHOD=MOXING, False under MOUNT, and None elsewhere.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from lineage.staging import contracts
from lineage.staging.fetching import Input
from lineage.staging.listing import Due
from lineage.staging.origins import is_marker
from lineage.staging.storage import on_disk
from lineage.staging.urls import identity

_YES_OR_NO = {"true": True, "false": False}


def datasets_of(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    listed = contracts.datasets_in(flags.get("multi_data_url", "[]"), "--multi_data_url")
    if not listed and downloads:
        unpack = contracts.switch("DATASET_NEED_UNZIP", _YES_OR_NO)
        listed = contracts.datasets_in(
            contracts.variable("DATASET_URL") or "[]", "DATASET_URL", unpack=unpack
        )
    elif not listed and downloads is False:
        listed = _mounted("LOCAL_DATASET_PATH", loose_files_are_one=True)
    return _first(flags.get("data_url"), Due.FOLDER, listed)


def models_of(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    listed = contracts.models_in(flags.get("pretrain_url", "[]"), "--pretrain_url")
    if not listed and downloads:
        unpack = bool(contracts.switch("PRETRAIN_MODEL_NEED_UNZIP", _YES_OR_NO))
        text = contracts.variable("PRETRAIN_MODEL_URL") or "[]"
        listed = contracts.models_in(text, "PRETRAIN_MODEL_URL", unpack=unpack)
    elif not listed and downloads is False:
        listed = _mounted("LOCAL_PRETRAIN_MODEL_PATH", loose_files_are_one=False)
    return _first(flags.get("ckpt_url"), Due.FILE, listed)


def _first(url: str | None, due: Due, listed: list[Input]) -> list[Input]:
    """OpenI repeats the first item of a list in the flag for a single URL."""
    if url is None:
        return listed
    first = contracts.single(url, due)
    same = next((each for each in listed if identity(each.url) == identity(first.url)), None)
    while not same and any(each.name.split("/")[0] == first.name for each in listed):
        first = replace(first, name=f"_{first.name}")
    return contracts.distinct([same or first, *listed])


def _mounted(variable: str, *, loose_files_are_one: bool) -> list[Input]:
    folder = contracts.variable(variable)
    if not folder or not os.path.isdir(folder):
        return []
    with on_disk(f"list {folder}"):
        names = sorted(name for name in os.listdir(folder) if not is_marker(name) and name[0] != ".")
    paths = [os.path.join(folder, name) for name in names]
    if not loose_files_are_one:
        return [contracts.single(path, Due.EITHER) for path in paths]
    inputs = [contracts.single(path, Due.FOLDER) for path in paths]
    folders = [each for each in inputs if os.path.isdir(each.url)]
    taken = {each.name for each in folders}
    archives = [each for each in inputs if each.unpack and each.name not in taken]
    return [*folders, *archives] or ([contracts.single(folder, Due.FOLDER)] if paths else [])
