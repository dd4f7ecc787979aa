"""What a platform tells a job, by flags or by the environment, about its inputs and its output.

`downloads` is True under DATA_DOWNLOAD_METHOD=MOXING, False under MOUNT, and None elsewhere.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lineage.disk import is_marker
from lineage.errors import LineageError
from lineage.staging.archives import without_suffix
from lineage.staging.inputs import Input
from lineage.storage.backend import on_disk, one_line
from lineage.storage.listing import Expected
from lineage.storage.urls import confined, identity, last_name, location

FLAGS = ("data_url", "multi_data_url", "pretrain_url", "ckpt_url", "train_url")
_SIGNS_OF_C2NET = ("grampus_code_file_name", "grampus_code_url")
C2NET_FLAGS = ("model_url", *_SIGNS_OF_C2NET)
_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # JSON can spell these, and no disk can.
_YES_OR_NO = {"true": True, "false": False}


def flags_in(arguments: Sequence[str]) -> dict[str, str]:
    """Returns the platform's flags among a script's own. They are never matched by prefix."""
    found = {}
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        if argument == "--":
            break
        flag, equals, value = argument.partition("=")
        name = flag[2:].replace("-", "_")
        if flag.startswith("--") and name in (*FLAGS, *C2NET_FLAGS):
            found[name] = value if equals or following.startswith("--") else following
    return found


def c2net_results(flags: Mapping[str, str]) -> str | None:
    """Returns a C2Net job's results URL. Elsewhere, scripts use `--model_url` for their own ends."""
    return flags.get("model_url") if any(name in flags for name in _SIGNS_OF_C2NET) else None


def given(value: object) -> str | None:
    """Returns a value as text, or None for each way of saying nothing. A parsed list becomes JSON again."""
    if isinstance(value, (list, tuple, dict)):
        value = json.dumps(value, default=os.fspath)
    text = "" if value is None else os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return None if "".join(text.split()) in ("", "''", '""', "[]", "[{}]") else text.strip()


def single(url: str, expected: Expected) -> Input:
    """Returns the input of a flag that holds one URL."""
    url = location(url)
    name = last_name(url) if last_name(url).strip(".") else "data"
    return _make_input(url, name, url, expected, unpack=None if expected is Expected.FOLDER else False)


def datasets_in(value: object, what: str, *, unpack: bool | None = None) -> list[Input]:
    """Returns the datasets of a JSON list. `unpack` says whether they are archives; else the names tell."""
    expected = Expected.FOLDER if unpack is None else Expected.EITHER
    return distinct(
        _make_input(url, name, what, expected, unpack)
        for url, name in _parse_urls_and_names(value, what, "dataset")
    )


def models_in(value: object, what: str, *, unpack: bool = False) -> list[Input]:
    """Returns the models of a JSON list. With `unpack`, those that are named like archives are unpacked."""
    pairs = _parse_urls_and_names(value, what, "model")
    # A checkpoint beside the archives is not one.
    return distinct(
        _make_input(url, name, what, Expected.EITHER, unpack and _is_archive(url, name))
        for url, name in pairs
    )


def distinct(inputs: Iterable[Input]) -> list[Input]:
    """Drops repeated inputs. Raises LineageError if two different ones would land in one place."""
    kept: list[Input] = []
    for new in inputs:
        rival = next((old for old in kept if _names_overlap(old.name, new.name)), None)
        if rival is None:
            kept.append(new)
        elif (identity(rival.url), rival.name) != (identity(new.url), new.name):
            raise LineageError(f"{rival.url} and {new.url} would both land in {rival.name!r}: rename one")
    return kept


def variable(name: str) -> str | None:
    """Returns an environment variable's value, or None if it says nothing."""
    return given(os.environ.get(name))


def switch(name: str, choices: Mapping[str, bool]) -> bool | None:
    """Returns the choice that an environment variable names, or None. Raises LineageError for other text."""
    text = variable(name) or ""
    spellings = {choice.lower(): value for choice, value in choices.items()}
    if text and text.lower() not in spellings:
        raise LineageError(f"{name} is {text!r}: set it to {' or '.join(choices)}")
    return spellings.get(text.lower())


def _make_input(url: str, name: str, what: str, expected: Expected, unpack: bool | None) -> Input:
    """Returns an input with a checked local name. If `unpack` is None, an archive's suffix decides."""
    if unpack is None:
        unpack = _is_archive(url, name)
    folder = confined(name, what)
    if unpack:
        parent, slash, last = folder.rpartition("/")
        folder = parent + slash + without_suffix(last)
    if not folder or _SURROGATE.search(folder):
        raise LineageError(f"{what}: {name!r} is no name for {url}; give it one")
    return Input(url, folder, Expected.EITHER if unpack else expected, unpack)


def _is_archive(url: str, name: str) -> bool:
    return not url.endswith("/") and any(without_suffix(each) != each for each in (name, last_name(url)))


def _names_overlap(first: str, second: str) -> bool:
    """Returns whether two relative paths are the same, or one lies inside the other."""
    return f"{first}/".startswith(f"{second}/") or f"{second}/".startswith(f"{first}/")


def _parse_urls_and_names(value: object, what: str, noun: str) -> list[tuple[str, str]]:
    text, keys = given(value) or "[]", (f"{noun}_url", f"{noun}_name")
    shape = f'write it as \'[{{"{keys[0]}": "...", "{keys[1]}": "..."}}]\''
    try:
        items = json.loads(text)
    except (RecursionError, ValueError) as error:
        unquoted = text.startswith("[") and '"' not in text and "'" not in text
        cause = "a shell has taken its quotes" if unquoted else str(error)
        raise LineageError(f"{what} is not JSON ({cause}): {shape}, not {_safe_excerpt(text)}") from None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise LineageError(f"{what} is no list of objects: {shape}, not {_safe_excerpt(text)}")
    pairs = []
    for number, item in enumerate(items, 1):
        if not item:
            continue
        for key in keys:
            if not isinstance(item.get(key), str) or not item[key].strip():
                raise LineageError(f"{what}: item {number} has no {key}; {shape}, not {_safe_excerpt(text)}")
        pairs.append((location(item[keys[0]].strip()), item[keys[1]]))
    return pairs


def _safe_excerpt(text: str) -> str:
    """Returns the start of malformed JSON for a message, cut where a secret may begin."""
    # Text that we could not parse cannot be searched for secrets either.
    kept = re.split(r"\?|(?<=://)(?=[^\s\"']*@)", text, maxsplit=1)[0][:120]
    return one_line(kept if kept == text else f"{kept}...")


def datasets_of(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    """Returns the datasets that the flags, or else the platform's variables, name."""
    listed = datasets_in(flags.get("multi_data_url"), "--multi_data_url")
    if not listed and downloads:
        unpack = switch("DATASET_NEED_UNZIP", _YES_OR_NO)
        listed = datasets_in(variable("DATASET_URL"), "DATASET_URL", unpack=unpack)
    elif not listed and downloads is False:
        listed = _mounted_datasets()
    return _prepend_single_url(flags.get("data_url"), Expected.FOLDER, listed)


def models_of(flags: Mapping[str, str], downloads: bool | None) -> list[Input]:
    """Returns the pretrained models that the flags, or else the platform's variables, name."""
    unpack = downloads is not None and bool(switch("PRETRAIN_MODEL_NEED_UNZIP", _YES_OR_NO))
    listed = models_in(flags.get("pretrain_url"), "--pretrain_url", unpack=unpack)
    if not listed and downloads:
        listed = models_in(variable("PRETRAIN_MODEL_URL"), "PRETRAIN_MODEL_URL", unpack=unpack)
    elif not listed and downloads is False:
        listed = _mounted_models(unpack)
    return _prepend_single_url(flags.get("ckpt_url"), Expected.FILE, listed)


def _prepend_single_url(url: str | None, expected: Expected, listed: list[Input]) -> list[Input]:
    """Puts the single URL's input first, and once: OpenI repeats it in the list."""
    if url is None:
        return listed
    first = single(url, expected)
    same = next((each for each in listed if identity(each.url) == identity(first.url)), None)
    while not same and any(each.name.split("/")[0] == first.name for each in listed):
        first = replace(first, name=f"_{first.name}")
    return distinct([same or first, *listed])


def _mounted_datasets() -> list[Input]:
    paths = _mounted_paths("LOCAL_DATASET_PATH")
    inputs = [single(path, Expected.FOLDER) for path in paths]
    folders = [each for each in inputs if os.path.isdir(each.url)]
    taken = {each.name for each in folders}
    archives = [each for each in inputs if each.unpack and each.name not in taken]
    # Loose files are one dataset.
    return [*folders, *archives] or [single(os.path.dirname(path), Expected.FOLDER) for path in paths[:1]]


def _mounted_models(unpack: bool) -> list[Input]:
    paths = _mounted_paths("LOCAL_PRETRAIN_MODEL_PATH")
    archives = {path for path in paths if unpack and os.path.isfile(path) and _is_archive(path, "")}
    inputs = [_make_input(path, last_name(path), path, Expected.EITHER, path in archives) for path in paths]
    # c2net may have unpacked an archive beside it already.
    return [each for each in inputs if not (each.unpack and each.name in map(last_name, paths))]


def _mounted_paths(name: str) -> list[str]:
    """Lists the folder that this environment variable names, without hidden files."""
    folder = variable(name)
    if not folder or not os.path.isdir(folder):
        return []
    with on_disk(f"list {folder}"):
        names = sorted(each for each in os.listdir(folder) if not is_marker(each) and each[0] != ".")
    return [os.path.join(folder, each) for each in names]
