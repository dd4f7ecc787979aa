"""The user's network, optimizer and loss inside the cells that wrap them, and a sample of its weights."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mindspore import nn

from lineage.provenance.weights import HASHED_BYTES, choose_sample, tensor_hashes
from lineage.values import host_array

_WRAPPER_MODULES = ("mindspore.nn.wrap", "mindspore.train.amp", "mindspore.amp", "mindspore.boost")
_WRAPPER_WORDS = re.compile(r"(Loss|Wrap|Wrapper|Train|Eval|Grad|Amp|Cast|Precision)(?![a-z])")
_NETWORK_NAMES = frozenset({"net", "network", "backbone", "model"})
_BYSTANDER_NAME = re.compile(r"teacher|ema|reference|target|percept", re.IGNORECASE)
_LOSS_NAME = re.compile(r"loss(?!_?scal)|criterion", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    network: Any
    """The cell that holds the weights."""
    name: str | None
    optimizers: tuple[Any, ...]
    loss: Any


def unwrap(cell: Any, optimizers: tuple[Any, ...] = (), loss: Any = None) -> Parts:
    if not isinstance(cell, nn.Cell):
        raise TypeError(f"the network is a {type(cell).__name__}, not a Cell")
    optimizers = optimizers or tuple(dict.fromkeys(_optimizers_in(cell)))
    trained = {id(each) for found in optimizers for each in getattr(found, "parameters", ())}
    is_below_loss = loss is not None
    while True:
        own_loss = _loss_of(cell)
        inner = _inner(cell, own_loss, trained, is_below_loss=is_below_loss)
        loss = own_loss if loss is None else loss
        if inner is None:
            break
        is_below_loss |= loss is not None or not (_is_builtin_wrapper(cell) or _has_optimizer(cell))
        cell = inner
    # A wrapper around several networks, as a GAN has, is not itself the user's model.
    is_wrapper = _has_optimizer(cell) or (_is_named_as_wrapper(cell) and _was_handed(cell, _children(cell)))
    name = None if is_wrapper else _class_name(cell)
    return Parts(cell, name, optimizers, loss)


def amp_level_of(cell: Any) -> str | None:
    """As `auto_mixed_precision` notes it on a cell. `Model` does not note its own O2 and O3."""
    return next(filter(None, (vars(each).get("_amp_level") for _, each in cell.cells_and_names())), None)


def parameters_of(cell: Any) -> list[Any]:
    """The cell's parameters at any depth, but not the state of an optimizer inside it."""
    found = list(cell.get_parameters(expand=False))
    for child in _children(cell).values():
        if not is_optimizer(child):
            found += parameters_of(child)
    return list({id(each): each for each in found}.values())


def _inner(cell: Any, own_loss: Any, trained: set[int], *, is_below_loss: bool) -> Any:
    """The child to go on with if the cell is a wrapper, or None if it is the user's network."""
    weighted = {
        name: child
        for name, child in _children(cell).items()
        if child is not own_loss and not is_optimizer(child) and parameters_of(child)
    }
    learning = [name for name, child in weighted.items() if _is_trained(parameters_of(child), trained)]
    if len(learning) != 1:
        return None
    name, child = learning[0], weighted.pop(learning[0])
    if _is_builtin_wrapper(cell) or _has_optimizer(cell):
        return child
    if is_builtin(type(cell)) or _is_trained(cell.get_parameters(expand=False), trained):
        return None
    is_model = not is_builtin(type(child)) or _is_builtin_wrapper(child)
    if _is_named_as_wrapper(cell):
        return child if is_model or (_was_handed(cell, [name]) and not weighted) else None
    # A frozen teacher stands beside the model, but a frozen backbone is a part of it.
    if is_below_loss or not all(map(_BYSTANDER_NAME.search, weighted)):
        return None
    # `Net`, which builds one layer and its own loss, looks much like a wrapper that was handed a network.
    if own_loss is not None:
        return child if is_model or _was_handed(cell, [name]) else None
    return child if _was_handed(cell, [name]) and _takes_labels(cell) else None


def _is_named_as_wrapper(cell: Any) -> bool:
    return not is_builtin(type(cell)) and _WRAPPER_WORDS.search(type(cell).__name__) is not None


def _was_handed(cell: Any, children: Iterable[str]) -> bool:
    arguments = inspect.signature(type(cell).__init__).parameters
    names = {name.strip("_") for name in children if not _LOSS_NAME.search(name)}
    return not arguments.keys().isdisjoint(names | _NETWORK_NAMES)


def _takes_labels(cell: Any) -> bool:
    inputs = inspect.signature(cell.construct).parameters.values()
    return len(inputs) > 1 or any(each.kind is each.VAR_POSITIONAL for each in inputs)


def _is_trained(parameters: Any, trained: set[int]) -> bool:
    """Whether an optimizer updates one of them. Where no optimizer is known, all count as trained."""
    return any(not trained or id(each) in trained for each in parameters)


def _loss_of(cell: Any) -> Any:
    cells = {name: child for name, child in _children(cell).items() if not is_optimizer(child)}
    functions = {name: each for name, each in vars(cell).items() if inspect.isroutine(each)}
    losses = [each for name, each in {**cells, **functions}.items() if _is_loss(name, each)]
    # Where several kinds of loss are added up, naming one of them would mislead.
    return losses[0] if len({type(each) for each in losses}) == 1 else None


def _is_loss(name: str, member: Any) -> bool:
    kind = type(member).__name__
    if isinstance(member, nn.LossBase) or (is_builtin(type(member)) and kind.endswith("Loss")):
        return True
    # A wrapper such as `net_with_loss` is no loss, and neither is the cell that updates a loss scale.
    if not (_LOSS_NAME.search(name) or _LOSS_NAME.search(kind)) or _is_builtin_wrapper(member):
        return False
    has_weights = isinstance(member, nn.Cell) and member.trainable_params()
    return not has_weights or name.strip("_") in ("loss", "loss_fn", "criterion")


def _optimizers_in(cell: Any) -> Iterator[Any]:
    for child in _children(cell).values():
        yield from [child] if is_optimizer(child) else _optimizers_in(child)


def _has_optimizer(cell: Any) -> bool:
    return any(map(is_optimizer, _children(cell).values()))


def is_optimizer(cell: Any) -> bool:
    # By name, since `mindspore.experimental.optim` has a base class of its own, and 2.0 lacks that module.
    return any(kind.__name__ == "Optimizer" for kind in type(cell).__mro__)


def is_builtin(kind: type) -> bool:
    return kind.__module__.startswith("mindspore.")


def _is_builtin_wrapper(cell: Any) -> bool:
    return any(kind.__module__.startswith(_WRAPPER_MODULES) for kind in type(cell).__mro__)


def _class_name(cell: Any) -> str:
    """amp O1 writes a class `NetOpt` for `Net`, in a module `NetOpt_<number>`."""
    kind = type(cell)
    was_rewritten = kind.__module__.startswith(f"{kind.__name__}_")
    return kind.__name__.removesuffix("Opt") if was_rewritten else kind.__name__


def _children(cell: Any) -> dict[str, Any]:
    return dict(cell.name_cells())


def sampled_parameters(network: Any) -> list[Any]:
    parameters = {each.name: each for each in parameters_of(network)}
    shapes = {name: tuple(each.shape) for name, each in parameters.items()}
    return [parameters[name] for name in choose_sample(shapes)]


def weights_of(network: Any) -> tuple[str, ...]:
    # Reading a parameter that still waits for its initializer would draw from the user's generator.
    ready = (each for each in sampled_parameters(network) if not each.has_init)
    return tensor_hashes((tuple(each.shape), _leading_bytes(each)) for each in ready)


def _leading_bytes(parameter: Any) -> bytes:
    if "bfloat" in str(parameter.dtype).lower():  # numpy has no such type.
        return bytes(parameter.get_bytes()[:HASHED_BYTES])
    array = host_array(parameter)
    return bytes(array.reshape(-1)[: HASHED_BYTES // array.itemsize].tobytes())
