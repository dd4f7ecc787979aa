"""The manifest of the pipeline scenario, against the queries that read its files."""

import pytest

from lineage import LineageError, read_runs
from lineage.query import impact_of, trace_checkpoint
from lineage.synthetic import fake_runs
from tests.synthetic.generations import by_case


def test_the_chain_leads_from_the_raw_data_to_the_predictions(lineage_runs):
    folder, manifest = lineage_runs(scenario="pipeline")
    cases = by_case(manifest)
    chain = ("clean", "split", "folder", "training", "export", "not-python")
    assert cases["renamed-input"]["ancestors"] == [cases[each]["run"] for each in chain]
    assert cases["renamed-input"]["sources"] == ["/home/user/project-1/raw/survey.csv"]
    assert cases["edit-in-place"]["artifacts"][0]["impact"] == [cases["failed-step"]["run"]]
    assert {run.name: run.kind for run in read_runs(folder)} == {
        each["run"]: each["kind"] for each in cases.values()
    }
    assert manifest["best"] in (cases["training"]["run"], cases["own-export"]["run"])


@pytest.mark.parametrize(("runs", "start_id"), [(20, 1), (9, 3)], ids=["two projects", "parts of two"])
def test_trace_and_impact_give_the_manifests_answers(lineage_runs, tmp_path, runs, start_id):
    folder, manifest = lineage_runs(runs, scenario="pipeline", start_id=start_id)
    for run in manifest["runs"]:
        for file in (
            each for each in (*run["inputs"], *run["artifacts"]) if not each["path"].endswith(".ckpt")
        ):
            assert {each.run for each in impact_of(file["digest"], folder).runs} == set(file["impact"]), file
        for name in (each["path"].rpartition("/")[2] for each in run["artifacts"]):
            (tmp_path / name).write_text(f"{run['id']}:{name}")
            trace = trace_checkpoint(tmp_path / name, folder)
            assert {each.name for each in trace.runs} == {*run["ancestors"], run["run"]}
            assert sorted({each.path for each in trace.sources}) == run["sources"]


def test_params_cannot_cut_the_chain():
    with pytest.raises(LineageError, match="leave out --recipe and --params"):
        fake_runs(scenario="pipeline", params={"train_4": {"train": {"train_dataset_path": "/other"}}})
