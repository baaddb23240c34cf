"""Parquet through pyarrow: the classes behind engine/io/parquet/parquet_backend.hpp.

The extension module imports this when it first meets a Parquet file. An address is that of an
Arrow C struct.
"""

import functools
import importlib
import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    pa = importlib.import_module("pyarrow")
    pq = importlib.import_module("pyarrow.parquet")
except ImportError as error:
    raise ImportError("Parquet files need pyarrow. Install it: pip install pyarrow") from error

#: With a buffer, a column is read page by page, and not a row group's worth at once.
_BUFFER_BYTES = 64 * 1024

_OPTIONS = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
if _extensions := inspect.signature(pq.ParquetFile).parameters.get("arrow_extensions_enabled"):
    _OPTIONS[_extensions.name] = _extensions.default

_DESCRIPTORS = "/proc/self/fd"
_HAS_DESCRIPTORS = os.path.isdir(_DESCRIPTORS)

#: Of a batch whose size is not yet known.
_PROBE_ROWS = 32


def _longest(batch: Any) -> int:
    """The bytes of the longest value in a batch of one leaf of text."""
    array = batch.column(0)
    while isinstance(array, pa.ExtensionArray) or array.type.num_fields > 0:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        else:
            array = array.field(0) if pa.types.is_struct(array.type) else array.values
    if not pa.types.is_dictionary(array.type):
        return int(array.get_total_buffer_size()) // max(len(array), 1)
    values = array.dictionary
    is_large = pa.types.is_large_string(values.type) or pa.types.is_large_binary(values.type)
    ends = np.frombuffer(values.buffers()[1] or b"", np.int64 if is_large else np.int32)
    return int(np.diff(ends[: len(values) + 1]).max(initial=0))


class Reader:
    """Workers make one for each file, and hold the GIL meanwhile. So it is no `ParquetFile`."""

    def __init__(self, descriptor: int, int96_unit: str) -> None:
        # A file of pyarrow's own is read without the GIL, and by several threads at once.
        self._file = (
            pa.OSFile(f"{_DESCRIPTORS}/{descriptor}")
            if _HAS_DESCRIPTORS
            else os.fdopen(descriptor, "rb", 0, closefd=False)
        )
        self._int96_unit = int96_unit
        self._reader = self._open()
        #: Takes the rows of a batch, and lists of row groups and leaves. Workers call it, for whom
        #: a Python frame is costly.
        self.read = functools.partial(self._reader.iter_batches, use_threads=False)

    def _open(self, **more: Any) -> Any:
        reader = pq.ParquetReader()
        reader.open(self._file, coerce_int96_timestamp_unit=self._int96_unit, **_OPTIONS, **more)
        return reader

    def export_schema(self, address: int) -> None:
        # A stored schema hides the entries that were added to the footer alone.
        schema = self._reader.schema_arrow
        entries = (self._reader.metadata.metadata or {}) | (schema.metadata or {})
        entries.pop(b"ARROW:schema", None)
        schema.with_metadata(entries)._export_to_c(address)

    def annotation(self, leaf: int) -> str:
        return str(self._reader.metadata.schema.column(leaf).logical_type)

    def longest_repeat(self, group: int, leaf: int) -> int:
        facts = self._reader.metadata.row_group(group).column(leaf)
        if facts.physical_type != "BYTE_ARRAY":
            return max(int(self._reader.metadata.schema.column(leaf).length), 8)
        if "DELTA_BYTE_ARRAY" in facts.encodings:
            return max(map(_longest, self.read(_PROBE_ROWS, [group], [leaf])), default=0)
        if not {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}.intersection(facts.encodings):
            return 0
        # The first batch that has a value comes with the whole dictionary.
        batches = self._coded.iter_batches(_PROBE_ROWS, [group], [leaf], use_threads=False)
        return next(filter(None, map(_longest, batches)), 0)

    @functools.cached_property
    def _coded(self) -> Any:
        """The file, with its text read as dictionaries."""
        metadata = self._reader.metadata
        return self._open(metadata=metadata, read_dictionary=range(metadata.num_columns))


class _Output:
    """What pyarrow takes for a file. It gathers small writes, and all while there is no `emit`."""

    closed = False

    def __init__(self) -> None:
        self.emit: Callable[[Any], None] | None = None
        self.gathered = bytearray()

    def write(self, data: Any) -> None:
        if self.emit is None or len(self.gathered) + len(data) < _BUFFER_BYTES:
            self.gathered += memoryview(data)
        else:
            self.emit(self.gathered)
            self.gathered.clear()
            self.emit(data)

    def close(self) -> None:
        pass


def _writable(field: Any) -> Any:
    """pyarrow cannot write a dictionary of string views, which is how Polars gives categories."""
    kind = field.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return field.with_type(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    return field


class Writer:
    def __init__(self, schema_address: int) -> None:
        self._given = pa.Schema._import_from_c(schema_address)
        self._schema = pa.schema(map(_writable, self._given), self._given.metadata)
        self._batches: list[Any] = []
        self._output = _Output()
        repeating = [field.name for field in self._schema if not pa.types.is_floating(field.type)]
        self._writer = pq.ParquetWriter(self._output, self._schema, use_dictionary=repeating)

    def add(self, address: int) -> int:
        batch = pa.RecordBatch._import_from_c(address, self._given)
        self._batches.append(batch if self._given == self._schema else batch.cast(self._schema))
        return int(self._batches[-1].nbytes)

    def flush(self, is_last: bool, emit: Callable[[Any], None]) -> None:
        """`emit` is valid only during this call."""
        self._output.emit = emit
        try:
            if self._batches:
                table = pa.Table.from_batches(self._batches)
                self._batches = []
                self._writer.write_table(table, row_group_size=table.num_rows)
            if is_last:
                self._writer.close()
            emit(self._output.gathered)
            self._output.gathered.clear()
        finally:
            self._output.emit = None
