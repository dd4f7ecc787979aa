"""Unpacking an archive that someone else made, inside its folder and within limits."""

from __future__ import annotations

import contextlib
import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from lineage.disk import is_marker, make_folders
from lineage.errors import LineageError
from lineage.staging.archives import ArchiveError, Member, members
from lineage.storage.backend import one_line
from lineage.storage.placing import require_space
from lineage.storage.progress import Progress
from lineage.storage.urls import confined
from lineage.variables import ARCHIVE_BYTES, ARCHIVE_MEMBERS

_DAMAGE: list[type[Exception]] = [
    EOFError,
    UnicodeError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
]
# Many hand-built Pythons lack it.
with contextlib.suppress(ImportError):
    import lzma

    _DAMAGE.append(lzma.LZMAError)

_WORTH_A_SPACE_CHECK = 1 << 20


def unpack(archive: Path, folder: Path, url: str) -> None:
    """Unpacks into `folder`, which must be new. The caller clears up after a failure."""
    folder.mkdir()
    try:
        _extract_all(archive, folder, url)
    except ArchiveError as error:
        raise LineageError(one_line(f"cannot unpack {url}: {error}")) from None
    except NotImplementedError as error:
        raise LineageError(f"cannot unpack {url}: {error}; pack it as a plain zip or tar.gz") from None
    except tuple(_DAMAGE) as error:
        raise LineageError(
            one_line(f"cannot unpack {url}: it is damaged ({error}); upload it again")
        ) from None


def _extract_all(archive: Path, folder: Path, url: str) -> None:
    allowance = _SizeLimits(folder)
    symlinks: dict[str, str] = {}
    with open(archive, "rb") as file, Progress(f"unpack {url}", archive.stat().st_size) as progress:
        position = 0
        for member in members(archive, file, allowance.spend):
            name = confined(member.name, url)
            # The Finder's notes have the names of the images that they describe, and break loaders.
            if not name or any(part == "__MACOSX" or is_marker(part) for part in name.split("/")):
                continue
            if member.kind == "symlink":
                symlinks[name] = member.link
            else:
                _extract_member(member, folder, name, url)
            progress.advance(file.tell() - position)
            position = file.tell()
    _make_symlinks(folder, symlinks)


class _SizeLimits:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._left = {setting: setting.read() for setting in (ARCHIVE_MEMBERS, ARCHIVE_BYTES)}

    def spend(self, count: int, size: int) -> None:
        for setting, spent, unit in ((ARCHIVE_MEMBERS, count, "members"), (ARCHIVE_BYTES, size, "bytes")):
            self._left[setting] -= max(spent, 0)
            if self._left[setting] < 0:
                limit = f"{setting.read():,} {unit}"
                raise ArchiveError(f"it holds more than {limit}; if you trust it, raise {setting.variable}")
        if size >= _WORTH_A_SPACE_CHECK:
            require_space(self._folder, size)


def _extract_member(member: Member, folder: Path, name: str, url: str) -> None:
    path = folder / name
    if member.kind == "special":
        raise ArchiveError(f"{name!r} is a device or a pipe; pack only files and folders")
    make_folders(path if member.kind == "folder" else path.parent)
    if member.kind == "hardlink":
        original = folder / confined(member.link, url)
        if original != path:
            path.unlink(missing_ok=True)
            os.link(original, path)
    elif member.kind == "file":
        # A later member of the same name must not write through a hard link.
        path.unlink(missing_ok=True)
        with member.open() as content, open(path, "wb") as file:
            shutil.copyfileobj(content, file, 1 << 20)


def _make_symlinks(folder: Path, symlinks: dict[str, str]) -> None:
    """Makes the symbolic links. It comes last, so that no member is written through one."""
    for name in symlinks:
        make_folders((folder / name).parent)
    for name, link in symlinks.items():
        if os.path.lexists(folder / name) or not link or "\0" in link:
            raise ArchiveError(f"the link {name!r} is empty or has another member's name; remove it")
        os.symlink(link, folder / name)
    inside = Path(os.path.realpath(folder))
    for name, link in symlinks.items():
        written = os.path.normpath(os.path.join(os.path.dirname(name), link))
        leaves = os.path.isabs(link) or written.split(os.sep)[0] == ".."
        if leaves or not Path(os.path.realpath(folder / name)).is_relative_to(inside):
            raise ArchiveError(f"the link {name!r} leads outside its folder; pack the file itself")
