"""Uploads and downloads of tensors, and of trees of them."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arguments import AS_IT_IS, Columns, Device, DType, Form, Place, transfer_form
from .._engine import default_engine
from .._futures import TaskFuture
from .._many import (
    NameOf,
    dtype_in_tree,
    is_array,
    name_in,
    paired_with,
    queue_downloads,
    transfer_arrays,
)
from .._operands import Data, is_paths
from .._trees import is_branch, take_apart
from ._placement import CPU, gpu_of, named_device, place_call
from ._tensors import empty_like, in_memory_order, new_tensors, overwritten, untied


def upload(
    data: Data,
    dtype: DType | None = None,
    out: Any = None,
    *,
    columns: Columns | None = None,
    range: tuple[float, float] | None = None,
    compress: bool | None = None,
    non_blocking: bool = False,
    device: Device = None,
) -> Any:
    """Copy a tensor, a tree of them or any other `data` to the GPU, as `gf.upload` does.

    A tree crosses in one transfer. Its `dtype` converts the floats of 16 bits or more, tied tensors
    stay tied, and `out` is a tree with the same keys, such as a model's state dict.

    >>> gft.upload((torch.ones(2), torch.arange(2)), torch.bfloat16)[0].dtype
    torch.bfloat16
    """
    form = transfer_form(dtype, columns, range, compress)
    return _transfer(data, out, form, "device", device, non_blocking)


def download(
    data: Data,
    dtype: DType | None = None,
    out: Any = None,
    *,
    columns: Columns | None = None,
    range: tuple[float, float] | None = None,
    compress: bool | None = None,
    device: Device = None,
) -> Any:
    """The way back, to tensors on the CPU. The options are those of `upload` and `gf.download`.

    >>> gft.download(gft.upload(torch.arange(3)))
    tensor([0, 1, 2])
    """
    form = transfer_form(dtype, columns, range, compress)
    return _transfer(data, out, form, "host", device, False)


def download_async(
    data: Data, out: Any = None, *, dtype: DType | None = None, device: Device = None
) -> Future[Any]:
    """Queue a download of a tensor or a tree, and return a future of the result.

    It takes the values as they are at this point of the current stream. Results of up to 1 GiB in
    all are pinned.

    >>> gft.download_async({"loss": gft.upload(torch.tensor(0.5))}).result()
    {'loss': tensor(0.5000)}
    """
    engine = default_engine._native or default_engine._start()
    if dtype is None and (
        queued := engine.download_tensors_async(data, out, named_device(device), name_in)
    ):
        task, result, is_quiet = queued
        return TaskFuture([task], lambda _: result, is_quiet)
    is_tree = _is_tree(data)
    if not is_tree and not _has_form(data):
        raise TypeError(
            f"this {type(data).__name__} is not a dense array of a known type on the CPU or a GPU. "
            "Give one, or a tree of them."
        )
    leaves = _Leaves.of(data, out, dtype if is_tree else None)
    where = place_call(device, "host", leaves.sources)
    targets = leaves.targets
    if targets is None:
        fits = sum(each.nbytes for each in leaves.sources) <= _core.max_pinned_bytes
        targets = [
            empty_like(
                each,
                dtype_in_tree(each, dtype) if is_tree else dtype,
                CPU,
                pinned=fits and gpu_of(each) is not None and torch.cuda.is_available(),
            )
            for each in leaves.sources
        ]
    pairs = list(map(in_memory_order, leaves.sources, map(overwritten, targets)))
    if is_tree:
        sources, outputs = [source for source, _ in pairs], [target for _, target in pairs]
        tasks = queue_downloads(engine, sources, outputs, leaves.name_of, where.call())
    else:
        tasks = [default_engine._queue_download(*pairs[0], dtype, where.call())]
    result = leaves.result(targets)
    return TaskFuture(tasks, lambda _: result)


def copy_rows[Out](
    source: Data,
    out: Out,
    source_rows: Data | None = None,
    out_rows: Data | None = None,
    *,
    non_blocking: bool = False,
) -> Out:
    """Do `out[out_rows] = source[source_rows]`, as `gf.copy_rows` does, and return `out`.

    >>> gft.copy_rows(torch.tensor([[1], [2], [3]]), torch.zeros(2, 1, dtype=torch.int64), [2, 0])
    tensor([[3],
            [1]])
    """
    engine = default_engine._native or default_engine._start()
    if engine.copy_tensor_rows(source, out, source_rows, out_rows, bool(non_blocking)) is not None:
        return out
    name, stream, _ = place_call(None, "host", (out, source))
    default_engine.copy_rows(
        source,
        overwritten(out),
        source_rows,
        out_rows,
        non_blocking=non_blocking,
        device=name,
        stream=stream,
    )
    return out


def _is_tree(data: Data) -> bool:
    return is_branch(type(data)) and not is_paths(data)


def _has_form(leaf: Any) -> bool:
    """Whether it is an array that shows its shape and type, from which a result can be made."""
    return is_array(leaf) and hasattr(leaf, "shape")


def _transfer(
    data: Data, out: Any, form: Form, to: Place, device: Device, non_blocking: bool
) -> Any:
    if form is AS_IT_IS:
        engine = default_engine._native or default_engine._start()
        named = named_device(device)
        moved = engine.transfer_tensors(data, out, to, named, bool(non_blocking), name_in)
        if moved is not None:
            return moved
    if _is_tree(data):
        if form[1:] != AS_IT_IS[1:]:
            raise ValueError("columns, range and compress are for one array, and this is a tree.")
        return _transfer_tree(data, out, form[0], to, device, non_blocking)
    where = place_call(device, to, (out, data))
    call, to = where.call(non_blocking), where.result_place
    if out is not None:
        target = overwritten(out)
    elif isinstance(data, torch.Tensor) and not form[1] and form[2] is None:
        out = target = empty_like(data, form[0], where.device)
    else:
        new = new_tensors(to, data)
        default_engine._transfer(data, new, form, to, call)
        return new.made[0]
    pair = (data, target) if form[1] else in_memory_order(data, target)
    default_engine._transfer(*pair, form, to, call)
    return out


class _Leaves(NamedTuple):
    """The arrays of a tree that have to cross, and the caller's outputs for them, if any."""

    sources: list[Data]
    targets: list[Data] | None
    result: Callable[[list[Any]], Any]  #: Given the targets.
    name_of: NameOf

    @staticmethod
    def of(tree: Any, out: Any, dtype: DType | None) -> "_Leaves":
        if out is not None:
            sources, targets = paired_with(tree, out, dtype)
            return _Leaves(sources, targets, lambda _: out, lambda index: name_in(tree, index))
        arrays, put_together = take_apart(tree, _has_form)
        ties = untied(arrays)
        return _Leaves(
            ties.distinct,
            None,
            lambda targets: put_together(ties.tie(targets)),
            lambda index: name_in(tree, ties.sets.index(index), _has_form),
        )


def _transfer_tree(
    tree: Any, out: Any, dtype: str | None, to: Place, device: Device, non_blocking: bool
) -> Any:
    leaves = _Leaves.of(tree, out, dtype)
    sources, targets = leaves.sources, leaves.targets
    engine = default_engine._native or default_engine._start()
    if dtype is None:  # Its leaves, without their ties, may suit the short path.
        moved = engine.transfer_tensors(
            sources,
            targets,
            to,
            named_device(device),
            bool(non_blocking),
            lambda _, index: leaves.name_of(index),
        )
        if moved is not None:
            return leaves.result(moved)
    where = place_call(device, to, (targets or sources) if to == "device" else sources)
    if targets is None:
        targets = [empty_like(each, dtype_in_tree(each, dtype), where.device) for each in sources]
        outputs = targets
    else:
        outputs = list(map(overwritten, targets))
    pairs = list(map(in_memory_order, sources, outputs))
    sources, outputs = [source for source, _ in pairs], [output for _, output in pairs]
    call = where.call(non_blocking)
    transfer_arrays(engine, sources, outputs, None, leaves.name_of, where.result_place, call)
    return leaves.result(targets)
