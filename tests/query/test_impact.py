import shutil

import pytest

from lineage.provenance.digests import data_digest
from lineage.query import impact_of
from lineage.run import Artifact, Checkpoint, Code, Dataset, Evaluation, Source
from tests.query.making import as_json, by_case, lineage, write
from tests.query.weights import digest, hashes, saved


def with_descendants(names, runs):
    """By the manifest alone, whose runs come oldest first."""
    names = set(names)
    for run in runs:
        if names & {run["parent"], *(each["run"] for each in run.get("inputs", ()))}:
            names.add(run["run"])
    return names


@pytest.mark.parametrize("scenario", ["sweep", "research"])
def test_a_dataset_touches_the_runs_that_the_manifest_says(request, scenario, tmp_path):
    folder, manifest = request.getfixturevalue(scenario)
    runs = manifest["runs"]
    for path in {run["train_dataset_path"] for run in runs}:
        expected = with_descendants((run["run"] for run in runs if run["train_dataset_path"] == path), runs)
        (tmp_path / "copy").write_text(path)
        for given in (tmp_path / "copy", path):
            assert {each.run for each in impact_of(given, folder).runs if not each.earlier} == expected


def test_a_checkpoint_touches_its_students_and_what_they_shipped(research, tmp_path):
    folder, manifest = research
    cases = by_case(manifest)
    (teacher,) = (each for each in cases["distilled"]["inputs"] if each["role"] == "teacher")
    found = {each["run"]: each for each in as_json("impact", teacher["digest"], folder)["runs"]}
    assert cases["baseline"]["run"] not in found
    shipped = found[cases["shipped"]["run"]]
    assert [(each["run"], each["how"]) for each in shipped["way"]] == [
        (cases["distilled"]["run"], "read as teacher"),
        (cases["shipped"]["run"], "started from"),
    ]
    assert shipped["artifacts"] == [each["path"] for each in cases["shipped"]["artifacts"]]
    assert shipped["checkpoints"] == [each["path"] for each in cases["shipped"]["checkpoints"]]


@pytest.fixture
def project(tmp_path):
    for name in ("data/train/cat/1.png", "data/train/dog/2.png", "data/test/3.png", "net.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)

    def data(name, path=None, known=None):
        return Dataset(
            sources=(
                Source(
                    path or f"{tmp_path}/data/{name}", digest=known or data_digest(tmp_path / "data" / name)
                ),
            )
        )

    def run(name, start, end, time, dataset, **fields):
        file = Checkpoint(
            f"/{name}.ckpt", digest=digest(saved(tmp_path / f"{name}.ckpt", end)), weights=hashes(end)
        )
        training = {"initial_weights": hashes(start), "checkpoints": (file,), "dataset": dataset}
        write(tmp_path / "runs" / name, started=1.7e9 + time, training=training, **fields)

    other = data("", "/other", "sha256:other")
    run(
        "base",
        "xyz",
        "xAB",
        1,
        data("train"),
        code=Code(folder=str(tmp_path), files={"net.py": digest("net.py")}),
    )
    run("staged", "xyz", "xCD", 2, data("train", "/cache/train"))
    run(
        "old",
        "xyz",
        "xEF",
        3,
        data("train", known="sha256:old"),
        code=Code(folder=str(tmp_path), files={"net.py": "sha256:old"}),
    )
    run("tuned", "xAB", "xAG", 4, other, artifacts=(Artifact("/model.om", digest="sha256:om"),))
    run("twice", "xAG", "HIJ", 5, other)
    run("scored", "uvw", "KLM", 6, other, evaluations=(Evaluation({"f1": 1}, data("test")),))
    write(tmp_path / "runs/judge", evaluations=(Evaluation({"f1": 1}, weights=hashes("xAB")),))
    return tmp_path


def touched(project, path):
    """Possible ones end in a question mark."""
    impact = impact_of(project / path, project / "runs")
    return [each.run + "?" * (not each.certain) for each in impact.runs], [
        each.run for each in impact.other_versions
    ]


@pytest.mark.parametrize(
    ("path", "runs", "other_versions"),
    [
        ("data/train", "base staged tuned twice", "old"),
        ("data/train/cat/1.png", "base old? staged tuned twice", ""),
        ("data/train/cat/deleted.png", "base old staged tuned twice", ""),
        ("data/test", "scored", ""),
        ("data", "base scored staged tuned twice", "old"),
        ("net.py", "base tuned twice", "old"),
        ("base.ckpt", "judge tuned twice", ""),
        ("tuned.ckpt", "twice", ""),
        ("staged.ckpt", "", ""),
    ],
)
def test_what_a_path_has_touched(project, path, runs, other_versions):
    assert touched(project, path) == (runs.split(), other_versions.split())


@pytest.mark.parametrize("path", ["moved/images", "moved/images/cat/1.png", "moved"])
def test_a_dataset_that_was_moved_is_known_by_its_content(project, path):
    shutil.move(project / "data/train", project / "moved/images")
    assert touched(project, path) == (["base", "staged", "tuned", "twice"], [])


def test_the_text_gives_the_way_and_the_files(project):
    lines = [
        " ".join(each.split())
        for each in lineage("impact", project / "data/train", project / "runs").stdout.splitlines()
    ]
    assert f"base (completed) trained on {project}/data/train" in lines
    assert "twice (completed) started from tuned: base > tuned > twice" in lines
    assert {"checkpoint /tuned.ckpt", "artifact /model.om"} <= set(lines)
    impact = impact_of(project / "data/train", project / "runs")
    assert repr(impact).endswith("train: used by 2, with descendants 4; not known for 3>")
    assert "base &gt; tuned &gt; twice" in impact._repr_html_()


def test_a_mistyped_path_is_no_clean_bill(project):
    assert "there is no such file" in lineage("impact", project / "typo", project / "runs", code=1).stderr


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        ("base.ckpt", "judge tuned twice"),
        ("base.ckpt tuned.ckpt", "judge tuned twice"),
        ("staged.ckpt tuned.ckpt", "twice"),
        ("net.py", "base tuned twice"),
    ],
)
def test_a_folder_stands_for_the_code_and_the_checkpoints_in_it(project, files, runs):
    (project / "folder/inner").mkdir(parents=True)
    for name in files.split():
        shutil.copy(project / name, project / "folder/inner" / name.replace("ckpt", "safetensors"))
    (project / "folder/__init__.py").touch()
    write(project / "runs/stranger", code=Code(files={"__init__.py": digest("")}))
    assert touched(project, "folder") == (runs.split(), [])


def test_a_teacher_inside_the_network_was_read_and_not_started_from(project):
    write(
        project / "runs/student",
        started=1.8e9,
        training={"initial_weights": hashes("xCDpq"), "final_weights": hashes("xCDPQ")},
        inputs=(Artifact("/staged.ckpt", "teacher", digest=digest(project / "staged.ckpt")),),
    )
    (student,) = impact_of(project / "staged.ckpt", project / "runs").runs
    assert student.uses == ("read as teacher",)


def test_the_text_does_not_put_one_uses_path_beside_another(tmp_path):
    train, test = (Dataset(sources=(Source(f"/gone/{name}"),)) for name in ("train", "test"))
    write(tmp_path / "a", training={"dataset": train}, evaluations=(Evaluation({"f1": 1}, test),))
    (run,) = impact_of("/gone", tmp_path).runs
    assert run.way_text == "trained on /gone/train (by its path); also scored on it"


def test_the_way_leads_through_users_and_into_a_folder_that_also_holds_one(tmp_path):
    bad, good = (Dataset(sources=(Source(f"/gone/{name}"),)) for name in ("bad", "good"))
    trainings = [
        ("a", "ab", "AB", bad),
        ("b", "AB", "CD", bad),
        ("c", "CD", "EF", good),
        ("c", "gh", "GH", bad),
    ]
    for number, (name, start, end, data) in enumerate(trainings):
        training = {"initial_weights": hashes(start), "final_weights": hashes(end), "dataset": data}
        write(tmp_path / name, id=f"n{number}", started=1.7e9 + number, training=training)
    ways = {each.label: [hop.run for hop in each.way] for each in impact_of("/gone/bad", tmp_path).runs}
    assert ways == {"a": ["a"], "b": ["b"], "c": ["c"], "c@n2": ["b", "c"]}
