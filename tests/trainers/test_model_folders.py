"""Shards, their index and the config are one checkpoint."""

import hashlib
import json
import os
import shutil

import pytest

from lineage import LineageError, Recorder, read_run
from lineage.provenance.model_folders import hub_origin, members_of, model_of
from lineage.provenance.weights import checkpoint_weights

np = pytest.importorskip("numpy")
save_file = pytest.importorskip("safetensors.numpy").save_file
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
MEMBERS = ["config.json", *SHARDS, "model.safetensors.index.json"]


def save_model(folder, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for number, shard in enumerate(SHARDS):
        save_file({f"w{number}": random.random((4, 4), "float32")}, folder / shard)
    (folder / MEMBERS[-1]).write_text(json.dumps({"weight_map": dict(zip(["w0", "w1"], SHARDS))}))
    for name in ("config.json", "optimizer.ckpt", "training_args.bin", "README.md"):
        (folder / name).write_text("{}")
    return folder


def record(folder, *checkpoints, **options):
    with Recorder(folder, raise_exception=True, snapshot=False, **options) as run:
        run.log_step(1.0)
        for each in checkpoints:
            run.log_checkpoint(each() if callable(each) else each)
    return read_run(folder).training


def test_a_folder_is_one_checkpoint_with_the_digest_of_each_member(tmp_path):
    model = save_model(tmp_path / "model")
    save_model(model / "checkpoint-1", seed=1)
    training = record(tmp_path / "run", model)
    (checkpoint,) = training.checkpoints
    contents = {name: (model / name).read_bytes() for name in MEMBERS}
    assert checkpoint.members == {
        name: f"sha256:{hashlib.sha256(content).hexdigest()}" for name, content in contents.items()
    }
    assert (training.model_path, training.model_size) == (str(model), sum(map(len, contents.values())))


def test_the_digest_follows_every_shard_and_nothing_else(tmp_path):
    first = save_model(tmp_path / "first")
    copy, changed = (shutil.copytree(first, tmp_path / name) for name in ("copy", "changed"))
    (copy / "README.md").write_text("other")
    shutil.copy(save_model(tmp_path / "other", seed=1) / SHARDS[0], changed)
    one, two, three = (each.digest for each in record(tmp_path / "run", first, copy, changed).checkpoints)
    assert one == two != three


def test_a_folder_that_is_saved_again_replaces_the_first(tmp_path):
    def again():
        model = save_model(tmp_path / "model", seed=1)
        os.utime(model / SHARDS[0], (2e9, 2e9))
        return model

    training = record(tmp_path / "run", save_model(tmp_path / "model"), again)
    assert [each.rotated for each in training.checkpoints] == [True, False]


def test_a_parent_in_the_hubs_cache_has_its_name_and_revision(tmp_path):
    model = save_model(tmp_path / "hub" / "models--Qwen--Qwen2.5-0.5B" / "snapshots" / ("a1" * 20))
    parent = record(tmp_path / "run", parent=model).parent
    assert (parent.hub_name, parent.revision, list(parent.members)) == (
        "Qwen/Qwen2.5-0.5B",
        "a1" * 20,
        MEMBERS,
    )
    assert hub_origin("/job/.mindnlp/model/google/t5") == ("google/t5", None)
    assert hub_origin("/job/models/google/t5") == (None, None)


def test_weights_come_from_all_shards(tmp_path):
    model = save_model(tmp_path)
    each = [checkpoint_weights(model / shard)[0] for shard in SHARDS]
    assert checkpoint_weights(model) == tuple(sorted(each))


def test_the_ranks_of_a_distributed_checkpoint_are_members(tmp_path):
    for name in ("rank_0/net.ckpt", "rank_1/net.ckpt", "checkpoint-5/model.safetensors"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    assert members_of(tmp_path) == ["rank_0/net.ckpt", "rank_1/net.ckpt"]


def test_a_folder_without_weights_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(LineageError, match="no model's folder"):
        record(tmp_path / "run", tmp_path / "empty")


@pytest.mark.parametrize(
    ("names", "is_folder"),
    [
        (SHARDS, True),
        (["model.safetensors", "config.json"], True),
        (["adapter_model.ckpt", "adapter_config.json"], True),
        (["model.safetensors"], False),
        (["best_model.ckpt", "config.json"], False),
        (["model.ckpt", "epoch_1.ckpt", "config.json"], False),
    ],
)
def test_only_what_save_pretrained_wrote_stands_for_its_folder(tmp_path, names, is_folder):
    for name in names:
        (tmp_path / name).touch()
    assert model_of(str(tmp_path / names[0])) == str(tmp_path if is_folder else tmp_path / names[0])
