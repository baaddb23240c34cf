"""`upload_many`, `download_many` and `download_async` on trees, against NumPy."""

import collections
import dataclasses

import gpuferry as gf
import numpy as np
import pytest
from support import DTYPES, assert_same

Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass(frozen=True)
class Sample:
    x: object
    y: object


BRANCHES = [
    list,
    tuple,
    lambda children: dict(enumerate(children)),
    lambda children: collections.OrderedDict(zip("cba", children, strict=False)),
    lambda children: collections.defaultdict(list, x=children),
    lambda children: Pair(children, None),
    lambda children: Sample("label", children),
]
OTHERS = [None, "x.npy", 3, 0.5, b"", {1}, np.array(["a"]), np.ones(2, np.complex128), np.str_("a")]
SHAPES = [(), (0,), (3, 0), (1,), (7,), (33, 5), (2, 3, 4), (9000, 5)]
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-2] if x.ndim else x[()],
    lambda x: x if x.dtype.kind == "c" else x.astype(x.dtype.newbyteorder(">")),
    lambda x: np.broadcast_to(x, (2, *x.shape)),
]
SEEDS = pytest.mark.parametrize("seed", range(12))


def random_tree(seed, others=OTHERS):
    random, arrays = np.random.default_rng(seed), []

    def pick(choices):
        return choices[random.integers(len(choices))]

    def node(depth):
        if depth and random.random() < 0.7:
            return pick(BRANCHES)([node(depth - 1) for _ in range(random.integers(4))])
        if random.random() < 0.25:
            return pick(others + arrays)
        values = np.asarray(random.uniform(0, 100, pick(SHAPES)))
        arrays.append(pick(VIEWS)(values.astype(pick([*DTYPES, "complex64"]))))
        return arrays[-1]

    return [node(3) for _ in range(6)]


def matched(actual, tree):
    """Yield each array of `tree` with its result, and check that all else is the same."""
    if any(tree is other for other in OTHERS):
        assert actual is tree
    elif isinstance(tree, np.ndarray | np.generic):
        yield actual, np.asarray(tree).astype(tree.dtype.newbyteorder("="))
    elif isinstance(tree, str):
        assert actual == tree
    else:
        assert type(actual) is type(tree) and (actual is not tree or not tree)
        if isinstance(tree, Sample):
            actual, tree = vars(actual), vars(tree)
        if isinstance(tree, dict):
            assert list(actual) == list(tree)
            actual, tree = actual.values(), tree.values()
        for pair in zip(actual, tree, strict=True):
            yield from matched(*pair)


def assert_holds(actual, tree, kind, dtype=None):
    pairs = list(matched(actual, tree))
    assert pairs
    for result, x in pairs:
        assert type(result) is kind
        assert_same(result, x.astype(dtype) if dtype and x.dtype.kind == "f" else x)


@pytest.fixture(params=["download_many", "download_async"])
def download(request, engine):
    if request.param == "download_many":
        return engine.download_many
    return lambda *arguments, **options: engine.download_async(*arguments, **options).result()


@SEEDS
def test_a_tree_comes_back_with_its_classes(engine, download, seed):
    tree = random_tree(seed)
    uploaded = engine.upload_many(tree, non_blocking=seed % 2)
    assert_holds(download(uploaded), tree, np.ndarray)
    assert_holds(uploaded, tree, gf.DeviceArray)
    assert_holds(download(tree), tree, np.ndarray)


@SEEDS
def test_dtype_converts_the_floats_alone(engine, download, seed):
    tree, dtype = random_tree(seed), ["float16", "float32", "float64"][seed % 3]
    uploaded = engine.upload_many(tree, dtype=dtype, non_blocking=seed % 2)
    assert_holds(uploaded, tree, gf.DeviceArray, dtype)
    assert_holds(download(engine.upload_many(tree), dtype=dtype), tree, np.ndarray, dtype)


@SEEDS
def test_out_is_filled_and_returned(engine, download, seed):
    tree = random_tree(seed, [each for each in OTHERS if not hasattr(each, "dtype")])
    on_host = engine.download_many(tree)
    for array, _ in matched(on_host, tree):
        array[...] = 0
    on_device = engine.upload_many(on_host)
    assert engine.upload_many(tree, out=on_device, non_blocking=seed % 2) is on_device
    assert download(on_device, out=on_host) is on_host
    assert_holds(on_host, tree, np.ndarray)


def test_a_mirror_is_an_array(engine, download):
    x = np.arange(3.0)
    tree = {"x": x, "name": "cat", "mirror": gf.Mirror(x.copy(), engine=engine)}
    for result in (engine.upload_many(tree), download(tree)):
        assert list(result) == list(tree) and result["name"] == "cat" and tree["x"] is x
        assert_same(result["x"], x)
        assert_same(result["mirror"], x)


def test_8_bit_floats_keep_their_type(engine, download):
    x = np.arange(4).astype(pytest.importorskip("ml_dtypes").float8_e4m3fn)
    [back] = download(engine.upload_many([x], dtype="float32"), dtype="float32")
    assert (back.dtype, back.tobytes()) == (x.dtype, x.tobytes())


def test_outputs_go_by_key_and_keep_their_own_types(engine, download):
    tree = {"a": np.arange(4.0), "b": np.arange(3)}
    out = {"b": engine.upload(np.zeros(3, np.float32)), "a": engine.upload(np.zeros(4, np.int8))}
    wide = np.zeros(8, np.float16)
    back = download(engine.upload_many(tree, out), {"a": wide[::2], "b": np.zeros(3, np.uint8)})
    assert_same(back["b"], np.arange(3, dtype=np.uint8))
    assert wide.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]
    for call in (engine.upload_many, download):
        with pytest.raises(ValueError, match="Leave dtype out"):
            call(tree, out, dtype="float32")


@pytest.mark.parametrize("size", [5, 1_000_000])
def test_tied_arrays_give_separate_results_and_may_be_outputs(engine, download, size):
    x = np.arange(size, dtype=np.float32)
    first, second = engine.upload_many([x, x[:]])
    engine.upload_many([-x, -x], out=[first, first[:]])
    assert_same(second, x)
    assert not np.shares_memory(*download([first, first]))
    out = np.zeros_like(x)
    download([first, first], out=[out, out[:]])
    assert_same(out, -x)


BAD_OUTPUTS = {
    "keys": (lambda x: {"d": x[:3]}, ValueError, "no array for 'b', 'c.0'.* out's 'd'"),
    "shapes": (lambda x: {"b": x[:2], "c": [x[3:7]]}, ValueError, r"'b' is \(3,\).*'c.0' is"),
    "no array": (lambda x: {"b": x[:3], "c": [np.zeros(3, complex)]}, TypeError, "'c.0'"),
}


@pytest.mark.parametrize("fault", BAD_OUTPUTS)
def test_bad_outputs_are_listed_before_anything_is_written(engine, download, fault):
    others, kind, words = BAD_OUTPUTS[fault]
    tree = {"a": np.ones(3), "b": np.ones(3), "c": [np.ones(3)]}
    for call, data, block in [
        (engine.upload_many, tree, engine.upload(np.zeros(10))),
        (download, engine.upload_many(tree), np.zeros(10)),
    ]:
        with pytest.raises(kind, match=words):
            call(data, {"a": block[7:], **others(block)})
        assert_same(block, np.zeros(10))


def test_read_only_and_overlapping_outputs_are_named(engine, download):
    tree, block = engine.upload_many([np.ones(3)] * 2), np.zeros(5)
    with pytest.raises(ValueError, match="read-only at '1'"):
        download(tree, [block[:3], np.broadcast_to(np.zeros(3), 3)])
    with pytest.raises(ValueError, match=r"overlap.*'0' and '1'"):
        engine.download_many(tree, [block[:3], block[2:]])
    assert not block.any()


def test_a_value_that_does_not_fit_names_its_array(engine):
    tree = {"a": np.arange(3), "b": Pair(None, np.array([1, 300]))}
    out = {"a": np.zeros(3, np.uint8), "b": Pair(None, np.zeros(2, np.uint8))}
    with pytest.raises(ValueError, match=r"'b\.y'.*does not fit uint8"):
        engine.upload_many(tree, engine.upload_many(out))
    with pytest.raises(ValueError, match=r"'b\.y'.*does not fit uint8"):
        engine.download_many(engine.upload_many(tree), out)


def test_what_is_no_tree(engine):
    assert_same(engine.upload_many(np.arange(3)), np.arange(3))
    assert [len(d) for d in engine.upload_many(np.ones(n) for n in (1, 2))] == [1, 2]
    for call in (engine.upload_many, engine.download_many):
        for data in (None, "x.npy", 3):
            with pytest.raises(TypeError, match="dict or a list"):
                call(data)
        with pytest.raises(TypeError, match="mask"):
            call([np.ones(2), np.ma.masked_equal([1.0, 2.0], 1)])


def test_another_view_of_an_output_is_not_copied_onto_it():
    for turn in np.flip, np.transpose:
        square, other = np.arange(9.0).reshape(3, 3), np.zeros(2)
        with pytest.raises(ValueError, match="overlap the inputs"):
            gf.upload_many([np.ones(2), turn(square)], out=[other, square], device="cpu")
        assert square.ravel().tolist() == list(range(9)) and not other.any()
