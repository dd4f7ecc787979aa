"""The S3 server that the environment names, and a boto3 client that suits OBS too."""

from __future__ import annotations

import contextlib
import ipaddress
import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.config import Config
from botocore.utils import parse_timestamp

from lineage.errors import LineageError
from lineage.storage.backend import one_line
from lineage.variables import THREADS

PARTS_AT_ONCE = 4


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None leaves the choice to boto3's own configuration."""
    addressing: str

    @classmethod
    def from_environment(cls) -> Endpoint:
        url = _first_set_env_var("S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if url and "://" not in url:
            plain = (_first_set_env_var("S3_USE_HTTPS") or "").lower() in ("0", "false", "no")
            url = f"{'http' if plain else 'https'}://{url}"
        addressing = _first_set_env_var("LINEAGE_S3_ADDRESSING") or (_addressing_for(url) if url else "auto")
        if addressing not in ("auto", "path", "virtual"):
            raise LineageError(f"LINEAGE_S3_ADDRESSING is {addressing!r}: set it to path or virtual")
        return cls(url, addressing)

    def client(self, session: Any, *, timeout: float) -> Any:
        """Returns a boto3 client that tries each request once, since `attempt` does the retries."""
        options = {
            "s3": {"addressing_style": self.addressing},
            "retries": {"mode": "standard", "total_max_attempts": 1},
            "connect_timeout": timeout,
            "read_timeout": timeout,
            "max_pool_connections": THREADS.read() * PARTS_AT_ONCE,
        }
        # From 1.36 on, boto3 adds checksums that OBS does not know.
        for name in ("request_checksum_calculation", "response_checksum_validation"):
            if name in Config.OPTION_DEFAULTS:
                options[name] = "when_required"
        return session.client("s3", endpoint_url=self.url, config=Config(**options))


def new_session() -> Any:
    core = botocore.session.get_session()
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_timestamp_fast)
    core.register("before-send.s3.PutObject", _expect_nothing_if_empty)
    return boto3.session.Session(
        botocore_session=core, region_name=_first_set_env_var("S3_REGION", "AWS_REGION")
    )


def _expect_nothing_if_empty(request: Any, **_: object) -> None:
    """Drops `Expect` for an empty file: if a server skips "100 Continue", older botocore hangs."""
    if request.headers.get("Content-Length") == "0":
        request.headers.pop("Expect", None)


def _parse_timestamp_fast(text: Any) -> Any:
    """Parses a timestamp. botocore's own parser takes most of the time that a listing does."""
    if isinstance(text, str) and text.endswith("Z"):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(f"{text[:-1]}+00:00")
    return parse_timestamp(text)


def _addressing_for(url: str) -> str:
    """Returns the addressing style. Public OBS refuses path style, and an IP address allows no other."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError as error:
        raise LineageError(one_line(f"the S3 endpoint {url} is no URL: {error}")) from None
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "path" if host == "localhost" else "virtual"
    return "path"


def _first_set_env_var(*variables: str) -> str | None:
    return next(filter(None, (os.environ.get(variable, "").strip() for variable in variables)), None)
