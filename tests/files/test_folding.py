"""Which folder stands for many files."""

import random

import pytest

from lineage.provenance.file_access.channel import Channel
from lineage.provenance.file_access.folding import folded
from lineage.provenance.file_access.hook import WRITTEN_ALREADY, FileHook
from lineage.provenance.file_access.log import FileLog

SHARED = {"/", "/project"}


def tree(root, *widths):
    paths = [root]
    for width in widths:
        paths = [f"{path}/{number}" for path in paths for number in range(width)]
    return paths


@pytest.mark.parametrize(
    ("paths", "folders"),
    [
        (tree("/data/train", 100), set()),
        (tree("/data/train", 101), {"/data/train"}),
        ([*tree("/data/train", 200, 2), "/data/labels.csv"], {"/data/train"}),
        ([*tree("/data/a", 60), *tree("/data/b", 60)], set()),
        ([*tree("/data/a", 90), *tree("/data/b", 80)], {"/data/a"}),
        ([*tree("/project", 500), "/data/a/x", "/data/b/x"], set()),
    ],
)
def test_a_folder_stands_for_many_children_and_no_higher_one_than_is_needed(paths, folders):
    assert set(folded(paths, 100, 150, SHARED).values()) == folders


def test_a_deep_and_narrow_tree_is_folded_to_the_limit():
    paths = tree("/data/train", 8, 8, 8, 8)
    holders = folded(paths, 100, 150, SHARED)
    entries = {holders.get(each, each) for each in paths}
    assert len(entries) <= 150
    assert all(each.startswith("/data/train") for each in entries)


def test_the_log_stays_small_however_many_files_are_opened():
    hook = FileHook(Channel(), late=lambda: 1.0)
    paths = tree("/nowhere/train", 300, 300)
    random.Random(0).shuffle(paths)
    for path in paths:
        hook.report(path, WRITTEN_ALREADY)
    (process,) = FileLog(hook).refresh().processes.values()
    assert [each.path for each in process.reads.values()] == ["/nowhere/train"]
    assert hook.channel.size() < 50_000
    hook.channel.close()
