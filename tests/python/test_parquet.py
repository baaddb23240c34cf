"""Through pyarrow in this process, and through the command with the Parquet module."""

import datetime
import decimal
import functools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, public_files, run_python, table

pytestmark = pytest.mark.filterwarnings("ignore:columns that are not numeric")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

COMMAND = Path(gf.__file__).with_name("gpuferry")


def command(*arguments):
    line = [COMMAND, *map(str, arguments), "--device", "cpu", "--quiet"]
    done = subprocess.run(line, capture_output=True, text=True, errors="replace", timeout=90)
    if "has no Parquet module" in done.stderr:
        pytest.skip("this build has no Parquet module")
    if done.returncode != 0:
        assert done.returncode == 1, done.stderr
        raise ValueError(done.stderr)


def normalize_by_command(data, out, columns=None):
    command("normalize", data, "-o", out, *(["--columns", ",".join(columns)] if columns else []))


@pytest.fixture(params=["pyarrow", "module"])
def normalize(request):
    """Scales to 0 to 1, from file to file."""
    if request.param == "module":
        return normalize_by_command
    return functools.partial(gf.normalize, device="cpu")


def is_numeric(kind):
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def floats_of(column):
    return np.array([np.nan if value is None else float(value) for value in column.to_pylist()])


def minmax_of(column):
    values = [value for value in column.to_pylist() if value is not None and value == value]
    low, high = min(values, default=0), max(values, default=0)
    scaled = [
        None if v is None else float(v - low) / float(high - low or 1) for v in column.to_pylist()
    ]
    return floats_of(pa.array(scaled, pa.float64()))


def written(path, data, **options):
    pq.write_table(data, path, **options)
    return path


def arrow_table(x):
    return pa.table({f"c{index}": column for index, column in enumerate(x.T)})


@public_files("parquet/*.parquet")
def test_public_columns_agree_with_pyarrow(engine, path):
    reference = pq.ParquetFile(path).read()
    for name, column in zip(reference.column_names, reference.columns, strict=True):
        if not is_numeric(column.type):
            with pytest.raises(ValueError, match=f'"{name}"'):
                engine.load(path, columns=[name])
            continue
        exact = column.null_count == 0 and not pa.types.is_decimal(column.type)
        expected = (
            column.to_numpy() if exact or pa.types.is_floating(column.type) else floats_of(column)
        )
        assert_same(engine.load(path, columns=[name]), expected[:, None])


@public_files("parquet/*.parquet")
def test_public_tables_are_scaled_and_passed_through(normalize, path, tmp_path):
    reference = pq.ParquetFile(path).read()
    names = [field.name for field in reference.schema if is_numeric(field.type)]
    out = tmp_path / "out.parquet"
    if not names:
        with pytest.raises(ValueError, match=f'no numeric column.*"{reference.column_names[0]}"'):
            normalize(path, out=out)
        return
    normalize(path, out=out)
    result = pq.ParquetFile(out).read()
    assert result.column_names == reference.column_names
    assert result.drop_columns(names).equals(reference.drop_columns(names))
    for name in names:
        tolerance = 1e-3 if result[name].type == pa.float16() else 1e-6
        np.testing.assert_allclose(
            floats_of(result[name]), minmax_of(reference[name]), atol=tolerance
        )


@pytest.mark.parametrize("group_rows", [100_000, 7001])
def test_row_groups_are_read_in_batches(device, tmp_path, group_rows):
    x = table(60_000, 9, "float64")
    path = written(tmp_path / "x.parquet", arrow_table(x), row_group_size=group_rows)
    with gf.Engine(device, threads=4, host_memory="8MiB") as engine:
        assert_same(engine.load(path), x)
        assert_same(engine.load(path, columns=["c7", "c0", "c7"]), x[:, [7, 0, 7]])
        assert_same(engine.normalize(path, "zscore"), engine.normalize(x, "zscore"))


@pytest.mark.parametrize("statistics", [True, False])
def test_integers_stay_exact_unless_one_is_missing(engine, tmp_path, statistics):
    data = pa.table({"id": [2**60 + 1, 5, 6], "n": [1, 2, None]})
    path = written(tmp_path / "x.parquet", data, row_group_size=2, write_statistics=statistics)
    assert_same(engine.load(path, columns=["id"]), np.array([[2**60 + 1], [5], [6]]))
    assert_same(engine.load(path, columns=["n"]), np.array([[1], [2], [np.nan]]))


def mixed_table(rows):
    count = np.arange(rows)
    return pa.table(
        {
            "name": [None if n % 5 == 0 else f"row {n}" for n in range(rows)],
            "x": pa.array(count.astype("float32"), mask=count == 3),
            "at": pa.array(count, pa.timestamp("ms", "Europe/Oslo")),
            "id": pa.array(count + 2**60, mask=count == 4),
            "price": [decimal.Decimal(n) / 4 for n in range(rows)],
            "kind": pa.DictionaryArray.from_arrays((count % 2).astype("int32"), ["a", "b"]),
            "tags": [[{"k": n}] * (n % 3) for n in range(rows)],
            "v": pa.FixedSizeListArray.from_arrays(np.repeat(count, 2).astype("float32"), 2),
        }
    )


@pytest.mark.parametrize("files", [1, 3])
def test_other_columns_keep_their_types(normalize, tmp_path, files):
    data = mixed_table(3000)
    (tmp_path / "in").mkdir()
    for index in range(files):
        part = data.slice(index * 3000 // files, 3000 // files)
        written(tmp_path / f"in/{index}.parquet", part, row_group_size=700)
    out = tmp_path / "out.parquet"
    normalize(tmp_path / "in", columns=["x"], out=out)
    result = pq.ParquetFile(out).read()
    types = pq.read_schema(tmp_path / "in/0.parquet").types
    assert result.schema.types == [types[0], pa.float64(), *types[2:]]
    assert result.drop_columns("x").to_pylist() == data.drop_columns("x").to_pylist()
    assert result["x"].null_count == 1
    np.testing.assert_allclose(floats_of(result["x"]), minmax_of(data["x"]), atol=1e-6)


def test_a_list_stays_one_unless_a_part_of_it_is_scaled(normalize, tmp_path):
    data = pa.table({"v": pa.array([[2.0, 8.0], [4.0, 6.0]], pa.list_(pa.float64(), 2))})
    path = written(tmp_path / "x.parquet", data)
    normalize(path, out=tmp_path / "all.parquet")
    assert pq.ParquetFile(tmp_path / "all.parquet").read().to_pydict() == {"v": [[0, 1], [1, 0]]}
    normalize(path, columns=["v[1]"], out=path)
    assert pq.ParquetFile(path).read().to_pydict() == {"v[0]": [2, 4], "v[1]": [1, 0]}


def test_a_column_that_one_file_leaves_empty_is_still_text(normalize, tmp_path):
    (tmp_path / "in").mkdir()
    written(tmp_path / "in/0.parquet", pa.table({"note": pa.nulls(1), "x": [1.0]}))
    written(tmp_path / "in/1.parquet", pa.table({"x": [3.0], "note": ["hello"]}))
    normalize(tmp_path / "in", out=tmp_path / "out.parquet")
    result = pq.ParquetFile(tmp_path / "out.parquet").read()
    assert result.to_pydict() == {"note": [None, "hello"], "x": [0, 1]}


def test_text_becomes_strings_and_numbers(normalize, tmp_path):
    lines = [f"row {n},{n},{n * 2}" for n in range(1, 300)]
    (tmp_path / "x.csv").write_text("\n".join(["name,id,x", ",0,0", *lines]))
    normalize(tmp_path / "x.csv", columns=["x"], out=tmp_path / "out.parquet")
    result = pq.ParquetFile(tmp_path / "out.parquet").read()
    assert result.schema.types == [pa.string(), pa.int64(), pa.float64()]
    assert result["name"].to_pylist() == [None] + [f"row {n}" for n in range(1, 300)]
    assert result["id"].to_pylist() == list(range(300))


def test_frames_are_written(engine, tmp_path):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"name": ["a long name, held apart", None], "x": [0.0, 1.0], "day": [datetime.date.max] * 2}
    ).with_columns(
        kind=polars.col("name").cast(polars.Categorical), tags=polars.concat_list("name")
    )
    engine.normalize(frame, out=tmp_path / "out.parquet")
    assert polars.read_parquet(tmp_path / "out.parquet").rows() == frame.rows()


@pytest.mark.parametrize("files", [1, 2])
def test_a_pandas_index_stays_the_index_of_the_output(normalize, files, tmp_path):
    pandas = pytest.importorskip("pandas")
    days = pandas.date_range("2020-01-01", periods=2, tz="UTC")
    pairs = pandas.MultiIndex.from_arrays([[9, 4], ["a", "b"]], names=["id", None])
    for index in (days, days.rename("when"), pairs):
        frame = pandas.DataFrame({"x": [1.0, 2.0]}, index)
        (tmp_path / "all").mkdir(exist_ok=True)
        for part in range(files):
            frame.to_parquet(tmp_path / f"all/{part}.parquet")
        normalize(tmp_path / "all", out=tmp_path / "out.parquet")
        got, expected = (
            pandas.read_parquet(tmp_path / "out.parquet"),
            pandas.concat([frame - 1] * files),
        )
        pandas.testing.assert_frame_equal(got, expected, check_freq=False, check_column_type=False)
        assert gf.stats(tmp_path / "out.parquet").names == ["x"]


def test_codes_and_long_decimals_pass_through_unchanged(normalize, tmp_path):
    kept = {"zip": ["01234", "501"], "id": ["12345678901234567891", "1"], "lot": ["12", "A7"]}
    rows = [",".join(row) for row in zip(*kept.values(), ["1.5", "2.5"], ["3", "4"], strict=True)]
    (tmp_path / "in.csv").write_text("\n".join(["zip,id,lot,v,n", *rows]))
    normalize(tmp_path / "in.csv", out=tmp_path / "out.parquet", columns=["v"])
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == kept | {"v": [0, 1], "n": [3, 4]}

    (tmp_path / "all").mkdir()
    for digits, text in ((18, "1234567890123456.78"), (10, "1.50")):
        price = pa.array([decimal.Decimal(text)], pa.decimal128(digits, 2))
        pq.write_table(
            pa.table({"price": price, "v": [digits]}), tmp_path / f"all/{digits}.parquet"
        )
    normalize(tmp_path / "all", out=tmp_path / "out.parquet", columns=["v"])
    assert pq.read_table(tmp_path / "out.parquet")["price"].to_pylist() == [
        "1.50",
        "1234567890123456.78",
    ]


def test_options_for_text_are_refused(tmp_path):
    pq.write_table(pa.table({"x": [5.0]}), tmp_path / "in.parquet")
    with pytest.raises(ValueError, match="is not text"):
        gf.open(tmp_path / "in.parquet", na="5")


def test_a_pandas_index_is_no_column(engine, tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": [1.0, 2.0]}, pandas.Index([9, 4], name="id"))
    assert engine.stats(written(tmp_path / "x.parquet", pa.table(frame))).names == ["x"]


def test_what_parquet_cannot_hold_is_refused(engine, tmp_path):
    with pytest.raises(ValueError, match="Parquet holds a table"):
        engine.normalize(np.ones((2, 2, 2)), out=tmp_path / "out.parquet")
    with pytest.raises(ValueError, match="no bfloat16"):
        engine.normalize(np.ones((2, 2)), dtype="bfloat16", out=tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-1], "is truncated"),
        (lambda data: b"", "is (truncated|empty)"),
        (lambda data: data[:-8] + b"\x09\0\0\0PAR1", "cannot read the Parquet footer"),
        (lambda data: data[:5000] + bytes(8) + data[5008:], "cannot read .*row group 0"),
    ],
)
def test_a_spoiled_file_is_an_error_naming_it(normalize, tmp_path, spoil, words):
    path = written(tmp_path / "x.parquet", arrow_table(table()), write_page_checksum=True)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"x.parquet:? {words}"):
        normalize(path, out=tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_is_open_only_while_it_is_read(engine, tmp_path):
    path = written(tmp_path / "x.parquet", arrow_table(table()))
    source = gf.open(path)
    assert engine.stats(source).rows == 5000
    assert path not in [link.resolve() for link in Path(f"/proc/{os.getpid()}/fd").iterdir()]


def test_without_pyarrow_the_error_says_what_to_install(tmp_path):
    path = written(tmp_path / "x.parquet", arrow_table(table()))
    assert "install" in run_python(
        f"""
        import sys
        sys.modules["pyarrow"] = None
        try:
            gf.stats({str(path)!r})
        except ImportError as error:
            print(error)
        """
    )


def test_exit_while_batches_are_read_ahead(tmp_path):
    path = written(tmp_path / "x.parquet", arrow_table(table(200_000, 4)), row_group_size=200)
    assert run_python(
        f"""
        engine = gf.Engine(threads=4)
        epoch = iter(engine.batches({str(path)!r}, batch_size=100))
        print(len(next(epoch)))
        """
    ) == ["100"]


def test_shuffled_batches_hold_every_row_once(engine, tmp_path):
    data = pa.table({"x": np.arange(9000.0), "y": np.arange(9000)})
    path = written(tmp_path / "x.parquet", data, row_group_size=1000)
    for source in path, data:
        loader = engine.batches(source, batch_size=512, columns=(["x"], "y"), shuffle=True)
        x, y = (
            np.concatenate([gf.download(a) for a in part]) for part in zip(*loader, strict=True)
        )
        assert_same(x[:, 0], y.astype("float64"))
        assert_same(np.sort(y), np.arange(9000))
        assert list(y) != sorted(y)


def test_several_shuffled_loaders_on_the_cpu(tmp_path):
    path = written(
        tmp_path / "x.parquet", arrow_table(np.ones((530_000, 16))), row_group_size=2**17
    )
    with gf.Engine("cpu") as engine:
        epochs = [iter(engine.batches(path, 100, shuffle=True)) for _ in range(8)]
        assert [len(next(epoch)) for epoch in epochs] == [100] * 8
        assert engine.stats(path).max.max() == 1
    advice = "Lower shuffle_rows, or raise host_memory="
    with gf.Engine("cpu", host_memory="32MiB") as engine, pytest.raises(MemoryError, match=advice):
        next(iter(engine.batches(path, 100, shuffle=True)))


def sorted_labels(rows, width):
    labels = np.arange(rows) * 10 // rows
    return pa.table({"label": labels} | {f"x{n}": np.zeros(rows) for n in range(width)})


def mean_labels(loader):
    return np.mean([len(np.unique(gf.download(labels))) for _, labels in loader])


@pytest.mark.parametrize("form", ["row groups", "daily files"])
def test_a_shuffle_mixes_sorted_rows_of_128_bytes(device, form, tmp_path):
    data = sorted_labels(3_000_000, 15)
    if form == "row groups":
        path = written(tmp_path / "x.parquet", data, row_group_size=122_880)
    else:
        path = parts_in(tmp_path / "days", [data.slice(n * 300_000, 300_000) for n in range(10)])
    columns = data.column_names[1:], "label"
    assert mean_labels(gf.batches(path, 4096, columns=columns, shuffle=True, device=device)) >= 9


@pytest.mark.filterwarnings("error")
def test_the_advice_for_a_table_that_is_too_wide_to_mix_works(tmp_path):
    data = sorted_labels(1_200_000, 40)
    path = written(tmp_path / "x.parquet", data, row_group_size=600_000)
    options = {"batch_size": 4096, "columns": (data.column_names[1:], "label"), "shuffle": True}
    advice = "Give shuffle_rows=600000 and a host_memory of 320 MiB, or write row groups of at most"
    with pytest.warns(match=f"{advice} 400000 rows."):
        gf.batches(path, **options, device="cpu")
    with gf.Engine("cpu", host_memory="320MiB") as engine:
        assert mean_labels(engine.batches(path, **options, shuffle_rows=600_000)) >= 9
    written(path, data, row_group_size=400_000)
    assert mean_labels(gf.batches(path, **options, device="cpu")) >= 9


def parts_in(folder, parts, write=written, **options):
    folder.mkdir()
    for number, part in enumerate(parts):
        write(folder / f"{number}.parquet", part, **options)
    return folder


def frames_in(folder, frames):
    return parts_in(folder, frames, lambda path, frame: frame.to_parquet(path))


LAST_DAY, FIRST_DAY = datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 0, 0, 0, 5)
AS_SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def test_int96_dates_of_any_year(normalize, tmp_path):
    dates = [datetime.datetime(2020, 2, 3, 4, 5, 6, 7), None, LAST_DAY, FIRST_DAY]
    data = pa.table({"x": [0.0, 1, 0, 1], "at": dates, "all": [[date] for date in dates]})
    path = written(tmp_path / "x.parquet", data, row_group_size=2, **AS_SPARK)
    normalize(path, out=path)
    assert pq.read_table(path).to_pydict() == data.to_pydict()

    flat = data.drop_columns("all")
    folder = parts_in(tmp_path / "in", [flat[:2], flat[2:]], **AS_SPARK)
    normalize(folder, out=path)
    assert pq.read_table(path).equals(flat)
    normalize(folder, out=tmp_path / "out.csv")
    assert "9999-12-31 00:00:00" in (tmp_path / "out.csv").read_text()


def test_int96_nanoseconds_are_kept_or_refused(normalize, tmp_path):
    data = pa.table({"x": [0.0, 1.0], "at": pa.array([-1, 10**18 + 1], pa.timestamp("ns"))})
    out = tmp_path / "out.parquet"
    normalize(written(tmp_path / "x.parquet", data, **AS_SPARK), out=out)
    assert pq.read_table(out).equals(data)

    far = data.set_column(1, "at", [[LAST_DAY] * 2])
    for source in (
        written(tmp_path / "x.parquet", data.append_column("end", far["at"]), **AS_SPARK),
        parts_in(tmp_path / "in", [data, far], **AS_SPARK),
    ):
        with pytest.raises(ValueError, match="nanoseconds"):
            normalize(source, out=out)
    assert pq.read_table(out).equals(data)


@pytest.mark.parametrize("store_schema", [True, False])
def test_uuid_and_json_columns(normalize, tmp_path, store_schema):
    key = uuid.UUID(int=2**127 + 12345)
    ids, notes = pa.array([key.bytes, None], pa.uuid()), pa.array(["{}", "[1]"], pa.json_())
    data = pa.table({"x": [0.0, 1.0], "id": ids, "note": notes})
    path = written(tmp_path / "x.parquet", data, store_schema=store_schema)
    normalize(path, out=path)
    assert [column.logical_type.type for column in pq.ParquetFile(path).schema][1:] == [
        "UUID",
        "JSON",
    ]
    assert pq.read_table(path).equals(data)
    normalize(path, out=tmp_path / "out.csv")
    assert str(key) in (tmp_path / "out.csv").read_text()


def test_types_that_arrow_reads_as_bytes(normalize, tmp_path):
    data = pa.table(
        {"x": [0.0, 1.0], "raw": [b"a", b"b"], "kind": pa.array(["1", "2"], pa.json_())}
    )
    path, out = written(tmp_path / "x.parquet", data, store_schema=False), tmp_path / "out.parquet"
    # The footer's converted and logical type of the last column.
    as_json, as_enum, as_bson = b"\x25\x26\x4c\xcc", b"\x25\x08\x4c\x4c", b"\x25\x28\x4c\xdc"
    path.write_bytes(path.read_bytes().replace(as_json, as_enum))
    normalize(path, out=out)
    assert pq.read_table(out).to_pydict() == data.to_pydict()
    assert pq.read_schema(out).field("kind").type == pa.string()

    path.write_bytes(path.read_bytes().replace(as_enum, as_bson))
    with pytest.raises(ValueError, match='"kind": its type BSON would become plain bytes'):
        normalize(path, out=out)


def test_metadata_is_kept(normalize, tmp_path):
    fields = [
        pa.field("x", "float64", metadata={"unit": "m"}),
        pa.field("s", "string", metadata={"k": "v"}),
    ]
    data = pa.table(
        [[0.0, 1.0], ["a", "b"]], pa.schema(fields, {"source": "lab", b"raw": b"\xff\0"})
    )
    path = tmp_path / "x.parquet"
    with pq.ParquetWriter(path, data.schema) as writer:
        writer.write_table(data)
        writer.add_key_value_metadata({"added": "late"})
    normalize(path, out=path)
    expected = data.schema.with_metadata(data.schema.metadata | {b"added": b"late"})
    assert pq.read_schema(path).equals(expected, check_metadata=True)
    assert pq.read_metadata(path).metadata[b"source"] == b"lab"


def test_metadata_that_would_be_untrue(tmp_path):
    spark = b"org.apache.spark.sql.parquet.row.metadata"
    schema = json.dumps({"fields": [{"name": "n", "type": "long", "metadata": {"comment": "c"}}]})
    shared = {spark: schema, "parquet.avro.schema": "{}", "source": "lab"}
    parts = [pa.table({"n": [n]}, metadata=shared | {"part": str(n)}) for n in range(2)]
    out = tmp_path / "out.parquet"
    with pytest.warns(UserWarning, match='left out metadata.*"part", "parquet.avro.schema"'):
        gf.normalize(parts_in(tmp_path / "in", parts), dtype="float64", out=out)
    metadata = pq.read_schema(out).metadata
    assert set(metadata) == {spark, b"source"}
    assert json.loads(metadata[spark]) == json.loads(schema.replace("long", "double"))


def test_what_pandas_notes_of_a_frame_is_kept(normalize, tmp_path):
    pandas = pytest.importorskip("pandas")
    columns = {"n": pandas.array([0, 1, 4], "Int64"), "kept": pandas.array([1, None, 3], "Int8")}
    frame = pandas.DataFrame(columns).rename_axis(columns="what")
    frame.attrs = {"limit": -np.inf, "text": 'NaN "\\'}
    frame.to_parquet(path := tmp_path / "x.parquet")
    normalize(path, columns=["n"], out=path)
    back = pandas.read_parquet(path)
    assert back.pop("n").tolist() == [0, 0.25, 1]
    pandas.testing.assert_frame_equal(back, frame[["kept"]])
    assert back.attrs == pq.read_schema(path).pandas_metadata["attributes"] == frame.attrs


@pytest.mark.parametrize("name", [None, "id", "x"])
@pytest.mark.parametrize(
    "indexes",
    [
        [range(100, 104)],
        [range(9, 0, -3)],
        [range(0, 2), range(2, 5)],
        [range(5, 7), range(7, 9)],
        [range(5, 7), range(0, 2)],
        [range(0, 2), [7, 3, 4]],
    ],
    ids=str,
)
def test_a_range_index(normalize, tmp_path, indexes, name):
    pandas = pytest.importorskip("pandas")
    if name == "x" and isinstance(indexes[-1], list):
        name = "other"
    frames = [
        pandas.DataFrame({"x": np.arange(len(index)) % 2.0}, pandas.Index(index, name=name))
        for index in indexes
    ]
    normalize(frames_in(tmp_path / "in", frames), out=tmp_path / "out.parquet")
    expected = pandas.concat(frames)
    pandas.testing.assert_frame_equal(pandas.read_parquet(tmp_path / "out.parquet"), expected)
    if isinstance(expected.index, pandas.RangeIndex):
        assert pq.read_schema(tmp_path / "out.parquet").names == ["x"]


def test_files_whose_indexes_differ_are_refused(normalize, tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": [0.0, 1.0]})
    folder = frames_in(tmp_path / "in", [frame, frame.set_axis(["a", "b"])])
    with pytest.raises(ValueError, match=r"1.parquet and .*0.parquet differ in their pandas index"):
        normalize(folder, out=tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()
    normalize(folder, out=tmp_path / "out.npy")


def test_a_frame_keeps_the_types_of_pandas(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "x": pd.array([1, 2, 5], "Int64"),
            "id": pd.array([2**60 + 1, None, 3], "Int64"),
            "seen": pd.array([True, None, False]),
            "when": pd.date_range("2020", periods=3, tz="Asia/Tokyo"),
            "kind": pd.Categorical(["b", "a", "b"]),
            "size": pd.array([1.5, None, 2], "double[pyarrow]"),
            "month": pd.period_range("2020", periods=3, freq="M"),
            "name": ["a", None, "c"],
        }
    )
    for data in frame, frame.set_index("month"), frame.set_index(["when", "name"]):
        gf.normalize(data, out=tmp_path / "out.parquet", columns="x")
        result = pd.read_parquet(tmp_path / "out.parquet")
        assert result.pop("x").tolist() == [0, 0.25, 1]
        pd.testing.assert_frame_equal(result, data.drop(columns="x"))


def test_a_series_keeps_its_named_index_in_a_table(tmp_path):
    pd = pytest.importorskip("pandas")
    series = pd.Series([1.0, 2.0], pd.Index([5, 6], name="id"), name="x")
    for name in "out.csv", "out.npy":
        gf.normalize(series, out=tmp_path / name)
    assert (tmp_path / "out.csv").read_text() == "id,x\n5,0\n6,1\n"
    assert np.load(tmp_path / "out.npy").tolist() == [0, 1]


def test_a_named_index_goes_to_csv(normalize, tmp_path):
    pandas = pytest.importorskip("pandas")
    out = tmp_path / "out.csv"
    for index, starts in (
        (pandas.RangeIndex(5, 7, name="id"), ["id", "5", "6"]),
        (pandas.Index(["b", "a, c"], name="key"), ["key", "b", '"a, c"']),
        (
            pandas.MultiIndex.from_arrays([[9, 4], ["a", "b"]], names=[None, "k"]),
            [",k", "9,a", "4,b"],
        ),
    ):
        frame = pandas.DataFrame({"s": ["p", "q"], "x": [2.0, 4.0]}, index)
        frame.to_parquet(tmp_path / "x.parquet")
        for scale, data in (normalize, tmp_path / "x.parquet"), (gf.normalize, frame):
            scale(data, out=out)
            lines = [line.removesuffix(".0") for line in out.read_text().splitlines()]
            assert lines == [f"{a},{b}" for a, b in zip(starts, ["s,x", "p,0", "q,1"], strict=True)]
    with pytest.warns(UserWarning, match="pandas index, which has no name"):
        gf.normalize(frame.set_axis([7, 3]), out=out)
    assert out.read_text().startswith("s,x\n")
    with pytest.raises(ValueError, match=r'"month" .* no form as text'):
        gf.normalize(
            frame.set_axis(pandas.period_range("2024-01", periods=2, freq="M", name="month")),
            out=out,
        )


@pytest.mark.parametrize("backend", ["pyarrow", "module"])
@pytest.mark.parametrize("kind", ["dictionary", "prefixes", "list"])
def test_repeated_long_text_is_decoded_a_little_at_a_time(tmp_path, backend, kind):
    # It starts with short rows, and decodes to 600 MB.
    long = pa.array(["x" * 200_000] * 10)
    chunks = [pa.array([None] * 2000 + ["a"] * 2000), *[long] * 300]
    if kind == "list":
        chunks = [
            pa.array([[]] * 4000, pa.list_(pa.string())),
            *[pa.array([[v] for v in long.to_pylist()])] * 300,
        ]
    data = pa.table({"x": np.arange(7000.0), "text": pa.chunked_array(chunks)})
    prefixes = {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}
    path = written(tmp_path / "x.parquet", data, **(prefixes if kind == "prefixes" else {}))
    assert path.stat().st_size < 600_000
    out = tmp_path / "out.parquet"
    job = f"import gpuferry; gpuferry.normalize({str(path)!r}, out={str(out)!r}, device='cpu')"
    line = [sys.executable, "-c", job]
    if backend == "module":
        command("stats", path)
        line = [str(COMMAND), "normalize", str(path), "-o", str(out), "--device", "cpu"]
    # A child's peak starts at its parent's, so the parent is a fresh process too.
    peak_kib = run_python(
        f"""
        import resource, subprocess
        subprocess.run({line}, check=True, capture_output=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        """
    )
    assert int(peak_kib[0]) < 300 * 1024
    result = pq.ParquetFile(out)
    assert result.metadata.num_rows == 7000
    assert result.read_row_group(result.num_row_groups - 1)["text"][-1] == data["text"][-1]


def test_the_row_groups_of_a_wide_table_do_not_shrink_with_the_budget(tmp_path):
    with gf.Engine("cpu", host_memory="8MiB") as engine:
        engine.download(np.zeros((1000, 500)), out=tmp_path / "out.parquet")
    assert pq.read_metadata(tmp_path / "out.parquet").num_row_groups == 1


def test_many_files_keep_their_order_and_name_the_first_fault(tmp_path):
    for index in range(100):
        columns = {"a": [index], "b": [-index]}
        names = ["b", "a"] if index % 7 == 3 else ["a", "b"]
        pq.write_table(pa.table(columns).select(names), tmp_path / f"{index:03}.parquet")
    assert gf.download(tmp_path, device="cpu").tolist() == [[i, -i] for i in range(100)]
    for index in (91, 40, 41):
        path = tmp_path / f"{index:03}.parquet"
        path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"040\.parquet is truncated"):
        gf.open(tmp_path)


@pytest.mark.parametrize("width", [1, 13, 1500])
@pytest.mark.parametrize("chunk", [100, 50_001, 2**23])
def test_records_fill_chunks_of_any_size(tmp_path, width, chunk):
    values = np.random.default_rng(0).random((300_000 // (width + 40), width))
    columns = {f"c{index}": column for index, column in enumerate(values.T)}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=len(values) // 3 + 1)
    with gf.Engine("cpu", chunk=chunk) as engine:
        assert_same(engine.download(tmp_path / "t.parquet"), values)
        np.testing.assert_allclose(engine.stats(tmp_path / "t.parquet").mean, values.mean(0))


@pytest.mark.parametrize("width", [3, 700])
def test_chunks_on_the_cpu_may_end_inside_a_row(tmp_path, width):
    values = np.random.default_rng(0).normal(size=(30_000 // width, width))
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({f"c{i}": column for i, column in enumerate(values.T)}), path)
    with gf.Engine("cpu", chunk="4KiB") as engine:
        assert engine.stats(path, per="array").max == values.max()
        assert_same(engine.stats(path).max, values.max(0))
        assert_same(engine.download(path, "float32"), values.astype(np.float32))
