import json

from lineage import read_run
from lineage.synthetic import fake_runs
from tests.support.guides import check_examples
from tests.support.manual import blocks_of
from tests.support.programs import ROOT

GUIDE, REFERENCE = "docs/fake-runs.md", "docs/reference/fake-runs.md"
PAGE = (ROOT / REFERENCE).read_text("utf-8")


def blocks(language):
    return blocks_of(GUIDE, language) + blocks_of(REFERENCE, language)


def test_each_command_of_the_guide_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.toml").write_text(*blocks("toml"))
    check_examples(GUIDE)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks("python"):
        exec(block, {})
    assert read_run("old-style/baseline").metrics == {"acc": 0.9}


def test_the_recipe_and_the_params_are_valid(tmp_path):
    (tmp_path / "recipe.toml").write_text(*blocks("toml"))
    (run,) = fake_runs(1, seed=1, recipe=tmp_path / "recipe.toml", params=json.loads(*blocks("json")))
    assert (run.training.epoch, run.training.loss, run.user) == (30, 0.3, {"note": "baseline"})


def test_the_page_names_every_key_of_a_manifest_and_the_size_of_every_scenario(lineage_runs):
    for scenario in ("sweep", "awkward", "crashes", "family", "damaged", "research", "pipeline"):
        assert f"| `{scenario}` | {len(list(fake_runs(scenario=scenario)))} |" in PAGE
    for scenario in ("family", "damaged", "research", "pipeline"):
        _, manifest = lineage_runs(2, scenario=scenario)
        run = manifest["runs"][1]
        assert [
            key
            for key in (*manifest, *run, *(run["damage"] or run["inheritance"] or ()))
            if f"`{key}`" not in PAGE
        ] == []
