"""Reading a metric from a printed line."""

import shlex

import pytest

from lineage.launch.printed_metrics import metric_in, suggestion_for
from lineage.recording.request import patterns_of


@pytest.mark.parametrize(
    ("line", "score"),
    [("acc 0.5.", 0.5), ("acc 91.5%", 91.5), ("acc 1e-3", 0.001), ("acc 1 acc 2", 2), ("acc high", None)],
)
def test_a_metric_is_the_number_in_the_last_match(line, score):
    assert metric_in(line, patterns_of([r"a=acc (\S+)"])["a"]) == score


@pytest.mark.parametrize(
    "line",
    [
        " Accuracy: 28.5%, Avg loss: 2.19",
        "============== {'Accuracy': 28.5} ==============",
        "Test Accuracy of the model on the 10000 test images: 28.5 %",
        "epoch 3, loss=0.2, val acc=28.5",
        "Top_1_Accuracy: 28.5%",
        "准确率：28.5",
    ],
)
def test_a_suggested_pattern_finds_the_score_of_its_line(line):
    (pattern,) = patterns_of(shlex.split(suggestion_for(line))[1:]).values()
    assert metric_in(line, pattern) == 28.5


def test_no_pattern_is_suggested_for_a_line_without_a_score():
    assert suggestion_for("epoch: 1 step: 3, loss is 2.3") is None


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        ("mse: ([0-9.]+)", "mse: 3.2e-05", "3.2e-05"),
        ("mse: ([0-9.]+)", "mse: 1.52E+03, lr: 1", "1520.0"),
        ("mse: ([0-9.]+)", "mse: nan", "nan"),
        ("mse: (-?[0-9.]+)", "mse: -inf", "-inf"),
        (r"acc (\d+)", "acc 91.5", "91.5"),
        (r"reward.*(\d+)", "reward: -120.25", "-120.25"),
        (r"ppl (\d+)", "ppl 1,234.5", "1234.5"),
        (r"^(\d+),", "5,100", "5.0"),
        (r"sizes (\d+)", "sizes 100,200,300", "None"),
        (r"epoch-(\d+)", "epoch-3", "3.0"),
        (r"acc (\S+)", "acc 5/10", "None"),
        (r"acc (\S+)", "acc 0.5}", "0.5"),
        (r"acc ([0-9.]+)", "acc .5", "0.5"),
        (r"acc (\S+)", "acc information", "None"),
    ],
)
def test_a_number_is_never_cut(pattern, line, value):
    assert str(metric_in(line, patterns_of([f"a={pattern}"])["a"])) == value


@pytest.mark.parametrize("group", ["([0-9.]+)", r"(\d+\.\d+)", r"(?P<value>\d\.\d{4})", r"(0\.\d+)"])
def test_a_sign_an_exponent_or_nan_never_keeps_a_line_from_matching(group):
    (pattern,) = patterns_of([f"a=top 5 R2: {group};"]).values()
    for number in ("-0.0014", "+0.5000", "−0.5000", "-inf", "-nan", "1e-05", "-1E+3"):
        value = metric_in(f"top 5 R2: {number};", pattern)
        assert str(value) == str(float(number.replace("−", "-")))


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        (r"acc.*?(\d+\.\d+)", "acc on 10000 images: 0.93", 0.93),
        (r"acc.*?(\d+\.\d+)", "acc is computed on 10000 images", None),
        (r"acc.*?(\d+\.\d+)", "acc is computed at rate 1e-05", None),
        (r"acc.*(\d+\.\d+)", "acc 0.93 in epoch 5", 0.93),
        (r"acc.*(\d+\.\d+)", "acc is computed in epoch 15", None),
        (r"(\d+\.\d+)", "loss 0.31, rate 1e-05, epoch 5", 0.31),
        (r"(\d+\.\d+)%", "Accuracy 91.50% on 10% of the data", 91.5),
        (r"(\d+\.\d+)%", "100%|##########| 64/64 [00:00<00:00, 900it/s]", None),
        (r"(\d+\.\d+) ?dB", "PSNR 31.20 dB at noise 25 dB", 31.2),
        (r"[Ff]1.(0\.\d+)", "saved f1_3.ckpt", None),
        (r"R2: ([0-9.]+)", "R2: 0.31, R2: -0.5", -0.5),
        (r"gain [0-9.]+ [(]R2\) ([0-9.]+)", "gain -2.5 (R2) 0.5", 0.5),
    ],
)
def test_a_number_of_another_form_counts_only_where_the_pattern_points_at_it(pattern, line, value):
    assert metric_in(line, patterns_of([f"a={pattern}"])["a"]) == value


@pytest.mark.parametrize("number", ["1.52e+03", "nan", "-0.5"])
def test_a_suggested_pattern_reads_any_number(number):
    (pattern,) = patterns_of(shlex.split(suggestion_for("val mse: 0.25"))[1:]).values()
    assert str(metric_in(f"val mse: {number}", pattern)) == str(float(number))


@pytest.mark.parametrize("name", ["mAP@0.5:0.95", "mAP@[.5:.95]", "acc(%)", "F1+", "pass@1"])
def test_the_names_that_benchmarks_use_are_accepted(name):
    assert list(patterns_of([f"{name}=(.*)"])) == [name]


def test_a_progress_bar_is_not_suggested():
    assert suggestion_for("Map: 100%|##########| 64/64 [00:00<00:00, 900 examples/s]") is None


def test_no_pattern_is_suggested_whose_number_is_the_epoch():
    assert suggestion_for("* acc for epoch: 2 is 0.0%") is None
