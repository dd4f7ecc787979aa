"""What is found in real scripts, which call `train()` where a training would begin."""

import json
import subprocess
import sys
import textwrap

import pytest

from tests.support.programs import environment

pytestmark = pytest.mark.slow
PROBE = """
import atexit, json, sys
from lineage.integrations.hyperparameters.discovery import found_values
from lineage.integrations.patching import install
from lineage.provenance.file_access.watching import watch_files
from lineage.redaction import redact, redact_params

def train():
    print(json.dumps(redact_params(found_values()), default=str))

def show_command():
    print(json.dumps(redact(sys.argv[1:])))

def watch(library):
    __import__(library)
    install(f"hyperparameters.arguments:in_{library}")

watch_files()
"""


@pytest.fixture
def found(tmp_path):
    def run(source, *words, library="argparse", **files):
        # Under that name its calls are not the user's, as ours never are.
        (tmp_path / "probe.py").write_text(f"exec(compile({PROBE!r}, '<probe>', 'exec'))")
        start = f"import atexit, probe, {library}\nfrom probe import train\nprobe.watch('{library}')\n"
        (tmp_path / "job.py").write_text(start + textwrap.dedent(source))
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        command, variables = [sys.executable, "job.py", *words], environment(LINEAGE_STRICT_HOOKS=1)
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith(("{", '["'))]

    return run


def test_click_gives_a_commands_options_and_its_groups(found):
    source = """
        @click.group()
        @click.option("--seed", default=1)
        @click.option("-x", hide_input=True)
        def main(seed, x): pass

        @main.command()
        @click.option("--noise", default=0.1)
        @click.option("--amp/--no-amp")
        @click.argument("widths", nargs=-1, type=int)
        def fit(**options):
            train()
            probe.show_command()

        main()
    """
    assert found(source, "-x", "4711", "fit", "--noise", "0.3", "8", "4", library="click") == [
        {"seed": 1, "x": "***", "noise": 0.3, "amp": False, "widths": [8, 4]},
        ["-x", "***", "fit", "--noise", "0.3", "8", "4"],
    ]


def test_a_command_that_another_invokes_has_its_own_options_and_the_whole_those_that_never_differ(found):
    source = """
        @click.command()
        @click.option("--rate", default=0.1)
        @click.option("--depth", default=2)
        def fit(**options):
            train()

        @click.group()
        @click.option("--seed", default=1)
        def main(seed): pass

        @main.command()
        @click.option("--rate", default=0.5)
        def sweep(rate):
            click.get_current_context().invoke(fit, rate=0.01)
            train()

        atexit.register(train)
        main()
    """
    assert found(source, "sweep", library="click") == [
        {"seed": 1, "rate": 0.01, "depth": 2},
        {"seed": 1, "rate": 0.5},
        {"seed": 1, "depth": 2},
    ]


def test_fire_gives_an_objects_and_its_methods_arguments_with_their_defaults(found):
    source = """
        class Job:
            def __init__(self, seed=1): pass
            def fit(self, data, rate=0.1, *, amp=False, **others):
                train()

        fire.Fire(Job)
    """
    assert found(source, "fit", "cifar", "--rate=1e-3", "--widths=[8,4]", library="fire") == [
        {"seed": 1, "data": "cifar", "rate": 0.001, "amp": False, "widths": [8, 4]}
    ]


def test_each_job_of_hydras_sweep_has_its_own_config_and_the_whole_command_what_they_share(found, tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/wide.yaml").write_text("width: 64")
    (tmp_path / "net/deep.yaml").write_text("depth: 9")
    source = """
        @hydra.main(version_base=None, config_path=".", config_name="main")
        def main(recipe):
            train()

        atexit.register(train)
        main()
    """
    config = "defaults: [{net: wide}, _self_]\nrate: 1e-3\nfinal_rate: ${rate}"
    shared = {"rate": 0.001, "final_rate": 0.001}
    assert found(source, "-m", "net=wide,deep", library="hydra", main_yaml=config) == [
        {"net": {"width": 64}, **shared},
        {"net": {"depth": 9}, **shared},
        shared,
    ]


def test_of_two_config_files_the_one_that_overrides_is_kept(found):
    source = """
        import yaml
        def merged():
            recipe = yaml.safe_load(open("base.yaml")) | yaml.safe_load(open("trial.yaml"))
            train()
        def copied():
            defaults = yaml.safe_load(open("base.yaml"))
            train()
        merged()
        train()
        copied()
    """
    assert found(source, base_yaml="rate: 0.01\nnoise: 0.0", trial_yaml="noise: 0.4") == [
        {"recipe": {"rate": 0.01, "noise": 0.4}},
        {"base": {"rate": 0.01, "noise": 0.0}, "trial": {"noise": 0.4}},
        {"defaults": {"rate": 0.01, "noise": 0.0}, "trial": {"noise": 0.4}},
    ]


def test_a_flag_that_overrides_a_file_stands_alone_and_a_file_that_may_override_a_default_is_kept(found):
    source = """
        import json
        parser = argparse.ArgumentParser()
        parser.add_argument("--rate", type=float)
        parser.add_argument("--noise", default=0.0)
        args = parser.parse_args()
        json.load(open("a.json")), json.load(open("b.json"))
        train()
    """
    assert found(source, "--rate=0.5", a_json='{"rate": 0.1}', b_json='{"noise": 0.4}') == [
        {"rate": 0.5, "noise": 0.0, "b": {"noise": 0.4}}
    ]


ZOO = """
    class Config:
        def __init__(self, values):
            vars(self).update(values)
    def get_config():
        values = json.load(open("a.json"))
        parser.add_argument("--size", type=int, default=values["size"])
        return Config(values | vars(parser.parse_args()))
    config = get_config()
    config.steps.append(20)
"""
DEFAULTS = """
    parser.add_argument("--size", type=int)
    parser.set_defaults(**json.load(open("a.json")))
    args = parser.parse_args()
    args.steps.append(20)
"""
BY_HAND = """
    parser.add_argument("-s", "--size", type=int)
    args = parser.parse_args()
    json.load(open("a.json"))
"""


@pytest.mark.parametrize(
    ("source", "flag", "others"),
    [
        (ZOO, "--size", {"steps": [10, 20]}),
        (DEFAULTS, "--si", {"steps": [10, 20]}),
        (BY_HAND, "-s", {"a": {"steps": [10]}}),
        (BY_HAND, "--si", {"a": {"steps": [10]}}),
    ],
)
def test_a_files_value_that_a_flag_replaced_is_never_recorded(found, source, flag, others):
    source = f"import json\nparser = argparse.ArgumentParser(){textwrap.dedent(source)}train()"
    assert found(source, flag, "8", a_json='{"size": 64, "steps": [10]}') == [{"size": 8, **others}]


def test_a_files_nested_value_that_the_command_replaces_is_left_out(found):
    source = 'import json\njson.load(open("a.json"))\ntrain()'
    values = '{"train": {"size": 64, "rate": 0.1}}'
    assert found(source, "train.size=8", a_json=values) == [{"a": {"train": {"rate": 0.1}}}]


def test_the_files_of_a_saved_model_are_no_config_of_the_scripts(found):
    source = """
        import json
        for name in ("config.json", "model.index.json", "recipe.json"):
            json.load(open(name))
        train()
    """
    files = dict.fromkeys(("config_json", "model_index_json", "recipe_json", "model_safetensors"), '{"a": 1}')
    assert found(source, **files) == [{"recipe": {"a": 1}}]


def test_the_files_of_a_saved_dataset_and_of_a_cache_are_no_config_but_a_project_may_lie_in_one(
    found, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    names = ["hf/a.json", "models--a--b/b.json", "rows/dataset_info.json", "rows/state.json", "state.json"]
    for name in (*names, "rows/0.arrow"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"a": 1}')
    assert found(f"[open(name).read() for name in {names}]\ntrain()") == [{"state": {"a": 1}}]


HUGGING_FACE = """
import argparse, dataclasses

@dataclasses.dataclass
class TrainingArguments:
    seed: int = 42

class HfArgumentParser(argparse.ArgumentParser):
    def parse_args_into_dataclasses(self, kind):
        self.dataclass_types = [kind]
        for field in dataclasses.fields(kind):
            self.add_argument(f"--{field.name}", default=field.default)
        namespace, _ = self.parse_known_args()
        return kind(**{name: vars(namespace).pop(name) for name in list(vars(namespace))})
"""


def test_hugging_faces_parser_gives_the_arguments_that_no_trainer_logs(found, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/hf.py").write_text(HUGGING_FACE)
    source = """
        import dataclasses, sys
        sys.path.append("site-packages")
        import hf

        @dataclasses.dataclass
        class Arguments(hf.TrainingArguments):
            model_path: str = "llama"

        args = hf.HfArgumentParser().parse_args_into_dataclasses(Arguments)
        train()
    """
    assert found(source, "--model_path", "tiny") == [{"model_path": "tiny"}]


def test_a_job_of_a_sweep_has_nothing_of_the_others(found):
    source = """
        import json
        from types import SimpleNamespace
        def with_file(name):
            json.load(open(name))
            train()
        def with_object(config, rate):
            train()

        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int)
        with_file("a.json"), with_file("b.json")
        rate, small, large = 0.1, SimpleNamespace(noise=1, flip=1), SimpleNamespace(noise=2, flip=2)
        with_object(large, 0.2)
        del rate, small, large
        for job in [parser.parse_args(["--seed", seed]) for seed in "12"]:
            train()
    """
    first, second, third, *others = found(source, a_json='{"noise": 0.4}', b_json='{"flip": true}')
    assert (first, second) == ({"a": {"noise": 0.4}}, {"b": {"flip": True}})
    assert third == {"config": {"noise": 2, "flip": 2}}
    assert [each["seed"] for each in others] == [1, 2]


def test_a_files_numbers_have_the_type_that_the_script_got_and_no_resolver_is_run(found):
    source = """
        import yaml
        yaml.safe_load(open("a.yaml"))
        train()
        from omegaconf import OmegaConf
        OmegaConf.register_new_resolver("draw", lambda: 1 / 0)
        OmegaConf.load("b.yaml")
        drawn = OmegaConf.create({"seed": "${draw:}"})
        train()
    """
    assert found(source, a_yaml="rate: 1e-3", b_yaml="rate: 1e-3") == [
        {"a": {"rate": "1e-3"}},
        {"b": {"rate": 0.001}, "drawn": {"seed": "${draw:}"}},
    ]


def test_data_among_the_globals_is_no_hyperparameter(found):
    source = """
        import numpy as np
        np.savez("people.npz", who=["ada", "alan"])
        table = np.load("people.npz")
        config = {"rate": 0.1, "who": table["who"], "index": {f"ada{n}": n for n in range(2000)}}
        AGES = {"ada": 36, "alan": 41}
        SGD, MILESTONES = {"lr": 0.1, "nesterov": True}, [30, 60]
        train()
    """
    (values,) = found(source)
    assert "ada" not in str(values)
    assert (values["config"]["rate"], values["SGD"]["lr"], values["MILESTONES"]) == (0.1, 0.1, [30, 60])
