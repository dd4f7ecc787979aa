"""Trains tiny networks with MindSpore alone, to save and load them in many ways and to tune them."""

import contextlib
import io
import json
import os
import sys
import threading
from pathlib import Path

import mindspore as ms
import numpy as np
import optuna
from cases import case, run_all
from mindspore import nn
from safetensors.numpy import load_file, save_file

import lineage

HOME, X = Path.cwd(), np.random.default_rng(0).random((4, 3), "float32")
ms.set_context(mode=ms.PYNATIVE_MODE)


def network():
    return nn.SequentialCell(nn.Dense(3, 4), nn.Dense(4, 1))


def data():
    return ms.dataset.NumpySlicesDataset((X, X[:, :1]), shuffle=False).batch(2)


def stepper(net, rate=0.1):
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), rate))


def train(net, rate=0.1, step=None):
    step = step or stepper(net, rate)
    for _ in range(2):
        step(ms.Tensor(X), ms.Tensor(X[:, :1]))
    return net


def arrays_of(net):
    return {name: each.asnumpy() for name, each in net.parameters_and_names()}


@case
def safetensors_in_and_out():
    save_file(arrays_of(network()), "start.safetensors")
    net = network()
    net.load_state_dict(ms.load_checkpoint("start.safetensors", format="safetensors"))
    save_file(arrays_of(train(net)), "tuned.safetensors")
    save_file({"features": X}, "features.safetensors")
    save_file(arrays_of(network()), "untrained.safetensors")
    ms.save_checkpoint(net, "by_mindspore.safetensors", format="safetensors")


@case
def copies_are_loaded():
    save_file(arrays_of(network()), "start.safetensors")
    copies = {name: ms.Parameter(each, name) for name, each in load_file("start.safetensors").items()}
    ms.load_param_into_net(net := network(), copies)
    train(net)


@case
def shards_are_merged():
    os.mkdir("shards")
    merged = {}
    for name, each in network().parameters_and_names():
        ms.save_checkpoint({name: each}, f"shards/{name}.ckpt")
        merged.update(ms.load_checkpoint(f"shards/{name}.ckpt"))
    ms.load_param_into_net(net := network(), merged)
    train(net)


@case
def distributed():
    os.mkdir("unified")
    save_file(arrays := arrays_of(network()), "unified/part0.safetensors")
    Path("unified/param_name_map.json").write_text(json.dumps(dict.fromkeys(arrays, "part0.safetensors")))
    net = network()
    ms.load_distributed_checkpoint(net, format="safetensors", unified_safetensors_dir="unified", rank_id=0)
    train(net)


@case
def loaded_from_memory():
    ms.save_checkpoint(network(), "start.ckpt")
    net = network()
    with contextlib.suppress(TypeError):  # MindSpore 2.7 takes only a name.
        ms.load_checkpoint(io.BytesIO(Path("start.ckpt").read_bytes()), net)
    ms.save_checkpoint(train(net), "tuned.ckpt")


@case
def best_is_saved_last():
    step = stepper(net := network())
    ms.save_checkpoint(train(net, step=step), "best.ckpt")
    ms.save_checkpoint(train(net, step=step)[1], "head.ckpt")
    ms.load_checkpoint("best.ckpt", net)
    ms.save_checkpoint(net, "final.ckpt")


@case
def built_beforehand():
    first, second, idle, average = (network() for _ in range(4))
    steps = stepper(first, 0.1), stepper(second, 0.2)
    train(first, step=steps[0])
    ms.save_checkpoint(second, "second_untrained.ckpt")
    for ours, theirs in zip(average.get_parameters(), first.get_parameters()):
        ours.set_data((ours + theirs) / 2)
    ms.save_checkpoint(average, "average.ckpt")
    train(second, step=steps[1])
    ms.save_checkpoint(first.parameters_dict(), "first.ckpt")
    ms.save_checkpoint(second, "second.ckpt")
    ms.save_checkpoint(idle, "idle.ckpt")
    ms.save_checkpoint(ms.load_checkpoint("idle.ckpt"), "converted.ckpt")
    ms.save_checkpoint(network().parameters_dict(), "new.ckpt")


@case
def untrained_in_another_thread():
    idle = network()
    train(network())
    thread = threading.Thread(target=ms.save_checkpoint, args=(idle, "idle.ckpt"))
    thread.start()
    thread.join()


@case
def exported():
    net = train(network())
    ms.save_checkpoint(net, "early.ckpt")
    ms.export(net, ms.Tensor(X), file_name="net", file_format="MINDIR")
    if hasattr(ms, "onnx"):
        ms.onnx.export(net, ms.Tensor(X), file_name="net.onnx")
    return hasattr(ms, "onnx")


def study(*rates):
    made = optuna.create_study()
    for rate in rates:
        made.enqueue_trial({"rate": rate})
    return made


def ended_by_rate(trial):
    rate = trial.params["rate"]
    if rate == 0.2:
        raise optuna.TrialPruned
    if rate == 0.3:
        raise ValueError("diverged")
    return float("nan") if rate == 0.4 else 10 * rate


def objective(trial):
    train(network(), trial.suggest_float("rate", 0, 1))
    trial.suggest_int("late", 5, 5)
    return ended_by_rate(trial)


@case
def tuned():
    study(0.1, 0.2, 0.3, 0.4).optimize(objective, 4, catch=ValueError)


@case
def tuned_by_model():
    def fit(trial):
        optimizer = nn.SGD((net := network()).trainable_params(), trial.suggest_float("rate", 0, 1))
        own = [lineage.TrainLineage(HOME / "runs" / "tuned_by_model" / "mine")] if trial.number else []
        ms.Model(net, nn.MSELoss(), optimizer).train(1, data(), own, dataset_sink_mode=False)
        return ended_by_rate(trial)

    study(0.3, 0.2).optimize(fit, 2, catch=ValueError)


@case
def tuned_in_threads():
    barrier = threading.Barrier(2, timeout=120)

    def in_a_block(trial):
        rate = trial.suggest_float("rate", 0, 1)
        barrier.wait()
        with lineage.Recorder(HOME / "runs" / "tuned_in_threads" / str(rate), snapshot=False) as run:
            run.log_step(rate)
            barrier.wait()
        return ended_by_rate(trial)

    optuna.create_study(sampler=optuna.samplers.GridSampler({"rate": [0.1, 0.3]})).optimize(
        in_a_block, 2, n_jobs=2, catch=ValueError
    )


@case
def asked_and_told():
    made = study(0.1, 0.2)
    trials = [made.ask(), made.ask()]
    for trial in trials:
        train(network(), trial.suggest_float("rate", 0, 1))
    made.tell(trials[0].number, state=optuna.trial.TrialState.FAIL)
    made.tell(trials[1], 7.0)


@case
def mindformers():
    sys.path.insert(0, str(Path(__file__).with_name("stand_ins")))
    from mindformers.pynative.trainer.trainer import Trainer

    net = network()
    trainer = Trainer(net, nn.SGD(net.trainable_params(), 0.1), data(), steps=3, skipped_step=1)
    trainer.train()
    ms.save_checkpoint(net.parameters_dict(), "last.ckpt")
    return trainer.losses


run_all()
