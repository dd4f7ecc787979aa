"""Run folders written event by event, as another writer might, and what MindInsight does with each."""

import hashlib
import math
import os
from typing import Callable, NamedTuple

from click.testing import CliRunner

from lineage.commands import main
from lineage.summary.records import frame
from lineage.summary.schema import LineageEvent


def lineage(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    """Enough to tell that nothing below a folder has changed."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in [folder, *folder.rglob("*")]
    }


def record(**fields):
    return frame(LineageEvent(wall_time=1, **fields).SerializeToString())


def training(loss=0.5, network=b"Net"):
    return record(train_lineage={"algorithm": {"network": network, "loss": loss}})


def evaluation(metric=b'{"acc": 0.5}'):
    return record(evaluation_lineage={"metric": metric})


def user(*entries):
    return record(user_defined_info={"user_info": entries})


def graph(op_type=b"MnistDataset"):
    return record(dataset_graph={"parameter": {"texts": [{"key": b"op_type", "value": op_type}]}})


def write(folder, *records, seconds=2000, ending="_lineage", modified=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.events.summary.{seconds}.0.host{ending}"
    path.write_bytes(b"".join(records))
    for each in (path, folder):
        os.utime(each, (modified or 2000,) * 2)
    return path


def _files(*contents):
    return lambda run: [write(run, each, seconds=2000 + number) for number, each in enumerate(contents)]


def _named(seconds, ending="_lineage"):
    return lambda run: write(run, training(), seconds=seconds, ending=ending)


def _with_curves(seconds):
    return lambda run: (write(run, training()), write(run, seconds=seconds, ending="_MS"))


def _linked_folder(run):
    run.symlink_to(write(run.parent.with_name(f"{run.parent.name}-outside"), training()).parent)


def _linked_file(run):
    target = write(run.parent.with_name(f"{run.parent.name}-outside"), training())
    run.mkdir()
    (run / target.name).symlink_to(target)


def _pipe(run):
    run.mkdir()
    os.mkfifo(run / "summary.2000_lineage")


def _old_name_but_touched_last(run):
    write(run, user(), seconds=10, modified=9000)


class Case(NamedTuple):
    """`make` writes the run `x`, between the runs `old` and `new`."""

    make: Callable
    kinds: str
    """Of the findings about `x`."""
    shown: str
    cause: str = ""


ALL, OTHERS, NEWER, NONE = "new old x", "new old", "new", ""
_A, _B = ({"key": key, "value": 1} for key in (b"a", b"b"))
_EMPTY_DICT = {"map_dict": [{"key": b"a", "value": {}}]}
CASES = {
    "whole": Case(_files(training() + graph() + user({"map_int32": [_A]}), evaluation()), "", ALL),
    "evaluation only": Case(_files(evaluation()), "", ALL),
    "NaN loss": Case(_files(training(math.nan)), "", ALL),
    "empty entry beside a full one": Case(_files(training() + user({}, {"map_int32": [_A]})), "", ALL),
    "spoiler replaced by a later training": Case(_files(training(math.inf), training()), "", ALL),
    "torn": Case(_files((training() + evaluation())[:-1]), "damaged dropped", OTHERS, "record 2 runs past"),
    "torn header": Case(_files(training() + b"\0" * 5), "damaged dropped", OTHERS, "record 2 runs past"),
    "empty": Case(_files(b""), "damaged dropped", OTHERS, "empty"),
    "no protobuf": Case(_files(training() + frame(b"\xff" * 9)), "damaged dropped", OTHERS, "no lineage"),
    "user values only": Case(_files(user({"map_int32": [_A]})), "dropped", OTHERS, "holds no training"),
    "flipped bit": Case(_files(training().replace(b"Net", b"Oet")), "damaged misread", ALL, "not notice"),
    "torn evaluation": Case(_files(training(), evaluation()[:-1]), "damaged misread", ALL, "skipped"),
    "torn latest training": Case(_files(training(), (training() * 2)[:-1]), "damaged misread", ALL, "skip"),
    "torn earlier training": Case(_files((training() * 2)[:-1], training()), "damaged", ALL, "cut off"),
    "later user values": Case(_files(training(), user({"map_int32": [_A]})), "misread", ALL, "skipped"),
    "later pipeline": Case(_files(training(), graph() + evaluation()), "misread", ALL, "wipes"),
    "two keys in an entry": Case(_files(training() + user({"map_int32": [_A, _B]})), "misread", ALL, "a, b"),
    "empty user values": Case(_files(training() + user()), "chokes", NEWER, "empty dict"),
    "nested empty dict": Case(_files(training() + user(_EMPTY_DICT)), "chokes", NEWER, "empty dict"),
    "entry in an entry": Case(_files(training() + user({"user_info": [{}]})), "chokes", NEWER, "a key"),
    "choke in an earlier training": Case(_files(training() + user(), training()), "chokes", NEWER, "empty"),
    "choke in a torn file": Case(_files((user() + training())[:-1]), "damaged dropped", OTHERS, "runs past"),
    "choke touched last": Case(_old_name_but_touched_last, "chokes", NONE, "empty dict"),
    "metric is no JSON": Case(_files(evaluation(b"{'acc': 1}")), "chokes damaged", NEWER, "not JSON"),
    "metrics, then none": Case(_files(evaluation(), evaluation(None)), "chokes", NEWER, "has no metrics"),
    "no metrics, then some": Case(_files(evaluation(None), evaluation()), "", ALL),
    "metrics in a list": Case(_files(evaluation(b"[1]")), "chokes damaged misread", ALL, "importance"),
    "NaN metric": Case(_files(evaluation(b'{"acc": NaN}')), "chokes", ALL, "sorting"),
    "infinite loss": Case(_files(training(math.inf)), "chokes", ALL, "importance chart"),
    "map without operations": Case(_files(training() + graph(b"MapDataset")), "chokes", ALL, "dataset page"),
    "milliseconds": Case(_named(1_700_000_000_000), "chokes", NONE, "no run loads"),
    "milliseconds in curves": Case(_with_curves(1_700_000_000_000), "chokes", NONE, "no run loads"),
    "endless number": Case(_named(10**30), "hidden", OTHERS, "too large"),
    "nested": Case(lambda run: write(run / "deep", training()), "hidden", OTHERS, "one folder deep"),
    "linked folder": Case(_linked_folder, "hidden", OTHERS, "symbolic link"),
    "linked file": Case(_linked_file, "hidden", OTHERS, "symbolic link"),
    "pipe": Case(_pipe, "damaged hidden", OTHERS, "regular file"),
}


def base_with(case, base):
    write(base / "old", training(), seconds=1000, modified=1000)
    write(base / "new", training(), seconds=3000, modified=3000)
    case.make(base / "x")
    return base
