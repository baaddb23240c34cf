"""Seeded Parquet files over types, nulls, encodings, codecs and page sizes.

As a program it takes a folder, the number of files, and the most rows in one. The C++ tests and
the fuzzers get their files that way. Kernels decode every row group of such a file.
"""

import decimal
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np

pa = importlib.import_module("pyarrow")
pq = importlib.import_module("pyarrow.parquet")

type Random = np.random.Generator

_INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
_FLOATS = ["float16", "float32", "float64"]


def _pick[T](random: Random, choices: list[T]) -> T:
    return choices[random.integers(len(choices))]


def _numbers(random: Random, kind: str, count: int, bits: int) -> np.ndarray:
    """Any bit patterns, but 64-bit integers have at most `bits`. They come in several textures."""
    dtype = np.dtype(kind)
    distinct = _pick(random, [1, 2, 7, 255, 256, 3000, count])
    pool = np.frombuffer(random.bytes(distinct * 8), np.uint8)
    if kind == "bool":
        pool = pool % 2 == 0
    else:
        pool = pool.view(dtype)[:distinct]
        if dtype.kind != "f" and dtype.itemsize == 8:
            pool = pool >> dtype.type(64 - bits)
        elif dtype.kind == "f" and random.random() < 0.5:
            pool = random.exponential(20, distinct).round(2).astype(dtype)
    values = pool[random.integers(0, len(pool), count)]
    texture = random.integers(4)
    if texture == 0:
        return np.repeat(values, random.integers(1, 40, count))[:count]
    return np.sort(values) if texture == 1 else values


def _nulls(random: Random, count: int) -> np.ndarray:
    stretch = _pick(random, [1, 1, 9, 700])
    share = _pick(random, [0.001, 0.05, 0.5, 0.99, 1])
    return np.repeat(random.random(count // stretch + 1) < share, stretch)[:count]


def _column(random: Random, kind: str, rows: int, is_alone: bool) -> Any:
    width = _pick(random, [0, 0, 0, 0, 1, 3, 40])
    count = rows * max(width, 1)
    mask = _nulls(random, count) if random.random() < 0.4 else None
    if kind == "decimal":
        digits = _pick(random, [4, 9, 15])
        scale = int(random.integers(digits + 1))
        wholes = random.integers(1 - 10**digits, 10**digits, 300).tolist()
        pool = np.array([decimal.Decimal(whole).scaleb(-scale) for whole in wholes])
        type_ = pa.decimal128(_pick(random, [digits, 18, 30]), scale)
        array = pa.array(pool[random.integers(0, len(pool), count)], type_, mask=mask)
    else:
        array = pa.array(
            _numbers(random, kind, count, 64 if is_alone and mask is None else 53), mask=mask
        )
    return pa.FixedSizeListArray.from_arrays(array, width) if width else array


def _encodings(kind: str) -> list[str]:
    if kind == "bool":
        return ["PLAIN", "RLE"]
    return ["PLAIN", "BYTE_STREAM_SPLIT"] + (["DELTA_BINARY_PACKED"] if kind in _INTEGERS else [])


def write_sample(path: Path, seed: int, max_rows: int) -> None:
    random = np.random.default_rng(seed)
    rows = int(random.integers(max_rows // 2, max_rows + 1))
    everything = [*_INTEGERS, *_FLOATS, "bool", "decimal"]
    kinds = [_pick(random, everything) for _ in range(_pick(random, [1, 1, 2, 3, 6]))]
    columns = {
        f"c{i}": _column(random, kind, rows, len(kinds) == 1) for i, kind in enumerate(kinds)
    }
    fields = [
        pa.field(name, array.type, nullable=array.null_count > 0 or random.random() < 0.7)
        for name, array in columns.items()
    ]
    table = pa.table(list(columns.values()), schema=pa.schema(fields))
    codec = _pick(random, ["snappy", "snappy", "zstd", "zstd", "gzip", "uncompressed"])
    level = _pick(random, [1, 3, 9, 19]) if codec == "zstd" else None
    group_rows = _pick(random, [rows, rows, rows // 3 + 1, rows // 11 + 1])
    page_bytes = _pick(random, [200, 5000, 2**20])
    if seed % 4 == 3 and importlib.util.find_spec("polars"):
        frame = importlib.import_module("polars").from_arrow(table)
        frame.write_parquet(
            path,
            compression=codec,
            compression_level=level,
            row_group_size=group_rows,
            data_page_size=page_bytes,
        )
        return
    plain = {name: kind for name, kind in zip(columns, kinds, strict=True) if random.random() < 0.5}
    leaf = {
        name: f"{name}.list.element" if array.type.num_fields else name
        for name, array in columns.items()
    }
    pq.write_table(
        table,
        path,
        row_group_size=group_rows,
        compression="none" if codec == "uncompressed" else codec,
        compression_level=level,
        use_dictionary=[leaf[name] for name in columns if name not in plain],
        column_encoding={
            leaf[name]: _pick(random, _encodings(kind)) for name, kind in plain.items()
        },
        data_page_size=page_bytes,
        dictionary_pagesize_limit=_pick(random, [300, 2**20, 2**20]),
        data_page_version=_pick(random, ["1.0", "2.0"]),
        write_batch_size=_pick(random, [77, 1024]),
        write_statistics=random.random() < 0.8,
        write_page_checksum=random.random() < 0.3,
        store_decimal_as_integer=random.random() < 0.5,
    )


if __name__ == "__main__":
    for number in range(int(sys.argv[2])):
        write_sample(Path(sys.argv[1], f"{number}.parquet"), number, int(sys.argv[3]))
