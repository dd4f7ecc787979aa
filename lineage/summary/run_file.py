"""The one lineage file of a run, kept whole and kept the last that MindInsight applies."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from lineage.disk import StrPath, make_folders, put_in_place, replace_file
from lineage.errors import LineageError
from lineage.run import Checkpoint, Run
from lineage.summary.encode import encode_run
from lineage.summary.names import in_order, is_lineage_name, lineage_name, run_id_in, seconds_in

_MAX_PADDING = 4096
_LAST_PLAUSIBLE_SECOND = 10**11  # A name in milliseconds is not worth outbidding.


def new_run_id() -> str:
    return os.urandom(6).hex()


def writable_folder(folder: object) -> Path:
    """Makes a run's folder, and returns its absolute path, since a script may change directory."""
    if not isinstance(folder, (str, os.PathLike)) or not os.fspath(folder):
        raise LineageError(f"the run's folder must be a path, not {folder!r}")
    if "://" in os.fsdecode(folder):
        raise LineageError("the run's folder must be local, not a URL; lineage.staging uploads it")
    path = Path(os.path.abspath(os.path.expanduser(os.fsdecode(folder))))
    try:
        make_folders(path)
    except (OSError, ValueError) as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise LineageError(f"{path} cannot hold a run ({cause}); choose another folder") from error
    if not os.access(path, os.W_OK | os.X_OK):
        raise LineageError(f"{path} cannot hold a run (it is not writable); choose another folder")
    return path


def replace_lineage_file(path: StrPath, content: bytes) -> None:
    """Leaves a whole record whenever the process is killed, also on a mount that cannot rename."""
    # Readers, MindInsight among them, take the spare for the same run's file, and apply it just before.
    replace_file(path, content, spare=f"{os.fspath(path).removesuffix('_lineage')}_spare_lineage")


class RunFile:
    """Each write replaces the file: SIGKILL tears appends, and MindInsight drops a torn file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._name: str | None = None
        self._size = 0
        self.not_before = 0
        """The second of a file that another writer has named, but may not have made yet."""

    def write(self, run: Run, *, joins: str | None = None, checkpoints: tuple[Checkpoint, ...] = ()) -> None:
        # MindInsight notices a change only by the size, and may skip snapshots: so never repeat a recent one.
        content = encode_run(
            run, joins=joins, checkpoints=checkpoints, min_size=self._size + 1, max_padding=_MAX_PADDING
        )
        make_folders(self.folder)
        name = self._name or self._name_that_sorts_last(run)
        replace_lineage_file(self.folder / name, content)
        self._name, self._size = name, len(content)

    @property
    def path(self) -> str | None:
        return self._name and str(self.folder / self._name)

    def exists(self) -> bool:
        return os.path.exists(self.path or "")

    def forget(self) -> str | None:
        """Makes the next write start a new file, and returns the name of the old one."""
        name, self._name = self._name, None
        return name

    def move_last(self, run: Run, *, past_ours: bool = False) -> None:
        """Renames the file if another writer's has overtaken it, or with `past_ours`, any other."""
        names = in_order(self._lineage_names_in_folder())
        if self._name not in names:
            return
        later = names[names.index(self._name) + 1 :]
        is_behind = later or (seconds_in(self._name) or 0) < self.not_before
        if is_behind and (past_ours or not any(map(run_id_in, later))):
            name = self._name_that_sorts_last(run)
            put_in_place(self.folder / self._name, self.folder / name)
            self._name = name

    def _name_that_sorts_last(self, run: Run) -> str:
        seconds = max(int(run.started or 0), self.not_before)
        for name in self._lineage_names_in_folder():
            if name != self._name:
                seconds = max(seconds, (seconds_in(name) or 0) + 1)
        return lineage_name(seconds, run.id or "0", run.host)

    def _lineage_names_in_folder(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            names = filter(is_lineage_name, os.listdir(self.folder))
            return [name for name in names if (seconds_in(name) or 0) < _LAST_PLAUSIBLE_SECOND]
        return []
