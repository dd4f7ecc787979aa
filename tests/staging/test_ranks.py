import re

import pytest

from lineage import LineageError
from lineage.staging import Rank, current_rank, run_name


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


def test_the_run_is_named_after_the_job(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "16")
    monkeypatch.setenv("MA_VJ_NAME", "ma-job-7")
    assert run_name() == "ma-job-7"
    monkeypatch.setenv("BATCH_JOB_ID", "job_42")
    assert run_name() == "job_42"


def test_odd_job_ids_give_safe_names_that_still_differ(monkeypatch):
    names = set()
    for job in ["../a", "..", "a/b", "a b", "任务一", "任务二", "x" * 300, "x" * 301]:
        monkeypatch.setenv("BATCH_JOB_ID", job)
        names.add(run_name())
    assert len(names) == 8
    assert all(re.fullmatch(r"\w[\w.-]{0,120}", name, re.ASCII) for name in names)


def test_a_process_on_its_own_keeps_one_name_made_from_the_time(monkeypatch):
    monkeypatch.setenv("JOB_ID", "10086")
    assert re.fullmatch(r"20\d{6}-\d{6}-[0-9a-f]{6}", run_name())
    assert run_name() == run_name()


def test_ranks_that_cannot_talk_yet_do_not_each_invent_a_name(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "8")
    with pytest.raises(LineageError, match=r"8 ranks .*init\(\) first"):
        run_name()
