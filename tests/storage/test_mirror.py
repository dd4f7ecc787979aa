import os
import time

import pytest

from lineage import read_curves, read_runs
from lineage.disk import cache_folder
from lineage.storage.mirror import mirror_of, with_local_files
from lineage.summary.names import is_side_file
from tests.support.trees import read_tree

LINEAGE = "events.out.events.summary.1700000000.0.-abc.host_lineage"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LINEAGE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.system
def test_all_commands_share_one_mirror_and_curves_cost_one_listing(s3, relay, lineage_runs):
    folder, _ = lineage_runs(12, curves=True)
    url = s3.put_folder("runs", folder)
    curves = [read_curves(run) for run in read_runs(folder)]
    for requests in (2 + 12 + 12, 2):
        relay.requests.clear()
        runs = with_local_files(read_runs(url))
        assert [read_curves(run) for run in runs] == curves
        assert len(relay.requests) == requests
    relay.requests.clear()
    assert os.path.samefile(mirror_of(url + runs[0].name, deep=False).folder, runs[0].folder)
    assert len(relay.requests) == 1


def test_side_files_come_when_asked_for_and_leave_with_the_buckets(obs):
    obs.put_all({f"runs/a/{LINEAGE}": b"a", "runs/a/lineage-code-abc.zip": b"1", "runs/a/net.ckpt": b"w"})
    runs = read_runs(obs.url("runs"))
    folder = mirror_of(obs.url("runs")).folder_of("a")
    assert read_tree(folder) == {LINEAGE: b"a"}
    for content in (b"1", b"2"):
        obs.put("runs/a/lineage-code-abc.zip", content)
        assert with_local_files(runs, is_side_file)[0].folder == folder
        assert read_tree(folder) == {LINEAGE: b"a", "lineage-code-abc.zip": content}
    obs.delete("runs/a/lineage-code-abc.zip")
    mirror_of(obs.url("runs"))
    assert read_tree(folder) == {LINEAGE: b"a"}


def test_looking_at_one_folder_keeps_the_runs_below_it(obs):
    obs.put_all({f"runs/{LINEAGE}": b"top", f"runs/a/{LINEAGE}": b"a"})
    folder = mirror_of(obs.url("runs")).folder
    mirror_of(obs.url("runs"), deep=False)
    assert read_tree(folder) == {LINEAGE: b"top", f"a/{LINEAGE}": b"a"}


@pytest.mark.parametrize(
    ("limit", "minutes", "kept"),
    [(250_000, 60, "bc"), (0, 60, "c"), (0, 1, "abc"), (10**9, 60, "abc"), (10**9, 60 * 24 * 40, "c")],
)
def test_the_cache_drops_the_mirrors_used_longest_ago_but_none_in_use(obs, monkeypatch, limit, minutes, kept):
    folders = {}
    for name in "abc":
        obs.put(f"{name}/{LINEAGE}", bytes(100_000))
    for name in "ab":
        folders[name] = mirror_of(obs.url(name)).folder
    for age, name in enumerate("ba"):
        os.utime(f"{folders[name]}/../size", (time.time() - minutes * 60 - age,) * 2)
    monkeypatch.setenv("LINEAGE_BUCKET_CACHE_MAX_BYTES", str(limit))
    folders["c"] = mirror_of(obs.url("c")).folder
    assert "".join(name for name, folder in folders.items() if os.path.exists(folder)) == kept
    assert len(os.listdir(cache_folder() / "buckets")) == len(kept)
