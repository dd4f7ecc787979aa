import csv
import io
import math
import shutil
import statistics
import subprocess

import pytest

from lineage.query import group_runs
from lineage.query.compare.statistics import too_close
from lineage.run import Checkpoint, Code, Dataset, Evaluation, Layer, ParameterGroup, Source, Status
from tests.query.making import as_json, lineage, write

DATA = Dataset(100, (Source("/data", digest="sha256:1"),))


def trial(base, name, seed, *, accuracy=0.5, rate=0.1, words=(), files=None, training=None, **fields):
    """As a script leaves it that takes its seed and its folder as flags."""
    folder = base / name
    usual = {"learning_rate": rate, "seed": seed, "seeds": {"set_seed": seed}, "epoch": 10, "dataset": DATA}
    usual |= {
        "initial_weights": (f"w{seed}",),
        "model_path": f"{folder}/last.ckpt",
        "loss": 1.0,
        "network": "Net",
    }
    command = ("python", "train.py", "--lr", str(rate), "--seed", str(seed), f"--out={folder}", *words)
    fields = {
        "user": {"seed": seed, "lr": rate, "out": str(folder), **fields.pop("user", {})},
        "code": Code(command, files=files or {"train.py": "sha256:a", "late.py": "sha256:b"}),
        "evaluations": () if accuracy is None else (Evaluation({"accuracy": accuracy}, DATA, epoch=10),),
        **fields,
    }
    write(folder, training={**usual, **(training or {})}, **fields)


def folded(base):
    return [row["runs"] for row in group_runs(base).rows()]


@pytest.fixture
def paper(tmp_path):
    for rate, scores in ((0.01, (0.90, 0.91, 0.92)), (0.1, (0.5, 0.95, 0.7))):
        for seed, score in enumerate(scores, 1):
            trial(tmp_path / "runs", f"lr{rate}_s{seed}", seed, rate=rate, accuracy=score)
    return tmp_path / "runs"


def test_groups_over_seeds_have_the_mean_and_the_samples_deviation_and_sort_by_the_mean(paper):
    best, other = as_json("ls", paper, "--across-seeds", "--sort", "-accuracy")
    assert (best["learning_rate"], best["count"], best["runs"]) == (
        0.01,
        3,
        [f"lr0.01_s{n}" for n in (1, 2, 3)],
    )
    assert (best["mean"]["metrics.accuracy"], best["std"]["metrics.accuracy"]) == pytest.approx((0.91, 0.01))
    assert other["std"]["max.accuracy"] == pytest.approx(statistics.stdev([0.5, 0.95, 0.7]))
    assert (best["mean"]["loss"], best["std"]["loss"]) == (1.0, 0.0)
    assert as_json("ls", paper, "--across-seeds", "--sort", "accuracy", "--limit", 1) == [other]
    assert group_runs(paper, sort="-accuracy").rows() == [best, other]
    assert lineage("ls", paper, "--across-seeds", "--columns", "accuracy").stdout.splitlines() == [
        "learning_rate  count  metrics.accuracy",
        "         0.01      3   0.9100 ± 0.0100",
        "          0.1      3   0.7167 ± 0.2255",
    ]


def test_groups_by_columns_agree_with_the_manifest(sweep):
    folder, manifest = sweep
    expected = {}
    for run in manifest["runs"]:
        key = run["optimizer"], run["user"]["schedule"]["warmup"]
        expected.setdefault(key, []).append(run["metrics"][manifest["metric"]])
    rows = as_json("ls", folder, "--group-by", "optimizer,warmup", "--sort", "-count")
    assert [row["count"] for row in rows] == sorted(map(len, expected.values()), reverse=True)
    for row in rows:
        scores = expected[row["optimizer"], row["user.schedule.warmup"]]
        assert row["mean"]["metrics.Accuracy"] == pytest.approx(statistics.mean(scores))
        assert row["std"]["metrics.Accuracy"] == pytest.approx(statistics.stdev(scores))


def test_values_are_grouped_by_their_type_and_nan_is_one_value(tmp_path):
    for name, value in zip("abcdefgh", [1, True, 1.0, math.nan, math.nan, [1], [1], None]):
        write(tmp_path / name, user={"x": value})
    assert ["".join(row["runs"]) for row in group_runs(tmp_path, "x").rows()] == ["ac", "b", "fg", "de", "h"]


@pytest.mark.parametrize(
    "own",
    [
        lambda seed: {"user": {"name": f"lr0.1_try{seed}", "run_id": f"x{seed * 77}", "data_seed": seed * 3}},
        lambda seed: {"user": {"log_dir": f"/logs/{seed * 991}", "device_id": 8 - seed}},
        lambda seed: {
            "user": {
                "training_args": {
                    "data_seed": seed + 7,
                    "output_dir": f"o{seed * 9}",
                    "run_name": f"o{seed * 9}",
                    "logging_dir": f"tb/Dec31_08-{seed * 13}_node",
                }
            }
        },
        lambda seed: {"words": [str(seed), "--tag", f"exp-{seed:02}", f"random_state={seed + 5}"]},
        lambda seed: {"training": {"parent": Checkpoint(f"/pre_s{seed}/best_1.ckpt")}},
        lambda seed: {"training": {"epoch": 3 + seed, "planned_epochs": 50}, "status": Status.STOPPED},
        lambda seed: {"training": {"parameter_groups": (ParameterGroup(0.1, "assigned", 0.1 / seed, 0.1),)}},
        lambda seed: {
            "training": {"dataset": Dataset(100, (Source(f"/job{seed * 7}/data/train", digest="sha256:1"),))},
            "user": {"data": f"/job{seed * 7}/data"},
        },
        lambda seed: {
            "training": {"dataset": Dataset(100, (Source("/d", digest=None if seed == 1 else "1"),))}
        },
    ],
)
def test_what_follows_from_the_seed_is_no_difference(tmp_path, own):
    for name, seed in (("a", 1), ("b", 2), ("c", 3)):
        trial(tmp_path, name, seed, **own(seed))
    assert folded(tmp_path) == [["a", "b", "c"]]


@pytest.mark.parametrize(
    "other",
    [
        {"user": {"model_name": "big"}},
        {"user": {"layers": 3}},
        {"words": ["--dropout", "0.3"]},
        {"files": {"train.py": "sha256:a", "late.py": "sha256:edited"}},
        {"training": {"epoch": 20}},
        {"training": {"layers": (Layer("", "Dropout", settings={"p": 0.5}),)}},
        {"training": {"parent": Checkpoint("/imagenet.ckpt")}},
        {"training": {"dataset": Dataset(100, (Source("/data", digest="sha256:2"),))}},
        {"training": {"parameter_groups": (ParameterGroup(0.1, None, None, 0.5),)}},
        {"evaluations": (Evaluation({"accuracy": 0.5}, Dataset(100, (Source("/other"),))),)},
    ],
)
def test_any_other_difference_keeps_runs_apart_and_shows_in_the_table(tmp_path, other):
    for name, seed, fields in (("a", 1, {}), ("b", 2, {}), ("c", 3, other)):
        trial(tmp_path, name, seed, **fields)
    assert folded(tmp_path) == [["a", "b"], ["c"]]
    assert lineage("ls", tmp_path, "--across-seeds").stdout.split()[0] != "count"


def test_a_flags_number_is_not_taken_for_the_seed(tmp_path):
    for seed in (1, 2):
        trial(tmp_path, f"run{seed}", seed, words=["--layers", str(seed)])
    assert len(folded(tmp_path)) == 2


def test_failed_diverged_and_unfinished_members_are_counted_and_shown(paper):
    early = {"accuracy": None, "rate": 0.01, "files": {"train.py": "sha256:a"}}
    trial(paper, "crash", 4, status=Status.FAILED, training={"epoch": 0, "dataset": Dataset()}, **early)
    trial(paper, "cut", 5, status=Status.INTERRUPTED, training={"epoch": 4}, **early)
    trial(paper, "nan", 6, rate=0.01, accuracy=math.nan, training={"loss": math.inf})
    trial(paper, "unlike", 7, status=Status.FAILED, accuracy=None, rate=0.5)
    best, _, last = as_json("ls", paper, "--across-seeds", "--sort", "-accuracy")
    assert [best[key] for key in ("count", "failed", "diverged", "unfinished")] == [6, 1, 1, 1]
    assert best["flagged"] == {"crash": ["failed"], "cut": ["unfinished"], "nan": ["diverged"]}
    assert (best["mean"]["metrics.accuracy"], best["n"]["metrics.accuracy"]) == (pytest.approx(0.91), 3)
    assert (best["epoch"], last["runs"], last["mean"]["metrics.accuracy"]) == (10, ["unlike"], None)
    for form in ("table", "markdown", "latex"):
        text = lineage("ls", paper, "--across-seeds", "--columns", "accuracy", "--format", form).stdout
        assert "1 failed, 1 diverged, 1 unfinished" in text
        assert "0.0100 (n=3)" in text


def test_an_unfinished_run_that_could_belong_to_two_groups_stands_apart(tmp_path):
    for name, epoch, status in (
        ("a", 10, "completed"),
        ("b", 20, "completed"),
        ("c", 15, "failed"),
        ("d", 5, "failed"),
    ):
        trial(tmp_path, name, ord(name), status=Status(status), training={"epoch": epoch})
    assert folded(tmp_path) == [["a"], ["b", "c"], ["d"]]


def test_the_best_two_are_said_to_be_too_close_only_when_they_are(paper):
    result = lineage("ls", paper, "--across-seeds", "--limit", 1)
    assert "too close to tell apart" in result.stderr
    assert [row["too_close"] for row in as_json("ls", paper, "--across-seeds")] == [True, True]
    assert "two runs or more" in lineage("ls", paper, "--across-seeds", "--where", "seed = 1").stderr
    for seed in (4, 5, 6):
        trial(paper, f"clear{seed}", seed, rate=0.5, accuracy=0.985 + seed / 1000)
    assert not lineage("ls", paper, "--across-seeds", "--sort", "-accuracy").stderr
    trial(paper, "clear4_again", 4, rate=0.5, accuracy=0.989)
    assert "same seed" in lineage("ls", paper, "--across-seeds").stderr


@pytest.mark.parametrize(("size", "critical"), [(2, 4.303), (3, 2.776), (6, 2.228), (31, 2.000)])
def test_too_close_follows_students_table(size, critical):
    """Two samples of one size and spread have 2 * size - 2 degrees of freedom."""
    sample = list(range(size))
    error = statistics.stdev(sample) * math.sqrt(2 / size)
    assert too_close(sample, [each + (critical - 0.005) * error for each in sample])
    assert not too_close(sample, [each + (critical + 0.005) * error for each in sample])


def test_groups_come_as_csv_and_draw_themselves(paper):
    first, _ = csv.DictReader(io.StringIO(lineage("ls", paper, "--across-seeds", "--format", "csv").stdout))
    assert (first["count"], float(first["mean.metrics.accuracy"])) == ("3", pytest.approx(0.91))
    lineage("ls", paper, "--group-by", "seed", "--output", paper / "groups.parquet")
    groups = group_runs(paper, "lr")
    assert repr(groups) == "<2 groups of 6 runs, by user.lr>"
    assert all(text in groups._repr_html_() for text in ("0.9100 ± 0.0100", "too close"))


@pytest.mark.parametrize("scenario", ["awkward", "crashes", "damaged", "family"])
def test_every_run_is_in_exactly_one_group(lineage_runs, scenario):
    folder, manifest = lineage_runs(scenario=scenario)
    for words in (["--across-seeds"], ["--group-by", "user"], ["--group-by", "status", "--columns", "*"]):
        names = [name for row in as_json("ls", folder, *words) for name in row["runs"]]
        assert sorted(names) == sorted(run["run"] for run in manifest["runs"])
        assert lineage("ls", folder, *words).stdout


def test_no_runs_make_no_groups_and_wrong_options_are_refused(paper, tmp_path):
    (tmp_path / "empty").mkdir()
    assert as_json("ls", tmp_path / "empty", "--across-seeds") == []
    assert as_json("ls", paper, "--group-by", "seed", "--where", "seed > 9") == []
    assert as_json("ls", paper, "--across-seeds", "--limit", 0) == []
    assert "did you mean optimizer?" in lineage("ls", paper, "--group-by", "optimiser", code=1).stderr
    lineage("ls", paper, "--group-by", "seed", "--across-seeds", code=2)


def test_latex_is_a_booktabs_table_with_the_best_in_bold(paper):
    lineage("ls", paper, "--group-by", "learning_rate", "--columns", "accuracy", "--output", paper / "t.tex")
    assert (paper / "t.tex").read_text().splitlines()[1:] == [
        r"\begin{tabular}{rrr}",
        r"\toprule",
        r"learning\_rate & count & metrics.accuracy \\",
        r"\midrule",
        r"0.01 & 3 & \textbf{0.9100 $\pm$ 0.0100} \\",
        r"0.1 & 3 & 0.7167 $\pm$ 0.2255 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_beside_named_columns_stands_only_what_is_needed_to_tell_the_groups_apart(paper):
    def header(columns):
        words = ("ls", paper, "--across-seeds", "--columns", columns, "--format", "markdown")
        return lineage(*words).stdout.splitlines()[0].replace(" ", "").strip("|").split("|")

    assert header("learning_rate,accuracy") == ["learning_rate", "count", "metrics.accuracy"]
    assert header("user.lr,accuracy") == ["user.lr", "count", "metrics.accuracy"]
    assert header("accuracy") == ["learning_rate", "count", "metrics.accuracy"]


def test_fine_tunings_of_two_runs_stay_apart_also_where_no_file_was_recorded(tmp_path):
    for number, parent in enumerate("ab"):
        write(tmp_path / parent, started=1.6e9, training={"final_weights": (parent,), "epoch": number + 1})
        for seed in (1, 2):
            trial(tmp_path, f"of_{parent}{seed}", seed, training={"initial_weights": (parent,)})
    assert folded(tmp_path) == [["a"], ["b"], ["of_a1", "of_a2"], ["of_b1", "of_b2"]]


def test_latex_makes_bold_only_what_is_known_to_be_best(tmp_path):
    write(tmp_path / "a", metrics={"rmse": 1.5, "x": -2})
    write(tmp_path / "b", metrics={"rmse": 2.5, "x": 4})
    words = ("ls", tmp_path, "--format", "latex", "--columns", "rmse,x")
    assert lineage(*words).stdout.splitlines()[5:7] == [r"a & \textbf{1.5} & $-$2 \\", r"b & 2.5 & 4 \\"]
    assert r"b & 2.5 & \textbf{4} \\" in lineage(*words, "--sort", "-x").stdout


@pytest.fixture
def odd_table(tmp_path):
    texts = ["(first)", "*star", "[1cm]", r"\input{x} 50% a_b & #1 $x^2$ ~", '<"a"> | -- !`', "two\nlines é"]
    for number, text in enumerate(texts):
        for seed in (1, 2):
            write(tmp_path / "runs" / f"{number}_{seed}", user={"a_%": text}, metrics={"acc": number + seed})
    return lineage("ls", tmp_path / "runs", "--group-by", "user", "--format", "latex").stdout


def test_users_text_stays_text_in_latex(odd_table):
    assert [line.partition(" & 2 & ")[0] for line in odd_table.splitlines()[5:-2]] == [
        "{}(first)",
        "{*}star",
        r"\textless{}\texttt{\char34}a\texttt{\char34}\textgreater{} \textbar{} -{}- !\texttt{\char96}",
        "{[}1cm{]}",
        r"\textbackslash{}input\{x\} 50\% a\_b \& \#1 \$x\textasciicircum{}2\$ \textasciitilde{}",
        r"two\textbackslash{}nlines é",
    ]


@pytest.mark.system
def test_the_latex_compiles(odd_table, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    (tmp_path / "paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{odd_table}\\end{{document}}\n",
        encoding="utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")


def test_the_generators_repeats_are_folded_as_its_manifest_says(lineage_runs):
    folder, manifest = lineage_runs(scenario="research")
    expected = {}
    for run in manifest["runs"]:
        if "repeat" in run["case"]:
            expected.setdefault(run["seed_group"], []).append(run)
    rows = {tuple(row["runs"]): row for row in as_json("ls", folder, "--across-seeds")}
    assert len(expected) == 2
    for runs in expected.values():
        row = rows.pop(tuple(run["run"] for run in runs))
        scores = [run["metrics"]["test"]["accuracy"] for run in runs if "test" in run["metrics"]]
        assert row["mean"]["metrics.test.accuracy"] == pytest.approx(statistics.mean(scores))
        assert row["std"]["metrics.test.accuracy"] == pytest.approx(statistics.stdev(scores))
        assert row["failed"] == sum(run["status"] == "failed" for run in runs)


@pytest.mark.parametrize(
    ("words", "groups"),
    [
        *((each, 1) for each in ("-s {seed}", "--seed_value {seed}", "--dataSeed {seed}", "--randseed {n}")),
        *(
            (each, 1)
            for each in ("++seed={seed} +out={folder}", "--name run{n}", "--gpu {n} --master_port 8{n}")
        ),
        *((each, 2) for each in ("-s {n}", "--num_seeds {seed}", "--seed_size {seed}", "--linseed {seed}")),
        *((each, 2) for each in ("--name net{n}", "--samples_per_gpu 6{n}")),
    ],
)
def test_the_usual_spellings_of_a_seed_a_name_and_a_device_are_known(tmp_path, words, groups):
    for n, seed in enumerate((42, 7)):
        given = words.format(n=n, seed=seed, folder=tmp_path / f"run{n}").split()
        user = {flag[2:]: value for flag, value in zip(given[::2], given[1::2]) if flag.startswith("--")}
        trial(tmp_path, f"run{n}", seed, words=given, user=user)
    assert len(folded(tmp_path)) == groups


@pytest.mark.parametrize(("text", "needs_more"), [("«x»", True), ("论文", True), ("é ß", False)])
def test_latex_says_when_pdflatex_will_not_do(tmp_path, text, needs_more):
    write(tmp_path / "a", user={"title": text})
    assert (
        "xelatex" in lineage("ls", tmp_path, "--columns", "title", "--format", "latex").stdout
    ) == needs_more


def test_a_tables_columns_are_renamed_and_rounded(paper):
    words = ("ls", paper, "--across-seeds", "--columns", "accuracy,loss", "--round", "2,loss=0")
    words += ("--rename", "accuracy=Top-1, k=5 (%)", "--rename", "count=seeds")
    assert lineage(*words, "--format", "markdown").stdout.splitlines()[::2] == [
        "| learning_rate | seeds | Top-1, k=5 (%) | loss |",
        "| 0.01 | 3 | 0.91 ± 0.01 | 1 ± 0 |",
    ]
    latex = lineage(*words, "--format", "latex").stdout
    assert r"seeds & Top-1, k=5 (\%) & loss" in latex
    assert r"\textbf{0.91 $\pm$ 0.01}" in latex
    single = lineage("ls", paper, "--limit", 1, "--columns", "learning_rate,accuracy", "--round", 1).stdout
    assert single.split()[-2:] == ["0.01", "0.9"]


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["--rename", "accuracy"], 2, "COLUMN=TITLE"),
        (["--round", "loss=two"], 2, "not a valid integer"),
        (["--round", "2", "--format", "csv"], 2, "markdown and latex"),
        (["--rename", "seed=Seed"], 1, "the table has no column seed; it has run, loss"),
    ],
)
def test_a_wrong_title_or_rounding_is_refused(paper, words, code, cause):
    assert cause in lineage("ls", paper, "--columns", "loss", *words, code=code).stderr


def test_a_papers_table_has_every_hyperparameter_that_differs_and_a_note_only_on_its_metrics(tmp_path):
    for rate, dropout in ((0.1, 0.5), (0.2, 0.0)):
        scored = (Evaluation({"accuracy": rate, "rmse": rate}),)
        trial(tmp_path, f"lr{rate}", 1, rate=rate, user={"dropout": dropout}, evaluations=scored)
    result = lineage("ls", tmp_path, "--across-seeds", "--columns", "rmse", "--rename", "rmse=RMSE,count=n")
    assert result.stdout.splitlines()[0].split() == ["learning_rate", "user.dropout", "n", "RMSE"]
    assert "by metrics.rmse" in result.stderr
    assert not lineage("ls", tmp_path, "--across-seeds", "--columns", "network").stderr
