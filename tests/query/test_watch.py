import json
import time
from types import SimpleNamespace

import pytest

from lineage.commands.render import watching
from lineage.query import Progress, progress_of
from lineage.run import Attempt, Checkpoint, Run, Status, Training
from tests.query.making import file_of, lineage, write


def live(now, *, started=600, attempts=(), status=Status.RUNNING, **training):
    training = Training(**{"planned_epochs": 10, "steps_per_epoch": 100, **training})
    return Run(status=status, started=now - started, updated=now, training=training, attempts=attempts)


def test_the_time_left_follows_the_pace_of_the_current_attempt(monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    assert progress_of(live(now, epoch=2, steps=250)) == Progress(0.25, pytest.approx(1800))
    assert progress_of(live(now - 60, epoch=0, steps=50)) == Progress(0.05, pytest.approx(19 * 600 - 60))
    attempts = (Attempt(epoch=5, steps=580), Attempt(started=now - 100, resumed_from="4.ckpt"))
    resumed = {"attempts": attempts, "checkpoints": (Checkpoint("4.ckpt", epoch=4, step=400),)}
    assert progress_of(live(now, started=86400, epoch=6, steps=600, **resumed)) == Progress(
        0.6, pytest.approx(200)
    )
    assert progress_of(live(now, epoch=0)) == Progress(0.0, None)
    assert progress_of(live(now, epoch=5, status=Status.KILLED)) == Progress(0.5, None)
    assert progress_of(live(now, epoch=5, planned_epochs=None)) == Progress(None, None)


def test_the_pace_needs_no_planned_epochs_and_is_that_of_the_current_attempt(tmp_path, monkeypatch):
    now = time.time()
    attempts = (Attempt(steps=500), Attempt(started=now - 100))
    assert progress_of(live(now, steps=700, planned_epochs=None, attempts=attempts)).steps_per_second == 2
    for name, steps in (("fast", 1500), ("slow", 15)):
        write(
            tmp_path / name, status=Status.RUNNING, started=now - 600, updated=now, training={"steps": steps}
        )

    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(watching, "time", SimpleNamespace(**{**vars(time), "sleep": interrupt}))
    _, header, fast, slow, _ = lineage("ls", tmp_path, "--watch").stdout.splitlines()
    assert ("left" in header, "2.5 steps/s" in fast, "40.0 s/step" in slow) == (False, True, True)


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Watches a run that goes on by one state in each pause, until Ctrl-C."""
    start = time.time() - 1200
    write(tmp_path / "old")
    (tmp_path / "torn").mkdir()
    (tmp_path / "torn" / file_of(tmp_path / "old").name).write_bytes(b"torn")
    states = [(Status.RUNNING, 2), None, (Status.RUNNING, 5), (Status.COMPLETED, 10)]

    def pause(seconds):
        if not states:
            raise KeyboardInterrupt
        if state := states.pop(0):
            training = {"epoch": state[1], "planned_epochs": 10}
            for path in tmp_path.glob("job/*"):
                path.unlink()
            write(tmp_path / "job", status=state[0], started=start, updated=start + 1200, training=training)

    # Only the watch's own pauses count: other threads of the process sleep too.
    monkeypatch.setattr(watching, "time", SimpleNamespace(**{**vars(time), "sleep": pause}))
    return lambda *words: lineage("ls", tmp_path, "--watch", *words)


def test_watch_prints_each_change_with_progress_and_time_left(watch):
    result = watch()
    tables = [table.splitlines() for table in result.stdout.strip().split("\n\n")]
    assert [" ".join(table[0].split()[1:5]) for table in tables] == [
        *("no run is live.", "1 run is live.", "1 run is live.", "no run is live.")
    ]
    assert [table[2].split()[:6] for table in tables[1:]] == [
        ["job", "running", "2/10", "##........", "20%", "80"],
        ["job", "running", "5/10", "#####.....", "50%", "20"],
        ["job", "completed", "10/10", "##########", "100%", "-"],
    ]
    assert result.stderr.count("torn") == 1


def test_watch_gives_a_line_of_json_for_each_change(watch):
    lines = list(map(json.loads, watch("--format", "json").stdout.splitlines()))
    assert [[row["progress"] for row in line] for line in lines] == [[], [0.2], [0.5], [1.0]]


def test_watch_refuses_what_it_cannot_do(tmp_path):
    lineage("ls", tmp_path, "--watch", "--across-seeds", code=2)
    assert "No such file" in lineage("ls", tmp_path / "typo", "--watch", code=1).stderr
