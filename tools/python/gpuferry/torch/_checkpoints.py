"""Loads checkpoints into tensors, and saves trees of them."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from .. import _checkpoints
from .._arguments import Columns, Device, DType, column_keys
from .._checkpoints import Slices, selection_of
from .._engine import Size, default_engine
from .._operands import Data, Path, encoded_paths, is_paths
from .._trees import is_branch, map_leaves, named_leaves
from ._placement import named_device, place_call
from ._tensors import new_tensors, overwritten
from ._transfers import upload


def load(
    data: Data,
    dtype: DType | None = None,
    *,
    columns: Columns | None = None,
    out: Any = None,
    slices: Slices | None = None,
    strict: bool = True,
    device: Device = None,
) -> Any:
    """Read files onto the GPU, as `gf.load` does. A checkpoint gives a dict of tensors.

    `out` may be a model's state dict, whose tensors may be on the CPU and on several GPUs.

    >>> model = torch.nn.Linear(2, 3)
    >>> gft.save(model.state_dict(), "model.safetensors")
    >>> model.load_state_dict(gft.load("model.safetensors"), assign=True)
    <All keys matched successfully>
    """
    columns = column_keys(columns) or None  # It may be an iterator.
    if is_paths(data):
        engine = default_engine._native or default_engine._start()
        paths, selection = encoded_paths(data), selection_of(dtype, columns, slices)
        if out is None:
            where = place_call(device, "device")
            return engine.load(paths, new_tensors("device"), selection, where.call())
        named = named_device(device)
        if engine.load_tensors(paths, out, selection, bool(strict), named) is not None:
            return out
    if not is_branch(type(out)) and not slices:
        return upload(data, dtype, out, columns=columns, device=device)
    name, stream, _ = place_call(device, "host", _leaves(out))
    options: dict[str, Any] = {"columns": columns, "slices": slices, "strict": strict}
    targets = map_leaves(overwritten, out)
    default_engine.load(data, dtype, out=targets, device=name, stream=stream, **options)
    return out


def save(
    arrays: Any,
    path: Path,
    metadata: Mapping[str, str] | None = None,
    shard_size: Size | None = None,
) -> None:
    """Write a tree of tensors as `gf.save` does. The metadata's "format" is "pt" by default.

    >>> gft.save(torch.nn.Linear(2, 3).state_dict(), "model/", shard_size="5GB")
    """
    _save(arrays, path, metadata, shard_size, True)


def save_async(
    arrays: Any,
    path: Path,
    metadata: Mapping[str, str] | None = None,
    shard_size: Size | None = None,
) -> Future[None]:
    """The same, but return a future as soon as the values have been copied to the host.

    >>> gft.save_async({"step": torch.tensor(7)}, "state.safetensors").result()
    """
    return _checkpoints.future_of(_save(arrays, path, metadata, shard_size, False))


def _save(
    tree: Any, path: Path, metadata: Mapping[str, str] | None, shard_size: Size | None, waits: bool
) -> Any:
    call = place_call(None, "host", _leaves(tree)).call()
    texts = {"format": "pt", **(metadata or {})}
    return _checkpoints.save(default_engine._start(), tree, path, texts, shard_size, waits, call)


def _leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree)]
