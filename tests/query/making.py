"""Runs written by hand, and the command line in this process."""

import json

from lineage.commands import main
from lineage.run import Evaluation, Run, Status, Training
from lineage.summary.run_file import RunFile
from tests.support.programs import ROOT, cli_runner

COLLECTOR = ROOT / "fixtures" / "summary-collector"


def write(folder, *, metrics=None, training=None, **fields):
    """Adds a completed run to the folder. `training` is a dict of its fields."""
    evaluations = (Evaluation(metrics),) if metrics else ()
    defaults = {"id": "a1", "status": Status.COMPLETED, "started": 1.7e9, "updated": 1.7e9 + 60}
    fields = {**defaults, "evaluations": evaluations, "training": Training(**training or {}), **fields}
    RunFile(folder).write(Run(**fields))
    return folder


def write_step(folder, **fields):
    """Adds a completed step to the folder."""
    defaults = {"id": "a1", "status": Status.COMPLETED, "started": 1.7e9, "updated": 1.7e9 + 60}
    RunFile(folder).write(Run(**{**defaults, "is_step": True, "unseen": (), **fields}))
    return folder


def file_of(folder):
    (path,) = folder.glob("*_lineage")
    return path


def lineage(*arguments, code=0, **variables):
    variables = {"COLUMNS": "", **variables}
    result = cli_runner().invoke(main, list(map(str, arguments)), env=variables, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def as_json(*arguments, code=0):
    def refuse(constant):
        raise AssertionError(f"{constant} is no strict JSON")

    return json.loads(lineage(*arguments, "--format", "json", code=code).stdout, parse_constant=refuse)


def by_case(manifest):
    return {run["case"]: run for run in manifest["runs"]}
