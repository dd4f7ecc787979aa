"""Runs that release 5251274 recorded of real trainings. Neither they nor this test may ever change.

`shown` holds what that release's own `lineage show RUN --format json` printed. After `s1` was trained, tagged
and evaluated by a second script, `train.npy` was changed for `s2`. `resumed` failed in its third epoch.
"""

import hashlib
import json

import pytest

from lineage import read_curves, read_run
from lineage.provenance.snapshot import read_snapshots
from lineage.query.table.console import read_console
from tests.query.making import as_json
from tests.support.programs import ROOT

FOLDER = ROOT / "fixtures/release-5251274"
NAMES = ("s1", "s2", "resumed")


def as_then(now, then):
    """Later releases may add keys."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], value) for key, value in then.items() if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


@pytest.mark.parametrize("name", NAMES)
def test_show_gives_all_that_the_release_gave(name, monkeypatch):
    monkeypatch.chdir(FOLDER)
    then = json.loads((FOLDER / "shown" / f"{name}.json").read_text("utf-8"))
    assert as_then(as_json("show", f"runs/{name}"), then) == then


@pytest.mark.parametrize("name", NAMES)
def test_the_snapshot_the_console_and_the_curves_are_whole(name):
    run = read_run(FOLDER / "runs" / name)
    snapshots = read_snapshots(run)
    assert len(snapshots) == (2 if name == "resumed" else 1)
    for snapshot in snapshots:
        digests = {each.name: f"sha256:{hashlib.sha256(each.content).hexdigest()}" for each in snapshot.files}
        assert digests.keys() == {"config.json", "network.py", "train.py"}
        assert run.code.files.items() <= digests.items()
    printed = [line.rpartition(" ")[2] for line in read_console(run).splitlines() if "loss is" in line]
    curve = dict(read_curves(run)["loss"])
    assert [curve[step] for step in (4, 8, 12, 16)] == pytest.approx(list(map(float, printed)))
