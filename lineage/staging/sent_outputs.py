"""Writing into each run's folder which of its checkpoints and artifacts the bucket has."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from lineage.disk import replace_file
from lineage.errors import LineageError
from lineage.staging.ledger import Sent, leftovers
from lineage.storage.listing import stat_file
from lineage.storage.local import walk
from lineage.storage.urls import join
from lineage.summary.names import is_lineage_name, is_uploads_name, uploads_name
from lineage.summary.reader import read_stored
from lineage.summary.records import DamageError
from lineage.summary.typed_json import dump_entries, load_entries
from lineage.summary.uploads import Output, Upload, outputs_of, version_of

_Outputs = dict[str, tuple["str | None", Output]]
"""By a name in the results folder: the id of the training that wrote it last, and what that recorded."""


class SentOutputs:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder, self._url = folder, url
        self._runs: dict[Path, tuple[list[str], _Outputs]] = {}
        self._sent: Mapping[str, Sent] = {}

    def write(self, sent: Mapping[str, Sent], seen: Mapping[str, float]) -> None:
        """Updates each run's list of uploads. `seen` has the times of files that may have changed since."""
        stamps: dict[Path, list[str]] = {}
        earlier = leftovers(self._folder)
        for entry in walk(str(self._folder), is_lineage_name):
            if entry.name not in earlier:
                stamps.setdefault((self._folder / entry.name).parent, []).append(entry.stamp)
        for run, its_stamps in stamps.items():
            is_changed = run not in self._runs or self._runs[run][0] != its_stamps
            if is_changed or sent != self._sent:
                # The list is an extra: a full disk must not keep the results from going.
                with contextlib.suppress(OSError, LineageError):
                    if is_changed:
                        self._runs[run] = its_stamps, self._read_recorded_outputs(run)
                    self._write_upload_list(run, sent, seen)
        self._sent = sent

    def _read_recorded_outputs(self, folder: Path) -> _Outputs:
        latest, found = read_stored(str(folder), ""), {}
        for run in (*latest.earlier, latest) if latest else ():
            for output in outputs_of(run):
                if name := self._name_in_results_folder(output.path):
                    found[name] = run.id, output
        return found

    def _write_upload_list(self, run: Path, sent: Mapping[str, Sent], seen: Mapping[str, float]) -> None:
        """Writes the bucket URL of each of the run's outputs that was sent, if that list changed."""
        names = sorted(filter(is_uploads_name, os.listdir(run)))
        path, before = run / (names[0] if names else uploads_name(os.urandom(4).hex())), []
        with contextlib.suppress(FileNotFoundError, DamageError):
            before = load_entries(Upload, path.read_bytes())
        # What was listed stays true until another version is sent.
        stamps = {join(self._url, each.name_there(name)): each.stamp for name, each in sent.items()}
        uploads = {each.url: each for each in before if stamps.get(each.url, "") in ("", each.stamp)}
        for name, (run_id, output) in self._runs[run][1].items():
            if name in sent and self._is_uploaded_version(name, output, sent[name], seen):
                url = join(self._url, sent[name].name_there(name))
                uploads[url] = Upload(output.path, url, version_of(output), run_id, sent[name].stamp)
        if list(uploads.values()) != before:
            replace_file(path, dump_entries(uploads.values()))

    def _is_uploaded_version(self, name: str, output: Output, sent: Sent, seen: Mapping[str, float]) -> bool:
        """Returns whether the file that was sent under this name is the one that the run recorded."""
        if not sent.stamp.startswith(f"{output.size}-"):
            return False
        if entry := stat_file(str(self._folder / name)):
            return entry.stamp == sent.stamp and not getattr(output, "rotated", False)
        return seen.get(name, 0) <= sent.modified

    def _name_in_results_folder(self, path: str) -> str | None:
        for spelling in (Path(path), Path(os.path.realpath(path))):
            if spelling.is_relative_to(self._folder):
                return spelling.relative_to(self._folder).as_posix()
        return None
