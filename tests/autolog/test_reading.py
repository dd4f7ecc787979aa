"""What the hooks read from text: printed scores, the console, and a script's constants."""

import pytest

from lineage import LineageError, autolog
from lineage.integrations.hyperparameters.constants import Constants
from lineage.launch.console import HEAD_CHARACTERS, TAIL_CHARACTERS, Console
from lineage.redaction import remember_secrets


def kept(folder, *writes):
    console = Console()
    console.keep_in(lambda: folder / "console.txt")
    remember_secrets({"password": "hunter2hunter2"})
    for each in writes:
        console.write("stdout", each)
    console.finish_lines()
    console.stop()
    return (folder / "console.txt").read_text()


def test_a_progress_bar_leaves_its_last_state_and_no_terminal_codes(tmp_path):
    assert kept(tmp_path, "\r 10%", "\r\x1b[32m100%\x1b[0m", "\n", "done") == "100%\ndone\n"


def test_nested_bars_that_are_drawn_again_push_no_real_line_out(tmp_path):
    def epoch(number):
        yield f"\repochs: {number}%|#   | {number}/9 [00:01]\n"
        for step in range(3000):
            yield f"\n\rbatches: {step // 30}%|##  | {step}/3000 [00:02, 9.1it/s]\x1b[A"
        yield f"\r      \rloss {number}\n"

    text = kept(tmp_path, *(each for number in range(9) for each in epoch(number)))
    assert [line for line in text.splitlines() if "loss" in line] == [f"loss {each}" for each in range(9)]
    assert len(text.splitlines()) <= 27


def test_a_secret_is_hidden_though_it_was_written_in_pieces(tmp_path):
    assert "hunter2" not in kept(tmp_path, "using hunter2", "hunter2", "\n")


def test_a_long_output_keeps_its_start_and_its_end(tmp_path):
    text = kept(tmp_path, *(f"line {number} {'.' * 50}\n" for number in range(6000)))
    assert text.startswith("line 0 ")
    assert text.splitlines()[-1].startswith("line 5999 ")
    assert "left out" in text
    assert len(text) < HEAD_CHARACTERS + TAIL_CHARACTERS + 100


SCRIPT = """
RATE, DECAY = 0.1, 1e-4
STEPS = int(os.environ.get("STEPS", 100)) * 2
WARMUP = STEPS // 10
size = data.get_dataset_size()
half = size // 2
step = correct = 0
best_score = 0
history = []
curves = {"loss": []}
for epoch in range(3):
    step += 1
    patience = 3
    history.append(step)
    curves["loss"].append(step)
def test():
    global correct
"""


def test_constants_are_told_from_counters_and_results():
    assert Constants(SCRIPT).fixed == {"RATE", "DECAY", "STEPS", "WARMUP"}


@pytest.mark.parametrize(
    "arguments", [{"folder": "s3://bucket/run"}, {"folder": 3}, {"metrics": ["a"]}, {"metrics": {"a": "1"}}]
)
def test_autolog_refuses_bad_arguments_before_it_patches(arguments):
    with pytest.raises(LineageError):
        autolog(**arguments)
