"""Folding the page's files and the data into one document."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import string
from importlib import resources
from typing import Any


def document_of(title: str, content: dict[str, Any]) -> bytes:
    folder = resources.files("lineage.viewing.report") / "page"
    files = {each.name: each.read_text("utf-8") for each in folder.iterdir() if each.name[0].isalpha()}
    # With no "<" in it, recorded text cannot end the script element.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    # The same for the same runs, and yet no recorded text can hold it.
    nonce = hashlib.sha256(data.encode()).hexdigest()[:32]
    styles = "\n".join(files[name] for name in sorted(files) if name.endswith(".css"))
    modules = {f"page/{name}": _module_url(files[name]) for name in sorted(files) if name.endswith(".js")}
    scripts = (
        f'<script id="data" type="application/json">{data}</script>\n'
        f'<script type="importmap" nonce="{nonce}">{json.dumps({"imports": modules})}</script>\n'
        f'<script type="module" nonce="{nonce}">import "page/main.js";</script>'
    )
    # In the file, two of the slots are comments, so that it is valid HTML.
    template = string.Template(files["index.html"].replace("<!-- $", "$").replace(" -->", ""))
    return template.substitute(
        title=html.escape(title),
        nonce=nonce,
        styles=f'<style nonce="{nonce}">{styles}</style>',
        scripts=scripts,
    ).encode("utf-8", "replace")


def _module_url(source: str) -> str:
    """A module in a data URL has no folder, so its imports go through the import map."""
    source = source.replace(' from "./', ' from "page/')
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
