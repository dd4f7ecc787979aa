"""One pass over a results folder: sends the files of one kind that changed, and says what went wrong."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path
from posixpath import basename

from lineage.errors import LineageError
from lineage.process.threads import in_parallel
from lineage.staging.clashes import has_content, possibly_taken, stored_entry, warn_of_clash
from lineage.staging.ledger import Ledger, Sent, leftovers
from lineage.staging.run_names import job_key, own_folder
from lineage.staging.unfinished import is_model_name, unfinished
from lineage.storage.backend import Entry, GivenUpError, on_disk, one_line
from lineage.storage.copying import upload
from lineage.storage.listing import storage_for
from lineage.storage.local import walk
from lineage.storage.progress import Progress
from lineage.storage.urls import is_bucket_url, join
from lineage.summary.names import is_rank_name, is_record_name, is_run_file
from lineage.values import listed

_log = logging.getLogger("lineage")
_SMALL_BYTES = 4 << 20
_NAMES_SHOWN = 40
_NEVER_SENT = Sent("")


class _UnfinishedError(LineageError):
    pass


class Sender:
    """For the runs' records, or for all else. They go side by side, so no record waits for a checkpoint."""

    def __init__(self, folder: Path, url: str, *, records: bool) -> None:
        self._folder, self._url, self._records = folder, url, records
        self.ledger = Ledger(folder, url, "lineage" if records else "results")
        self._sent_before = dict(self.ledger.sent)
        self.seen: dict[str, float] = {}
        """Each model that was in the folder and may not have gone yet, with its time."""
        self.unfinished: list[str] = []
        self.withheld: list[str] = []
        """Earlier jobs' files that the destination lacks. Both lists are as of the last pass."""
        self._aside: dict[str, str] = {}
        """The folder of this job's own to which each top folder goes in which another job had a name."""

    def scan_checkpoints(self) -> None:
        """Notes the checkpoints, which may be saved and rotated away while a pass is stuck on a slow link."""
        earlier = leftovers(self._folder)
        for entry in walk(str(self._folder), is_model_name):
            if entry.name not in earlier:
                self.seen[entry.name] = entry.modified

    def send(
        self,
        *,
        last: bool = False,
        stored: Collection[str] | None = None,
        everything: bool = False,
        first: Callable[[], None] = lambda: None,
    ) -> list[LineageError]:
        """Returns the errors of single files, and raises if nothing more can go.

        `stored` names what the destination has. This job's other files go again, and with `everything` all.
        `first` is called under the lock, before the folder is looked at.
        """
        with on_disk(f"upload {self._folder}"), self.ledger.opened():
            try:
                first()
                due = self._files_to_send(stored, everything)
                return self._upload_files(self._resolve_name_clashes(due), last)
            finally:
                self._warn_of_rotated_checkpoints()

    def take_over(self, stored: list[Entry], downloaded: list[Entry]) -> None:
        """Makes files at the destination this job's own, as those of a run that it resumes are."""
        with self.ledger.opened():
            for entry in stored:
                sent = self.ledger.sent.get(entry.name, _NEVER_SENT)
                self.ledger.sent[entry.name] = sent._replace(job=job_key(), stored="", sent_at=0)
            for entry in walk(str(self._folder), {each.name for each in downloaded}.__contains__):
                if _is_small_record(entry) == self._records:
                    self.ledger.sent[entry.name] = Sent(entry.stamp, entry.modified, job_key())

    def check_models(self) -> None:
        """Warns of those that we sent, and that another job has overwritten since."""
        ours = {name: sent for name, sent in self.ledger.read().items() if sent.stored and sent.is_this_jobs}
        kept = [name for name in ours if os.path.lexists(self._folder / name)]
        there = [ours[name].name_there(name) for name in kept]
        stored, sent = dict(zip(kept, in_parallel(self._stored_version, there))), self.ledger.read()
        if names := [name for name in kept if name in sent and stored[name] not in ("", sent[name].stored)]:
            message = "another job has overwritten %s at %s; this job's own are still in %s"
            _log.warning(message, one_line(listed(names, _NAMES_SHOWN)), self._url, self._folder)

    def _files_to_send(self, stored: Collection[str] | None, everything: bool) -> list[Entry]:
        """Returns the files that changed or are missing from `stored`, records first and then the newest."""
        earlier, due, withheld = leftovers(self._folder), [], []
        entries = walk(str(self._folder), lambda name: not self._records or is_record_name(basename(name)))
        for entry in entries:
            sent = self.ledger.sent.get(entry.name, _NEVER_SENT)
            is_sent = sent.stamp == entry.stamp
            is_missing = stored is not None and sent.name_there(entry.name) not in stored
            if _is_small_record(entry) != self._records or (is_sent and not is_missing):
                continue
            was_sent_before = is_sent and sent == self._sent_before.get(entry.name)
            is_earlier = was_sent_before or earlier.get(entry.name) == entry.stamp
            if everything or not is_earlier:
                due.append(entry)
            elif is_missing:
                withheld.append(entry.name)
        waiting = unfinished(self._folder, (entry.name for entry in due))
        self.unfinished, self.withheld = sorted(waiting), withheld
        self.seen.update((entry.name, entry.modified) for entry in due if is_model_name(entry.name))
        due = [entry for entry in due if entry.name not in waiting]
        return sorted(due, key=lambda entry: (not is_run_file(basename(entry.name)), -entry.modified))

    def _upload_files(self, due: list[Entry], last: bool) -> list[LineageError]:
        if not due:
            return []
        # Side by side on a slow link, none of the large ones would arrive before it is rotated away.
        large, turns = [entry for entry in due if entry.size > _SMALL_BYTES], 2 if last else 1
        queues = [large[start::turns] for start in range(turns) if large[start:]]
        queues += [[entry] for entry in due if entry.size <= _SMALL_BYTES]

        def send(queue: list[Entry]) -> list[LineageError]:
            return [error for entry in queue if (error := self._upload_and_note_in_ledger(entry, progress))]

        with Progress(f"upload to {self._url}", sum(entry.size for entry in due), draw=last) as progress:
            return [error for errors in in_parallel(send, queues, stop=progress.stop) for error in errors]

    def _upload_and_note_in_ledger(self, entry: Entry, progress: Progress) -> LineageError | None:
        path = self._folder / entry.name
        if not os.path.lexists(path):
            return None

        def check() -> None:
            # Its turn, or another try, may come long after the folder was looked at.
            if unfinished(self._folder, [entry.name]):
                raise _UnfinishedError

        try:
            # The stamp is from before the upload, so a file that changed on its way goes again.
            aside = "" if _has_unique_name(entry) else self._aside.get(_top_folder(entry.name), "")
            sent = Sent(entry.stamp, entry.modified, job_key(), aside=aside)
            url = join(self._url, sent.name_there(entry.name))
            upload(storage_for(url), path, url, progress, check=check)
        except _UnfinishedError:
            self.unfinished.append(entry.name)
            return None
        except GivenUpError as error:
            if error.is_the_servers or progress.stop.is_set():
                raise
            # Old checkpoints are removed while we work.
            return error if os.path.lexists(path) else None
        sent = self.ledger.sent[entry.name] = sent._replace(sent_at=time.time())
        if is_model_name(entry.name):
            stored = self._stored_version(sent.name_there(entry.name))
            self.ledger.sent[entry.name] = sent._replace(stored=stored)
        if entry.size > _SMALL_BYTES:
            self.ledger.save()
        return None

    def _resolve_name_clashes(self, due: list[Entry]) -> list[Entry]:
        """Returns what is to be sent. If another job has a file's name, its whole top folder goes aside."""
        sent = self.ledger.sent
        self._aside = {_top_folder(name): e.aside for name, e in sent.items() if e.aside and e.is_this_jobs}
        unsure = [e for e in due if not _has_unique_name(e) and _top_folder(e.name) not in self._aside]
        found = self._compare_with_other_jobs_files(unsure)
        if taken := sorted(name for name, is_same in found.items() if not is_same):
            warn_of_clash(one_line(listed(taken)), self._url)
            tops, names = set(map(_top_folder, taken)), {entry.name for entry in due}
            self._aside.update(dict.fromkeys(tops, own_folder()))
            # A model's folder must be whole, also where it began to arrive in its usual place.
            ours = (name for name, e in sent.items() if not e.job or e.is_this_jobs)
            earlier = {name for name in ours if _top_folder(name) in tops}
            again = walk(str(self._folder), (earlier - names - {*self.unfinished}).__contains__)
            due = [*due, *(entry for entry in again if not _has_unique_name(entry))]
        shared = {e.name: e for e in due if found.get(e.name) and _top_folder(e.name) not in self._aside}
        sent.update({name: Sent(e.stamp, e.modified) for name, e in shared.items()})  # Still that job's.
        return [entry for entry in due if entry.name not in shared]

    def _compare_with_other_jobs_files(self, entries: list[Entry]) -> dict[str, bool]:
        """Returns, for each name under which another job has a file, whether that has the same bytes."""
        known = {entry.name: self.ledger.sent.get(entry.name) for entry in entries}
        ours = {name: sent.stored for name, sent in known.items() if sent and sent.is_this_jobs}
        # Once a name is ours, only a model is checked again, by the version that the destination gave it.
        sizes = {entry.name: entry.size for entry in entries if ours.get(entry.name) != ""}

        def is_same(name: str) -> bool | None:
            url = join(self._url, name)
            there = stored_entry(url)
            if not there or ours.get(name) == self._version_at_destination(there):
                return None
            return there.size == sizes[name] and has_content(url, self._folder / name)

        names = sorted(possibly_taken(self._url, list(sizes)))
        return {name: same for name, same in zip(names, in_parallel(is_same, names)) if same is not None}

    def _stored_version(self, name: str) -> str:
        """Asks the destination for a file's version. Returns '' if it has none."""
        return self._version_at_destination(entry) if (entry := stored_entry(join(self._url, name))) else ""

    def _version_at_destination(self, stored: Entry) -> str:
        """Returns a stored file's stamp. On a mount that lacks the inode number, which does not last."""
        return stored.stamp if is_bucket_url(self._url) else f"{stored.size}-{stored.modified}"

    def _warn_of_rotated_checkpoints(self) -> None:
        lost = []
        for name, modified in list(self.seen.items()):
            if not os.path.lexists(self._folder / name):
                del self.seen[name]
                sent = self.ledger.sent.get(name)
                if sent is None or sent.modified < modified:
                    # In the ledger, so that only one rank says it.
                    self.ledger.sent[name] = Sent("", modified)
                    lost.append(name)
        if lost:
            message = "rotated away before they could be sent to %s: %s; %s"
            cure = "keep more checkpoints, or save less often"
            _log.warning(message, self._url, one_line(listed(lost, _NAMES_SHOWN)), cure)


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _has_unique_name(entry: Entry) -> bool:
    """Returns whether it is a part of a run's record, whose name holds an id."""
    return is_record_name(basename(entry.name)) and not is_rank_name(basename(entry.name))


def _is_small_record(entry: Entry) -> bool:
    """Returns whether the file goes with the runs' records, ahead of checkpoints and the rest."""
    name = basename(entry.name)
    return is_run_file(name) or (is_record_name(name) and entry.size <= _SMALL_BYTES)
