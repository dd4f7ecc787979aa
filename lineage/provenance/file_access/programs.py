"""What a command's words tell: which programs run unwatched, and which paths they are given."""

from __future__ import annotations

import os

from .exclusions import is_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_WRAPPERS = {"env", "exec", "nice", "nohup", "numactl", "stdbuf", "taskset", "time", "timeout"}
_WITHOUT_DATA = {
    *("arch", "df", "du", "free", "getconf", "hostname", "id", "ldconfig", "ldd", "lsb_release", "lscpu"),
    *("nproc", "npu-smi", "nvidia-smi", "ps", "uname", "which", "whoami", "fc-list"),
    *("cd", "chmod", "clear", "exit", "export", "kill", "ls", "mkdir", "pwd", "rm", "rmdir", "sleep", "true"),
    *("echo", "false", "set", "ip", "ifconfig", "lspci"),
}
_ONLY_WITH = {
    "git": {"branch", "config", "describe", "diff", "log", "ls-files", "rev-parse", "status", "symbolic-ref"},
    "tail": {"-f", "-F"},  # So msrun shows its workers' logs.
}


def unwatched_programs(words: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """Returns the command's programs that may read or write data, and that will not load our hook."""
    found = []
    for command in _commands_in(words):
        while len(command) > 1 and _is_wrapper_word(command[0]):
            command = command[1:]
        name = os.path.basename(command[0])
        if not (
            handles_no_data(command)
            or (is_python(command[0], variables) and _python_will_load_hook(command, variables))
        ):
            found.append(name)
        elif ">" in command or "<" in command:
            found.append("sh")
    return found


def handles_no_data(command: Sequence[str]) -> bool:
    """Returns whether a program only reports on the machine or the checkout, or arranges folders."""
    name = os.path.basename(command[0])
    return name in _WITHOUT_DATA or not {"--version", *_ONLY_WITH.get(name, ())}.isdisjoint(command[1:])


def named_paths(words: Sequence[str]) -> Iterator[str]:
    """Yields what may be a path: each word, and the value in `flag=PATH` and `-oPATH`."""
    for command in _commands_in(words):
        for word in command[1:]:
            yield word
            if "=" in word:
                yield word.partition("=")[2]
            elif word[:1] == "-" and word[1:2].isalpha() and len(word) > 3:
                yield word[2:]


def edited_paths(words: Sequence[str]) -> Iterator[str]:
    """Yields the paths whose old content stays part of the new: the files of `sed -i` and of `>>`."""
    for command in _commands_in(words):
        is_in_place = any(word.startswith(("-i", "--in-place")) for word in command)
        if is_in_place and os.path.basename(command[0]) == "sed":
            yield from command[1:]
        triples = zip(command, command[1:], command[2:])
        yield from (path for first, second, path in triples if first == second == ">" and not is_log(path))


def unpacks_here(words: Sequence[str]) -> bool:
    """Returns whether the command unpacks an archive, and names no folder to do it in."""
    for name, *rest in _commands_in(words):
        options = [
            word for word in (*rest[:1], *(each for each in rest if each[:1] == "-")) if "." not in word
        ]
        letters = "".join(word for word in options if word[:2] != "--")
        is_tar = os.path.basename(name) == "tar" and ("x" in letters or "--extract" in options)
        is_unzip = os.path.basename(name) == "unzip" and "-d" not in options
        if is_unzip or (is_tar and not any(word.startswith(("-C", "--directory")) for word in rest)):
            return True
    return False


def _commands_in(words: Sequence[str]) -> list[list[str]]:
    """Returns the command, or for `sh -c` each simple command of its text, with `<` and `>` as words."""
    is_shell = os.path.basename(words[0]) in _SHELLS
    if not (is_shell and len(words) > 2 and words[1].startswith("-") and words[1].endswith("c")):
        return [list(words)]
    text = words[2].replace("2>&1", "").replace("2>/dev/null", "").replace(">&2", "")
    commands, quote = [[""]], ""
    for character in text:
        if character == quote or (not quote and character in "'\""):
            quote = "" if quote else character
        elif quote or not (character.isspace() or character in ";|&()`<>"):
            commands[-1][-1] += character
        elif character in " \t<>":
            commands[-1] += [character.strip(), ""]
        else:
            commands.append([""])
    commands[-1] += words[3:]
    return [kept for command in commands if (kept := [word for word in command if word])]


def _is_wrapper_word(word: str) -> bool:
    """Returns True for words like those before `python` in `env A=1 timeout 60 taskset -c 0-3 python`."""
    return os.path.basename(word) in _WRAPPERS or "=" in word or word[:1] == "-" or word[:1].isdigit()


def is_python(program: str, variables: Mapping[str, str]) -> bool:
    """Returns whether a program is Python, or a script that starts it."""
    if os.path.basename(program).startswith(("python", "pypy")):
        return True
    for folder in [""] if os.sep in program else variables.get("PATH", "").split(os.pathsep):
        try:
            with open(os.path.join(folder, program), "rb") as file:
                line = file.readline(300)
        except OSError:
            continue
        return line.startswith(b"#!") and b"python" in line
    return False


def _python_will_load_hook(command: Sequence[str], variables: Mapping[str, str]) -> bool:
    for word in command[1:]:
        if not word.startswith("-") or word[:2] in ("-c", "-m", "--"):
            break
        if word[1:2] not in "WX" and set(word) & set("IES"):
            return False
    return os.path.join("launch", "startup") in variables.get("PYTHONPATH", "")
