"""Keeps the console of a command that is not Python, by passing its output on through a process of ours.

A terminal is stood in for by a terminal. The process lives until the last writer has gone, and ignores what
goes wrong with the console, so that a job in the background is never cut off.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import stat
import termios

from lineage.provenance.file_access.channel import Channel

_DRAIN_SECONDS = 2
_WINDOW_SIZE = bytes(8)


class Relay:
    """Make it with signals blocked, start the command with `file_actions`, and then call `started`."""

    def __init__(self, console: Channel) -> None:
        ends = {stream: _open_pty_or_pipe(stream) for stream in _streams_to_relay()}
        self._writers = [writer for _, writer in ends.values()]
        self.file_actions = [(os.POSIX_SPAWN_DUP2, writer, stream) for stream, (_, writer) in ends.items()]
        if 2 in ends and os.path.sameopenfile(1, 2):  # One pipe keeps their order.
            self.file_actions.append((os.POSIX_SPAWN_DUP2, ends[2][1], 1))
        self._has_ended, alive = os.pipe()
        if not os.fork():
            try:
                for each in (0, *self._writers):
                    os.close(each)
                _relay_until_closed({reader: stream for stream, (reader, _) in ends.items()}, console)
            finally:
                os._exit(0)
        for each in (alive, *(reader for reader, _ in ends.values())):
            os.close(each)

    def started(self) -> None:
        """Closes our copies of the descriptors that the command writes to."""
        for writer in self._writers:
            os.close(writer)

    def finish(self) -> None:
        """Waits for the last output, but not for a process that goes on in the background."""
        select.select([self._has_ended], [], [], _DRAIN_SECONDS)


def _streams_to_relay() -> list[int]:
    """Returns the descriptors to relay. Stdout in a file of its own is data, and is left alone."""
    try:
        is_apart = not os.path.sameopenfile(1, 2)
        return [1, 2] if is_apart and not stat.S_ISREG(os.fstat(1).st_mode) else [2]
    except OSError:
        return []


def _open_pty_or_pipe(stream: int) -> tuple[int, int]:
    if os.isatty(stream):
        with contextlib.suppress(OSError, termios.error):
            reader, writer = os.openpty()
            modes = termios.tcgetattr(stream)
            modes[1] &= ~termios.OPOST  # The real terminal turns a line end into two characters.
            termios.tcsetattr(writer, termios.TCSANOW, modes)
            _copy_window_size(stream, reader)
            return reader, writer
    return os.pipe()


def _copy_window_size(source: int, target: int) -> None:
    with contextlib.suppress(OSError):
        fcntl.ioctl(target, termios.TIOCSWINSZ, fcntl.ioctl(source, termios.TIOCGWINSZ, _WINDOW_SIZE))


def _relay_until_closed(streams: dict[int, int], console: Channel) -> None:
    while streams:
        for reader in select.select(list(streams), [], [])[0]:
            try:
                chunk = os.read(reader, 1 << 16)
            except OSError:  # So a terminal says that its writers have gone.
                chunk = b""
            if chunk and b"\0" not in chunk:
                with contextlib.suppress(OSError):
                    console.send((streams[reader], chunk))
            _copy_window_size(streams[reader], reader)
            if not (chunk and _write_all(streams[reader], chunk)):
                os.close(reader)
                del streams[reader]


def _write_all(stream: int, chunk: bytes) -> bool:
    """Writes the chunk. Returns False on a broken pipe, so that the command can be given one too."""
    while chunk:
        try:
            chunk = chunk[os.write(stream, chunk) :]
        except BlockingIOError:
            select.select([], [stream], [])
        except OSError as error:
            return not isinstance(error, BrokenPipeError)
    return True
