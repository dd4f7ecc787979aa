from lineage import read_curves, read_run
from lineage.summary.curves import encode_point, encode_restart, read_series
from lineage.summary.names import curves_name
from tests.query.making import write


def test_a_restart_takes_back_later_steps_but_no_resources(tmp_path):
    points = [encode_point(1.0, step, {"loss": 1.0, "system.memory_gib": 2.0}) for step in (1, 9)]
    (write(tmp_path) / curves_name(1.7e9, "a1", None)).write_bytes(b"".join(points))
    (tmp_path / curves_name(1.8e9, "a1", None)).write_bytes(encode_restart(2.0, 4))
    assert read_curves(tmp_path) == {"loss": [(1, 1.0)], "system.memory_gib": [(1, 2.0), (9, 2.0)]}


def test_a_cut_and_an_empty_curve_file_are_named(tmp_path):
    cut, empty, heard = curves_name(1.7e9, "a1", None), curves_name(1.8e9, "a1", None), []
    (write(tmp_path) / cut).write_bytes((encode_point(1.0, 1, {"loss": 1.0}) * 2)[:-1])
    (tmp_path / empty).touch()
    assert read_series(read_run(tmp_path), on_damage=heard.append)["loss"].steps == [1]
    assert [text.partition(":")[0] for text in heard] == [cut, empty]
