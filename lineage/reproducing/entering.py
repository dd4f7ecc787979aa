"""`python entering.py MOUNTS.json COMMAND...` makes the sandbox, and runs the command in it.

It runs as a script, on the standard library alone: only a process without threads may enter a user namespace.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import struct
import sys

_NEW_MOUNTS, _NEW_USER, _NEW_PIDS = 0x20000, 0x10000000, 0x20000000
_SET_PARENT_DEATH_SIGNAL, _NO_SUID_DEVICES_OR_EXEC = 1, 0xE
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1


def _call_libc(name: str, what: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, flags: int, options: str = "") -> None:
    kind = b"overlay" if options else None
    words = os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options.encode()
    _call_libc("mount", f"cannot mount {source}", *words)


def _enter_mount_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        # Root needs no user namespace, and would lose its right to read other users' files in one.
        _call_libc("unshare", "no mount namespace", _NEW_MOUNTS)
    except PermissionError:
        _call_libc("unshare", "user namespaces are not allowed", _NEW_USER | _NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("/", "/", _RECURSIVE | _PRIVATE)


def _mount_overlay(path: str, target: str, changes: str, work: str) -> None:
    # By descriptor, since a comma or a colon in a path would end the option.
    folders = [os.open(each, os.O_PATH) for each in (path, changes, work)]
    try:
        layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}"
        _mount(path, target, 0, f"{layers.format(*folders)},userxattr")
    finally:
        for each in folders:
            os.close(each)


def _mount_read_only(path: str, target: str) -> None:
    try:
        _mount(path, target, _BIND | _RECURSIVE)
    except OSError:
        return  # It is gone, or not this user's to see, and so stays out of the sandbox.
    _make_read_only(target, _AT_RECURSIVE)


def _make_read_only(target: str, flags: int) -> None:
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    words = _AT_CWD, os.fsencode(target), flags, attributes, ctypes.c_size_t(len(attributes))
    _call_libc("syscall", f"cannot make {target} read-only", _MOUNT_SETATTR, *words)


def _become_first_process() -> None:
    """Goes on as process 1 of a new PID namespace, so that a script's `pkill` finds no job of the user's."""
    _call_libc("unshare", "no PID namespace", _NEW_PIDS)
    if first := os.fork():
        os._exit(_wait_for(first))
    _call_libc("prctl", "cannot end with its parent", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    flags = ctypes.c_ulong(_NO_SUID_DEVICES_OR_EXEC)
    _call_libc("mount", "cannot mount /proc", b"proc", b"/proc", b"proc", flags, None)


def _wait_for(child: int) -> int:
    """Returns its exit status as a shell gives it, and meanwhile collects the orphans that end."""
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _enter_sandbox(root: str, files: str, working_folder: str, mounts: list[tuple[str, str, str]]) -> None:
    _enter_mount_namespace()
    _mount(files, root, _BIND)
    for kind, path, work in mounts:
        if kind == "scratch":  # Without the mounts in it, to which `rm -rf /tmp/*` would find its way.
            _mount(path, root + path, _BIND)
        elif kind == "kernel":
            _mount(path, root + path, _BIND | _RECURSIVE)
        elif kind == "overlay":
            try:
                _mount_overlay(path, root + path, files + path, work)
            except OSError:
                if os.listdir(files + path):  # The run's code or outputs are there.
                    raise
                _mount_read_only(path, root + path)
        else:
            _mount_read_only(path, root + path)
    _make_read_only(f"{root}/dev", 0)  # Devices can still be written to, but not deleted.
    os.chroot(root)
    os.chdir(working_folder)
    _become_first_process()


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as _file:
        _settings = json.load(_file)
    with open(_settings.pop("refusal"), "w", errors="replace") as _refusal:
        try:
            _enter_sandbox(**_settings)
        except OSError as _error:
            _refusal.write(
                f"{_error.filename}: {_error.strerror}" if _error.filename else str(_error.strerror)
            )
            sys.exit(1)
    for _number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python handles or ignores them.
        signal.signal(_number, signal.SIG_DFL)
    # Process 1 gets no signal that it does not handle, so the command is its child. Its end ends all others.
    if _command := os.fork():
        os._exit(_wait_for(_command))
    os.setsid()
    with contextlib.suppress(OSError):
        os.execvp(sys.argv[2], sys.argv[2:])
    sys.exit(f"Error: {sys.argv[2]} cannot be started")
