"""Parquet files that each take one special way through a GPU's decoder.

As a program it takes the name of a case and a path. The C++ tests get their files that way.
"""

import decimal
import importlib
import sys
from pathlib import Path

import numpy as np

pa = importlib.import_module("pyarrow")
pq = importlib.import_module("pyarrow.parquet")

RANDOM = np.random.default_rng(0)


def large(path: Path, checksums: bool = False) -> None:
    """26 MB of numbers in 4 row groups, with a narrow column of text between them."""
    rows = 1_650_000
    columns = {"a": RANDOM.random(rows), "flag": ["y"] * rows, "b": RANDOM.random(rows)}
    options = {"use_dictionary": ["flag"], "write_page_checksum": checksums}
    pq.write_table(pa.table(columns), path, row_group_size=rows // 4, **options)


def large_with_checksums(path: Path) -> None:
    large(path, checksums=True)


def unknown_chunks(path: Path, rows: int = 18_000) -> None:
    """6 row groups of 6 columns. Kernels know "a", "list" and "z"."""
    values = RANDOM.random(rows).round(2)
    pairs = pa.FixedSizeListArray.from_arrays(RANDOM.random(2 * rows), 2)
    columns = {
        "a": values,
        "lz4": pa.array(values + 1, mask=values < 0.1),
        "prefixed": pa.array(map(decimal.Decimal, range(rows)), pa.decimal128(20, 2)),
        "nested": pa.FixedSizeListArray.from_arrays(pa.concat_arrays([pairs, pairs]), 2),
        "list": pairs,
        "z": np.arange(rows),
    }
    pq.write_table(
        pa.table(columns),
        path,
        row_group_size=rows // 6,
        data_page_size=2000,
        use_dictionary=["a"],
        compression={"a": "snappy", "lz4": "lz4"},
        column_encoding={"prefixed": "DELTA_BYTE_ARRAY"},
    )


def few_unknown_chunks(path: Path) -> None:
    unknown_chunks(path, rows=24)


def damaged_unknown_chunk(path: Path) -> None:
    table = pa.table({name: RANDOM.random(90_000) for name in "ab"})
    options = {"compression": {"b": "lz4"}, "write_page_checksum": True, "use_dictionary": False}
    pq.write_table(table, path, row_group_size=30_000, **options)
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(1).column(1).data_page_offset + 999] ^= 1
    path.write_bytes(content)


def flagged_start(path: Path) -> None:
    """The first 4 of 16 row groups have an integer that only Arrow takes as float64."""
    rows = 8000
    wholes = np.arange(16 * rows)
    wholes[: 4 * rows : rows] = 2**60
    table = pa.table({"whole": wholes, "real": RANDOM.random(len(wholes))})
    pq.write_table(table, path, row_group_size=rows, use_dictionary=False)


def old_writer(path: Path) -> None:
    """Its pages say that they are not compressed, which Arrow does not believe of that writer."""
    table = pa.table({"x": np.frombuffer(RANDOM.bytes(80_000), np.int64)})
    pq.write_table(table, path, data_page_version="2.0", use_dictionary=False)
    writer = pq.read_metadata(path).created_by.encode()
    old = b"parquet-cpp version 1.5.1-SNAPSHOT".ljust(len(writer))[: len(writer)]
    path.write_bytes(path.read_bytes().replace(writer, old))


def wide_dictionaries(path: Path) -> None:
    """Each of 100 columns has a dictionary of 8 KB that Snappy cannot shorten."""
    columns = {f"c{i}": np.frombuffer(RANDOM.bytes(8000), np.int64) for i in range(100)}
    pq.write_table(pa.table(columns), path)


def wide_codes(path: Path) -> None:
    """Its codes take two bytes, and its cells one."""
    pq.write_table(pa.table({"x": RANDOM.integers(0, 256, 100_000, np.uint8)}), path)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
