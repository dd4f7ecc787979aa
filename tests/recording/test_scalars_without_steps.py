"""The user's own curves, in a loop that logs no steps."""

from lineage import Recorder, read_curves


def test_scalars_without_steps_are_numbered_and_all_kept(tmp_path):
    with Recorder(tmp_path) as run:
        for value in (4, 3, 2):
            run.log_scalars({"residual": value})
    assert read_curves(tmp_path)["residual"] == [(0, 4), (1, 3), (2, 2)]
