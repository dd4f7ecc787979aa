"""Scores and exports a checkpoint, in a process of its own."""

import sys

import mindspore as ms
from tiny import Net, arrays, data

BATCH = 99

net = Net()
ms.load_param_into_net(net, ms.load_checkpoint(sys.argv[1]))
model = ms.train.Model(net, ms.nn.CrossEntropyLoss(), metrics={"accuracy"})
print(model.eval(data(13), dataset_sink_mode=False)["accuracy"])
ms.export(net, ms.Tensor(arrays()[0]), file_name="later", file_format="MINDIR")
