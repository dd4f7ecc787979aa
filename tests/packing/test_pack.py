import json
import shutil
import subprocess
import zipfile

import pytest

from lineage import LineageError, read_run
from lineage.commands import main
from lineage.packing import archive, pack
from lineage.provenance.digests import file_digest
from lineage.provenance.model_folders import members_digest
from lineage.provenance.snapshot import Snapshot, SnapshotArchive, SnapshotFile, read_snapshot
from lineage.run import Artifact, Checkpoint, Code, Evaluation, Run, Training
from lineage.summary.names import console_name, snapshot_name
from lineage.summary.run_file import RunFile
from tests.exporting.chains import SECRET, chain_in
from tests.exporting.storing import START, store
from tests.support.platforms import bucket, obs  # noqa: F401
from tests.support.programs import cli_runner
from tests.synthetic.generations import contents


def lineage(*words, exits=0):
    result = cli_runner().invoke(main, list(map(str, words)))
    assert result.exit_code == exits, result.output
    return result.stdout


def answer(*words, **options):
    return json.loads(lineage(*words, "--format", "json", **options))


def unpacked(path, folder):
    with zipfile.ZipFile(path) as file:
        file.extractall(folder)
    top = folder / path.stem
    subprocess.run(["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=top, check=True, capture_output=True)
    return top


@pytest.fixture
def chain(tmp_path):
    """Its training was stored by a release that missed two secrets."""
    chain = chain_in(tmp_path)
    script = SnapshotFile("train.py", "script", b'pymysql.connect("db", "me", "made-up-2")\n')
    snapshot = Snapshot(str(chain.project), str(chain.project), ("python", "train.py", SECRET), (script,))
    (chain.runs / "train" / snapshot_name("id1")).write_bytes(SnapshotArchive().holding(snapshot))
    (chain.runs / "train" / console_name("id1")).write_text(f"sent {SECRET} and made-up-2\n")
    return chain


def test_a_pack_is_checked_and_traced_elsewhere_with_the_project_gone(chain, tmp_path, monkeypatch):
    lineage("note", chain.runs / "train", "Shipped")
    packed = answer("pack", chain.project / "net.om", chain.runs, "--output", tmp_path / "v1.zip")
    assert (packed["file"], packed["runs"]) == ("v1/net.om", ["split", "train", "convert"])
    shutil.rmtree(chain.project)
    monkeypatch.chdir(top := unpacked(tmp_path / "v1.zip", tmp_path / "empty"))

    assert [each["path"] for each in answer("trace", "net.om")["sources"]] == packed["referred"]
    assert str(chain.project / "raw.csv") in packed["referred"]
    assert "train: 4 referred" in lineage("verify", "runs")
    assert (read_run("runs/train").note, "0.75" in lineage("trace", "net.om")) == ("Shipped", True)
    assert "Net" in lineage("show", "train")
    lineage("restore", "train", tmp_path / "code")
    assert (tmp_path / "code/train.py").read_text() == 'pymysql.connect("db", "me", "***")\n'
    assert "# train\n" in (top / "README.md").read_text("utf-8")
    (top / "net.om").write_text("another model")
    assert "changed" in lineage("verify", "runs", exits=1)


def test_data_secrets_and_other_runs_stay_out_and_what_is_private_is_listed(chain, tmp_path):
    RunFile(chain.runs / "train").write(Run("later", started=START + 900, training=Training("NextNet")))
    packed = pack(chain.project / "net.om", tmp_path / "v1.zip", chain.runs)
    top = unpacked(tmp_path / "v1.zip", tmp_path)
    with zipfile.ZipFile(next(top.rglob("lineage-code-*"))) as code:
        stored = b"".join(map(code.read, code.namelist()))
    stored += b"".join(each.read_bytes() for each in top.rglob("*") if each.is_file())
    assert [
        each for each in (b"made-up-", b"bytes of raw", b"bytes of out", b"NextNet") if each in stored
    ] == []
    assert packed.runs == ("split", "train@id1", "convert")
    assert {kind: packed.private[kind] for kind in ("hosts", "paths below", "URLs", "console output of")} == {
        "hosts": ("lovelace-1",),
        "paths below": (str(chain.project),),
        "URLs": ("https://lovelace/a.git",),
        "console output of": ("train@id1",),
    }


@pytest.mark.parametrize(
    ("name", "place"), [("README.md", "model/README.md"), ("模 型\\\n.om", "模 型\\\n.om")]
)
def test_a_renamed_copy_keeps_its_name(chain, tmp_path, name, place):
    shutil.copy(chain.project / "net.om", tmp_path / name)
    pack(tmp_path / name, tmp_path / "v1.zip", chain.runs)
    assert (unpacked(tmp_path / "v1.zip", tmp_path) / place).read_text() == "bytes of net.om"


def test_a_folder_is_packed_whole(chain, tmp_path):
    pack(chain.project / "out", tmp_path / "v1.zip", chain.runs)
    top = unpacked(tmp_path / "v1.zip", tmp_path)
    assert sorted(each.name for each in (top / "out").iterdir()) == ["best.ckpt", "last.ckpt"]
    (top / "out/best.ckpt").unlink()
    assert "missing" in lineage("verify", top / "runs", exits=1)


def test_a_models_folder_is_verified_by_its_members(tmp_path):
    (folder := tmp_path / "lora").mkdir()
    for name in ("adapter_model.safetensors", "adapter_config.json", "README.md"):
        (folder / name).write_text(name)
    members = {each.name: file_digest(each) for each in sorted(folder.glob("adapter*"))}
    model = Checkpoint(str(folder), digest=members_digest(members), members=members)
    store(tmp_path / "runs/a", training=Training().with_checkpoints((model,)))
    pack(folder, tmp_path / "v1.zip", tmp_path / "runs")
    top = unpacked(tmp_path / "v1.zip", tmp_path)
    assert "same" in lineage("verify", top / "runs/a")
    (top / "lora/adapter_config.json").write_text("{}")
    assert "changed" in lineage("verify", top / "runs/a", exits=1)


def test_runs_in_a_bucket_are_packed_whole(chain, tmp_path, bucket):  # noqa: F811
    bucket.put_all({f"runs/{name}": content for name, content in contents(chain.runs).items()})
    for name, base in (("local", chain.runs), ("remote", bucket.url("runs"))):
        pack(chain.project / "net.om", tmp_path / f"{name}.zip", base)
    local, remote = (
        contents(unpacked(tmp_path / f"{name}.zip", tmp_path) / "runs") for name in ("local", "remote")
    )
    assert (len(remote), remote.keys()) == (5, local.keys())


def test_a_table_that_a_snapshot_kept_stays_out_and_a_config_is_not_called_referred(chain, tmp_path):
    people = json.dumps({f"person{number}": {"age": 34} for number in range(9)}).encode()
    files = SnapshotFile("people.json", "settings", people), SnapshotFile("raw.csv", "settings", b"lr: 1")
    snapshot = Snapshot(str(chain.project), str(chain.project), (), files)
    (chain.runs / "split" / snapshot_name("id0")).write_bytes(SnapshotArchive().holding(snapshot))
    packed = pack(chain.project / "train.npy", tmp_path / "v1.zip", chain.runs)
    assert (packed.referred, packed.private["config files"]) == ((), ("raw.csv",))
    kept = read_snapshot(read_run(unpacked(tmp_path / "v1.zip", tmp_path) / "runs/split"))
    assert ([each.name for each in kept.files], list(kept.left_out)) == (["raw.csv"], ["people.json"])


def test_small_data_stays_out_of_the_snapshot_and_the_record_and_text_metrics_are_listed(tmp_path):
    user = {
        "labels": {"ROW1": "flu", "ROW2": "cold"},
        "squad": {"version": "1", "data": [{"text": "ROW3"}]},
        "split": {"train": ["ROW4"], "test": ["ROW5"]},
        "sizes": {"train_size": "ROW6"},
        "net": {"depth": 3, "name": "wide"},
    }
    files = [SnapshotFile(f"{name}.json", "settings", json.dumps(e).encode()) for name, e in user.items()]
    files += [SnapshotFile("nlu.yaml", "settings", b"- text: ROW7\n  y: 1\n")]
    (model := tmp_path / "net.ckpt").write_text("weights")
    store(
        tmp_path / "runs/a",
        training=Training().with_checkpoints((Checkpoint(str(model), digest=file_digest(model)),)),
        user=user,
        inputs=(Artifact(str(tmp_path / "sizes.json"), "data"),),
        evaluations=(Evaluation({"sample": "a reply"}),),
        code=Code(branch="client-x"),
    )
    snapshot = Snapshot(str(tmp_path), str(tmp_path), (), tuple(files))
    (tmp_path / "runs/a" / snapshot_name("abc123")).write_bytes(SnapshotArchive().holding(snapshot))
    private = pack(model, tmp_path / "v1.zip", tmp_path / "runs").private
    top = unpacked(tmp_path / "v1.zip", tmp_path)
    run = read_run(top / "runs/a")
    assert [each.name for each in read_snapshot(run).files] == ["net.json"]
    assert run.user["net"] == user["net"]
    assert "ROW" not in str(run.user) + (top / "README.md").read_text("utf-8")
    assert (private["git branches"], private["text metrics"]) == (("client-x",), ("sample",))


def test_only_a_pack_is_replaced(chain, tmp_path):
    model, other = chain.project / "net.om", chain.project / "raw.csv"
    for source, output in (
        (model, model),
        (model, other),
        (chain.project / "out", chain.project / "out/a.zip"),
    ):
        with pytest.raises(LineageError, match="choose another output"):
            pack(source, output, chain.runs)
    assert (model.read_text(), other.read_text()) == ("bytes of net.om", "bytes of raw.csv")
    pack(model, tmp_path / "v1.zip", chain.runs)
    assert pack(chain.project / "out/best.ckpt", tmp_path / "v1.zip", chain.runs).runs == ("split", "train")


def test_a_file_that_changes_meanwhile_leaves_no_pack(chain, tmp_path, monkeypatch):
    model = chain.project / "net.om"
    monkeypatch.setattr(archive, "write_report", lambda *_: model.write_text("another model"))
    with pytest.raises(LineageError, match="changed while it was packed"):
        pack(model, tmp_path / "v1.zip", chain.runs)
    assert [each.name for each in tmp_path.iterdir()] == ["lovelace"]


DATA_FILES = {
    "params.json": '{"ROW1": "flu", "ROW2": "cold"}',
    "configs/ward.json": '{"ROW1": {"weight": 60, "size": 170}, "ROW2": {"weight": 70, "size": 180}}',
    "conference.yaml": "ROW1: flu\nROW2: cold\n",
    "settings.yaml": "seed: 1\npeople:\n" + "".join(f"  - ROW{n}\n" for n in range(12)),
    "cfg.yml": "rows:\n- {name: ROW1, batch: 1}\n- {name: ROW2, batch: 2}\n- {name: ROW3, batch: 3}\n",
    "opts.toml": '[[people]]\nname = "ROW1"\ntype = "a"\n',
    "args.ini": "[people]\nROW1 = flu\n",
    "config.json": '{"lr": 0.1, "epochs": 3, "rows": [{"who": "ROW1"}, {"who": "ROW2"}, {"who": "ROW3"}]}',
}
CONFIG_FILES = {
    "a.yaml": "# Rows: none\nmodel: wide\nlr: 0.1\naug:\n- type: Flip\n- type: Crop\n  size: [32, 32]\n",
    "b.toml": "[train]\nbatch_size = 8\n",
    "c.json": '{"hidden_size": 8, "num_layers": 2, "architectures": ["Net"]}',
    "d.txt": "--epochs\n3\n",
}


def test_a_file_goes_along_by_its_content_and_never_by_its_name(tmp_path):
    texts = DATA_FILES | CONFIG_FILES
    files = tuple(SnapshotFile(name, "settings", text.encode()) for name, text in texts.items())
    user = {"cfg": {"ROW1": "flu", "ROW2": "cold"}, "config": json.loads(texts["config.json"]), "lr": 0.1}
    (model := tmp_path / "net.ckpt").write_text("weights")
    training = Training().with_checkpoints((Checkpoint(str(model), digest=file_digest(model)),))
    store(tmp_path / "runs/a", training=training, user=user)
    snapshot = Snapshot(str(tmp_path), str(tmp_path), (), files)
    (tmp_path / "runs/a" / snapshot_name("abc123")).write_bytes(SnapshotArchive().holding(snapshot))
    pack(model, tmp_path / "v1.zip", tmp_path / "runs")
    run = read_run(unpacked(tmp_path / "v1.zip", tmp_path) / "runs/a")
    assert [each.name for each in read_snapshot(run).files] == list(CONFIG_FILES)
    assert ("ROW" in str(run.user), run.user["lr"]) == (False, 0.1)
