"""`gpuferry.torch`, against PyTorch's own operations."""

import collections
import copy
import os
import threading

import gpuferry as gf
import numpy as np
import pytest
from support import DTYPES, HAS_GPU, table

torch = pytest.importorskip("torch")
gft = pytest.importorskip("gpuferry.torch")

Pair = collections.namedtuple("Pair", "x y")


@pytest.fixture
def device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return device


@pytest.fixture(params=["download", "download_async"])
def download(request):
    if request.param == "download":
        return gft.download
    return lambda *arguments, **options: gft.download_async(*arguments, **options).result()


def assert_equal(actual, expected, **options):
    """Tensors or trees of them have the same type, device, shape and values."""
    torch.testing.assert_close(actual, expected, **{"rtol": 0, "atol": 0} | options)


def images(count=2):
    return torch.arange(count * 60.0).reshape(count, 3, 4, 5)


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


FORMS = {
    "plain": lambda x: x,
    "channels last": channels_last,
    "large channels last": lambda x: channels_last(images(3000)),
    "transposed": lambda x: x[0, 0].T,
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "strided": lambda x: channels_last(x)[:, :, ::2, 1:],
    "expanded": lambda x: x[:1].expand(3, -1, -1, -1),
    "0-d": lambda x: x[1, 1, 1, 1],
    "empty": lambda x: x[:, :0],
    "parameter": lambda x: torch.nn.Parameter(channels_last(x)),
    "with a gradient": lambda x: x.requires_grad_() * 2,
    "negated": lambda x: torch.complex(x, x).conj().imag,
    "conjugated": lambda x: torch.complex(x, x).conj(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("in_tree", [False, True])
def test_every_form_crosses_as_by_to(device, download, form, dtype, in_tree):
    x = FORMS[form](images())
    dtype = None if x.is_complex() else dtype

    def check(call, source, place, **options):
        result = call([source] if in_tree else source, dtype=dtype, **options)
        result = result[0] if in_tree else result
        assert type(result) is torch.Tensor and not result.requires_grad
        expected = source.detach().to(place, dtype, copy=True)
        assert_equal(result, expected, check_stride=x.numel() > 0)
        assert x.numel() == 0 or result.data_ptr() != source.data_ptr()

    check(gft.upload, x, device, device=device)
    check(gft.upload, x, device, device=device, non_blocking=True)
    check(gft.upload, x.to(device), device, device=device)
    check(download, x.to(device), "cpu")


@pytest.mark.parametrize("name", [*DTYPES, "bfloat16", "complex64", "float8_e4m3fn", "float8_e5m2"])
def test_every_type_comes_back(device, download, name):
    x = torch.arange(16.0).to(getattr(torch, name))
    for back in (
        download(gft.upload(x, device=device)),
        download(gft.upload([x], device=device))[0],
        download(gf.upload(x, device=device)),
        download([gf.upload(x, device=device)])[0],
    ):
        assert back.dtype == x.dtype
        assert_equal(back.view(torch.uint8), x.view(torch.uint8))


def test_the_default_device_is_the_gpu_if_pytorch_has_one():
    assert gft.upload(torch.ones(2)).is_cuda == (HAS_GPU and torch.cuda.is_available())
    with pytest.raises(RuntimeError, match="no cuda:99"):
        gft.upload(torch.ones(2), device=99)
    with pytest.raises(ValueError, match="not a device"):
        gft.upload(torch.ones(2), device="tpu")


def test_other_data_gives_tensors_too(device, tmp_path):
    x, device = table(50), torch.device(device)
    np.save(path := tmp_path / "x.npy", x)
    expected = torch.from_numpy(x).to(device)
    for data in (x, x.astype(">f4"), np.asfortranarray(x), path, [path], gf.pack(x)):
        assert_equal(gft.upload(data, device=device), expected)
    assert_equal(gft.upload(expected.cpu(), columns=[3, 0], device=device), expected[:, [3, 0]])
    levels = gft.download(expected.new_tensor([0, 1, 9]), range=(0, 1))
    assert_equal(levels, torch.tensor([0, 255, 255], dtype=torch.uint8))


def test_a_tree_keeps_its_classes_and_converts_its_floats(device, download):
    others = [None, "name", 3, torch.eye(2).to_sparse(), torch.ones(1, device="meta")]
    tree = {"pair": Pair(images(), torch.arange(3)), "numpy": (np.ones(2), np.int8(3)), 0: others}
    expected = {
        "pair": Pair(images().half(), torch.arange(3)),
        "numpy": (torch.ones(2).half(), torch.tensor(3, dtype=torch.int8)),
    }
    uploaded = gft.upload(tree, torch.float16, device=device)
    assert uploaded["pair"].y.device.type == device
    for back in (download(uploaded), download(gft.upload(tree, device=device), dtype="float16")):
        assert list(map(id, back.pop(0))) == list(map(id, others))
        assert type(back["pair"]) is Pair
        assert_equal(back, expected)
    assert (gft.upload({}, device=device), download([None])) == ({}, [None])


def test_tied_tensors_stay_tied_and_no_others(device, download):
    x = torch.arange(4.0).reshape(2, 2)
    tree = [x, x.detach(), x.T, x.view(torch.int32), x[0], torch.ones(0), torch.ones(0, 2)]
    uploaded = gft.upload(tree, device=device)
    for result in (uploaded, download(uploaded)):
        assert result[0] is result[1] and len(set(map(id, result))) == len(tree) - 1
        assert_equal(result, tree, check_device=False)


def tied_model():
    layers = (
        torch.nn.Conv2d(3, 4, 2),
        torch.nn.BatchNorm2d(4),
        *map(torch.nn.Linear, [4, 4], [4, 4]),
    )
    layers[3].weight = layers[2].weight
    return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)


@pytest.mark.parametrize("keep_vars", [False, True])
def test_a_state_dict_is_filled_in_place(device, download, keep_vars):
    source, target, back = tied_model(), tied_model().to(device, torch.float64), tied_model()
    out = target.state_dict(keep_vars=keep_vars)
    assert gft.upload(source.state_dict(keep_vars=keep_vars), out=out, device=device) is out
    download(out, out=back.state_dict(keep_vars=keep_vars))
    assert_equal(back.state_dict(), source.state_dict())
    assert gft.upload(source.state_dict(), device=device)._metadata == out._metadata


@pytest.mark.parametrize("source_form", [torch.clone, channels_last])
@pytest.mark.parametrize("form", ["plain", "channels last", "parameter"])
def test_out_keeps_its_format(device, download, source_form, form):
    out = FORMS[form](torch.zeros(2, 3, 4, 5, device=device))
    back = FORMS[form](torch.zeros(2, 3, 4, 5))
    assert gft.upload(source_form(images()), out=out, device=device) is out
    assert download(out, out=back) is back
    assert_equal(back.detach(), images())


WRITERS = {
    "upload": lambda x, out: gft.upload(x, out=out, device=out.device),
    "tree": lambda x, out: gft.upload([x], out=[out], device=out.device),
    "normalize": lambda x, out: gft.normalize(x, out=out, device=out.device),
    "transform": lambda x, out: gft.transform(gf.Scaler().fit(x), x, out=out, device=out.device),
    "map_chunks": lambda x, out: gft.map_chunks(x, torch.abs, out, device=out.device),
    "frames": lambda x, out: gft.Frames(2, 1, "gray", "gray", device=out.device)(
        (x[0, 0] * 255).byte(), out=out
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_autograd_learns_that_out_has_changed(device, writer):
    x = torch.tensor([[[[0.0, 1.0]]]])
    weight = torch.nn.Parameter(torch.full_like(x, 5, device=device))
    loss = weight.square().sum()
    WRITERS[writer](x, weight)
    assert_equal(weight.detach(), x.to(device))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        WRITERS[writer](x, out := torch.zeros_like(x, device=device))
    assert_equal(out, x.to(device))


def test_bad_outputs_are_listed_before_anything_is_written(device, download):
    tree = {name: torch.ones(2, 2) for name in "abc"}
    on_device = gft.upload(tree, device=device)
    for call, data, place in [
        (lambda data, out: gft.upload(data, out=out, device=device), tree, device),
        (lambda data, out: gft.upload(data, out=out, device=device), on_device, device),
        (download, on_device, "cpu"),
    ]:
        block = torch.zeros(3, 2, 2, device=place)
        for b, c, kind, words in [
            (block[1, 0], block[2, 0], ValueError, "'b'.*'c'"),
            (block[1], None, ValueError, "no array for 'c'"),
            (block[1].to("meta"), block[2].to_sparse(), TypeError, "'b', 'c'"),
        ]:
            with pytest.raises(kind, match=words):
                call(data, out={"a": block[0], "b": b, "c": c})
            assert not block.any()


def test_outputs_that_overlap_are_refused(device, download):
    tree, block = gft.upload([torch.ones(4), torch.ones(4)], device=device), torch.zeros(6)
    with pytest.raises(ValueError, match=r"overlap.*'0' and '1'"):
        download(tree, out=[block[:4], block[2:]])
    assert not block.any()


def test_a_swap_is_refused(device, download):
    a, b = torch.zeros(3), torch.ones(3)
    with pytest.raises(ValueError, match="overlap the inputs"):
        download([a, b], out=[b, a])
    download([a, b, a], out=[a, b, a])
    a, b = a.to(device), b.to(device)
    for data in [a, b], [torch.full((3,), 7.0), b]:
        with pytest.raises(ValueError, match="overlap the inputs"):
            gft.upload(data, out=[b, a], device=device)
    assert not a.any() and b.all()


def test_a_tree_with_leaves_on_both_sides_is_checked_as_one(device):
    there, block = torch.ones(4, device=device), torch.zeros(8, device=device)
    data = [torch.full((4,), 2.0), there]
    with pytest.raises(ValueError, match=r"overlap.*'0' and '1'"):
        gft.upload(data, out=[block[:4], block[2:6]], device=device)
    with pytest.raises(ValueError, match="shapes differ: '1'"):
        gft.upload(data, out=[block[:4], block[4:7]], device=device)
    assert not block.any()
    gft.upload(data, out=[block[:4], block[4:]], device=device)
    assert block.tolist() == [2] * 4 + [1] * 4


def test_a_small_call_has_a_report_for_whoever_asks(device):
    gft.upload(torch.zeros(1 << 20), device=device)
    tree = gft.upload({"a": torch.ones(100), "b": torch.ones(28)}, device=device)
    assert gf.last_run().bytes == 512
    gft.download(tree["a"], device=device)
    report = gf.last_run()
    assert (report.bytes, report.device) == (400, str(tree["a"].device))
    assert report.seconds > 0
    gf.upload(np.zeros(3), device=device)
    assert gf.last_run().bytes == 24


def test_a_dict_of_its_own_order_is_paired_by_keys(device):
    class Sorted(dict):
        def __iter__(self):
            return iter(sorted(self.keys()))

    out = {name: torch.empty(2, device=device) for name in "ab"}
    gft.upload(Sorted(b=torch.ones(2), a=torch.zeros(2)), out=out, device=device)
    assert out["b"].all() and not out["a"].any()


def test_gf_refuses_an_out_that_needs_a_gradient():
    with pytest.raises(BufferError, match="gradient"):
        gf.download(torch.zeros(2), out=torch.nn.Parameter(torch.ones(2)))


def random_flat_tree(random):
    """Its tensors are in row order, as the short path takes them, and some are tied or views."""
    base = torch.arange(4000.0)
    leaves = []
    for _ in range(random.integers(1, 6)):
        shape = random.integers(0, 5, random.integers(0, 4)).tolist()
        start = int(random.integers(0, 3))
        fresh = torch.randint(0, 2, shape).to(getattr(torch, random.choice(DTYPES)))
        view = base[start : start + fresh.numel()].view(shape)
        options = fresh, fresh, view, torch.nn.Parameter(view.clone()), base.view(40, 100)[3:4]
        leaves.append(options[random.integers(len(options))])
    kind = (dict, collections.OrderedDict, list, tuple)[random.integers(4)]
    return kind(leaves if kind in (list, tuple) else ((f"t{n}", x) for n, x in enumerate(leaves)))


@pytest.mark.parametrize("seed", range(60))
def test_flat_trees_cross_as_their_tensors_do_by_to(device, download, seed):
    random = np.random.default_rng(seed)
    tree = random_flat_tree(random)
    is_dict = isinstance(tree, dict)
    keys = list(tree) if is_dict else range(len(tree))
    there = gft.upload(tree, device=device, non_blocking=seed % 2 == 0)
    back = download(there)
    outs = {key: torch.zeros_like(tree[key], dtype=torch.float64) for key in reversed(keys)}
    out = outs if is_dict else [outs[key] for key in keys]
    assert download(there, out=out) is out
    assert type(there) is type(back) is type(tree)
    for key in keys:
        x = tree[key].detach()
        assert_equal(there[key], x.to(device))
        assert_equal(back[key], x)
        assert_equal(out[key], x.double())
        assert type(there[key]) is torch.Tensor and not there[key].requires_grad
        assert x.numel() == 0 or there[key].data_ptr() != x.data_ptr()


def test_a_result_is_an_inference_tensor_only_in_that_mode(device):
    with torch.inference_mode():
        inside = gft.upload(torch.ones(2), device=device)
        gft.upload(torch.zeros(2), out=inside, device=device)
    assert inside.is_inference() and not inside.any()
    assert not gft.upload(torch.ones(2), device=device).is_inference()


@pytest.mark.parametrize("data", [torch.ones(2), {"x": torch.ones(2)}])
def test_a_name_that_is_no_device_is_refused(data):
    with pytest.raises(ValueError, match="tpu"):
        gft.upload(data, device="tpu")


def test_what_cannot_be_moved_says_why(device):
    x = torch.ones(2, 2, device=device)
    for call in (gft.upload, gft.download, gft.download_async):
        for data, words in [(x.to(torch.complex128), "complex|known type"), (None, "NoneType")]:
            with pytest.raises(TypeError, match=words):
                call(data, device=device)
        with pytest.raises((TypeError, BufferError), match=r"dense|strided"):
            call(x.to_sparse(), device=device)
        with pytest.raises(TypeError, match="two trees"):
            call([x], out=x, device=device)
        with pytest.raises(ValueError, match="no type float128"):
            call(x, dtype=np.longdouble, device=device)
    for out, words in [(x.double(), "dtype="), (x[:1], "shape"), (x[:1].expand(2, 2), "overlap")]:
        with pytest.raises(ValueError, match=words):
            gft.upload(torch.ones(2, 2), out=out, device=device)
    with pytest.raises(ValueError, match="this is a tree"):
        gft.upload([x], columns=[0])


@pytest.mark.parametrize("method", ["minmax", "zscore"])
@pytest.mark.parametrize("non_blocking", [False, True])
def test_scaling_gives_what_gf_gives_where_the_data_is(device, method, non_blocking):
    x = table(500)
    scaler, tensor = gf.Scaler(method).fit(x), torch.from_numpy(x)
    expected = torch.from_numpy(scaler.transform(x))
    near = {"rtol": 1e-5, "atol": 1e-5}
    for data, to, place in [
        (tensor, None, "cpu"),
        (x, "device", device),
        (tensor.to(device), None, device),
        (tensor.to(device), "host", "cpu"),
    ]:
        options = {"to": to, "device": device}
        assert_equal(gft.normalize(data, method, **options), expected.to(place), **near)
        scaled = gft.transform(scaler, data, non_blocking=non_blocking, **options)
        assert_equal(scaled, expected.to(place), **near)
        assert (
            gft.inverse_transform(scaler, scaled, out=scaled, non_blocking=non_blocking) is scaled
        )
        assert_equal(scaled, tensor.to(place), **near)


def test_scaling_takes_its_options_and_keeps_the_format(device):
    scaler, x = gf.Scaler(per="array").fit(np.array([0, 64])), channels_last(images().to(device))
    scaled = gft.transform(scaler, x, clip=True, dtype=torch.bfloat16)
    assert_equal(scaled, (x / 64).clamp(max=1).bfloat16(), check_stride=True)
    assert_equal(gft.transform(scaler, x[1, 0, 0, 0]), x[1, 0, 0, 0] / 64)
    chosen = gft.normalize(x[0, 0, :3], columns=[1], range=(-1, 1))
    assert_equal(chosen, x.new_tensor([[-1], [0], [1]]), atol=1e-15)
    with pytest.raises(ValueError, match='"host" or "device"'):
        gft.transform(scaler, x, to="gpu")
    with pytest.raises(TypeError, match=r"gpuferry\.Scaler"):
        gft.transform(x, scaler)


@pytest.mark.parametrize("to", [None, "device"])
def test_map_chunks_gives_and_takes_tensors(device, to):
    x, seen = torch.arange(3000.0).reshape(1000, 3), []
    weight = torch.nn.Parameter(torch.full((3,), 2.0, device=device))

    def step(chunk):
        seen.append((chunk.device.type, len(chunk)))
        return (chunk * weight).sum(1)

    result = gft.map_chunks(x, step, chunk_rows=400, to=to, device=device)
    assert_equal(result, (x * 2).sum(1).to(device if to else "cpu"))
    assert seen == [(device, 400), (device, 400), (device, 200)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_frames_give_tensors(device, dtype):
    pixels = torch.randint(256, (2, 20, 30, 3), generator=torch.manual_seed(0), dtype=torch.uint8)
    options = {"dtype": dtype, "fit": "letterbox", "device": device}
    expected = torch.from_dlpack(gf.Frames(8, 6, **options)(pixels.numpy()))
    frames = gft.Frames(8, 6, **options)
    for data in (pixels, pixels.to(device), list(pixels.to(device)), pixels.numpy()):
        assert_equal(frames(data), expected)
        out = torch.zeros_like(expected)
        assert frames(data, out=out, non_blocking=True) is out
        assert_equal(out, expected)
        assert frames.submit(data)
        assert_equal(frames.next().images, expected)


def test_results_are_ordinary_tensors(device):
    x = gft.upload(torch.ones(3), device=device)
    assert_equal(copy.deepcopy(x), x)
    assert x.untyped_storage().resizable() and x._base is None
    x.requires_grad_().sum().backward()
    assert_equal(x.grad, torch.ones(3, device=device))


def test_load_keeps_every_type(tmp_path, device):
    names = [*DTYPES, "bfloat16", "complex64", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
    values = torch.tensor([0.5, 1, 64], device=device)
    saved = {name: values.to(getattr(torch, name)) for name in names}
    gft.save(saved, path := tmp_path / "model.safetensors")
    expected = {name: (x.dtype, x.tolist()) for name, x in saved.items()}
    with piped(path) as pipe:
        for source in path, f"/dev/fd/{pipe.fileno()}":
            loaded = gft.load(source, device=device)
            assert {name: (x.dtype, x.tolist()) for name, x in loaded.items()} == expected


def piped(path):
    reader, writer = os.pipe()

    def feed():
        with open(writer, "wb") as pipe:
            pipe.write(path.read_bytes())

    threading.Thread(target=feed, daemon=True).start()
    return open(reader, "rb")


def test_load_gets_every_row_of_a_pipe(tmp_path, device):
    (path := tmp_path / "rows.csv").write_text("x\n" + "".join(f"{n}\n" for n in range(300_000)))
    with piped(path) as pipe:
        loaded = gft.load(f"/dev/fd/{pipe.fileno()}", torch.int32, device=device)
    assert_equal(loaded, torch.arange(300_000, dtype=torch.int32, device=device)[:, None])


def test_a_piped_checkpoint_loads_as_its_file_does(tmp_path, device):
    w, packed = torch.rand(4, 6), torch.arange(6, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    saved = {"w": w, "tied": w, "bias": torch.rand(6), "step": torch.tensor(3), "packed": packed}
    gft.save(saved, path := tmp_path / "model.safetensors")
    options = {"dtype": torch.bfloat16, "slices": {"bias": np.s_[2:]}, "device": device}
    with piped(path) as pipe:
        loaded = gft.load(f"/dev/fd/{pipe.fileno()}", **options)
    assert_equal(loaded, gft.load(path, **options))
    assert loaded["w"].data_ptr() == loaded["tied"].data_ptr()


def test_load_takes_its_columns_from_an_iterator(tmp_path, device):
    gft.save({"w": torch.ones(2), "v": torch.ones(3)}, path := tmp_path / "model.safetensors")
    assert list(gft.load(path, columns=iter(["v"]), device=device)) == ["v"]
