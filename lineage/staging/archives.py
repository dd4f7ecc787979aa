"""Reading zip and tar archives: their members, with names decoded from UTF-8 or a code page."""

from __future__ import annotations

import functools
import os
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MOST_PADDING_BYTES = 16 << 20
_MOST_LOOKAHEAD_BYTES = 256 << 20
_ZIP_ENCRYPTED = 0x1
_ZIP_UNIX = 3
_ZIP_UTF8 = 0x800
_FIRST_OF_THREE_BYTES = "\u0800"
_Kind = Literal["file", "folder", "symlink", "hardlink", "special"]
_TAR_KINDS: dict[bytes, _Kind] = {
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}


@dataclass(frozen=True)
class Member:
    name: str
    kind: _Kind
    size: int
    open: Callable[[], Any]
    link: str = ""


class ArchiveError(Exception):
    """The text is the cause and the cure."""


def without_suffix(name: str) -> str:
    """Returns `x` for `x.zip` and `x.tar.gz`. Other names stay as they are."""
    for suffix in _SUFFIXES:
        if name.lower().endswith(suffix) and name[: -len(suffix)].strip("."):
            return name[: -len(suffix)]
    return name


def members(path: Path, file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    """Returns an archive's members. `announce` gets their number and size as soon as those are known."""
    # The content decides, and tar goes first: a tar that ends with a zip passes for one.
    if tarfile.is_tarfile(path):
        return _tar_members(path, file, announce)
    if zipfile.is_zipfile(file):
        return _zip_members(file, announce)
    raise ArchiveError("it is no whole zip or tar archive; pack and upload it again")


def _zip_members(file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        infos = archive.infolist()
        announce(len(infos), sum(info.file_size for info in infos))
        unmarked = [info for info in infos if not info.flag_bits & _ZIP_UTF8]
        names = [info.orig_filename.encode("cp437") for info in unmarked]
        encoding = _encoding_of(names, from_windows=any(info.create_system != _ZIP_UNIX for info in unmarked))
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
                    yield Member(name, "symlink", 0, opener, os.fsdecode(content.read(4096)))
            else:
                yield Member(name, "folder" if name.endswith("/") else "file", info.file_size, opener)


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


def _tar_members(path: Path, file: IO[bytes], announce: Callable[[int, int], None]) -> Iterator[Member]:
    encoding = ""

    def text(name: str) -> str:
        nonlocal encoding
        if name.isascii():
            return name
        # Decided only when needed, since a look at the other names costs a second pass.
        encoding = encoding or _encoding_of([_name_bytes(name), *_first_tar_names(path)], from_windows=False)
        return _name_bytes(name).decode(encoding, "surrogateescape")

    for archive, info in _tar_headers(file):
        announce(1, info.size)
        opener = functools.partial(archive.extractfile, info)
        kind = "file" if info.isreg() else _TAR_KINDS.get(info.type, "special")
        yield Member(text(info.name), kind, info.size, opener, text(info.linkname))


def _tar_headers(file: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Yields each header of a tar with its archive, in constant memory. Raises if it is damaged."""
    archive: Any
    with tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_StrictHeader) as archive:
        while info := archive.next():
            # tarfile keeps every header, which for ImageNet is gigabytes.
            archive.members.clear()
            yield archive, info
        # gzip checks its sum only at the end.
        archive.fileobj.read(_MOST_PADDING_BYTES)


def _first_tar_names(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for _, info in _tar_headers(file):
            yield _name_bytes(info.name)
            if info.offset + info.size > _MOST_LOOKAHEAD_BYTES:
                return


def _name_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _encoding_of(names: list[bytes], *, from_windows: bool) -> str:
    """Returns one encoding for the whole archive, so that a folder has one name in all its members."""
    joined = b"\n".join(names)
    as_utf8 = joined.decode("utf-8", "ignore")
    # Many GBK words are valid UTF-8 too, for letters of two bytes: 图片 reads as Greek and Latin.
    if as_utf8.encode() == joined and (not from_windows or max(as_utf8, default="") >= _FIRST_OF_THREE_BYTES):
        return "utf-8"
    if joined.decode("gb18030", "ignore").encode("gb18030") == joined:
        return "gb18030"
    return "utf-8" if as_utf8.encode() == joined else "cp437"
