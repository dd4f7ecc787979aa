import hashlib
import os
import shutil

import pytest

from lineage.provenance import digests
from lineage.provenance.digests import data_digest, has_digest, survey


@pytest.fixture
def data(tmp_path):
    for name, content in {"cat/1.png": b"one", "cat/2.png": b"two" * 10**6, "dog/3.png": b""}.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
    return tmp_path / "data"


def change_last_byte(data):
    before = (data / "cat/2.png").stat()
    with open(data / "cat/2.png", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"!")
    os.utime(data / "cat/2.png", ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_files_digest_is_its_sha256(data):
    assert data_digest(data / "cat/1.png") == f"sha256:{hashlib.sha256(b'one').hexdigest()}"


def test_a_copy_elsewhere_has_the_same_digest_whatever_markers_lie_in_it(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "other name")
    (copy / ".dataset_cache_file").write_text("12:00")
    (copy / "cat/loop").symlink_to(copy)
    assert data_digest(copy) == data_digest(data)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        change_last_byte,
        lambda data: (data / "cat/1.png").rename(data / "dog/1.png"),
        lambda data: (data / "dog/3.png").unlink(),
    ],
)
def test_any_change_gives_another_digest(data, change, cached, monkeypatch):
    monkeypatch.setattr(digests, "_CLOCK_GRAIN_SECONDS", -1)
    before = data_digest(data, cached=cached)
    change(data)
    assert data_digest(data, cached=cached) != before


def test_unchanged_data_is_not_read_again(data, monkeypatch):
    monkeypatch.setattr(digests, "_CLOCK_GRAIN_SECONDS", -1)
    first = data_digest(data, cached=True)
    monkeypatch.setattr(digests, "file_digest", pytest.fail)
    assert data_digest(data, cached=True) == first


@pytest.mark.parametrize(
    "name",
    [".git/HEAD", "cat/.DS_Store", "cat/._1.png", ".ipynb_checkpoints/a", "__pycache__/a.pyc", ".svn/a"],
)
def test_what_tools_keep_among_the_data_is_no_data(data, name):
    before = (survey(str(data)).size, data_digest(data))
    (data / name).parent.mkdir(exist_ok=True)
    (data / name).write_text("bookkeeping")
    assert (survey(str(data)).size, data_digest(data)) == before
    assert before[0] == 3 + 3 * 10**6


def test_a_digest_that_counted_such_files_still_holds_until_the_data_changes(tmp_path):
    lines = b""
    for name in (".DS_Store", ".labels"):
        (tmp_path / name).write_bytes(b"one")
        lines += f"{name}\0sha256:{hashlib.sha256(b'one').hexdigest()}\n".encode()
    recorded = [f"sha256:{hashlib.sha256(lines).hexdigest()}", data_digest(tmp_path)]
    assert recorded[0] != recorded[1]
    assert [has_digest(tmp_path, each) for each in recorded] == [True, True]
    (tmp_path / ".labels").write_bytes(b"two")
    assert [has_digest(tmp_path, each) for each in recorded] == [False, False]
