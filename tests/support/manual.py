"""Following a page of the manual as its reader does: its commands, in a shell, in order."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.programs import ROOT


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands_of(page):
    """Each line of the shell blocks without its comment, and each loop as one command."""
    text = re.sub(r"(?m) {2,}#.*", "", "".join(blocks_of(page, "sh")))
    return re.findall(r"(?m)^\S.*(?:\n(?: |done).*)*", text)


def follow(commands, folder, programs, env):
    """Every command must succeed. Gives each one's output. `programs` is a folder that goes first on PATH."""
    env, outputs = {**env, "PATH": f"{programs}{os.pathsep}{env['PATH']}"}, {}
    for command in commands:
        if command.startswith("cd "):
            folder = Path(folder, command[3:])
            continue
        done = subprocess.run(
            ["bash", "-ec", command], cwd=folder, env=env, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        assert "cannot record" not in done.stderr
        outputs[command] = done.stdout
    return outputs


def output_of(outputs, start):
    return next(output for command, output in outputs.items() if command.startswith(start))


def printed_accuracies(outputs):
    """What the example script itself printed, in order."""
    text = "".join(output for command, output in outputs.items() if "lineage run " in command)
    return [float(each) for each in re.findall(r"(?m)^accuracy: (.*)", text)]
