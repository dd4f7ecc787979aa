"""A MindSpore dataset as a tree of stages, read from its Python objects without running any of it.

`dataset.serialize` would give less: no Python functions, and no parameters for many stages.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import inspect
import linecache
import os
import textwrap
import types
import weakref
from typing import Any

from lineage.integrations.mindspore.describe.arrays import arrays_digest, holds_arrays, is_in_memory
from lineage.integrations.mindspore.describe.networks import is_builtin
from lineage.run import Operation, Stage
from lineage.summary.typed_json import MAX_STAGES_DEEP
from lineage.values import plain

_MAX_LISTED = 64
_NO_PARAMETERS = frozenset(
    # The tree's own structure.
    {"children", "child_sampler", "children_sizes_", "datasets", "operations", "parent", "sampler", "source"}
    # How the work is done, which does not change the rows.
    | {"cache", "callbacks", "device_target", "implementation", "max_rowsize", "num_parallel_workers"}
    | {"offload", "process_pool", "python_multiprocessing", "random"}
    # What MindSpore notes for itself.
    | {"callable_op_", "dataset_size", "estimated_output_shapes", "has_batch_sampler", "load_dataset"}
    | {"new_padded_sample", "output_type", "prepared_source", "queue_name", "runtime_context", "sample_fn"}
    | {"saved_output_shapes", "saved_output_types", "source_len"}
    # It would make the pipelines of one job's ranks differ.
    | {"shard_id"}
)
_TOLD_BY_THE_SAMPLER = ("num_samples", "num_shards", "shuffle_flag", "shuffle_option")
_MAX_SETTING_ITEMS = 16
_digests: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()


def pipeline_of(node: Any, depth: int = 1) -> Stage:
    """Returns a dataset's tree of stages. Raises ValueError past `MAX_STAGES_DEEP` levels."""
    if depth > MAX_STAGES_DEEP:
        raise ValueError(f"the pipeline is nested past the limit of {MAX_STAGES_DEEP} stages")
    held, params = vars(node), _stage_params(node)
    sampler = sampler_of(node)
    if sampler is not None:
        params = {name: value for name, value in params.items() if name not in _TOLD_BY_THE_SAMPLER}
    elif _is_stream(node):
        params = {name: value for name, value in params.items() if not name.startswith("shuffle")}
    if held.get("batch_size_func") is not None:
        del params["batch_size"]
    if kind_of(node) == "GeneratorDataset":
        params["source"] = _operation_as_dict(describe_code(source_of(node)))
    if digest := _data_digest(node):
        params["digest"] = digest
    return Stage(
        name=kind_of(node),
        params=params,
        operations=tuple(
            each for operation in held.get("operations", ()) for each in _flatten_compose(operation)
        ),
        sampler=None if sampler is None else _describe_operation(sampler),
        children=tuple(pipeline_of(child, depth + 1) for child in node.children),
    )


def kind_of(thing: Any) -> str:
    """Returns the name of its class, or for a user's subclass, of MindSpore's class behind it."""
    return next(kind.__name__ for kind in type(thing).__mro__ if is_builtin(kind) or kind is object)


def sampler_of(node: Any) -> Any:
    """Returns the stage's sampler, if any. A concatenation's default sampler does not count."""
    concatenation = vars(node).get("_sampler")
    if concatenation is not None and type(concatenation).__name__ != "SequentialSampler":
        return concatenation
    return None if _is_stream(node) else vars(node).get("sampler")


def _is_stream(node: Any) -> bool:
    """Returns whether its source cannot be indexed. MindSpore then ignores its sampler and `shuffle`."""
    return kind_of(node) == "GeneratorDataset" and not hasattr(node.source, "__getitem__")


def source_of(generator: Any) -> Any:
    """Returns the user's object behind a GeneratorDataset."""
    source = generator.source
    return source.generator if type(source).__name__ == "_GeneratorWrapper" else source


def source_identity(node: Any) -> tuple[Any, ...]:
    """Returns a key that is equal for two sources of the same data, however each augments it."""
    holder = source_of(node) if kind_of(node) == "GeneratorDataset" else node
    held = getattr(holder, "__dict__", {})
    texts = {name: each for name, each in held.items() if isinstance(each, (str, os.PathLike))}
    arrays = [each for each in held.values() if holder is not node and holds_arrays(each)]
    content = _data_digest(node) or arrays_digest(arrays)
    return type(holder), texts, held.get("dataset_files"), content or (not texts and id(holder))


def _data_digest(node: Any) -> str | None:
    """Returns a digest of a source's data, if it holds that in memory."""
    if kind_of(node) == "NumpySlicesDataset":
        if node not in _digests:  # It has its own copy of the arrays, which each evaluation would hash again.
            _digests[node] = arrays_digest(node.source.data)
        return _digests[node]
    is_listed = kind_of(node) == "GeneratorDataset" and is_in_memory(node.source)
    return arrays_digest(node.source) if is_listed else None


def _flatten_compose(operation: Any) -> list[Operation]:
    if is_builtin(type(operation)) and type(operation).__name__ == "Compose":
        return [each for inner in operation.transforms for each in _flatten_compose(inner)]
    return [_describe_operation(operation)]


def _describe_operation(thing: Any) -> Operation:
    if type(thing).__name__ == "FuncWrapper":
        return _describe_operation(thing.transform)
    if isinstance(thing, types.FunctionType) and thing.__qualname__.startswith("FilterDataset."):
        return _describe_operation(closure_of(thing)["predicate"])
    if not is_builtin(type(thing)):
        return describe_code(thing)
    params = _stage_params(thing)
    if (child := vars(thing).get("child_sampler")) is not None:
        params["child"] = _operation_as_dict(_describe_operation(child))
    return Operation(type(thing).__name__, params)


def _stage_params(thing: Any) -> dict[str, Any]:
    params = {}
    for name, value in vars(thing).items():
        is_empty = value is None or (isinstance(value, (list, dict)) and not value)
        if not (is_empty or name.startswith(("_", "c_")) or name in _NO_PARAMETERS):
            # An operation with two implementations keeps a setting for each, and Python's is as it was given.
            params[name.removeprefix("py_")] = _describe_value(value)
    return params


def _describe_value(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return (
            [_describe_value(each) for each in value]
            if len(value) <= _MAX_LISTED
            else f"<{len(value)} items>"
        )
    if isinstance(value, (enum.Enum, type)) or not callable(value):
        return plain(value)
    return _operation_as_dict(_describe_operation(value))


def _operation_as_dict(operation: Operation) -> dict[str, Any]:
    return {**operation.params, "name": operation.name}


def describe_code(thing: Any) -> Operation:
    """Describes a user's function or object by its name, its source's digest and its bound values."""
    if isinstance(thing, functools.partial):
        inner = describe_code(thing.func)
        bound = {**{f"argument_{index}": each for index, each in enumerate(thing.args)}, **thing.keywords}
        return Operation(inner.name, {**inner.params, **_short_values_among(bound)})
    if isinstance(thing, types.MethodType):
        owner = describe_code(thing.__self__)
        return Operation(f"{owner.name}.{thing.__name__}", owner.params)
    if isinstance(thing, types.FunctionType):
        function = inspect.unwrap(thing)
        function = function if isinstance(function, types.FunctionType) else thing
        return Operation(
            thing.__name__,
            {
                **_short_values_among(_closure_and_defaults(function)),
                "digest": _code_digest((function.__code__,)),
            },
        )
    if isinstance(thing, types.GeneratorType):
        return Operation(thing.__name__, {"digest": _code_digest((thing.gi_code,))})
    codes = _code_objects_of_methods(type(thing))
    if not codes:
        return Operation(thing.__name__ if inspect.isroutine(thing) else type(thing).__name__)
    # Other attributes are state, such as a counter, which would make equal pipelines differ.
    arguments = {name for code in codes if code.co_name == "__init__" for name in inspect.getargs(code).args}
    held = {name.lstrip("_"): each for name, each in getattr(thing, "__dict__", {}).items()}
    settings = _short_values_among({name: each for name, each in held.items() if name in arguments})
    return Operation(type(thing).__name__, {**settings, "digest": _code_digest(codes)})


def _closure_and_defaults(function: types.FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ())))
    return {**closure_of(function), **defaults, **(function.__kwdefaults__ or {})}


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    """Returns the variables that a function has captured, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    return values


def _code_objects_of_methods(kind: type) -> tuple[types.CodeType, ...]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = (each.__func__ if isinstance(each, (staticmethod, classmethod)) else each for each in members)
    return tuple(each.__code__ for each in functions if isinstance(each, types.FunctionType))


def _short_values_among(values: dict[str, Any]) -> dict[str, Any]:
    return {name: plain(value) for name, value in values.items() if _is_short_value(value)}


def _is_short_value(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return 0 < len(value) <= _MAX_SETTING_ITEMS and all(isinstance(each, (int, float)) for each in value)
    return isinstance(value, (int, float)) or (isinstance(value, str) and len(value) <= 200)


def _code_digest(codes: tuple[types.CodeType, ...]) -> str:
    sources = (_source_text(code, code.co_filename) for code in codes)
    return hashlib.sha256("\n".join(sources).encode(errors="replace")).hexdigest()[:16]


@functools.lru_cache(maxsize=1024)
def _source_text(code: types.CodeType, file_name: str) -> str:
    """Returns the code's text. `file_name` is for the cache: equal code in two files may differ in text."""
    # What `inspect` gives for a lambda is the whole line around it.
    if code.co_name != "<lambda>":
        with contextlib.suppress(OSError, SyntaxError):
            return textwrap.dedent(
                inspect.getsource(code) if code.co_name == "<genexpr>" else source_at(code)
            )
    return _bytecode_text(code)


def source_at(code: types.CodeType) -> str:
    """Returns a function's source, without the search of all modules in `getsource`. Raises OSError."""
    if not (lines := linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]):
        raise OSError(f"{code.co_filename} has no line {code.co_firstlineno}")
    return "".join(inspect.getblock(lines))


def _bytecode_text(value: Any) -> str:
    if isinstance(value, types.CodeType):
        return f"{value.co_code.hex()} {value.co_names} {[_bytecode_text(each) for each in value.co_consts]}"
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
