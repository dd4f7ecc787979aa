import math
import os
import shutil

import pytest

from lineage import Recorder
from lineage.commands.render.curve import curve_lines
from lineage.run import (
    Artifact,
    Checkpoint,
    Code,
    Dataset,
    Evaluation,
    Extremes,
    Failure,
    Operation,
    Resources,
    Source,
    Stage,
    Status,
)
from lineage.summary.curves import encode_point
from lineage.summary.names import console_name, curves_name
from tests.query.making import COLLECTOR, as_json, by_case, file_of, lineage, write, write_step


def words(folder):
    return [" ".join(line.split()) for line in lineage("show", folder, "--all").stdout.splitlines()]


def test_every_awkward_run_is_shown_as_the_manifest_has_it(awkward):
    folder, manifest = awkward
    for truth in manifest["runs"]:
        shown = as_json("show", folder / truth["run"])
        for key in ("id", "status", "started", "network", "learning_rate", "loss", "metrics", "user"):
            assert shown[key] == truth[key]
        assert (shown["training"] or {}).get("model_path") == truth["model_path"]
        text = lineage("show", folder / truth["run"], "--all").stdout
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
    ) in lineage("show", tmp_path, "--all").stdout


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


def summary(folder, *options):
    lines = lineage("show", folder, *options, COLUMNS="120").stdout.splitlines()
    assert len(lines) <= 45
    return "\n".join(" ".join(line.split()) for line in lines)


def test_the_summary_is_one_screen_with_scores_their_data_and_a_curve(research):
    folder, manifest = research
    truth = by_case(manifest)["baseline"]
    text = summary(folder / truth["run"])
    assert f"{truth['network']}, {truth['parameters']:,} parameters" in text
    assert truth["train_dataset_path"] in text
    (line,) = (each for each in text.splitlines() if each.startswith("metrics.test.accuracy"))
    score = truth["scores"]["test"]
    assert f"{truth['metrics']['test']['accuracy']:.4g} epoch {score['epoch']}, " in line
    assert os.path.basename(score["checkpoint"]) in line
    assert score["dataset"] in line
    assert f"at epoch {truth['extremes']['val.accuracy']['max_epoch']}" in text
    assert f" to {truth['steps']}" in text.partition("█")[2]
    shown = {each["name"]: each for each in as_json("show", folder / truth["run"])["scores"]}["test.accuracy"]
    assert (shown["checkpoint"], shown["data"][0]["path"]) == (score["checkpoint"], score["dataset"])


def test_attempts_inputs_artifacts_and_layers_are_shown(research):
    folder, manifest = research
    cases = by_case(manifest)
    resumed, distilled, shipped = (cases[case] for case in ("resumed", "distilled", "shipped"))
    assert f"attempts {len(resumed['attempts'])}: {resumed['attempts'][0]['status']}" in summary(
        folder / resumed["run"]
    )
    assert f"parent {cases['baseline']['run']}: " in summary(folder / distilled["run"])
    assert shipped["artifacts"][0]["path"] in summary(folder / shipped["run"])
    text = "\n".join(words(folder / resumed["run"]))
    assert all(each["host"] in text.partition("Attempts")[2] for each in resumed["attempts"])
    assert "Conv2d(weight 64x3x7x7" in text.partition("Layers")[2]


def test_a_parent_that_was_not_named_is_found_among_the_runs_beside_it_or_in_a_given_folder(family, tmp_path):
    folder, manifest = family
    truth = by_case(manifest)["unnamed-parent"]
    assert [each["run"] for each in as_json("show", folder / truth["run"])["parents"]] == [truth["parent"]]
    alone = shutil.copytree(folder / truth["run"], tmp_path / "alone")
    assert "\nparent " not in summary(alone)
    assert f"\nparent {truth['parent']}: {truth['inheritance']['checkpoint']}" in summary(
        alone, "--dir", folder
    )


def test_no_seed_and_a_failed_evaluation_are_told(tmp_path):
    failed = Evaluation(name="test", failure=Failure("KeyError", "label"), code=Code(script="eval.py"))
    run = write(tmp_path, training={"seeds": {}}, evaluations=(failed,))
    assert {"seeds none was set", "evaluation test failed: KeyError: label"} <= set(summary(run).splitlines())
    assert "test failed: KeyError: label eval.py" in words(run)


def test_a_score_called_loss_has_its_own_best_epoch_and_not_the_trainings(tmp_path):
    scores = tuple(Evaluation({"loss": loss}, epoch=epoch) for epoch, loss in ((1, 0.75), (2, 0.875)))
    write(tmp_path, training={"loss_extremes": {"loss": Extremes(0.125, 2.0, 2, 1)}}, evaluations=scores)
    (line,) = [each for each in summary(tmp_path).splitlines() if each.startswith("metrics.loss")]
    assert line.endswith("lowest 0.75 at epoch 1")


def test_no_awkward_run_spoils_the_summary(awkward):
    folder, manifest = awkward
    assert not any("\x1b" in summary(folder / truth["run"]) for truth in manifest["runs"])


def test_a_curve_falls_as_its_values_do():
    assert list(curve_lines([1, 2], [2.0, 1.0])) == [
        *("2 │███████ ", "  │███████ ", "  │███████ ", "1 │███████▁"),
        "   steps 1 to 2",
    ]


def test_a_score_names_each_file_of_its_weights_and_counts_those_of_its_data(tmp_path):
    files = tuple(Checkpoint(f"/{name}.ckpt", step=9, weights=(name,)) for name in ("generator", "critic"))
    data = Dataset(16, (Source("/val/0.csv"), Source("/val/1.csv")))
    scored = Evaluation({"fid": 4}, data, step=9, weights=("generator", "critic"))
    text = lineage(
        "show", write(tmp_path / "gan", training={"checkpoints": files}, evaluations=(scored,))
    ).stdout
    assert "generator.ckpt and critic.ckpt  16 rows of /val/0.csv and 1 more" in text


def write_curve(folder, name, values):
    points = (encode_point(1.7e9, step, {name: value}) for step, value in enumerate(values, 1))
    (folder / curves_name(1.7e9, "a1", None)).write_bytes(b"".join(points))


def test_a_step_shows_its_command_its_files_and_what_was_not_seen(tmp_path):
    files = {
        "inputs": (Artifact("/raw.csv"), Artifact("/images", files=1200)),
        "artifacts": (Artifact("/train.npy"),),
    }
    write_step(tmp_path, code=Code(("sh", "-c", "tar x")), unseen=("tar ran",), **files)
    text = summary(tmp_path)
    assert "\nkind step\n" in text
    assert (
        "\ncommand sh -c 'tar x'\ninput /raw.csv\n"
        "/images, a folder of 1,200 files\n"
        "artifact /train.npy\nnot seen tar ran\n" in text
    )
    lines = words(tmp_path)
    assert lines[lines.index("Not seen") + 1] == "tar ran"
    assert as_json("show", tmp_path)["unseen"] == ["tar ran"]


def test_a_folder_is_one_checkpoint_and_a_parent_has_its_hub_name(tmp_path):
    saved = Checkpoint(
        "/out/checkpoint-9", members={"config.json": "sha256:c", "model.safetensors": "sha256:m"}
    )
    base = Checkpoint("/cache/snapshots/607a", hub_name="openai-community/gpt2", revision="607a30d783dfa663")
    run = write(tmp_path / "runs/lora", training={"checkpoints": (saved,), "parent": base})
    assert "checkpoint /out/checkpoint-9, a folder of 2 files" in summary(run)
    assert "parent openai-community/gpt2 at revision 607a30d783df, in /cache/snapshots/607a" in summary(run)
    assert "model.safetensors sha256:m" in words(run)


def test_a_killed_run_shows_its_last_memory_beside_the_limit_its_peaks_and_its_last_lines(tmp_path):
    used = Resources(15 << 29, 7 << 30, 8 << 30, 1.94, 30 << 30, 97.0, 310.0)
    write_curve(write(tmp_path, status=Status.KILLED, resources=used), "system.memory_gib", [1.0, 7.5])
    (tmp_path / console_name("a1")).write_text("".join(f"line {n}\n\n" for n in range(20)) + "\x1b[2J\n")
    text = summary(tmp_path)
    assert "memory last 7.0 GiB, of a limit of 8.0 GiB" in text
    assert "peaks memory 7.5 GiB, CPU 1.9 cores, device memory 30.0 GiB, device use 97%, power 310 W" in text
    assert "Memory in GiB\n7.5 │" in text
    assert ("Loss" in text, "line 12" in text, "line 19\n\\x1b[2J" in text) == (False, False, True)
    assert as_json("show", tmp_path)["last_lines"][0] == "line 13"


def test_a_completed_run_shows_only_its_peaks(tmp_path):
    write(tmp_path, resources=Resources(3 << 20, 2 << 20, 8 << 30))
    (tmp_path / console_name("a1")).write_text("all done\n")
    text = summary(tmp_path)
    assert ("peaks memory 3.0 MiB" in text, "limit" in text, "all done" in text) == (True, False, False)


@pytest.mark.parametrize(
    ("name", "values", "said", "drawn"),
    [
        ("loss", [2.0, 1.0, math.inf, math.nan, math.nan], "the loss turned NaN by step 4", "▁xxx"),
        ("loss", [math.nan, math.nan], "the loss turned NaN by step 1", "│xxxxxxxx"),
        ("loss.critic", [2.0, math.inf], "the loss.critic turned infinite by step 2", "▁x"),
        ("loss", [2.0, math.nan, 1.0], "the loss was NaN at step 2, and recovered", "x▁"),
    ],
)
def test_a_loss_that_is_not_finite_is_told_and_drawn(tmp_path, name, values, said, drawn):
    write_curve(write(tmp_path), name, values)
    assert f"warning {said}" in summary(tmp_path)
    assert drawn in summary(tmp_path)
    assert as_json("show", tmp_path)["not_finite"]["curve"] == name


def test_a_recorded_loss_that_turned_nan_is_told(tmp_path):
    with Recorder(tmp_path) as recorder:
        for loss in (2.0, 1.0, math.nan, math.nan):
            recorder.log_step(loss)
            recorder.log_epoch()
    assert "warning the loss turned NaN by step 3" in summary(tmp_path)
    assert "steps 1 to 4" in summary(tmp_path)
