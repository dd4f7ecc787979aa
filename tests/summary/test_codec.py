import dataclasses
import json
import math
import re
import struct

import pytest
from hypothesis import given, settings

from lineage import read_run
from lineage.run import Dataset, Evaluation, Operation, Run, Stage, Status, Training
from lineage.summary.decode import decode_run
from lineage.summary.encode import encode_run
from lineage.summary.records import frame
from lineage.summary.run_file import RunFile
from lineage.summary.schema import LineageEvent
from tests.summary.runs import runs
from tests.support.programs import needs_mindspores_messages

RUN = Run(
    id="a1",
    status=Status.COMPLETED,
    started=100.0,
    updated=200.0,
    training=Training(
        "Net",
        "SGD",
        "MSELoss",
        0.01,
        epoch=2,
        loss=0.5,
        batch_size=32,
        device_num=1,
        model_size=9,
        dataset=Dataset(
            640, pipeline=Stage("MapDataset", operations=(Operation("Resize", {"size": [3, 4]}),))
        ),
    ),
    evaluations=(Evaluation({"accuracy": 0.75}, Dataset(320)),),
    user={"aug": {"flip": True}, "seed": 1},
)


def spelled(run):
    """Unlike ==, this tells 1 from True and takes NaN for itself."""
    return run and repr([getattr(run, field.name) for field in dataclasses.fields(run)])


def records_of(content):
    """Each record's end and body, by the framing alone."""
    position = 0
    while position < len(content):
        (length,) = struct.unpack_from("<Q", content, position)
        position += 16 + length
        yield position, content[position - 4 - length : position - 4]


def test_a_record_is_framed_as_mindinsight_frames_it():
    assert frame(b"abc").hex() == "0300000000000000b099490e6162636e57f121"


@settings(max_examples=60)
@given(runs)
def test_any_run_survives_write_then_read(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("run")
    RunFile(folder).write(run)
    read = dataclasses.replace(read_run(folder), name="", folder="", files=())
    assert spelled(read) == spelled(run)


def test_a_whole_number_just_past_64_bits_is_read_as_it_was_written():
    """msgspec before 0.19 reads it as another."""
    run = dataclasses.replace(RUN, user={"seed": 2**64 + 10**18 + 1})
    assert decode_run(encode_run(run)).run.user == run.user


def assert_every_cut_keeps_the_whole_records(run, stride=1):
    content = encode_run(run)
    ends = [0, *(end for end, _ in records_of(content))]
    whole = {end: spelled(decode_run(content[:end]).run) for end in ends}
    assert len(set(whole.values())) == len(ends)
    for cut in {*range(0, len(content), stride), *ends[:-1]}:
        decoded = decode_run(content[:cut])
        assert decoded.damage
        assert spelled(decoded.run) == whole[max(end for end in ends if end <= cut)]


def test_a_file_cut_at_any_byte_reads_as_its_whole_records_and_a_warning():
    assert_every_cut_keeps_the_whole_records(RUN)


@settings(max_examples=10)
@given(runs)
def test_that_holds_for_any_run(run):
    assert_every_cut_keeps_the_whole_records(run, stride=3)


def test_a_torn_file_keeps_its_training_and_the_warning_names_it(tmp_path, caplog):
    content = encode_run(RUN)
    path = tmp_path / "events.out.events.summary.1.0.host_lineage"
    path.write_bytes(content[: list(records_of(content))[1][0] + 20])
    run = read_run(tmp_path)
    assert (run.training.network, run.evaluations) == ("Net", ())
    assert re.match(rf"{re.escape(str(path))}: record 3 is cut off .*kept the 2 before it", *run.warnings)
    assert caplog.messages == list(run.warnings)


def test_a_flipped_bit_never_gives_a_wrong_value():
    content = encode_run(RUN)
    for position in range(len(content)):
        decoded = decode_run(content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :])
        assert decoded.damage
        assert decoded.run == decode_run(content[:position]).run


def test_a_newer_format_gives_what_mindinsight_sees_and_asks_for_an_upgrade():
    bodies = [body.replace(b'"format":1', b'"format":2') for _, body in records_of(encode_run(RUN))]
    decoded = decode_run(b"".join(map(frame, bodies)))
    assert (decoded.run.training.network, decoded.run.status) == ("Net", "unknown")
    assert "upgrade" in decoded.damage


def assert_is_safe_graph(graph):
    names = [entry.value for entry in graph.parameter.texts if entry.key == b"op_type"]
    assert len(names) == 1
    assert graph.operations or names != [b"MapDataset"]
    for child in graph.children:
        assert_is_safe_graph(child)


@given(runs)
def test_no_run_is_written_in_a_way_that_breaks_mindinsight(run):
    for _, body in records_of(encode_run(run)):
        event = LineageEvent.FromString(body)
        assert not math.isinf(event.train_lineage.algorithm.loss)
        if event.HasField("user_defined_info"):
            entries = event.user_defined_info.user_info
            assert {len(each.map_int32) + len(each.map_str) + len(each.map_double) for each in entries} == {1}
        if event.HasField("evaluation_lineage"):
            assert isinstance(json.loads(event.evaluation_lineage.metric, parse_constant=pytest.fail), dict)
        if event.HasField("dataset_graph"):
            assert_is_safe_graph(event.dataset_graph)


@pytest.mark.mindspore
def test_mindspores_own_classes_decode_our_events():
    needs_mindspores_messages()
    from mindspore.train.lineage_pb2 import LineageEvent as TheirEvent

    _, train, evaluation, user, graph = (
        TheirEvent.FromString(body) for _, body in records_of(encode_run(RUN))
    )
    settings, algorithm = train.train_lineage.hyper_parameters, train.train_lineage.algorithm
    assert (settings.optimizer, settings.loss_function, settings.epoch, settings.batch_size) == (
        "SGD",
        "MSELoss",
        2,
        32,
    )
    assert (settings.learning_rate, algorithm.network, algorithm.loss) == (pytest.approx(0.01), "Net", 0.5)
    assert (train.train_lineage.train_dataset.train_dataset_size, train.wall_time) == (640, 200)
    assert json.loads(evaluation.evaluation_lineage.metric) == {"accuracy": 0.75}
    flip, seed = user.user_defined_info.user_info
    assert (dict(flip.map_str), dict(seed.map_int32)) == ({"aug.flip": "true"}, {"seed": 1})
    assert graph.dataset_graph.parameter.mapStr["op_type"] == "MapDataset"
    assert list(graph.dataset_graph.operations[0].size) == [3, 4]
