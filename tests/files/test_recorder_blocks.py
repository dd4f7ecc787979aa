"""`Recorder` records a script's files from its import on, with no `lineage run`."""

import subprocess
import sys

import pytest

from lineage import read_run
from lineage.provenance.snapshot import read_snapshot
from tests.files.commands import entry, files_of, sha256, write
from tests.support.programs import environment

pytestmark = pytest.mark.slow
SCRIPT = """
    from lineage import Recorder
    import multiprocessing

    def read(name):
        return open(name).read()

    if __name__ == "__main__":
        read("shared.csv")
        for clip in (1, 2):
            with Recorder("runs/prepare", {"clip": clip}):
                open(f"v{clip}.txt", "w").write(read(f"raw{clip}.csv"))
                open("latest.txt", "w").write(str(clip))
        with Recorder("runs/train") as run:
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.map(read, [f"{method}.csv"])
            read("v2.txt")
            run.log_input("shared.csv", "vocabulary")
            run.log_epoch()
            open("last.ckpt", "w").write("weights")
            run.log_checkpoint("last.ckpt")
            read("last.ckpt")
        open("afterwards.txt", "w").close()
"""


def python(folder, source):
    files = {f"{name}.csv": name for name in ("shared", "raw1", "raw2", "fork", "spawn")}
    write(folder, {**files, "job.py": source})
    subprocess.run([sys.executable, "job.py"], cwd=folder, env=environment(), check=True)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return python(tmp_path_factory.mktemp("blocks"), SCRIPT)


def test_each_block_that_trains_nothing_is_a_step_with_its_own_files(project):
    second = read_run(project / "runs/prepare")
    for clip, run in enumerate((*second.earlier, second), 1):
        assert (run.kind, run.user, len(run.unseen)) == ("step", {"clip": clip}, clip - 1)
        assert files_of(run, project) == ([f"raw{clip}.csv", "shared.csv"], ["latest.txt", f"v{clip}.txt"])
        assert entry(run.artifacts, "latest.txt").digest == sha256(str(clip))
        assert [each.name for each in read_snapshot(run).files] == ["job.py"]
    assert len(second.earlier) == 1


def test_a_training_has_its_workers_files_and_none_twice(project):
    run = read_run(project / "runs/train")
    assert files_of(run, project) == (["fork.csv", "shared.csv", "spawn.csv", "v2.txt"], [])
    assert (run.kind, entry(run.inputs, "shared.csv").role) == ("training", "vocabulary")
    assert run.unseen == (f"what an earlier block read may still have been in memory: {project}/raw2.csv",)


def test_a_run_says_what_it_could_not_see(tmp_path):
    source = """
        import os
        open("raw1.csv").read()
        os.mkdir("cv2"), open("cv2/__init__.py", "w").close()
        from lineage import Recorder
        import cv2
        with Recorder("a"):
            pass
    """
    before, native = read_run(python(tmp_path, source) / "a").unseen
    assert ("before it imported lineage" in before, native.endswith("native code: cv2")) == (True, True)
