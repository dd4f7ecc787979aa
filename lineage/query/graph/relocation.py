"""Where the files that a run recorded are now: in a copy of it, in a project that moved, or in a bucket."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lineage.errors import LineageError
from lineage.query.graph.files import written_by
from lineage.run import Checkpoint, Run
from lineage.storage.listing import list_files, stat_file
from lineage.storage.urls import identity, is_bucket_url, split
from lineage.storage.waiting import as_query

_PATHS_TRIED = 50
_LEVELS_ABOVE = 2
PACK_MANIFEST = "lineage-pack.json"


def packed_files(folder: str) -> dict[str, str] | None:
    """Returns the path of each file, by its digest, of the unpacked pack that a folder lies in, if any."""
    here = Path(os.path.abspath(folder))
    top = next((each for each in (here, *here.parents) if os.path.isfile(each / PACK_MANIFEST)), None)
    if top is None:
        return None
    try:
        files = json.loads((top / PACK_MANIFEST).read_bytes())["files"]
        return {digest: str(top / name) for digest, name in files.items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LineageError(f"{top / PACK_MANIFEST} is damaged; unpack the pack again") from error


def local_places(run: Run, inputs: Collection[str], is_same: Callable[[str, str], bool]) -> dict[str, str]:
    """Returns the new path of each of the run's files and `inputs` that has moved with the run.

    A file that belongs to a copy is looked for only there, even if the original still exists.
    `is_same` tells whether a recorded path's content is at another path.
    """
    here = Path(os.path.realpath(run.folder))
    outputs = {Path(each.path): each for each in written_by(run) if not each.rotated}
    paths = {Path(each): each for each in (*inputs, *(each.path for each in written_by(run)))}
    places: dict[Path, Path] = {}
    old = _original_folder(run, here, paths)
    if old:
        places.update(_rebase_paths(paths, old, here))
    elif old := _folder_of_outputs(here, outputs):
        moved = _rebase_paths(paths, old, here)
        places.update({path: new for path, new in moved.items() if path in outputs or os.path.exists(new)})
    # The folders above may have come along, as far up as the names agree.
    new = here
    while old and old.name and old.name == new.name:
        old, new = old.parent, new.parent
        moved = _rebase_paths(paths.keys() - places.keys(), old, new)
        kept_folders = [
            place.parent for path, place in moved.items() if path in outputs and place.parent != new
        ]
        if any(map(os.path.exists, (*moved.values(), *kept_folders))):
            places.update(moved)
    lost = [path for path in paths if path not in places and not os.path.exists(path)]
    for old, new in _likely_moves(lost, here, lambda path, place: is_same(paths[path], str(place))):
        places = {**_rebase_paths(lost, old, new), **places}
    return {paths[path]: str(place) for path, place in places.items() if place != path}


def _rebase_paths(paths: Collection[Path], old: Path, new: Path) -> dict[Path, Path]:
    return {path: new / path.relative_to(old) for path in paths if path.is_relative_to(old)}


def _original_folder(run: Run, here: Path, paths: Collection[Path]) -> Path | None:
    """Returns the folder that `here` is a copy of: it has the same record, nearer to the recorded paths."""
    folders = {folder for path in paths for folder in path.parents}
    for folder in sorted(folders, key=lambda each: (-len(each.parts), each)):
        if here.is_relative_to(folder) and not _has_copy_of_record(folder, run, here):
            return None
        for start in range(len(here.parts), 0, -1):
            if _has_copy_of_record(candidate := folder.joinpath(*here.parts[start:]), run, here):
                return candidate
    return None


def _has_copy_of_record(folder: Path, run: Run, here: Path) -> bool:
    """Tells whether `folder` is another folder than `here` that holds one of the run's lineage files."""
    return any(os.path.exists(folder / name) for name in run.files) and not folder.samefile(here)


def _folder_of_outputs(here: Path, outputs: dict[Path, Checkpoint]) -> Path | None:
    """Returns the folder in which the run wrote files that are now inside `here`."""
    if any(path.is_relative_to(here) for path in outputs):
        return None
    for folder in sorted({each for path in outputs for each in path.parents}, key=lambda each: each.parts):
        moved = _rebase_paths(outputs, folder, here)
        # A file that is still in its place may be a later run's, or the one here may be a stray copy.
        staying = [path for path in moved if os.path.exists(path)]
        came_along = folder.name == here.name or all(
            _has_recorded_size(outputs[path], moved[path]) for path in staying
        )
        if came_along and any(map(os.path.exists, moved.values())):
            return folder
    return None


def _has_recorded_size(file: Checkpoint, place: Path) -> bool:
    return os.path.isdir(place) or (os.path.isfile(place) and file.size in (None, os.path.getsize(place)))


def _likely_moves(
    lost: list[Path], here: Path, is_same: Callable[[Path, Path], bool]
) -> Iterator[tuple[Path, Path]]:
    """Yields (old folder, new folder) for lost paths that are found around the run, likeliest first."""
    found: defaultdict[tuple[Path, Path], list[tuple[Path, Path]]] = defaultdict(list)
    for path in lost[:: len(lost) // _PATHS_TRIED + 1]:
        for old in (each for each in path.parents if not here.is_relative_to(each)):
            for new in (here, *here.parents)[:-1]:
                if os.path.exists(place := new / path.relative_to(old)):
                    found[old, new].append((path, place))
    for (old, new), hits in sorted(found.items(), key=lambda each: (-len(each[1]), len(each[0][0].parts))):
        path, place = hits[0]
        # One folder of a common name, such as `data`, is no reason to read terabytes.
        if len(hits) > 1 or ((place.parent != new or os.path.isfile(place)) and is_same(path, place)):
            yield old, new


class BucketFiles:
    """The files of the runs below a bucket URL, from one listing."""

    def __init__(self, root: str) -> None:
        self._root = f"{identity(root)}/"
        with as_query():
            entries = list_files(f"{root.rstrip('/')}/")
        self._sizes: dict[str, int | None] = {self._root + each.name: each.size for each in entries}
        self._folders = {url[:end] for url in self._sizes for end, char in enumerate(url) if char == "/"}

    def with_urls(self, run: Run, files: Iterable[Checkpoint]) -> tuple[Checkpoint, ...]:
        """Returns the run's files, each with a URL only if the bucket has that version of it now."""
        latest = {each.path: each.digest for each in written_by(run)}
        return tuple(
            replace(each, url=self.url_of(run, each) if latest.get(each.path) == each.digest else None)
            for each in files
        )

    def url_of(self, run: Run, file: Checkpoint) -> str | None:
        """Returns the URL of a checkpoint or an artifact of the run, or None if the bucket lacks it."""
        parts, home = PurePosixPath(file.path).parts, run.folder.rstrip("/")
        tails = ["/".join(parts[start:]) for start in range(parts[:1] == ("/",), len(parts))]
        for url in (f"{home}/{tail}" for tail in tails):
            if self._size_of(url) is not None or identity(url) in self._folders:
                return url
        if file.url and self._size_of(file.url) is not None and not self._is_in_copy_of_run(file.url, run):
            return file.url
        # A job's results may hold the run's folder beside that of its checkpoints.
        for level in range(1, min(_LEVELS_ABOVE, len(PurePosixPath(split(home)[1]).parts)) + 1):
            for tail in () if file.rotated else tails[-_LEVELS_ABOVE - 1 :]:
                url = f"{home.rsplit('/', level)[0]}/{tail}"
                if file.size and self._size_of(url) == file.size and not self._is_in_copy_of_run(url, run):
                    return url
        return None

    def _is_in_copy_of_run(self, url: str, run: Run) -> bool:
        """Tells whether the URL lies in another folder that has this run's record too."""
        folders = [url.rsplit("/", level)[0] for level in range(1, split(url)[1].count("/") + 2)]
        others = [each for each in folders if identity(each) != identity(run.folder)]
        return any(self._size_of(f"{folder}/{name}") for folder in others for name in run.files[:1])

    def _size_of(self, url: str) -> int | None:
        """Returns the size of the object at a URL, or None if there is none."""
        key = identity(url)
        if key not in self._sizes and not key.startswith(self._root) and is_bucket_url(url):
            with as_query():
                entry = stat_file(url)
            self._sizes[key] = entry.size if entry else None
        return self._sizes.get(key)
