"""Loaders that yield tensors. Each is copied on the GPU, into memory of PyTorch's allocator."""

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any, Self

import torch

from .. import _core
from .._arguments import Device, call_arguments
from .._batch_form import inputs_of
from .._engine import default_engine
from .._loaders import Batches
from .._operands import Data
from .._prefetch import Prefetcher, split_host_arrays
from .._trees import Split
from ._placement import place_call
from ._tensors import memory_order, untied

#: The engine's small arrays share allocations of up to this size.
_SHARED_BYTES = 2 << 20

#: Unlike `as_strided` it makes no view, which would share autograd's count of changes with the
#: other batches of its storage. PyTorch's compiled models use it.
_sharing_storage = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]


def batches(data: Data, batch_size: int, *, device: Device = None, **options: Any) -> Batches:
    """Return a loader of tensors. The options are those of `gf.batches`.

    Small batches are parts of one storage of up to 2 MiB, so clone one before you save it.

    >>> [(x.shape, y.dtype) for x, y in gft.batches((torch.ones(3, 2), torch.arange(3)), 3)]
    [(torch.Size([3, 2]), torch.int64)]
    """
    name = place_call(device, "device", inputs_of(data)).name
    loader = default_engine.batches(data, batch_size, device=name, stream=None, **options)
    loader._wrap_epoch = _TensorEpoch
    return loader


def prefetch(iterable: Iterable[Any], depth: int = 2, *, device: Device = None) -> Prefetcher:
    """Yield the iterable's items with their host arrays as tensors on the GPU, as `gf.prefetch`.

    >>> [(x.shape, label) for x, label in gft.prefetch([(torch.ones(8, 3), "cat")])]
    [(torch.Size([8, 3]), 'cat')]
    """
    call = call_arguments(place_call(device, "device").name)
    return default_engine._prefetch(iterable, depth, call, _split_item)


def _copied(array: _core.DeviceArray) -> torch.Tensor:
    tensor: torch.Tensor = (default_engine._native or default_engine._start()).to_tensor(array)
    return tensor


def _split_item(item: Any) -> Split:
    """A tied tensor crosses once, and each crosses in the order of its memory."""
    leaves, put_together = split_host_arrays(item)
    ties = untied(leaves)
    orders = list(map(memory_order, ties.distinct))
    sent = [
        array if order is None else array.detach().permute(order)
        for array, order in zip(ties.distinct, orders, strict=True)
    ]
    ties.distinct.clear()

    def assemble(arrays: Iterable[_core.DeviceArray]) -> Any:
        tensors = [
            tensor if order is None else tensor.movedim(tuple(range(len(order))), tuple(order))
            for tensor, order in zip(map(_copied, arrays), orders, strict=True)
        ]
        return put_together(ties.tie(tensors))

    return sent, assemble


class _TensorEpoch:
    def __init__(self, epoch: _core.Epoch) -> None:
        self._epoch = epoch
        self._copiers: list[_BatchCopier] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            batch = next(self._epoch)
        except BaseException:
            self._copiers = []
            raise
        is_dict = type(batch) is dict
        arrays = batch.values() if is_dict else batch if type(batch) is tuple else (batch,)
        self._copiers = self._copiers or [_BatchCopier(array) for array in arrays]
        tensors = tuple(map(_BatchCopier.copy, self._copiers, arrays))
        if is_dict:
            return dict(zip(batch, tensors, strict=True))
        return tensors if arrays is batch else tensors[0]

    def close(self) -> None:
        """Stop reading ahead, and end the epoch."""
        self._epoch.close()
        self._copiers = []


class _BatchCopier:
    """Copies one array of each batch. Neighbours in an allocation share one copy of all of it."""

    def __init__(self, array: _core.DeviceArray) -> None:
        self._gpu = None if array.device == "cpu" else array.__dlpack_device__()[1]
        self._key: tuple[int, int] | None = None

    def copy(self, array: _core.DeviceArray) -> torch.Tensor:
        address, offset = array._place_in_allocation()
        # A copy is ordered only on the stream that was current when it was made.
        stream = 0 if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)
        if (address, stream) != self._key:
            allocation = array._allocation()
            if allocation.nbytes > _SHARED_BYTES:
                return _copied(array)
            self._block = _copied(allocation)
            self._allocation = allocation  # So no other allocation can get its address.
            self._key = address, stream
        shape = array.shape
        tensor: torch.Tensor = _sharing_storage(self._block, shape, _dense_strides(shape), offset)
        return tensor


@functools.lru_cache(maxsize=64)
def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1]
