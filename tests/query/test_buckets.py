import pytest

from lineage import read_runs
from lineage.disk import cache_folder
from lineage.storage import mirror
from lineage.storage.mirror import with_local_files
from lineage.summary.curves import read_curves
from tests.query.making import as_json, by_case, file_of, lineage, write

pytestmark = pytest.mark.system


@pytest.fixture
def fetched(monkeypatch):
    names, copy_entries = [], mirror.copy_entries

    def copy(url, entries, folder):
        names.extend(entry.name for entry in entries)
        copy_entries(url, entries, folder)

    monkeypatch.setenv("LINEAGE_STORAGE_RETRIES", "0")
    monkeypatch.setattr(mirror, "copy_entries", copy)
    return names


def test_every_command_answers_for_a_bucket_as_for_the_folder(s3, family, fetched, tmp_path):
    folder, manifest = family
    s3.put_folder("jobs/我的 runs", folder)
    s3.put("jobs/我的 runs/train_1/model.ckpt", b"weights")
    url, root = s3.url("jobs/我的 runs"), by_case(manifest)["root"]
    (tmp_path / "file").write_text(f"{root['id']}:{root['epoch']}")

    assert as_json("ls", url) == as_json("ls", folder)
    assert as_json("ls", s3.url(), "--limit", 1)[0]["run"] == "jobs/我的 runs/train_1"
    assert as_json("trace", tmp_path / "file", url) == as_json("trace", tmp_path / "file", folder)
    shown = as_json("show", f"{url}/train_1/")
    assert (shown["folder"], shown["loss"]) == (f"{url}/train_1", root["loss"])
    assert as_json("diff", f"{url}/train_1", folder / "train_1")["differences"] == []
    # The bucket was to hold only the checkpoints, so it says nothing of the code and the data.
    on_disk = as_json("verify", folder / "train_1", code=1)["findings"]
    assert {each["kind"] for each in on_disk} == {"code", "data", "checkpoint"}
    assert [
        (each["kind"], each["path"], each["state"])
        for each in as_json("verify", f"{url}/train_1", code=1)["findings"]
    ] == [
        (each["kind"], each["path"], each["state"] if each["kind"] == "checkpoint" else "unknown")
        for each in on_disk
    ]
    assert all(name.endswith("_lineage") for name in fetched)
    assert not list(cache_folder().rglob("*.ckpt"))


def test_the_copy_follows_the_bucket_and_fetches_only_what_changed(s3, fetched, tmp_path):
    files = {name: file_of(write(tmp_path / name, training={"loss": 1.0})) for name in "abc"}
    s3.put_folder("runs", tmp_path)
    assert len(read_runs(s3.url("runs"))) == 3
    fetched.clear()
    s3.delete(f"runs/a/{files['a'].name}")
    s3.put(f"runs/b/{files['b'].name}", file_of(write(tmp_path / "new", training={"loss": 2.0})).read_bytes())
    assert [(run["run"], run["loss"]) for run in as_json("ls", s3.url("runs"))] == [("b", 2.0), ("c", 1.0)]
    assert fetched == [f"b/{files['b'].name}"]


def test_a_damaged_or_vanishing_object_is_named_by_its_url_and_hides_no_other(
    s3, fetched, tmp_path, monkeypatch
):
    (name,) = {file_of(write(tmp_path / name)).name for name in ("good", "torn", "vanishing")}
    s3.put_folder("runs", tmp_path)
    s3.put(f"runs/torn/{name}", b"torn")
    list_files = mirror.list_files

    def list_and_delete(url, wanted):
        entries = list_files(url, wanted)
        s3.delete(f"runs/vanishing/{name}")
        return entries

    monkeypatch.setattr(mirror, "list_files", list_and_delete)
    result = lineage("ls", s3.url("runs"))
    assert "good" in result.stdout
    assert s3.url(f"runs/torn/{name}") in result.stderr
    assert s3.url(f"runs/vanishing/{name}") in result.stderr


def test_curves_are_fetched_only_when_asked_for(s3, fetched, lineage_runs):
    folder, _ = lineage_runs(1, curves=True)
    s3.put_folder("runs", folder)
    runs = read_runs(s3.url("runs"))
    assert not any(name.endswith("_MS") for name in fetched)
    assert read_curves(with_local_files(runs)[0]) == read_curves(read_runs(folder)[0]) != {}


def test_a_missing_bucket_folder_is_one_line(s3, fetched):
    (line,) = lineage("ls", s3.url("typo"), code=1).stderr.splitlines()
    assert s3.url("typo") in line
