"""Follows docs/fine-tuning.md, with a tiny random Llama in the hub's cache."""

import json
import sys

import pytest

from lineage import read_run
from tests.support.manual import blocks_of, commands_of, follow, output_of
from tests.support.programs import ROOT, environment

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]
PAGE, REVISION = "docs/fine-tuning.md", "5e1f" * 10
WORDS = ["<pad>", "the", "a", "cat", "dog", "sleeps", "runs", "eats"]
MISSING_KERNEL = "import mindtorch._apis.cpu as cpu\ncpu.addcdiv = lambda x, a, b, value: x + value * a / b\n"


def publish_tiny_llama(cache, name):
    import numpy as np
    from safetensors.numpy import save_file

    home = cache / "hub" / f"models--{name.replace('/', '--')}"
    folder = home / "snapshots" / REVISION
    folder.mkdir(parents=True)
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(REVISION)
    parts = [
        *(f"self_attn.{each}_proj" for each in "qkvo"),
        *(f"mlp.{each}_proj" for each in ("gate", "up", "down")),
    ]
    matrices = ["model.embed_tokens", "lm_head", *(f"model.layers.0.{each}" for each in parts)]
    norms = ["model.norm", "model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm"]
    random = np.random.default_rng(0)
    tensors = {f"{each}.weight": random.random((8, 8), "float32") - 0.5 for each in matrices}
    tensors.update({f"{each}.weight": np.ones(8, "float32") for each in norms})
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    sizes = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 8}
    words = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "a"}
    files = {
        "config.json": {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, **sizes},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Whitespace"},
            "model": words,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": "<pad>",
            "model_input_names": ["input_ids", "attention_mask"],
        },
    }
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content))


def test_the_guide_records_a_lora_fine_tuning(tmp_path, trainers_python):
    publish_tiny_llama(tmp_path / "hf", "my-lab/tiny-llama")
    work, programs = tmp_path / "work", tmp_path / "bin"
    for folder in (work, programs):
        folder.mkdir()
    script = blocks_of(PAGE, "python")[0]
    (work / "finetune.py").write_text(script.replace("from datasets", f"{MISSING_KERNEL}from datasets"))
    (work / "train.txt").write_text("the cat sleeps\na dog runs\nthe dog eats\na cat runs\n")
    (work / "valid.txt").write_text("the cat eats\na dog sleeps\n")
    for name, command in {
        "lineage": f"{sys.executable} {ROOT / 'cli.py'}",
        "python": trainers_python,
    }.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)

    outputs = follow(
        commands_of(PAGE), work, programs, environment(HF_HOME=tmp_path / "hf", HF_HUB_OFFLINE=1)
    )

    run = read_run(work / "runs" / "lora")
    training, printed = run.training, output_of(outputs, "lineage run")
    assert (run.status, training.network, training.epoch, training.steps) == (
        "completed",
        "LlamaForCausalLM",
        2,
        2,
    )
    assert f"'loss': {round(training.loss, 4)}," in printed
    assert f"'eval_loss': {run.metrics['loss']}," in printed
    assert (training.parent.hub_name, training.parent.revision) == ("my-lab/tiny-llama", REVISION)
    assert (training.model_path, training.dataset.path) == (str(work / "adapter"), str(work / "train.txt"))
    assert "my-lab/tiny-llama" in output_of(outputs, "lineage trace")
