"""S3 and OBS through boto3, at the server that the environment names."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Any

import urllib3
from botocore import exceptions

from lineage.disk import temporary_name
from lineage.errors import LineageError
from lineage.process.threads import in_parallel
from lineage.storage.backend import Advance, ChangedError, Entry, StorageError, Wanted, attempt, client_fault
from lineage.storage.local import StableReader
from lineage.storage.s3_client import PARTS_AT_ONCE, Endpoint, new_session
from lineage.storage.urls import join, split
from lineage.storage.waiting import note_answer
from lineage.variables import THREADS, TIMEOUT

_PART_BYTES = 8 << 20
_MOST_PARTS = 10_000
_MAX_SKEW_SECONDS = 15 * 60  # S3 and OBS refuse a request that was signed further from their time.
_ABANDONED_AFTER_SECONDS = 24 * 3600
# Timeouts, in multiples of the setting. The answer to a write comes only once a slow link has drained.
_READING, _WRITING, _CLEARING = 1, 3, 0.25
_NETWORK_ERRORS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)


class _StartAgainError(LineageError):
    """Carries a fault past the retries of one part, to those of the whole file."""


class S3Storage:
    is_remote = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: Any = None
        self._clients: dict[float, Any] = {}
        self._open: dict[str, tuple[str, str]] = {}
        """The bucket and key of each multipart upload that this process began and has not closed."""
        self._lock = threading.Lock()

    def stat(self, url: str) -> Entry | None:
        key = split(url)[1]
        if not key or key.endswith("/"):
            return None
        try:
            head = self._head_object(url)
        except exceptions.ClientError as error:
            if _http_status(error) == 404:
                return None
            raise
        return _entry_from_response("", head["ContentLength"], head)

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        prefix = split(join(url, ""))[1]
        entries, exists = [], not prefix
        for item in self._list_objects(join(url, "")):
            name, exists = item["Key"][len(prefix) :], True
            if not item["Key"].endswith("/") and wanted(name):
                entries.append(_entry_from_response(name, item["Size"], item))
        return entries if exists else None

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        with open(path, "wb") as file:
            if entry.size <= _PART_BYTES:
                advance(_write_response_body(self._client().get_object(**_bucket_and_key(url)), file))
                return
        head = self._head_object(url)

        def get(start: int) -> None:
            span = f"bytes={start}-{min(start + _PART_BYTES, head['ContentLength']) - 1}"
            answer = self._client().get_object(**_bucket_and_key(url), Range=span)
            with contextlib.closing(answer["Body"]), open(path, "r+b") as file:
                if answer.get("ETag") != head.get("ETag"):
                    raise ChangedError
                file.seek(start)
                advance(_write_response_body(answer, file))

        self._transfer_parts(f"download {url}", range(0, head["ContentLength"], _PART_BYTES), get, advance)

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        with StableReader(path) as reading:
            if reading.size > _PART_BYTES:
                self._upload_in_parts(reading, url, advance)
                return
            content = reading.part(0, reading.size)
            reading.check()
        self._client(_WRITING).put_object(**_bucket_and_key(url), Body=content)
        advance(len(content))

    def probe(self, url: str) -> None:
        # This takes the same right as an upload, and makes no object.
        self._abort_multipart(self._begin_multipart(join(url, temporary_name()), _READING))

    def abort_uploads(self, url: str) -> None:
        bucket, prefix = split(join(url, ""))
        for upload, (its_bucket, key) in list(self._open.items()):
            if its_bucket == bucket and key.startswith(prefix) and not self._abort_multipart(upload):
                return
        # Younger ones may be another job's, and under way.
        before = time.time() - _ABANDONED_AFTER_SECONDS
        self._abort_listed(bucket, prefix, lambda each: each["Initiated"].timestamp() < before)

    def explain(self, error: Exception) -> StorageError:
        if isinstance(error, (exceptions.NoCredentialsError, exceptions.PartialCredentialsError)):
            return StorageError("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        if isinstance(error, exceptions.ClientError):
            status, code, ahead = _http_status(error), _error_code(error), _seconds_ahead(error)
            if code == "RequestTimeout":
                status = None
            elif status in (400, 401, 403) and abs(ahead) > _MAX_SKEW_SECONDS:
                side = "ahead of" if ahead > 0 else "behind"
                code = f"RequestTimeTooSkewed: {abs(ahead) / 60:,.0f} minutes {side} the server's"
            return client_fault(error, status=status, detail=code)
        if isinstance(error, _NETWORK_ERRORS):
            server = f" at {self._endpoint.url}" if self._endpoint.url else ""
            return client_fault(error, status=None, detail=type(error).__name__ + server)
        return StorageError(" ".join(str(error).split())[:300] or type(error).__name__)

    def _head_object(self, url: str) -> Any:
        try:
            return self._client().head_object(**_bucket_and_key(url))
        except exceptions.ClientError as error:
            if _http_status(error) in (400, 401, 403):
                # The answer to HEAD has no body, and so no reason. That to GET has.
                self._client().get_object(**_bucket_and_key(url), Range="bytes=0-0")["Body"].close()
            raise

    def _upload_in_parts(self, reading: StableReader, url: str, advance: Advance) -> None:
        """Does a multipart upload. boto3's own cannot run at exit, and completes a file that changed."""
        length = max(_PART_BYTES, -(-reading.size // _MOST_PARTS))
        client, upload, parts = self._client(_WRITING), self._begin_multipart(url, _WRITING), {}
        named = {**_bucket_and_key(url), "UploadId": upload}

        def put(start: int) -> None:
            number, content = start // length + 1, reading.part(start, length)
            parts[number] = client.upload_part(**named, PartNumber=number, Body=content)["ETag"]
            advance(len(content))

        def complete(_: int) -> None:
            listed = [{"PartNumber": number, "ETag": parts[number]} for number in sorted(parts)]
            client.complete_multipart_upload(**named, MultipartUpload={"Parts": listed})

        try:
            self._transfer_parts(f"upload to {url}", range(0, reading.size, length), put, advance)
            reading.check()
            self._transfer_parts(f"upload to {url}", range(1), complete, advance)
        except BaseException:
            self._abort_multipart(upload)
            raise
        self._open.pop(upload, None)
        # Those of a process that was killed while it sent this file.
        bucket, key = split(url)
        self._abort_listed(bucket, key, lambda each: bool(each["Key"] == key))

    def _transfer_parts(
        self, action: str, starts: range, move: Callable[[int], object], advance: Advance
    ) -> None:
        """Transfers the parts, each with its own retries, so that a fault does not cost the whole file."""
        stop = threading.Event()

        def one_try(start: int) -> None:
            if stop.is_set():
                return  # Another part has failed for good.
            advance(0)
            try:
                move(start)
            except ChangedError as error:
                raise _StartAgainError(error) from None
            except exceptions.ClientError as error:
                if _error_code(error) != "NoSuchUpload":
                    raise
                raise _StartAgainError(StorageError("its parts were removed", transient=True)) from None

        def with_retries(start: int) -> None:
            attempt(self, action, lambda: one_try(start))

        try:
            in_parallel(with_retries, starts, stop=stop, threads=min(PARTS_AT_ONCE, THREADS.read()))
        except _StartAgainError as error:
            raise error.args[0] from None

    def _begin_multipart(self, url: str, timeout: float) -> str:
        upload: str = self._client(timeout).create_multipart_upload(**_bucket_and_key(url))["UploadId"]
        self._open[upload] = split(url)
        return upload

    def _abort_multipart(self, upload: str) -> bool:
        """Aborts an upload. Returns False, and keeps it for `abort_uploads`, if the server is away."""
        try:
            bucket, key = self._open[upload]
            self._client(_CLEARING).abort_multipart_upload(Bucket=bucket, Key=key, UploadId=upload)
        except Exception as error:  # noqa: BLE001 - clearing up must not hide the fault that came first
            if self.explain(error).transient:
                return False
        self._open.pop(upload, None)
        return True

    def _abort_listed(self, bucket: str, prefix: str, is_dead: Callable[[dict[str, Any]], bool]) -> None:
        """Aborts the multipart uploads below the prefix that `is_dead` picks."""
        # A job may lack the right to list them.
        with contextlib.suppress(Exception):
            listing = self._client(_CLEARING).list_multipart_uploads(Bucket=bucket, Prefix=prefix)
            for each in filter(is_dead, listing.get("Uploads", [])):
                self._open[each["UploadId"]] = bucket, each["Key"]
                self._abort_multipart(each["UploadId"])

    def _list_objects(self, folder: str) -> Iterator[dict[str, Any]]:
        """Lists with ListObjects V1, since OBS has been seen to repeat the first page of V2."""
        bucket, prefix = split(folder)
        markers, marker = set(), ""
        while marker not in markers:
            markers.add(marker)
            request = {"Bucket": bucket, "Prefix": prefix, "Marker": marker, "MaxKeys": 1000}
            page = attempt(self, f"list {folder}", functools.partial(self._client().list_objects, **request))
            contents = page.get("Contents", [])
            yield from contents
            if not page.get("IsTruncated"):
                return
            marker = contents[-1]["Key"] if contents else page.get("NextMarker", marker)
        raise StorageError("the server repeats a page of the listing, so files would be missed")

    def _client(self, timeout: float = _READING) -> Any:
        """Returns the cached boto3 client whose timeout is that multiple of the setting."""
        with self._lock:
            if timeout not in self._clients:
                self._session = self._session or new_session()
                self._clients[timeout] = self._endpoint.client(
                    self._session, timeout=timeout * TIMEOUT.read()
                )
            return self._clients[timeout]


def s3_storage_for(url: str) -> S3Storage:
    """Returns the back end for the server that the environment names."""
    endpoint = Endpoint.from_environment()
    # Left alone, boto3 would take the request, and the results, to a bucket of that name at Amazon.
    if endpoint.url is None and url.lower().startswith("obs:"):
        raise LineageError(f"{url}: no back end can reach it without moxing; set S3_ENDPOINT to OBS's host")
    settings = (item for item in os.environ.items() if item[0].startswith(("AWS_", "S3_", "LINEAGE_")))
    return _cached_storage(endpoint, frozenset(settings), os.getpid())


@functools.lru_cache(maxsize=1)
def _cached_storage(endpoint: Endpoint, settings: frozenset[tuple[str, str]], pid: int) -> S3Storage:
    """Caches the client, which is slow to make, until a setting changes or the process forks."""
    return S3Storage(endpoint)


def _bucket_and_key(url: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), split(url)))


def _write_response_body(answer: dict[str, Any], file: IO[bytes]) -> int:
    size = 0
    for chunk in answer["Body"].iter_chunks(1 << 18):
        note_answer()
        size += file.write(chunk)
    return size


def _error_code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code") or "no reason given")


def _http_status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _seconds_ahead(error: Any) -> float:
    """Returns how far this machine's clock is ahead of the server's, or 0 if the answer has no date."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        date = parsedate_to_datetime(error.response["ResponseMetadata"]["HTTPHeaders"]["date"])
        return time.time() - date.timestamp()
    return 0


def _entry_from_response(name: str, size: int, facts: dict[str, Any]) -> Entry:
    modified = facts["LastModified"].timestamp()
    return Entry(name, size, f"{facts.get('ETag')}-{int(modified)}", modified)
