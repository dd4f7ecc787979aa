"""The text of a run's code, and the zip file that keeps it in the run's folder.

The zip holds each distinct text once, as `files/<its SHA-256>`, and for each process that worked on the run
one `snapshot-<number>.json`, which has the fields of `Snapshot`.
"""

import dataclasses
import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Optional

from lineage.errors import LineageError
from lineage.summary.names import snapshot_name

if TYPE_CHECKING:
    from lineage.run import Run

MAX_BYTES = 16 << 20
"""Of all the texts of one snapshot."""
CELLS_NAME = "notebook.py"
CELL_MARK = "# %% In"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class SnapshotFile:
    name: str
    """Relative to the snapshot's `folder`. It starts with `..` for a file outside the project."""
    kind: str
    """`script`, `module`, `settings`, `cells` or `launcher`."""
    content: bytes = field(default=b"", repr=False)
    redacted: bool = False
    """Secrets in it were replaced by `***`."""
    note: Optional[str] = None
    """Why it may not be the text that the run used."""

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


@dataclass(frozen=True)
class InputFile:
    """A file that the process needs, and that `Run.inputs` lacks. Older runs have all their reads here."""

    path: str
    digest: Optional[str] = None
    seen: bool = True
    """False if it was only named, by code that ran before opened files were watched."""


@dataclass(frozen=True)
class Snapshot:
    """One process's code, and what else it takes to run it again. Paths are those of its machine."""

    folder: str
    working_folder: str
    command: tuple[str, ...]
    """With the interpreter first. Of a command that is a step, its words as they were given."""
    files: tuple[SnapshotFile, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, by the file's name."""
    attempt: int = 1
    position: int = 1
    """Which of the process's runs this was."""
    run_folder: Optional[str] = None
    import_folders: tuple[str, ...] = ()
    variables: Mapping[str, Optional[str]] = field(default_factory=dict)
    """Those that the code reads by name. None stands for a value that might be a secret."""
    inputs: tuple[InputFile, ...] = ()
    outputs: tuple[str, ...] = ()
    """The first files that it wrote, and folders that it made."""
    workers: Optional[int] = None
    """How many msrun started, if all were on this node."""
    metric_patterns: Optional[tuple[str, ...]] = None
    """None unless it ran under `lineage run`."""
    home: Optional[str] = None
    links: Mapping[str, str] = field(default_factory=dict)
    """The real path behind each symbolic link through which code was loaded."""
    options: tuple[str, ...] = ()
    """Of a step: the words that had `lineage run` watch further files, such as `--strace`."""
    stdin: Optional[str] = None
    """Of a step: the file of `< FILE`."""
    stdout: Optional[str] = None


def read_snapshot(run: "Run") -> Optional[Snapshot]:
    """Returns the snapshot of the run's latest attempt, or None. Raises LineageError if it is damaged."""
    return next(iter(read_snapshots(run, slice(-1, None))), None)


def read_snapshots(run: "Run", which: slice = slice(None)) -> list[Snapshot]:
    """Returns a snapshot for each attempt that left one, oldest first. The run may be in a bucket."""
    from lineage.storage.mirror import with_local_files

    if not run.id:
        return []
    names = snapshot_name(run.id), snapshot_name(f"{run.id}_spare")
    folder = with_local_files([run], names.__contains__)[0].folder
    errors = []
    for name in names:
        try:
            with zipfile.ZipFile(os.path.join(folder, name)) as archive:
                members = _description_names(archive)[which]
                return [_load_snapshot(archive, json.loads(_read_bounded(archive, each))) for each in members]
        except FileNotFoundError:
            continue
        except _DAMAGE as error:
            errors.append(error)
    if errors:
        raise LineageError(f"{run.folder}/{names[0]}: the snapshot is damaged ({errors[0]})") from errors[0]
    return []


def _description_names(archive: zipfile.ZipFile) -> list[str]:
    """Returns the zip's `snapshot-<number>.json` members, one for each attempt."""
    return [name for name in archive.namelist() if name.startswith("snapshot-")]


def _read_bounded(archive: zipfile.ZipFile, name: str) -> bytes:
    """Reads a member, unless it is too large to be ours."""
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise ValueError(f"{name} is larger than a snapshot can be")
    return archive.read(name)


def _load_snapshot(archive: zipfile.ZipFile, description: dict[str, Any]) -> Snapshot:
    import msgspec

    snapshot = msgspec.convert(description, Snapshot)
    members = [f"files/{each['sha256']}" for each in description["files"]]
    if sum(archive.getinfo(each).file_size for each in members) > 2 * MAX_BYTES:
        raise ValueError("it is larger than a snapshot can be")
    files = (
        dataclasses.replace(file, content=_read_bounded(archive, member))
        for file, member in zip(snapshot.files, members)
    )
    return dataclasses.replace(snapshot, files=tuple(files))


class SnapshotArchive:
    """Makes the zip anew as one process's snapshot grows, and compresses each text only once."""

    def __init__(self, earlier: bytes = b"") -> None:
        """`earlier` is the zip that earlier attempts left. Raises `zipfile.BadZipFile`."""
        self._earlier = earlier
        self._texts = io.BytesIO(earlier)
        self._held: set[bytes] = set()
        self._number = 1 + (len(_description_names(zipfile.ZipFile(self._texts))) if earlier else 0)

    def holding(self, snapshot: Snapshot) -> bytes:
        """Returns the bytes of a zip with the earlier attempts' snapshots and this one."""
        contents = {file.content for file in snapshot.files}
        if not self._held <= contents:  # A text may have held what has since turned out to be a secret.
            self._texts = io.BytesIO(self._earlier)
        self._held, files = contents, []
        with zipfile.ZipFile(self._texts, "a", zipfile.ZIP_DEFLATED) as archive:
            held = set(archive.namelist())
            for file in snapshot.files:
                digest = hashlib.sha256(file.content).hexdigest()
                if f"files/{digest}" not in held:
                    held.add(f"files/{digest}")
                    archive.writestr(f"files/{digest}", file.content)
                files.append({**vars(file), "sha256": digest})
                del files[-1]["content"]
        whole = io.BytesIO(self._texts.getvalue())
        description = {**vars(snapshot), "files": files, "inputs": [vars(each) for each in snapshot.inputs]}
        with zipfile.ZipFile(whole, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"snapshot-{self._number}.json", json.dumps(description))
        return whole.getvalue()
