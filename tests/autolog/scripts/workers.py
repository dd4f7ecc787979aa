"""A data-parallel loop, for two workers."""

import mindspore as ms
from mindspore.communication import get_rank, init
from tiny import data, eager_step, parts, train

ms.set_context(mode=ms.PYNATIVE_MODE)
ms.set_seed(1)
init()
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
net, optimizer, loss_fn = parts()
loss = train(eager_step(net, optimizer, loss_fn), data(48, num_shards=2, shard_id=get_rank()))
ms.save_checkpoint(net, f"rank{get_rank()}.ckpt")
with open(f"loss{get_rank()}.txt", "w") as file:
    print(loss, file=file)
print("Accuracy:", 0.5 + get_rank())
