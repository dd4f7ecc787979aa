"""Bucket URLs, and names that must stay inside their folder.

Keys are taken as written. They may hold spaces, `#`, `?` and `%`, so `urllib.parse` would misread them.
"""

from __future__ import annotations

import os
import re

from lineage.disk import StrPath
from lineage.errors import LineageError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
# A secret key may hold slashes, and a bucket's name holds no colon.
_KEYS = re.compile(r"^(\w+:/+)(?:[^/]*:.*?|[^/]*)@")
_SIGNED = re.compile(r"[?&](X-Amz-[\w-]+|x-obs-[\w-]+|Signature|(AWS)?AccessKeyId)=", re.IGNORECASE)


def is_bucket_url(url: StrPath) -> bool:
    return os.fspath(url).lower().startswith(("s3://", "obs://"))


def location(url: StrPath) -> str:
    """Returns a bucket URL as it is, or a local path without `file://`. Raises for anything else."""
    text = os.fspath(url)
    if not text or "\0" in text:
        raise LineageError(f"{without_keys(text)!r} is no location: give a path, or an s3:// or obs:// URL")
    if is_bucket_url(text):
        if _SIGNED.search(text) or _KEYS.search(text):
            raise LineageError(
                f"{without_keys(text)} came with keys or a signature: set the keys as variables"
            )
        if not split(text)[0]:
            raise LineageError(f"{text} names no bucket: write s3://BUCKET/FOLDER/")
        return text
    if text.lower().startswith(("s3:/", "obs:/")):
        raise LineageError(f"{without_keys(text)} lacks a slash: pass a bucket URL as a str, not a Path")
    scheme = _SCHEME.match(text)
    if scheme and scheme[1].lower() != "file":
        raise LineageError(f"{without_keys(text)}: no back end reads this; use s3://, obs:// or a path")
    return text[scheme.end() :] if scheme else text


def without_keys(url: str) -> str:
    """Returns a URL that we refuse, without the parts that may be secret."""
    return _KEYS.sub(r"\1", url).partition("?")[0]


def split(url: str) -> tuple[str, str]:
    """Returns a bucket URL's bucket and key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def join(folder: str, name: str) -> str:
    return folder + name if folder.endswith("/") else f"{folder}/{name}"


def last_name(url: str) -> str:
    return (url if is_bucket_url(url) else os.path.abspath(url)).rstrip("/").rpartition("/")[2]


def identity(url: str) -> str:
    """Returns a text that is the same for all spellings of one place."""
    return "s3://" + url.partition("://")[2].rstrip("/") if is_bucket_url(url) else os.path.realpath(url)


def confined(name: str, source: str) -> str:
    """Returns a relative name without empty and `.` parts. Raises if it would leave its folder."""
    parts = name.replace(os.sep, "/").split("/")
    if ".." in parts or name.startswith(("/", os.sep)) or "\0" in name or os.path.splitdrive(name)[0]:
        raise LineageError(f"{source}: {name!r} would land outside its folder; rename or remove it")
    return "/".join(part for part in parts if part not in ("", "."))
