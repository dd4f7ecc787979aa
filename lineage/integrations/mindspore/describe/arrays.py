"""Data that is held in memory. It has no files to hash later, so it is hashed at once, if that is quick."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from mindspore import Tensor

from lineage.values import host_array

MAX_HASHED_BYTES = 1 << 28
MAX_HASHED_ARRAYS = 200_000
_MAX_DEPTH = 8


def is_in_memory(data: Any) -> bool:
    """Returns whether it is a plain container or array. A subclass may load its items lazily."""
    return type(data) in (list, tuple, dict, np.ndarray) or isinstance(data, Tensor)


def holds_arrays(data: Any) -> bool:
    """Returns whether it is an array, or starts with one."""
    for _ in range(_MAX_DEPTH):
        if isinstance(data, (np.ndarray, Tensor)) or not (is_in_memory(data) and data):
            break
        data = next(iter(data.values() if isinstance(data, dict) else data))
    return isinstance(data, (np.ndarray, Tensor))


def arrays_digest(data: Any) -> str | None:
    """Returns a digest of nested arrays, numbers and text. None for other things, or past the limits."""
    arrays: list[Any] = []
    size = 0
    for array in _leaf_arrays(data, 0):
        size += getattr(array, "nbytes", 0)
        if array is None or size > MAX_HASHED_BYTES or len(arrays) == MAX_HASHED_ARRAYS:
            return None
        arrays.append(array)
    digest = hashlib.sha256()
    for array in map(host_array, arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()[:16] if arrays else None


def _leaf_arrays(data: Any, depth: int) -> Iterator[Any]:
    """Yields the arrays inside nested containers, and None for what cannot be hashed."""
    if isinstance(data, Tensor):
        yield None if data.has_init else data
    elif isinstance(data, (np.generic, int, float, str, bytes)) or _is_list_of_numbers(data):
        array = np.asarray(data)
        yield None if array.dtype.hasobject else array
    elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
        yield data
    elif is_in_memory(data) and depth < _MAX_DEPTH and getattr(data, "shape", None) != ():
        for member in data.values() if isinstance(data, dict) else data:
            yield from _leaf_arrays(member, depth + 1)
    else:
        yield None


def _is_list_of_numbers(data: Any) -> bool:
    """Returns whether to hash it as one array, and not as one for each number."""
    is_short = type(data) in (list, tuple) and 0 < len(data) <= MAX_HASHED_ARRAYS
    return is_short and all(type(each) in (int, float) for each in data)


def batch_rows(columns: Any) -> int | None:
    """Returns the rows of what looks like a batch: its columns agree in their first dimension alone.

    Where they agree in the second too, the batch may be time-major.
    """
    columns = list(columns.values()) if isinstance(columns, dict) else columns
    shapes = {tuple(getattr(each, "shape", ()))[:2] for each in columns}
    is_batch = len(shapes) > 1 and len({shape[:1] for shape in shapes}) == 1
    return int(min(shapes)[0]) if is_batch else None


def leading_dimension(column: Any) -> int | None:
    """Returns a column's first dimension. Of a dict of arrays, the one that they share."""
    if isinstance(column, dict):
        found = set(map(leading_dimension, column.values()))
        return found.pop() if len(found) == 1 else None
    shape = getattr(column, "shape", None)
    return int(shape[0]) if shape else None


def shapes_in(batch: Any) -> list[tuple[int, ...]]:
    """Returns the shapes of a batch's columns, without those of scalars."""
    columns = batch.values() if isinstance(batch, dict) else batch
    return [tuple(each.shape) for each in columns if getattr(each, "shape", None)]


def column_rows(data: Any) -> int | None:
    """Returns the rows of columns such as `(x, y)`. None if they may be stacked batches."""
    columns = data.values() if type(data) is dict else data if type(data) is tuple else ()
    if not all(isinstance(each, (np.ndarray, Tensor)) and each.shape for each in columns):
        return None
    return batch_rows(columns)


def ready_batches(data: Any) -> list[int] | None:
    """Returns the rows of each batch in a list of batches. None if its items may be samples."""
    if type(data) not in (list, tuple) or not 0 < len(data) <= MAX_HASHED_ARRAYS:
        return None
    sizes = []
    for item in data:
        if type(item) not in (list, tuple, dict) or not (rows := batch_rows(item)):
            return None
        sizes.append(rows)
    return sizes if max(sizes) > 1 else None
