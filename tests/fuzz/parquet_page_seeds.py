"""Writes the first inputs of the fuzzer into the working folder."""

import struct
from pathlib import Path

import numpy as np

random = np.random.default_rng(0)


def runs(width: int, count: int) -> bytes:
    """Short runs of both kinds, with 16 values for each of `count`."""
    repeated = b"\x10" + (1).to_bytes(4, "little")[: (width + 7) // 8]
    return b"".join(b"\x03" + random.bytes(width) + repeated for _ in range(count))


def prefixed(part: bytes) -> bytes:
    return struct.pack("<I", len(part)) + part


blocks = b"".join(b"\x05\x00\x01\x09\x00" + random.bytes(40) for _ in range(100))
pages = [  # The rule, the encoding, the levels, the values and the content.
    (3, 0, 0, 50, random.bytes(400)),
    (7, 1, 0, 9, bytes(99)),
    (6, 1, 9, 64, prefixed(runs(1, 4)) + random.bytes(256)),
    (5, 2, 0, 100, random.bytes(200)),
    (3, 3, 0, 12_700, b"\x80\x01\x04\x9c\x63\x02" + blocks),
    (0, 4, 9, 20_000, prefixed(runs(1, 1300)) + prefixed(runs(1, 1300))),
    (2, 5, 0, 9000, b"\x09" + runs(9, 600)),
    (2, 5, 0, 9000, b"\x00" + runs(0, 2300)),
    (6, 5, 15, 40, prefixed(b"\x50\x00") + prefixed(b"\x50\x03") + b"\x03" + runs(3, 3)),
    (4, 5, 25, 128, runs(1, 8) + b"\x02\x7f" + random.bytes(126)),
]
for number, (rule, encoding, levels, count, content) in enumerate(pages):
    start = struct.pack("<BBHBBBB", rule + 8 * encoding, levels, count, 30, 0, 0, 1)
    Path(f"seed-{number}").write_bytes(start + content)
