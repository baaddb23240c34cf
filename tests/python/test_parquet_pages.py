"""Parquet pages that a GPU decodes, against Arrow's decoding on the CPU device."""

import decimal
from collections.abc import Iterator
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from support import HAS_GPU

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
cases = pytest.importorskip("parquet_cases")
samples = pytest.importorskip("parquet_samples")
pytestmark = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")


@pytest.fixture(scope="module")
def cpu() -> Iterator[gf.Engine]:
    with gf.Engine("cpu") as engine:
        yield engine


@pytest.fixture(scope="module")
def gpu() -> Iterator[gf.Engine]:
    with gf.Engine("cuda") as engine:
        yield engine


def assert_same_bits(got: np.ndarray, expected: np.ndarray) -> None:
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), expected.view(f"u{got.itemsize}"))


def blocks() -> tuple[int, int]:
    report = gf.last_run()
    assert report is not None
    return report.gpu_blocks, report.host_blocks


@pytest.mark.parametrize("seed", range(100))
def test_kernels_give_arrows_bits(
    gpu: gf.Engine, cpu: gf.Engine, tmp_path: Path, seed: int
) -> None:
    path = tmp_path / "t.parquet"
    samples.write_sample(path, seed, 100_000 if seed % 5 == 0 else 8000)
    expected = cpu.download([path] * 4)
    assert_same_bits(gpu.download(gpu.upload([path] * 4) if seed % 2 else [path] * 4), expected)
    if seed % 2 == 0:
        footer = pq.read_metadata(path)
        assert blocks() == (4 * footer.num_row_groups * footer.num_columns, 0)


def test_row_groups_larger_than_the_budget_are_cut(cpu: gf.Engine, tmp_path: Path) -> None:
    path = tmp_path / "t.parquet"
    values = np.random.default_rng(0).exponential(20, (4, 1_000_000)).round(2)
    table = pa.table({f"c{i}": pa.array(c, mask=c < 1) for i, c in enumerate(values)})
    pq.write_table(table, path, data_page_size=20_000)
    with gf.Engine("cuda", device_memory="24MiB") as small:
        got = small.download(path)
        assert blocks() == (4, 0)
        assert_same_bits(got, cpu.download(path))
        scaled = small.download(small.normalize(path, "minmax", to="device"))
        np.testing.assert_allclose(scaled, cpu.normalize(path, "minmax"), atol=1e-6)


def test_arrow_decodes_what_kernels_cannot(gpu: gf.Engine, cpu: gf.Engine, tmp_path: Path) -> None:
    values = [decimal.Decimal(row) / 100 for row in range(90_000)]
    values[45_000] = decimal.Decimal(10**25)
    table = pa.table({"x": pa.array(values, pa.decimal128(30, 2))})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=30_000)
    pq.write_table(table, tmp_path / "b.parquet", compression="lz4")
    assert_same_bits(gpu.download(tmp_path), cpu.download(tmp_path))
    gpu.stats(tmp_path)
    assert blocks() == (2, 2)


def test_arrow_decodes_single_chunks(gpu: gf.Engine, cpu: gf.Engine, tmp_path: Path) -> None:
    path = tmp_path / "t.parquet"
    cases.unknown_chunks(path)
    got = gpu.download(path)
    assert blocks() == (18, 18)
    assert_same_bits(got, cpu.download(path))


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_a_wrong_checksum_names_its_place(gpu: gf.Engine, tmp_path: Path, codec: str) -> None:
    path = tmp_path / "t.parquet"
    table = pa.table({name: np.random.default_rng(0).random(90_000) for name in "abc"})
    pq.write_table(table, path, row_group_size=30_000, compression=codec, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(2).column(1).data_page_offset + 999] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r't\.parquet: cannot read the column "b" of row group 2'):
        gpu.stats(path)
