"""S3 and OBS through boto3, at the server that the environment names."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from botocore.utils import parse_timestamp

from lineage.errors import LineageError
from lineage.storage.backend import Advance, Entry, StorageError, Wanted, client_fault, one_line
from lineage.storage.urls import join, split
from lineage.variables import THREADS

PARTS_AT_ONCE = 4
_PART_BYTES = 8 << 20
_IN_PARTS = TransferConfig(
    multipart_threshold=_PART_BYTES, multipart_chunksize=_PART_BYTES, max_concurrency=PARTS_AT_ONCE
)
_NETWORK_ERRORS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None leaves the choice to boto3's own configuration."""
    addressing: str

    @classmethod
    def from_environment(cls) -> Endpoint:
        url = _first("S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if url and "://" not in url:
            plain = (_first("S3_USE_HTTPS") or "").lower() in ("0", "false", "no")
            url = f"{'http' if plain else 'https'}://{url}"
        addressing = _first("LINEAGE_S3_ADDRESSING") or (_addressing_for(url) if url else "auto")
        if addressing not in ("auto", "path", "virtual"):
            raise LineageError(f"LINEAGE_S3_ADDRESSING is {addressing!r}: set it to path or virtual")
        return cls(url, addressing)

    def client(self, session: Any, *, tries: int) -> Any:
        options = {
            "s3": {"addressing_style": self.addressing},
            "retries": {"mode": "standard", "total_max_attempts": tries},
            "connect_timeout": 10,
            "read_timeout": 60,
            "max_pool_connections": THREADS.read() * PARTS_AT_ONCE,
        }
        # From 1.36 on, boto3 adds checksums that OBS does not know.
        for name in ("request_checksum_calculation", "response_checksum_validation"):
            if name in Config.OPTION_DEFAULTS:
                options[name] = "when_required"
        return session.client("s3", endpoint_url=self.url, config=Config(**options))


def new_session() -> Any:
    core = botocore.session.get_session()
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    core.register("before-send.s3.PutObject", _expect_nothing_if_empty)
    return boto3.session.Session(botocore_session=core, region_name=_first("S3_REGION", "AWS_REGION"))


def _expect_nothing_if_empty(request: Any, **_: object) -> None:
    """A server may skip "100 Continue" for an empty file. Older botocore then hangs on the next request."""
    if request.headers.get("Content-Length") == "0":
        request.headers.pop("Expect", None)


def _time(text: Any) -> Any:
    """botocore's own parser takes most of the time that a listing does."""
    if isinstance(text, str) and text.endswith("Z"):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(f"{text[:-1]}+00:00")
    return parse_timestamp(text)


def _addressing_for(url: str) -> str:
    """Public OBS refuses path style, and an address has no room for a bucket's name."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError as error:
        raise LineageError(one_line(f"the S3 endpoint {url} is no URL: {error}")) from None
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "path" if host == "localhost" else "virtual"
    return "path"


def _first(*variables: str) -> str | None:
    return next(filter(None, (os.environ.get(variable, "").strip() for variable in variables)), None)


class S3Storage:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: Any = None
        self._clients: dict[int, Any] = {}
        self._lock = threading.Lock()

    @staticmethod
    def reaching(url: str) -> S3Storage:
        endpoint = Endpoint.from_environment()
        # Left alone, boto3 would take the request, and the results, to a bucket of that name at Amazon.
        if endpoint.url is None and url.lower().startswith("obs:"):
            raise LineageError(
                f"{url}: no back end can reach it without moxing; set S3_ENDPOINT to OBS's host"
            )
        settings = (item for item in os.environ.items() if item[0].startswith(("AWS_", "S3_", "LINEAGE_")))
        return _shared(endpoint, frozenset(settings), os.getpid())

    def stat(self, url: str) -> Entry | None:
        bucket, key = split(url)
        if not key or key.endswith("/"):
            return None
        try:
            head = self._client().head_object(Bucket=bucket, Key=key)
        except exceptions.ClientError as error:
            if _status(error) == 404:
                return None
            raise
        return _entry("", head["ContentLength"], head)

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        prefix = split(join(url, ""))[1]
        entries, exists = [], not prefix
        for item in self._objects(join(url, "")):
            name, exists = item["Key"][len(prefix) :], True
            if not item["Key"].endswith("/") and wanted(name):
                entries.append(_entry(name, item["Size"], item))
        return entries if exists else None

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        bucket, key = split(url)
        with open(path, "wb") as file:
            if entry.size > _PART_BYTES:
                self._client(tries=3).download_fileobj(bucket, key, file, Callback=advance, Config=_IN_PARTS)
                return
            # The transfer manager would add a HEAD request and three thread pools to each small file.
            content = self._client().get_object(Bucket=bucket, Key=key)["Body"].read()
            file.write(content)
        advance(len(content))

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        bucket, key = split(url)
        # One open file stays whole while a training replaces or removes it.
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > _PART_BYTES:
                self._client(tries=3).upload_fileobj(file, bucket, key, Callback=advance, Config=_IN_PARTS)
                return
            content = file.read()
        self._client().put_object(Bucket=bucket, Key=key, Body=content)
        advance(len(content))

    def explain(self, error: Exception) -> StorageError:
        error = getattr(error, "last_exception", error)
        if isinstance(error, (exceptions.NoCredentialsError, exceptions.PartialCredentialsError)):
            return StorageError("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        if isinstance(error, exceptions.ClientError):
            code = error.response.get("Error", {}).get("Code") or "no reason given"
            if code == "RequestTimeout":
                return client_fault(error, status=None, detail=code)
            return client_fault(error, status=_status(error), detail=code)
        if isinstance(error, _NETWORK_ERRORS):
            server = f" at {self._endpoint.url}" if self._endpoint.url else ""
            return client_fault(error, status=None, detail=type(error).__name__ + server)
        return StorageError(" ".join(str(error).split())[:300] or type(error).__name__)

    def _objects(self, folder: str) -> Iterator[dict[str, Any]]:
        """Version 1 of the listing, since OBS has been seen to repeat the first page of version 2."""
        bucket, prefix = split(folder)
        markers, marker = set(), ""
        while marker not in markers:
            markers.add(marker)
            request = {"Bucket": bucket, "Prefix": prefix, "Marker": marker, "MaxKeys": 1000}
            page = self._client(tries=3 if marker else 1).list_objects(**request)
            contents = page.get("Contents", [])
            yield from contents
            if not page.get("IsTruncated"):
                return
            marker = contents[-1]["Key"] if contents else page.get("NextMarker", marker)
        raise StorageError("the server repeats a page of the listing, so files would be missed")

    def _client(self, tries: int = 1) -> Any:
        """`attempt` repeats whole operations. boto3 repeats only the parts of a large file or listing."""
        with self._lock:
            if tries not in self._clients:
                self._session = self._session or new_session()
                self._clients[tries] = self._endpoint.client(self._session, tries=tries)
            return self._clients[tries]


@functools.lru_cache(maxsize=1)
def _shared(endpoint: Endpoint, settings: frozenset[tuple[str, str]], pid: int) -> S3Storage:
    """A client is slow to make. It serves until a setting changes, and never across a fork."""
    return S3Storage(endpoint)


def _status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _entry(name: str, size: int, facts: dict[str, Any]) -> Entry:
    modified = facts["LastModified"].timestamp()
    return Entry(name, size, f"{facts.get('ETag')}-{int(modified)}", modified)
