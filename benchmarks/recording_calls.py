"""The part of the `recording` benchmark that times `Recorder`'s calls, in long runs and large networks."""

from __future__ import annotations

import hashlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import mindspore as ms
from mindspore import nn

from benchmarks.measuring import report
from lineage import Recorder, read_run

CALLS = 2000


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def report_growth(what: str, times: list[float]) -> None:
    early, late = (statistics.median(part) * 1e6 for part in (times[10:110], times[-100:]))
    figures = f"{early:.0f} µs at first and {late:.0f} µs after {len(times)} calls; {late / early:.2f} times"
    report(what, figures, "no growth: at most 1.5 times", late <= 1.5 * early)


def long_run(folder: Path) -> None:
    net, scoring, saving = nn.Dense(16, 4), [], []
    with Recorder(folder, raise_exception=True) as run:
        run.describe(net, nn.SGD(net.trainable_params(), 0.1))
        ms.save_checkpoint(net, str(folder / "first.ckpt"))
        content = (folder / "first.ckpt").read_bytes()
        for step in range(CALLS):
            run.log_step(1.0)
            (folder / f"{step}.ckpt").write_bytes(content)
            saving.append(seconds(run.log_checkpoint, folder / f"{step}.ckpt"))
            scoring.append(seconds(run.log_metrics, {"accuracy": step / CALLS}))
    report_growth("log_metrics", scoring)
    report_growth("log_checkpoint, all of them kept", saving)


def scalars(folder: Path) -> None:
    tensor, stepping, plotting = ms.Tensor(1.0), [], []
    with Recorder(folder, raise_exception=True) as run:
        for _ in range(CALLS):
            stepping.append(seconds(run.log_step, tensor))
            plotting.append(seconds(run.log_scalars, {"norm": tensor}))
    step, call, mean = (
        each * 1e6
        for each in (statistics.median(stepping), statistics.median(plotting), statistics.mean(plotting))
    )
    figures = (
        f"{call:.1f} µs, log_step {step:.1f} µs; {call / step:.1f} times. {mean:.0f} µs with the bulk reads"
    )
    report("log_scalars of a tensor", figures, "at most 2 times", call <= 2 * step)


def described(what: str, folder: Path, net: nn.Cell) -> None:
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    with Recorder(folder, raise_exception=True) as run:
        took = seconds(run.describe, net, optimizer)
    size = (folder / read_run(folder).files[0]).stat().st_size
    report(f"describing {what}", f"{took:.2f} s, in a file of {size / 1000:.0f} kB", "under 1 s", took < 1)


def large_checkpoint(folder: Path, net: nn.Cell) -> None:
    path = folder / "large.ckpt"
    with Recorder(folder, raise_exception=True) as run:
        run.describe(net, nn.SGD(net.trainable_params(), 0.1))
        run.log_step(1.0)
        saving = seconds(ms.save_checkpoint, net, str(path))
        logging = seconds(run.log_checkpoint, path)
        start = time.perf_counter()
    ending = time.perf_counter() - start
    is_right = read_run(folder).training.checkpoints[0].digest == sha256(path)
    figures = f"{logging:.3f} s, save_checkpoint {saving:.1f} s; {logging / saving:.3f} of it"
    figures += f". The run's end took {ending:.1f} s, {'with' if is_right else 'without'} the digest"
    report("log_checkpoint of 1 GB", figures, "at most 0.1", logging <= 0.1 * saving)


def sha256(path: Path) -> str:
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def calls(folder: Path) -> None:
    long_run(folder / "long")
    scalars(folder / "scalars")
    deep = nn.SequentialCell([nn.Dense(8 + index % 7, 8 + (index + 1) % 7) for index in range(1000)])
    described("1,000 layers", folder / "deep", deep)
    large = nn.SequentialCell([nn.Dense(4096, 4096) for _ in range(15)])
    large.init_parameters_data()
    described("1 GB of weights", folder / "large", large)
    large_checkpoint(folder / "saved", large)
