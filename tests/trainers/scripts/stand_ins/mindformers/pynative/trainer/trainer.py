"""A stand-in for MindFormers 2.1's PyNative Trainer, which needs a newer MindSpore and Ascend cards.

It has the attributes and sends the events that the real one's source shows.
"""

import itertools
from types import SimpleNamespace

import mindspore as ms


class Trainer:
    world_size, parallel_dims, dynamic_batch_enabled = 1, None, False
    global_batch_size, num_accumulation_steps = 4, 2

    def __init__(self, model, optimizer, dataset, steps, skipped_step):
        self.model, self.optimizer, self.train_dataset = [model], optimizer, dataset
        self.config = SimpleNamespace(training=SimpleNamespace(steps=steps))
        self.callback_handler = SimpleNamespace(callbacks=[])
        self.losses, self._skipped_step = [], skipped_step

    def train(self):
        self.state = SimpleNamespace(global_step=0, skipped_steps=0, epoch_step=len(self.train_dataset))
        self._send("on_train_begin")
        self._inner_train_loop()
        self._send("on_train_end")

    def _send(self, event, **details):
        for callback in self.callback_handler.callbacks:
            getattr(callback, event)(self.config, self.state, model=self.model, **details)

    def _loss(self, batches):
        return sum(((self.model[0](x) - y) ** 2).mean() for x, y in batches) / len(batches)

    def _inner_train_loop(self):
        batches, state = itertools.cycle(self.train_dataset), self.state
        while state.global_step < self.config.training.steps:
            self._send("on_step_begin")
            taken = list(itertools.islice(batches, self.num_accumulation_steps))
            loss, gradients = ms.value_and_grad(self._loss, None, self.optimizer.parameters)(taken)
            if state.global_step == self._skipped_step:
                state.skipped_steps += 1
            else:
                self.optimizer(gradients)
            self.losses.append(float(loss))
            state.global_step += 1
            self._send("on_step_end", loss=loss, grad_norm=0.0)
            if state.global_step % state.epoch_step == 0:
                self._send("on_epoch_end")
