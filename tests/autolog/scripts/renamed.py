"""A MindSpore in which the private names that the hooks use have changed."""

import sys

import mindspore as ms
from tiny import data, eager_step, parts, train

import lineage

api = sys.modules.get("mindspore.graph.api") or sys.modules["mindspore.common.api"]
for module in filter(None, map(sys.modules.get, ("mindspore.graph.api", "mindspore.common.api"))):
    for name in ("_JitExecutor", "_MindsporeFunctionExecutor"):
        if name in vars(module):
            api.hidden = name, vars(module).pop(name)
lineage.TrainLineage("unused")
print("patched" if hasattr(ms.nn.Cell.__call__, "__wrapped__") else "untouched")
lineage.autolog("run")
setattr(api, *api.hidden)
ms.set_context(mode=ms.PYNATIVE_MODE)
train(eager_step(*parts()), data())
