import codecs
from collections import Counter
from statistics import mean, median

import pytest

from lineage import LineageError
from lineage.synthetic import fake_runs
from tests.support.programs import ROOT

RECIPES = ROOT / "fixtures/recipes"
RATE = "[settings]\nlearning_rate = [0.001, 0.1]\noptimizer = ['Adam', 'SGD']\n"


@pytest.fixture
def sweep(tmp_path):
    def make(content, count=1):
        (tmp_path / "recipe.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(fake_runs(count, seed=1, recipe=tmp_path / "recipe.toml"))

    return make


def accuracy_by(runs, key):
    groups = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run.metrics["Accuracy"])
    return {name: mean(values) for name, values in groups.items()}


def test_choices_and_ranges_are_drawn_as_described(sweep):
    runs = sweep(
        """
        [settings]
        network = "MyNet"
        learning_rate = { log_uniform = [1e-5, 0.1] }
        batch_size = { uniform = [1, 3] }
        [user]
        share = { uniform = [0, 1] }
        deep.layers = { integers = [-1, 1] }
        shape = [[3, 3]]
        day = 2024-05-01
        """,
        300,
    )
    rates = [run.training.learning_rate for run in runs]
    assert 1e-5 <= min(rates) < 5e-4 < median(rates) < 2e-3 < max(rates) <= 0.1
    assert {run.training.batch_size for run in runs} == {1, 2, 3}
    assert {run.user["deep"]["layers"] for run in runs} == {-1, 0, 1}
    assert mean(run.user["share"] for run in runs) == pytest.approx(0.5, abs=0.05)
    assert len({run.user["share"] for run in runs}) > 250
    assert (runs[0].user["shape"], runs[0].user["day"]) == ([3, 3], "2024-05-01")
    assert len({(run.training.network, run.training.model_size) for run in runs}) == 1


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ("shape = 'rising'\nstrength = 0.4", [0.6, 0.8, 1.0]),
        ("shape = 'falling'\nstrength = 0.4", [1.0, 0.8, 0.6]),
        ("shape = 'saturating'\nstrength = 0.4", [0.6, 0.946, 0.993]),
        ("shape = 'peak'\nbest = 2\nwidth = 0.01\nstrength = 0.4", [0.6, 1.0, 0.6]),
        ("shape = 'categories'\ncosts = { 1 = 0.5, 3 = 0.25 }", [0.5, 1.0, 0.75]),
        ("shape = 'rising'\nstrength = 0\ndiverges_above = 2", [1.0, 1.0, 0.0]),
    ],
)
def test_each_shape_costs_what_it_says(sweep, effect, expected):
    metric = "[metrics.Accuracy]\nbest = 1\nworst = 0\nnoise = 0"
    runs = sweep(f"[user]\na.x = [1, 2, 3]\n{metric}\n[effects.user.a.x]\n{effect}", 60)
    found = accuracy_by(runs, lambda run: run.user["a"]["x"])
    assert [found[1], found[2], found[3]] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("name", "planted"), [("categorical", {"optimizer"}), ("peaked", {"learning_rate"}), ("no-effect", set())]
)
def test_in_the_examples_only_the_planted_setting_matters(lineage_runs, name, planted):
    runs = list(fake_runs(400, seed=1, recipe=RECIPES / f"{name}.toml"))
    groupings = {
        "optimizer": lambda run: run.training.optimizer,
        "learning_rate": lambda run: 0.002 < run.training.learning_rate < 0.05,
        "epoch": lambda run: run.training.epoch > 20,
    }
    means = {setting: accuracy_by(runs, key).values() for setting, key in groupings.items()}
    assert {setting for setting, each in means.items() if max(each) - min(each) > 0.04} == planted
    _, manifest = lineage_runs(1, recipe=RECIPES / f"{name}.toml")
    assert {effect["setting"] for effect in manifest["effects"]} == planted


def test_rates_and_pipelines_come_in_their_shares(sweep):
    pipelines = "[pipelines.bare]\nshuffle = 0\n[pipelines.cut]\noperations = [{ name = 'Crop', size = [8] }]"
    runs = sweep(f"[rates]\nfailed = 0.2\nkilled = 0.1\n{pipelines}", 600)
    statuses = Counter(run.status.value for run in runs)
    assert statuses == pytest.approx({"completed": 420, "failed": 120, "killed": 60}, abs=30)
    assert all(run.training.epoch < 10 and not run.metrics for run in runs if run.status != "completed")
    lengths = Counter(len(list(run.training.dataset.pipeline.walk())) for run in runs)
    assert lengths == pytest.approx({3: 300, 5: 300}, abs=40)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_recipe_means_the_same_however_an_editor_saved_it(sweep, saved):
    text = (RECIPES / "full.toml").read_text("utf-8")
    assert sweep(saved(text), 3) == sweep(text, 3)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ("[settings", ["not TOML"]),
        ("a = 1\nb = \n", ["not TOML", "line 2"]),
        ("# 备注".encode("gbk"), ["save the file as UTF-8"]),
        ("[setings]", ["setings", "settings, user, pipelines, metrics, effects, rates"]),
        ("settings = 1", ["settings must be a table"]),
        ("[settings]\nlr = 1", ["settings.lr", "learning_rate, epoch"]),
        ("[settings]\nepoch = [1, 2.5]", ["settings.epoch[1]", "whole number"]),
        ("[settings]\nepoch = []", ["settings.epoch", "at least one"]),
        ("[settings]\nepoch = { uniform = [9, 1] }", ["settings.epoch.uniform", "[lowest, highest]"]),
        ("[settings]\nlearning_rate = nan", ["settings.learning_rate", "a number"]),
        ("[settings]\nlearning_rate = { log_uniform = [0, 1] }", ["log_uniform", "above 0"]),
        ("[settings]\ndataset = 'Mnist'", ["settings.dataset", "MnistDataset, FashionMnistDataset"]),
        ("[settings]\nbatch_size = 70000", ["settings.batch_size", "60000 rows"]),
        ("[user]\nx = { loguniform = [1, 2] }", ["user.x.loguniform", "uniform, log_uniform, integers"]),
        ("[user]\n'a.b' = 1\na.b = 2", ["user.a.b", "twice"]),
        (f"[user]\nx = {list(range(1001))}", ["user.x", "use a range"]),
        ("[pipelines.a]\noperations = [{ size = 1 }]", ["pipelines.a.operations[0]", "name"]),
        ("[metrics]", ["metrics is empty"]),
        ("[metrics.F1]\nmax = 1", ["metrics.F1.max", "best, worst, noise"]),
        ("[rates]\ncrashed = 0.1", ["rates.crashed", "failed, interrupted"]),
        ("[rates]\nfailed = 0.7\nkilled = 0.7", ["rates", "add up to 1"]),
        ("[effects.dropout]\nshape = 'peak'", ["effects.dropout", "choose from network"]),
        ("[effects.epoch]\nshape = 'rising'", ["effects.epoch", "has one value"]),
        (f"{RATE}[effects.learning_rate]\nshape = 'bell'", ["learning_rate.shape", "categories, peak"]),
        (f"{RATE}[effects.learning_rate]\nshape = 'rising'", ["effects.learning_rate", "strength"]),
        (f"{RATE}[effects.learning_rate]\nshape = 'peak'\nstrength = 1\nbest = 5", [".best", "0.001 to 0.1"]),
        (f"{RATE}[effects.optimizer]\nshape = 'peak'", ["effects.optimizer", "categories"]),
        (f"{RATE}[effects.optimizer]\nshape = 'categories'\ncosts.adam = 1", ["costs.adam", "Adam, SGD"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_names_the_file_the_key_and_the_choices(sweep, content, words):
    with pytest.raises(LineageError) as raised:
        sweep(content)
    assert [word for word in ["recipe.toml", *words] if word not in str(raised.value)] == []


OVERSIZED = {
    "dotted key": ("[user]\n" + "a." * 50_000 + "a = 1", "line 2 has a key of over 30 dotted parts"),
    "table": ("[" + "a." * 50_000 + "a]", "dotted parts"),
    "array of tables": ("[[" + "a . " * 25_000 + "a]]", "dotted parts"),
    "inline table": ("user = { x = 1, " + "a." * 50_000 + "a = 1 }", "dotted parts"),
    "quoted parts": ('\'=,#\'."\\",".' * 8000 + "a = 1", "dotted parts"),
    "after a long string": ('x = """\n#\'""""\n' + "a." * 50_000 + "a = 1", "line 3"),
    "deep in steps": ("[user" + ".a" * 20 + "]\n" + "a." * 20 + "a = 1", "nested over 30 deep"),
    "nested lists": ("x = " + "[" * 50_000 + "]" * 50_000, "nested over 30 deep"),
    "nested tables": ("x = " + "{a=" * 25_000 + "1" + "}" * 25_000, "nested over 30 deep"),
    "long name": (f"[{'a' * 100_000}]\n" + "".join(f"k{n}=1\n" for n in range(9000)), "1000 characters"),
    "long choice": (f"[settings]\ndataset = '{'a' * 100_000}'", "settings.dataset cannot be"),
    "open string": ('x = "' + '\\"' * 50_000, "not TOML"),
    "large file": ("#" * 300_000, "256 KiB"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_an_oversized_recipe_is_refused_in_one_short_line(sweep, case):
    content, words = OVERSIZED[case]
    with pytest.raises(LineageError, match=words) as raised:
        sweep(content)
    assert len(str(raised.value)) < 400


def test_dots_in_strings_comments_and_numbers_are_no_keys(sweep):
    dots = "." * 100
    text = f"# {dots}\n[user]\n'{dots}' = \"{dots}\"\nlong = '''\n{dots}'''\nx = {[0.5] * 100}"
    assert sweep(text)[0].user == {dots: dots, "long": dots, "x": 0.5}
