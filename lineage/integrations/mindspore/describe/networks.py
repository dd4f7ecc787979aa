"""The user's network, optimizer and loss inside the cells that wrap them."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mindspore import nn

_WRAPPER_MODULES = (
    *("mindspore.nn.wrap", "mindspore.train.amp", "mindspore.amp", "mindspore.boost"),
    "mindspore.train.dataset_helper",
    # Not all of `mindspore.parallel`, where 2.0 keeps the layers of its Transformer.
    *("mindspore.parallel.nn", "mindspore.parallel.auto_parallel", "mindspore.parallel.distributed"),
)
_WRAPPER_WORDS = re.compile(r"(Loss|Wrap|Wrapper|Train|Eval|Grad|Amp|Cast|Precision)(?![a-z])")
_NETWORK_NAMES = frozenset({"net", "network", "backbone", "model"})
_BYSTANDER_NAME = re.compile(r"teacher|target|percept(?!ron)|(?<![a-z])(ema|reference)", re.IGNORECASE)
_LOSS_NAME = re.compile(r"loss(?!_?scal)|criterion|cross_?entropy|kl_?div", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    network: Any
    """The cell that holds the weights."""
    name: str | None
    optimizers: tuple[Any, ...]
    loss: Any


def unwrap(cell: Any, optimizers: tuple[Any, ...] = (), loss: Any = None) -> Parts:
    """Returns the user's network, optimizers and loss from inside wrappers such as `WithLossCell`."""
    if not isinstance(cell, nn.Cell):
        raise TypeError(f"the network is a {type(cell).__name__}, not a Cell")
    optimizers = optimizers or tuple(dict.fromkeys(_optimizers_in(cell)))
    trained = _ids_updated_by(optimizers, parameters_of(cell))
    is_below_loss = loss is not None
    while True:
        own_loss = _loss_of(cell)
        inner = _wrapped_child(cell, own_loss, trained, is_below_loss=is_below_loss)
        loss = own_loss if loss is None else loss
        if inner is None:
            break
        is_below_loss |= loss is not None or not (_is_builtin_wrapper(cell) or _has_optimizer(cell))
        cell = inner
    # A wrapper around several networks, as a GAN has, is not itself the user's model.
    is_wrapper = _has_optimizer(cell) or (
        _is_named_as_wrapper(cell) and _takes_child_as_argument(cell, _children(cell))
    )
    is_wrapper = is_wrapper or (_is_builtin_wrapper(cell) and is_builtin(type(cell)))
    name = None if is_wrapper or _has_weight_copies(cell, trained) else class_name(cell)
    return Parts(cell, name, optimizers, loss)


def amp_level_of(cell: Any) -> str | None:
    """Returns the level that `auto_mixed_precision` noted. `Model` does not note its own O2 and O3."""
    return next(filter(None, (vars(each).get("_amp_level") for each in cells_in(cell))), None)


def parameters_of(cell: Any) -> list[Any]:
    """Returns the cell's parameters at any depth, but not the state of an optimizer inside it."""
    return list(
        {id(each): each for inner in cells_in(cell) for each in own_parameters(inner).values()}.values()
    )


def own_parameters(cell: Any) -> dict[str, Any]:
    """Returns the cell's parameters by name, without those of its children."""
    return dict(cell.parameters_and_names(expand=False))


def cells_in(cell: Any) -> Iterator[Any]:
    """Yields the cell and each one below it once, parents first, without optimizers."""
    waiting, seen = [cell], set()
    while waiting:
        if id(cell := waiting.pop()) not in seen:
            seen.add(id(cell))
            yield cell
            waiting += reversed(children_of(cell).values())


def children_of(cell: Any) -> dict[str, Any]:
    """Returns the cell's children by name, without optimizers."""
    return {name: child for name, child in _children(cell).items() if not is_optimizer(child)}


def trained_by(
    optimizers: Iterable[Any], parameters: list[Any], were_trained: Collection[int]
) -> Callable[[Any], bool]:
    """Tells whether a parameter is trained. Where no optimizer is known, its own flag decides."""
    updated = _ids_updated_by(optimizers, parameters)
    return lambda each: id(each) in were_trained or (each.requires_grad and _is_any_trained([each], updated))


def _ids_updated_by(optimizers: Iterable[Any], parameters: list[Any]) -> set[int]:
    """Returns the ids of what they update. Under ZeRO, or with master weights, they hold clones of it."""
    given = [each for found in optimizers for each in getattr(found, "parameters", ())]
    # Initialising a parameter may put another object in its place in the network.
    updated = {id(each) for found in given for each in (found, found.inited_param) if each is not None}
    outside = updated - set(map(id, parameters))
    cloned = (
        each for each in parameters if outside & set(map(id, getattr(each.param_info, "cloned_obj", ())))
    )
    return updated | set(map(id, cloned))


def _has_weight_copies(cell: Any, trained: set[int]) -> bool:
    """Returns whether it has a copy of each trained weight below it, as a moving average does."""
    if is_builtin(type(cell)):
        return False
    weights = Counter(tuple(each.shape) for each in parameters_of(cell) if id(each) in trained)
    copies = Counter(tuple(each.shape) for each in own_parameters(cell).values() if id(each) not in trained)
    return sum(weights.values()) > 1 and not weights - copies


def _wrapped_child(cell: Any, own_loss: Any, trained: set[int], *, is_below_loss: bool) -> Any:
    """Returns the child to go on with if the cell is a wrapper, or None if it is the user's network."""
    weighted = {
        name: child
        for name, child in children_of(cell).items()
        if child is not own_loss and parameters_of(child)
    }
    learning = [name for name, child in weighted.items() if _is_any_trained(parameters_of(child), trained)]
    learning = [name for name in learning if not _has_weight_copies(weighted[name], trained)] or learning
    if len(learning) != 1:
        return None
    name, child = learning[0], weighted.pop(learning[0])
    if _is_builtin_wrapper(cell) or _has_optimizer(cell) or _has_weight_copies(cell, trained):
        return child
    if is_builtin(type(cell)) or _is_any_trained(cell.get_parameters(expand=False), trained):
        return None
    is_model = not is_builtin(type(child)) or _is_builtin_wrapper(child)
    if _is_named_as_wrapper(cell):
        return child if is_model or (_takes_child_as_argument(cell, [name]) and not weighted) else None
    # A frozen teacher stands beside the model, but a frozen backbone is a part of it.
    if is_below_loss or not all(map(_BYSTANDER_NAME.search, weighted)):
        return None
    # `Net`, which builds one layer and its own loss, looks much like a wrapper that was handed a network.
    if own_loss is not None:
        return child if is_model or _takes_child_as_argument(cell, [name]) else None
    return child if _takes_child_as_argument(cell, [name]) and _takes_labels(cell) else None


def _is_named_as_wrapper(cell: Any) -> bool:
    return not is_builtin(type(cell)) and _WRAPPER_WORDS.search(type(cell).__name__) is not None


def _takes_child_as_argument(cell: Any, children: Iterable[str]) -> bool:
    arguments = inspect.signature(type(cell).__init__).parameters
    names = {name.strip("_") for name in children if not _LOSS_NAME.search(name)}
    return not arguments.keys().isdisjoint(names | _NETWORK_NAMES)


def _takes_labels(cell: Any) -> bool:
    """Returns whether `construct` takes more than one input."""
    inputs = inspect.signature(cell.construct).parameters.values()
    return len(inputs) > 1 or any(each.kind is each.VAR_POSITIONAL for each in inputs)


def _is_any_trained(parameters: Any, trained: set[int]) -> bool:
    """Returns whether an optimizer updates one of them. Where no optimizer is known, all count as trained."""
    return any(not trained or id(each) in trained for each in parameters)


def _loss_of(cell: Any) -> Any:
    """Returns the loss cell or function that the cell holds, or None unless there is one kind."""
    functions = {name: each for name, each in vars(cell).items() if inspect.isroutine(each)}
    losses = [each for name, each in {**children_of(cell), **functions}.items() if is_loss(name, each)]
    # Where several kinds of loss are added up, naming one of them would mislead.
    return losses[0] if len({type(each) for each in losses}) == 1 else None


def is_loss(name: str, member: Any) -> bool:
    """Returns whether a cell or function that is held under this name computes a loss."""
    kind = type(member).__name__
    if isinstance(member, nn.LossBase) or (is_builtin(type(member)) and kind.endswith("Loss")):
        return True
    # A wrapper such as `net_with_loss` is no loss, and neither is the cell that updates a loss scale.
    if not (_LOSS_NAME.search(name) or _LOSS_NAME.search(kind)) or _is_builtin_wrapper(member):
        return False
    has_weights = isinstance(member, nn.Cell) and member.trainable_params()
    return not has_weights or name.strip("_") in ("loss", "loss_fn", "criterion")


def _optimizers_in(cell: Any) -> Iterator[Any]:
    return (child for each in cells_in(cell) for child in _children(each).values() if is_optimizer(child))


def _has_optimizer(cell: Any) -> bool:
    return any(map(is_optimizer, _children(cell).values()))


def is_optimizer(cell: Any) -> bool:
    # By name, since `mindspore.experimental.optim` has a base class of its own, and 2.0 lacks that module.
    return any(kind.__name__ == "Optimizer" for kind in type(cell).__mro__)


def is_builtin(kind: type) -> bool:
    """Returns whether the class is MindSpore's own."""
    return kind.__module__.startswith("mindspore.")


def _is_builtin_wrapper(cell: Any) -> bool:
    return any(kind.__module__.startswith(_WRAPPER_MODULES) for kind in type(cell).__mro__)


def class_name(cell: Any) -> str:
    """Returns the name of the cell's class as the user wrote it. amp O1 rewrites `Net` as `NetOpt`."""
    kind = type(cell)
    was_rewritten = kind.__module__.startswith(f"{kind.__name__}_")
    return kind.__name__.removesuffix("Opt") if was_rewritten else kind.__name__


def _children(cell: Any) -> dict[str, Any]:
    return dict(cell.name_cells())
