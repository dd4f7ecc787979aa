"""The members of zip and tar archives, under the names that their makers saw."""

from __future__ import annotations

import enum
import functools
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MOST_PADDING_BYTES = 16 << 20
_ZIP_ENCRYPTED = 0x1
_ZIP_UTF8 = 0x800


class Kind(enum.Enum):
    FILE = enum.auto()
    FOLDER = enum.auto()
    SYMLINK = enum.auto()
    HARD_LINK = enum.auto()
    SPECIAL = enum.auto()


@dataclass(frozen=True)
class Member:
    name: str
    kind: Kind
    size: int
    open: Callable[[], Any]
    link: str = ""


class ArchiveError(Exception):
    """The text is the cause and the cure."""


def without_suffix(name: str) -> str:
    """`x` for `x.zip` and `x.tar.gz`. Other names stay as they are."""
    for suffix in _SUFFIXES:
        if name.lower().endswith(suffix) and name[: -len(suffix)].strip("."):
            return name[: -len(suffix)]
    return name


def members(path: Path, file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    """`announce` gets the number and the size of members as soon as they are known."""
    # The content decides, and tar goes first: a tar that ends with a zip passes for one.
    if file.read(2) != b"PK" and tarfile.is_tarfile(path):
        file.seek(0)
        return _tar_members(file, announce)
    if zipfile.is_zipfile(file):
        return _zip_members(file, announce)
    raise ArchiveError("it is no whole zip or tar archive; pack and upload it again")


def _zip_members(file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        infos = archive.infolist()
        announce(len(infos), sum(info.file_size for info in infos))
        unmarked = [info for info in infos if not info.flag_bits & _ZIP_UTF8]
        # One name may be valid in two encodings, where all the names together are not.
        encoding = _encoding_of(b"\n".join(info.orig_filename.encode("cp437") for info in unmarked))
        for info in infos:
            if info.flag_bits & _ZIP_ENCRYPTED:
                raise ArchiveError("it needs a password; pack it without one")
            name = info.orig_filename
            if not info.flag_bits & _ZIP_UTF8:
                name = name.encode("cp437").decode(encoding)
            # Only after decoding: the second byte of a GBK character may be that of a backslash.
            name = name.replace("\\", "/")
            opener = functools.partial(archive.open, info)
            if stat.S_ISLNK(info.external_attr >> 16):
                with opener() as content:
                    yield Member(name, Kind.SYMLINK, 0, opener, _decoded(content.read(4096)))
            else:
                yield Member(name, Kind.FOLDER if name.endswith("/") else Kind.FILE, info.file_size, opener)


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _tar_members(file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    archive: Any
    with tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_StrictHeader) as archive:
        while info := archive.next():
            # tarfile keeps every header, which for ImageNet is gigabytes.
            archive.members.clear()
            announce(1, info.size)
            name, link = (
                _decoded(text.encode("utf-8", "surrogateescape")) for text in (info.name, info.linkname)
            )
            yield Member(name, _tar_kind(info), info.size, functools.partial(archive.extractfile, info), link)
        # gzip checks its sum only at the end.
        archive.fileobj.read(_MOST_PADDING_BYTES)


def _tar_kind(info: tarfile.TarInfo) -> Kind:
    if info.isreg():
        return Kind.FILE
    kinds = {tarfile.DIRTYPE: Kind.FOLDER, tarfile.SYMTYPE: Kind.SYMLINK, tarfile.LNKTYPE: Kind.HARD_LINK}
    return kinds.get(info.type, Kind.SPECIAL)


def _decoded(name: bytes) -> str:
    return name.decode(_encoding_of(name))


def _encoding_of(names: bytes) -> str:
    for encoding in ("utf-8", "gb18030"):
        try:
            names.decode(encoding)
        except UnicodeDecodeError:
            continue
        return encoding
    return "cp437"
