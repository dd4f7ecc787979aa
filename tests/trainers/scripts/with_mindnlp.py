"""Fine-tunes a tiny model under mindnlp 0.5, by its Trainer and by loops in the style of torch."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import mindnlp  # noqa: F401

# isort: split
import mindtorch as torch
import numpy as np
from cases import case, run_all
from datasets import Dataset
from mindtorch import nn
from mindtorch._apis import cpu
from mindtorch.utils.data import DataLoader, TensorDataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import PretrainedConfig, PreTrainedModel, Trainer, TrainerCallback, TrainingArguments

import lineage

NAME, REVISION, HOME = "tests/tiny", "c0ffee00" * 5, Path.cwd()
RANDOM = np.random.default_rng(0)

# On CPU, mindnlp lacks this kernel of AdamW's, and those for clipping.
cpu.addcdiv = lambda x, above, below, value: x + value * above / below
torch.serialization.safe_globals = contextlib.nullcontext  # It lacks this too, which resuming needs.


class TinyConfig(PretrainedConfig):
    model_type = "tiny"


class TinyModel(PreTrainedModel):
    """A step of even the smallest Llama takes a second here. The guide's test trains one."""

    config_class = TinyConfig

    def __init__(self, config):
        super().__init__(config)
        self.embedding, self.q_proj, self.head = nn.Embedding(32, 8), nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, input_ids, labels):
        logits = self.head(self.q_proj(self.embedding(input_ids))).mean(1)
        return {"loss": nn.CrossEntropyLoss()(logits, labels), "logits": logits}


def randomised(model):
    """On CPU, mindtorch gives every new layer of one shape the same weights."""
    shapes = {name: tuple(each.shape) for name, each in model.state_dict().items()}
    model.load_state_dict(
        {name: torch.tensor(RANDOM.random(its, "float32") - 0.5) for name, its in shapes.items()}
    )
    return model


def publish(cache=HOME / "hf" / "hub"):
    folder = cache / "models--tests--tiny"
    if not folder.exists():
        randomised(TinyModel(TinyConfig(width=8))).save_pretrained(
            folder / "snapshots" / REVISION, max_shard_size="1KB"
        )
        (folder / "refs").mkdir()
        (folder / "refs" / "main").write_text(REVISION)
    return cache


def base():
    return TinyModel.from_pretrained(NAME, cache_dir=publish())


def with_lora(model):
    return get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj"]))


def texts(rows, seed=0):
    tokens = np.random.default_rng(seed).integers(0, 32, (rows, 4)).tolist()
    return Dataset.from_dict({"input_ids": tokens, "labels": [row[0] % 4 for row in tokens]})


def trainer_of(model, rows=4, *, callbacks=None, eval_dataset=None, compute_metrics=None, **options):
    usual = {
        "per_device_train_batch_size": 2,
        "num_train_epochs": 1,
        "learning_rate": 0.1,
        "logging_steps": 1,
        "label_names": ["labels"],
    }
    args = TrainingArguments("out", max_grad_norm=0, report_to=[], **{**usual, **options})
    data = texts(rows) if rows else None
    return Trainer(
        model, args, None, data, eval_dataset, callbacks=callbacks, compute_metrics=compute_metrics
    )


def logged(trainer, key="loss"):
    return [each[key] for each in trainer.state.log_history if key in each]


class At(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == self.step:
            self.action(control)


def fail(control):
    raise ValueError("out of patience")


def die(control):
    while len(lineage.read_run(HOME / "runs" / "resumed").training.checkpoints) < 3:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGKILL)


@case
def resumed():
    """It goes first, since a fork must not inherit MindSpore's threads."""
    options = {"num_train_epochs": 2, "save_steps": 1, "learning_rate": 0.2}
    if not (child := os.fork()):
        trainer_of(with_lora(base()), callbacks=[At(4, die)], **options).train()
    os.waitpid(child, 0)
    trainer = trainer_of(with_lora(base()), **options)
    trainer.train(resume_from_checkpoint=True)
    return {"losses": logged(trainer)}


@case
def lora():
    model = with_lora(base())
    options = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "hub_token": "hf_" + "aB3" * 12}
    strategies = {"eval_strategy": "epoch", "save_strategy": "epoch", "save_total_limit": 1}
    trainer = trainer_of(model, 5, eval_dataset=texts(2, 1), **options, **strategies)
    trainer.train()
    facts = {"losses": logged(trainer), "rates": logged(trainer, "learning_rate")}
    facts["eval_losses"] = logged(trainer, "eval_loss")
    trainer.save_model("adapter")
    facts["other_loss"] = trainer.evaluate(texts(2, 2))["eval_loss"]
    facts["test_loss"] = trainer.predict(texts(3, 3)).metrics["test_loss"]
    facts["trained"], facts["parameters"] = model.get_nb_trainable_parameters()
    model.merge_and_unload().save_pretrained("merged", max_shard_size="1KB")
    return facts


@case
def evaluated_later():
    lineage.autolog(HOME / "runs", snapshot=False)
    model = PeftModel.from_pretrained(base(), HOME / "lora" / "adapter")
    return trainer_of(model, 0).evaluate(texts(2, 4), metric_key_prefix="later")


@case
def extended():
    trainer_of(base(), 6, num_train_epochs=2, save_steps=4).train()
    trainer_of(base(), 6, num_train_epochs=3, save_steps=4).train(resume_from_checkpoint="out/checkpoint-4")


@case
def best_is_restored():
    scores = iter([0.9, 0.1, 0.9, 0.9])
    options = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "metric_for_best_model": "score"}
    trainer = trainer_of(
        TinyModel.from_pretrained(NAME, cache_dir=publish(Path("cache").resolve())),
        eval_dataset=texts(2, 1),
        compute_metrics=lambda _: {"score": next(scores)},
        load_best_model_at_end=True,
        **options,
    )
    trainer.train()
    trainer.evaluate()
    restored = lineage.read_run(HOME / "runs" / "best_is_restored").training.model_path
    trainer.save_model("best")
    return restored


@case
def from_a_config_and_stopped():
    publish()
    stop = At(1, lambda control: setattr(control, "should_training_stop", True))
    trainer = trainer_of(TinyModel(TinyConfig.from_pretrained(NAME)), callbacks=[stop], save_strategy="no")
    trainer.evaluate(texts(2))
    trainer.train()


class Wrapper(PreTrainedModel):
    def __init__(self):
        super().__init__(TinyConfig())
        self.pretrained = base()

    def forward(self, input_ids, labels):
        return self.pretrained(input_ids, labels)


@case
def failed():
    with contextlib.suppress(ValueError):
        trainer_of(Wrapper(), callbacks=[At(1, fail)]).train()


@case
def own_callback():
    callback = lineage.TrainerLineage(HOME / "runs" / "own_callback" / "mine", {"note": "x"})
    trainer_of(base(), 2, callbacks=[callback]).train()


def classifier(rows=5):
    x = torch.tensor(np.random.default_rng(0).random((rows, 3), "float32"))
    model = randomised(nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2)))
    return (
        model,
        torch.optim.AdamW(model.parameters(), lr=0.1),
        DataLoader(TensorDataset(x, torch.tensor(np.arange(rows) % 2)), 2),
    )


def loop(model, optimizer, loader, *, epochs=1, every=1, scale=1, after_step=None, after_epoch=None):
    loss_fn, losses = nn.CrossEntropyLoss(), []

    def forward(x, y):
        loss = loss_fn(model(x), y)
        return loss if scale == 1 else loss * scale

    gradient = torch.autograd.value_and_grad(forward, tuple(model.parameters()))
    for _ in range(epochs):
        for number, (x, y) in enumerate(loader, 1):
            losses.append(gradient(x, y).item() / scale)
            if number % every == 0:
                optimizer.step()
                model.zero_grad()
                after_step and after_step(losses[-1])
        after_epoch and after_epoch()
    return losses


@case
def torch_loop():
    torch.save(classifier()[0].state_dict(), "start.pt")
    model, optimizer, loader = classifier()
    model.load_state_dict(torch.load("start.pt"))
    next(iter(loader))
    halving = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

    def validate():
        halving.step()
        return [model(x) for x, _ in loader]

    losses = loop(model, optimizer, loader, epochs=2, after_epoch=validate)
    torch.save(model.state_dict(), "model.pt")
    torch.save(classifier()[0].state_dict(), "untrained.pt")
    return losses


@case
def accumulated():
    return loop(*classifier(8), every=2, scale=0.5)


@case
def accumulated_with_a_weight():
    loop(*classifier(8), every=2, scale=3)


@case
def first_pass_is_cut():
    model, optimizer, loader = classifier(4)
    loop(model, optimizer, itertools.islice(loader, 1))
    loop(model, optimizer, loader)


@case
def interleaved():
    model, optimizer, loader = classifier(4)
    loop(model, optimizer, itertools.chain.from_iterable(zip_lazily(loader, classifier(6)[2])))


def zip_lazily(*loaders):
    iterators = list(map(iter, loaders))
    return ((next(each) for each in iterators) for _ in range(2))


@case
def caught():
    def diverge():
        raise ValueError("it diverged")

    try:
        loop(*classifier(4), after_epoch=diverge)
    except ValueError as error:
        print(error)


@case
def backward():
    model, optimizer, loader = classifier()
    for x, y in loader:
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    return loss.item()


@case
def two_optimizers():
    (first, one, loader), (second, other, _) = classifier(4), classifier(4)
    for x, y in loader:
        losses = [nn.functional.cross_entropy(model(x), y) for model in (first, second)]
        for loss, optimizer in zip(losses, (one, other)):
            loss.backward()
            optimizer.step()
    return [each.item() for each in losses]


@case
def in_a_block():
    with lineage.Recorder(HOME / "runs" / "in_a_block" / "mine") as run:
        model, optimizer, loader = classifier()
        run.describe(model, optimizer, dataset=loader)
        loop(
            model,
            optimizer,
            loader,
            epochs=2,
            after_step=lambda _: run.log_step(7.0),
            after_epoch=run.log_epoch,
        )
        run.log_metrics({"error": 0.5}, loader, network=model)


run_all()
