"""From any platform's contract to the local paths that a script works with."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lineage.disk import StrPath, cache_folder
from lineage.errors import LineageError
from lineage.staging import contracts
from lineage.staging.backends import storage_for
from lineage.staging.backends.local import walk
from lineage.staging.contracts import given
from lineage.staging.fetching import Input, fetch
from lineage.staging.listing import Due, empty, survey
from lineage.staging.origins import is_marker, tag
from lineage.staging.placing import make_folder
from lineage.staging.ranks import current_rank
from lineage.staging.storage import on_disk
from lineage.staging.urls import identity, is_bucket_url, location

if TYPE_CHECKING:
    from argparse import Namespace

_PLATFORM_SCRATCH = "/cache"
_YES_OR_NO = {"true": True, "false": False}


@dataclass(frozen=True)
class Job:
    """Where a job's inputs are on this node, and where its results go."""

    datasets: Mapping[str, Path]
    """By name, with that of `--data_url` first."""
    pretrained: Mapping[str, Path]
    """By name, with that of `--ckpt_url` first."""
    output: Path
    output_url: str | None
    """None where `output` is the results' final place."""

    @property
    def data(self) -> Path | None:
        """The first dataset."""
        return next(iter(self.datasets.values()), None)


def stage_job(
    flags: Mapping[str, object] | Namespace | None = None,
    *,
    scratch: StrPath | None = None,
    default_output: StrPath = "output",
) -> Job:
    """Bring the job's inputs to this node. Call it on every rank, after MindSpore's `init()`.

    `flags` holds any of data_url, multi_data_url, pretrain_url, ckpt_url and train_url. Without it, they
    are taken from the command line. OpenI's variables fill in what the flags leave out.
    """
    if flags is None:
        flags = contracts.flags_in(sys.argv[1:])
    values = flags if isinstance(flags, Mapping) else vars(flags)
    chosen = {name: text for name in contracts.FLAGS if (text := given(values.get(name)))}
    downloads = contracts.switch("DATA_DOWNLOAD_METHOD", {"MOXING": True, "MOUNT": False})
    root = Path(scratch or os.environ.get("LINEAGE_SCRATCH") or _default_scratch()).absolute()

    # Every mistake that needs no download to find is found before the first.
    data = _placed(_datasets(chosen, downloads), root, "data", downloads and "LOCAL_DATASET_PATH")
    models = _placed(_models(chosen, downloads), root, "pretrain", downloads and "LOCAL_PRETRAIN_MODEL_PATH")
    output, url = _output(chosen, downloads, root, Path(default_output))
    if not current_rank().is_scheduler:
        if url:
            storage_for(url)
        with on_disk(f"make the results folder {output}"):
            make_folder(output)
        for source, target in (*models.items(), *data.items()):
            _stage(source, target)
    return Job(_by_name(data), _by_name(models), output, url)


def _datasets(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    listed = contracts.datasets_in(flags.get("multi_data_url", "[]"), "--multi_data_url")
    if not listed and downloads:
        unpack = contracts.switch("DATASET_NEED_UNZIP", _YES_OR_NO)
        listed = contracts.datasets_in(_variable("DATASET_URL") or "[]", "DATASET_URL", unpack=unpack)
    elif not listed and downloads is False:
        listed = _mounted("LOCAL_DATASET_PATH", loose_files_are_one=True)
    return _first(flags.get("data_url"), Due.FOLDER, listed)


def _models(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    listed = contracts.models_in(flags.get("pretrain_url", "[]"), "--pretrain_url")
    if not listed and downloads:
        unpack = bool(contracts.switch("PRETRAIN_MODEL_NEED_UNZIP", _YES_OR_NO))
        text = _variable("PRETRAIN_MODEL_URL") or "[]"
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
    folder = _variable(variable)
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


def _placed(inputs: list[Input], root: Path, kind: str, variable: str | bool | None) -> dict[Input, Path]:
    """Jobs with other inputs get other folders, so that they can share a scratch disk."""
    named = _variable(variable) if isinstance(variable, str) else None
    folder = Path(named or root / f"{kind}-{tag(*sorted(identity(each.url) for each in inputs))}").absolute()
    return {each: Path(each.url).absolute() if _stays(each) else folder / each.name for each in inputs}


def _stays(source: Input) -> bool:
    return not is_bucket_url(source.url) and not (source.unpack and os.path.isfile(source.url))


def _stage(source: Input, target: Path) -> None:
    if not _stays(source):
        fetch(source, target)
        return
    with on_disk(f"read {source.url}"):
        # A mounted dataset may be too large to list just for this.
        if source.due is not Due.FILE and target.is_dir() and any(walk(source.url)):
            return
    if not survey(source.url, source.due)[0].size:
        raise empty(source.url)


def _output(
    flags: Mapping[str, str], downloads: bool | None, root: Path, default: Path
) -> tuple[Path, str | None]:
    local = _variable("LOCAL_OUTPUT_PATH") if downloads is not None else None
    url = flags.get("train_url") or (_variable("OUTPUT_URL") if downloads else None)
    if url is None:
        if downloads and local:
            raise LineageError(f"OUTPUT_URL is not set, so results in {local} would be lost: set it")
        return Path(local or default).absolute(), None
    url = location(url)
    if not is_bucket_url(url):
        return Path(url).absolute(), None
    return Path(local or root / f"output-{tag(identity(url))}").absolute(), url


def _by_name(placed: Mapping[Input, Path]) -> dict[str, Path]:
    return {source.name: path for source, path in placed.items()}


def _variable(name: str) -> str | None:
    return given(os.environ.get(name))


def _default_scratch() -> Path:
    if os.path.isdir(_PLATFORM_SCRATCH) and os.access(_PLATFORM_SCRATCH, os.W_OK):
        return Path(_PLATFORM_SCRATCH, "mindlineage")
    return cache_folder() / "staging"
