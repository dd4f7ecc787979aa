"""What must be watched before a script imports a framework: its imports, its files and its output.

Every Python process under `lineage run` loads this, so it imports nothing that Python has not loaded already.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FILE_ACCESS = os.path.join(os.path.abspath(__file__).rsplit(os.sep, 3)[0], "provenance", "file_access")
_MAX_CONSOLE_BYTES = 64 << 20
_MAX_KEPT = 1000

printed: list[tuple[str, str]] = []
"""The first writes, each with the name of its stream."""
listeners: list[Callable[[str, str], None]] = []
"""Once there is one, it gets the writes."""
step_console: list[Any] = []
"""The channel that takes the writes to `lineage run`, until this process records a run of its own."""
_hooks: list[Any] = []
_done: set[str] = set()
_waiting: dict[str, list[str]] = {}
"""The integrations that are yet to be installed, by the module that they wait for."""


def start() -> None:
    """Watches files, output and imports, as the variables that `lineage run` has set ask."""
    # Importing `lineage` would load other modules, and settle which copy of it the script gets.
    package = sys.modules["_lineage_file_access"] = type(sys)("_lineage_file_access")
    package.__path__ = [_FILE_ACCESS]
    module = __import__("_lineage_file_access.hook").hook
    try:
        hook = module.install_hook(os.environ.get(module.VARIABLE), is_of_command=True)
        if hook.channel.is_joined:
            _hooks.append(hook)
            atexit.register(_send_values, os.getpid())
            if address := os.environ.get("LINEAGE_RUN_CONSOLE"):
                step_console.append(module.Channel(address, _MAX_CONSOLE_BYTES))
        else:
            hook.send("unseen", "other processes of the command were not watched")
    except OSError:  # There is no temporary folder.
        pass
    if os.environ.get("MS_ROLE") != "MS_SCHED":
        words = os.environ.get("LINEAGE_RUN_INTEGRATIONS", "").split()
        watch({name: library for name, _, library in (word.partition("=") for word in words)})


def watch(integrations: dict[str, str]) -> None:
    """Taps the streams, and installs each integration once its library has been imported."""
    tap_streams()
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for name, library in integrations.items():
        if name not in _done:
            _done.add(name)
            if library in sys.modules:
                _install_integration(name)
            else:
                _waiting.setdefault(library, []).append(name)


def note(kind: str, *details: object) -> bool:
    """Tells `lineage run` something. Returns False if none is listening."""
    _done.add(kind)
    for hook in _hooks:
        hook.send(kind, *details)
    return bool(_hooks)


class _PostImportFinder:
    """Lets the other finders find a module that an integration waits for, and wraps its loader."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PostImportLoader(spec.loader, name)  # type: ignore[assignment]
        return spec


class _PostImportLoader:
    """Runs a module, and then installs the integrations that wait for it."""

    def __init__(self, loader: Any, library: str) -> None:
        self._loader, self._library = loader, library

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for name in _waiting.pop(self._library, ()):
            _install_integration(name)


_finder = _PostImportFinder()


def _install_integration(name: str) -> None:
    _call_into_package("lineage.launch.autolog", "install_integration", name)


def _send_values(pid: int) -> None:
    """Sends the hyperparameters of a script of the user's own, unless an integration has recorded them."""
    hook, main = _hooks[0], sys.modules.get("__main__")
    is_worker = pid != os.getpid() or getattr(main, "__name__", None) != "__main__"
    script = getattr(main, "__file__", None) or getattr(getattr(main, "__loader__", None), "path", None)
    if main and script and hook.has_run_user_code and not (is_worker or "run" in _done):
        main.__file__ = script  # Python has removed it by now.
        _waiting.clear()  # What is imported from here on is for us.
        _call_into_package("lineage.integrations.hyperparameters.discovery", "send_values", hook)


def _call_into_package(module: str, function: str, argument: object) -> None:
    """Calls into the package from the middle of the script, whose own modules must not hide Python's."""
    import gc

    # Our imports would set off a full collection of the library's objects, which takes longer than they do.
    was_collecting = gc.isenabled()
    gc.disable()
    folder, names = _shadowing_modules()
    own = {name: sys.modules.pop(name) for name in names if _is_module_in(folder, sys.modules.get(name))}
    loaded = names & sys.modules.keys()
    try:
        if names:
            sys.path.append(sys.path.pop(sys.path.index(folder)))
        __import__(module)
        getattr(sys.modules[module], function)(argument)
    except Exception as error:  # We are inside the user's `import`.
        if os.environ.get("LINEAGE_STRICT_HOOKS") and not isinstance(error, ImportError):
            raise
        is_missing = isinstance(error, ImportError) and (error.name or "").startswith("lineage")
        cause = "lacks mindlineage" if is_missing else f"cannot load mindlineage ({error})"
        note("lacking", f"{sys.executable} {cause}")
    finally:
        if names:
            sys.path.remove(folder)
            sys.path.insert(0, folder)
            for name in [each for each in sys.modules if each.partition(".")[0] in names - loaded]:
                del sys.modules[name]
            sys.modules.update(own)
        if was_collecting:
            gc.enable()


def _shadowing_modules() -> tuple[str, set[str]]:
    """Returns the script's folder, and the modules in it that have the name of one of Python's."""
    folder, standard = sys.path[0] if sys.path else "", os.path.dirname(os.__file__)
    try:
        names = {name[:-3] for name in os.listdir(folder or os.curdir) if name.endswith(".py")}
        names &= {name.partition(".")[0] for name in os.listdir(standard)} - {"test", "this"}
    except (OSError, TypeError):
        names = set()
    return folder, set() if folder == standard else names


def _is_module_in(folder: str, module: object) -> bool:
    path = getattr(module, "__file__", None)
    return isinstance(path, str) and os.path.dirname(os.path.abspath(path)) == os.path.abspath(folder)


def tap_streams() -> None:
    """Has `write` of stdout and stderr report to us too. The streams stay the same objects."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        # A class of the user's that copies to a log file passes its text on to a stream that is tapped.
        is_console = type(stream).__module__.startswith(("_io", "ipykernel", "encodings"))
        own = getattr(stream, "__dict__", None)
        if is_console and own is not None:
            # IPython puts a `write` of its own there for each cell, and takes away ours with it.
            if not hasattr(own.get("write"), "is_lineage_tap"):
                own["write"] = _tapping_write(name, stream, own.get("write"))
            own["_lineage_tap"] = id(own["write"])


def _tapping_write(name: str, stream: Any, earlier: Callable[[str], int] | None) -> Callable[[str], int]:
    """Returns a `write` for the stream that also hands us the text. `earlier` is another's `write`."""
    from _weakref import ref

    # In a cycle, a log file that the script drops would not be flushed and closed at once.
    held, original, is_ending = ref(stream), type(stream).write, sys.is_finalizing

    def write(text: str) -> int:
        stream = held()
        count: int = earlier(text) if earlier else original(stream, text)
        # Of several taps on a stream only the outermost tells, and none while Python clears our globals.
        if not is_ending() and getattr(stream, "_lineage_tap", None) == id(write):
            for channel in step_console:
                try:
                    channel.send((name, str(text)))
                except (OSError, ValueError):
                    step_console.clear()
            if listeners:
                listeners[0](name, text)
            elif len(printed) < _MAX_KEPT:
                printed.append((name, text[:10_000]))
        return count

    write.is_lineage_tap = True  # type: ignore[attr-defined]
    return write
