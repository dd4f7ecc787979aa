import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from lineage import Status
from lineage.exporting import model_card
from lineage.run import (
    Artifact,
    Checkpoint,
    Code,
    Dataset,
    Environment,
    Evaluation,
    Failure,
    Operation,
    Run,
    Source,
    Stage,
    Training,
)
from lineage.summary.run_file import RunFile
from tests.exporting.storing import store
from tests.synthetic.generations import by_case


def parts(card):
    """The front matter, and by each heading the rows of its table as a Markdown parser reads them."""
    yaml = pytest.importorskip("yaml")
    _, matter, body = card.split("---\n", 2)
    sections, tokens = {}, MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(body)
    for before, token in zip(tokens, tokens[1:]):
        assert {each.type for each in token.children or ()} <= {"text", "code_inline"}
        assert token.type != "html_block"
        text = "".join(each.content for each in token.children or ())
        if before.type == "heading_open":
            rows = sections[text] = []
        elif (before.type, token.type) == ("tr_open", "td_open"):
            rows.append([])
        elif before.type == "td_open":
            rows[-1].append(text)
    return yaml.safe_load(matter), sections


def test_a_card_has_the_scores_with_their_data_the_settings_and_the_ancestry(lineage_runs, export):
    folder, manifest = lineage_runs(11, scenario="research")
    entry = by_case(manifest)["shipped"]
    result = export("card", folder / entry["run"])
    matter, sections = parts(result.stdout)
    (model,) = matter["model-index"]
    assert (matter["library_name"], matter["metrics"], model["name"]) == (
        "mindspore",
        ["accuracy"],
        "train_11",
    )
    assert {each["dataset"].get("split"): each["metrics"][0]["value"] for each in model["results"]} == {
        None: entry["metrics"]["accuracy"],
        "val": entry["metrics"]["val"]["accuracy"],
        "test": entry["metrics"]["test"]["accuracy"],
    }
    test = entry["scores"]["test"]
    row = [
        "test.accuracy",
        entry["metrics"]["test"]["accuracy"],
        "test",
        5000,
        test["epoch"],
        Path(test["checkpoint"]).name,
    ]
    assert list(map(str, row)) in sections["Metrics"]
    assert ["learning_rate", str(entry["learning_rate"])] in sections["Hyperparameters"]
    assert sections["Data"][0][:4] == ["training", "train", "Cifar10Dataset", "50000"]
    assert [row[:3] for row in sections["Ancestry"]] == [
        ["train_11", "starting weights", "train_10"],
        ["train_10", "teacher", "train_1"],
    ]
    assert sections["Files"][-2][::3] == ["model.om", entry["artifacts"][0]["digest"]]
    assert all(words in result.stdout for words in ("synthetic", "python train.py", "No seed was set"))
    assert not re.search(r"/data|/output|/home|ascend-0|gpu-0", result.stdout)


def test_a_card_states_only_what_was_recorded(tmp_path):
    store(tmp_path / "bare", status=Status.FAILED, failures=(Failure("OSError", "/secret is full"),))
    card = model_card(tmp_path / "bare")
    matter, sections = parts(card)
    assert (set(matter), list(sections)) == ({"library_name", "tags"}, ["bare"])
    assert "did not finish: its status is failed (OSError)" in card
    assert not re.search("None|null|secret", card)


def test_an_earlier_training_of_a_folder_goes_by_its_id(tmp_path):
    code = Code(("train.py",), script="train.py", commit="c0ffee", dirty=False)
    for number, id in enumerate(("66fa01", "77ab02")):
        run = Run(id, Status.COMPLETED, 1000.0 + 500 * number, training=Training(), code=code)
        RunFile(tmp_path / "lr@1").write(run)
    for given, name in (("lr@1@66", "lr@1@66fa01"), ("lr@1", "lr@1")):
        card = model_card(tmp_path / given)
        assert re.findall("(?m)^(?:#|lineage reproduce) (.*)", card) == [name, name]


def test_hosts_and_private_paths_are_left_out(tmp_path):
    user = {
        "out": Path("/mnt/private/out"),
        "home": "/home/private",
        "spaces": "/mnt/private dir/private two/set",
        "windows": r"C:\Users\private\data",
        "share": r"\\private\private\data",
        "tilde": "~private/private/x",
        "up": "../../private/x",
        "bucket": "obs://private/private/x.zip",
        "site": "https://private.example.com:8080?private=1",
        "remote": "git@private.example.com:private/code.git",
        "several": ["/private/a,/private/b:/private/c", {"/private/key": "file:///private/d"}],
        "sentence": "ran on Node7 (10.1.2.3) with '/private/e', ask private@example.com",
        "redirected": "sort </private/h>/private/i",
        "master_addr": "private",
        "/private/in/a": "a key.",
    }
    command = (
        "/opt/private/python",
        "/private/train.py",
        "--data=/private/f",
        "-I/private/g",
        "--host",
        "private",
        "--ip=private",
    )
    data = Dataset(1, (Source("/private/cache", "s3://private/cifar"),))
    store(
        tmp_path / "a",
        host="node7.private.example",
        job_id="private",
        user=user,
        training=Training(
            dataset=data, model_path="/private/net.ckpt", parent=Checkpoint("/private/old.ckpt")
        ),
        code=Code(
            command, "/private", "/private/train.py", remote="https://private/x", working_folder="/private"
        ),
        environment=Environment(cann="8.0.0.1"),
    )
    card = model_card(tmp_path / "a")
    assert (
        re.findall(r"(?i).*(?:private|node7|10\.1\.2|example).*", card.replace(str(tmp_path), "private"))
        == []
    )
    sections = parts(card)[1]
    assert "Hyperparameters" not in sections
    assert (sections["Data"][0][1], sections["Code"][-1]) == ("cifar", ["CANN", "8.0.0.1"])


PUBLIC = {"rate": 1e-05, "depth": 50, "amp": True, "model": "qwen2.5-7b", "level": "O2", "set": "cifar-10"}
PUBLIC |= {"optimizer": "Adam", "net": "ResNet50_v2", "criterion": "CrossEntropy"}
PRIVATE = {
    "prompt": "Dear Ada",
    "ages": [34, 51],
    "config": "configs/ada.yaml",
    "author": "ada",
    "patient_id": 3451,
    "login_for_ada": "Kd83hQm2",
    "signer": "kdhqmzxlpvbnwrad",
    "patients": "ada",
    "contact": "13812345678",
    "line": 13812345678,
    "people": {"ada": {"age": 36}, "alan": {"age": 41, "ill": True}},
    "heights": {"ada": 165, "alan": 178},
    "who": "艾达",
    "by": "zhangwei",
    "reviewer": "Adam",
    "site": "mayo",
    "exp": "resnet50_lovelace",
    "arch": "AdaNet",
    "initials": "a_l",
    "case": "test-1985123",
}


def test_of_the_users_values_only_numbers_booleans_and_known_choices_are_stated(tmp_path, export):
    store(tmp_path / "a", user=PUBLIC | PRIVATE, evaluations=(Evaluation({"top1": 0.5, "worst": "Ada L."}),))
    result = export("card", tmp_path / "a")
    sections = parts(result.stdout)[1]
    assert sorted(row[0] for row in sections["Hyperparameters"]) == sorted(f"user.{name}" for name in PUBLIC)
    assert sections["Metrics"] == [["top1", "0.5"]]
    (line,) = result.stderr.splitlines()
    assert set(re.findall(r"(?:user|metrics)\.(\w+)", line)) == {*PRIVATE, "worst"}


def test_what_a_transform_holds_goes_by_the_same_list(tmp_path):
    held = {"mean": [0.5, 0.25], "who": ["ada", "alan"], "ages": list(range(30, 40)), "input_columns": ["x"]}
    stage = Stage("Map", operations=(Operation("Lookup", held),))
    store(tmp_path / "a", training=Training(dataset=Dataset(pipeline=stage)))
    names = [row[0].rpartition(".")[2] for row in parts(model_card(tmp_path / "a"))[1]["Hyperparameters"]]
    assert names == ["pipeline", "input_columns", "mean"]


def test_a_value_is_added_by_name_but_a_secret_never(tmp_path, export):
    user = {"data_dir": "/sets/a", "prompt": "Dear Ada", "password": "made-up-1", "text": {"eos": "</s>"}}
    store(tmp_path / "a", user=user, code=Code(("go", "--data-dir", "/sets/a", "--password=made-up-1")))
    result = export(
        "card", tmp_path / "a", *(f"--include={name}" for name in ("data_dir", "password", "text"))
    )
    rows = {"user.data_dir": "/sets/a", "user.password": "***", "user.text.eos": "</s>"}
    assert dict(parts(result.stdout)[1]["Hyperparameters"]) == rows
    assert "go --data-dir /sets/a '--password=***'" in result.stdout
    refused = export("card", tmp_path / "a", "--include", "promt")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "no value called promt" in refused.stderr


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("train.py --lr 1e-3 -e 90 --opt=adam --amp", None),
        ("tools/train.py model.depth=50 +net=vit_b_16 -a resnet50 0.5", None),
        ("msrun --worker_num=2 train.py -m nets", None),
        ("/home/ada/bin/python /home/ada/train.py", "python train.py"),
        ("train.py -p madeup1 -pmadeup1 madeup1 -w 12345678", "train.py -p … -p… … -w …"),
        (
            "train.py --data /sets/a --out=runs/ada --note 艾达 out=a.txt",
            "train.py --data … --out=… --note … out=…",
        ),
        ("train.py --for adam --opt adam tag=ada -m ada", "train.py --for … --opt adam tag=… -m …"),
        ("train.py --user ada --master_addr=node9 --by lovelace", "train.py --user … --master_addr=… --by …"),
    ],
)
def test_the_command_goes_by_the_same_list(tmp_path, given, shown):
    user = {"arch": "resnet50", "author": "lovelace"}
    store(tmp_path / "a", user=user, code=Code(launcher=tuple(given.split())))
    (line,) = re.findall("```sh\n(.*)", model_card(tmp_path / "a"))
    assert shlex.split(line) == (shown or given).split()


def test_a_folder_is_one_checkpoint_and_an_adapter_names_its_base_model(tmp_path):
    members = {"adapter_model.safetensors": "sha256:1", "adapter_config.json": "sha256:2"}
    base = Checkpoint("/cache/snapshots/607a30d", hub_name="openai-community/gpt2", revision="607a30d")
    training = Training(parent=base).with_checkpoints(
        (Checkpoint("/out/lora", 9, "sha256:3", members=members),)
    )
    store(tmp_path / "a", training=training)
    card = model_card(tmp_path / "a")
    matter, sections = parts(card)
    assert (matter["base_model"], sections["Files"]) == (base.hub_name, [["lora", "9", "sha256:3", "2"]])
    assert "The base model is openai-community/gpt2, at revision 607a30d." in card


def test_a_runs_files_are_listed_and_past_twenty_counted(tmp_path):
    parts_read = (Artifact(f"/sets/{number}.npy", digest="sha256:2") for number in range(22))
    inputs = (Artifact("/sets/images", digest="sha256:1", files=5000), Artifact("/p/.env"), *parts_read)
    store(tmp_path / "a", inputs=inputs, unseen=("tar ran",))
    card = model_card(tmp_path / "a")
    rows = parts(card)[1]["Data"]
    assert (rows[0], len(rows)) == (["input", "images", "sha256:1", "5000"], 20)
    assert "It read 3 more files.\n\nIt may have read files that were not seen." in card


def test_users_text_stays_text(tmp_path):
    text = '<img src=x> *a* _b_ ~~c~~ `d` | [e](f) &amp; \\ "g": --- 图'
    scores = Evaluation({text: 1e-05, "nan": float("nan")})
    store(
        tmp_path / "a",
        user={text: text, "lines": "a\n# b\x1b"},
        evaluations=(scores,),
        training=Training(network="<b>"),
        code=Code(("```", "\n```\n<b>")),
    )
    matter, sections = parts(model_card(tmp_path / "a", include=[text, "lines"]))
    assert matter["model-index"][0]["results"][0]["metrics"] == [{"type": text, "name": text, "value": 1e-05}]
    assert [f"user.{text}", text] in sections["Hyperparameters"]
    assert ["user.lines", "a\\n# b\\x1b"] in sections["Hyperparameters"]
    assert sections["Metrics"] == [[text, "1e-05"], ["nan", "NaN"]]


@pytest.mark.parametrize(
    ("code", "commands"),
    [
        (Code(("train.py", "--lr", "1"), script="train.py"), ["python train.py --lr 1"]),
        (Code(("train.py",), script="train.py", launcher=("bash", "go.sh")), ["bash go.sh"]),
        (Code(("/env/ipykernel_launcher.py", "-f", "/tmp/kernel.json")), []),
    ],
)
def test_the_command_is_one_to_type_and_a_run_without_its_code_promises_no_more(tmp_path, code, commands):
    store(tmp_path / "a", code=code)
    assert re.findall("```sh\n(.*)", model_card(tmp_path / "a")) == commands
