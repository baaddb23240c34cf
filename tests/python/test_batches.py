import gc
import itertools
import pickle
import weakref

import gpuferry as gf
import numpy as np
import pytest
from frameworks import TWICE
from support import assert_close, assert_same, table, write_csv

ROWS = 3001


def joined(batches):
    """An epoch's rows, as one array or a list of them."""
    batches = list(batches)
    if isinstance(batches[0], tuple):
        return [joined(each) for each in zip(*batches, strict=True)]
    return np.concatenate([gf.download(batch) for batch in batches])


@pytest.fixture(scope="module", params=["arrays", "npy", "csv"])
def inputs(request, tmp_path_factory):
    """`data` and `columns` that give `table(ROWS, 3)`, and beside it the rows' numbers."""
    x, numbers, folder = table(ROWS, 3, "float64"), np.arange(ROWS), tmp_path_factory.mktemp("in")
    if request.param == "arrays":
        return {"data": (x, numbers)}
    if request.param == "npy":
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", numbers)
        return {"data": (folder / "x.npy", folder / "y.npy")}
    for index, part in enumerate(np.array_split(np.column_stack([numbers, x]), 3)):
        write_csv(folder / f"{index}.csv", part, ["label", *"abc"])
    return {"data": folder, "columns": (list("abc"), "label")}


@pytest.mark.parametrize("cache", [False, True])
def test_features_come_scaled_beside_their_labels(engine, device, inputs, cache):
    x = table(ROWS, 3, "float64")
    scaler = gf.Scaler("zscore").fit(x)
    loader = engine.batches(
        **inputs, batch_size=256, scaler=(scaler, None), dtype=("float32", None), cache=cache
    )
    for _ in range(2):
        batches = list(loader)
        assert [len(y) for _, y in batches] == [256] * 11 + [185] and len(loader) == 12
        assert batches[0][0].device.startswith(device) and batches[0][0].dtype == np.float32
        features, labels = joined(batches)
        assert_close(features, (x - x.mean(0)) / x.std(0))
        assert_same(labels, np.arange(ROWS))


@pytest.mark.parametrize("cache", [False, True])
def test_a_shuffle_is_seeded_new_each_epoch_and_resumable(engine, inputs, cache):
    def make(seed):
        return engine.batches(**inputs, batch_size=100, shuffle=True, seed=seed, cache=cache)

    loader = make(5)
    epochs = [joined(loader) for _ in range(2)]
    for features, labels in epochs:
        assert_same(np.sort(labels), np.arange(ROWS))
        assert_same(features, table(ROWS, 3, "float64")[labels])
    for other in (np.arange(ROWS), epochs[1][1], joined(make(-6))[1]):
        assert np.mean(epochs[0][1] == other) < 0.05
    resumed = make(5)
    resumed.set_epoch(0, start_batch=7)
    assert_same(joined(resumed)[1], epochs[0][1][700:])
    assert_same(joined(resumed)[1], epochs[1][1])


@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_get_equal_shares(engine, inputs, drop_last):
    options = {"batch_size": 64, "shuffle": True, "world_size": 4, "drop_last": drop_last}
    loaders = [engine.batches(**inputs, **options, rank=rank) for rank in range(4)]
    shares = np.array([joined(loader)[1] for loader in loaders])
    assert {len(loader) for loader in loaders} == {11 if drop_last else 12}
    assert shares.shape == (4, 704 if drop_last else 751)
    assert len(np.unique(shares)) == (shares.size if drop_last else ROWS)


@pytest.mark.parametrize("shuffle", [False, True])
def test_without_even_each_row_goes_to_one_rank(engine, inputs, shuffle):
    options = {"batch_size": 50, "shuffle": shuffle, "world_size": 4, "even": False}
    loaders = [engine.batches(**inputs, **options, rank=rank) for rank in range(4)]
    assert [len(loader) for loader in loaders] == [15, 15, 15, 16]
    assert_same(np.sort(np.concatenate([joined(it)[1] for it in loaders])), np.arange(ROWS))
    whole = [engine.batches(**inputs, **options, rank=rank, drop_last=True) for rank in (0, 3)]
    assert [len(joined(loader)[1]) for loader in whole] == [750, 750]
    loaders[0].set_epoch(1, start_batch=3)
    with pytest.raises(ValueError, match="even=0"):
        engine.batches(**inputs, **options | {"even": True}).load_state_dict(
            loaders[0].state_dict()
        )


@pytest.mark.parametrize("name", ["clicks.csv", "clicks.parquet"])
def test_a_dict_of_columns_has_each_array_in_its_own_type(engine, name, tmp_path):
    pd = pytest.importorskip("pandas")
    dense, ids = table(ROWS, 2, "float64"), np.arange(2 * ROWS).reshape(-1, 2) + 2**62 + 1
    frame = pd.DataFrame(dense, columns=["a", "b"]).assign(
        user=ids[:, 0], item=ids[:, 1], label=np.arange(ROWS), huge=np.uint64(2**64 - 1)
    )
    path = tmp_path / name
    frame.to_csv(path, index=False) if name.endswith("csv") else frame.to_parquet(path)
    scaler = gf.Scaler("zscore").fit(path, columns=["a", "b"])
    columns = {"dense": None, "ids": ["user", "item"], "y": "label", "huge": "huge"}
    loader = engine.batches(
        path, 500, columns=columns, scaler={"dense": scaler}, dtype={"y": "int16"}, shuffle=True
    )
    for batch in loader:
        assert type(batch) is dict and list(batch) == list(columns)
        rows = gf.download(batch["y"])
        assert rows.dtype == np.int16 and rows.ndim == 1
        assert_same(batch["ids"], ids[rows])
        assert_same(batch["huge"], np.full(len(rows), 2**64 - 1, np.uint64))
        assert_close(batch["dense"], (dense[rows] - dense.mean(0)) / dense.std(0))
    assert gf.last_run().bytes == ROWS * 6 * 8  # Each value has been read once.
    with pytest.raises(ValueError, match="user"):
        list(engine.batches(path, 500, columns={"rounded": ["a", "user"]}))


def test_a_dict_of_inputs(engine):
    x = table(10)
    data = {"x": x, 0: np.arange(10)}
    [batch] = engine.batches(data, 10, columns={"x": [2, 1]}, dtype={0: "uint8"})
    assert list(batch) == ["x", 0]
    assert_same(batch["x"], x[:, [2, 1]])
    assert_same(batch[0], np.arange(10, dtype=np.uint8))
    assert list(next(iter(engine.batches({"x": x}, 10)))) == ["x"]


def test_the_form_of_a_batch(engine):
    def shapes(data, **options):
        batch = next(iter(engine.batches(data, 4, **options)))
        return [each.shape for each in batch] if isinstance(batch, tuple) else batch.shape

    x = table(10)
    assert shapes(x) == (4, 7)
    assert shapes((x,)) == [(4, 7)]
    assert shapes(x, columns=[1, 2]) == (4, 2)
    assert shapes(x, columns=1) == (4,)
    assert shapes(x, columns=(1, [2], None)) == [(4,), (4, 1), (4, 7)]
    assert shapes(x, columns=[range(6), 6]) == [(4, 6), (4,)]
    assert shapes((x.reshape(10, 7, 1), x, list(range(10))), columns=(None, 0, None)) == [
        (4, 7, 1),
        (4,),
        (4,),
    ]


def test_an_epoch_keeps_its_data_alive_and_no_longer(device):
    x = table()
    alive = weakref.ref(x)
    with gf.Engine(device) as engine:
        epoch = iter(engine.batches(x, 100))
    del x, engine
    gc.collect()
    assert alive() is not None
    batches = list(epoch)
    assert gf.last_run().bytes == table().nbytes
    assert_same(joined(batches), table())
    assert list(epoch) == []
    del epoch
    assert alive() is None


def test_leaving_an_epoch_frees_its_working_memory(engine):
    loader = engine.batches(table(200_000), 100, shuffle=True)
    for _ in range(3):
        for _ in loader:
            break
        assert engine.memory().host_working == engine.memory().device_working == 0


def test_bad_input_comes_out_after_the_batches_before_it(engine):
    x = table()
    scaler = gf.Scaler().fit(x)
    x[4321, 5] = np.inf
    epoch, batches = iter(engine.batches(x, 1000, scaler=scaler)), []
    with pytest.raises(ValueError, match="4321"):
        batches.extend(epoch)
    assert_close(joined(batches), scaler.transform(x[:4000]))
    assert list(epoch) == []


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": 2.5}, TypeError, "integer"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank"),
        ({"data": (table(), np.arange(7))}, ValueError, "5000"),
        ({"data": [table(), table()]}, TypeError, "Pass a tuple"),
        ({"data": ()}, ValueError, "empty"),
        ({"columns": ()}, ValueError, "empty"),
        ({"columns": (0, 9)}, ValueError, 'no column "9"'),
        ({"scaler": gf.Scaler()}, ValueError, "fit"),
        ({"scaler": "zscore"}, TypeError, "gpuferry.Scaler"),
        ({"columns": (0, 1), "dtype": "float32"}, ValueError, "2, not 1"),
        ({"data": {}}, ValueError, "empty dict"),
        ({"columns": {}}, ValueError, "empty"),
        ({"columns": {"x": 0}, "dtype": {"y": "int8"}}, ValueError, "key 'y'.*only 'x'"),
        ({"columns": {"x": 0}, "dtype": "int8"}, TypeError, "dtype must be one too"),
        ({"columns": (0, 1), "scaler": {"x": None}}, TypeError, "a batch is none"),
        ({"data": (table(), table()), "columns": {"x": 0}}, TypeError, "Give data as a dict"),
    ],
)
def test_a_wrong_option(options, kind, words):
    with pytest.raises(kind, match=words):
        gf.batches(**{"data": table(), "batch_size": 10} | options)


def test_a_loader_is_not_pickled():
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(gf.batches(table(), 10))


@pytest.mark.parametrize("cache", [False, True])
def test_a_slow_consumer_on_another_stream_sees_its_own_batches(framework, cache):
    """Each batch is dropped while its copy still waits, and the next epoch would reuse it."""
    x = np.arange(2**22, dtype=np.float32).reshape(-1, 16)
    stream = framework.new_stream()
    for _ in TWICE:
        loader = gf.batches(x, 2**13, shuffle=True, cache=cache, device="cuda")
        expected = joined(loader)
        loader.set_epoch(0)
        with framework.on(stream):
            framework.stall()
            copies = [framework.share(batch) + 0 for batch in loader]
        list(loader)
        assert_same(np.concatenate([framework.get(each) for each in copies]), expected)


def test_data_on_the_gpu_is_read_after_the_work_on_its_stream(framework):
    stream = framework.new_stream()
    scaler = gf.Scaler("maxabs").fit(np.full((1, 8), 2, np.float32))
    array = framework.put(np.zeros((10_000, 8), np.float32))
    loader = gf.batches(array, 1000, scaler=scaler, stream=stream)
    reads = [
        lambda: joined(loader),
        lambda: gf.download(scaler.transform(array, stream=stream)),
        lambda: gf.Scaler("robust").fit(array, stream=stream).centers / 2,
    ]
    for value, read in enumerate(reads * len(TWICE), start=1):
        with framework.on(stream):
            framework.stall()
            array += 2
        assert np.unique(read()).tolist() == [value]


@pytest.mark.parametrize("batch_size", [50, 500])
def test_a_look_at_the_first_batch_keeps_a_rank_in_step(engine, batch_size):
    ranks = [
        engine.batches(np.arange(1000), batch_size, shuffle=True, rank=rank, world_size=2)
        for rank in (0, 1)
    ]
    next(iter(ranks[0]))
    for _ in range(2):
        rows = np.concatenate([gf.download(batch) for loader in ranks for batch in loader])
        assert sorted(rows) == list(range(1000))


def test_any_other_short_pass_counts(engine):
    def first_batches(look):
        loader = engine.batches(np.arange(1000), 50, shuffle=True)
        return [gf.download(look(loader)[0]).tolist() for _ in range(4)]

    whole = first_batches(list)
    assert first_batches(lambda loader: list(itertools.islice(loader, 2))) == whole
    assert first_batches(lambda loader: [next(iter(loader))]) == [whole[0], *whole[:3]]
