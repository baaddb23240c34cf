"""Calls that do not wait, their late errors, and futures. On the CPU the calls end at once."""

import asyncio
import concurrent.futures
import gc
import queue
import threading
import weakref

import gpuferry as gf
import numpy as np
import pytest
from gpuferry._futures import TaskFuture
from support import assert_close, assert_same, run_python, table

PATIENCE = 60  # Seconds after which a test fails instead of hanging.


@pytest.mark.parametrize("rows", [10, 100_000])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_chain_of_calls_that_do_not_wait(engine, rows, pinned):
    scaler = engine.fit(gf.Scaler("zscore"), table(dtype="float64"))
    x = expected = table(rows, dtype="float64")
    if pinned:
        x = engine.pinned_empty(x.shape, x.dtype)
        x[...] = expected
    d = engine.upload(x, non_blocking=True)
    scaled = engine.transform(scaler, d, to="device", non_blocking=True)
    future = engine.download_async(scaled)
    assert engine.inverse_transform(scaler, scaled, out=scaled, non_blocking=True) is scaled
    scaled.wait()
    assert_close(future.result(), (expected - scaler.centers) / scaler.scales)
    assert_close(scaled, expected)


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_sources_may_be_overwritten_at_once(engine, size):
    x = np.zeros(size, np.float32)
    d, futures = engine.upload(x), []
    for value in range(5):
        x[:] = value
        engine.upload(x, out=d, non_blocking=True)
        futures.append(engine.download_async(d))
    for value, future in enumerate(futures):
        assert_same(future.result(), np.full(size, value, np.float32))


def test_frames_that_do_not_wait(engine):
    frames = gf.Frames(8, 8, engine=engine)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 20, 30, 3), np.uint8)
    for source in (pixels, engine.upload(pixels)):
        assert_same(frames(source, non_blocking=True), engine.download(frames(pixels)))


def test_a_download_converts_and_fills_out(engine, tmp_path):
    x = table()
    d, out = engine.upload(x), np.zeros(x.shape[::-1]).T
    assert_same(engine.download_async(d, dtype="float16").result(), x.astype(np.float16))
    assert engine.download_async(d, out, dtype="float64").result() is out
    assert_same(out, x.astype(np.float64))
    path = engine.download_async(d, tmp_path / "x.npy").result()
    assert_same(engine.download_async([path]).result(), x)
    with pytest.raises(ValueError, match="shape"):
        engine.download_async(d, np.zeros(3, np.float32))


FINDERS = {
    "wait": lambda engine, d: d.wait(),
    "download": lambda engine, d: engine.download(d),
    "download_many": lambda engine, d: engine.download_many([d]),
    "download_async": lambda engine, d: engine.download_async(d).result(),
    "synchronize": lambda engine, d: engine.synchronize(),
    "close": lambda engine, d: engine.close(),
}


@pytest.mark.parametrize("finder", FINDERS)
def test_an_infinity_is_raised_once(device, finder):
    x = table(100)
    scaler = gf.Scaler().fit(x)
    with gf.Engine(device) as engine:
        out = engine.upload(x)
        x[42, 1] = np.inf
        bad = engine.upload(x)
        with pytest.raises(ValueError, match="row 42") as raised:
            engine.transform(scaler, bad, out=out, non_blocking=True)
            FINDERS[finder](engine, out)
        assert ("did not wait" in str(raised.value)) == (device == "cuda")
        for find in [FINDERS["wait"]] if finder == "close" else FINDERS.values():
            find(engine, out)


def test_an_error_that_nobody_has_had_is_printed_at_exit(device):
    code = """
        import sys
        sys.stderr = sys.stdout
        scaler, bad = gf.Scaler().fit(np.arange(3.0)), gf.upload(np.array([np.inf]))
        try:
            scaler.transform(bad, non_blocking=True)
        except ValueError as error:
            print("raised:", error)
    """
    words = run_python(code, device)
    reports = [word for word in words if word in ("raised:", "gpuferry:")]
    assert reports == ["gpuferry:" if device == "cuda" else "raised:"]


def test_downloads_work_with_concurrent_futures_and_asyncio(engine):
    x = table()
    d, results = engine.upload(x), queue.SimpleQueue()
    futures = [engine.download_async(d) for _ in range(5)]
    assert not futures[0].cancel()
    assert not concurrent.futures.wait(futures, PATIENCE).not_done
    engine.download_async(d).add_done_callback(lambda done: results.put(done.result()))
    assert_same(results.get(timeout=PATIENCE), x)

    async def download():
        return await asyncio.wait_for(asyncio.wrap_future(engine.download_async(d)), PATIENCE)

    assert_same(asyncio.run(download()), x)


def test_a_download_outlives_its_source_and_its_engine(device):
    x, out = table(100_000), np.zeros((100_000, 7), np.float32)
    with gf.Engine(device) as engine:
        future = engine.download_async(engine.upload(x, non_blocking=True))
        filling = engine.download_async(engine.upload(x, non_blocking=True), out)
    del engine
    assert_same(future.result(), x)
    assert_same(filling.result(), x)


def test_exit_with_calls_in_flight(device):
    code = """
        x = gf.pinned_empty(4_000_000, "float32")
        x[:] = 1
        kept = gf.download_async(gf.upload(x, non_blocking=True))
        gf.download_async(gf.upload_many({"x": x}, non_blocking=True)).add_done_callback(
            lambda done: print(done.result()["x"].min())
        )
    """
    assert run_python(code, device) == ["1.0"]


class Gate(threading.Event):
    """A task that ends when it is set, as the CPU's downloads are never pending."""

    def __init__(self, outcome=7):
        super().__init__()
        self.outcomes = [outcome]

    def take(self):
        if isinstance(outcome := self.outcomes.pop(), Exception):
            raise outcome
        return outcome


def test_a_pending_future_times_out_and_holds_up_no_later_one():
    gates = Gate(1), Gate(2), Gate(3)
    first, later = TaskFuture(list(gates[:2]), sum), TaskFuture([gates[2]], sum)
    gates[1].set()
    gates[2].set()
    try:
        assert concurrent.futures.wait([first, later], PATIENCE, "FIRST_COMPLETED").done == {later}
        assert first.running() and not first.done() and not first.cancel()
        for ask in (first.result, first.exception):
            with pytest.raises(TimeoutError):
                ask(0.01)
    finally:
        gates[0].set()
    assert (first.result(), first.result(), first.exception()) == (3, 3, None)


@pytest.mark.parametrize("how", ["result", "wait", "callback", "drop"])
def test_a_quiet_future_ends_however_it_is_waited_for(how):
    gate, results = Gate(5), queue.SimpleQueue()
    future = TaskFuture([gate], results.put if how == "drop" else sum, is_quiet=True)
    assert not future.done()
    threading.Timer(0.02, gate.set).start()
    if how == "result":
        results.put(future.result(PATIENCE))
    elif how == "wait":
        results.put(next(concurrent.futures.as_completed([future], PATIENCE)).result(0))
    elif how == "callback":
        future.add_done_callback(lambda done: results.put(done.result()))
    else:
        del future
    assert results.get(timeout=PATIENCE) == ([5] if how == "drop" else 5)


def test_a_quiet_future_that_has_ended_is_done_for_a_poll():
    future = TaskFuture([gate := Gate()], sum, is_quiet=True)
    gate.set()
    assert concurrent.futures.wait([future], 0).done == {future}


def test_threads_that_ask_together_get_one_result():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(50):
            future = TaskFuture([gate := Gate()], list)
            answers = [pool.submit(future.result, PATIENCE) for _ in range(4)]
            gate.set()
            assert all(answer.result() is future.result() for answer in answers)


def test_a_callback_may_wait_for_another_future():
    gates, results = (Gate(1), Gate(2)), queue.SimpleQueue()
    first, second = (TaskFuture([gate], sum) for gate in gates)
    first.add_done_callback(lambda _: (gates[1].set(), results.put(second.result())))
    gates[0].set()
    assert results.get(timeout=PATIENCE) == 2


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_dropped_future_is_freed_and_prints_an_error_unless_it_was_asked(capsys, is_asked):
    gate, freed = Gate(ValueError("no good")), threading.Event()
    future = TaskFuture([gate], sum)
    weakref.finalize(future, freed.set)
    gate.set()
    if is_asked:
        with pytest.raises(ValueError, match="no good"):
            future.result()
    del future
    for _ in range(PATIENCE * 10):
        gc.collect()
        if freed.wait(0.1):
            break
    assert freed.is_set()
    assert capsys.readouterr().err == ("" if is_asked else "gpuferry: no good\n")


WITH_A_GATE = """
    import concurrent.futures, sys, threading, warnings
    from gpuferry._futures import TaskFuture
    warnings.simplefilter("ignore")
    sys.stderr = sys.stdout
    class Gate(threading.Event):
        def take(self):
            raise ValueError("late")
    gate = Gate()
    future = TaskFuture([gate], sum)
"""


def test_exit_waits_for_a_future_and_prints_its_error():
    code = """
    import atexit
    atexit.register(gate.set)
    """
    assert run_python(WITH_A_GATE + code) == ["gpuferry:", "late"]


def test_a_forked_child_has_futures_of_its_own_and_does_not_wait_for_its_parents():
    code = """
    failed = TaskFuture([ended := Gate()], sum)
    ended.set()
    concurrent.futures.wait([failed])
    if os.fork() == 0:
        own = TaskFuture([ended], sum)
        concurrent.futures.wait([own], 30)
        try:
            future.result(30)
        except RuntimeError as error:
            print(own.exception(0), "fork" in str(error))
        sys.exit()
    status = os.wait()[1]
    gate.set()
    print(status, future.exception(), failed.exception())
    """
    assert run_python(WITH_A_GATE + code) == ["late", "True", "0", "late", "late"]


def test_a_future_of_an_empty_array_from_another_library(engine):
    class Empty:
        def __init__(self):
            fields = {"shape": (0, 4), "typestr": "<f4", "data": (0, False), "version": 3}
            self.__cuda_array_interface__ = fields

    assert engine.download_async({"x": Empty()}).result()["x"].shape == (0, 4)
