from dataclasses import replace

from click.testing import CliRunner

from lineage.commands import main
from lineage.redaction import redact_run, remember_secrets
from lineage.run import Artifact, Attempt, Code, Dataset, Evaluation, Failure, Run, Source, Stage, Training
from tests.exporting.storing import store

SECRET = "made-up-1"


def parts_with(word):
    code = Code(("train.py", "-x", word), launcher=("bash", "-c", f"python train.py -x {word}"))
    data = Dataset(
        sources=(Source("/sets/a", f"s3://a/{word}"),), pipeline=Stage("Generator", {"login": word})
    )
    return {
        "code": code,
        "training": Training(dataset=data, optimizer_settings={"a": word}, model_path=f"/out/{word}/a.ckpt"),
        "evaluations": (Evaluation({"reply": word}, code=code, failure=Failure("OSError", word)),),
        "attempts": (Attempt(code=code, failures=(Failure("OSError", f"{word} was refused"),)),),
        "inputs": (Artifact("/a", url=f"https://example.org/{word}"),),
    }


def test_a_secret_that_one_part_names_is_hidden_in_all_and_in_earlier_trainings():
    run, hidden = (Run(user={"password": word}, note=word, **parts_with(word)) for word in (SECRET, "***"))
    found = redact_run(replace(run, earlier=(run,)))
    assert (found, found.note, found.earlier) == (hidden, "***", (hidden,))


def test_a_secret_that_the_process_learnt_later_is_hidden():
    run = Run(**parts_with(SECRET))
    assert redact_run(run) == run
    remember_secrets({"DB_PASSWORD": SECRET})
    assert redact_run(run) == Run(**parts_with("***"))


def test_a_look_up_table_in_the_pipeline_is_only_described():
    stage = Stage("Map", {"ages": {f"person{number}": 34 for number in range(64)}})
    found = redact_run(Run(training=Training(dataset=Dataset(pipeline=stage)))).training.dataset.pipeline
    assert found.params["ages"].startswith("<table of 64 items")


def test_the_short_flag_of_a_hyperparameter_that_was_hidden_is_hidden_too():
    words = ("go.sh", "-p", SECRET, "-d", "cifar10", "-e", "1000")
    run = Run(user={"db_password": "***", "data": "cifar10"}, code=Code(launcher=words))
    assert redact_run(run).code.launcher == ("go.sh", "-p", "***", "-d", "cifar10", "-e", "1000")


def test_a_run_that_was_stored_with_secrets_and_data_does_not_leak_into_exports(tmp_path):
    key, names = "m4DeUp2LmX0vTn5YbK7cHs1WdJ4fGp9AeU3iRo6N", [f"person{number}" for number in range(64)]
    user = {
        "SIGNER": key,
        "auth_code": "madeupcode",
        "copy": "madeupcode",
        "table": {"who": names},
        "lr": 0.5,
    }
    store(tmp_path / "runs/a", user=user, code=Code(("train.py", "--mail", "madeupcode")))
    runner, board = CliRunner(), tmp_path / "board"
    runner.invoke(main, ["export", "tensorboard", str(tmp_path / "runs"), "--output", str(board)])
    card = runner.invoke(main, ["export", "card", str(tmp_path / "runs/a")]).stdout
    for text in (card, next(board.glob("a/*")).read_bytes().decode("latin-1")):
        assert [each for each in (key, "madeupcode", "person7", "user.lr") if each in text] == ["user.lr"]
