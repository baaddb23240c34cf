"""The rows that parse CSV on the GPU, beside cuDF."""

import functools
import itertools
import os
import tempfile
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import gpuferry as gf
import numpy as np

from .bench import Bench, Row
from .cores import confined_to
from .cudf_peer import compare_with_cudf
from .normalize_rows import OURS
from .sources import GpuArray, side_by_side
from .timing import Trial

#: A column of floats is numeric, with NaN where a value is missing. Any other is text.
type Columns = dict[str, np.ndarray]

type Random = np.random.Generator

PARTS = 16


def _decimals(random: Random, rows: int, width: int = 32) -> Columns:
    values = (100 * random.standard_normal((width, rows))).round(3)
    return {f"c{index}": column for index, column in enumerate(values)}


def _digits(random: Random, rows: int) -> Columns:
    return {f"c{index}": random.standard_normal(rows) for index in range(32)}


def trips(random: Random, rows: int) -> Columns:
    def small(end: int, missing: float = 0) -> np.ndarray:
        return np.where(random.random(rows) < missing, np.nan, random.integers(1, end, rows))

    def money(mean: float) -> np.ndarray:
        return random.exponential(mean, rows).round(2)

    start = np.datetime64("2024-01-01T00:00:00") + random.integers(0, 30 * 86_400, rows)
    return {
        "vendor": small(3),
        "pickup": start,
        "dropoff": start + random.integers(60, 3600, rows),
        "passengers": small(7, missing=0.05),
        "distance": money(3),
        "rate": small(6, missing=0.05),
        "forwarded": random.choice(["N", "Y"], rows),
        "from": small(266),
        "to": small(266),
        "payment": small(5),
        **{name: money(mean) for name, mean in [("fare", 18), ("extra", 1), ("tax", 0.5)]},
        **{name: money(mean) for name, mean in [("tip", 3), ("tolls", 0.5), ("total", 27)]},
    }


def _quoted(random: Random, rows: int) -> Columns:
    words = ["the ", "engine ", "streams, ", 'a "quoted" ', "table.\n", "rows ", "and ", "cells "]
    texts = ["".join(random.choice(words, random.integers(20, 300))) for _ in range(64)]
    review = np.array(texts, object)[random.integers(0, len(texts), rows)]
    return {"review": review, **_decimals(random, rows, 4)}


@dataclass(frozen=True)
class Table:
    what: str
    make: Callable[[Random, int], Columns]
    part_rows: int
    megabytes: float
    has_targets: bool = False
    quotes: str = "none"


TABLES = {
    "csv-decimals": Table("32 columns of 3 decimals", _decimals, 4000, 473, has_targets=True),
    "csv-digits": Table("32 columns of 17 digits", _digits, 2000, 628, has_targets=True),
    "csv-trips": Table("taxi trips", trips, 10_000, 489, has_targets=True),
    "csv-narrow": Table("3 columns", functools.partial(_decimals, width=3), 40_000, 480),
    "csv-wide": Table("5,000 columns", functools.partial(_decimals, width=5000), 25, 480),
    "csv-quoted": Table("long quoted text", _quoted, 1000, 480, quotes="needed"),
    "csv-1MB": Table("32 columns of 3 decimals", _decimals, 250, 1),
}


def zscores(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - np.nanmean(values, 0)) / np.nanstd(values, 0), np.float32)


def check_repeats(got: np.ndarray, expected: np.ndarray) -> None:
    """Raise unless the result is the expected rows over and over, with the same bits each time."""
    first, *others = got.reshape(-1, *expected.shape)
    bits = first.view(np.uint32)
    repeats = side_by_side(lambda one: np.array_equal(one.view(np.uint32), bits), others)
    if not (all(repeats) and np.allclose(first, expected, OURS, OURS, equal_nan=True)):
        raise ValueError("the result differs from the source")


class CsvFiles:
    """Two files that repeat some rows, which is quick to write. Each starts at another of them."""

    def __init__(self, bench: Bench, table: Table, folder: str) -> None:
        self._bench = bench
        arrow, text = bench.peer("pyarrow"), bench.peer("pyarrow.csv")
        columns = table.make(np.random.default_rng(0), PARTS * table.part_rows)
        whole = arrow.table({n: arrow.array(c, from_pandas=True) for n, c in columns.items()})
        self.numeric = [name for name, column in columns.items() if column.dtype == np.float64]

        def format_part(part: int) -> Buffer:
            out = arrow.BufferOutputStream()
            options = text.WriteOptions(include_header=False, quoting_style=table.quotes)
            text.write_csv(whole.slice(part * table.part_rows, table.part_rows), out, options)
            return out.getvalue()

        def write(path: str, first_part: int) -> None:
            with open(path, "wb") as file:
                file.write(",".join(columns).encode() + b"\n")
                file.writelines([b"".join(parts[first_part:] + parts[:first_part])] * self.repeats)

        parts = side_by_side(format_part, range(PARTS))
        self.repeats = max(1, round(table.megabytes * 1e6 / sum(len(bytes(p)) for p in parts)))
        self.paths = [f"{folder}/{part}.csv" for part in range(2)]
        side_by_side(write, self.paths, range(2))
        self.size = os.path.getsize(self.paths[0])
        self._turns = itertools.cycle(self.paths)

        scaled = zscores(np.stack([columns[name] for name in self.numeric], axis=1))
        self.rows = len(scaled) * self.repeats
        self._scaled = {
            path: np.roll(scaled, -part * table.part_rows, 0)
            for part, path in enumerate(self.paths)
        }

    def with_gpuferry(self) -> Trial:
        engine = gf.Engine("cuda")

        def run(path: str) -> GpuArray:
            return engine.normalize(path, "zscore", columns=self.numeric, to="device")

        def check(got: GpuArray, path: str) -> None:
            check_repeats(self._bench.fetch(got).reshape(self.rows, -1), self._scaled[path])

        return Trial(lambda: next(self._turns), run, check)

    def with_cudf(self, cudf: ModuleType) -> Trial:
        """It only reads the numeric columns."""

        def run(path: str) -> Any:
            options = cudf.io.csv.CsvReaderOptions.builder(cudf.io.SourceInfo([path])).build()
            options.set_use_cols_names(self.numeric)
            return cudf.io.csv.read_csv(options).tbl

        def check(got: Any, _path: str) -> None:
            if (got.num_rows(), got.num_columns()) != (self.rows, len(self.numeric)):
                raise ValueError("the result has the wrong size")

        return Trial(lambda: next(self._turns), run, check)


def _measure(table: Table, bench: Bench, row: Row) -> None:
    bench.require_gpu()
    with tempfile.TemporaryDirectory() as folder:
        files = CsvFiles(bench, table, folder)
        row.describe(f"z-score of CSV, {table.what} ({files.size / 1e6:.0f} MB)", files.size)
        of_cudf = 4 if table.has_targets else None
        of_link = bench.link_ms("up", files.size) / compare_with_cudf(bench, row, files, of_cudf)
        row.score("gpuferry", of_link, "link", at_least=0.75 if table.has_targets else None)
        if table.has_targets:
            with confined_to(2):
                compare_with_cudf(bench, row, files, of_cudf, ", 2 cores")


ROWS: dict[str, Callable[[Bench, Row], None]] = {
    name: functools.partial(_measure, table) for name, table in TABLES.items()
}
