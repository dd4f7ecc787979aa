import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.query.making import as_json
from tests.support.programs import environment

pytestmark = pytest.mark.mindspore


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "data").mkdir()
    images = struct.pack(">4I", 2051, 16, 28, 28) + random.Random(0).randbytes(16 * 784)
    (folder / "data/train-images-idx3-ubyte").write_bytes(images)
    (folder / "data/train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 2049, 16) + bytes([0, 1, 2, 1] * 4)
    )
    shutil.copy(Path(__file__).with_name("training_script.py"), folder / "train.py")
    command = [sys.executable, "train.py", folder / "data", folder]
    subprocess.run(command, cwd=folder, env=environment(), check=True, timeout=280)
    return folder


def differences(project, *names):
    found = as_json("diff", *(project / "runs" / name for name in names))["differences"]
    return {each["name"]: (each["change"], *each["values"]) for each in found}


def family(trace):
    return {
        each["run"]: (each["parent"], each["matched"], each["total"], each["named"])
        for each in trace["descendants"]
    }


def test_the_same_training_recorded_twice_differs_in_nothing(project):
    diff = as_json("diff", project / "runs/once", project / "runs/twice")
    assert (diff["differences"], diff["unknown"]) == ([], [])


def test_diff_finds_the_rate_and_the_added_operation_and_beside_them_only_results(project):
    found = differences(project, "once", "changed")
    assert found.pop("learning_rate") == ("changed", 0.1, 0.05)
    assert found.pop("pipeline.HorizontalFlip") == ("added", None, 3)
    assert {"loss"} <= found.keys() <= {"loss", "metrics.accuracy", "final_weights"}


def test_a_renamed_checkpoint_leads_to_its_run_and_to_the_fine_tunes_that_loaded_it(project):
    trace = as_json("trace", project / "renamed.ckpt", project / "runs")
    assert [(each["run"], each["by"]) for each in trace["writers"]] == [("base", "digest")]
    assert trace["ancestors"] == []
    tensors = family(trace)
    assert tensors.pop("new-head")[:2] == ("tuned", 2)
    assert tensors == {"tuned": ("base", 4, 4, False), "named": ("base", 4, 4, True)}


def test_a_fine_tunes_checkpoint_leads_back_through_its_ancestors(project):
    trace = as_json("trace", project / "runs/new-head/net-2_2.ckpt", project / "runs")
    assert [(each["run"], each["certain"]) for each in trace["ancestors"]] == [
        ("tuned", True),
        ("base", True),
    ]
    assert trace["ancestors"][1]["checkpoints"] == [f"{project}/runs/base/net-3_2.ckpt"]
    assert trace["ancestors"][1]["data"][0]["path"] == f"{project}/data"
    assert trace["ancestors"][1]["code"]["script"] == "train.py"


def test_weights_that_were_saved_again_are_still_recognised(project):
    trace = as_json("trace", project / "saved-again.ckpt", project / "runs")
    assert [(each["run"], each["by"], each["matched"]) for each in trace["writers"]] == [
        ("base", "weights", 4)
    ]


def test_a_repeated_training_is_a_tie(project):
    trace = as_json("trace", project / "runs/once/net-3_2.ckpt", project / "runs")
    assert [each["run"] for each in trace["writers"]] == ["once", "twice"]


def test_a_file_from_elsewhere_has_no_writer_but_leads_to_the_run_that_started_from_it(project):
    trace = as_json("trace", project / "downloaded.ckpt", project / "runs", code=1)
    assert (trace["writers"], list(family(trace))) == ([], ["from-download"])


def test_verify_passes_despite_rotation_and_then_names_each_changed_file(project):
    findings = as_json("verify", project / "runs/named")["findings"]
    assert [(each["kind"], each["state"]) for each in findings] == [
        *[("code", "same"), ("data", "same"), ("parent", "same")],
        *[("checkpoint", "rotated"), ("checkpoint", "same"), ("checkpoint", "same")],
    ]
    for name in ("train.py", "data/train-labels-idx1-ubyte", "runs/named/net-3_2.ckpt"):
        with open(project / name, "ab") as file:
            file.write(b"\n")
    findings = as_json("verify", project / "runs/named", code=1)["findings"]
    assert [Path(each["path"]).name for each in findings if each["state"] == "changed"] == [
        "train.py",
        "data",
        "net-3_2.ckpt",
    ]
