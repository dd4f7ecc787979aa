from lineage.run import Dataset, Failure, Operation, Stage, Status
from tests.query.making import COLLECTOR, as_json, by_case, file_of, lineage, write


def words(folder):
    return [" ".join(line.split()) for line in lineage("show", folder).stdout.splitlines()]


def test_every_awkward_run_is_shown_as_the_manifest_has_it(awkward):
    folder, manifest = awkward
    for truth in manifest["runs"]:
        shown = as_json("show", folder / truth["run"])
        for key in ("id", "status", "started", "network", "learning_rate", "loss", "metrics", "user"):
            assert shown[key] == truth[key]
        assert (shown["training"] or {}).get("model_path") == truth["model_path"]
        text = lineage("show", folder / truth["run"]).stdout
        assert "\x1b" not in text
        assert all(f"metrics.{name} " in text for name in truth["metrics"])
    assert "user.resume null" in words(folder / by_case(manifest)["mixed-others"]["run"])


def test_the_pipeline_is_a_tree(tmp_path):
    source = Stage("MnistDataset", {"usage": "train"}, sampler=Operation("RandomSampler"))
    mapped = Stage("MapDataset", operations=(Operation("Resize", {"size": [8, 8]}),), children=(source,))
    pipeline = Stage("ZipDataset", children=(mapped, Stage("CSVDataset")))
    write(tmp_path, training={"dataset": Dataset(pipeline=pipeline)})
    assert (
        "  ZipDataset()\n"
        "  ├─ MapDataset()\n"
        "  │  │ - Resize(size=[8, 8])\n"
        "  │  └─ MnistDataset(usage=train)\n"
        "  │       - RandomSampler()\n"
        "  └─ CSVDataset()\n"
    ) in lineage("show", tmp_path).stdout


def test_earlier_trainings_failures_and_damage_are_shown(tmp_path):
    first = file_of(write(tmp_path, training={"network": "First"}, user={"x": 1}))
    first.write_bytes(first.read_bytes()[:-3])
    write(tmp_path, id="b2", status=Status.FAILED, failures=(Failure("ValueError", "bad\nshape", 3),))
    lines = words(tmp_path)
    assert r"failure rank 3: ValueError: bad\nshape" in lines
    assert lines[lines.index("Earlier trainings in this folder") + 1].endswith("completed network First")
    assert lines[lines.index("Damage") + 1].startswith(f"{first}: record 3 is cut off")
    assert [run["network"] for run in as_json("show", tmp_path)["earlier"]] == ["First"]


def test_a_silent_run_says_when_it_was_last_seen(tmp_path):
    write(tmp_path, status=Status.RUNNING, updated=1_686_830_400.0)
    assert any(line.startswith("status silent, last seen 2023-06-1") for line in words(tmp_path))


def test_summary_collectors_run_is_shown():
    assert {"learning_rate 0.01", "valid_dataset_size 320"} <= set(words(COLLECTOR / "mindspore-2.10.0"))


def test_a_folder_of_runs_is_no_run(sweep):
    assert "holds no lineage file; give one run" in lineage("show", sweep[0], code=1).stderr
