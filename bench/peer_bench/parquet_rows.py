"""The rows that decode Parquet on the GPU, beside cuDF, and on the CPU device, beside pyarrow."""

import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import gpuferry as gf
import numpy as np

from .bench import Bench, Row
from .cores import confined_to
from .csv_rows import Columns, Random, check_repeats, trips, zscores
from .cudf_peer import compare_with_cudf
from .sources import GIBIBYTE, GpuArray, side_by_side
from .timing import Trial

#: pyarrow's default.
GROUP_ROWS = 2**20

_COUNTS = {"vendor", "passengers", "rate", "from", "to", "payment"}


def _decimals(random: Random, rows: int, width: int = 32) -> Columns:
    return {f"c{index}": random.uniform(-50, 50, rows).round(3) for index in range(width)}


def _floats(random: Random, rows: int) -> Columns:
    return {f"c{index}": random.standard_normal(rows, np.float32) for index in range(32)}


def _embeddings(random: Random, rows: int) -> Columns:
    return {"embedding": random.standard_normal((rows, 768), np.float32)}


@dataclass(frozen=True)
class Table:
    what: str
    make: Callable[[Random, int], Columns]
    repeats: int
    group_rows: int = GROUP_ROWS
    codec: str = "snappy"
    is_folder: bool = False
    by_polars: bool = False
    #: The targets: a share of the link, and multiples of cuDF's speed on all cores and on two.
    of_link: float | None = None
    of_cudf: float | None = None
    on_two_cores: float | None = None


TABLES = {
    "parquet-decimals": Table(
        "32 columns of 3 decimals", _decimals, 2, of_cudf=2, on_two_cores=1.5
    ),
    "parquet-floats": Table("random float32", _floats, 4, of_link=0.75, on_two_cores=1.5),
    "parquet-trips": Table("24M taxi trips", trips, 23, of_cudf=2, on_two_cores=1.5),
    "parquet-files": Table(
        "taxi trips in 200 files", trips, 200, 10_000, is_folder=True, of_cudf=1.5, on_two_cores=1.5
    ),
    "parquet-zstd": Table(
        "24M taxi trips, Zstandard", trips, 23, codec="zstd", of_cudf=1.5, on_two_cores=1
    ),
    "parquet-polars": Table("taxi trips from Polars", trips, 48, 2**18, "zstd", by_polars=True),
    "parquet-wide": Table("2,000 columns", functools.partial(_decimals, width=2000), 2, 8000),
    "parquet-embeddings": Table("embeddings", _embeddings, 4, 30_000),
}


class ParquetFiles:
    """One row group many times over, which is quick to make and to check."""

    def __init__(self, bench: Bench, table: Table, folder: str) -> None:
        self._bench = bench
        self._repeats = table.repeats
        arrow, parquet = bench.peer("pyarrow"), bench.peer("pyarrow.parquet")
        self._columns = table.make(np.random.default_rng(0), table.group_rows)
        self.numeric = [name for name, column in self._columns.items() if column.dtype.kind == "f"]
        self.rows = table.group_rows * table.repeats

        def array_of(name: str) -> Any:
            column = self._columns[name]
            if column.ndim == 2:
                return arrow.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
            array = arrow.array(column, from_pandas=True)
            return array.cast("int64") if name in _COUNTS else array

        group = arrow.table({name: array_of(name) for name in self._columns})
        count = table.repeats if table.is_folder else 1
        self.paths = [f"{folder}/{index:03}.parquet" for index in range(count)]
        self.source = folder if table.is_folder else self.paths[0]
        whole = arrow.concat_tables([group] * (table.repeats // count))

        def write(path: str) -> None:
            options = {"row_group_size": table.group_rows, "compression": table.codec}
            if table.by_polars:
                bench.peer("polars").from_arrow(whole).write_parquet(path, **options)
            else:
                parquet.write_table(whole, path, **options)
            # The writers' small writes leave small folios in the page cache, unlike a copy.
            Path(path).write_bytes(Path(path).read_bytes())

        side_by_side(write, self.paths)
        first = parquet.read_metadata(self.paths[0]).row_group(0)
        chunks = [first.column(leaf) for leaf in range(first.num_columns)]
        #: Of the columns that are read.
        self.size = table.repeats * sum(
            chunk.total_compressed_size
            for chunk in chunks
            if chunk.path_in_schema.split(".")[0] in self.numeric
        )

    @functools.cached_property
    def _values(self) -> np.ndarray:
        return np.column_stack([self._columns[name] for name in self.numeric]).astype(np.float64)

    @functools.cached_property
    def _scaled(self) -> np.ndarray:
        return zscores(self._values)

    def with_gpuferry(self) -> Trial:
        engine = gf.Engine("cuda")

        def run(source: str) -> GpuArray:
            return engine.normalize(
                source, "zscore", columns=self.numeric, dtype="float32", to="device"
            )

        def check(got: GpuArray, _source: str) -> None:
            self._check_size(got.shape, self._scaled.shape[1])
            step = len(self._scaled) * (GIBIBYTE // self._scaled.size)  # What one fetch holds.
            for first in range(0, self.rows, step):
                check_repeats(self._bench.fetch(got[first : first + step]), self._scaled)

        return Trial(lambda: self.source, run, check)

    def _check_size(self, shape: tuple[int, ...], width: int | None = None) -> None:
        """A peer gives a list of numbers as one column."""
        if shape != (self.rows, width or len(self.numeric)):
            raise ValueError("the result has the wrong size")

    def with_cudf(self, cudf: ModuleType) -> Trial:
        """It only reads the numeric columns."""

        def run(paths: list[str]) -> Any:
            options = cudf.io.parquet.ParquetReaderOptions.builder(
                cudf.io.SourceInfo(paths)
            ).build()
            options.set_column_names(self.numeric)
            return cudf.io.parquet.read_parquet(options).tbl

        return Trial(
            lambda: self.paths,
            run,
            lambda got, _: self._check_size((got.num_rows(), got.num_columns())),
        )

    def stats_on_cpu(self) -> Trial:
        engine = gf.Engine("cpu")

        def check(got: Any, _source: str) -> None:
            if not np.allclose(got.mean, np.nanmean(self._values, 0)):
                raise ValueError("the result differs from the source")

        return Trial(lambda: self.source, lambda it: engine.stats(it, columns=self.numeric), check)

    def with_pyarrow(self) -> Trial:
        read = functools.partial(
            self._bench.peer("pyarrow.parquet").read_table, columns=self.numeric
        )
        return Trial(lambda: self.source, read, lambda got, _: self._check_size(got.shape))


def _on_gpu(table: Table, bench: Bench, row: Row) -> None:
    bench.require_gpu()
    with tempfile.TemporaryDirectory() as folder:
        files = ParquetFiles(bench, table, folder)
        row.describe(f"z-score of Parquet, {table.what} ({files.size / 1e6:.0f} MB)", files.size)
        ours = compare_with_cudf(bench, row, files, table.of_cudf)
        row.score(
            "gpuferry", bench.link_ms("up", files.size) / ours, "link", at_least=table.of_link
        )
        if table.on_two_cores:
            with confined_to(2):
                compare_with_cudf(bench, row, files, table.on_two_cores, ", 2 cores")


def _on_cpu(table: Table, bench: Bench, row: Row) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = ParquetFiles(bench, table, folder)
        row.describe(f"stats of Parquet on the CPU device, {table.what}", files.size)
        ours = row.add("gpuferry", files.stats_on_cpu)
        theirs = row.add("pyarrow", files.with_pyarrow)
        row.score("gpuferry", ours / theirs, "pyarrow's read", at_most=1.3)


ROWS: dict[str, Callable[[Bench, Row], None]] = {
    **{name: functools.partial(_on_gpu, table) for name, table in TABLES.items()},
    "parquet-cpu": functools.partial(_on_cpu, Table("8M taxi trips", trips, 8)),
    "parquet-cpu-files": functools.partial(_on_cpu, TABLES["parquet-files"]),
}
