"""A stand-in for the `moxing` of ModelArts images, with its known quirks, over a dict of objects.

It follows the vendor's manual. The real client exists only inside platform images.
"""

import itertools
import logging
import sys
import types
from pathlib import Path


class MoxFileNotExistsException(Exception):
    pass


class MoxFileRespException(Exception):
    def __init__(self, status, code):
        super().__init__(f"\n\tstatus: {status}\n\terrorCode: {code}")
        self.resp = types.SimpleNamespace(status=status, errorCode=code)


class MoxFileReadException(Exception):
    """A response that began well broke off."""

    resp = types.SimpleNamespace(status=200)


class MoxingFile:
    """`moxing.file`. Folders are implied by keys, or marked by an empty key that ends in a slash."""

    def __init__(self):
        self.objects = {}
        self.copies = []
        self.before_copy = lambda source, destination: None
        self.refuses = self.is_read_only = False
        self._clock = itertools.count(1_700_000_000)

    def store(self, url, content):
        self.objects[_key(url)] = (content, next(self._clock) * 10**9)

    def exists(self, url):
        return self.is_directory(url) or _key(url) in self.objects

    def is_directory(self, url):
        return bool(self._under(url))

    def list_directory(self, url, recursive=False):
        if not self.is_directory(url):
            raise MoxFileNotExistsException(url)
        names = set()
        for name in self._under(url):
            parts = name.rstrip("/").split("/")
            depths = range(1, len(parts) + 1) if recursive else [1]
            names.update("/".join(parts[:depth]) for depth in depths)
        return list(names - {""})

    def stat(self, url):
        if not self.exists(url):
            raise MoxFileNotExistsException(url)
        is_file = _key(url) in self.objects and not url.endswith("/")
        content, time = self.objects[_key(url)] if is_file else (b"", 0)
        return types.SimpleNamespace(length=len(content), mtime_nsec=time, is_directory=not is_file)

    def get_size(self, url, recursive=False):
        names = self._under(url) if recursive else []
        return self.stat(url).length + sum(self.stat(f"{url.rstrip('/')}/{name}").length for name in names)

    def copy(self, src_url, dst_url):
        self._check_rights()
        self.before_copy(src_url, dst_url)
        if not _is_remote(src_url):
            content = Path(src_url).read_bytes()
        elif self.stat(src_url).is_directory:
            raise ValueError(f"{src_url} is a directory, use copy_parallel")
        else:
            content = self.objects[_key(src_url)][0]
        self.deliver(dst_url, content)
        self.copies.append((src_url, dst_url))

    def write(self, url, data):
        self._check_rights()
        if self.is_read_only:
            raise MoxFileRespException(403, "AccessDenied")
        self.store(url, data.encode())

    def remove(self, url):
        del self.objects[_key(url)]

    def deliver(self, url, content):
        if _is_remote(url):
            self.store(url, content)
        else:
            Path(url).parent.mkdir(parents=True, exist_ok=True)
            Path(url).write_bytes(content)

    def copy_parallel(self, src_url, dst_url, file_list=None, threads=16, is_processing=True):
        if _is_remote(src_url):
            names = [name for name in self._under(src_url) if name and not name.endswith("/")]
        else:
            names = [str(path.relative_to(src_url)) for path in Path(src_url).rglob("*") if path.is_file()]
        if not names:
            logging.getLogger("moxing").info("no files to copy")
        for name in file_list or names:
            self.copy(f"{src_url.rstrip('/')}/{name}", f"{dst_url.rstrip('/')}/{name}")

    def _under(self, url):
        self._check_rights()
        prefix = _key(url).rstrip("/") + "/"
        return [key[len(prefix) :] for key in list(self.objects) if key.startswith(prefix)]

    def _check_rights(self):
        if self.refuses:
            raise MoxFileRespException(403, "AccessDenied")


class MoxingBucket:
    """The stand-in, seen as tests see the real server's bucket."""

    def __init__(self, monkeypatch):
        self.file = MoxingFile()
        module = types.ModuleType("moxing")
        module.file = self.file
        monkeypatch.setitem(sys.modules, "moxing", module)

    def url(self, key=""):
        return f"obs://bucket/{key}"

    def put(self, key, content):
        self.file.store(self.url(key), content)
        return self.url(key)

    def put_all(self, contents):
        for key, content in contents.items():
            self.put(key, content)

    def get(self, key):
        return self.file.objects[f"bucket/{key}"][0]

    def delete(self, key):
        del self.file.objects[f"bucket/{key}"]

    def keys(self, prefix=""):
        keys = (key.partition("/")[2] for key in list(self.file.objects))
        return sorted(key for key in keys if key.startswith(prefix) and not key.endswith("/"))


def _is_remote(url):
    return url.startswith(("s3://", "obs://"))


def _key(url):
    assert _is_remote(url), url
    return url.partition("://")[2]
