"""Ends a Python process that is about to upload or delete over HTTP. It is the second run's `sitecustomize`.

The kernel cannot tell an upload from a download, which a run may need for its data.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

REFUSAL_NAME = "refused.txt"


def _exit_on_http_upload(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "http.client.send" or not isinstance(arguments[1], bytes):
        return
    request = arguments[1][:2000].partition(b" HTTP/")[0]
    is_change = request.startswith((b"PUT /", b"PUT http", b"DELETE /", b"DELETE http"))
    is_batch = request.startswith(b"POST ") and request.endswith((b"?uploads", b"?delete"))
    if (is_change and b"/api/token" not in request) or is_batch:
        # An exception would be swallowed by whatever forgives a failed upload, as our own uploader does.
        with open(os.path.join(os.path.dirname(__file__), REFUSAL_NAME), "wb") as file:
            file.write(b"%b (%b)" % (arguments[0].host.encode(), request.partition(b"?")[0]))
        os._exit(1)


if __name__ == "sitecustomize":
    sys.addaudithook(_exit_on_http_upload)
    _home = os.path.dirname(os.path.realpath(__file__))
    _later = sys.path[[os.path.realpath(each) for each in sys.path].index(_home) + 1 :]
    _shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", _later)
    if _shadowed and _shadowed.loader:
        _shadowed.loader.exec_module(importlib.util.module_from_spec(_shadowed))
