"""Writing a run's code back to the disk, from its snapshot or else from its commit."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.provenance.git import committed_files, repository_of
from lineage.provenance.snapshot import MAX_BYTES, Snapshot, SnapshotFile, read_snapshots
from lineage.query.table.scanning import load_run
from lineage.redaction import HIDDEN
from lineage.run import Code, Run
from lineage.storage.urls import confined, is_bucket_url

_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[0-9][\w.+!]*", re.ASCII)


@dataclass(frozen=True)
class Restoration:
    """What `restore_run` wrote, and how to run it."""

    folder: str
    files: tuple[str, ...]
    """Relative to `folder`, as are the other names."""
    requirements: str | None
    working_folder: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    """To set for the command."""
    launcher: tuple[str, ...]
    """What started the command at the time, as it was given."""
    commit: str | None
    """Set if the files came from git, and not from a snapshot."""
    warnings: tuple[str, ...]


def restore_run(
    run: Run | StrPath, folder: StrPath, *, attempt: int | None = None, checkout: StrPath | None = None
) -> Restoration:
    """Writes a run's code and config files into a folder, and returns the command that runs them.

    `attempt` chooses among those of a resumed run. `checkout` is where to find the commit of a run that has
    no snapshot. Raises LineageError, and writes nothing at all, if one of the files is already there.
    """
    if is_bucket_url(folder):
        raise LineageError(f"{folder}: code cannot be restored into a bucket; give a local folder")
    loaded = run if isinstance(run, Run) else load_run(run)
    snapshot, commit = stored_code(loaded, attempt, checkout)
    paths = {original_path(snapshot, file.name): file for file in snapshot.files}
    root = posixpath.commonpath([snapshot.folder, snapshot.working_folder, *map(posixpath.dirname, paths)])

    def name_of(path: str) -> str:
        return confined(posixpath.relpath(path, root), f"the snapshot of {loaded.name}") or "."

    def from_working(word: str) -> str:
        path = posixpath.normpath(word)
        spelled = posixpath.normpath(posixpath.join(snapshot.working_folder, word))
        if (real := _resolve_recorded_links(spelled, snapshot.links)) != spelled and real in paths:
            return posixpath.relpath(real, snapshot.working_folder)
        is_restored = word.startswith("/") and any(f"{each}/".startswith(f"{path}/") for each in paths)
        is_inside = f"{path}/".startswith(posixpath.join(root, ""))
        return posixpath.relpath(path, snapshot.working_folder) if is_restored and is_inside else word

    contents = {name_of(path): file.content for path, file in paths.items()}
    files, requirements = tuple(contents), None
    if loaded.environment and loaded.environment.packages:
        requirements = "requirements-recorded.txt" if "requirements.txt" in contents else "requirements.txt"
        contents[requirements] = "".join(f"{line}\n" for line in _requirements_lines(loaded)).encode()
    _write_without_overwriting(Path(folder), contents, name_of(snapshot.working_folder))

    script = next((path for path, file in paths.items() if file.kind == "script"), "")
    own = snapshot.working_folder if "-m" in snapshot.command or not script else posixpath.dirname(script)
    variables = {name: value for name, value in snapshot.variables.items() if value is not None}
    if search := [from_working(each) for each in snapshot.import_folders if each != own]:
        variables["PYTHONPATH"] = os.pathsep.join(search)
    command = (
        snapshot.command if is_command_step(loaded, snapshot) else ("python", *python_arguments(snapshot))
    )
    words = (word.rpartition("=") for word in command[1:])
    program = from_working(command[0])
    program = f"./{program}" if "/" in command[0] and "/" not in program else program
    links = (f"{link} was a link to {target}, and is not restored" for link, target in snapshot.links.items())
    return Restoration(
        folder=os.fspath(folder),
        files=files,
        requirements=requirements,
        working_folder=name_of(snapshot.working_folder),
        command=(program, *(flag + equals + from_working(value) for flag, equals, value in words)),
        variables=variables,
        launcher=loaded.code.launcher if loaded.code else (),
        commit=commit,
        warnings=(*gaps_in(snapshot), *links),
    )


def stored_code(run: Run, attempt: int | None, checkout: StrPath | None) -> tuple[Snapshot, str | None]:
    """Returns the run's snapshot and None, or else a snapshot that is made of its commit, and the commit."""
    snapshots, count = read_snapshots(run), len(run.attempts) or 1
    if attempt is not None and not 1 <= attempt <= count:
        raise LineageError(f"{run.name} has no attempt {attempt}: it has {count}")
    chosen = [each for each in snapshots if attempt in (None, each.attempt)]
    if chosen:
        if not all(
            path.startswith("/") and posixpath.normpath(path) == path
            for path in (chosen[-1].folder, chosen[-1].working_folder)
        ):
            raise LineageError(f"the snapshot of {run.name} is damaged: its folders are no absolute paths")
        return chosen[-1], None
    code = run.attempts[attempt - 1].code if attempt and run.attempts else run.code
    missing = f"{f'attempt {attempt} of ' if attempt else ''}{run.name} has no snapshot"
    if not (code and code.commit and code.folder):
        raise LineageError(f"{missing}, and no commit to restore it from")
    if code.dirty is not False:
        state = "had changes" if code.dirty else "may have had changes"
        raise LineageError(f"{missing}, and its checkout {state} that commit {code.commit[:12]} lacks")
    places = (
        [os.path.abspath(checkout)] if checkout else [code.folder, os.getcwd(), os.path.abspath(run.folder)]
    )
    for repository in filter(None, map(repository_of, places)):
        if (files := committed_files(repository, code.commit, MAX_BYTES)) is not None:
            return _snapshot_from_commit(code, code.folder, files), code.commit
    raise LineageError(
        f"{missing}, and commit {code.commit[:12]} is not in {places[0]}: name a checkout with --checkout"
    )


def original_path(snapshot: Snapshot, name: str) -> str:
    """Returns a stored file's absolute path without `..`, so that it can be put below any folder."""
    path = posixpath.normpath(posixpath.join(snapshot.folder, name))
    if "\0" in name or posixpath.relpath(path, snapshot.folder) != name or name == ".":
        raise LineageError(f"the snapshot is damaged: {name!r} is no name of a file in or beside the project")
    return path


def is_command_step(run: Run, snapshot: Snapshot) -> bool:
    """Whether the snapshot's command is any program's, as given to `lineage run`, and not Python's."""
    return run.is_step and run.code is not None and run.code.command == snapshot.command


def python_arguments(snapshot: Snapshot) -> tuple[str, ...]:
    """Returns what follows `python` in the command that runs the code again."""
    for file in snapshot.files:
        if file.kind == "cells":
            cells = posixpath.relpath(original_path(snapshot, file.name), snapshot.working_folder)
            return "-m", "lineage.reproducing.cells", cells
    return snapshot.command[1:]


def gaps_in(snapshot: Snapshot) -> Iterator[str]:
    if any(HIDDEN in word for word in python_arguments(snapshot)):
        yield f"secrets in the command were replaced by {HIDDEN}"
    for file in snapshot.files:
        if file.redacted:
            yield f"{file.name}: secrets in it were replaced by {HIDDEN}"
        if file.note:
            yield f"{file.name}: {file.note}"
    yield from (f"{name} was left out: {reason}" for name, reason in snapshot.left_out.items())
    for name, value in snapshot.variables.items():
        if value is None:
            yield f"the code reads the variable {name}, whose value was not kept"


def _resolve_recorded_links(path: str, links: Mapping[str, str]) -> str:
    real = "/"
    for part in filter(None, path.split("/")):
        real = posixpath.join(real, part)
        real = links.get(real, real)
    return real


def _snapshot_from_commit(code: Code, folder: str, files: Mapping[str, bytes | None]) -> Snapshot:
    left_out = {name: "it is not in the commit" for name in code.files if name not in files}
    kept = []
    for name, content in files.items():
        if content is None:
            left_out[name] = f"it has more than {MAX_BYTES} bytes"
            continue
        differs = code.files.get(name) not in (None, f"sha256:{hashlib.sha256(content).hexdigest()}")
        note = "the commit's text is not the one that ran" if differs else None
        kept.append(SnapshotFile(name, "script" if name == code.script else "module", content, note=note))
    # Older runs lack the working folder, but it shows in how their command spells the script.
    script, spelled = posixpath.join(folder, code.script or ""), posixpath.normpath((*code.command, "")[0])
    shown = script.removesuffix(f"/{spelled}") if script.endswith(f"/{spelled}") else folder
    working = code.working_folder or shown
    return Snapshot(folder, working, ("python", *code.command), tuple(kept), left_out)


def _requirements_lines(run: Run) -> Iterator[str]:
    assert run.environment
    if re.fullmatch(r"[\w.+]+", run.environment.python or ""):
        yield f"# For Python {run.environment.python}"
    for name, version in run.environment.packages.items():
        if _PIN.fullmatch(pin := f"{name}=={version}"):
            yield f"# {pin}: install it from its checkout or git URL" if name == "mindlineage" else pin


def _write_without_overwriting(folder: Path, contents: Mapping[str, bytes], working: str) -> None:
    inside = folder.resolve()
    for name in (*contents, f"{working}/"):
        path = inside / name
        if name in contents and os.path.lexists(path):
            raise LineageError(
                f"{folder / name} is already there, so nothing was restored: give a new folder"
            )
        for parent in (path, *path.parents):
            if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
                raise LineageError(
                    f"{parent} is a link or a file, so nothing was restored: give a new folder"
                )
    for name, content in contents.items():
        (inside / name).parent.mkdir(parents=True, exist_ok=True)
        with open(inside / name, "xb") as file:
            file.write(content)
        if content.startswith(b"#!"):
            (inside / name).chmod((mode := (inside / name).stat().st_mode) | (mode & 0o444) >> 2)
    (inside / working).mkdir(parents=True, exist_ok=True)
