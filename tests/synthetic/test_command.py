import re
import shutil

import pytest
from click.testing import CliRunner

from lineage import read_run
from lineage.commands import main
from tests.synthetic.generations import contents, manifest_in, whole_runs


def assert_one_line(result, *words):
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    (line,) = result.output.splitlines()
    assert [word for word in words if word not in line] == []


def test_the_printed_seed_makes_the_same_runs_again(fake, tmp_path):
    result = fake("--runs", 3, "--prefix", "job-", "--start-id", 0)
    folder = tmp_path / "runs"
    assert whole_runs(folder) == {"job-0", "job-1", "job-2"}
    assert str(folder / "manifest-job-0.json") in result.output
    first = contents(folder)
    folder.rename(tmp_path / "first")
    fake(
        "--runs", 3, "--prefix", "job-", "--start-id", 0, "--seed", re.search(r"seed (\d+)", result.output)[1]
    )
    assert contents(folder) == first


def test_an_existing_run_is_an_error_whose_cure_works(fake, tmp_path):
    fake("--runs", 2, "--start-id", 3)
    before = contents(tmp_path)
    assert_one_line(fake("--runs", 3), "train_3 already exists", "--start-id 5")
    assert contents(tmp_path) == before
    assert fake("--runs", 3, "--start-id", 5).exit_code == 0
    assert before.items() < contents(tmp_path).items()
    assert len(list(tmp_path.glob("runs/manifest-*.json"))) == 2


def test_the_manifest_of_deleted_runs_is_not_overwritten(fake, tmp_path):
    fake("--runs", 1)
    shutil.rmtree(tmp_path / "runs/train_1")
    before = contents(tmp_path)
    assert "manifest-train_1-2.json" in fake("--runs", 1).output
    assert before.items() < contents(tmp_path).items()


def test_a_manifest_is_never_named_like_a_file_of_mindinsight(fake, tmp_path):
    fake("--runs", 1, "--prefix", "a.pb.summary.")
    assert (tmp_path / "runs/manifest-a-pb-summary-1.json").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_params_override_fixed_values_however_the_file_was_saved(fake, tmp_path, encoding):
    text = '{\r\n"./train_1": {"train": {"train_network": "网络"}, "eval": {"metrics": {"acc": 0.5}}}\r\n}'
    (tmp_path / "params.json").write_bytes(text.encode(encoding))
    assert fake("--runs", 2, "--no-random", "--params", tmp_path / "params.json").exit_code == 0
    run = read_run(tmp_path / "runs/train_1")
    assert (run.training.network, run.training.epoch, run.metrics) == ("网络", 500, {"acc": 0.5})
    assert manifest_in(tmp_path / "runs")["best"] == "train_2"


def test_params_for_a_run_that_is_not_made_give_a_warning(fake, tmp_path):
    (tmp_path / "params.json").write_text('{"train_9": {"train": {"loss": 1}}}')
    result = fake("--runs", 1, "--params", tmp_path / "params.json")
    assert result.exit_code == 0
    assert "Warning: the params for train_9 are not used" in result.output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, ["No such file"]),
        ("", ["not JSON", "write it like"]),
        ('{"train_1": {},\n}', ["not JSON", "line"]),
        ("[" * 100_000, ["not JSON"]),
        ("[1]", ["top level must be a table"]),
        ('{"train_1": {"loss": 1}}', ["train_1.loss", "choose from train, eval"]),
        ('{"train_1": {"train": 1}}', ["train_1.train must be a table"]),
        ('{"train_1": {"train": {"loss": "low"}}}', ["train_1.train", "loss must be a number"]),
        ('{"train_1": {"train": {"loss": 1, "loss": 2}}}', ["loss is given twice"]),
        ('{"train_1": {}, "./train_1": {}}', ["train_1 is given twice"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_malformed_params_give_one_line_and_no_folder(fake, tmp_path, text, words):
    if text is not None:
        (tmp_path / "params.json").write_text(text)
    assert_one_line(fake("--params", tmp_path / "params.json"), "params.json", *words)
    assert not (tmp_path / "runs").exists()


def test_a_folder_that_cannot_be_used_gives_one_line(fake, tmp_path, monkeypatch):
    (tmp_path / "runs").write_text("mine")
    assert_one_line(fake(), "it is a file", "choose another folder")
    monkeypatch.chdir(tmp_path)
    assert_one_line(CliRunner().invoke(main, ["fake", "s3://bucket/runs"]), "must be local")
    assert_one_line(fake("--prefix", "../up"), "'../up' cannot name a run")
    assert contents(tmp_path) == {"runs": b"mine"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--scenario akward", "did you mean awkward"),
        ("--scenario family --mode eval", "leave out --mode"),
        ("--scenario damaged --recipe any.toml", "leave out --recipe"),
        ("--no-random --recipe any.toml", "either --recipe or --no-random"),
        ("--live --mode eval", "--live needs"),
        ("--live --interval nan", "--interval"),
        ("--runs 0", "--runs"),
    ],
)
def test_misuse_exits_with_2(fake, tmp_path, options, words):
    result = fake(*options.split())
    assert result.exit_code == 2
    assert words in result.output
    assert not (tmp_path / "runs").exists()


def test_scenarios_are_listed_without_a_folder():
    lines = CliRunner().invoke(main, ["fake", "--list-scenarios"]).output.splitlines()
    assert [line.split()[0] for line in lines] == [
        "sweep",
        "awkward",
        "crashes",
        "family",
        "damaged",
        "research",
        "pipeline",
    ]


def test_only_damaged_warns_that_it_breaks_mindinsight(fake):
    assert "Warning" not in fake("--runs", 1, "--scenario", "awkward").output
    assert "break MindInsight" in fake("--runs", 1, "--scenario", "damaged", "--prefix", "bad").output
