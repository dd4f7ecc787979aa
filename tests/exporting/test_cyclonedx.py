import hashlib
import json
from dataclasses import replace

import pytest

from lineage import LineageError
from lineage.exporting import cyclonedx_bom
from lineage.run import Artifact, Checkpoint, Run, Status, Training
from lineage.summary.run_file import RunFile
from tests.exporting.chains import SECRET, chain_in
from tests.exporting.storing import START


@pytest.fixture
def chain(tmp_path):
    return chain_in(tmp_path)


def test_it_meets_the_official_schema_and_holds_no_more_than_the_card(chain, export):
    validation = pytest.importorskip("cyclonedx.validation.json")
    from cyclonedx.schema import SchemaVersion

    validator = validation.JsonStrictValidator(SchemaVersion.V1_6)
    for name in ("net.om", "out/last.ckpt", "out"):
        result = export("cyclonedx", chain.project / name, chain.runs)
        assert validator.validate_str(result.stdout) is None
        assert [each for each in ("lovelace", SECRET) if each in result.stdout] == []
    assert validator.validate_str(result.stdout.replace("SHA-256", "SHA-257")) is not None


def test_it_has_the_chain_with_the_metrics_of_the_very_checkpoint(chain):
    bom = cyclonedx_bom(chain.project / "net.om", chain.runs)
    parts = {each["name"]: each for each in (bom["metadata"]["component"], *bom["components"])}
    names = {each["bom-ref"]: name for name, each in parts.items()}
    assert {
        names[each["ref"]]: {names[ref] for ref in each["dependsOn"]} for each in bom["dependencies"]
    } == {
        "net.om": {"best.ckpt"},
        "best.ckpt": {"train.npy", "mindspore", "Py_YAML"},
        "train.npy": {"raw.csv"},
    }
    card = parts["best.ckpt"]["modelCard"]
    assert card["quantitativeAnalysis"]["performanceMetrics"] == [{"type": "accuracy", "value": "0.75"}]
    assert [names[each["ref"]] for each in card["modelParameters"]["datasets"]] == ["train.npy"]
    assert (parts["test.npy"]["type"], parts["Py_YAML"]["purl"]) == ("data", "pkg:pypi/py-yaml@6.0%2Ba")
    assert parts["raw.csv"]["hashes"][0]["content"] == chain.digests["raw.csv"][7:]
    assert bom["compositions"][0]["aggregate"] == "complete"


def test_a_chain_with_a_missing_run_is_not_called_complete(chain):
    (chain.runs / "train").rename(chain.project / "elsewhere")
    bom = cyclonedx_bom(chain.project / "net.om", chain.runs)
    assert bom["compositions"][0]["aggregate"] == "unknown"
    assert "best.ckpt" in json.dumps(bom["components"])


def test_a_file_that_no_run_wrote_is_refused(chain):
    with pytest.raises(LineageError, match="no recorded run wrote"):
        cyclonedx_bom(chain.project / "raw.csv", chain.runs)


def test_an_output_without_a_digest_is_not_taken_for_a_checkpoint_that_has_none(tmp_path):
    (tmp_path / "scores.csv").write_text("scores")
    scores = Artifact(str(tmp_path / "scores.csv"), digest=f"sha256:{hashlib.sha256(b'scores').hexdigest()}")
    predictions = Artifact(str(tmp_path / "predictions.csv"), time=START + 5)
    training = Training(checkpoints=(Checkpoint(str(tmp_path / "old.ckpt"), rotated=True),))
    trained = Run("a", Status.COMPLETED, START, START + 9, "host", training=training, unseen=())
    scored = Run("b", Status.COMPLETED, START + 20, START + 29, "host", is_step=True, unseen=())
    RunFile(tmp_path / "runs/train").write(replace(trained, artifacts=(predictions,)))
    RunFile(tmp_path / "runs/score").write(
        replace(scored, inputs=(replace(predictions, time=START + 21),), artifacts=(scores,))
    )
    (component,) = cyclonedx_bom(scores.path, tmp_path / "runs")["components"]
    assert {"name": "mindlineage:run", "value": "train"} in component["properties"]
    assert (component["name"], component["type"]) == ("predictions.csv", "data")
