"""The layers of fake networks. LeNet5 and the ResNets are the real ones; others only have the right size."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

from lineage.run import Layer
from lineage.synthetic.catalog import network_named

_STATISTICS = ("moving_mean", "moving_variance")  # A network holds these, and never trains them.


@functools.lru_cache(maxsize=64)
def layers_of(network: str, classes: int, frozen_backbone: bool) -> tuple[Layer, ...]:
    """Returns a network's layers, with a head for so many classes."""
    body: tuple[Layer, ...]
    if network == "LeNet5":
        convolutions = _conv("conv1", 1, 6, 5, bias=True), _conv("conv2", 6, 16, 5, bias=True)
        body, width = (*convolutions, _dense("fc1", 400, 120), _dense("fc2", 120, 84)), 84
    elif network == "ResNet18":
        body, width = _resnet_layers((2, 2, 2, 2), expansion=1), 512
    elif network == "ResNet50":
        body, width = _resnet_layers((3, 4, 6, 3), expansion=4), 2048
    else:
        count, rest = divmod(network_named(network).parameters - 1010, 10_100)
        blocks = Layer("blocks", "SequentialCell", children=(replace(_dense("0", 100, 100), repeats=count),))
        body, width = (Layer("embedding", "Embedding", {"embedding_table": (rest, 1)}), blocks), 100
    body = tuple(map(_freeze, body)) if frozen_backbone else body
    return (Layer("", network, children=(*body, _dense("head", width, classes))),)


def gan_layers() -> tuple[Layer, ...]:
    """Returns the layers of a generator and its critic."""
    return (
        Layer("generator", "Generator", children=(_dense("fc1", 100, 256), _dense("fc2", 256, 784))),
        Layer("critic", "Critic", children=(_dense("fc1", 784, 256), _dense("fc2", 256, 1))),
    )


def count_values(layers: tuple[Layer, ...], *, trained: bool = False) -> int:
    """Returns how many numbers the layers' tensors hold, or with `trained` only the trainable ones."""
    total = 0
    for layer in layers:
        skipped = (*layer.frozen, *_STATISTICS) if trained else ()
        own = sum(math.prod(shape) for name, shape in layer.shapes.items() if name not in skipped)
        total += layer.repeats * (own + count_values(layer.children, trained=trained))
    return total


def _resnet_layers(depths: tuple[int, ...], expansion: int) -> tuple[Layer, ...]:
    layers, channels = [_conv("conv1", 3, 64, 7, 2), _batch_norm("bn1", 64)], 64
    for index, depth in enumerate(depths):
        width = 64 << index
        first = _residual_block("0", channels, width, expansion, 2 if index else 1)
        channels = width * expansion
        later = _residual_block("1", channels, width, expansion, 1)
        blocks = (
            (replace(first, repeats=depth),)
            if first.children == later.children
            else (first, replace(later, repeats=depth - 1))
        )
        layers.append(Layer(f"layer{index + 1}", "SequentialCell", children=blocks))
    return tuple(layers)


def _residual_block(name: str, channels: int, width: int, expansion: int, stride: int) -> Layer:
    out = width * expansion
    if expansion == 1:
        convolutions = [(channels, width, 3, stride), (width, out, 3, 1)]
    else:
        convolutions = [(channels, width, 1, 1), (width, width, 3, stride), (width, out, 1, 1)]
    children = []
    for number, sizes in enumerate(convolutions, 1):
        children += [_conv(f"conv{number}", *sizes), _batch_norm(f"bn{number}", sizes[1])]
    if channels != out:
        shortcut = _conv("0", channels, out, 1, stride), _batch_norm("1", out)
        children.append(Layer("down_sample", "SequentialCell", children=shortcut))
    return Layer(name, "BasicBlock" if expansion == 1 else "Bottleneck", children=tuple(children))


def _conv(name: str, inputs: int, outputs: int, kernel: int, stride: int = 1, *, bias: bool = False) -> Layer:
    shapes = {"weight": (outputs, inputs, kernel, kernel), **({"bias": (outputs,)} if bias else {})}
    return Layer(name, "Conv2d", shapes, settings={"stride": [stride, stride]})


def _batch_norm(name: str, channels: int) -> Layer:
    return Layer(name, "BatchNorm2d", dict.fromkeys((*_STATISTICS, "gamma", "beta"), (channels,)))


def _dense(name: str, inputs: int, outputs: int) -> Layer:
    return Layer(name, "Dense", {"weight": (outputs, inputs), "bias": (outputs,)})


def _freeze(layer: Layer) -> Layer:
    names = tuple(name for name in layer.shapes if name not in _STATISTICS)
    return replace(layer, frozen=names, children=tuple(map(_freeze, layer.children)))
