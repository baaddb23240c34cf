"""`source[a:b]` and `source.split`, against the same rows taken by NumPy and pyarrow."""

import datetime
import decimal
import gzip
import uuid

import gpuferry as gf
import numpy as np
import pytest
from support import assert_close, assert_same, table, write_csv

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")

ROWS = 5000
X = np.column_stack([np.arange(ROWS), table(ROWS, 2, "float64")])
NAMES = ["id", "a", "b"]
FORMS = ["npy", "fortran", "npz", "csv", "csv.gz", "parquet", "folder", "arrow", "pandas"]


@pytest.fixture(params=FORMS)
def source(request, tmp_path):
    form, frame = request.param, pd.DataFrame(X, columns=NAMES)
    path = tmp_path / f"x.{'npy' if form == 'fortran' else form}"
    if form in ("arrow", "pandas"):
        return gf.open(frame if form == "pandas" else pa.table(frame))
    if form in ("npy", "fortran"):
        np.save(path, np.asarray(X, order="F" if form == "fortran" else "C"))
    elif form == "npz":
        np.savez_compressed(path, x=X)
    elif form == "parquet":
        frame.to_parquet(path, row_group_size=700)
    elif form == "folder":
        path.mkdir()
        frame[:2000].to_parquet(path / "0.parquet")
        write_csv(path / "1.csv", X[2000:], NAMES)
    else:
        text = write_csv(tmp_path / "x.csv", X, NAMES).read_bytes()
        path.write_bytes(gzip.compress(text) if form == "csv.gz" else text)
    return gf.open(path)


def ids_of(choose, rows=ROWS):
    """The rows that `choose` leaves of any source."""
    return gf.download(choose(gf.open(pa.table({"id": np.arange(rows)}))))[:, 0]


def test_a_range_is_numpys(engine, source):
    for rows in np.s_[:, 10:2500, :-1, -7:, 4000 : 10**30, 3:3, 9:2, -(10**30) : np.int8(5)]:
        assert_same(engine.download(source[rows]), X[rows])
    assert_same(engine.download(source[100:][:-100][5:2000]), X[100:][:-100][5:2000])


def test_a_split_has_each_row_once_whatever_holds_it(engine, source):
    train, valid = source.split(0.9, seed=3)
    held_out = ids_of(lambda it: it.split(0.9, 3)[1])
    assert 400 < len(held_out) < 600 and train.names == source.names
    assert_same(engine.download(valid), X[held_out])
    assert_same(engine.download(train), np.delete(X, held_out, axis=0))
    assert_same(engine.download(valid[5:-5]), X[held_out[5:-5]])
    assert_same(
        engine.download(source[1000:].split(0.9, 3)[1]),
        X[1000 + held_out[held_out < len(X) - 1000]],
    )
    halves = [engine.download(half) for half in valid.split(0.5, seed=3)]
    assert min(map(len, halves)) > 180
    assert_same(np.sort(np.concatenate(halves)[:, 0]), X[held_out, 0])


def test_a_rows_side_follows_from_the_seed_and_stays_when_rows_are_appended():
    def valid(fraction=0.9, seed=0, rows=ROWS):
        return set(ids_of(lambda it: it.split(fraction, seed)[1], rows))

    assert valid() == {row for row in valid(rows=2 * ROWS) if row < ROWS}
    assert valid() < valid(fraction=0.8)
    assert len(valid() & valid(seed=1)) < 100 and valid(seed=-1) == valid(seed=2**64 - 1)
    assert (len(valid(fraction=0)), len(valid(fraction=1))) == (ROWS, 0)


@pytest.mark.parametrize("choose", [lambda it: it[123:-456], lambda it: it.split(0.3)[0]])
def test_every_call_takes_a_subset(engine, source, choose, tmp_path):
    part, x = choose(source), X[ids_of(choose)]
    assert_same(engine.upload(part, dtype="float32"), x.astype("float32"))
    assert_same(engine.load(part, columns=[2, 0]), x[:, [2, 0]])
    assert_same(engine.download(engine.pack(part)), x)
    assert_same(engine.stats(part).max, x.max(0))
    assert_close(engine.normalize(part, "zscore"), (x - x.mean(0)) / x.std(0))
    scaler = gf.Scaler("robust").fit(part)
    assert_close(scaler.centers, np.median(x, axis=0))
    assert_close(scaler.transform(part), scaler.transform(x))
    assert_same(engine.map_chunks(part, lambda chunk: chunk), x)
    assert {entry.shape[0] for entry in gf.inspect(part).values()} == {len(x)}
    engine.download(part, out=tmp_path / "out.npy")
    assert_same(np.load(tmp_path / "out.npy"), x)
    for options in {}, {"shuffle": True, "shuffle_rows": 600}, {"shuffle": True, "cache": True}:
        ranks = [
            engine.batches(part, 100, rank=rank, world_size=3, even=False, **options)
            for rank in range(3)
        ]
        rows = np.concatenate([gf.download(batch) for loader in ranks for batch in loader])
        assert_same(rows[np.argsort(rows[:, 0])] if options else rows, x)


def test_shifted_slices_split_alike(engine, source):
    now, then = (engine.download(rows.split(0.9)[0]) for rows in (source[:-1], source[1:]))
    kept = ids_of(lambda it: it[:-1].split(0.9)[0])
    assert_same(now, X[kept])
    assert_same(then, X[kept + 1])


def test_a_split_of_features_keeps_their_labels_beside_them(engine, source):
    labels = gf.open(pa.table({"y": np.arange(ROWS)}))
    data = {"x": source.split(0.5)[0], "y": labels.split(0.5)[0]}
    for batch in engine.batches(data, 500, shuffle=True, shuffle_rows=1000):
        assert_same(batch["x"], X[gf.download(batch["y"])[:, 0]])


def test_an_empty_subset_is_an_empty_input(engine, source):
    for part in source[7:7], source.split(1.0)[1]:
        assert engine.stats(part).rows == 0
        assert list(engine.batches(part, 10, shuffle=True)) == []
        with pytest.raises(ValueError, match="empty"):
            engine.normalize(part)


def other_columns(rows):
    def column(make, kind):
        return pa.array([None if row % 7 == 3 else make(row) for row in range(rows)], kind)

    def text(row):
        return "word " * (row % 5) + str(row)

    day, words = datetime.datetime(2020, 1, 1), pa.list_(pa.string())
    return {
        "text": column(text, pa.string()),
        "large": column(text, pa.large_string()),
        "view": column(text, pa.string_view()),
        "bytes": column(lambda row: b"%06d" % row, pa.binary(6)),
        "uuid": column(lambda row: uuid.UUID(int=row).bytes, pa.uuid()),
        "coded": column(lambda row: text(row % 9), pa.string()).dictionary_encode(),
        "flag": column(lambda row: row % 3 == 0, pa.bool_()),
        "small": column(lambda row: row % 100, pa.int8()),
        "money": column(lambda row: decimal.Decimal(row) / 100, pa.decimal128(12, 2)),
        "when": column(lambda row: day + datetime.timedelta(row), pa.timestamp("ms", "UTC")),
        "date": column(lambda row: day.date() + datetime.timedelta(row), pa.date32()),
        "time": column(lambda row: datetime.time(row % 24), pa.time64("us")),
        "lasts": column(datetime.timedelta, pa.duration("us")),
        "list": column(lambda row: text(row).split(), words),
        "lists": column(lambda row: [[row] * (row % 3)] * 2, pa.large_list(pa.list_(pa.int32()))),
        "pair": pa.array([[text(row), None] for row in range(rows)], pa.list_(pa.string(), 2)),
        "struct": column(lambda row: {"w": text(row).split()}, pa.struct([("w", words)])),
        "map": column(lambda row: [(text(row), row)], pa.map_(pa.string(), pa.int64())),
        "nothing": pa.nulls(rows),
    }


@pytest.mark.parametrize("choose", [lambda it: it[1234:2900], lambda it: it.split(0.4)[1]])
@pytest.mark.parametrize("form", ["memory", "file"])
def test_other_columns_pass_through_to_parquet(engine, choose, form, tmp_path):
    whole = pa.table({"x": np.arange(3003.0)} | other_columns(3003))[3:]
    pq.write_table(whole, tmp_path / "in.parquet", row_group_size=1100)
    source = gf.open(whole if form == "memory" else tmp_path / "in.parquet")
    engine.normalize(choose(source), out=tmp_path / "out.parquet", columns=["x"])
    engine.normalize(source, out=tmp_path / "all.parquet", columns=["x"])
    got, every = (pq.read_table(tmp_path / name) for name in ("out.parquet", "all.parquet"))
    assert got.schema == every.schema
    rows = every.drop_columns("x").to_pylist()
    assert got.drop_columns("x").to_pylist() == [rows[row] for row in ids_of(choose, 3000)]


@pytest.mark.parametrize("choose", [lambda it: it[1234:2900], lambda it: it.split(0.4)[1]])
@pytest.mark.parametrize(
    "index", [pd.RangeIndex(10, 6010, 2, name="i"), pd.Index(map(hex, range(3000)), name="i")]
)
def test_text_and_an_index_stay_beside_their_rows(engine, choose, index, tmp_path):
    frame = pd.DataFrame({"x": np.arange(3000) / 2, "note": [f'"{n}",\n' for n in range(3000)]})
    frame.index = index
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=1100)
    frame.to_csv(tmp_path / "in.csv")
    expected = frame.iloc[ids_of(choose, 3000)]
    for given in "in.parquet", "in.csv":
        for name, read in ("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet):
            engine.download(choose(gf.open(tmp_path / given)), out=tmp_path / name, columns=["x"])
            got = read(tmp_path / name)
            got = got.set_index("i") if "i" in got else got
            assert got.to_dict("tight") == expected.to_dict("tight")


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.npy", "x.safetensors"])
def test_a_subset_does_not_replace_its_whole(name, tmp_path):
    gf.download(X, out=tmp_path / name)
    before = (tmp_path / name).read_bytes()
    for part in gf.open(tmp_path / name)[10:], gf.open(tmp_path / name).split(0.5)[0]:
        with pytest.raises(ValueError, match="would lose its other rows"):
            gf.normalize(part, out=tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_a_bad_value_is_placed_within_the_subset(engine, tmp_path):
    x = X.copy()
    x[110, 1] = np.inf
    source = gf.open(write_csv(tmp_path / "x.csv", x, NAMES))
    with pytest.raises(ValueError, match=r"x\.csv\[100:\].*row 10\b"):
        engine.normalize(source[100:])
    assert engine.normalize(source[111:]).shape == (ROWS - 111, 3)


@pytest.mark.parametrize(
    ("choose", "kind", "words"),
    [
        (lambda it: it[3], TypeError, "range of rows"),
        (lambda it: it["a"], TypeError, "columns="),
        (lambda it: it[1.5:], TypeError, "integers"),
        (lambda it: it[::2], ValueError, "no step"),
        (lambda it: gf.stats(it.split(0.5)[0][1:].split(0.5)[0]), ValueError, "first split"),
        (list, TypeError, "not iterable"),
        (lambda it: it.split(90), ValueError, "from 0 to 1"),
        (lambda it: it.split(float("nan")), ValueError, "from 0 to 1"),
        (lambda it: it.split(0.5, seed=0.5), TypeError, "integer"),
        (lambda _: gf.open(pa.table({"a": [1]}).to_reader())[:1], ValueError, "only once"),
    ],
)
def test_a_wrong_choice(choose, kind, words):
    with pytest.raises(kind, match=words):
        choose(gf.open(pa.table({"a": [1, 2]})))
