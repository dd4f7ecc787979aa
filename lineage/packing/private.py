"""The private things that a pack holds, for its sender to look over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from lineage.exporting.publishing import Publisher
from lineage.provenance.snapshot import read_snapshots
from lineage.query.graph.files import codes_of, reads_of, written_by
from lineage.redaction import is_credential_file
from lineage.run import Run
from lineage.summary.names import console_name
from lineage.values import flatten


def private_things(runs: Sequence[Run], packed: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return them by their kind, for the runs as they lie in the pack and the paths of the packed files."""
    codes = [code for run in runs for code in codes_of(run)]
    snapshots = [snapshot for run in runs for snapshot in read_snapshots(run)]
    files = [file for snapshot in snapshots for file in snapshot.files]
    places = [(each.path, each.url) for run in runs for each in reads_of(run)]
    places += [(each.path, each.url) for run in runs for each in written_by(run)]
    folders = [os.path.dirname(path) for path, _ in places] + [each.home for each in snapshots if each.home]
    folders += [folder for code in codes for folder in (code.folder, code.working_folder) if folder]
    jobs = [(run.host, run.job_id) for run in runs]
    jobs += [(each.host, each.job_id) for run in runs for each in run.attempts]
    public = Publisher(runs)
    for run in runs:
        public.params(run)
        public.command(run)
    things: dict[str, Iterable[str | None]] = {
        "hosts": (host for host, _ in jobs),
        "job ids": (job for _, job in jobs),
        "paths below": _outermost_folders(folders),
        "URLs": [*(url for _, url in places), *(code.remote for code in codes)],
        "git branches": (code.branch for code in codes),
        "values of": public.left_out,
        "text metrics": (name for run in runs for name in _text_metric_names(run)),
        "variables": (name for run in runs if run.environment for name in run.environment.variables),
        "source files": (file.name for file in files if file.kind != "settings"),
        "config files": (file.name for file in files if file.kind == "settings"),
        "console output of": (run.name for run in runs if _has_console_log(run)),
        "failure messages of": (run.name for run in runs if run.failures),
        "notes or tags of": (run.name for run in runs if run.note or run.tags),
        "credential files": (path for path in packed if is_credential_file(path)),
    }
    found = {kind: tuple(sorted({each for each in items if each})) for kind, items in things.items()}
    return {kind: items for kind, items in found.items() if items}


def _text_metric_names(run: Run) -> list[str]:
    metrics = [item for each in run.evaluations for item in flatten(each.metrics).items()]
    return [name for name, value in metrics if isinstance(value, str)]


def _has_console_log(run: Run) -> bool:
    return os.path.exists(os.path.join(run.folder, console_name(run.id or "0")))


def _outermost_folders(folders: Iterable[str]) -> list[str]:
    distinct = set(folders) - {"", "/"}
    return [each for each in distinct if not any(each.startswith(f"{other}/") for other in distinct)]
