import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from lineage.process import liveness
from lineage.query import select_runs
from lineage.query.table.index import blocks, table
from lineage.run import Process, Run, Status, Training
from lineage.summary import reader
from lineage.summary.run_file import RunFile
from tests.query.making import as_json, file_of, write
from tests.support.programs import environment


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LINEAGE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def reads(monkeypatch):
    """The folders whose files have been read."""
    folders, read_file = [], reader.read_file
    monkeypatch.setattr(
        reader, "read_file", lambda path: folders.append(path.split("/")[-2]) or read_file(path)
    )
    return folders


def column(base, name):
    selection = select_runs(base)
    return dict(zip(selection.names, selection.column(name)))


def test_only_changed_runs_are_read_again(tmp_path, reads):
    for name in "abc":
        write(tmp_path / name, training={"loss": 1.0})
    select_runs(tmp_path)
    reads.clear()
    write(tmp_path / "b", id="b2", training={"loss": 2.0})
    assert column(tmp_path, "loss") == {"a": 1.0, "b": 2.0, "c": 1.0}
    assert column(tmp_path, "loss") == {"a": 1.0, "b": 2.0, "c": 1.0}
    assert reads == ["b", "b"]


def test_the_index_follows_any_series_of_changes(tmp_path, monkeypatch):
    for module in (blocks, table):
        monkeypatch.setattr(module, "BLOCK_ROWS", 4)
    dice, truth = random.Random(0), {}
    for turn in range(120):
        name = f"run{dice.randrange(30)}"
        if truth.pop(name, None):
            shutil.rmtree(tmp_path / name)
        if dice.random() < 0.8:
            truth[name] = {f"key{dice.randrange(5)}": turn}
            write(tmp_path / name, user=truth[name])
        assert column(tmp_path, "user") == truth
        best = select_runs(tmp_path, sort="-run", limit=2)
        assert {name for name in best.columns if "key" in name} == {
            f"user.{key}" for each in truth.values() for key in each
        }
        assert best.column("user") == [truth[name] for name in best.names]


def test_parents_are_found_once_and_again_when_any_run_changes(tmp_path, reads):
    write(tmp_path / "child", training={"initial_weights": ("w",)})
    write(tmp_path / "first", started=1.6e9, training={"final_weights": ("w",)})
    assert column(tmp_path, "parent_run") == {"child": "first", "first": None}
    reads.clear()
    assert column(tmp_path, "parent_run") == {"child": "first", "first": None}
    assert reads == []
    (tmp_path / "first").rename(tmp_path / "moved")
    assert column(tmp_path, "parent_run") == {"child": "moved", "moved": None}
    write(tmp_path / "twin", started=1.6e9, training={"final_weights": ("w",)})
    assert column(tmp_path, "parent_run") == {"child": None, "moved": None, "twin": None}


def test_values_that_are_equal_but_of_other_types_stay_as_they_are(tmp_path):
    values = {"a": 1, "b": True, "c": 1.0, "d": 1}
    for name, value in values.items():
        write(tmp_path / name, user={"x": value, "y": [value]})
    for _ in range(2):
        assert repr(column(tmp_path, "user.x")) == repr(values)
        assert repr(column(tmp_path, "user.y")) == repr({name: [each] for name, each in values.items()})


def test_a_file_rewritten_with_its_old_size_and_time_is_noticed(tmp_path):
    path = file_of(write(tmp_path / "runs" / "a", training={"loss": 1.0}))
    before = path.stat()
    assert column(tmp_path / "runs", "loss") == {"a": 1.0}
    content = file_of(write(tmp_path / "other", training={"loss": 2.0})).read_bytes()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert column(tmp_path / "runs", "loss") == {"a": 2.0}


def test_a_file_so_young_that_a_change_might_not_show_in_its_times_is_not_kept(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(table, "_SETTLED_SECONDS", 3600)
    write(tmp_path / "a")
    assert select_runs(tmp_path).names == select_runs(tmp_path).names == ["a"]
    assert reads == ["a", "a"]


def test_an_indexed_running_is_judged_anew_each_time(tmp_path, monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        process = Process(liveness.this_process().scope, child.pid, liveness._start_of(str(child.pid)))
        write(tmp_path / "here", status=Status.RUNNING, process=process)
        write(tmp_path / "far", status=Status.RUNNING, updated=time.time())
        assert column(tmp_path, "status") == {"far": "running", "here": "running"}
    monkeypatch.setattr(liveness, "SILENT_AFTER_SECONDS", -1)
    assert column(tmp_path, "status") == {"far": "silent", "here": "killed"}
    assert select_runs(tmp_path, "status = 'killed'").names == ["here"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"network", b"netwerk"),
        lambda data: b"junk" * 99,
    ],
    ids=["empty", "cut", "one byte", "junk"],
)
def test_a_damaged_index_is_rebuilt(tmp_path, cache, reads, spoil):
    write(tmp_path / "a", training={"network": "LeNet"})
    select_runs(tmp_path)
    (index,) = (cache / "index").iterdir()
    index.write_bytes(spoil(index.read_bytes()))
    assert column(tmp_path, "network") == column(tmp_path, "network") == {"a": "LeNet"}
    assert reads == ["a", "a"]


def test_nothing_is_written_among_the_runs_and_the_cache_need_not_be_writable(tmp_path, cache):
    write(tmp_path / "a")
    (cache / "index").write_text("a file where the folder should be")
    before = {path: path.stat().st_ctime_ns for path in [tmp_path, *tmp_path.rglob("*")]}
    assert select_runs(tmp_path).names == ["a"]
    assert {path: path.stat().st_ctime_ns for path in [tmp_path, *tmp_path.rglob("*")]} == before


def test_two_readers_beside_a_writer_never_see_an_older_epoch_than_was_written(tmp_path, caplog):
    for name in "abc":
        write(tmp_path / name, training={"epoch": 0})
    file, run = RunFile(tmp_path / "live"), Run(id="a1", training=Training(epoch=0))
    file.write(run)
    written, seen = [0], []

    def read():
        for _ in range(25):
            floor = written[0]
            epochs = column(tmp_path, "epoch")
            seen.append(len(epochs) == 4 and epochs["live"] >= floor)

    readers = [threading.Thread(target=read) for _ in range(2)]
    for thread in readers:
        thread.start()
    while any(thread.is_alive() for thread in readers):
        file.write(replace(run, training=Training(epoch=written[0] + 1)))
        written[0] += 1
    assert seen == [True] * 50
    assert not caplog.records


_READING_AFTER_A_WORKER = """
import os
from lineage.query.table.index import blocks

texts = {f"#{number}": f"{number:03}" * 300 for number in range(400)}
blocks.save_index("base", [blocks.pack([(list(texts), list(texts.values()))])])
(block,) = blocks.load_index("base")
for name, text in texts.items():
    assert blocks.unpack_column(block, name) == [text], name
    if not os.fork():
        blocks.unpack_column(block, "#399")
        os._exit(0)
    os.wait()
"""


def test_a_forked_worker_that_reads_the_index_does_not_disturb_another_reader():
    subprocess.run([sys.executable, "-c", _READING_AFTER_A_WORKER], env=environment(), check=True)


_ON_THREE_CORES = """
import json, os, sys
from lineage.process import forks
from lineage.query import select_runs
from lineage.query.table import scanning
from lineage.query.table.index import table

scanning.PART_SIZE, table._SETTLED_SECONDS, forks.usable_cores = 2, -1, lambda: 3
children = []
os.register_at_fork(after_in_parent=lambda: children.append(1))
for line in sys.stdin:
    children.clear()
    runs = select_runs(sys.argv[1])
    print(json.dumps([len(children), dict(zip(runs.names, runs.column("epoch")))]), flush=True)
"""


@contextlib.contextmanager
def on_three_cores(base, **streams):
    """Yields a function that queries the runs' epochs in a process which must fork three workers for it."""

    def epochs():
        print(file=process.stdin, flush=True)
        children, found = json.loads(process.stdout.readline())
        assert children == 3
        return found

    command, pipe = [sys.executable, "-c", _ON_THREE_CORES, base], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=environment(), **streams
    ) as process:
        yield epochs


def test_worker_processes_give_the_same_rows_and_warnings(lineage_runs, tmp_path):
    folder, manifest = lineage_runs(scenario="damaged")
    with open(tmp_path / "stderr", "w") as stderr, on_three_cores(folder, stderr=stderr) as epochs:
        assert list(epochs().items()) == list(column(folder, "epoch").items())
    assert len((tmp_path / "stderr").read_text().splitlines()) == sum(
        not run["damage"]["readable"] for run in manifest["runs"] if run["damage"]
    )


def test_a_walk_that_is_shared_among_cores_misses_no_change(tmp_path):
    base, expected = tmp_path / "runs", {}

    def add(name, epoch, **fields):
        write(base / name, training={"epoch": epoch}, **fields)
        expected[name] = epoch

    for index, name in enumerate([".", *(f"run_{index}" for index in range(9)), "deep/er"], 1):
        add(name, index)
    with on_three_cores(base) as epochs:
        assert epochs() == expected
        add("new", 20)
        add("run_3", 30, id="b2", started=1.8e9)
        assert epochs() == epochs() == expected
        shutil.rmtree(base / "run_4")
        del expected["run_4"]
        assert epochs() == expected
        (base / "deep" / "linked").symlink_to(write(tmp_path / "outside", training={"epoch": 40}))
        assert epochs() == {**expected, "deep/linked": 40}


def test_the_small_index_of_a_bare_json_listing_answers_as_the_whole_one(awkward, tmp_path):
    base = shutil.copytree(awkward[0], tmp_path / "runs")
    as_json("ls", base)
    write(base / "added", training={"seed": 7919})
    from_small = as_json("ls", base)
    assert {row["run"] for row in from_small} == {"added", *(run["run"] for run in awkward[1]["runs"])}
    assert select_runs(base, "seed = 7919").names == ["added"]
    assert as_json("ls", base, "--limit", 1000) == as_json("ls", base) == from_small
