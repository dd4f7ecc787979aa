"""What every back end offers, and how its failures become retries and one-line errors."""

from __future__ import annotations

import contextlib
import errno
import logging
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Protocol, TypeVar

from lineage.errors import LineageError
from lineage.redaction import redact
from lineage.storage.waiting import has_waited_enough, note_answer, warning_of_silence
from lineage.variables import RETRIES

_T = TypeVar("_T")
_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30
# Sockets raise OSError too, so the disk's errors are told apart by their kind.
_DISK_ERRORS = (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_DISK_ERRNOS = (errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENAMETOOLONG, errno.ENOSPC, errno.EROFS)
_KNOWN_REFUSALS = (
    ("TimeTooSkewed|RequestExpired", "this machine's clock is wrong", "set it, for example with NTP"),
    (
        r"(?i)ExpiredToken|TokenRefreshRequired|token\W*(has |is )?expired",
        "the security token has expired",
        "get new temporary keys, with their AWS_SESSION_TOKEN",
    ),
    ("Invalid(Security)?Token", "the security token is not valid", "renew AWS_SESSION_TOKEN, or unset it"),
)

Advance = Callable[[int], None]
"""Is told of bytes as they move, and raises to stop the transfer."""
Wanted = Callable[[str], bool]


@dataclass(frozen=True)
class Entry:
    """A file in a listing."""

    name: str
    """Relative to the URL that was listed, and '' where that is the file itself."""
    size: int
    version: str
    """Changes when the content does. It is no hash of the content."""
    modified: float

    @property
    def stamp(self) -> str:
        """What changes when the file is written again."""
        return f"{self.size}-{self.version}"


class StorageError(LineageError):
    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class ChangedError(StorageError):
    def __init__(self) -> None:
        super().__init__("it was rewritten on its way", transient=True)


class GivenUpError(StorageError):
    """What `attempt` raises. An `attempt` around that one lets it pass, so retries do not multiply."""

    def __init__(self, message: str, fault: StorageError, *, silent: bool) -> None:
        super().__init__(message, transient=fault.transient)
        self.is_the_servers = fault.transient and not isinstance(fault, ChangedError)
        """Whether other files would fail in the same way."""
        self.silent = silent
        """Whether the server had stopped answering."""


class Storage(Protocol):
    """One try at each operation. Callers go through `attempt`."""

    is_remote: bool

    def stat(self, url: str) -> Entry | None:
        """Returns the file at the URL, or None."""

    def files(self, url: str, wanted: Wanted) -> list[Entry] | None:
        """Returns the files at any depth, or None if there is no folder at the URL."""

    def download(self, url: str, entry: Entry, path: Path, advance: Advance) -> None:
        """Writes the file to `path`. A failure may leave a part of it there."""

    def upload(self, path: Path, url: str, advance: Advance) -> None:
        """Uploads a file, which appears whole or not at all."""

    def probe(self, url: str) -> None:
        """Raises unless files can be put in the folder. It leaves nothing there."""

    def abort_uploads(self, url: str) -> None:
        """Clears what broken uploads left below the folder, as far as it can. Never raises."""

    def explain(self, error: Exception) -> StorageError:
        """Returns an error with the cause and the cure of what an operation raised."""


def attempt(storage: Storage, action: str, operation: Callable[[], _T], *, again: bool = True) -> _T:
    """Runs an operation, and retries it after transient faults. `action` completes "cannot ..."."""
    retries = RETRIES.read() if again else 0
    if not storage.is_remote:
        return _with_retries(storage, action, operation, retries)
    with warning_of_silence(one_line(action)):
        result = _with_retries(storage, action, operation, retries)
    note_answer()
    return result


def _with_retries(storage: Storage, action: str, operation: Callable[[], _T], retries: int) -> _T:
    tries, delay, first_try = 0, _FIRST_DELAY_SECONDS, monotonic()
    while True:
        tries, last_try = tries + 1, monotonic()
        try:
            return operation()
        except LineageError as error:
            if isinstance(error, GivenUpError) or not isinstance(error, StorageError):
                raise
            fault = error
        except Exception as error:  # noqa: BLE001 - storage clients raise anything
            fault = storage.explain(error)
        silent = storage.is_remote and has_waited_enough(first_try, last_try)
        if not fault.transient or tries > retries or silent:
            ending = f" (tried {tries} times)" if tries > 1 else ""
            raise GivenUpError(one_line(f"cannot {action}: {fault}{ending}"), fault, silent=silent)
        logging.getLogger("lineage").info("%s", one_line(f"will try again to {action}: {fault}"))
        # Drawing from the global generator would change a seeded training.
        sleep(delay * random.SystemRandom().uniform(0.75, 1.25))
        delay = min(delay * 2, _LONGEST_DELAY_SECONDS)


@contextlib.contextmanager
def unless_refused() -> Iterator[None]:
    """Leaves the block if the server refuses it: a job may have the right to write, and not to read."""
    try:
        yield
    except GivenUpError as error:
        if error.is_the_servers:
            raise


def one_line(message: str) -> str:
    """Returns the message without secrets, and with control characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(redact(message)))


def disk_fault(error: OSError) -> StorageError:
    """Returns the error to show for a fault of the local disk."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StorageError(f"the disk is full ({error.strerror}); free some space, or use another disk")
    cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror or str(error)
    return StorageError(f"{cause}: {error.filename}" if error.filename else cause)


def client_fault(error: Exception, *, status: int | None, detail: str) -> StorageError:
    """Returns the error that an HTTP status, or the lack of one, means for any bucket client."""
    if isinstance(error, OSError) and (isinstance(error, _DISK_ERRORS) or error.errno in _DISK_ERRNOS):
        return disk_fault(error)
    if status in (400, 401, 403):
        for pattern, cause, cure in _KNOWN_REFUSALS:
            if re.search(pattern, detail):
                return StorageError(f"{cause} ({detail}); {cure}")
    if status in (401, 403):
        return StorageError(f"the credentials were refused ({detail}); check the keys and their rights")
    if status == 404:
        return StorageError(f"it does not exist ({detail}); check the URL")
    # A download that breaks off began with 200.
    if status is None or status < 300:
        return StorageError(f"the connection failed ({detail})", transient=True)
    busy = status in (408, 429) or status >= 500
    return StorageError(f"the server answered {status} ({detail})", transient=busy)


@contextlib.contextmanager
def on_disk(action: str) -> Iterator[None]:
    """Reports the local disk's errors as `attempt` would."""
    try:
        yield
    except OSError as error:
        raise StorageError(one_line(f"cannot {action}: {disk_fault(error)}")) from None
