"""Transfers of all the arrays of a tree, either way."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _core
from ._arguments import Call, DType, Place, optional_dtype_name, own_dtype_name
from ._futures import Task
from ._operands import Data, TwoSided, place_of, readable, readable_on_host, writable
from ._trees import Keys, dotted, is_branch, named_leaves, take_apart

#: What an error calls the array of an index.
type NameOf = Callable[[int], str]

_MAX_CULPRITS = 10


def is_array(leaf: Any) -> bool:
    if _core.is_plain_tensor(leaf):
        return True
    leaf = np.asarray(leaf) if isinstance(leaf, np.generic) else leaf
    return place_of(leaf) is not None or isinstance(leaf, TwoSided)


def name_in(tree: Any, index: int, is_counted: Callable[[Any], bool] = is_array) -> str:
    return _name_of([keys for keys, leaf in named_leaves(tree) if is_counted(leaf)][index])


def _name_of(keys: Keys) -> str:
    return repr(dotted(keys)) if keys else "the array"


def dtype_in_tree(array: Data, dtype: DType | None) -> DType | None:
    """Return what `dtype` asks of a tree's array: it converts only floats of 16 bits or more."""
    floats = "float16", "bfloat16", "float32", "float64"
    return dtype if dtype is not None and own_dtype_name(array) in floats else None


def paired_with(tree: Any, out: Any, dtype: DType | None) -> tuple[list[Data], list[Data]]:
    """Return the arrays of a tree, and those that `out` has under the same keys."""
    if dtype is not None:
        raise ValueError("each array of out keeps its own type. Leave dtype out.")
    if is_branch(type(tree)) != is_branch(type(out)):
        raise TypeError(
            f"the data is a {type(tree).__name__} and out a {type(out).__name__}. Give two arrays, "
            "or two trees with the same keys."
        )
    arrays = {keys: leaf for keys, leaf in named_leaves(tree) if is_array(leaf)}
    outputs = arrays_to_fill(out)
    if arrays.keys() != outputs.keys():
        culprits = {
            "out has no array for": [keys for keys in arrays if keys not in outputs],
            "there is no array for out's": [keys for keys in outputs if keys not in arrays],
        }
        faults = "; ".join(f"{fault} {listed(keys)}" for fault, keys in culprits.items() if keys)
        raise ValueError(f"{faults}. Give out the same keys as the data.")
    read_only = [
        keys
        for keys, each in outputs.items()
        if isinstance(each, np.ndarray) and not each.flags.writeable
    ]
    if read_only:
        raise ValueError(
            f"out is read-only at {listed(read_only)}. Give arrays that can be written."
        )
    return list(arrays.values()), [outputs[keys] for keys in arrays]


def arrays_to_fill(out: Any) -> dict[Keys, Data]:
    """One that only looks like an array is an error, since it would be left as it is."""
    arrays, others = {}, []
    for keys, leaf in named_leaves(out):
        if is_array(leaf):
            arrays[keys] = leaf
        elif hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
            others.append(keys)
    if others:
        raise TypeError(
            f"out has arrays that cannot be filled: {listed(others)}. Give dense ones of a known "
            "type, on the CPU or a GPU and not on the meta device."
        )
    return arrays


def listed(culprits: list[Keys]) -> str:
    more = f" and {len(culprits) - _MAX_CULPRITS} more" if len(culprits) > _MAX_CULPRITS else ""
    return ", ".join(map(_name_of, culprits[:_MAX_CULPRITS])) + more


def transfer_tree(
    engine: _core.Engine, tree: Any, out: Any, dtype: DType | None, to: Place, call: Call
) -> Any:
    if not is_branch(type(tree)) and not is_array(tree):
        if isinstance(tree, str | bytes) or not isinstance(tree, Iterable):
            raise TypeError(f"the arrays must be in a dict or a list, not {type(tree).__name__}.")
        tree = list(tree)
    name, name_of = optional_dtype_name(dtype), functools.partial(name_in, tree)
    if out is not None:
        transfer_arrays(engine, *paired_with(tree, out, dtype), None, name_of, to, call)
        return out
    if to == "device" and (flat := _upload_flat(engine, tree, name, name_of, call)) is not None:
        return flat
    arrays, put_together = take_apart(tree, is_array)
    return put_together(transfer_arrays(engine, arrays, None, name, name_of, to, call))


def transfer_arrays(
    engine: _core.Engine,
    arrays: list[Data],
    outputs: list[Data] | None,
    dtype: str | None,
    name_of: NameOf,
    to: Place,
    call: Call,
) -> Any:
    """Return a list of the results, unless there are outputs."""
    targets = None if outputs is None else [writable(each, call) for each in outputs]
    if to == "host":
        sources = [readable(each, call) for each in arrays]
        return engine.download_many(sources, targets, dtype, name_of, call)
    convert = functools.partial(readable_on_host, call=call)
    if targets is None:
        return engine.upload_many(arrays, convert, dtype, name_of, call)
    return engine.upload_many_into(list(map(convert, arrays)), targets, name_of, call)


def queue_downloads(
    engine: _core.Engine, arrays: list[Data], outputs: list[Data], name_of: NameOf, call: Call
) -> list[Task]:
    targets = [writable(each, call) for each in outputs]
    sources = [readable(each, call) for each in arrays]
    return [engine.download_many_async(sources, targets, name_of, call)] if arrays else []


def _upload_flat(
    engine: _core.Engine, tree: Any, dtype: str | None, name_of: NameOf, call: Call
) -> Any:
    """Walking thousands of small NumPy arrays in Python would take longer than sending them.

    Returns None unless the tree is a plain list or dict of nothing else.
    """
    values: Any = tree.values() if type(tree) is dict else tree if type(tree) is list else ()
    if type(next(iter(values), None)) is np.ndarray:
        with contextlib.suppress(TypeError):
            results = engine.upload_many(values, _refuse, dtype, name_of, call)
            return results if values is tree else dict(zip(tree, results, strict=True))
    return None


def _refuse(leaf: Any) -> Any:
    raise TypeError
