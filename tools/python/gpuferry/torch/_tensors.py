"""Allocates results from PyTorch, and shows tensors to the engine as it moves them fastest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arguments import DType, Place, dtype_name, own_dtype_name
from .._operands import Data


def torch_dtype(dtype: DType) -> torch.dtype:
    found = dtype if type(dtype) is torch.dtype else getattr(torch, dtype_name(dtype), None)
    if found is None:
        raise ValueError(f"PyTorch has no type {dtype_name(dtype)}. Choose another dtype.")
    return found


def empty_like(
    array: Data, dtype: DType | None, device: torch.device, pinned: bool = False
) -> torch.Tensor:
    """A tensor keeps its memory format. Any other array gives a contiguous one."""
    wanted = None if dtype is None else torch_dtype(dtype)
    if isinstance(array, torch.Tensor):
        if wanted is None and not pinned:  # PyTorch takes time over each keyword.
            return torch.empty_like(array, device=device)
        return torch.empty_like(array, dtype=wanted, device=device, pin_memory=pinned)
    wanted = wanted or getattr(torch, own_dtype_name(array))
    return torch.empty(tuple(array.shape), dtype=wanted, device=device, pin_memory=pinned)


def new_tensors(to: Place, like: Data = None) -> _core.NewTensors:
    """Return an output that allocates results. One of the shape of `like` gets its format too."""
    return _core.NewTensors(to, like if isinstance(like, torch.Tensor) else None)


def overwritten(out: Data) -> Data:
    """Return the output for the engine. Autograd learns that a tensor has changed in place."""
    if not isinstance(out, torch.Tensor):
        return out
    torch.autograd.graph.increment_version(out)
    return out.detach() if out.requires_grad else out


def memory_order(array: Data) -> list[int] | None:
    """Return a tensor's axes from the slowest to the fastest, unless that is their own order."""
    if not isinstance(array, torch.Tensor) or array.layout is not torch.strided:
        return None
    if array.is_contiguous() or array.is_nested:
        return None
    if 0 in array.stride():  # An expanded axis is not the fastest.
        array = torch.empty_like(array, device="meta")
    return sorted(range(array.ndim), key=array.stride, reverse=True)


def in_memory_order(source: Data, target: Data) -> tuple[Data, Data]:
    """Return views of both in which the target is contiguous, so channels-last is a plain copy.

    A conversion keeps the axes, by which its errors name a value.
    """
    order = memory_order(target)
    if order is None or not isinstance(source, torch.Tensor) or source.layout is not torch.strided:
        return source, target
    if source.shape != target.shape or source.dtype != target.dtype:
        return source, target
    return source.detach().permute(order), target.permute(order)


class Untied(NamedTuple):
    """The first of each set of tied arrays, and for each array the index of its set."""

    distinct: list[Data]
    sets: Sequence[int]

    def tie(self, results: Sequence[Any]) -> list[Any]:
        """Return a result for each array, given one for each set."""
        return [results[index] for index in self.sets]


def untied(arrays: list[Data]) -> Untied:
    """Arrays are tied if they are one object, or tensors that are the same view of one memory."""
    addresses = [
        (isinstance(each, torch.Tensor) and each.data_ptr()) or id(each) for each in arrays
    ]
    if len(set(addresses)) == len(arrays):
        return Untied(arrays, range(len(arrays)))
    distinct: list[Data] = []
    sets = []
    at_address: dict[int, list[int]] = {}
    for array, address in zip(arrays, addresses, strict=True):
        neighbours = at_address.setdefault(address, [])
        for index in neighbours:
            if array is distinct[index] or _view_of(array) == _view_of(distinct[index]):
                break
        else:
            neighbours.append(index := len(distinct))
            distinct.append(array)
        sets.append(index)
    return Untied(distinct, sets)


def _view_of(tensor: torch.Tensor) -> tuple[object, ...]:
    signs = tensor.is_neg(), tensor.is_conj()
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, signs
