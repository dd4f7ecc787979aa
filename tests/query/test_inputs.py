"""The files that runs read, in `diff` and across seeds."""

import hashlib
import shutil
import subprocess
import sys

import pytest

from lineage.provenance.snapshot import Snapshot, SnapshotArchive, SnapshotFile
from lineage.query import diff_runs, group_runs
from lineage.run import Artifact, Checkpoint, Code, Status
from lineage.summary.names import snapshot_name
from tests.query.making import as_json, lineage, write
from tests.support.programs import ROOT

OLDER = ROOT / "fixtures/release-5251274/runs"


def read(path, digest, role=None):
    return Artifact(path if path.startswith("/") else f"/project/{path}", role, digest=digest)


def trial(base, seed, *inputs, name=None, training=None, **fields):
    name = name or f"s{seed}"
    training = {"seed": seed, "model_path": f"/project/out/{name}/last.ckpt", **(training or {})}
    fields = {"unseen": (), "code": Code(folder="/project"), **fields}
    return write(base / name, training=training, inputs=inputs, **fields)


def grouped(base):
    return [" ".join(row["runs"]) for row in group_runs(base).rows()]


def differences(*runs):
    diff = diff_runs(runs)
    found = (*diff.differences, *diff.unknown)
    return {each.name: (each.change, *each.values) for each in found if each.name.startswith("input")}


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ([("train.npy", "A")], [("train.npy", "B")], "train.npy"),
        ([("data_1.npy", "A")], [("data_2.npy", "B")], "data_1.npy, data_2.npy"),
        ([("fold1", "A")], [("fold2", "B")], "fold1, fold2"),
        ([("a.npy", "A")], [("a.npy", "A"), ("extra.npy", "B")], "extra.npy"),
        ([("a.npy", "A"), ("b.npy", "B")], [("a.npy", "B"), ("b.npy", "A")], "a.npy, b.npy"),
        ([("t.npy", "A", "evaluation")], [("t.npy", "B", "evaluation")], "t.npy (evaluation)"),
        ([("rows.json", "A", "config")], [("rows.json", "B", "config")], "rows.json"),
    ],
)
def test_runs_on_different_files_are_no_seeds_of_each_other_and_the_file_is_named(
    tmp_path, first, second, named
):
    runs = [trial(tmp_path, seed, *(read(*each) for each in own)) for seed, own in ((1, first), (2, second))]
    assert grouped(tmp_path) == ["s1", "s2"]
    assert f"they read different files: {named}." in lineage("ls", tmp_path, "--across-seeds").stderr
    assert list(differences(*runs)) == [f"inputs.{name}" for name in named.split(", ")]


@pytest.mark.parametrize(
    "own",
    [
        lambda seed, base: [
            read(f"splits/seed_{seed}/rows.npy", f"D{seed}"),
            read(f"order_s{seed}.txt", f"O{seed}"),
        ],
        lambda seed, base: [read(f"/cache/job{seed * 3}/vocab.txt", "moved")],
        lambda seed, base: [read(f"{base}/s{seed}/args.txt", f"D{seed}")],
        lambda seed, base: [read(f"out/s{seed}/{seed * 7}/best.ckpt", f"D{seed}")],
        lambda seed, base: [read("vocab.txt", None if seed == 1 else "V")],
        lambda seed, base: [read("test.npy", "T", "evaluation")] * (seed == 2),
        lambda seed, base: [read("a.npy", "a"), read("b.npy", "b")][:: 1 if seed == 1 else -1],
    ],
)
def test_what_follows_from_the_seed_or_the_runs_own_folder_splits_no_group(tmp_path, own):
    for seed in (1, 2, 3):
        trial(tmp_path, seed, read("train.npy", "A"), *own(seed, tmp_path))
    assert grouped(tmp_path) == ["s1 s2 s3"]


def test_each_seed_may_have_its_own_parent_but_not_two_versions_of_it(tmp_path):
    for name, seed, digest in (("a", 1, "P1"), ("b", 2, "P2")):
        trial(tmp_path, seed, name=name, training={"parent": Checkpoint(f"/pre/{seed}.ckpt", digest=digest)})
    assert grouped(tmp_path) == ["a b"]
    trial(tmp_path, 2, name="c", training={"parent": Checkpoint("/pre/2.ckpt", digest="retrained")})
    assert grouped(tmp_path) == ["a", "b", "c"]


def test_a_number_that_is_not_always_the_seed_names_other_data(tmp_path):
    for subject in (1, 2):
        for seed in (1, 2):
            trial(tmp_path, seed, read(f"s{subject}.npy", f"D{subject}"), name=f"{'ab'[subject - 1]}{seed}")
    assert grouped(tmp_path) == ["a1 a2", "b1 b2"]


def test_a_run_that_is_named_after_its_project_still_has_inputs(tmp_path):
    for seed in (1, 2):
        training = {"model_path": "/project/last.ckpt"}
        trial(tmp_path, seed, read("train.npy", f"D{seed}"), name=f"{seed}/project", training=training)
    assert len(grouped(tmp_path)) == 2


def test_the_cache_that_the_first_seed_wrote_stands_for_its_sources(tmp_path):
    trial(tmp_path, 1, read("raw.csv", "R"), artifacts=(read("cache.pkl", "C"),))
    trial(tmp_path, 2, read("cache.pkl", "C"))
    trial(tmp_path, 3, read("cache.pkl", "other"))
    assert grouped(tmp_path) == ["s1 s2", "s3"]


def test_neither_a_copy_nor_the_result_of_an_earlier_round_is_a_cache(tmp_path):
    outputs = (read("out/copy.csv", "R"), read("labels.npy", "L"))
    trial(tmp_path, 1, read("raw.csv", "R"), read("extra.csv", "E"), artifacts=outputs)
    trial(tmp_path, 2, read("raw.csv", "R"))
    trial(tmp_path, 1, read("labels.npy", "L"), name="round2")
    assert grouped(tmp_path) == ["round2", "s1", "s2"]


def test_files_without_digests_differ_if_their_sizes_do(tmp_path):
    for seed, size in ((1, 10), (2, 10), (3, 20)):
        trial(tmp_path, seed, Artifact("/project/huge.h5", size=size))
    assert grouped(tmp_path) == ["s1 s2", "s3"]


def test_a_run_that_may_lack_files_joins_only_the_one_group_that_fits(tmp_path):
    trial(tmp_path, 1, read("train.npy", "A"), read("val.npy", "V"))
    trial(tmp_path, 2, read("train.npy", "A"), status=Status.FAILED)
    trial(tmp_path, 3, unseen=None)
    assert grouped(tmp_path) == ["s1 s2 s3"]
    trial(tmp_path, 4, read("train.npy", "B"), read("val.npy", "V"))
    assert grouped(tmp_path) == ["s1 s2", "s3", "s4"]


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("seed: {seed}\nout: out/s{seed}\nname: wide_s{seed}\nlayers: 1\n", 1),
        ('{{"train": {{"random_state": {seed}, "lr": 0.1}}}}', 1),
        ("seed: {seed}\nlayers: {seed}\n", 2),
        ('{{"seed": {seed}, "rows": [3, {seed}]}}', 2),
    ],
)
@pytest.mark.parametrize("name", ["config.yaml", "config_s{seed}.yaml"])
def test_a_settings_file_may_differ_only_in_the_seed(tmp_path, text, groups, name):
    for seed in (1, 2):
        file = SnapshotFile(name.format(seed=seed), "settings", text.format(seed=seed).encode())
        folder = trial(tmp_path, seed, read(file.name, hashlib.sha256(file.content).hexdigest(), "config"))
        snapshot = Snapshot("/project", "/project", ("python",), (file,))
        (folder / snapshot_name("a1")).write_bytes(SnapshotArchive().holding(snapshot))
    assert len(grouped(tmp_path)) == groups


def test_diff_tells_a_changed_a_moved_an_unread_and_an_unknown_file_apart(tmp_path):
    first = trial(
        tmp_path, 1, read("a.npy", "A"), read("/old/v.txt", "V"), read("x.npy", "X"), read("u.npy", "U")
    )
    second = trial(tmp_path, 2, read("a.npy", "B"), read("/new/v.txt", "V"), read("u.npy", None))
    assert differences(first, second) == {
        "inputs.a.npy": ("changed", "A", "B"),
        "inputs.x.npy": ("changed", "X", None),
        "inputs.u.npy": ("unknown", "U", None),
    }
    unwatched = trial(tmp_path, 3, unseen=None)
    assert {change for change, *_ in differences(first, unwatched).values()} == {"unknown"}


def test_the_digests_in_an_older_runs_snapshot_count(tmp_path):
    assert "inputs.train.npy" in lineage("diff", OLDER / "s1", OLDER / "s2").stdout
    assert not differences(OLDER / "s1", OLDER / "resumed")
    # Its later evaluation on other data would set s1 apart by itself.
    runs = shutil.copytree(OLDER, tmp_path / "runs", ignore=shutil.ignore_patterns("*-a9d66ea2d63b.*"))
    words = ("ls", runs, "--across-seeds", "--where", "attempts is null")
    assert [group["runs"] for group in as_json(*words)] == [["s1"], ["s2"]]
    assert "different files: train.npy." in lineage(*words).stderr


def test_diff_and_an_average_say_whose_reads_are_not_fully_known(tmp_path):
    runs = [trial(tmp_path, 1, unseen=("sh was not watched",)), trial(tmp_path, 2), trial(tmp_path, 3)]
    said = "s1 are not fully known (sh was not watched), so their data may differ."
    assert said in lineage("diff", *runs).stdout
    assert said in lineage("ls", tmp_path, "--across-seeds").stderr
    assert as_json("diff", *runs[1:])["notes"] == []
    assert not lineage("ls", tmp_path, "--across-seeds", "--where", "seed > 1").stderr


READER = """
import glob, multiprocessing, pathlib, random
from lineage import Recorder

def load(path):
    (open(path) if len(path) % 2 else pathlib.Path(path).open()).close()

files = sorted(glob.glob("images/*/*"))
for seed, own in enumerate([files, files, files, files[:500], files[:500], files[::2], files[1::2]]):
    with Recorder(f"runs/s{seed}") as run:
        run.log_values({"seed": seed})
        own = random.Random(seed).sample(own, len(own))
        if seed % 2:
            with multiprocessing.get_context("fork").Pool(seed + 1) as pool:
                pool.map(load, own)
        else:
            list(map(load, own * 2))
        run.log_step(0.5)
"""


def test_runs_on_different_files_of_one_folder_are_no_seeds_whatever_the_order_and_the_workers(tmp_path):
    for number in range(1200):
        (folder := tmp_path / f"images/class{number % 3}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_text(str(number))
    (tmp_path / "train.py").write_text(READER)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    runs = tmp_path / "runs"
    assert grouped(runs) == ["s0 s1 s2", "s3 s4", "s5", "s6"]
    assert differences(runs / "s0", runs / "s1") == {}
    assert differences(runs / "s5", runs / "s6")["inputs.images"][0] == "changed"
