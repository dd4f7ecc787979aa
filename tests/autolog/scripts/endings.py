"""Each way for a training to end, in a child process that records in a folder of that name."""

import json
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import lineage

lineage.autolog()

import mindspore as ms  # noqa: E402
from mindspore import nn  # noqa: E402
from tiny import data, eager_step, parts, train  # noqa: E402

ENDINGS = """
error error_after_model exit_0 exit_3 exit_in_epoch keyboard sigterm sigkill broken_hook
at_once_0 at_once_3 exec cleanup_after_exit caught_exit pool executor thread thread_pool
caught_trial caught_ctrl_c
"""

exits = {}
for ending in ENDINGS.split():
    if not (child := os.fork()):
        break
    exits[ending] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
else:
    print(json.dumps(exits))
    sys.exit()

os.dup2(os.open(f"{ending}.txt", os.O_WRONLY | os.O_CREAT), 2)
lineage.autolog(ending)
ms.set_context(mode=ms.PYNATIVE_MODE)
net, optimizer, loss_fn = parts()
if ending == "error_after_model":
    ms.train.Model(net, loss_fn, optimizer).train(2, data(), dataset_sink_mode=False)
    raise ValueError("no display to plot on")


def trial(rate):
    train(eager_step(*parts(rate)), data())
    if rate > 1:
        raise ValueError("it diverged")


if ending == "pool":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(trial, [0.1])
    sys.exit()
if ending == "executor":
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(trial, 2).exception()
    sys.exit()
if ending == "thread":
    threading.Thread(target=trial, args=[2]).start()
    sys.exit()
if ending == "thread_pool":
    ThreadPoolExecutor(1).submit(trial, 2).exception()
    sys.exit()
if ending == "caught_trial":
    try:
        trial(2)
    except ValueError:
        trial = None
    sys.exit()
if ending == "caught_ctrl_c":
    try:
        for epoch in range(3):
            train(eager_step(net, optimizer, loss_fn), data(), epochs=1)
            if epoch:
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        print("leaving early", file=sys.stderr)
    sys.exit()
step = eager_step(net, optimizer, loss_fn)
train(step, data())
if ending == "error":
    raise ValueError("it diverged")
if ending in ("exit_0", "exit_3"):
    sys.exit(int(ending[-1]))
if ending in ("at_once_0", "at_once_3", "exec"):
    ms.save_checkpoint(net, f"{ending}.ckpt")
    os.execlp("true", "true") if ending == "exec" else os._exit(int(ending[-1]))
if ending == "cleanup_after_exit":
    try:
        sys.exit(3)
    finally:
        print("cleaned up", file=sys.stderr)
if ending == "caught_exit":
    try:
        sys.exit(0)
    except SystemExit:
        raise SystemExit(3) from None
if ending == "exit_in_epoch":
    for x, y in data():
        step(x, y)
        sys.exit()
if ending == "keyboard":
    raise KeyboardInterrupt
if ending in ("sigterm", "sigkill"):
    os.kill(os.getpid(), signal.Signals[ending.upper()])
    signal.pause()


class Unreadable(nn.Dense):
    def trainable_params(self, recurse=True):
        raise OSError("no longer there")


for _ in range(2):
    Unreadable(4, 3)(next(iter(data()))[0])
    train(step, data(), epochs=1)
