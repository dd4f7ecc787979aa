"""Notices the files that this process reads and writes. Python tells an audit hook, so nothing is patched."""

from __future__ import annotations

import _thread
import os
import stat
import sys
import time
from zlib import crc32

from .channel import Channel
from .exclusions import STANDARD_LIBRARY, is_excluded_folder, is_excluded_name, is_log, is_private_folder
from .folding import folded, outermost, shared_folders
from .programs import named_paths, unwatched_programs
from .subsets import PRIME, SAMPLE_SIZE, crc_of_folder, keep_if_lowest, path_hash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

VARIABLE = "LINEAGE_FILE_LOG"
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin")
MAX_SOURCE_BYTES = 1 << 20
MAX_CONFIG_BYTES = 128 << 10
MAX_JSON_FILES = 16
"""More in one folder are taken for a dataset's labels."""
NATIVE_LIBRARIES = {
    *("cv2", "h5py", "lmdb", "pyarrow", "safetensors", "av", "decord", "duckdb", "faiss", "lightgbm"),
    *("mindspore", "mindspore_lite", "netCDF4", "onnxruntime", "osgeo", "polars", "rasterio", "SimpleITK"),
    *("sentencepiece", "soundfile", "tables", "tensorflow", "tokenizers", "torchaudio", "xgboost"),
}
"""They open files without telling Python."""
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
WRITTEN_ALREADY = 1 << 30
"""A flag of ours, for a file that is reported only after it was written."""
_HASHED_BYTES = 512 << 20
_HASHED_BYTES_IF_UNSURE = 64 << 20
_LOG_BYTES_WITH_TEXTS = 256 << 20
CLOCK_GRAIN_SECONDS = 0.02
"""How far a file's time may lag behind the clock, since the kernel updates it only at each tick."""
_REOPENINGS_ALL_LOGGED, _REOPENING_SECONDS = 100, 0.2
_MAX_KNOWN = 50_000
_MAX_FOLDERS_MADE = 200
_MAX_SOURCES = 2000  # More that are only read are a dataset of code.


class _LoggedPaths:
    """The paths that the log has for one direction, `read` or `write`."""

    def __init__(self, kind: str, many: int, limit: int) -> None:
        self.kind, self.many, self.limit = kind, many, limit
        self.files: dict[str, tuple[float, os.stat_result | None]] = {}
        self.folders: set[str] = set()
        self.known: set[str] = set()
        """Files, and folders with a last slash, as the script spells them, which need no further look."""
        self.samples: dict[str, list[int]] = {}
        """For each of `folders`, the lowest hashes of the files read in it, filled up with `PRIME`."""
        self.sampled: dict[str, tuple[int, list[int]]] = {}
        """The CRC and the sample of each folder at or below those, as the script spells it."""
        self.fold_at = many

    def clear(self) -> None:
        for each in (self.files, self.folders, self.known, self.samples, self.sampled):
            each.clear()
        self.fold_at = self.many


class FileHook:
    """Sends records of `(kind, process, time, *details)`, each file once.

    One that hears of files only after they were opened is given `late`, which returns when that was.
    """

    def __init__(
        self, channel: Channel, *, is_of_command: bool = False, late: Callable[[], float] | None = None
    ) -> None:
        self.channel = channel
        self.is_of_command = is_of_command
        """Whether `lineage run` has put it in every Python process of the command, from the start."""
        self.clock, self._is_late = late or time.time, late is not None
        self.has_failed = self.has_run_user_code = False
        self.forked_from: set[int] = set()
        """The processes whose loaded code this one has inherited."""
        self._reads, self._writes = _LoggedPaths("read", 100, 1000), _LoggedPaths("write", 1000, 2000)
        self._shared = shared_folders([os.curdir])
        self._texts: dict[str, tuple[int, ...]] = {}
        self._json_files: dict[str, int] = {}
        self._hashed: set[str] = set()
        self._reopenings: dict[str, tuple[int, float]] = {}
        self._programs: set[str] = set()
        self._bytes_to_hash, self._folders_to_tell = _HASHED_BYTES, _MAX_FOLDERS_MADE
        self._thread = _thread._local()
        self._pid = 0
        self._ancestors = channel.holders[:-1] or ((os.getppid(),) if channel.is_joined else ())
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "exec": self._on_exec,
            "os.chdir": self._on_chdir,
            "os.link": lambda _, path, *__: self.opened(path, os.O_WRONLY),
            "os.mkdir": self._on_mkdir,
            "os.remove": lambda path, *_: self._hash_before_change(os.path.abspath(os.fsdecode(path))),
            "os.rename": self.renamed,
            "os.truncate": lambda path, _: self.opened(path, os.O_WRONLY),
            "shutil.rmtree": self._on_rmtree,
            "sqlite3.connect": self._on_sqlite_connect,
            "subprocess.Popen": lambda _, words, folder, variables: self._on_subprocess(
                words, variables, folder
            ),
            "os.exec": lambda _, words, variables: self._on_subprocess(words, variables),
            "os.posix_spawn": lambda _, words, variables: self._on_subprocess(words, variables),
            "os.system": lambda text: self._on_subprocess(["sh", "-c", text], None),
            "sys.excepthook": lambda _, kind, error, __: self.send("error", kind.__name__, str(error)),
        }

    def install(self) -> None:
        # The hook outlives this module's names, which Python clears as it shuts down.
        read, written, writing = self._reads.known, self._writes.known, WRITING
        handlers, notice, is_ending = self._handlers, self._call_handler, sys.is_finalizing
        sampled, crc, prime = self._reads.sampled, crc32, PRIME

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and (path := arguments[0]).__class__ is str:
                folder, slash, name = path.rpartition("/")
                if (found := sampled.get(folder or slash)) and not arguments[2] & writing:
                    try:  # This is `path_hash`, without the time of a call.
                        value = crc(name.encode(), found[0]) % prime
                    except UnicodeEncodeError:
                        value = -1
                    if value > found[1][-1] or value in found[1]:
                        return
                elif (
                    folder + slash in (known := written if arguments[2] & writing else read) or path in known
                ):
                    return
            if event in handlers and not is_ending():
                notice(handlers[event], arguments)

        os.environ[VARIABLE] = self.channel.address
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork)
        sys.addaudithook(hook)

    def send(self, kind: str, *details: Any) -> None:
        try:
            self._log_ancestors()
            self.channel.send((kind, self._pid, self.clock(), *details))
        except (OSError, ValueError):
            self.has_failed = True

    def report(self, path: object, flags: int) -> None:
        """Notes that native code is about to open a file, with the flags of `os.open`."""
        known = self._writes.known if flags & WRITING else self._reads.known
        if not (isinstance(path, str) and (path[: path.rfind("/") + 1] in known or path in known)):
            self._call_handler(self.opened, (path, flags), is_reported=True)

    def report_folder(self, given: str) -> None:
        """Notes that native code reads a folder, and does not say which of its files."""
        path = os.path.abspath(given)
        if path in self._shared:
            self.send("unseen", f"a dataset was read from {path}, which holds other files too")
        elif not (outermost(path, self._reads.folders) or is_excluded_folder(path)):
            self._reads.folders.add(path)
            status = _stat_or_none(next(files_below(path), path))
            self.send("read folder", path, self.clock(), status and status.st_ctime)

    def forget(self) -> None:
        """Has each file logged again when it is next opened, since a new run begins."""
        self._reads.clear()
        self._writes.clear()
        self._hashed.clear()

    def opened(self, given: Any, flags: int) -> None:
        """Logs a file as read, written or both, according to the flags of `os.open`."""
        if isinstance(given, int):
            return
        spelled = os.fsdecode(given)
        # `link/..` is not where the link is.
        path = os.path.realpath(spelled) if ".." in spelled.split("/")[1:-1] else os.path.abspath(spelled)
        seen = self._writes if flags & WRITING else self._reads
        if self._should_skip(seen, spelled, path):
            return
        status = None if flags & WRITTEN_ALREADY else _stat_or_none(path)
        if status and not stat.S_ISREG(status.st_mode):
            if stat.S_ISFIFO(status.st_mode) and seen is self._reads:
                self.send("unseen", "it read from a pipe")
            return
        existed = bool(status and (status.st_size or seen is self._reads))
        if self._is_late and not (status and status.st_ctime < self.clock() - CLOCK_GRAIN_SECONDS):
            status, existed = None, not flags & os.O_CREAT  # How it was then is no longer known.
        if existed and not flags & (os.O_WRONLY | os.O_TRUNC):
            if self._log_text_if_code_or_config(path):
                return
            self._log_once(self._reads, path, status)
            if seen is self._reads and not path.lower().endswith(CONFIG_SUFFIXES):
                seen.known.add(spelled)
        if seen is self._writes:
            self._log_write(path, status, flags)

    def _log_write(self, path: str, status: os.stat_result | None, flags: int) -> None:
        """Logs that a file is opened for writing, and first what the write is about to destroy."""
        if path in self._writes.files:
            # The reader must know that the file is not closed for good.
            count, logged = self._reopenings.get(path, (0, 0.0))
            if count < _REOPENINGS_ALL_LOGGED or self.clock() > logged + _REOPENING_SECONDS:
                self._reopenings[path] = count + 1, self.clock()
                self.send("write again", path, status and _stamp(status), None)
            return
        size = status.st_size if status else 0
        if flags & os.O_APPEND and size and path not in self._reads.files and not is_log(path):
            self._log_once(self._reads, path, status)  # What it held stays part of it.
            self.send("appended", path)
        # A database is often opened for writing only to be read.
        if flags & (os.O_WRONLY | os.O_TRUNC) or size <= _HASHED_BYTES_IF_UNSURE:
            self._hash_before_change(path)
        self._log_once(self._writes, path, status)

    def renamed(self, source: Any, target: Any, *_: Any) -> None:
        """Logs a rename as a read of each source file and a write of its target."""
        source, target = (os.path.abspath(os.fsdecode(each)) for each in (source, target))
        if is_excluded_folder(os.path.dirname(target)):
            return
        for path in files_below(source):
            if outermost(target, self._writes.folders):
                return
            if path not in self._writes.files and not outermost(path, self._writes.folders):
                self.opened(path, os.O_RDONLY)
            self._hash_before_change(path)
            self.opened(target + path[len(source) :], os.O_WRONLY)

    def take_text(self, path: str, kind: str, note: str | None = None) -> None:
        """Logs a source or config file as it is now. `note` says why that may not be the text that ran."""
        status = _stat_or_none(path)
        if not (status and stat.S_ISREG(status.st_mode)) or self._texts.get(path) == _stamp(status):
            return
        if not note:
            self._texts[path] = _stamp(status)
        content = None
        limit = MAX_CONFIG_BYTES if kind == "settings" else MAX_SOURCE_BYTES
        if status.st_size <= limit and self.channel.size() < _LOG_BYTES_WITH_TEXTS:
            was_busy, self._thread.is_busy = getattr(self._thread, "is_busy", False), True
            try:
                with open(path, "rb", buffering=0) as file:
                    content = file.read()
            except OSError:
                pass
            finally:
                self._thread.is_busy = was_busy
        self.send("text", path, kind, status.st_size, content, note)

    def _call_handler(
        self, handle: Callable[..., None], arguments: tuple[Any, ...], *, is_reported: bool = False
    ) -> None:
        """Calls an event's handler, except for our own file access. No fault in it reaches the script."""
        if getattr(self._thread, "is_busy", False):
            return
        self._thread.is_busy = True
        try:
            if is_reported or handle == self._on_exec or not _is_our_call():
                handle(*arguments)
        except (TypeError, ValueError):  # The call itself will refuse its argument.
            pass
        except Exception as error:  # noqa: BLE001 - it would be raised by the user's own call
            self.send("unseen", f"watching files failed ({type(error).__name__})")
        finally:
            self._thread.is_busy = False

    def _before_fork(self) -> None:
        self._log_ancestors()
        self.forked_from.add(self._pid)

    def _log_ancestors(self) -> None:
        """Logs this process with its ancestors, once for each pid."""
        if self._pid != (pid := os.getpid()):
            self._ancestors += (self._pid,) if self._pid else ()
            self._pid = pid
            self.send("process", self._ancestors)

    def _should_skip(self, seen: _LoggedPaths, spelled: str, path: str) -> bool:
        """Returns whether a file is excluded, or lies in a folder that the log has as a whole."""
        folder, name = os.path.split(path)
        if len(seen.known) + len(seen.sampled) > _MAX_KNOWN:
            seen.known.clear()
            seen.sampled.clear()
        if seen is self._reads and is_private_folder(folder):
            seen.known.add(spelled)
            self.send("private", path)  # Its secrets must be hidden wherever else they turn up.
        elif folder == "/dev/fd":  # As for `<(zcat rows.gz)`.
            status = _stat_or_none(path)
            return not (seen is self._reads and status and stat.S_ISFIFO(status.st_mode))
        elif (holder := seen.folders and outermost(folder, seen.folders)) or is_excluded_folder(folder):
            lowest = self._sample(holder, path) if holder and seen is self._reads else None
            if spelled.endswith(f"/{name}") or spelled == name:
                if lowest:
                    above, slash, _ = spelled.rpartition("/")
                    seen.sampled[above or slash] = crc_of_folder(folder), lowest
                else:
                    seen.known.add(spelled[: -len(name)])
        else:
            return is_excluded_name(name)
        return True

    def _sample(self, folder: str, path: str) -> list[int]:
        """Logs the hash of a file that is read below a folder, if it is among the lowest. Returns those."""
        lowest = self._reads.samples.setdefault(folder, [PRIME] * SAMPLE_SIZE)
        if keep_if_lowest(lowest, value := path_hash(path)):
            self.send("read sample", folder, value, None)
        return lowest

    def _log_once(self, seen: _LoggedPaths, path: str, status: os.stat_result | None) -> None:
        """Logs a file's first read or first write."""
        if path in seen.files or len(seen.files) > 3 * seen.limit:
            return
        seen.files[path] = self.clock(), status
        self.send(seen.kind, path, status and _stamp(status), status.st_ctime if status else None)
        if len(seen.files) > seen.fold_at:
            self._merge_into_folders(seen, path)

    def _merge_into_folders(self, seen: _LoggedPaths, latest: str) -> None:
        """Logs a folder in place of the many files below it, so that memory stays bounded."""
        if seen is self._writes:
            for path in list(seen.files):
                if path != latest and not os.path.exists(path) and os.path.isdir(os.path.dirname(path)):
                    seen.files.pop(path, None)
                    self._reopenings.pop(path, None)
        members: dict[str, list[tuple[float, os.stat_result | None]]] = {}
        for path, folder in folded([*seen.files, *seen.folders], seen.many, seen.limit, self._shared).items():
            if path in seen.files and seen is self._reads:
                self._sample(folder, path)
            members.setdefault(folder, []).append(seen.files.pop(path, (self.clock(), None)))
            seen.folders.discard(path)
        for folder, entries in members.items():
            seen.folders.add(folder)
            changed = min((status.st_ctime for _, status in entries if status), default=None)
            self.send(f"{seen.kind} folder", folder, min(at for at, _ in entries), changed)
        seen.fold_at = min(len(seen.files) + seen.many, 3 * seen.limit)
        if len(seen.files) > 3 * seen.limit:
            self.send("unseen", f"too many files to list lie directly in {os.path.dirname(latest)}")

    def _log_text_if_code_or_config(self, path: str) -> bool:
        """Logs the text of a file that is being read, if it is code or a config. True for code."""
        if path.endswith(".py") and (path in self._texts or len(self._texts) < _MAX_SOURCES):
            # Tracebacks and MindSpore's compiler read a module again, long after it ran.
            if path not in self._texts:
                self.take_text(path, "module")
            return True
        if self._is_late and path.endswith(".sh"):
            self.take_text(path, "script")
            return True
        flag_files = (os.path.abspath(word[1:]) for word in sys.argv[1:50] if word[:1] == "@")
        if (path.lower().endswith(CONFIG_SUFFIXES) or path in flag_files) and path not in self._writes.files:
            folder = os.path.dirname(path)
            if path.endswith(".json") and path not in self._texts:
                self._json_files[folder] = self._json_files.get(folder, 0) + 1
            if not path.endswith(".json") or self._json_files.get(folder, 0) <= MAX_JSON_FILES + 1:
                self.take_text(path, "settings")
        elif ".env" in os.path.basename(path):
            self.take_text(path, "settings")
        return False

    def _hash_before_change(self, path: str) -> None:
        """Logs the digest of an input that is about to be overwritten or removed."""
        _, read = self._reads.files.get(path, (0, None))
        if not read or self._is_late or path in self._hashed or path in self._writes.files:
            return
        self._hashed.add(path)
        now = _stat_or_none(path)
        if now and _stamp(now) == _stamp(read) and now.st_size <= self._bytes_to_hash:
            from _hashlib import openssl_sha256

            self._bytes_to_hash -= now.st_size
            digest = openssl_sha256()
            try:
                with open(path, "rb") as file:
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
            except OSError:
                return
            self.send("digest", path, _stamp(read), f"sha256:{digest.hexdigest()}")

    def _on_open(self, path: Any, mode: str | None, flags: int) -> None:
        caller = sys._getframe(2).f_back
        # The event of `os.open` does not tell of a `dir_fd`, so the path may not be the one that it seems.
        constants = caller.f_code.co_consts if caller and mode is None else ()
        may_have_dir_fd = any(type(each) is tuple and "dir_fd" in each for each in constants)
        if not may_have_dir_fd or os.path.isabs(path):
            self.opened(path, flags)
        elif caller and not caller.f_code.co_filename.startswith((STANDARD_LIBRARY, "<frozen")):
            self.send("unseen", "it opened a file relative to a folder's descriptor")

    def _on_exec(self, code: Any) -> None:
        """Logs the text of a user's module as it runs, or that a library with native readers is loaded."""
        if getattr(code, "co_name", None) == "<module>" and code.co_filename[:1] != "<":
            folder, name = os.path.split(path := os.path.abspath(code.co_filename))
            is_native = name == "__init__.py" and os.path.basename(folder) in NATIVE_LIBRARIES
            # Another package may have a subpackage of that name.
            if is_native and not os.path.exists(os.path.join(os.path.dirname(folder), name)):
                self.send("library", os.path.basename(folder))
            if not is_excluded_folder(folder):
                self.has_run_user_code = True
                self.take_text(path, "module")

    def _on_chdir(self, path: Any) -> None:
        """Forgets the known paths, since relative ones now mean other files."""
        self._reads.known.clear()
        self._reads.sampled.clear()
        self._writes.known.clear()

    def _on_mkdir(self, given: Any, *_: Any) -> None:
        path = os.path.abspath(os.fsdecode(given))
        if self._folders_to_tell and not (is_excluded_folder(path) or os.path.exists(path)):
            self._folders_to_tell -= 1
            self.send("mkdir", path)

    def _on_rmtree(self, given: Any, *_: Any) -> None:
        """Hashes the inputs in a folder before it is deleted."""
        inside = os.path.join(os.path.abspath(os.fsdecode(given)), "")
        for path in list(self._reads.files):
            if path.startswith(inside):
                self._hash_before_change(path)

    def _on_sqlite_connect(self, database: Any) -> None:
        path = os.fsdecode(database)
        if path.startswith("file:"):
            first, *escaped = path[len("file:") :].partition("?")[0].encode().split(b"%")
            path = os.fsdecode(first + b"".join(bytes([int(each[:2], 16)]) + each[2:] for each in escaped))
            path = "/" + path.lstrip("/") if path.startswith("/") else path
        if path not in ("", ":memory:"):
            journal, path = _stat_or_none(f"{path}-wal"), os.path.abspath(path)
            if journal and journal.st_size and path not in self._writes.files:
                self.send("unseen", f"rows lay in the write-ahead log of {path}, which no digest covers")
            self.opened(path, os.O_RDWR | os.O_CREAT)

    def _on_subprocess(self, given: Any, variables: Any, folder: Any = None) -> None:
        """Logs the programs that will run unwatched, and the paths that they are given."""
        words = [os.fsdecode(word) for word in ([given] if isinstance(given, (str, bytes)) else given)]
        variables = os.environ if variables is None else variables
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
        if words and (names := unwatched_programs(words, variables)) and not _is_importing_library():
            if not self._programs.issuperset(names):
                self._programs.update(names)
                self.send("programs", *names)
            for word in list(named_paths(words))[:1000]:
                path = os.path.abspath(os.path.join(os.fsdecode(folder or ""), word))
                if word[:1] != "-" and path not in self._reads.files:
                    self.opened(path, os.O_RDWR)
                    if path in self._reads.files:
                        self.send("named to program", path)


_installed: FileHook | None = None


def installed_hook() -> FileHook | None:
    """Returns this process's hook, which `lineage run` may have installed from its own copy of the module."""
    return getattr(sys.modules.get("_lineage_file_access.hook"), "_installed", None) or _installed


def install_hook(address: str | None, *, is_of_command: bool = False) -> FileHook:
    """Starts watching, in the log at `address` or in a new one. Raises OSError."""
    global _installed
    _installed = FileHook(Channel(address), is_of_command=is_of_command)
    _installed.install()
    ranks = (os.environ.get(name) for name in ("MS_NODE_ID", "OMPI_COMM_WORLD_RANK", "RANK_ID"))
    rank = None if os.environ.get("MS_ROLE") == "MS_SCHED" else next(filter(None, ranks), None)
    _installed.send(
        "python", {"version": sys.version.split()[0], "path": list(map(str, sys.path)), "rank": rank}
    )
    return _installed


def files_below(path: str) -> Iterator[str]:
    """Yields the files of a folder at any depth, or else the path itself."""
    if not os.path.isdir(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)


def _is_our_call() -> bool:
    """Returns whether this package opens the file, to hash it or to write a record."""
    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(_thread.get_ident())
    if thread and thread.name.startswith("lineage-"):
        return True
    frame = sys._getframe(2).f_back
    while frame and "-packages" not in (path := frame.f_code.co_filename):
        if not path.startswith((STANDARD_LIBRARY, "<frozen")):
            break
        if frame.f_globals.get("__name__") in ("argparse", "runpy"):
            break
        frame = frame.f_back
    name = str(frame.f_globals.get("__name__")) if frame else ""
    return name.startswith(("lineage.", "_lineage_"))


def _is_importing_library() -> bool:
    """Returns whether a library is being imported, when it may run programs to probe the machine."""
    frame = sys._getframe().f_back
    while frame:
        is_module = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        if is_module and "-packages" in frame.f_code.co_filename:
            return True
        frame = frame.f_back
    return False


def _stat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Returns the fields of `lineage.disk.Stamp`, which cannot be imported here."""
    return status.st_ino, status.st_size, status.st_mtime_ns
