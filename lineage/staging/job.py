"""From any platform's contract to the local paths that a script works with."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lineage.disk import StrPath, cache_folder
from lineage.process.ranks import current_rank
from lineage.provenance.origins import tag
from lineage.staging import contracts
from lineage.staging.contracts import datasets_of, given, models_of, variable
from lineage.staging.inputs import Input, fetch
from lineage.storage.backend import on_disk
from lineage.storage.listing import Expected, empty, storage_for, survey
from lineage.storage.local import walk
from lineage.storage.placing import make_folder
from lineage.storage.urls import identity, is_bucket_url, location

if TYPE_CHECKING:
    from argparse import Namespace

_PLATFORM_SCRATCH = "/cache"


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
    data_folder = variable("LOCAL_DATASET_PATH") if downloads else None
    model_folder = variable("LOCAL_PRETRAIN_MODEL_PATH") if downloads else None

    # Every mistake that needs no download to find is found before the first.
    data = _placed(datasets_of(chosen, downloads), root, "data", data_folder)
    models = _placed(models_of(chosen, downloads), root, "pretrain", model_folder)
    output, url = _output(chosen, downloads, root, Path(default_output))
    if not current_rank().is_scheduler:
        if url:
            storage_for(url)
        with on_disk(f"make the results folder {output}"):
            make_folder(output)
        for source, target in (*models.items(), *data.items()):
            _stage(source, target)
    return Job(_by_name(data), _by_name(models), output, url)


def _placed(inputs: list[Input], root: Path, kind: str, named: str | None) -> dict[Input, Path]:
    """Jobs with other inputs get other folders, so that they can share a scratch disk."""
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
        if source.expected is not Expected.FILE and target.is_dir() and any(walk(source.url)):
            return
    if not survey(source.url, source.expected)[0].size:
        raise empty(source.url)


def _output(
    flags: Mapping[str, str], downloads: bool | None, root: Path, default: Path
) -> tuple[Path, str | None]:
    local = variable("LOCAL_OUTPUT_PATH") if downloads is not None else None
    url = flags.get("train_url") or (variable("OUTPUT_URL") if downloads else None)
    if url is None:
        if downloads and local:
            logging.getLogger("lineage").warning("OUTPUT_URL is not set, so results will stay in %s", local)
        return Path(local or default).absolute(), None
    url = location(url)
    if not is_bucket_url(url):
        return Path(url).absolute(), None
    return Path(local or root / f"output-{tag(identity(url))}").absolute(), url


def _by_name(placed: Mapping[Input, Path]) -> dict[str, Path]:
    return {source.name: path for source, path in placed.items()}


def _default_scratch() -> Path:
    if os.path.isdir(_PLATFORM_SCRATCH) and os.access(_PLATFORM_SCRATCH, os.W_OK):
        return Path(_PLATFORM_SCRATCH, "mindlineage")
    return cache_folder() / "staging"
