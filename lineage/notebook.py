"""The HTML with which runs and the answers to queries draw themselves in Jupyter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lineage.values import as_text, flatten

MAX_ROWS = 60
_WIDEST_CELL = 200


def table_html(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> str:
    """All text stays text. The two classes keep Jupyter from taking dollar signs for mathematics."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{_html(each)}</{tag}>' for each in cells)
            + "</tr>"
        )

    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        + (f'<caption style="caption-side:top;text-align:left">{_html(caption)}</caption>' if caption else "")
        + (f"<thead>{line('th', header)}</thead>" if header else "")
        + f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def values_html(title: str, values: Mapping[str, Any]) -> str:
    """Names beside their values, with nested dicts as `a.b`. Only plain values that are known are shown."""
    rows = [
        (name, f"{value:.6g}" if isinstance(value, float) else as_text(value))
        for name, value in flatten(values).items()
        if isinstance(value, (str, int, float, list))
    ]
    more = [("…", f"{len(rows) - MAX_ROWS} more")] if len(rows) > MAX_ROWS else []
    return table_html((), rows[:MAX_ROWS] + more, title)


def _html(text: str) -> str:
    """Cuts a long text, and escapes it."""
    import html

    short = text if len(text) <= _WIDEST_CELL else f"{text[:_WIDEST_CELL]}…"
    return html.escape(short.encode("utf-8", "backslashreplace").decode())
