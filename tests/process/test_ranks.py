import pytest

from lineage.staging import Rank, current_rank
from tests.support.platforms import delays  # noqa: F401


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", Rank(0, 1, None)),
        ("MS_ROLE=MS_WORKER RANK_ID=3 MS_WORKER_NUM=4 DEVICE_ID=1", Rank(3, 4, 1)),
        ("MS_ROLE=MS_SCHED RANK_ID=0 MS_WORKER_NUM=4", Rank(0, 4, None, is_scheduler=True)),
        (
            "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_RANK=2 RANK_ID=0",
            Rank(5, 6, 2),
        ),
        ("RANK_TABLE_FILE=t.json RANK_ID=0 RANK_SIZE=2 DEVICE_ID=4 ASCEND_DEVICE_ID=0", Rank(0, 2, 4)),
        ("RANK_ID=9 RANK_SIZE=16 ASCEND_DEVICE_ID=1 DEVICE_ID=7", Rank(9, 16, 1)),
        ("RANK_ID=job-abc-0 RANK_SIZE=-1 DEVICE_ID=²", Rank(0, 1, None)),
    ],
)
def test_each_launcher_tells_a_process_its_place(monkeypatch, variables, expected):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    assert current_rank() == expected
