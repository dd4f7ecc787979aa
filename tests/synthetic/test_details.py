"""Runs with details hold what was asked for, and their files agree with the manifest."""

import dataclasses
import hashlib
import re

import pytest

from lineage import LineageError, LineageWriter, Status, read_curves, read_run
from lineage.synthetic import fake_runs, generate
from tests.support.programs import ROOT
from tests.synthetic.generations import by_case, contents, manifest_in

RESEARCH = ROOT / "lineage/synthetic/research.toml"


@pytest.fixture(scope="module")
def research(lineage_runs):
    """Each case's run as it is read from its files, with its entry in the manifest."""
    folder, manifest = lineage_runs(scenario="research")
    return {case: (read_run(folder / entry["run"]), entry) for case, entry in by_case(manifest).items()}


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (tmp_path / "recipe.toml").write_text(text)
        return tmp_path / "recipe.toml"

    return write


def assert_agree(run, entry):
    training, curves = run.training, read_curves(run)
    assert (run.id, run.status, run.warnings, run.metrics) == (
        entry["id"],
        entry["status"],
        (),
        entry["metrics"],
    )
    assert {tag: dataclasses.asdict(each) for tag, each in run.extremes.items()} == entry["extremes"]
    assert {tag: {"points": len(each), "last": list(each[-1])} for tag, each in curves.items()} == entry[
        "curves"
    ]
    for key in ("planned_epochs", "seed", "parameters", "trained_parameters", "losses", "loss", "steps"):
        assert getattr(training, key) == entry[key]
    assert entry["scores"] == {
        name: {"dataset": each.dataset.path, "epoch": each.epoch, "checkpoint": each.checkpoint}
        for name, each in run.named_evaluations.items()
    }
    assert (list(run.tags), run.note) == (entry["tags"], entry["note"])
    held = {"checkpoints": training.checkpoints, "inputs": run.inputs, "artifacts": run.artifacts}
    for key, files in held.items():
        assert [each.path for each in files] == [each["path"] for each in entry[key]]
    assert [each.steps for each in run.attempts] == [each["steps"] for each in entry["attempts"]]
    for earlier, its_entry in zip(run.earlier, entry["earlier"]):
        assert_agree(earlier, its_entry)
    assert len(run.earlier) == len(entry["earlier"])


def test_every_case_of_the_scenario_agrees_with_the_manifest(research):
    for run, entry in research.values():
        assert_agree(run, entry)


def test_a_sweep_with_every_rate_agrees_with_the_manifest(lineage_runs, recipe):
    text = re.sub(
        r"(?m)^((?:resumed|reused_folder|gan|distilled|shipped|tagged|fine_tuned) =).*",
        r"\1 0.4",
        RESEARCH.read_text(),
    )
    folder, manifest = lineage_runs(16, recipe=recipe(text.replace("epoch = 12", "epoch = [1, 2, 5]")))
    for entry in manifest["runs"]:
        assert_agree(read_run(folder / entry["run"]), entry)
    for key in ("attempts", "earlier", "losses", "inputs", "artifacts", "tags", "parent"):
        assert 0 < sum(bool(entry[key]) for entry in manifest["runs"]) < 16, key


def test_the_test_score_is_of_the_checkpoint_that_scored_best_which_is_not_the_last(research):
    run, entry = research["baseline"]
    step, best = max(read_curves(run)["accuracy"], key=lambda point: point[1])
    test = run.named_evaluations["test"]
    (checkpoint,) = (each for each in run.training.checkpoints if each.weights == test.weights)
    assert (checkpoint.step, checkpoint.path, test.other_weights) == (step, test.checkpoint, True)
    assert best == entry["extremes"]["accuracy"]["max"] > run.metrics["accuracy"]
    (told,) = (each for each in entry["checkpoints"] if each["path"] == checkpoint.path)
    assert (told["metrics"]["accuracy"], told["metrics"]["test"]) == (best, test.metrics)
    other = research["other-data"][0].named_evaluations["test"]
    assert other.dataset.sources[0].digest != test.dataset.sources[0].digest


def test_the_best_epoch_of_a_capped_history_is_among_those_that_were_dropped(research):
    run, entry = research["capped-history"]
    assert (len(run.evaluations), run.evaluations_dropped) == (3, 22)
    assert entry["extremes"]["val.accuracy"]["max_epoch"] not in [
        each.epoch for each in run.evaluations if each.name == "val"
    ]


def test_each_attempt_starts_from_a_checkpoint_that_the_one_before_had_reached(research):
    run, _ = research["resumed"]
    steps = {each.path: each.step for each in run.training.checkpoints}
    assert [each.status for each in run.attempts] == [Status.KILLED, Status.INTERRUPTED, Status.COMPLETED]
    for before, after in zip(run.attempts, run.attempts[1:]):
        assert steps[after.resumed_from] < before.steps < after.steps
        assert before.started < before.updated <= after.started
    assert len({each.host for each in run.attempts}) == 3
    assert len({each.code.commit for each in run.attempts}) == 2


def test_parents_teachers_and_shipped_files_are_known_by_their_content(research):
    (baseline, _), (student, entry), (shipped, _) = map(research.get, ("baseline", "distilled", "shipped"))
    assert [(each["role"], each["run"]) for each in entry["inputs"]] == [
        ("teacher", "train_1"),
        ("vocabulary", None),
    ]
    assert student.inputs[0].digest == baseline.training.checkpoints[-1].digest
    assert shipped.training.initial_weights == student.training.final_weights
    assert (
        shipped.artifacts[0].digest
        == f"sha256:{hashlib.sha256(f'{shipped.id}:model.om'.encode()).hexdigest()}"
    )
    assert (
        research["resumed-elsewhere"][0].training.initial_weights == baseline.training.checkpoints[0].weights
    )


def test_a_teacher_from_outside_the_generation_is_not_named(lineage_runs):
    (entry,) = lineage_runs(1, scenario="research", start_id=10)[1]["runs"]
    assert (entry["inputs"][0]["role"], entry["inputs"][0]["run"]) == ("teacher", None)


@pytest.mark.parametrize(
    ("network", "trained", "statistics"),
    [
        ("LeNet5", 61_706, 0),
        ("ResNet18", 11_181_642, 9600),
        ("ResNet50", 23_528_522, 53_120),
        ("VGG16", 134_301_514, 0),
    ],
)
def test_the_layers_add_up_to_the_known_size_of_the_network(recipe, network, trained, statistics):
    (run,) = fake_runs(1, seed=1, recipe=recipe(f"settings.network = '{network}'\ndetails.layers = true"))
    assert (run.training.trained_parameters, run.training.parameters) == (trained, trained + statistics)


def test_the_special_networks_and_the_live_runs(research):
    training = {case: run.training for case, (run, _) in research.items()}
    assert training["frozen-backbone"].trained_parameters == 512 * 10 + 10
    ours, theirs = (training[case].layers[0].children for case in ("baseline", "changed-layer"))
    assert [one.name for one, other in zip(ours, theirs) if one != other] == ["head"]
    assert (
        [root.name for root in training["gan"].layers]
        == list(training["gan"].losses)
        == ["generator", "critic"]
    )
    assert training["running"].epoch < training["running"].planned_epochs == 12
    assert (training["first-epoch"].epoch, training["first-epoch"].steps > 0) == (None, True)


def test_repeats_differ_only_in_their_seed_wherever_a_generation_starts(lineage_runs, recipe):
    path = recipe("settings.learning_rate.uniform = [0.001, 0.1]\ndetails.seeds = [4, 5, 6]")
    runs = list(fake_runs(54, seed=0, recipe=path))
    for repeats in zip(runs[::3], runs[1::3], runs[2::3]):
        assert [(run.training.seeds["set_seed"], run.user["seed"]) for run in repeats] == [
            (4, 4),
            (5, 5),
            (6, 6),
        ]
        assert (
            len({(run.training.learning_rate, run.code.commit, run.environment.device) for run in repeats})
            == 1
        )
        assert len({run.metrics["Accuracy"] for run in repeats}) == 3
    assert len({run.training.learning_rate for run in runs}) == 18
    _, manifest = lineage_runs(3, recipe=path, start_id=20)
    assert [(entry["seed_group"], entry["loss"]) for entry in manifest["runs"]] == [
        (group, run.training.loss) for group, run in zip((19, 19, 22), runs[19:])
    ]


def test_runs_of_real_size_hold_every_epoch(lineage_runs):
    folder, manifest = lineage_runs(1, recipe=ROOT / "fixtures/recipes/resnet.toml", curves=True)
    run = read_run(folder / "train_1")
    assert_agree(run, manifest["runs"][0])
    assert len(run.evaluations) == len(run.training.checkpoints) == len(run.training.epoch_weights) == 100
    assert sum(not each.rotated for each in run.training.checkpoints) == 5
    assert min(len(run.code.files), len(run.environment.packages), len(run.user)) > 60


def test_the_writer_makes_the_same_detailed_runs_as_the_command(tmp_path):
    LineageWriter(tmp_path / "a", seed=3).create_summaries(start_id=6, train_job_num=7, scenario="research")
    generate(tmp_path / "b", 7, seed=3, start_id=6, scenario="research")
    assert contents(tmp_path / "a") == contents(tmp_path / "b", "*/*") != {}


def test_live_runs_with_details_complete_their_planned_epochs(fake, recipe, tmp_path):
    result = fake(
        "--runs", 3, "--live", "--interval", 0.01, "--recipe", recipe("settings.epoch = [2, 4]\n[details]")
    )
    assert result.exit_code == 0
    for entry in manifest_in(tmp_path / "runs")["runs"]:
        run = read_run(tmp_path / "runs" / entry["run"])
        assert run.status == entry["status"] == "completed"
        assert run.training.epoch == run.training.planned_epochs == entry["planned_epochs"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("details.layer = true", {}, "did you mean layers"),
        ("details.layers = 1", {}, "true or false"),
        ("details.scores.test = 'end'", {}, "choose from every, last, best"),
        ("details.scores.Accuracy = 'last'", {}, "name of another curve"),
        ("details.scalars = ['loss.extra']", {}, "name of another curve"),
        ("settings.epoch = 1001\nrates.resumed = 1", {}, "1000 at most"),
        ("details.seeds = [1, 2]\nrates.fine_tuned = 0.1", {}, "different parents"),
        ("[details]", {"mode": "train"}, "leave out --mode"),
        ("[details]", {"scenario": "family"}, "leave out --scenario"),
    ],
)
def test_details_that_cannot_be_made_are_explained(recipe, text, options, words):
    with pytest.raises(LineageError, match=words):
        fake_runs(1, recipe=recipe(text), **options)
