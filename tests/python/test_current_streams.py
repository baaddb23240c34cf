"""Ordinary stream code gives right values with no declaring. See `frameworks` for the method."""

import contextlib
import queue
import time

import frameworks
import gpuferry as gf
import numpy as np
import pytest
from frameworks import STALL_CYCLES, TWICE, OnlyInterface
from support import assert_same, needs_gpu

pytestmark = needs_gpu

SIZE = 512 * 512


def filled(value, dtype=np.float32):
    return np.full(SIZE, value, dtype)


@pytest.fixture
def gpu():
    with gf.Engine("cuda") as engine:
        yield engine


@pytest.fixture
def torch():
    return frameworks.load("torch").module


def on_side_stream(torch, side=True):
    return torch.cuda.stream(torch.cuda.Stream()) if side else contextlib.nullcontext()


@pytest.mark.parametrize("rows", [64, 4096, 2**20])
@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize("kind", ["batches", "cached", "prefetch"])
def test_batches_that_are_read_on_a_side_stream_come_in_order(gpu, torch, kind, records, rows):
    x = np.repeat(np.arange(16, dtype=np.float32), rows * 4).reshape(-1, 4)
    if kind == "prefetch":
        loader = gpu.prefetch(np.split(x, 16))
    else:
        loader = gpu.batches(x, rows, cache=kind == "cached")
    side, seen = torch.cuda.Stream(), torch.zeros(16, device="cuda")
    torch.cuda.synchronize()
    for _ in TWICE:
        for index, tensor in enumerate(map(torch.from_dlpack, loader)):
            with torch.cuda.stream(side):
                torch.cuda._sleep(STALL_CYCLES // 20)
                seen[index] = tensor.mean()
            if records:
                tensor.record_stream(side)
        side.synchronize()
        assert seen.tolist() == list(range(16))


@pytest.mark.parametrize("through", ["itself", "cupy", "interface"])
@pytest.mark.parametrize("still_current", [False, True])
def test_an_array_that_pytorch_writes_is_read_afterwards(gpu, torch, through, still_current):
    cupy = frameworks.load("cupy").module
    d = gpu.upload(filled(0))
    view = {"itself": d, "cupy": cupy.asarray(d), "interface": OnlyInterface(d)}[through]
    taken_before = torch.from_dlpack(d)
    for value in TWICE:
        with on_side_stream(torch):
            tensor = taken_before if still_current else torch.from_dlpack(d)
            torch.cuda._sleep(STALL_CYCLES)
            tensor.fill_(value)
            got = gpu.download(view) if still_current else None
        assert_same(got if still_current else gpu.download(view), filled(value))


@pytest.mark.parametrize("write", ["upload", "normalize", "sync"])
def test_an_array_that_is_still_being_read_is_not_overwritten(gpu, framework, write):
    m = gf.Mirror(filled(0), engine=gpu)
    shared, seen = framework.share(m.twin), framework.put(filled(-1))
    with framework.on(framework.new_stream()):
        for value in TWICE:
            framework.stall()
            seen[...] = shared
            if write == "upload":
                gpu.upload(filled(value), out=m.twin)
            elif write == "normalize":
                gpu.normalize(filled(0), range=(value, 9), out=m.twin)
            else:
                m[...] = value
                m.sync()
            assert_same(framework.get(seen), filled(value - 1))


def test_a_pull_follows_the_current_stream(gpu, framework):
    x = filled(0)
    m = gf.Mirror(x, engine=gpu)
    shared = framework.share(m.twin)
    with framework.on(framework.new_stream()):
        for value in TWICE:
            framework.stall()
            shared[...] = value
            m.mark(changed="device")
            m.pull()
            assert_same(x, filled(value))


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_each_epoch_follows_the_current_stream(gpu, framework, names_a_stream):
    array = framework.put(filled(0))
    loader = gpu.batches(array, SIZE, stream=framework.new_stream() if names_a_stream else None)
    for value in (1, 2, 3):
        with framework.on(framework.new_stream()):
            framework.stall()
            array[...] = value
            [batch] = loader
        assert_same(batch, filled(value))


def as_frames(engine, frame, **options):
    frames = gf.Frames(512, 512, "gray", "gray", dtype="uint8", engine=engine)
    return frames(frame.reshape(512, 512), **options)


def by_a_batcher(engine, frame):
    frames = gf.Frames(512, 512, "gray", "gray", dtype="uint8", engine=engine)
    with gf.Batcher(frames, lambda batch: batch, max_wait_ms=0) as batcher:
        return batcher.submit(frame.reshape(512, 512)).result()


def as_table(tensor):
    return pytest.importorskip("pyarrow").table({"x": tensor.numpy()})


READERS = {
    "upload": lambda engine, x: engine.upload(x),
    "download": lambda engine, x: engine.download(x),
    "stats": lambda engine, x: engine.stats(x).min,
    "pack": lambda engine, x: engine.pack(x),
    "batches": lambda engine, x: next(iter(engine.batches(x, SIZE, shuffle=True))),
    "upload_many": lambda engine, x: engine.upload_many([filled(0), x])[1],
    "prefetch": lambda engine, x: next(engine.prefetch([x])),
    "mirror": lambda engine, x: gf.Mirror(x, engine=engine).twin,
    "table": lambda engine, x: engine.upload(as_table(x)),
    "table on the CPU": lambda engine, x: engine.stats(as_table(x), device="cpu").min,
    "frames": as_frames,
    "batcher": by_a_batcher,
}


@pytest.mark.parametrize("side", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_pinned_tensor_is_read_after_its_copy(gpu, torch, reader, side):
    pinned = torch.zeros(SIZE, dtype=torch.uint8).pin_memory()
    with on_side_stream(torch, side):
        for value in (1, 2, 3):
            source = torch.full((SIZE,), value, dtype=torch.uint8, device="cuda")
            torch.cuda._sleep(STALL_CYCLES)
            pinned.copy_(source, non_blocking=True)
            assert np.unique(gpu.download(READERS[reader](gpu, pinned))).tolist() == [value]


def test_a_numpy_array_that_was_pinned_later_is_read_after_its_copy(gpu, torch):
    array = np.zeros(SIZE, np.uint8)
    with gpu.pinned(array), on_side_stream(torch):
        for value in (1, 2, 3):
            source = torch.full((SIZE,), value, dtype=torch.uint8, device="cuda")
            torch.cuda._sleep(STALL_CYCLES)
            torch.from_numpy(array).copy_(source, non_blocking=True)
            assert np.unique(gpu.download(gpu.upload(array[:]))).tolist() == [value]


def test_prefetch_looks_at_the_streams_of_both_threads_as_it_goes(gpu, torch):
    pinned = [torch.zeros(SIZE).pin_memory() for _ in range(3)]

    def write(value):
        source = torch.full((SIZE,), float(value), device="cuda")
        torch.cuda._sleep(STALL_CYCLES)
        return pinned[value % 3].copy_(source, non_blocking=True)

    def written_by_the_iterable():
        with on_side_stream(torch):
            yield from map(write, (1, 2, 3))

    for value, d in enumerate(gpu.prefetch(written_by_the_iterable()), 1):
        assert_same(d, filled(value))
    handed = queue.SimpleQueue()
    with on_side_stream(torch):
        items = gpu.prefetch(iter(handed.get, None))
        for value in (4, 5, 6):
            handed.put(write(value))
            assert_same(next(items), filled(value))
    handed.put(None)


def test_a_named_stream_skips_the_others_but_not_an_operands_owner(gpu, torch):
    idle, busy = torch.cuda.Stream(), torch.cuda.current_stream()
    d, tensor = gpu.upload(filled(1)), torch.zeros(SIZE, device="cuda")
    frame = torch.ones(SIZE, dtype=torch.uint8).pin_memory()
    frames = gf.Frames(8, 8, "gray", "gray", engine=gpu)
    still_busy = []
    for value in TWICE:
        torch.cuda._sleep(10 * STALL_CYCLES)
        tensor.fill_(value)
        assert_same(gpu.download(d, stream=idle), filled(1))
        frames(frame.reshape(512, 512), stream=idle)
        still_busy.append(not busy.query())
        assert_same(gpu.download(tensor, stream=idle), filled(value))
    assert still_busy[-1]


def test_a_shared_array_does_not_wait_for_unrelated_work(gpu, framework, torch):
    unrelated = torch.cuda.Stream()
    with framework.on(framework.new_stream()):
        for value in TWICE:
            d = gpu.upload(filled(value))
            shared = framework.share(d)
            with torch.cuda.stream(unrelated):
                torch.cuda._sleep(10 * STALL_CYCLES)
            assert_same(gpu.download(d), filled(value))
            del shared
    assert not unrelated.query()
    unrelated.synchronize()


@pytest.mark.parametrize("named", [False, True])
def test_a_call_follows_a_green_context(gpu, torch, named):
    contexts = pytest.importorskip("torch.cuda.green_contexts")
    green = contexts.GreenContext.create(num_sms=16, device_id=0)
    tensor = torch.zeros(SIZE, dtype=torch.uint8, device="cuda")
    green.set_context()
    try:
        stream = torch.cuda.current_stream() if named else None
        for value in (1, 3, 5):
            torch.cuda._sleep(STALL_CYCLES)
            tensor.fill_(value)
            assert gpu.stats(tensor, stream=stream).min[0] == value
            torch.cuda._sleep(STALL_CYCLES)
            tensor.fill_(value + 1)
            assert gpu.download(as_frames(gpu, tensor, stream=stream)).min() == value + 1
    finally:
        green.pop_context()
        torch.cuda.synchronize()


class OnlyNone:
    """A producer that takes no stream, as TensorFlow's tensors do."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream is not None:
            raise RuntimeError("only None")
        return self.tensor.__dlpack__(stream=-1)


def test_other_forms_of_streams_and_producers(gpu, torch):
    tensor, stream = torch.zeros(SIZE, device="cuda"), torch.Stream("cuda")
    for value in TWICE:
        with stream:
            torch.cuda._sleep(STALL_CYCLES)
            tensor.fill_(value)
        assert_same(gpu.download(tensor, stream=stream), filled(value))
    for value, data in enumerate([tensor, OnlyNone(tensor)]):
        for named in (None, 2, stream):
            tensor.zero_()
            torch.cuda._sleep(STALL_CYCLES)
            tensor.fill_(value + 3)
            assert_same(gpu.download(data, stream=named), filled(value + 3))
    z = torch.zeros(SIZE, dtype=torch.complex64, device="cuda")
    for value in TWICE:
        with stream:
            torch.cuda._sleep(STALL_CYCLES)
            z.fill_(value * 1j)
        assert_same(gpu.download(z.conj().imag, stream=stream), filled(-value))
    half = gpu.upload(filled(1.5), dtype="bfloat16")
    assert_same(gpu.download(OnlyInterface(half), dtype="float32"), filled(1.5))
    with pytest.raises(ValueError, match="not on a CUDA GPU"):
        gpu.download(tensor, stream=torch.Stream("cpu"))


@contextlib.contextmanager
def whole_capture(torch):
    """Captures around the block, and checks that the graph works."""
    count, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    count += 1
    with torch.cuda.graph(graph):
        count += 1
        yield
        count += 1
    graph.replay()
    assert count.item() == 3


def test_a_call_in_a_capture_is_refused_by_name(gpu, torch):
    tensor, d = torch.ones(SIZE, device="cuda"), gpu.upload(filled(1))
    scaler, m = gpu.fit(gf.Scaler(), d), gf.Mirror(filled(1), engine=gpu)
    frame = torch.ones(SIZE, dtype=torch.uint8, device="cuda")
    calls = {
        "transform": lambda: gpu.transform(scaler, tensor, out=tensor),
        "upload": lambda: gpu.upload(filled(2)),
        "download": lambda: gpu.download(d),
        "upload_many": lambda: gpu.upload_many([filled(2)]),
        "map_chunks": lambda: gpu.map_chunks(d, lambda chunk: chunk),
        "frames": lambda: as_frames(gpu, frame),
        "sync": m.sync,
    }
    torch.from_dlpack(gpu.upload(filled(0)))
    with whole_capture(torch):
        for name, call in calls.items():
            with pytest.raises(ValueError, match=f"^{name} cannot be captured in a CUDA graph"):
                call()
        assert gf.stats(filled(2), device="cpu").max[0] == 2


def test_a_capture_survives_drops_and_loaders(gpu, torch):
    cupy = frameworks.load("cupy").module
    x = np.repeat(np.arange(40, dtype=np.float32), SIZE)
    loaders = iter(gpu.batches(x, SIZE)), gpu.prefetch(np.split(x, 40))
    with gf.Engine("cuda") as closed:
        kept = [torch.from_dlpack(closed.upload(x)), closed.upload(x)]
    with on_side_stream(torch):
        kept += [share(gpu.upload(x)) for share in (torch.from_dlpack, cupy.asarray, lambda d: d)]
    kept += [gpu.upload(np.zeros(2**28, np.uint16))]
    last = [next(loader) for loader in loaders]
    with whole_capture(torch):
        kept.clear()
        for _ in range(39):
            last = [next(loader) for loader in loaders]
            assert all(d.__cuda_array_interface__["shape"] == (SIZE,) for d in last)
        wait_for(lambda: gpu.memory().device_idle < 2**29)  # Idle memory goes back meanwhile.
    for d in last:
        assert_same(d, filled(39))


def test_a_capture_on_a_blocking_stream_survives(gpu):
    cupy = frameworks.load("cupy")
    count, d = cupy.put(np.zeros(1)), gpu.upload(filled(1))
    count += 1
    kept, stream = [cupy.share(gpu.upload(filled(1)))], cupy.module.cuda.Stream()
    with stream:
        stream.begin_capture()
        count += 1
        kept.clear()
        with pytest.raises(ValueError, match="cannot be captured"):
            gpu.download(d)
        graph = stream.end_capture()
    graph.launch(stream)
    assert cupy.get(count)[0] == 2


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_kept_arrays_hold_little_else(gpu, tmp_path):
    items = [(np.zeros(2**23, np.float32), np.full(64, index)) for index in range(8)]
    labels = [y for _, y in gpu.prefetch(items)]
    np.savez(tmp_path / "model.npz", a=items[0][0], bias=np.arange(9), b=items[1][0])
    labels.append(gpu.load(tmp_path / "model.npz")["bias"])
    labels.append(gpu.upload_many([items[0][0], np.arange(9), items[1][0]])[1])
    assert gpu.memory().device_in_use < 2**16
    assert [gpu.download(d)[-1] for d in labels] == [*range(8), 8, 8]


def test_idle_memory_goes_back_by_itself(gpu, torch):
    tensors = [torch.from_dlpack(gpu.upload(np.zeros(2**27, np.uint16))) for _ in range(6)]
    tensors.clear()
    assert (gpu.memory().device_in_use, gpu.memory().device_idle >= 6 * 2**28) == (0, True)
    gpu.upload(np.zeros(1))
    wait_for(lambda: gpu.memory().device_idle <= 2**28)
