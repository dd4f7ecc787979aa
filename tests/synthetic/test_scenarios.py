"""What each scenario holds, and that its manifest is true."""

import hashlib
import math

import pytest

from lineage import Status, read_run
from lineage.synthetic import fake_runs, generate
from tests.support.programs import ROOT
from tests.synthetic.generations import as_in_a_manifest, by_case, every_value, manifest_in


@pytest.mark.parametrize("scenario", ["sweep", "awkward", "crashes", "family"])
def test_the_files_hold_the_runs_that_the_manifest_describes(lineage_runs, scenario):
    folder, _ = lineage_runs(scenario=scenario)
    manifest = manifest_in(folder)
    assert (manifest["scenario"], manifest["complete"], manifest["breaks_mindinsight"]) == (
        scenario,
        True,
        False,
    )
    assert {entry["run"] for entry in manifest["runs"]} == {path.name for path in folder.glob("train*")}
    for entry, made in zip(manifest["runs"], fake_runs(scenario=scenario, seed=0)):
        run = read_run(folder / entry["run"])
        assert (run.status, run.id, run.warnings, run.synthetic) == (entry["status"], entry["id"], (), True)
        assert as_in_a_manifest([run.metrics, run.user]) == [entry["metrics"], entry["user"]]
        for key in ("network", "learning_rate", "epoch", "steps", "batch_size", "loss", "model_size"):
            assert as_in_a_manifest(getattr(run.training, key, None)) == entry[key]
        assert every_value(run.training) == every_value(made.training)


def test_the_best_run_has_the_highest_metric_or_the_lowest_where_that_is_better(lineage_runs):
    _, manifest = lineage_runs(30)
    assert manifest["best"] == max(manifest["runs"], key=lambda run: run["metrics"]["Accuracy"])["run"]
    _, manifest = lineage_runs(30, recipe=ROOT / "fixtures/recipes/full.toml")
    assert (manifest["metric"], manifest["goal"]) == ("Error", "min")
    assert manifest["best"] == min(manifest["runs"], key=lambda run: run["metrics"].get("Error", 9))["run"]
    assert lineage_runs(2, mode="train")[1]["best"] is None


def test_awkward_holds_the_hard_cases():
    runs = list(fake_runs(scenario="awkward", seed=1))
    losses = [run.training.loss for run in runs if run.training and run.training.loss is not None]
    assert any(map(math.isnan, losses))
    assert {math.inf, -math.inf, 0.0} <= set(losses)
    assert {(bool(run.training), bool(run.metrics)) for run in runs} == {(1, 1), (1, 0), (0, 1)}
    assert {type(run.user["mixed"]) for run in runs if "mixed" in run.user} == {int, float, str, bool}
    assert max(len(run.metrics) for run in runs) == 300
    assert any("实验" in run.name for run in runs)
    assert {"<", "="} <= {run.user["note"][0] for run in runs if "note" in run.user}
    assert any(value == 2**64 + 1 for run in runs for value in run.user.values())
    pipelines = [run.training.dataset.pipeline for run in runs if run.training]
    assert any(len(stage.children) > 1 for pipeline in filter(None, pipelines) for stage in pipeline.walk())


def test_crashes_has_every_status_and_a_running_run_of_years_ago_still_runs(lineage_runs):
    folder, manifest = lineage_runs(scenario="crashes")
    runs = {case: read_run(folder / entry["run"]) for case, entry in by_case(manifest).items()}
    assert [runs[status.value].status for status in Status] == list(Status)
    assert all(bool(run.failures) == (run.status is Status.FAILED) for run in runs.values())
    assert {case for case, run in runs.items() if run.metrics} == {"completed", "stopped", "unknown"}
    assert (runs["failed-at-start"].training.epoch, runs["failed-at-start"].training.loss) == (None, None)


@pytest.mark.parametrize("seed", range(4))
def test_a_familys_weights_lead_to_the_parents_in_the_manifest(lineage_runs, seed):
    _, manifest = lineage_runs(16, scenario="family", seed=seed)
    runs = {run.name: run for run in fake_runs(16, scenario="family", seed=seed)}
    for entry in manifest["runs"]:
        child, told = runs[entry["run"]], entry["inheritance"]
        matches = {
            name: max(
                len({*each.weights} & {*child.training.initial_weights}) for each in run.training.checkpoints
            )
            for name, run in runs.items()
            if run.updated < child.started
        }
        best = max(matches.values(), default=0)
        if entry["case"] == "root":
            assert (best, entry["parent"], told) == (0, None, None)
            continue
        assert {name for name in matches if matches[name] == best} == {entry["parent"], *told["ties"]}
        assert (best, len(child.training.initial_weights)) == (told["matching_tensors"], told["tensors"])
        assert bool(child.training.parent) == told["named"]
    cases = by_case(manifest)
    assert cases["tie"]["inheritance"]["ties"] == ["train_9"]
    assert (
        cases["new-head"]["inheritance"]["matching_tensors"]
        == cases["new-head"]["inheritance"]["tensors"] - 2
    )


def test_a_checkpoints_digest_is_that_of_its_runs_id_and_epoch():
    (run,) = fake_runs(1, seed=1)
    content = f"{run.id}:{run.training.epoch}".encode()
    assert run.training.checkpoints[-1].digest == f"sha256:{hashlib.sha256(content).hexdigest()}"


def test_a_parent_from_outside_the_generation_is_not_named(tmp_path):
    generate(tmp_path, 1, scenario="family", start_id=2, seed=1)
    (entry,) = manifest_in(tmp_path)["runs"]
    assert entry["parent"] is None
    assert entry["inheritance"]["checkpoint"].startswith("/output/train_1/")


def test_damaged_says_which_file_is_spoilt_and_whether_it_can_still_be_read(lineage_runs):
    folder, manifest = lineage_runs(scenario="damaged")
    assert manifest["breaks_mindinsight"]
    assert {"torn", "bit-flip", "empty-file", "invalid-metric"} < set(by_case(manifest))
    for entry in manifest["runs"]:
        run, damage = read_run(folder / entry["run"]), entry["damage"]
        assert (damage is None) == (entry["case"] == "whole")
        if damage and not damage["readable"]:
            assert damage["file"] in run.warnings[0]
        else:
            assert (run.warnings, run.training.loss, run.metrics) == ((), entry["loss"], entry["metrics"])
        assert not damage or (folder / entry["run"] / damage["file"]).exists()
