"""The calls that compute on the way: scaling, a user's own function, and frames."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch.utils.dlpack import from_dlpack

from .. import _frames
from .._arguments import Columns, Device, DType, Method, Per, Place, checked_place
from .._engine import default_engine
from .._frames import Crop, FrameBatch
from .._operands import Data, Operand, writable
from .._scaling import ScalerBase, checked_scaler
from ._placement import Placement, named_device, place_call, side_of
from ._tensors import new_tensors, overwritten, torch_dtype
from ._transfers import upload


class _Result:
    """Where a call runs and what it writes to: `out`, or a new tensor on the side `to`."""

    def __init__(self, data: Data, out: Data | None, to: Place | None, device: Device) -> None:
        self._out = out
        side = side_of(data if out is None else out) if to is None else checked_place("to", to)
        self.where = place_call(device, side, (out, data))
        self.target = (
            new_tensors(self.where.result_place, data) if out is None else overwritten(out)
        )

    def get(self) -> Any:
        return self.target.made[0] if self._out is None else self._out


def normalize(
    data: Data,
    method: Method = "minmax",
    per: Per | None = None,
    dtype: DType | None = None,
    to: Place | None = None,
    out: Data | None = None,
    *,
    columns: Columns | None = None,
    range: tuple[float, float] | None = None,
    clip: bool = False,
    device: Device = None,
) -> Any:
    """Scale `data` by its own statistics, as `gf.normalize` does, and return a tensor.

    >>> gft.normalize(torch.tensor([2, 4, 6]))
    tensor([0.0000, 0.5000, 1.0000])
    """
    result = _Result(data, out, to, device)
    name, stream, _ = result.where
    default_engine.normalize(
        data,
        method,
        per,
        dtype,
        out=result.target,
        columns=columns,
        range=range,
        clip=clip,
        device=name,
        stream=stream,
    )
    return result.get()


def transform(
    scaler: ScalerBase,
    data: Data,
    *,
    clip: bool | None = None,
    dtype: DType | None = None,
    to: Place | None = None,
    out: Data | None = None,
    columns: Columns | None = None,
    non_blocking: bool = False,
    device: Device = None,
) -> Any:
    """Apply a fitted `gf.Scaler`, as its `transform` does, and return a tensor.

    With `out` and `non_blocking`, a call from GPU to GPU can be captured in a CUDA graph.

    >>> gft.transform(gf.Scaler().fit(torch.tensor([0, 10])), torch.tensor([5]))
    tensor([0.5000])
    """
    return _apply(scaler, data, "forward", clip, dtype, to, out, columns, non_blocking, device)


def inverse_transform(
    scaler: ScalerBase,
    data: Data,
    *,
    dtype: DType | None = None,
    to: Place | None = None,
    out: Data | None = None,
    columns: Columns | None = None,
    non_blocking: bool = False,
    device: Device = None,
) -> Any:
    """Undo `transform`.

    >>> gft.inverse_transform(gf.Scaler().fit(torch.tensor([0.0, 10.0])), torch.tensor([0.5]))
    tensor([5.])
    """
    return _apply(scaler, data, "inverse", None, dtype, to, out, columns, non_blocking, device)


def _apply(
    scaler: ScalerBase,
    data: Data,
    kind: Literal["forward", "inverse"],
    clip: bool | None,
    dtype: DType | None,
    to: Place | None,
    out: Data | None,
    columns: Columns | None,
    non_blocking: bool,
    device: Device,
) -> Any:
    if clip is None and dtype is None and to is None and columns is None:
        engine = default_engine._native or default_engine._start()
        native, named = checked_scaler(scaler)._native, named_device(device)
        scaled = engine.transform_tensor(
            native, data, out, kind == "inverse", named, bool(non_blocking)
        )
        if scaled is not None:
            return scaled
    result = _Result(data, out, to, device)
    name, stream, _ = result.where
    default_engine._transform(
        scaler, data, kind, clip, dtype, None, result.target, columns, name, stream, non_blocking
    )
    return result.get()


def map_chunks(
    data: Data,
    fn: Callable[[torch.Tensor], Data],
    out: Data | None = None,
    *,
    columns: Columns | None = None,
    chunk_rows: int | None = None,
    to: Place | None = None,
    device: Device = None,
) -> Any:
    """Run `fn` over data of any size, as `gf.map_chunks` does. It gets tensors on the GPU.

    >>> gft.map_chunks(torch.ones(3, 2), lambda chunk: chunk.sum(1))
    tensor([2., 2., 2.])
    """
    name, stream, _ = place_call(device, "device", (out, data))
    result = _Result(data, out, to, name)
    default_engine.map_chunks(
        data,
        lambda chunk: fn(from_dlpack(chunk)),
        result.target,
        columns=columns,
        chunk_rows=chunk_rows,
        device=name,
        stream=stream,
    )
    return result.get()


class Frames(_frames.Frames):
    """A `gf.Frames` whose results are tensors.

    >>> gft.Frames(width=64, height=48)(torch.zeros(2, 100, 100, 3, dtype=torch.uint8)).shape
    torch.Size([2, 3, 48, 64])
    """

    def __call__(  # type: ignore[override]
        self,
        frames: Data,
        *,
        crop: Crop = None,
        out: torch.Tensor | None = None,
        non_blocking: bool = False,
        device: Device = None,
    ) -> torch.Tensor:
        """With `out` and `non_blocking`, a call on GPU frames can be captured in a CUDA graph."""
        where = self._place(frames, out, device)
        call = where.call(non_blocking)
        if out is not None:
            self._prepare(frames, crop, writable(overwritten(out), call), call)
            return out
        made: list[torch.Tensor] = []

        def allocate(shape: Sequence[int]) -> Operand:
            dtype = torch_dtype(self._options["dtype"])
            made.append(torch.empty(shape, dtype=dtype, device=where.device))
            return writable(made[0], call)

        self._prepare(frames, crop, allocate, call)
        return made[0]

    def submit(  # type: ignore[override]
        self, frames: Data, *, crop: Crop = None, device: Device = None
    ) -> bool:
        """Queue a batch on the current stream, as `gf.Frames.submit` does."""
        name, stream, _ = self._place(frames, None, device)
        return super().submit(frames, crop=crop, device=name, stream=stream)

    def _place(self, frames: Data, out: Data | None, device: Device) -> Placement:
        first = frames[0] if isinstance(frames, list | tuple) and frames else frames
        chosen = self._device if device is None else device
        return place_call(chosen, "device", (out, first), self._engine)

    def _take(self, seconds: float) -> FrameBatch | None:
        if (batch := super()._take(seconds)) is None:
            return None
        images = upload(batch.images, non_blocking=True, device=batch.images.device)
        return batch._replace(images=images)
