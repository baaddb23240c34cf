"""The engine, which has every call as a method."""

import atexit
import contextlib
import functools
import numbers
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _checkpoints, _core
from ._arguments import (
    Call,
    Columns,
    Device,
    DType,
    Form,
    Method,
    Per,
    Place,
    Producer,
    Stream,
    call_arguments,
    checked_place,
    column_keys,
    device_name,
    dtype_name,
    extents_of,
    optional_dtype_name,
    optional_pair,
    transfer_form,
)
from ._arrow import without_names
from ._batch_form import ForArrays, batch_form
from ._checkpoints import Slices
from ._core import DeviceArray, GpuInfo, MemoryUse, Packed, Plan, RunReport, Stats
from ._forks import restart_after_fork
from ._futures import Finished, Task, TaskFuture, print_unheard
from ._loaders import Batches
from ._managed import ManagedArray
from ._many import dtype_in_tree, is_array, name_in, paired_with, queue_downloads, transfer_tree
from ._operands import (
    Data,
    Operand,
    Path,
    TwoSided,
    encoded_path,
    encoded_paths,
    is_path,
    is_paths,
    operands,
    readable,
    readable_on_host,
    writable,
)
from ._prefetch import Prefetcher, split_host_arrays, upload_ahead
from ._scaling import ScalerBase, checked_scaler, labelled_row, may_have_labels
from ._trees import Split, is_branch, take_apart

#: Bytes, or a text such as "64MiB".
type Size = int | str


class FitOptions(TypedDict, total=False):
    columns: Columns | None
    device: Device
    stream: Stream


class TransformOptions(FitOptions, total=False):
    dtype: DType | None
    to: Place | None
    out: Data | None


class QueuedTransformOptions(TransformOptions, total=False):
    non_blocking: bool


_MAX_BYTES = 2**62


class Engine:
    """Owns the threads, streams and pools that move data. Any number of threads may call it.

    `device` is "auto", "cpu", "cuda", "cuda:N", "cuda:all" or a list of GPUs. `host_memory` and
    `device_memory` cap working memory, `chunk` is what one step takes, and `result_cache` caps the
    freed host results kept for reuse; each is in bytes, or a text such as "64MiB". An option that
    is left out is read from GPUFERRY_DEVICE, GPUFERRY_THREADS and so on.

    A call returns once its result is complete and its input may be overwritten, unless it is given
    `non_blocking`. Its `device` overrides the engine's, and it uses GPU or pinned memory only
    after the work on its `stream`, by default on the current streams of PyTorch and CuPy.

    >>> with gf.Engine(device="cpu", threads=2, host_memory="64MiB") as engine:
    ...     engine.upload(np.arange(3)).device
    'cpu'
    """

    def __init__(
        self,
        device: Device = None,
        threads: int | None = None,
        host_memory: Size | None = None,
        device_memory: Size | None = None,
        *,
        chunk: Size | None = None,
        result_cache: Size | None = None,
    ) -> None:
        self._configure(device, threads, (chunk, host_memory, device_memory, result_cache))
        self._start()

    @classmethod
    def _unstarted(cls) -> Self:
        engine = cls.__new__(cls)
        engine._configure(None, None, (None,) * 4)
        return engine

    def _configure(
        self, device: Device, threads: int | None, sizes: tuple[Size | None, ...]
    ) -> None:
        self._device = device_name(device)
        self._threads = None if threads is None else operator.index(threads)
        self._sizes = [None if size is None else str(size) for size in sizes]
        self._closed = False
        self._after_fork()
        restart_after_fork(self)

    def _after_fork(self) -> None:
        self._native: _core.Engine | None = None
        self._lock = threading.Lock()

    def _start(self) -> _core.Engine:
        with self._lock:
            if self._closed:
                raise ValueError("this engine is closed. Make a new one.")
            if self._native is None:
                self._native = _core.Engine(self._device, self._threads, *self._sizes)
                self._device = self._device or os.environ.get("GPUFERRY_DEVICE", "")
                _started.add(self)
            return self._native

    def _device_name(self) -> str:
        """Return the device of a call that names none. It is empty for "auto"."""
        if self._native is None:
            self._start()
        return self._device

    def close(self) -> None:
        """End the engine's threads and free its idle memory, once its running calls are done.

        It first does as `synchronize` does. Its results stay valid. A later call is an error.
        """
        with self._lock:
            self._closed = True
            native, self._native = self._native, None
        if native is not None:
            native.synchronize(call_arguments())

    def synchronize(self) -> None:
        """Wait for the calls that did not wait and for `save_async`. Raise the oldest late error.

        >>> d = gf.upload(np.ones(3), non_blocking=True)
        >>> gf.synchronize()
        """
        self._start().synchronize(call_arguments())

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def upload(
        self,
        data: Data,
        dtype: DType | None = None,
        out: Data | None = None,
        *,
        columns: Columns | None = None,
        range: tuple[float, float] | None = None,
        compress: bool | None = None,
        non_blocking: bool = False,
        device: Device = None,
        stream: Stream = None,
    ) -> DeviceArray:
        """Copy `data` to the GPU, as `dtype` if that is given. With `out`, fill and return that.

        For "uint8", `range` gives the values that become 0 and 255. Integers of small range cross
        in fewer bytes, losslessly, while that is faster: `compress` makes it always or never.

        With `non_blocking` it does not wait for queued GPU work, and later work waits for it.
        Pageable `data` may be overwritten at once. Pinned `data` is borrowed until the result is
        ready.

        >>> gf.upload(np.ones((4, 2)), dtype="float32").nbytes
        32
        """
        call = call_arguments(device, stream, non_blocking)
        form = transfer_form(dtype, columns, range, compress)
        result: DeviceArray = self._transfer(data, out, form, "device", call)
        return result

    def download(
        self,
        data: Data,
        dtype: DType | None = None,
        out: Data | None = None,
        *,
        columns: Columns | None = None,
        range: tuple[float, float] | None = None,
        compress: bool | None = None,
        device: Device = None,
        stream: Stream = None,
    ) -> NDArray[Any]:
        """Copy a GPU array or any other `data` to NumPy, as `dtype` if that is given.

        With `out`, an array or a path, fill and return that. For "uint8", `range` gives the values
        that become 0 and 255. `compress` has the GPU pack the data for the link, losslessly, which
        pays for masks, labels and sparse results.

        >>> gf.download(gf.upload(np.arange(3)))
        array([0, 1, 2])
        """
        form = transfer_form(dtype, columns, range, compress)
        result: NDArray[Any] = self._transfer(
            data, out, form, "host", call_arguments(device, stream)
        )
        return result

    def download_async(
        self,
        data: Data,
        out: Data | None = None,
        *,
        dtype: DType | None = None,
        device: Device = None,
        stream: Stream = None,
    ) -> Future[Any]:
        """Queue a download of an array or a tree of them, and return a future of the result.

        It takes the values as they are at this point of the stream, so later work may overwrite
        `data`. The call blocks only where the result is too large for pinned memory.

        >>> gf.download_async({"loss": gf.upload(np.ones(2))}).result()
        {'loss': array([1., 1.])}
        """
        call = call_arguments(device, stream)
        if is_paths(data) or not is_branch(type(data)):
            task = self._queue_download(data, out, dtype, call)
            return TaskFuture([task], lambda results: results[0] if out is None else out)
        if out is not None:
            pairs, name_of = paired_with(data, out, dtype), functools.partial(name_in, data)
            tasks = queue_downloads(self._native or self._start(), *pairs, name_of, call)
            return TaskFuture(tasks, lambda _: out)
        arrays, put_together = take_apart(data, is_array)
        tasks = [self._queue_download(x, None, dtype_in_tree(x, dtype), call) for x in arrays]
        return TaskFuture(tasks, put_together)

    def _queue_download(self, data: Data, out: Data, dtype: DType | None, call: Call) -> Task:
        engine, form = self._native or self._start(), transfer_form(dtype)
        task = engine.download_async(*operands(data, out, call), form, call)
        return task or Finished(self._transfer(data, out, form, "host", call))

    def _transfer(self, data: Data, out: Data, form: Form, to: Place, call: Call) -> Any:
        engine = self._native or self._start()
        if out is None:
            if type(data) is np.ndarray:
                return engine.transfer(data, form, to, call)
            if form[0] in (None, "float32") and not form[1]:
                data = without_names(data)
            return engine.transfer(readable(data, call), form, to, call)
        source, target = operands(data, out, call)
        # As a device array it brings the streams that have to be waited for.
        place = "device" if isinstance(out, TwoSided) else to
        engine.transfer_into(source, target, form, place, call)
        return out

    def upload_many(
        self,
        arrays: Any,
        out: Any = None,
        dtype: DType | None = None,
        *,
        non_blocking: bool = False,
        device: Device = None,
        stream: Stream = None,
    ) -> Any:
        """Send a tree of host arrays in one transfer, and return the same tree of DeviceArrays.

        A tree is a nest of dicts, lists, tuples and dataclasses. Other leaves pass through. `dtype`
        converts the floats of 16 bits or more. With `out`, a tree of the same keys, fill and return
        that. `non_blocking` is as for `upload`.

        >>> gf.upload_many({"weight": np.ones((2, 3)), "bias": np.ones(2)})["bias"].shape
        (2,)
        """
        call = call_arguments(device, stream, non_blocking)
        return transfer_tree(self._native or self._start(), arrays, out, dtype, "device", call)

    def download_many(
        self,
        arrays: Any,
        out: Any = None,
        dtype: DType | None = None,
        *,
        device: Device = None,
        stream: Stream = None,
    ) -> Any:
        """Bring a tree of arrays to NumPy in one transfer. The options are those of `upload_many`.

        >>> gf.download_many({"step": 3, "bias": gf.upload(np.ones(2))})
        {'step': 3, 'bias': array([1., 1.])}
        """
        call = call_arguments(device, stream)
        return transfer_tree(self._native or self._start(), arrays, out, dtype, "host", call)

    def copy_rows(
        self,
        source: Data,
        out: Data,
        source_rows: Data | None = None,
        out_rows: Data | None = None,
        *,
        non_blocking: bool = False,
        device: Device = None,
        stream: Stream = None,
    ) -> Any:
        """Do `out[out_rows] = source[source_rows]` between any two of host and GPU memory.

        The indices may be on either too, and None stands for all rows in order. One that is out of
        range, or repeated in `out_rows`, is an error. It returns `out`.

        >>> gf.copy_rows(np.array([[1], [2], [3]]), np.zeros((2, 1), int), source_rows=[2, 0])
        array([[3],
               [1]])
        """
        call = call_arguments(device, stream, non_blocking)
        engine = self._native or self._start()
        rows = [None if each is None else readable(each, call) for each in (source_rows, out_rows)]
        if is_path(out):
            raise TypeError("out must be an array, not a path.")
        engine.copy_rows(readable(source, call), writable(out, call), rows[0], rows[1], call)
        return out

    def load(
        self,
        data: Data,
        dtype: DType | None = None,
        *,
        columns: Columns | None = None,
        out: Any = None,
        slices: Slices | None = None,
        strict: bool = True,
        device: Device = None,
        stream: Stream = None,
    ) -> Any:
        """Read files onto the GPU, as `dtype` if that is given.

        safetensors and npz files give a dict of DeviceArrays, from which `columns` chooses by name.
        Anything else gives one DeviceArray, as `upload` does.

        With `out`, such as a model's state dict, fill and return that. Unless `strict`, only the
        names that both sides have are loaded. `slices` gives an index for some names, as
        `np.s_[:, :768]`, and only that part of each is read.

        >>> np.savez("weights.npz", weight=np.ones((2, 3)), bias=np.ones(2))
        >>> {name: array.shape for name, array in gf.load("weights.npz").items()}
        {'weight': (2, 3), 'bias': (2,)}
        """
        call = call_arguments(device, stream)
        selection = _checkpoints.selection_of(dtype, columns, slices)
        engine = self._native or self._start()
        if is_paths(data) and out is None:
            return engine.load(encoded_paths(data), None, selection, call)
        if is_paths(data) and is_branch(type(out)):
            _checkpoints.load_into(engine, data, out, selection, strict, call)
            return out
        if slices or is_branch(type(out)):
            raise ValueError(
                "for slices or several outputs, give a checkpoint's path and a dict as out."
            )
        _, keys, _ = selection  # `columns` may be an iterator, and is used up.
        return self._transfer(data, out, transfer_form(dtype, keys or None), "device", call)

    def save(
        self,
        arrays: Any,
        path: Path,
        metadata: Mapping[str, str] | None = None,
        shard_size: Size | None = None,
        *,
        stream: Stream = None,
    ) -> None:
        """Write a tree of arrays on any device as safetensors. Nested keys are joined with dots.

        With `shard_size` the path is a folder of shards and their index. An old checkpoint is
        replaced only once the new one is whole.

        >>> gf.save({"layer": {"bias": gf.upload(np.ones(2))}}, "model.safetensors")
        >>> list(gf.load("model.safetensors"))
        ['layer.bias']
        """
        engine = self._native or self._start()
        call = call_arguments(None, stream)
        _checkpoints.save(engine, arrays, path, metadata, shard_size, True, call)

    def save_async(
        self,
        arrays: Any,
        path: Path,
        metadata: Mapping[str, str] | None = None,
        shard_size: Size | None = None,
        *,
        stream: Stream = None,
    ) -> Future[None]:
        """The same, but return a future as soon as the values have been copied to the host.

        >>> gf.save_async({"bias": np.ones(2)}, "model.safetensors").result()
        """
        engine, call = self._native or self._start(), call_arguments(None, stream)
        saving = _checkpoints.save(engine, arrays, path, metadata, shard_size, False, call)
        return _checkpoints.future_of(saving)

    def pack(
        self,
        data: Data,
        dtype: DType | None = None,
        columns: Columns | None = None,
        *,
        device: Device = None,
        stream: Stream = None,
    ) -> Packed:
        """Compress `data` losslessly, as `dtype` if that is given, for sending it many times.

        Calls take the result as `data`. It crosses the link packed, and the GPU unpacks it.

        >>> x = np.arange(100_000) % 10
        >>> packed = gf.pack(x)
        >>> packed.nbytes < x.nbytes / 8, np.array_equal(gf.download(gf.upload(packed)), x)
        (True, True)
        """
        engine = self._native or self._start()
        call = call_arguments(device, stream)
        name, chosen = optional_dtype_name(dtype), column_keys(columns)
        return engine.pack(readable(data, call), name, chosen, call)

    def managed_empty(
        self,
        shape: int | Sequence[int],
        dtype: DType,
        preferred: Place | None = None,
        accessed_by: Place | Iterable[Place] = (),
        read_mostly: bool = False,
        *,
        device: Device = None,
        stream: Stream = None,
    ) -> ManagedArray:
        """Return an uninitialized array in unified memory, or with no GPU in ordinary memory.

        The options are advice, and change no result. The pages should stay on the `preferred` side,
        the sides in `accessed_by` reach them without a fault, and with `read_mostly` both sides may
        hold a copy. More than the GPU has free is a MemoryError.

        >>> gf.managed_empty((2, 3), "float32", preferred="device", device="cpu").shape
        (2, 3)
        """
        engine = self._native or self._start()
        sides = [accessed_by] if isinstance(accessed_by, str) else accessed_by
        advice = (
            None if preferred is None else checked_place("preferred", preferred),
            [checked_place("accessed_by", side) for side in sides],
            bool(read_mostly),
        )
        call = call_arguments(device, stream)
        made = engine.managed_empty(extents_of(shape), dtype_name(dtype), *advice, call)
        return ManagedArray(*made)

    def pinned_empty(self, shape: int | Sequence[int], dtype: DType) -> NDArray[Any]:
        """Return an uninitialized NumPy array that transfers read and write without staging.

        >>> gf.pinned_empty((2, 3), "float32").shape
        (2, 3)
        """
        engine = self._native or self._start()
        return engine.pinned_empty(extents_of(shape), dtype_name(dtype))

    @contextlib.contextmanager
    def pinned[Array](self, array: Array) -> Iterator[Array]:
        """Pin a host array for the length of a `with` block.

        Pinning takes longer than one transfer, so it pays only for an array that is sent often.
        Pins are counted, so blocks may nest and overlap. A read-only memory map can be pinned too.

        >>> x = np.zeros(1000)
        >>> with gf.pinned(x):
        ...     d = gf.upload(x)
        """
        engine = self._native or self._start()
        operand = readable_on_host(array, call_arguments())
        registration = engine.pin(operand)
        try:
            yield array
        finally:
            del registration

    def stats(
        self,
        data: Data,
        per: Per | None = None,
        columns: Columns | None = None,
        *,
        device: Device = None,
        stream: Stream = None,
    ) -> Stats:
        """Return count, min, max, sum, mean and deviation, skipping NaN.

        `per` defaults to "column" for two dimensions, else to "array". `columns` chooses some.

        >>> gf.stats(np.array([[1.0, 10.0], [3.0, np.nan]])).mean
        array([ 2., 10.])
        """
        engine = self._native or self._start()
        call = call_arguments(device, stream)
        return engine.stats(readable(data, call), per, column_keys(columns), call)

    def normalize(
        self,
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
        stream: Stream = None,
    ) -> Any:
        """Scale `data` by its own statistics, as scikit-learn's scalers do. NaN is kept.

        `method` is "minmax", "zscore", "maxabs" or "robust".

        The result is a NumPy array if `to` is "host" and a DeviceArray if it is "device"; by
        default it is where `data` is. Or it goes into `out`: an array, `data` itself, or a path.
        `range` is what minmax maps to, and `clip` holds minmax and maxabs to their range.

        >>> gf.normalize(np.array([2, 4, 6]), range=(-1, 1))
        array([-1.,  0.,  1.], dtype=float32)
        """
        engine = self._native or self._start()
        call = call_arguments(device, stream)
        source, target = operands(data, out, call)
        name, chosen = optional_dtype_name(dtype), column_keys(columns)
        range = optional_pair("range", range)
        result = engine.normalize(
            source, target, str(method), per, name, to, range, bool(clip), chosen, call
        )
        return result if out is None else out

    def fit[S: ScalerBase](self, scaler: S, data: Data, **options: Unpack[FitOptions]) -> S:
        """`scaler.fit(data)` on this engine.

        >>> gf.Engine("cpu").fit(gf.Scaler("zscore"), np.array([1.0, 5.0])).scales
        array([2.])
        """
        return self._fit(scaler, data, False, **options)

    def partial_fit[S: ScalerBase](self, scaler: S, data: Data, **options: Unpack[FitOptions]) -> S:
        """`scaler.partial_fit(data)` on this engine."""
        return self._fit(scaler, data, True, **options)

    def fit_transform(
        self, scaler: ScalerBase, data: Data, **options: Unpack[TransformOptions]
    ) -> Any:
        """`scaler.fit_transform(data)` on this engine."""
        return self._transform(scaler, data, "fit", None, **options)

    def transform(
        self,
        scaler: ScalerBase,
        data: Data,
        *,
        clip: bool | None = None,
        **options: Unpack[QueuedTransformOptions],
    ) -> Any:
        """`scaler.transform(data)` on this engine."""
        return self._transform(scaler, data, "forward", clip, **options)

    def inverse_transform(
        self, scaler: ScalerBase, data: Data, **options: Unpack[QueuedTransformOptions]
    ) -> Any:
        """`scaler.inverse_transform(data)` on this engine."""
        return self._transform(scaler, data, "inverse", None, **options)

    def _fit[S: ScalerBase](
        self,
        scaler: S,
        data: Data,
        partial: bool,
        /,
        columns: Columns | None = None,
        device: Device = None,
        stream: Stream = None,
    ) -> S:
        engine = self._native or self._start()
        call, chosen = call_arguments(device, stream), column_keys(columns)
        with checked_scaler(scaler)._fitting:
            row = labelled_row(data, scaler.names, []) if partial and scaler.is_fitted else None
            source = readable(data if row is None else row[None], call)
            scaler._native = engine.fit(scaler._native, source, chosen, partial, call)
        return scaler

    def _transform(
        self,
        scaler: ScalerBase,
        data: Data,
        kind: Literal["fit", "forward", "inverse"],
        clip: bool | None,
        /,
        dtype: DType | None = None,
        to: Place | None = None,
        out: Data | None = None,
        columns: Columns | None = None,
        device: Device = None,
        stream: Stream = None,
        non_blocking: bool = False,
    ) -> Any:
        engine = self._native or self._start()
        call = call_arguments(device, stream, non_blocking)
        native = checked_scaler(scaler)._native
        chosen = column_keys(columns)
        if kind != "fit" and may_have_labels(data):
            names = native.names()
            if (row := labelled_row(data, names, chosen)) is not None:
                data = row
                if chosen:
                    places = {name: str(n) for n, name in reversed(list(enumerate(names)))}
                    native, chosen = native.with_names([]), [places[name] for name in chosen]
        source, target = operands(data, out, call)
        job = source, target, chosen, optional_dtype_name(dtype), to
        if kind == "fit":
            with scaler._fitting:
                scaler._native, result = engine.fit_transform(native, *job, call)
        else:
            clips = None if clip is None else bool(clip)
            result = engine.transform(native, *job, clips, kind == "inverse", call)
        return result if out is None else out

    def batches(
        self,
        data: Data,
        batch_size: int,
        *,
        columns: ForArrays[Columns] = None,
        scaler: ForArrays[ScalerBase] = None,
        dtype: ForArrays[DType] = None,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_rows: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        even: bool = True,
        cache: bool = False,
        device: Device = None,
        stream: Stream = None,
    ) -> Batches:
        """Return a loader that yields `data` on the GPU, `batch_size` rows at a time, read ahead.

        A dict as `data` gives a dict of arrays, one from each input. So does a dict as `columns`,
        from one read; a bare name in it gives one dimension. Each array has the type of its own
        columns. `scaler` and `dtype` are then dicts too, with any of those keys. Tuples give
        tuples in the same way, with None for an array that stays as it is.

        `shuffle` gives each epoch an order of its own, which follows from `seed`. Files are
        shuffled in blocks, and then in a window of `shuffle_rows`. Each `rank` of `world_size` gets
        an equal share, for which some repeat a row, unless `drop_last` leaves out what remains
        after the last full batch. With `even=False` each row goes to exactly one rank, as
        evaluation needs. `cache` keeps the rank's rows on the GPU.

        The loader borrows `data`, which must not change during an epoch.

        >>> features, labels = np.arange(10.0).reshape(5, 2), np.arange(5)
        >>> scaler = gf.Scaler("zscore").fit(features)
        >>> for x, y in gf.batches((features, labels), 3, scaler=(scaler, None), shuffle=True):
        ...     print(x.shape, y.shape)
        (3, 2) (3,)
        (2, 2) (2,)
        >>> batch = next(iter(gf.batches(features, 3, columns={"x": [0, 1], "y": 1})))
        >>> batch["x"].shape, batch["y"].shape
        ((3, 2), (3,))
        """
        form = batch_form(data, columns, scaler, dtype)
        call = call_arguments(device, stream)

        def make(sources: list[Operand]) -> _core.Batches:
            return self._start().batches(
                sources,
                form.arrays,
                form.is_tuple,
                form.keys,
                call,
                batch_size=operator.index(batch_size),
                shuffle=bool(shuffle),
                seed=operator.index(seed) % 2**64,
                shuffle_rows=None if shuffle_rows is None else operator.index(shuffle_rows),
                rank=operator.index(rank),
                world_size=operator.index(world_size),
                drop_last=bool(drop_last),
                even=bool(even),
                cache=bool(cache),
            )

        return Batches(make, form.inputs, call)

    def prefetch(
        self,
        iterable: Iterable[Any],
        depth: int = 2,
        *,
        device: Device = None,
        stream: Stream = None,
    ) -> Prefetcher:
        """Yield the iterable's items with their host arrays uploaded, up to `depth` items ahead.

        An item is an array, or a nest of dicts, lists, tuples and dataclasses, whose classes are
        kept. Other values pass through. The iterable runs on another thread, and may reuse an array
        as soon as it is resumed. A DataLoader or a list can be passed over again and again.

        >>> for x, label in gf.prefetch([(np.ones((8, 3)), "cat")]):
        ...     print(x.shape, label)
        (8, 3) cat
        """
        return self._prefetch(iterable, depth, call_arguments(device, stream), split_host_arrays)

    def _prefetch(
        self, iterable: Iterable[Any], depth: int, call: Call, split: Callable[[Any], Split]
    ) -> Prefetcher:
        upload = functools.partial(upload_ahead, self._start, operator.index(depth), call, split)
        return Prefetcher(iterable, upload)

    def map_chunks(
        self,
        data: Data,
        fn: Callable[[DeviceArray], Data],
        out: Data | None = None,
        *,
        columns: Columns | None = None,
        chunk_rows: int | None = None,
        to: Place | None = None,
        device: Device = None,
        stream: Stream = None,
    ) -> Any:
        """Run `fn` over data of any size, some rows at a time, with the copies overlapped.

        `fn` gets each row once, in order, in a DeviceArray of its own. It returns an array with as
        many rows, made on its framework's current stream. `to` and `out` are as for `normalize`.
        On a GPU, `fn` could be `lambda d: torch.from_dlpack(d).sum(1)`.

        >>> gf.map_chunks(np.ones((3, 2)), lambda d: np.asarray(d).sum(1), device="cpu")
        array([2., 2., 2.])
        """
        engine = self._native or self._start()

        def step(chunk: DeviceArray) -> tuple[Operand, set[Producer]]:
            output = fn(chunk)
            if output is None or is_paths(output):
                raise TypeError(f"fn must return an array, and returned {output!r}.")
            reading = call_arguments()
            return readable(output, reading), reading[2]

        call = call_arguments(device, stream)
        source, target = operands(data, out, call)
        result = engine.map_chunks(source, step, target, chunk_rows, to, column_keys(columns), call)
        return result if out is None else out

    def for_each_chunk(
        self,
        data: Data,
        fn: Callable[[DeviceArray], object],
        *,
        columns: Columns | None = None,
        chunk_rows: int | None = None,
        device: Device = None,
        stream: Stream = None,
    ) -> None:
        """Call `fn` on data of any size, some rows at a time, for a reduction of your own.

        `fn` gets each row once, in order, in a DeviceArray that it may keep. Its work on its
        framework's current stream is done before the next call of `fn`, and when this returns.
        All chunks go to one device. On a GPU, `fn` could be
        `lambda d: total.add_(torch.from_dlpack(d).sum(0))`.

        >>> sums = []
        >>> gf.for_each_chunk(np.ones(5), lambda d: sums.append(gf.download(d).sum()), chunk_rows=3)
        >>> print(*sums)
        3.0 2.0
        """
        engine = self._native or self._start()
        call = call_arguments(device, stream)
        engine.for_each_chunk(readable(data, call), fn, chunk_rows, column_keys(columns), call)

    def plan(
        self,
        data: Data | int,
        method: Method = "minmax",
        *,
        call: Literal["normalize", "stats", "transform"] = "normalize",
        to: Place = "host",
        pinned: bool = False,
        kernel_ms: float | None = None,
        device: Device = None,
    ) -> Plan:
        """Predict a call's time on the CPU and the GPU, for `data` or so many bytes of float32.

        `pinned` says that the host's memory is. `kernel_ms` is a kernel of your own, to set
        against the upload. The first plan on a machine calibrates it.

        >>> plan = gf.Engine("cpu", host_memory="1MiB").plan(2**30, "zscore")
        >>> plan.warm.device, plan.warm.cpu_seconds > 0
        ('cpu', True)
        """
        engine = self._start()
        how = call_arguments(device, None)
        size = int(data) if isinstance(data, numbers.Integral) else None
        if size is not None and not 0 <= size <= _MAX_BYTES:
            raise ValueError(f"no array has {size} bytes.")
        source = readable(data, how) if size is None else None
        seconds = None if kernel_ms is None else float(kernel_ms) / 1e3
        return engine.plan(
            source, size or 0, str(call), str(method), str(to), bool(pinned), seconds, how
        )

    def calibrate(self, *, device: Device = None) -> None:
        """Time the CPU and the GPU anew, for some seconds.

        "auto" goes by the result, in later processes too. Without one, it keeps a job from host
        to host on the CPU.

        >>> gf.Engine("cpu", host_memory="1MiB").calibrate()
        """
        self._start().calibrate(call_arguments(device, None))

    def last_run(self) -> RunReport | None:
        """Return the report of this engine's last successful call, from any thread."""
        return self._start().last_run()

    def memory(self) -> MemoryUse:
        """Return what the engine holds, in bytes.

        >>> gf.memory().host_working
        0
        """
        return self._start().memory()

    def trim(self) -> None:
        """Give all idle memory back to the system.

        >>> gf.trim()
        >>> gf.memory().host_idle
        0
        """
        self._start().trim(call_arguments())

    def gpus(self) -> list[GpuInfo]:
        """Return the usable GPUs, without creating a CUDA context.

        >>> devices = [gpu.device for gpu in gf.gpus()]
        """
        return self._start().gpus()

    def __reduce__(self) -> str:
        """Let `gf.stats` and the like be sent to another process, which has its own default."""
        if self is not default_engine:
            raise TypeError("an Engine cannot be pickled. Make one in each process.")
        return "default_engine"


default_engine = Engine._unstarted()

_started: weakref.WeakSet[Engine] = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    """No call may be in flight when the process unloads CUDA, and no error may be lost."""
    for engine in list(_started):
        while engine._native is not None:
            try:
                engine.synchronize()
                break
            except ValueError as error:
                print_unheard(str(error))


@contextlib.contextmanager
def trace(timeline: Path | None = None, *, report: Path | None = None) -> Iterator[None]:
    """Record what every engine and thread does inside the block.

    `timeline` gets JSON for ui.perfetto.dev, and `report` one HTML page with the bottleneck and
    advice. A path that cannot be written is refused on entry. Both are written on the way out,
    after an exception too. Traces do not nest.

    >>> with gf.trace("run.json", report="run.html"):
    ...     y = gf.normalize(np.arange(1000.0))
    >>> "Limited by" in Path("run.html").read_text(encoding="utf-8")
    True
    """
    paths = [None if path is None else encoded_path(path) for path in (timeline, report)]
    recording = _core.Trace(*paths)
    try:
        yield
    finally:
        recording.finish()
