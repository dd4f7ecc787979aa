import re

import pytest

from lineage import LineageError
from lineage.staging import run_name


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
