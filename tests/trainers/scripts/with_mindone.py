"""Fine-tunes a tiny model with LoRA under mindone's Trainer."""

import contextlib
from pathlib import Path

import mindspore as ms
import numpy as np
from cases import case, run_all
from datasets import Dataset
from mindone.peft import LoraConfig, get_peft_model
from mindone.transformers.mindspore_adapter import TrainOneStepWrapper
from mindone.transformers.modeling_utils import MSPreTrainedModel
from mindone.transformers.trainer import Trainer
from mindone.transformers.trainer_callback import TrainerCallback
from mindone.transformers.training_args import TrainingArguments
from mindspore import Parameter, mint, nn
from transformers import PretrainedConfig

import lineage

HOME, LOSSES = Path.cwd(), []
ms.set_context(mode=ms.PYNATIVE_MODE)


class TinyConfig(PretrainedConfig):
    model_type = "tiny"

    def __init__(self, width=8, **kwargs):
        super().__init__(**kwargs)
        self.width = width


class TinyModel(MSPreTrainedModel):
    """mindone's own models have layers without a kernel for CPU."""

    config_class = TinyConfig
    base_model_prefix = "model"

    def __init__(self, config):
        super().__init__(config)
        self.embedding = nn.Embedding(32, config.width)
        self.q_proj = mint.nn.Linear(config.width, config.width)
        self.head = nn.Dense(config.width, 5)

    def construct(self, input_ids=None, labels=None):
        logits = self.head(self.q_proj(self.embedding(input_ids)).mean(axis=1))
        loss = nn.CrossEntropyLoss()(logits, labels)
        LOSSES.append(float(loss.asnumpy()))
        return loss, logits


def base():
    if not (HOME / "base").exists():
        TinyModel(TinyConfig()).save_pretrained(HOME / "base", max_shard_size="1KB")
    return TinyModel.from_pretrained(HOME / "base")


def with_lora(model):
    return get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj"], bias="all"))


def collate(rows, batch_info):
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def train(model, rows, callbacks=None, optimizer=None, **options):
    LOSSES.clear()
    random = np.random.default_rng(0)
    data = Dataset.from_dict(
        {"input_ids": random.integers(0, 32, (rows, 4)), "labels": random.integers(0, 5, rows)}
    )
    usual = {
        "per_device_train_batch_size": 2,
        "num_train_epochs": 2,
        "learning_rate": 0.5,
        "logging_steps": 1,
    }
    args = TrainingArguments(
        "out", optim="sgd", save_strategy="epoch", save_only_model=True, **usual, **options
    )
    trainer = Trainer(model, args, collate, data, callbacks=callbacks, optimizers=(optimizer, None))
    try:
        trainer.train()
    finally:
        ms.Parameter = Parameter  # mindone 0.5 uses it as the variable of a loop.
    return trainer


@case
def unhooked_callback():
    callback = lineage.TrainerLineage(
        HOME / "runs" / "unhooked_callback", {"note": "x"}, raise_exception=True
    )
    train(base(), 5, [callback]).save_model("final")
    callback.recorder.log_checkpoint("final")
    return list(LOSSES)


class Failing(TrainerCallback):
    def on_epoch_end(self, *args, **kwargs):
        raise ValueError("out of patience")


@case
def unhooked_failure():
    """The callback cannot see an exception that the script catches, unless it passes a block."""
    folder = HOME / "runs" / "unhooked_failure"
    with contextlib.suppress(ValueError):
        train(base(), 2, [lineage.TrainerLineage(folder / "caught"), Failing()])
    with contextlib.suppress(ValueError), lineage.Recorder(folder / "block"):
        train(base(), 2, [lineage.TrainerLineage(folder / "block"), Failing()])


@case
def lora():
    model = with_lora(base())
    train(model.get_base_model(), 5)  # The Trainer takes only a `construct` without `**kwargs`.
    model.save_pretrained("adapter")
    ms.save_checkpoint(model.get_base_model(), "whole.ckpt")
    return list(LOSSES)


@case
def accumulated():
    # mindone makes this store only under ZeRO, which needs several devices.
    TrainOneStepWrapper.accumulated_grads = property(lambda self: self.optimizer.accum)
    model = base()
    train(model, 8, optimizer=nn.SGD(model.trainable_params(), 0.5), gradient_accumulation_steps=2)
    return list(LOSSES)


@case
def hand_written_loop():
    model = base()
    optimizer = nn.SGD(model.trainable_params(), 0.5)
    gradient = ms.value_and_grad(lambda *batch: model(*batch)[0], None, optimizer.parameters)
    for _ in range(2):
        optimizer(gradient(ms.Tensor([[1, 2]], ms.int32), ms.Tensor([3], ms.int32))[1])
    model.save_pretrained("tuned", max_shard_size="1KB")


run_all()
