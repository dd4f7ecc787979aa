import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from lineage import read_run, read_runs
from tests.support.programs import ROOT, environment, unavailable

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture(scope="session")
def trainers_python():
    folder = ROOT / ".venv-tools" / "trainers"
    if not (folder / "installed").exists():
        unavailable("mindnlp and mindone are not installed: run scripts/set_up_trainers.sh")
    return folder / "bin" / "python"


@pytest.fixture(scope="session")
def run_cases(tmp_path_factory):
    """Runs a script of many cases in one process, since importing its libraries takes seconds."""

    def run(python, script):
        folder = tmp_path_factory.mktemp("cases").resolve()
        env = environment(HF_HOME=folder / "hf", HF_HUB_OFFLINE=1)
        done = subprocess.run([python, SCRIPTS / script], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-5000:]
        assert "cannot record" not in done.stderr, done.stderr[-5000:]
        facts = json.loads((folder / "facts.json").read_text())

        def case(name, run=""):
            found = read_run(folder / "runs" / name / run)
            return found, found.training, facts[name]

        def by_rate(name):
            return {
                run.training.learning_rate or run.training.loss: run
                for run in read_runs(folder / "runs" / name)
            }

        return SimpleNamespace(case=case, by_rate=by_rate, folder=folder, facts=facts, stderr=done.stderr)

    return run
