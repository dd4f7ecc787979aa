"""From any platform's contract to the local paths that a script works with."""

from __future__ import annotations

import itertools
import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lineage.disk import StrPath, cache_folder, make_folders
from lineage.errors import LineageError
from lineage.process.ranks import current_rank
from lineage.provenance.origins import tag
from lineage.staging import contracts
from lineage.staging.contracts import datasets_of, given, models_of, variable
from lineage.staging.election import InUseError
from lineage.staging.inputs import Input, fetch, remove_unused
from lineage.staging.ledger import note_leftovers
from lineage.storage.backend import on_disk
from lineage.storage.copying import check_writable
from lineage.storage.listing import Expected, empty, survey
from lineage.storage.local import walk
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
    """Brings the job's inputs to this node, and returns their paths. Call it on every rank, after `init()`.

    `flags` holds any of data_url, multi_data_url, pretrain_url, ckpt_url and train_url. Without it, they
    are taken from the command line. OpenI's variables fill in what the flags leave out. In a C2Net job,
    results go to model_url. Raises LineageError, with the URL and the cause, for an input that cannot be had.
    """
    given_flags: Mapping[str, object] = contracts.flags_in(sys.argv[1:])
    if flags is not None:
        # A script's own parser seldom knows the flags by which a C2Net job is told apart.
        values = flags if isinstance(flags, Mapping) else vars(flags)
        c2net = {name: given(values.get(name)) or given_flags.get(name) for name in contracts.C2NET_FLAGS}
        given_flags = {**values, **c2net}
    names = (*contracts.FLAGS, *contracts.C2NET_FLAGS)
    chosen = {name: text for name in names if (text := given(given_flags.get(name)))}
    downloads = contracts.switch("DATA_DOWNLOAD_METHOD", {"MOXING": True, "MOUNT": False})
    root = Path(scratch or os.environ.get("LINEAGE_SCRATCH") or _default_scratch()).absolute()
    data_folder = variable("LOCAL_DATASET_PATH") if downloads else None
    model_folder = variable("LOCAL_PRETRAIN_MODEL_PATH") if downloads else None

    # Every mistake that needs no download to find is found before the first.
    data, models = datasets_of(chosen, downloads), models_of(chosen, downloads)
    output, url = _output_folder_and_url(chosen, downloads, root, Path(default_output))
    if not current_rank().is_scheduler:
        _make_writable_output(output, url)
    pretrained = _stage_inputs(models, root, "pretrain", model_folder)
    return Job(_stage_inputs(data, root, "data", data_folder), pretrained, output, url)


def _make_writable_output(output: Path, url: str | None) -> None:
    if url:
        check_writable(url)
    with on_disk(f"make the results folder {output}"):
        make_folders(output)
        if url:
            note_leftovers(output, url)
    if not os.access(output, os.W_OK | os.X_OK):
        raise LineageError(f"{output} is not writable: choose another --train_url")


def _stage_inputs(inputs: list[Input], root: Path, kind: str, named: str | None) -> dict[str, Path]:
    """Brings inputs to the `named` folder, or to one named after their URLs, so jobs can share a disk."""
    first = Path(named or root / f"{kind}-{tag(*sorted(identity(each.url) for each in inputs))}").absolute()
    if current_rank().is_scheduler:
        return _local_paths(inputs, first)
    # A numbered folder is taken while a running job still uses an older copy of the same source.
    for folder in itertools.chain([first], (Path(f"{first}-{number}") for number in itertools.count(2))):
        placed = _local_paths(inputs, folder)
        try:
            for source in inputs:
                _stage_input(source, placed[source.name])
            break
        except InUseError:
            if named:
                raise
    for other in () if named else root.glob(f"{first.name}*"):
        for source in inputs:
            remove_unused(other / source.name)
    return placed


def _local_paths(inputs: list[Input], folder: Path) -> dict[str, Path]:
    return {
        each.name: Path(each.url).absolute() if _is_used_in_place(each) else folder / each.name
        for each in inputs
    }


def _is_used_in_place(source: Input) -> bool:
    """Returns whether an input needs no copy, being local and no archive."""
    return not is_bucket_url(source.url) and not (source.unpack and os.path.isfile(source.url))


def _stage_input(source: Input, target: Path) -> None:
    """Copies an input to `target`, or checks that a local one exists and is not empty."""
    if not _is_used_in_place(source):
        fetch(source, target)
        return
    with on_disk(f"read {source.url}"):
        # A mounted dataset may be too large to list just for this.
        if source.expected is not Expected.FILE and target.is_dir() and any(walk(source.url)):
            return
    if not survey(source.url, source.expected)[0].size:
        raise empty(source.url)


def _output_folder_and_url(
    flags: Mapping[str, str], downloads: bool | None, root: Path, default: Path
) -> tuple[Path, str | None]:
    local = variable("LOCAL_OUTPUT_PATH") if downloads is not None else None
    url = flags.get("train_url") or (variable("OUTPUT_URL") if downloads else None)
    if c2net := contracts.c2net_results(flags):
        if url and not is_bucket_url(url):
            local = location(url)
        elif not local and root.parent == Path(_PLATFORM_SCRATCH):
            local = f"{_PLATFORM_SCRATCH}/output"
        url = c2net
    if url is None:
        if downloads and local:
            logging.getLogger("lineage").warning("OUTPUT_URL is not set, so results will stay in %s", local)
        return Path(local or default).absolute(), None
    url = location(url)
    if not is_bucket_url(url):
        return Path(url).absolute(), None
    return Path(local or root / f"output-{tag(identity(url))}").absolute(), url


def _default_scratch() -> Path:
    if os.path.isdir(_PLATFORM_SCRATCH) and os.access(_PLATFORM_SCRATCH, os.W_OK):
        return Path(_PLATFORM_SCRATCH, "mindlineage")
    return cache_folder() / "staging"
