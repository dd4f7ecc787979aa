import dataclasses
import time

import pytest

from lineage.process.liveness import status_now, this_process

LONG_AGO = time.time() - 7200
pytestmark = pytest.mark.skipif(this_process() is None, reason="there is no /proc")


def test_a_live_process_is_running_however_long_it_has_been_quiet():
    assert status_now(this_process(), LONG_AGO, synthetic=False) == "running"


def test_a_process_id_that_was_used_again_proves_the_run_killed():
    assert status_now(dataclasses.replace(this_process(), start=1), time.time(), synthetic=False) == "killed"


def test_a_run_on_another_host_is_never_called_killed_but_falls_silent():
    elsewhere = dataclasses.replace(this_process(), scope="another host", start=1)
    assert status_now(elsewhere, time.time(), synthetic=False) == "running"
    assert status_now(elsewhere, LONG_AGO, synthetic=False) == "silent"
