"""Writes the first inputs of the fuzzer into the working folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa

random = np.random.default_rng(0)
contents = [
    b"",
    bytes(9000),
    random.bytes(5000) * 2,
    random.exponential(20, 1200).round(2).tobytes(),
    np.arange(2500, dtype=np.int32).tobytes(),
    random.integers(0, 3, 9000, np.uint8).tobytes(),
    random.integers(0, 200, 5000, np.uint8).tobytes(),
    random.integers(0, 9, 300, np.uint8).tobytes() * 500,
    b"".join(random.bytes(40) * 100 for _ in range(50)),
    b"the rows and cells of a table " * 9,
]
for number, content in enumerate(contents):
    for codec in [pa.Codec("snappy"), pa.Codec("zstd", 1), pa.Codec("zstd", 19)]:
        name = f"seed-{number}-{codec.name}-{codec.compression_level}"
        Path(name).write_bytes(codec.compress(content, asbytes=True))
