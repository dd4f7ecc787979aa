"""The events, as OpenLineage's own client reads and writes them."""

import json

import pytest

from lineage.commands import main
from lineage.exporting import openlineage_events
from lineage.run import Evaluation
from tests.exporting.chains import SECRET, chain_in
from tests.exporting.storing import store
from tests.support.programs import cli_runner


@pytest.fixture
def export():
    return lambda *arguments: cli_runner().invoke(main, ["export", *map(str, arguments)])


def through_the_client(event):
    """Builds the client's objects, whose validators raise, and has it serialise them again."""
    core = pytest.importorskip("openlineage.client.event_v2")
    from openlineage.client import facet_v2
    from openlineage.client.serde import Serde

    kinds = {
        "version": facet_v2.dataset_version_dataset.DatasetVersionDatasetFacet,
        "jobType": facet_v2.job_type_job.JobTypeJobFacet,
        "processing_engine": facet_v2.processing_engine_run.ProcessingEngineRunFacet,
        "errorMessage": facet_v2.error_message_run.ErrorMessageRunFacet,
    }

    def facet(name, given):
        own = {key: value for key, value in given.items() if key[0] != "_"}
        if name.startswith("mindlineage_"):
            return facet_v2.RunFacet(producer=given["_producer"]).with_additional_properties(**own)
        return kinds[name](producer=given["_producer"], **own)

    def built(kind, given):
        return kind(
            **given | {"facets": {name: facet(name, each) for name, each in given.get("facets", {}).items()}}
        )

    return Serde.to_dict(
        core.RunEvent(
            eventTime=event["eventTime"],
            producer=event["producer"],
            eventType=core.RunState(event["eventType"]),
            run=built(core.Run, event["run"]),
            job=built(core.Job, event["job"]),
            inputs=[built(core.InputDataset, each) for each in event.get("inputs", ())],
            outputs=[built(core.OutputDataset, each) for each in event.get("outputs", ())],
        )
    )


def without_empty(value):
    """The client fills in empty members, and each of its releases has its own versions of the facets."""
    if isinstance(value, list):
        return [without_empty(each) for each in value]
    if not isinstance(value, dict):
        return value
    members = {key: without_empty(each) for key, each in value.items() if each not in (None, {}, [])}
    return members | (
        {"_schemaURL": members["_schemaURL"].split("/")[-3:]} if "_schemaURL" in members else {}
    )


def test_each_run_starts_and_ends_as_the_official_client_would_write_it(tmp_path, export):
    events = [json.loads(line) for line in export("openlineage", chain_in(tmp_path).runs).stdout.splitlines()]
    assert [(each["job"]["name"], each["eventType"]) for each in events] == [
        (f"{name}.py", kind)
        for name in ("split", "train", "convert", "other")
        for kind in ("START", "FAIL" if name == "other" else "COMPLETE")
    ]
    assert len({each["run"]["runId"] for each in events}) == 4
    assert events[0]["eventTime"] == "2023-11-14T22:13:20.000+00:00"
    assert without_empty([through_the_client(each) for each in events]) == without_empty(events)


def test_a_copy_goes_by_its_writers_name_so_that_the_runs_are_joined(tmp_path):
    chain = chain_in(tmp_path)
    split, train, convert, _ = openlineage_events(chain.runs)[1::2]
    assert split["outputs"][0] in train["inputs"]
    assert convert["inputs"] == train["outputs"][:1]
    assert split["outputs"][0]["name"] == f"train.npy@{chain.digests['train.npy'][7:19]}"
    assert openlineage_events(chain.runs, where="run = 'train'")[1] == train


def test_events_hold_no_more_than_the_card(tmp_path, export):
    result = export("openlineage", chain_in(tmp_path).runs)
    facts = json.loads(result.stdout.splitlines()[3])["run"]["facets"]["mindlineage_run"]
    assert facts["hyperparameters"] == {"network": "Net", "epoch": 2, "user.lr": 0.1}
    assert facts["command"] == ["train.py", "--lr", "0.1", "--data", "…", "--mail", "…"]
    assert [each for each in ("lovelace", SECRET) if each in result.stdout] == []
    assert "user.author" in result.stderr


def test_nan_is_still_json(tmp_path):
    store(tmp_path / "a", evaluations=(Evaluation({"f1": float("nan")}),))
    assert '"f1": "NaN"' in json.dumps(openlineage_events(tmp_path), allow_nan=False)
