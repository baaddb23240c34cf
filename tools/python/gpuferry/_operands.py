"""Turns what users pass as `data` and `out`, paths included, into what the extension module reads.

A new kind of input joins in `readable`. An operand keeps its memory alive.
"""

import abc
import functools
import operator
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import (
    CUPY,
    LEGACY_STREAM,
    TORCH,
    Call,
    DType,
    Place,
    dtype_name,
    extents_of,
    handle_of,
    is_instance,
    optional_dtype_name,
)
from ._arrow import as_source, with_index
from ._core import is_plain_tensor

type Path = str | os.PathLike[str]

#: A file, a folder or a glob, or several of those.
type Paths = Path | Sequence[Path]


def open(
    paths: Paths | Any,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    na: str | Iterable[str] = (),
    encoding: str | None = None,
    drop_empty_rows: bool = False,
    no_quotes: bool = False,
    escape: str | None = None,
    verbatim: bool = False,
    dtype: DType | None = None,
    shape: int | Sequence[int] | None = None,
    offset: int = 0,
    array: str | None = None,
) -> _core.Source:
    """Open files with options that a bare path cannot carry. Any call takes the result as `data`.

    For text, `delimiter`, `decimal`, `header` and `skip_rows` are detected unless they are given,
    and `na` adds spellings of a missing value. `encoding` is any name that iconv knows.
    `drop_empty_rows` leaves out rows that have no value. With `no_quotes` a quote is an ordinary
    character, and `escape` is one that escapes a quote. `verbatim` lets text from Parquet go to a
    CSV file with no guard against spreadsheet formulas. It is the one option that a table in memory
    takes, in place of `paths`.

    With `dtype`, a file holds nothing but elements after its first `offset` bytes, and the first
    extent of `shape` may be -1. `array` chooses one array of an npz or safetensors file.

    >>> _ = Path("prices.csv").write_text("low;high\\n1,5;?\\n")
    >>> gf.download(gf.open("prices.csv", delimiter=";", decimal=",", na="?"))
    array([[1.5, nan]])
    >>> np.arange(6, dtype=np.int16).tofile("samples.bin")
    >>> gf.load(gf.open("samples.bin", dtype="int16", shape=(-1, 2))).shape
    (3, 2)
    """
    indexed = with_index(paths)
    if (table := as_source(paths) if indexed is paths else indexed) is not None:
        others = (delimiter, decimal, header, skip_rows, encoding, escape, dtype, shape, array)
        if any(it is not None for it in others) or na or drop_empty_rows or no_quotes or offset:
            raise ValueError("a table in memory takes no option but verbatim.")
        if verbatim:
            _core.set_verbatim(table)
        return table
    if dtype is None and (shape is not None or offset != 0):
        raise ValueError("shape and offset describe a raw file, which needs a dtype too.")
    if header is not None and not isinstance(header, bool):
        raise TypeError(f"header must be True or False, not {header!r}. See also skip_rows.")
    return _core.open(
        encoded_paths(paths),
        delimiter=_letter("delimiter", delimiter),
        decimal=_letter("decimal", decimal),
        header=header,
        skip_rows=None if skip_rows is None else operator.index(skip_rows),
        na=list(map(str, na if isinstance(na, Iterable) and not isinstance(na, str) else [na])),
        encoding=encoding,
        drop_empty_rows=bool(drop_empty_rows),
        no_quotes=bool(no_quotes),
        escape=_letter("escape", escape),
        verbatim=bool(verbatim),
        dtype=optional_dtype_name(dtype),
        shape=extents_of(-1 if shape is None else shape),
        offset=operator.index(offset),
        array=array,
    )


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_paths(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and all(map(is_path, data))
    return is_path(data)


def encoded_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("the path holds a null byte.")
    return encoded


def encoded_paths(paths: Paths) -> list[bytes]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise ValueError("the list of paths is empty.")
    return [encoded_path(path) for path in listed]


def _letter(option: str, text: str | None) -> str | None:
    if text is not None and not (isinstance(text, str) and len(text) == 1 and text.isascii()):
        raise ValueError(f"{option} must be one ASCII character, not {text!r}.")
    return text


#: A NumPy array, a DLPack or CUDA-array-interface object, an Arrow stream, paths, or one of
#: gpuferry's own kinds of data.
type Data = Any

#: A DeviceArray, a NumPy array, a PyTorch tensor, a DLPack capsule, a Source, a Packed,
#: NewTensors, an output's path as bytes, or a GPU array as the tuple (address, dtype, shape,
#: strides, writable, owner).
type Operand = object

_DLPACK_GPUS = (2, 13)  # kDLCUDA and kDLCUDAManaged
_DLPACK_PINNED = 3  # kDLCUDAHost


class TwoSided(abc.ABC):
    """An array of gpuferry's own that both the host and the device can read."""

    @abc.abstractmethod
    def _on_device(self, call: Call) -> _core.DeviceArray:
        """Return the elements, up to date for a call that reads or writes them."""

    @abc.abstractmethod
    def _on_host(self) -> NDArray[Any]: ...

    # Without these `a != 0` would be True, which as an index selects every element.
    def __eq__(self, other: object) -> Any:
        return self._on_host() == other

    def __ne__(self, other: object) -> Any:
        return self._on_host() != other

    def __lt__(self, other: Any) -> Any:
        return self._on_host() < other

    def __le__(self, other: Any) -> Any:
        return self._on_host() <= other

    def __gt__(self, other: Any) -> Any:
        return self._on_host() > other

    def __ge__(self, other: Any) -> Any:
        return self._on_host() >= other

    __hash__ = object.__hash__


def readable(data: Data, call: Call) -> Operand:
    """Return an operand, and tell the call whose work it has to follow for that."""
    if type(data) is np.ndarray or type(data) is _core.DeviceArray:
        return data
    if is_plain_tensor(data):
        call[2].add(TORCH)
        return data
    if isinstance(data, _core.Source | _core.Packed):
        return data
    if isinstance(data, TwoSided):
        return data._on_device(call)
    if is_paths(data):
        return open(data)
    if (table := as_source(data)) is not None:
        return table
    if getattr(data, "requires_grad", False) is True:
        return readable(data.detach(), call)
    operand = _shared(resolved(data, call), call)
    if operand is not None:
        return operand
    array = np.asarray(data)
    if array.dtype.kind in "OSU" and not hasattr(data, "__array__"):
        raise TypeError(
            f"the data must be a numeric array, a table or a path, not {type(data).__name__}."
        )
    return array


def readable_on_host(data: Data, call: Call) -> Operand:
    """The same for a call that takes host arrays only."""
    return data._on_host() if isinstance(data, TwoSided) else readable(data, call)


def writable(out: Data, call: Call) -> Operand:
    """The same for an operand that the call overwrites."""
    if type(out) is np.ndarray or type(out) is _core.DeviceArray:
        return out
    if is_plain_tensor(out) and not out.requires_grad:  # Autograd would not learn of the change.
        call[2].add(TORCH)
        return out
    if type(out) is _core.NewTensors:
        return out
    if isinstance(out, TwoSided):
        return out._on_device(call)
    if is_path(out):
        return encoded_path(out)
    if is_instance(out, "jax", "Array"):
        raise ValueError("out is read-only, as every JAX array is.")
    if is_instance(out, "pyarrow", "Array"):  # Its capsule is of a DLPack that cannot say so.
        raise ValueError("out is read-only, as every Arrow array is.")
    if is_negated(out):
        raise ValueError("out has PyTorch's negative bit or conjugate bit set. Give one without.")
    operand = _shared(out, call)
    if operand is None:
        raise TypeError(f"out must be an array or a path, not {type(out).__name__}.")
    return operand


def operands(data: Data, out: Data | None, call: Call) -> tuple[Operand, Operand | None]:
    if out is None:
        return readable(data, call), None
    target = writable(out, call)
    if type(target) is bytes and is_paths(data):  # A folder may hold the output of an earlier run.
        return _core.open_for(encoded_paths(data), target), target
    return readable(with_index(data, target) if type(target) is bytes else data, call), target


@functools.cache
def _waiting_engine() -> _core.Engine:
    return _core.Engine("", 1, None, None, None, None)


os.register_at_fork(after_in_child=_waiting_engine.cache_clear)


def wait_for_users(operand: Operand, call: Call) -> None:
    """Wait for the work that a call on the operand would follow. It keeps no user's engine."""
    _waiting_engine().wait_for_users(operand, ("", *call[1:4], False))


def is_negated(data: Data) -> bool:
    """Whether it is a tensor whose memory has other signs than its values, as `z.conj()`."""
    return is_instance(data, "torch", "Tensor") and (data.is_neg() or data.is_conj())


def resolved(data: Data, call: Call) -> Data:
    """Return the data, or for such a tensor a copy with its values. PyTorch makes that."""
    if not is_negated(data):
        return data
    tensor = data.detach()
    stored = sys.modules["torch"]._neg_view(tensor) if tensor.is_neg() else tensor
    wait_for_users(_shared(stored.conj() if stored.is_conj() else stored, call), call)
    return tensor.resolve_neg().resolve_conj()


def may_change_on_gpu(data: Data) -> bool:
    """Whether it is an array for which `readable` has more to do each time that it is read."""
    if isinstance(data, np.ndarray | _core.DeviceArray) or is_instance(data, "pyarrow", "Array"):
        return False
    protocols = "__dlpack__", "__cuda_array_interface__"
    return isinstance(data, TwoSided) or any(hasattr(data, name) for name in protocols)


def place_of(data: Data) -> Place | None:
    """Return where it is, if it is a dense array of a type that a DeviceArray can have."""
    if isinstance(data, np.ndarray):
        return "host" if _is_known_type(data.dtype) else None
    if is_instance(data, "torch", "Tensor"):
        is_dense = data.layout is sys.modules["torch"].strided and not data.is_nested
        if not (is_dense and _is_known_type(data.dtype)):
            return None
        return "host" if data.is_cpu else "device" if data.is_cuda else None
    if isinstance(data, type):
        return None
    if hasattr(data, "__dlpack_device__"):
        return "device" if data.__dlpack_device__()[0] in _DLPACK_GPUS else "host"
    return "device" if hasattr(data, "__cuda_array_interface__") else None


@functools.lru_cache(maxsize=128, typed=True)
def _is_known_type(dtype: Any) -> bool:
    name = dtype.name if isinstance(dtype, np.dtype) else dtype_name(dtype)
    return name in _core.dtype_names


def _shared(data: Data, call: Call) -> Operand | None:
    """Return an operand over the object's own memory, if it has one."""
    if isinstance(data, np.ndarray):
        if is_instance(data, "numpy.ma", "MaskedArray"):
            raise TypeError("a masked array would lose its mask. Pass data.filled(np.nan).")
        return data
    if hasattr(data, "__dlpack__") and hasattr(data, "__dlpack_device__"):
        return _from_dlpack(data, call)
    if (fields := getattr(data, "__cuda_array_interface__", None)) is not None:
        return _from_cuda_array_interface(data, fields, call)
    return None


def _from_dlpack(data: Data, call: Call) -> Operand:
    stream, producers = call[1:3]
    device_type, ordinal = data.__dlpack_device__()
    if device_type not in _DLPACK_GPUS:
        if device_type == _DLPACK_PINNED and is_instance(data, "torch", "Tensor"):
            producers.add(TORCH)
        return _capsule_of(data)
    # The engine follows these two itself. Their own ordering would spoil a graph's capture.
    if is_instance(data, "torch", "Tensor"):
        producers.add(TORCH)
        with sys.modules["torch"].cuda.device(ordinal):
            return _capsule_of(data, stream=-1)
    if is_instance(data, "cupy", "ndarray"):
        producers.add(CUPY)
        return _capsule_of(data, stream=-1)
    try:
        return _capsule_of(data, stream=stream or LEGACY_STREAM)
    except Exception:  # Every producer takes None, which stands for the legacy stream.
        producers.add(0)
        return _capsule_of(data, stream=None)


def _capsule_of(data: Data, **stream: int | None) -> Operand:
    try:
        return data.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # A producer from before DLPack 1.0.
        return data.__dlpack__(**stream)


def _from_cuda_array_interface(data: Data, fields: dict[str, Any], call: Call) -> Operand:
    if fields.get("mask") is not None:
        raise TypeError("a masked GPU array would lose its mask. Fill it with NaN first.")
    if (stream := fields.get("stream")) is not None:
        call[2].add(handle_of(stream))
    address, read_only = fields["data"]
    # The interface has no name for bfloat16. gpuferry and PyTorch give it as two raw bytes.
    dtype = "bfloat16" if fields["typestr"] == "<V2" else dtype_name(fields["typestr"])
    strides = tuple(fields.get("strides") or ())
    return address, dtype, tuple(fields["shape"]), strides, not read_only, data
