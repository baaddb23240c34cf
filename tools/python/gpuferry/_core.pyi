from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ._arguments import Call, Form, Producer, Stream
from ._checkpoints import Selection
from ._operands import Operand

version: str
dtype_names: tuple[str, ...]
max_pinned_bytes: int

@final
class DeviceArray:
    """Dense rows on a GPU, or in host memory where there is none."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's type. Without ml_dtypes, bfloat16 is the string "bfloat16"."""

    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...
    def record_stream(self, stream: Stream) -> None:
        """Declare that work on `stream` uses the array."""

    def wait(self) -> None:
        """Wait on the host for the `non_blocking` calls that use the array."""

    def _allocation(self) -> DeviceArray: ...
    def _place_in_allocation(self) -> tuple[int, int]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice) -> DeviceArray: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

@final
class Stats:
    """The statistics of some rows, as arrays with an entry a column."""

    @property
    def rows(self) -> int: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def count(self) -> NDArray[np.int64]: ...
    @property
    def missing(self) -> NDArray[np.int64]: ...
    @property
    def min(self) -> NDArray[Any]: ...
    @property
    def max(self) -> NDArray[Any]: ...
    @property
    def sum(self) -> NDArray[np.float64]: ...
    @property
    def mean(self) -> NDArray[np.float64]: ...
    @property
    def std(self) -> NDArray[np.float64]: ...
    def merge(self, other: Stats) -> Stats:
        """Return the statistics of these rows and the other's together."""

@final
class RunReport:
    device: str
    path: str
    bytes: int
    wire_bytes: int
    seconds: float
    limited_by: str
    source_seconds: float
    upload_seconds: float
    compute_seconds: float
    download_seconds: float
    sink_seconds: float
    setup_seconds: float
    gpu_seconds: float
    wait_seconds: float
    stall_seconds: float
    link_use: float
    overlap: float
    threads: int
    peak_device_bytes: int
    gpu_blocks: int
    host_blocks: int
    notes: list[str]
    missing: list[str]
    unexpected: list[str]

@final
class MemoryUse:
    host_working: int
    host_working_peak: int
    host_idle: int
    pinned: int
    device_working: int
    device_working_peak: int
    device_in_use: int
    device_idle: int

@final
class GpuInfo:
    device: str
    product: str
    memory: int
    uuid: str
    pci_address: str

@final
class Forecast:
    device: str
    threads: int
    cpu_seconds: float
    streamed_seconds: float | None
    gpu_from_bytes: int | None
    gpu_below_bytes: int | None

@final
class GpuForecast:
    info: GpuInfo
    start_seconds: float
    resident_seconds: float
    upload_seconds: float
    kernel_seconds: float
    overlap_gain: float

@final
class Plan:
    bytes: int
    warm: Forecast
    fresh: Forecast
    gpu: GpuForecast | None
    omits_decoding: bool

@final
class Trace:
    def __init__(self, timeline: bytes | None, report: bytes | None) -> None: ...
    def finish(self) -> None: ...

@final
class Source:
    """Files that `gf.open` has opened. Any call takes it as `data`."""

    @property
    def names(self) -> list[str]:
        """Of the numeric columns. Empty if they have none."""

    @property
    def skipped(self) -> list[str]:
        """The names of a table's other columns."""

    def __getitem__(self, rows: slice, /) -> Source:
        """A range of its rows, as a source."""

    def split(self, fraction: float, seed: int = 0) -> tuple[Source, Source]:
        """Return about `fraction` of its rows, and all the others."""

@final
class Packed:
    """What `gf.pack` returns. Calls take it as `data`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's type. Without ml_dtypes, bfloat16 is the string "bfloat16"."""

    @property
    def names(self) -> list[str]:
        """Of the columns. Empty if they have none."""

    @property
    def nbytes(self) -> int:
        """Its packed size, which is never more than that of its elements."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __len__(self) -> int: ...

@final
class Managed:
    def numpy(self) -> NDArray[Any]: ...

@final
class Mirror:
    def mark_each(self, firsts: NDArray[np.int64], count: int, changed: str, /) -> None: ...
    def mark_box(self, ranges: list[tuple[int, int, int]], changed: str, /) -> None: ...
    def try_mark_rows(self, index: object, rows: int) -> bool: ...
    def marked_bytes(self, changed: str, /) -> int: ...
    def resolve(self, keep: str, /) -> None: ...
    def sync(self, call: Call, /) -> None: ...
    def pull(self, call: Call, /) -> None: ...

type _Bounds = tuple[float, float] | None

@final
class Schema:
    def merge(self, later: Schema, /) -> Schema: ...
    def is_uniform(self) -> bool: ...
    def require_same_columns(self) -> None: ...
    def has_rows(self) -> bool: ...
    def is_text(self) -> bool: ...
    def is_array(self) -> bool: ...
    def conform(self, part: Source, /) -> Source: ...

@final
class SplitFit:
    def __init__(self, stats: Stats, like: Scaler, /) -> None: ...
    def query(self) -> bytes | None: ...
    @staticmethod
    def merge(counts: bytes, others: bytes, /) -> bytes: ...
    def narrow(self, counts: bytes, /) -> None: ...
    def scaler(self) -> Scaler: ...

def data_formats() -> list[tuple[str, tuple[str, ...], bool, bool, bool]]: ...
def open_for(paths: list[bytes], output: bytes, /) -> Source: ...
def list_files(
    paths: list[bytes], are_raw: bool, /
) -> tuple[list[tuple[bytes, bytes]], list[str]]: ...
def with_keys(part: Source, keys: bytes, /) -> Source: ...
def open_row_groups(path: bytes, first: int, count: int, /) -> Source: ...

@final
class Scaler:
    def __init__(
        self,
        method: str,
        per: str | None,
        dtype: str | None,
        columns: list[str],
        range: _Bounds,
        clip: bool,
        center: bool,
        scale: bool,
        quantiles: _Bounds,
        unit_variance: bool,
    ) -> None: ...
    @staticmethod
    def from_json(text: str, /) -> Scaler: ...
    @staticmethod
    def load(path: bytes, /) -> Scaler: ...
    def from_stats(self, stats: Stats, /) -> Scaler: ...
    def to_json(self) -> str: ...
    def save(self, path: bytes, /) -> None: ...
    def method(self) -> str: ...
    def with_names(self, names: list[str], /) -> Scaler: ...
    def is_fitted(self) -> bool: ...
    def names(self) -> list[str]: ...
    def stats(self) -> Stats: ...
    def centers(self) -> NDArray[np.float64]: ...
    def scales(self) -> NDArray[np.float64]: ...

@final
class BatchArray:
    def __init__(
        self, input: int, columns: list[str], flat: bool, scaler: Scaler | None, dtype: str | None
    ) -> None: ...

@final
class Epoch:
    def __iter__(self) -> Epoch: ...
    def __next__(self) -> Any: ...
    def restart_if_unused(self, start: Callable[[], Epoch], /) -> None: ...
    def close(self) -> None:
        """Stop reading ahead, and end the epoch."""

@final
class Batches:
    def size(self) -> int: ...
    def next_epoch(self) -> Epoch: ...
    def next_start(self) -> tuple[int, int]: ...
    def set_epoch(self, epoch: int, start_batch: int | None) -> None: ...
    def state_dict(self) -> dict[str, int]: ...
    def load_state_dict(self, state: dict[str, int], /) -> None: ...

type _Rect = tuple[int, int, int, int]
type _Crops = list[_Rect | None]

class Frames:
    def __init__(self, engine: Engine, /, **options: object) -> None: ...
    def mapping(self, frame: Operand, crop: _Rect | None, /) -> tuple[_Rect, _Rect]: ...
    def prepare(
        self, engine: Engine, frames: Operand, crops: _Crops, out: Operand | None, call: Call, /
    ) -> Any: ...
    def submit(self, engine: Engine, frames: Operand, crops: _Crops, call: Call, /) -> bool: ...
    def take(
        self, seconds: float, /
    ) -> tuple[DeviceArray, list[tuple[_Rect, _Rect]], int] | None: ...
    def counts(self) -> tuple[int, int, int, int]: ...
    def close(self) -> None: ...

class Batcher:
    @staticmethod
    def dropped_and_busy() -> int: ...
    def __init__(
        self,
        engine: Engine,
        frames: Frames,
        model: Callable[[DeviceArray], list[Any]],
        /,
        **options: object,
    ) -> None: ...
    def submit(
        self, engine: Engine, frame: Operand, crop: _Rect | None, future: object, call: Call, /
    ) -> None: ...
    def close(self) -> None: ...
    def stats(self) -> tuple[int, int, int, list[int], list[float]]: ...

class Prefetcher:
    def next(self) -> list[DeviceArray] | None: ...
    def close(self) -> None: ...

@final
class Task:
    def wait(self, seconds: float, /) -> bool: ...
    def take(self) -> NDArray[Any] | None: ...

@final
class NewTensors:
    def __init__(self, to: str, like: Any | None) -> None: ...
    @property
    def made(self) -> list[Any]: ...

type _NamedDevice = tuple[str, int | None]
type _NameIn = Callable[[Any, int], str]
type _Convert = Callable[[Any], Operand]

class Engine:
    def __init__(
        self,
        device: str,
        threads: int | None,
        chunk: str | None,
        host_memory: str | None,
        device_memory: str | None,
        result_cache: str | None,
    ) -> None: ...
    def transfer(self, data: Operand, form: Form, to: str, call: Call) -> Any: ...
    def transfer_into(
        self, data: Operand, out: Operand, form: Form, to: str, call: Call
    ) -> None: ...
    def pack(self, data: Operand, dtype: str | None, columns: list[str], call: Call) -> Packed: ...
    def mirror(self, array: NDArray[Any], call: Call) -> tuple[Mirror, DeviceArray]: ...
    def managed_empty(
        self,
        shape: Sequence[int],
        dtype: str,
        preferred: str | None,
        accessed_by: Sequence[str],
        read_mostly: bool,
        call: Call,
    ) -> tuple[Managed, DeviceArray]: ...
    def download_async(
        self, data: Operand, out: Operand | None, form: Form, call: Call
    ) -> Task | None: ...
    def upload_many(
        self,
        arrays: Iterable[Any],
        convert: _Convert,
        dtype: str | None,
        name_of: Callable[[int], str],
        call: Call,
    ) -> Any: ...
    def upload_many_into(
        self, arrays: list[Operand], out: list[Operand], name_of: Callable[[int], str], call: Call
    ) -> None: ...
    def download_many(
        self,
        arrays: list[Operand],
        out: list[Operand] | None,
        dtype: str | None,
        name_of: Callable[[int], str],
        call: Call,
    ) -> Any: ...
    def synchronize(self, call: Call, /) -> None: ...
    def prefetch(
        self, items: Iterator[list[Any]], convert: _Convert, depth: int, call: Call, /
    ) -> Prefetcher: ...
    def stats(self, data: Operand, per: str | None, columns: list[str], call: Call) -> Stats: ...
    def normalize(
        self,
        data: Operand,
        out: Operand | None,
        method: str,
        per: str | None,
        dtype: str | None,
        to: str | None,
        range: _Bounds,
        clip: bool,
        columns: list[str],
        call: Call,
    ) -> Any: ...
    def copy_rows(
        self,
        source: Operand,
        out: Operand,
        source_rows: Operand | None,
        out_rows: Operand | None,
        call: Call,
    ) -> None: ...
    def download_many_async(
        self, arrays: list[Operand], out: list[Operand], name_of: Callable[[int], str], call: Call
    ) -> Task: ...
    def transfer_tensors(
        self,
        data: Any,
        out: Any,
        to: str,
        device: _NamedDevice,
        non_blocking: bool,
        name_of: _NameIn,
    ) -> Any: ...
    def download_tensors_async(
        self, data: Any, out: Any, device: _NamedDevice, name_of: _NameIn
    ) -> tuple[Task, Any, bool] | None: ...
    def transform_tensor(
        self,
        scaler: Scaler,
        data: Any,
        out: Any,
        inverse: bool,
        device: _NamedDevice,
        non_blocking: bool,
    ) -> Any: ...
    def copy_tensor_rows(
        self, source: Any, out: Any, source_rows: Any, out_rows: Any, non_blocking: bool
    ) -> Any: ...
    def to_tensor(self, array: DeviceArray) -> Any: ...
    def load_tensors(
        self, paths: list[bytes], out: Any, selection: Selection, strict: bool, device: _NamedDevice
    ) -> Any: ...
    def load(
        self, paths: list[bytes], tensors: NewTensors | None, selection: Selection, call: Call
    ) -> Any: ...
    def load_into(
        self,
        paths: list[bytes],
        out: list[tuple[str, Operand]],
        selection: Selection,
        strict: bool,
        call: Call,
    ) -> None: ...
    def save(
        self,
        arrays: list[tuple[str, Operand]],
        path: bytes,
        metadata: dict[str, str],
        shard_size: str | None,
        waits: bool,
        call: Call,
    ) -> Task | None: ...
    def fit(
        self, scaler: Scaler, data: Operand, columns: list[str], partial: bool, call: Call, /
    ) -> Scaler: ...
    def schema_of(self, like: Scaler, part: Source, call: Call, /) -> Schema: ...
    def write_part(
        self,
        scaler: Scaler,
        is_own_data: bool,
        data: object,
        path: bytes,
        format: str,
        dtype: str,
        call: Call,
        /,
    ) -> None: ...
    def stats_for(self, like: Scaler, data: Operand, call: Call, /) -> Stats: ...
    def count_keys(self, query: bytes, data: Operand, call: Call, /) -> bytes: ...
    def fit_transform(
        self,
        scaler: Scaler,
        data: Operand,
        out: Operand | None,
        columns: list[str],
        dtype: str | None,
        to: str | None,
        call: Call,
    ) -> tuple[Scaler, Any]: ...
    def transform(
        self,
        scaler: Scaler,
        data: Operand,
        out: Operand | None,
        columns: list[str],
        dtype: str | None,
        to: str | None,
        clip: bool | None,
        inverse: bool,
        call: Call,
    ) -> Any: ...
    def batches(
        self,
        data: list[Operand],
        arrays: list[BatchArray],
        yields_tuples: bool,
        keys: list[Any],
        call: Call,
        /,
        **options: object,
    ) -> Batches: ...
    def map_chunks(
        self,
        data: Operand,
        function: Callable[[DeviceArray], tuple[Operand, set[Producer]]],
        out: Operand | None,
        chunk_rows: int | None,
        to: str | None,
        columns: list[str],
        call: Call,
    ) -> Any: ...
    def for_each_chunk(
        self,
        data: Operand,
        function: Callable[[DeviceArray], object],
        chunk_rows: int | None,
        columns: list[str],
        call: Call,
    ) -> None: ...
    def pinned_empty(self, shape: Sequence[int], dtype: str, /) -> NDArray[Any]: ...
    def pin(self, data: Operand, /) -> object: ...
    def plan(
        self,
        data: Operand | None,
        bytes: int,
        planned: str,
        method: str,
        to: str,
        pinned: bool,
        kernel_seconds: float | None,
        call: Call,
    ) -> Plan: ...
    def calibrate(self, call: Call, /) -> None: ...
    def wait_for_users(self, data: Operand, call: Call, /) -> None: ...
    def trim(self, call: Call, /) -> None: ...
    def memory(self) -> MemoryUse: ...
    def gpus(self) -> list[GpuInfo]: ...
    def last_run(self) -> RunReport | None: ...

def from_arrow(capsule: object, in_memory: bool, /) -> Source: ...
def from_arrow_array(schema: object, array: object, /) -> Source: ...
def from_frame(
    labels: list[Any], rows: int, blocks: list[Any], schema: object, batches: list[Any], /
) -> Source: ...
def inspect(data: list[bytes] | Source) -> tuple[list[Any], dict[str, str], list[str]]: ...
def is_plain_tensor(data: Any) -> bool: ...
def set_verbatim(table: Source, /) -> None: ...
def open(paths: list[bytes], /, **options: object) -> Source: ...
def last_run() -> RunReport | None: ...
