import shutil

import pytest

from lineage.provenance.digests import data_digest
from lineage.run import Artifact, Checkpoint, Dataset, Source
from tests.query.making import as_json, lineage, write
from tests.query.weights import digest

pytestmark = pytest.mark.system


@pytest.fixture
def results(s3, tmp_path):
    """A job's results, on its disk and at `job` in the bucket."""
    for name in ("out/a/ckpt/2.ckpt", "out/a/predictions/1.csv", "out/beside/3.ckpt", "data/1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    checkpoints = (
        Checkpoint(f"{tmp_path}/out/a/ckpt/1.ckpt", digest=digest("gone"), rotated=True),
        *(
            Checkpoint(f"{tmp_path}/{name}", len(name), digest(name))
            for name in ("out/a/ckpt/2.ckpt", "out/beside/3.ckpt")
        ),
    )
    data = Dataset(sources=(Source(f"{tmp_path}/data", s3.url("data/"), data_digest(tmp_path / "data")),))
    predictions = Artifact(
        f"{tmp_path}/out/a/predictions", digest=data_digest(tmp_path / "out/a/predictions")
    )
    write(
        tmp_path / "out/a", training={"checkpoints": checkpoints, "dataset": data}, artifacts=(predictions,)
    )
    s3.put_folder("job", tmp_path / "out")
    s3.put_folder("data", tmp_path / "data")
    return tmp_path / "out"


def states(url, code):
    return {
        each["path"].rstrip("/").rpartition("/")[2]: each["state"]
        for each in as_json("verify", url, code=code)["findings"]
    }


WHOLE = {"data": "same", "1.ckpt": "rotated", "2.ckpt": "same", "3.ckpt": "same", "predictions": "same"}


def test_verify_checks_the_bucket_and_not_this_machine(s3, results):
    s3.delete("job/a/ckpt/2.ckpt")
    s3.put("job/beside/3.ckpt", b"OUT/BESIDE/3.CKPT")
    s3.put("data/2.png", b"new")
    assert states(s3.url("job/a"), 1) == {
        **WHOLE,
        "2.ckpt": "missing",
        "3.ckpt": "changed",
        "data": "changed",
    }
    s3.put_folder("job", results)
    s3.delete("data/2.png")
    shutil.rmtree(results)
    assert states(s3.url("job/a"), 0) == WHOLE
    assert [each["run"] for each in as_json("verify", s3.url("job"))["runs"]] == ["a"]


def test_trace_and_impact_give_urls(s3, results):
    file, url = results / "a/ckpt/2.ckpt", s3.url("job/a/ckpt/2.ckpt")
    assert as_json("trace", file, s3.url("job"))["writers"][0]["urls"] == [url]
    assert f"weights  {url} " in lineage("trace", file, s3.url("job")).stdout
    (run,) = as_json("impact", s3.url("data/1.png"), s3.url("job"))["runs"]
    assert (run["checkpoints"][1], run["artifacts"]) == (url, [s3.url("job/a/predictions")])
    s3.delete("job/a/ckpt/2.ckpt")
    assert f"{file} (not in the bucket)" in lineage("trace", file, s3.url("job")).stdout


def test_a_run_in_a_bucket_is_tagged_there(s3, results):
    lineage("tag", s3.url("job/a"), "paper", "draft")
    lineage("tag", s3.url("job/a/"), "--remove", "draft")
    lineage("note", s3.url("job/a@a1"), "Table 2")
    assert as_json("ls", s3.url("job"), "--columns", "tags,note") == [
        {"run": "a", "tags": ["paper"], "note": "Table 2"}
    ]
    assert "Table 2" in lineage("show", s3.url("job/a")).stdout
