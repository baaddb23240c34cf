"""Paths and tables as `data`, paths as `out`, and `columns`."""

import gzip
import warnings

import gpuferry as gf
import numpy as np
import pytest
from support import assert_close, assert_same, table, write_csv

NAMES = list("abcdefg")
PETS = "name,age,weight,born\nRex,3,20.5,2021-04-01\nTom,5,4.5,2019-11-30\n"


@pytest.fixture
def pets(tmp_path):
    (tmp_path / "pets.csv").write_text(PETS)
    return tmp_path / "pets.csv"


@pytest.mark.filterwarnings("ignore:left out .*_SUCCESS")
def test_a_list_a_folder_and_a_glob_are_one_table(engine, tmp_path):
    x = table(300, dtype="float64")
    first = write_csv(tmp_path / "0.csv", x[:100], NAMES)
    second = write_csv(tmp_path / "1.csv", x[100:, ::-1], NAMES[::-1])
    (tmp_path / "_SUCCESS").touch()
    for data in ([first, str(second)], (first, second), tmp_path, f"{tmp_path}/*.csv"):
        assert_same(engine.load(data), x)
        assert_same(engine.download(data), x)
        assert engine.stats(data).names == NAMES


def as_kind(kind, x, folder):
    if kind == "array":
        return x
    if kind == "npy":
        np.save(folder / "x.npy", x)
        return folder / "x.npy"
    if kind == "csv":
        return gf.open(write_csv(folder / "x.csv", x, NAMES))
    columns = dict(zip(NAMES, x.T.copy(), strict=True))
    if kind == "parquet":
        whole = pytest.importorskip("pyarrow").table(columns)
        pytest.importorskip("pyarrow.parquet").write_table(whole, folder / "x.parquet")
        return folder / "x.parquet"
    module = pytest.importorskip(kind)
    return module.table(columns) if kind == "pyarrow" else module.DataFrame(columns)


@pytest.mark.parametrize(
    "kind", ["npy", "csv", "parquet", "pyarrow", "pandas", "polars", "array", "device"]
)
def test_every_call_takes_every_kind_of_data_and_columns(engine, tmp_path, kind):
    x = table(2000, dtype="float64")
    data = engine.upload(x) if kind == "device" else as_kind(kind, x, tmp_path)
    columns = np.array([5, 0, 2]) if kind in ("npy", "array", "device") else ["f", 0, "c"]
    chosen = x[:, [5, 0, 2]]
    scaled = chosen / abs(chosen).max(0)
    assert_same(engine.upload(data), x)
    for call in (engine.upload, engine.download, engine.load):
        assert_same(call(data, columns=columns), chosen)
    assert_same(engine.download(data, out=np.empty((2000, 3)), columns=columns), chosen)
    assert_same(engine.stats(data, columns=columns).max, chosen.max(0))
    assert_same(engine.map_chunks(data, lambda chunk: chunk, columns=columns), chosen)
    assert_close(engine.normalize(data, "maxabs", columns=columns), scaled)
    scaler = engine.fit(gf.Scaler("maxabs"), data, columns=columns)
    assert_close(engine.transform(scaler, data), scaled)
    assert_close(next(iter(engine.batches(data, 2000, columns=columns, scaler=scaler))), scaled)


def test_text_options(tmp_path):
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"1|2\n3|4\n1,5|-999\n2,5|?\n"))
    options = {"delimiter": "|", "decimal": ",", "skip_rows": 1, "na": [-999, "?"]}
    source = gf.open(tmp_path / "x.csv.gz", header=False, **options)
    for _ in range(2):
        assert_same(gf.download(source), np.array([[3, 4], [1.5, np.nan], [2.5, np.nan]]))
    assert gf.open(tmp_path / "x.csv.gz", header=True, **options).names == ["3", "4"]


def test_raw_options(engine, tmp_path):
    x = table(dtype="int16")
    (tmp_path / "x.bin").write_bytes(b"head" + x.tobytes())
    assert_same(engine.load(gf.open(tmp_path / "x.bin", dtype=x.dtype, offset=4)), x.ravel())
    assert_same(engine.load(gf.open(tmp_path / "x.bin", dtype="int16", shape=(-1, 7), offset=4)), x)


def test_an_npy_header_may_spell_its_type_as_numpy_dtype_does(engine, tmp_path):
    path = tmp_path / "x.npy"
    for descr in [*"bhiqBHIQefd", ">d", "<f", "bool", "float64", "uint16"]:
        x = np.arange(3).astype(descr)
        with path.open("wb") as file:
            header = {"descr": descr, "fortran_order": False, "shape": x.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(x.tobytes())
        assert_same(engine.upload(path), np.load(path).astype(x.dtype.newbyteorder("=")))


def test_load_chooses_arrays_by_name(engine, tmp_path):
    np.savez_compressed(tmp_path / "w.npz", a=table(), b=np.arange(3), c=np.float16(2))
    loaded = engine.load(tmp_path / "w.npz", "float32", columns=["b", "c"])
    assert list(loaded) == ["b", "c"]
    assert_same(loaded["b"], np.float32([0, 1, 2]))
    assert_same(loaded["c"], np.float32(2))
    assert_same(engine.load(gf.open(tmp_path / "w.npz", array="a")), table())


def test_load_takes_its_columns_from_an_iterator(engine, pets):
    assert_same(engine.load(gf.open(pets), "int32", columns=iter(["age"])), np.int32([[3], [5]]))


@pytest.mark.parametrize("name", ["y.npy", "y.csv", "y.tsv", "y.parquet", "y.safetensors"])
def test_a_path_as_out(engine, tmp_path, name):
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow.parquet")
    x, out = table(500, dtype="float64"), tmp_path / name
    assert engine.download(engine.upload(x), out=out) == out
    assert_same(engine.download(out), x)
    assert engine.normalize(out, "maxabs", out=out) == out
    assert_close(engine.download(out), x / abs(x).max(0))
    engine.download(x, "int32", out, columns=[1])
    assert_same(engine.download(out, "int32"), x[:, [1]].astype(np.int32))


@pytest.mark.filterwarnings("error")
def test_a_table_keeps_its_other_columns_on_the_way_to_a_table(engine, pets):
    engine.normalize(pets, range=(0.5, 1.5), columns="weight", out=pets)
    assert pets.read_text() == PETS.replace("20.5", "1.5").replace("4.5", "0.5")


def test_skipped_columns_get_one_warning_at_the_callers_line(engine, pets):
    for call in (
        lambda: engine.load(pets),
        lambda: engine.stats(pets),
        lambda: engine.normalize(pets, "robust"),
        lambda: engine.map_chunks(pets, lambda chunk: chunk),
        lambda: gf.Scaler().fit_transform(pets),
        lambda: [list(loader) for loader in [engine.batches(pets, 1)] * 2],
    ):
        with pytest.warns(UserWarning, match="left out: 'name', 'born'") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        scaler = engine.fit(gf.Scaler(), pets, columns=["age", "weight"])
        engine.transform(scaler, pets)
        list(engine.batches(pets, 1, scaler=scaler))
        with pytest.raises(UserWarning):
            engine.upload(pets)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"delimiter": "::"}, ValueError, "one ASCII character"),
        ({"header": 0}, TypeError, "True or False"),
        ({"shape": (-1, 2)}, ValueError, "needs a dtype"),
        ({"dtype": "float64", "shape": (100, 2)}, ValueError, r"pets\.csv"),
    ],
)
def test_a_wrong_option_of_open(pets, options, kind, words):
    with pytest.raises(kind, match=words):
        gf.open(pets, **options)


def test_refusals_say_where_and_leave_the_output(engine, pets, tmp_path):
    (tmp_path / "ragged.csv").write_text("a,b\n" + "1,2\n" * 50_000 + "3\n")
    with pytest.raises(ValueError, match=r"ragged\.csv, line 50002"):
        engine.download(tmp_path / "ragged.csv", out=pets)
    assert pets.read_text() == PETS
    with pytest.raises(ValueError, match=r'no column "height".*"weight"'):
        engine.load(pets, columns="height")
    with pytest.raises(ValueError, match='"name" is not numeric'):
        engine.load(pets, columns="name")
    with pytest.raises(ValueError, match="may hold fractions"):
        engine.download(pets, out=np.zeros((2, 2), np.int64))
    assert engine.upload_many([pets]) == [pets]
    with pytest.raises(FileNotFoundError, match="absent"):
        engine.load([pets, tmp_path / "absent.csv"])
    with pytest.raises(ValueError, match="empty"):
        gf.open([])


def test_a_gap_is_not_written_as_a_number(tmp_path):
    (tmp_path / "in.csv").write_text("g,bmi\n0,30\n90,20\n150,0\n")
    gf.normalize(gf.open(tmp_path / "in.csv", na="0"), out=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "g,bmi\nNaN,1\n0,0\n1,NaN\n"


@pytest.mark.parametrize("name", ["f.csv", "f.txt", "f.npy"])
def test_a_file_with_a_format_is_not_read_as_raw_elements(tmp_path, name):
    path = tmp_path / name
    if name == "f.npy":
        np.save(path, np.ones(2, np.float32))
    else:
        path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="nothing but elements"):
        gf.open(path, dtype="float32")


def test_a_compressed_array_is_read_by_one_call_at_a_time(tmp_path):
    values = np.arange(600_000, dtype=np.float64)
    np.savez_compressed(tmp_path / "x.npz", x=values)
    source = gf.open(tmp_path / "x.npz")
    with pytest.raises(ValueError, match="another call is reading"):
        gf.for_each_chunk(source, lambda *_: gf.stats(source))
    assert gf.stats(source).max == values[-1]
