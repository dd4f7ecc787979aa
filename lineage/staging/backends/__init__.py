"""The three kinds of storage, and which of them serves a URL."""

from __future__ import annotations

import importlib.util

from lineage.errors import MissingExtraError
from lineage.staging.backends.local import LocalStorage
from lineage.staging.backends.moxing import MoxingStorage, platform_moxing
from lineage.staging.storage import Storage
from lineage.staging.urls import is_bucket_url


def storage_for(url: str) -> Storage:
    if not is_bucket_url(url):
        return LocalStorage()
    # Inside a platform job, moxing is the only client known to have credentials.
    if moxing := platform_moxing():
        return MoxingStorage(moxing)
    if importlib.util.find_spec("boto3") is None:
        cure = MissingExtraError.of("boto3", "s3")
        raise MissingExtraError(f"{url}: no back end can reach it, as there is no moxing here and {cure}")
    from lineage.staging.backends.s3 import S3Storage

    return S3Storage.reaching(url)
