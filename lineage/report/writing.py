"""Writing the report: reading the runs, and folding their data and the page's files into one document."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
import string
from importlib import resources
from pathlib import Path

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.query.compare.importance.ranking import require_numpy, some_runs
from lineage.query.table.metrics import metric_column
from lineage.query.table.scanning import collector_paused
from lineage.redaction import redact
from lineage.report.code import pack_code
from lineage.report.content import content_of
from lineage.storage.urls import is_bucket_url

MAX_RUNS = 20_000


def write_report(
    directory: StrPath,
    output: StrPath,
    *,
    where: str | None = None,
    metric: str | None = None,
    lower_is_better: bool | None = None,
    code: bool = False,
) -> int:
    """Writes one HTML file on the runs below a folder or bucket URL, and returns how many it shows.

    The metric defaults to the commonest, and its direction to what its name suggests. With `code`, the file
    also holds the source code that the runs kept. Needs the `report` extra. Raises `LineageError` if no run
    or too many are chosen, no run has the metric, or the file cannot be written.
    """
    require_numpy()
    target = _checked_output_path(output)
    selection = some_runs(directory, where)
    if len(selection) > MAX_RUNS:
        raise LineageError(
            f"{directory}: {len(selection):,} runs are more than the {MAX_RUNS:,} that a report holds; "
            "choose some with --where"
        )
    metric = metric and metric_column(metric, selection.columns)
    given = os.fspath(directory)
    title = given if is_bucket_url(given) else os.path.basename(os.path.abspath(given)) or given
    with collector_paused():
        content = content_of(
            selection,
            metric,
            lower_is_better,
            where=redact(where),
            code=pack_code(selection) if code else None,
        )
        document = _render_html(title, content)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, document)
    except OSError as error:
        raise LineageError(
            f"{output} cannot be written: {error.strerror}; choose another --output"
        ) from error
    return len(selection)


def _checked_output_path(output: StrPath) -> Path:
    if is_bucket_url(os.fspath(output)):
        raise LineageError(f"{output} is a bucket URL; write the report to a local file, and copy that there")
    target = Path(os.path.realpath(output))
    # A rename would put the report in the place of a device or a pipe.
    if os.path.exists(output) and not target.is_file():
        raise LineageError(f"{output} is not a plain file; give --output a name such as report.html")
    return target


def _render_html(title: str, content: dict[str, str]) -> bytes:
    folder = resources.files("lineage.report") / "page"
    files = {each.name: each.read_text("utf-8") for each in folder.iterdir() if each.name[0].isalpha()}
    # With no "<" in it, recorded text cannot end the script element.
    texts = {name: text.replace("<", "\\u003c") for name, text in content.items()}
    data = "".join(f'<script id="{name}" type="application/json">{texts[name]}</script>\n' for name in texts)
    # A hash of the data: equal runs give equal files, and yet no recorded text can hold the nonce.
    nonce = hashlib.sha256(data.encode()).hexdigest()[:32]
    styles = "\n".join(files[name] for name in sorted(files) if name.endswith(".css"))
    modules = {f"page/{name}": _module_url(files[name]) for name in sorted(files) if name.endswith(".js")}
    scripts = (
        f'{data}<script type="importmap" nonce="{nonce}">{json.dumps({"imports": modules})}</script>\n'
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
    """Returns a script as a data URL. That has no folder, so its imports go through the import map."""
    source = source.replace(' from "./', ' from "page/')
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
