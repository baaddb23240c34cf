import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import gpuferry as gf
import numpy as np
import pytest
from sklearn import preprocessing
from support import assert_close, assert_same, table, write_csv

CASES = [
    ("minmax", {}, preprocessing.MinMaxScaler()),
    ("minmax", {"range": (-2, 3), "clip": True}, preprocessing.MinMaxScaler((-2, 3), clip=True)),
    ("zscore", {}, preprocessing.StandardScaler()),
    ("zscore", {"center": False}, preprocessing.StandardScaler(with_mean=False)),
    ("maxabs", {}, preprocessing.MaxAbsScaler()),
    ("robust", {}, preprocessing.RobustScaler()),
    ("robust", {"scale": False}, preprocessing.RobustScaler(with_scaling=False)),
    (
        "robust",
        {"quantiles": (10, 80), "unit_variance": True},
        preprocessing.RobustScaler(quantile_range=(10, 80), unit_variance=True),
    ),
]


@pytest.mark.parametrize(("method", "options", "reference"), CASES)
def test_a_scaler_agrees_with_scikit_learn(engine, method, options, reference):
    x, later = table(dtype="float64"), 2 * table(300, dtype="float64", seed=1)
    x[::17, 2] = later[5, 1] = np.nan
    scaler = gf.Scaler(method, **options)
    assert_close(engine.fit_transform(scaler, x), reference.fit_transform(x))
    scaled = reference.transform(later)
    assert_close(engine.transform(scaler, later), scaled)
    assert_close(engine.transform(scaler, later[5]), scaled[5])
    assert_close(engine.inverse_transform(scaler, scaled), reference.inverse_transform(scaled))


@pytest.mark.parametrize("method", ["minmax", "zscore", "maxabs"])
def test_parts_give_what_the_whole_does(engine, method):
    x = table()
    parts = np.array_split(x, 8)
    in_turn, at_once = gf.Scaler(method), gf.Scaler(method)
    stats = engine.stats(parts[0])
    for part in parts:
        assert engine.partial_fit(in_turn, part) is in_turn
    for part in parts[1:]:
        stats = stats.merge(engine.stats(part))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(at_once.partial_fit, parts))
    for scaler in (in_turn, at_once, gf.Scaler.from_stats(stats, method)):
        assert scaler.stats.rows == len(x)
        assert_close(scaler.transform(x), engine.normalize(x, method))


@pytest.mark.parametrize("method", ["minmax", "zscore", "maxabs", "robust"])
def test_saving_and_pickling_keep_every_bit(tmp_path, method):
    x = 1e7 + table(dtype="float64") / 10
    scaler = gf.Scaler(method, dtype="float32").fit(x)
    scaler.save(tmp_path / "scaler.json")
    copies = [gf.Scaler.load(tmp_path / "scaler.json"), pickle.loads(pickle.dumps(scaler))]
    for other in [*copies, copy.copy(scaler)]:
        assert other.method == method
        assert_same(other.scales, scaler.scales)
        assert_same(other.transform(x), scaler.transform(x))
        assert other.fit(x[:10]).stats.rows == 10
    assert scaler.stats.rows == len(x)


def test_options_survive_pickling_before_a_fit():
    scaler = pickle.loads(pickle.dumps(gf.Scaler(range=(1, 2), columns=[1])))
    assert not scaler.is_fitted
    assert_same(scaler.fit_transform(np.array([[0.0, 5.0], [1.0, 7.0]])), np.array([[1.0], [2.0]]))


def test_columns_match_by_name(tmp_path):
    x = table(100, 3, "float64")
    scaler = gf.Scaler("zscore", columns=["c", "a"]).fit(write_csv(tmp_path / "x.csv", x, "abc"))
    assert scaler.names == ["c", "a"]
    assert_close(scaler.centers, x.mean(0)[[2, 0]])
    expected = (x[:, [2, 0]] - scaler.centers) / scaler.scales
    assert_close(scaler.transform(write_csv(tmp_path / "y.csv", x[:, ::-1], "cba")), expected)
    assert_close(scaler.transform(x[:, [2, 0]]), expected)
    with pytest.raises(ValueError, match='"c"'):
        scaler.transform(write_csv(tmp_path / "z.csv", x, "abd"))


def test_a_row_of_a_frame_matches_by_its_labels():
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip("pandas").DataFrame({"a": [0, 4], "text": "x", "b": [0.5, 0.25]})
    scaler = gf.Scaler(columns=["b", "a"]).fit(frame)
    assert_close(scaler.transform(frame.iloc[1]), np.array([0.0, 1.0]))
    with pytest.raises(ValueError, match="no 'b'"):
        scaler.transform(frame.iloc[1].rename({"b": "c"}))


def test_where_the_result_goes(engine, device):
    x = table()
    scaler = engine.fit(gf.Scaler(), engine.upload(x))
    expected = engine.transform(scaler, x)
    assert isinstance(expected, np.ndarray)
    assert engine.transform(scaler, x, to="device").device.startswith(device)
    assert engine.transform(scaler, x, dtype="float16").dtype == np.float16
    d = engine.upload(x)
    assert engine.transform(scaler, d, out=d) is d
    assert_same(d, expected)
    assert (
        engine.transform(scaler, 2 * x).max()
        > 1
        == engine.transform(scaler, 2 * x, clip=True).max()
    )
    whole = table(dtype="int32")
    scaled = engine.fit_transform(scaler, whole)
    assert_same(engine.inverse_transform(scaler, scaled, dtype="int32"), whole)


@pytest.mark.parametrize("kind", [gf.Scaler, gf.Engine])
def test_an_unknown_argument_names_the_public_class(kind):
    with pytest.raises(TypeError, match=rf"^{kind.__name__}\.__init__\(\) .*'colour'"):
        kind(colour="red")


def test_refusals_leave_the_scaler_as_it_was(tmp_path):
    x = table()
    for call in (gf.Scaler().transform, lambda _: gf.Scaler().save(tmp_path / "never.json")):
        with pytest.raises(ValueError, match="fit"):
            call(x)
    with pytest.raises(ValueError, match="robust"):
        gf.Scaler("robust").partial_fit(x)
    with pytest.raises(ValueError, match="robust"):
        gf.Scaler.from_stats(gf.stats(x), "robust")
    with pytest.raises(TypeError, match=r"gf\.stats"):
        gf.Scaler.from_stats(x)
    (tmp_path / "cut.json").write_text('{"format": ')
    with pytest.raises(ValueError, match=r"cut\.json"):
        gf.Scaler.load(tmp_path / "cut.json")

    scaler = gf.Scaler().fit(x)
    before = pickle.dumps(scaler)
    with pytest.raises(ValueError, match=r"6.*7|7.*6"):
        scaler.transform(x[:, 1:])
    with pytest.raises(ValueError, match="cannot change"):
        scaler.partial_fit(x, columns=[0])
    x[4321, 5] = np.inf
    for call in (scaler.fit, scaler.partial_fit, scaler.fit_transform, scaler.transform):
        with pytest.raises(ValueError, match="4321"):
            call(x)
    assert pickle.dumps(scaler) == before
