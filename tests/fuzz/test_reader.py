import struct
import tracemalloc

import pytest
from google_crc32c import value as crc32c

from lineage import read_runs
from lineage.summary.schema import LineageEvent
from tests.fuzz.target import NAME, SEPARATOR, as_file, exercise
from tests.support.programs import ROOT

HEADER = b'>run:{"format":1,"records":2,"id":"kept"}' + SEPARATOR
DEEP = 100_000


@pytest.mark.parametrize("path", sorted((ROOT / "fixtures" / "fuzz").iterdir()), ids=lambda path: path.name)
def test_an_input_kept_from_fuzzing_gives_the_warning_that_it_is_named_after(path):
    assert path.name.replace("-", " ") in " ".join(exercise(path.read_bytes()).warnings)


def claiming(size):
    length = struct.pack("<Q", size)
    crc = crc32c(length)
    return length + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def graph(depth):
    event = LineageEvent()
    node = event.dataset_graph
    for _ in range(depth):
        node = node.children.add()
    return event.SerializeToString()


CONTENTS = {
    "gigabytes": lambda: as_file(HEADER[: -len(SEPARATOR)]) + claiming(40 << 30),
    "deep lists": lambda: as_file(HEADER + b'>user:{"values":{"a":%b}}' % (b"[" * DEEP + b"]" * DEEP)),
    "33 dicts": lambda: as_file(HEADER + b'>user:{"values":%b1%b}' % (b'{"a":' * 33, b"}" * 33)),
    "101 stages": lambda: as_file(HEADER + b">pipeline:" + b'{"name":"a","children":[' * 101 + b"]}" * 101),
    "another writer's 101 stages": lambda: as_file(HEADER + graph(100)),
}


def read_with_peak(folder):
    tracemalloc.start()
    try:
        return read_runs(folder), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("case", CONTENTS)
def test_a_record_past_a_limit_is_refused_in_little_memory_and_those_before_it_are_kept(tmp_path, case):
    (tmp_path / NAME).write_bytes(CONTENTS[case]())
    (run,), peak = read_with_peak(tmp_path)
    (warning,) = run.warnings
    assert NAME in warning
    assert "limit" in warning
    assert run.id == "kept"
    assert peak < 5 << 20


def test_a_file_of_gigabytes_is_not_read(tmp_path):
    with open(tmp_path / NAME, "wb") as file:
        file.truncate(3 << 30)
    (run,), peak = read_with_peak(tmp_path)
    assert "over the limit" in run.warnings[0]
    assert peak < 5 << 20


def test_values_just_inside_the_limits_are_read_whole():
    stages = b">pipeline:" + b'{"name":"a","children":[' * 100 + b"]}" * 100
    assert len(list(exercise(HEADER + stages).training.dataset.pipeline.walk())) == 100
    assert not exercise(HEADER + b'>user:{"values":%b1%b}' % (b'{"a":' * 32, b"}" * 32)).warnings
