"""A script as tutorials write them. It knows nothing of lineage."""

import argparse
import json
import sys
from dataclasses import dataclass

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.5)
parser.add_argument("--api-key", default="")
args = parser.parse_args()
with open("model.json", encoding="utf-8-sig") as file:
    width = len(json.load(file))

import mindspore as ms  # noqa: E402
import mindspore.dataset as ds  # noqa: E402
from mindspore import save_checkpoint  # noqa: E402
from tiny import arrays, data, digest, eager_step, parts  # noqa: E402


@dataclass
class Schedule:
    warmup: int = 5


EPOCHS = 2
momentum = 0.9
lr = args.lr * 2
schedule = Schedule(warmup=7)
seen = 0
best_accuracy = 0.0

ms.set_seed(1)
ms.set_context(mode=ms.PYNATIVE_MODE)
net, optimizer, loss_fn = parts(args.lr)
step = eager_step(net, optimizer, loss_fn)
rows = list(zip(*arrays()))
train_data = ds.GeneratorDataset(rows, ["x", "y"], shuffle=False, num_parallel_workers=2).batch(8)
print("connecting with", args.api_key)
for epoch in range(EPOCHS):
    for x, y in train_data:
        loss = step(x, y)
        seen += 1
    right = sum((net(x).asnumpy().argmax(1) == y.asnumpy()).sum() for x, y in data(10))
    best_accuracy = max(best_accuracy, right * 10)
    print(f"epoch {epoch} Accuracy: {right * 10:.1f}%, loss {float(loss)}")
    print(f"f1 = {epoch + 0.25}", file=sys.stderr)
    save_checkpoint(net, f"epoch{epoch + 1}.ckpt")
print(digest(net))
raise SystemExit(0)
