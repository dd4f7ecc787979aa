"""Runs in a bucket export as local ones do."""

from lineage.exporting import export_tensorboard, model_card
from lineage.synthetic import generate
from tests.support.platforms import bucket, obs  # noqa: F401
from tests.synthetic.generations import contents


def test_a_bucket_gives_the_same_files_and_card_as_a_folder(bucket, tmp_path):  # noqa: F811
    generate(tmp_path / "runs", 3, scenario="research", start_id=10, seed=0)
    url = bucket.url("runs")
    bucket.put_all({f"runs/{name}": content for name, content in contents(tmp_path / "runs").items()})
    export_tensorboard(tmp_path / "runs", tmp_path / "local")
    assert export_tensorboard(url, tmp_path / "remote").created == ("train_10", "train_11", "train_12")
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
    card = model_card(f"{url}/train_11", base=url)
    assert card == model_card(tmp_path / "runs/train_11")
    assert "| train_11 | starting weights | train_10 |" in card
