import hashlib
import threading

import pytest

from lineage import read_run
from lineage.recording import datasets, writer
from tests.integrations.mindspore import tiny
from tests.provenance.test_code_and_environment import git

pytestmark = pytest.mark.mindspore


def test_a_training_records_its_code_and_job_and_no_secret_with_no_code_from_the_user(tmp_path):
    (tmp_path / "layers.py").write_text("WIDTH = 6")
    git(tmp_path, "init", "-b", "tuning")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "First")
    git(tmp_path, "remote", "add", "origin", "https://alice:in-a-remote@example.org/a.git")
    script = """
        import layers
        def fail(run_context):
            raise OSError("https://example.org/a?Signature=in-a-url refused from-a-flag-9")
        tiny.train("run", after=[tiny.at(step=2, do=fail)])
    """
    tiny.run_script(tmp_path, script, "--token", "from-a-flag-9", BATCH_JOB_ID="job-7", OTHER="off-the-list")
    run = read_run(tmp_path / "run")
    code = run.code
    assert (run.status, run.job_id, code.command) == ("failed", "job-7", ("script.py", "--token", "***"))
    assert (code.commit, code.branch, code.dirty) == (git(tmp_path, "rev-parse", "HEAD"), "tuning", True)
    for name in ("script.py", "layers.py"):
        assert code.files[name] == f"sha256:{hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}"
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").iterdir())
    assert [
        each for each in (b"in-a-remote", b"in-a-url", b"from-a-flag", b"off-the-list") if each in stored
    ] == []


def test_a_training_ends_without_a_digest_that_is_not_ready_and_says_so(tmp_path, monkeypatch):
    class Loader(list):
        pass

    release, loader = threading.Event(), Loader(tiny.rows())
    loader.dataset_dir = tmp_path
    monkeypatch.setattr(datasets, "data_digest", lambda path, cached: release.wait(60) and "late")
    monkeypatch.setattr(writer, "DIGEST_SECONDS", 0.01)
    try:
        run = tiny.train(tmp_path, dataset=tiny.ds.GeneratorDataset(loader, ["x", "y"]).batch(5))
    finally:
        release.set()
    (source,) = run.training.dataset.sources
    assert (run.status, source.digest, "not ready" in source.note) == ("completed", None, True)
