import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lineage import read_run
from lineage.run import Run, Training
from lineage.summary.run_file import RunFile

RUN = Run(id="a1", started=100.0, host="gpu.pb.example", training=Training("Ours"))


def names(folder):
    return [path.name for path in folder.iterdir()]


def test_no_snapshot_has_the_size_of_the_one_before(tmp_path):
    file, sizes = RunFile(tmp_path), []
    for epoch in (10, 11, 9, 9):
        file.write(replace(RUN, training=Training(epoch=epoch)))
        (path,) = tmp_path.iterdir()
        sizes.append(path.stat().st_size)
    assert len(set(sizes)) == 4
    assert read_run(tmp_path).training.epoch == 9


def test_a_hosts_name_cannot_make_the_file_look_like_a_graph(tmp_path):
    RunFile(tmp_path).write(RUN)
    assert names(tmp_path) == ["events.out.events.summary.100.0.-a1.gpu-pb-example_lineage"]


def test_a_later_training_is_the_latest_even_if_the_clock_went_back(tmp_path):
    RunFile(tmp_path).write(RUN)
    RunFile(tmp_path).write(Run(id="b2", started=50.0, training=Training("Later")))
    run = read_run(tmp_path)
    assert [each.training.network for each in (*run.earlier, run)] == ["Ours", "Later"]


def test_the_file_moves_past_another_writers_that_is_there_or_expected(tmp_path):
    file = RunFile(tmp_path)
    file.write(RUN)
    (tmp_path / "events.out.events.summary.105.0.host_lineage").touch()
    file.move_last(RUN)
    assert any(".106.0.-a1." in name for name in names(tmp_path))
    file.not_before = 200
    file.move_last(RUN)
    assert sorted(name.split(".")[4] for name in names(tmp_path)) == ["105", "200"]


@pytest.mark.parametrize("torn_copy", [1, 2])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_kill_leaves_a_whole_record_on_a_mount_that_cannot_rename(tmp_path, monkeypatch, torn_copy, share):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def copy(source, target):
        content = Path(source).read_bytes()
        copies.append(target)
        Path(target).write_bytes(
            content[: int(len(content) * share)] if len(copies) == torn_copy else content
        )
        if len(copies) == torn_copy:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", refuse)
    file, copies, run = RunFile(tmp_path), [], replace(RUN, user={"note": "x" * 500})
    file.write(run)
    file.write(run)
    assert len(names(tmp_path)) == 1
    monkeypatch.setattr(shutil, "copyfile", copy)
    with pytest.raises(KeyboardInterrupt):
        file.write(run)
    assert (read_run(tmp_path), read_run(tmp_path).earlier) == (run, ())
