"""A model that is a folder, as `save_pretrained` writes it: its shards, their index and its config."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping

from lineage.disk import Stamp, StrPath, stamp_of
from lineage.provenance.digests import file_digest, folder_digest

_WEIGHTS = re.compile(r"(?!optimizer|scheduler|scaler|\.).*(\.safetensors|\.ckpt|model[\w.-]*\.bin)")
_DESCRIPTION = re.compile(r"(adapter_)?config\.json|.+\.index\.json|param_name_map\.json")
_PRETRAINED = re.compile(
    r"(\w+_)?(model|mindspore)(\.\w+)?(?P<shard>-\d+-of-\d+)?(\.\w+)?\.(safetensors|ckpt|bin)"
)
_HUB_CACHE = re.compile(
    r"/models--(?P<name>[^/]+)/snapshots/(?P<revision>[0-9a-f]{40})(/|$)"  # Hugging Face's.
    r"|/\.mindnlp/model/(?P<path>[^/]+(/[^/]+)?)$"
)


def members_of(folder: StrPath) -> list[str]:
    """Returns the sorted names of the model's files, or none if the folder holds no weights.

    Without weights of its own, those one level below count, as with `rank_0/` or a named adapter.
    """
    own = _listdir_or_empty(folder)
    if not any(map(is_weights, own)):
        parts = (name for name in own if not name.startswith(("checkpoint-", ".")))
        own += [f"{part}/{name}" for part in parts for name in _listdir_or_empty(os.path.join(folder, part))]
    names = [name for name in own if is_weights(name) or _DESCRIPTION.fullmatch(os.path.basename(name))]
    names = [name for name in names if os.path.isfile(os.path.join(folder, name))]
    return sorted(names) if any(map(is_weights, names)) else []


def is_weights(name: str) -> bool:
    """Returns whether a file is named like a model's weights, and not like an optimizer's state."""
    return bool(_WEIGHTS.fullmatch(os.path.basename(name)))


def weight_files(path: StrPath) -> list[str]:
    """Returns the shards of a folder, or the path itself."""
    if not os.path.isdir(path):
        return [os.fspath(path)]
    return [os.path.join(path, name) for name in members_of(path) if is_weights(name)]


def model_of(path: str) -> str:
    """Returns the folder if the file is part of what `save_pretrained` wrote there, or else the file."""
    folder, name = os.path.split(path)
    found = _PRETRAINED.fullmatch(name)
    configs = (os.path.join(folder, each) for each in ("config.json", "adapter_config.json"))
    if not (found and (found["shard"] or any(map(os.path.isfile, configs)))):
        return path
    # A script's own folder may hold a `config.json`, a `best_model.ckpt` and a `last_model.ckpt`.
    is_standard = name.startswith(("model", "mindspore", "adapter_", "pytorch_", "diffusion_pytorch_"))
    are_all_standard = all(_PRETRAINED.fullmatch(os.path.basename(each)) for each in weight_files(folder))
    return folder if is_standard and are_all_standard else path


def folder_stamp(folder: StrPath) -> Stamp | None:
    """Returns one stamp for all members, with their total size. None if there are none."""
    stamps = [stamp for name in members_of(folder) if (stamp := stamp_of(os.path.join(folder, name)))]
    if not stamps:
        return None
    inodes, sizes, times = zip(*stamps)
    return Stamp(hash(inodes), sum(sizes), max(times))


def member_digests(folder: StrPath, digest_of: Callable[[str], str] = file_digest) -> dict[str, str]:
    """Returns `Checkpoint.members`. Raises OSError."""
    return {name: digest_of(os.path.join(folder, name)) for name in members_of(folder)}


def members_digest(members: Mapping[str, str]) -> str:
    """Returns `Checkpoint.digest` of a folder."""
    return folder_digest(sorted(members.items()))


def checkpoint_digest(path: StrPath) -> str:
    """Returns `Checkpoint.digest` of a file or a folder. Raises OSError."""
    return members_digest(member_digests(path)) if os.path.isdir(path) else file_digest(path)


def hub_origin(path: str) -> tuple[str | None, str | None]:
    """Returns the hub name and the revision of a model that lies in a hub's cache."""
    if not (found := _HUB_CACHE.search(path)):
        return None, None
    return found["path"] or found["name"].replace("--", "/", 1), found["revision"]


def _listdir_or_empty(folder: StrPath) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return os.listdir(folder)
    return []
