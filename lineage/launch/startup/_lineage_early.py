"""What must be watched before a script imports a framework: its imports, its config files and its output.

Every Python process under `lineage run` loads this, so it imports nothing that Python has not loaded already.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin")
_MAX_KEPT = 1000

printed: list[tuple[str, str]] = []
"""The first writes, each with the name of its stream."""
listeners: list[Callable[[str, str], None]] = []
"""Once there is one, it gets the writes."""
_done: set[str] = set()


def start() -> None:
    """Under `lineage run`, which names the integrations in a variable."""
    sys.addaudithook(_on_event)
    words = os.environ.get("LINEAGE_RUN_INTEGRATIONS", "").split()
    watch({name: library for name, _, library in (word.partition("=") for word in words)})


def watch(integrations: dict[str, str]) -> None:
    """Taps the streams, and installs each integration once its library has been imported."""
    tap_streams()
    for name, library in integrations.items():
        if name not in _done:
            _done.add(name)
            after_import(library, lambda name=name: _install(name))  # type: ignore[misc]


def note(kind: str, text: str = "") -> bool:
    """Tells `lineage run` something for its last lines. Returns False if none is listening."""
    try:
        file = os.open(os.environ["LINEAGE_RUN_NOTES"], os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, os.fsencode(f"{kind} {os.getpid()} {text}\0"))
        finally:
            os.close(file)
    except (KeyError, OSError, UnicodeError):
        return False
    return True


def after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))


class _Finder:
    """Lets the other finders find one module, and acts when it has been run."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def finish(self) -> None:
        if self in sys.meta_path:
            # A new list, since another thread's import may be going through the old one.
            sys.meta_path = [each for each in sys.meta_path if each is not self]
            self._action()


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finder.finish()


def _install(name: str) -> None:
    import gc

    # Our imports would set off a full collection of the library's objects, which takes longer than they do.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from lineage.launch.autolog import install_integration

        install_integration(name)
    except Exception as error:  # We are inside the user's `import`.
        if os.environ.get("LINEAGE_STRICT_HOOKS") and not isinstance(error, ImportError):
            raise
        is_missing = isinstance(error, ImportError) and (error.name or "").startswith("lineage")
        cause = "lacks mindlineage" if is_missing else f"cannot load mindlineage ({error})"
        note("lacking", f"{sys.executable} {cause}")
    finally:
        if was_collecting:
            gc.enable()


def _on_event(event: str, arguments: tuple[Any, ...], done: set[str] = _done) -> None:
    """Starts the watcher of settings files at the first such file. It then gets this very event too."""
    if event == "open" and "files" not in done:
        try:
            if os.fsdecode(arguments[0]).lower().endswith(_SETTINGS_SUFFIXES):
                done.add("files")
                from lineage.provenance.snapshot.watcher import watch_files

                watch_files(always=True)
        except Exception:  # noqa: BLE001 - it would be raised by the user's `open`
            return


def tap_streams() -> None:
    """The streams stay the same objects, on the same terminal. Only their `write` also tells us."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        # A class of the user's that copies to a log file passes its text on to a stream that is tapped.
        is_console = type(stream).__module__.startswith(("_io", "ipykernel", "encodings"))
        own = getattr(stream, "__dict__", None)
        if is_console and own is not None:
            # IPython puts a `write` of its own there for each cell, and takes away ours with it.
            if not hasattr(own.get("write"), "is_lineage_tap"):
                own["write"] = _tapped(name, stream, own.get("write"))
            own["_lineage_tap"] = id(own["write"])


def _tapped(name: str, stream: Any, earlier: Callable[[str], int] | None) -> Callable[[str], int]:
    from _weakref import ref

    # In a cycle, a log file that the script drops would not be flushed and closed at once.
    held, original, is_ending = ref(stream), type(stream).write, sys.is_finalizing

    def write(text: str) -> int:
        stream = held()
        count: int = earlier(text) if earlier else original(stream, text)
        # Of several taps on a stream only the outermost tells, and none while Python clears our globals.
        if not is_ending() and getattr(stream, "_lineage_tap", None) == id(write):
            if listeners:
                listeners[0](name, text)
            elif len(printed) < _MAX_KEPT:
                printed.append((name, text[:10_000]))
        return count

    write.is_lineage_tap = True  # type: ignore[attr-defined]
    return write
