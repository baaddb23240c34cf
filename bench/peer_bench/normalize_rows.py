"""The rows that scale data."""

import contextlib
import itertools
import os
from collections.abc import Callable
from types import ModuleType

import gpuferry as gf
import numpy as np

from .bench import Bench, Row
from .cores import confined_to, torch_threads
from .sources import (
    COLUMNS,
    GIBIBYTE,
    TEN_MILLION,
    GpuArray,
    Moments,
    PeerArray,
    mean_and_deviation,
    require_scaled,
)
from .timing import Trial
from .transfer_rows import tuned_download, tuned_upload

# gpuferry is held to its promise. The peers sum in float32.
OURS, PEERS = 1e-6, 1e-2


def torch_zscore(torch: ModuleType, tensor: PeerArray) -> PeerArray:
    deviation, mean = torch.std_mean(tensor, dim=0, correction=0)
    return tensor.sub_(mean).div_(deviation)


def zscore(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    row.describe("z-score of 1 GiB in 32 columns, host to GPU", 4 * GIBIBYTE)
    moments: dict[int, Moments] = {}

    def trial(run: Callable[[np.ndarray], GpuArray], tolerance: float = PEERS) -> Trial:
        def check(got: GpuArray, x: np.ndarray) -> None:
            if x.ctypes.data not in moments:
                moments[x.ctypes.data] = mean_and_deviation(x)
            require_scaled(bench.fetch(got), x, *moments[x.ctypes.data], tolerance)

        return Trial(lambda: bench.sources.take(GIBIBYTE).reshape(-1, COLUMNS), run, check)

    def with_gpuferry(engine: gf.Engine) -> Trial:
        return trial(lambda x: engine.normalize(x, "zscore", to="device"), OURS)

    def with_torch(torch: ModuleType, tuned: bool) -> Trial:
        def run(x: np.ndarray) -> PeerArray:
            tensor = tuned_upload(torch, x) if tuned else torch.from_numpy(x).cuda()
            return torch_zscore(torch, tensor)

        return trial(run)

    def with_cupy(cupy: ModuleType) -> Trial:
        def run(x: np.ndarray) -> PeerArray:
            array = cupy.asarray(x)
            mean, deviation = array.mean(0), array.std(0)
            array -= mean
            array /= deviation
            return array

        return trial(run)

    def with_jax(jax: ModuleType) -> Trial:
        scale = jax.jit(lambda array: (array - array.mean(0)) / array.std(0))
        return trial(lambda x: scale(jax.device_put(x)).block_until_ready())

    def with_scikit_learn(scalers: ModuleType, torch: ModuleType) -> Trial:
        return trial(lambda x: tuned_upload(torch, scalers.StandardScaler().fit_transform(x)))

    ours = row.add("gpuferry", lambda: with_gpuferry(gf.Engine("cuda")))
    row.score("gpuferry", ours / bench.link_ms("up", 4 * GIBIBYTE), "link time", at_most=1.10)
    row.add("PyTorch", lambda: with_torch(bench.torch, tuned=False))
    row.add("PyTorch, tuned", lambda: with_torch(bench.torch, tuned=True))
    row.add("CuPy", lambda: with_cupy(bench.cupy))
    row.add("JAX", lambda: with_jax(bench.jax))
    row.add(
        "scikit-learn", lambda: with_scikit_learn(bench.peer("sklearn.preprocessing"), bench.torch)
    )


def _minmax_trial(
    bench: Bench, run: Callable[[np.ndarray], np.ndarray], tolerance: float = PEERS
) -> Trial:
    def check(got: np.ndarray, x: np.ndarray) -> None:
        low, high = (np.array([extreme], np.float64) for extreme in (x.min(), x.max()))
        require_scaled(got, x, low, high - low, tolerance)

    return Trial(lambda: bench.sources.take(TEN_MILLION), run, check)


def _minmax(array: PeerArray) -> PeerArray:
    """For NumPy, CuPy and JAX."""
    low, high = array.min(), array.max()
    scaled = array - low
    scaled /= high - low
    return scaled


def _torch_minmax(tensor: PeerArray) -> PeerArray:
    low, high = tensor.aminmax()
    return (tensor - low).div_(high - low)


def minmax_10m(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    nbytes = 4 * TEN_MILLION
    row.describe("min-max of 10M float32, host to GPU to host", nbytes)

    def with_torch(torch: ModuleType, tuned: bool) -> Trial:
        def run(x: np.ndarray) -> np.ndarray:
            if tuned:
                return tuned_download(torch, _torch_minmax(tuned_upload(torch, x)))
            return _torch_minmax(torch.from_numpy(x).cuda()).cpu().numpy()

        return _minmax_trial(bench, run)

    def with_cupy(cupy: ModuleType, empty: Callable[..., np.ndarray]) -> Trial:
        return _minmax_trial(
            bench, lambda x: _minmax(cupy.asarray(x)).get(out=empty(x.shape, x.dtype))
        )

    def with_jax(jax: ModuleType) -> Trial:
        scale = jax.jit(_minmax)
        return _minmax_trial(bench, lambda x: np.asarray(scale(jax.device_put(x))))

    ours = row.add("gpuferry", lambda: _minmax_trial(bench, gf.Engine("cuda").normalize, OURS))
    both_ways = bench.link_ms("up", nbytes) + bench.link_ms("down", nbytes)
    row.score("gpuferry", ours / both_ways, "link time", at_most=1.4)
    row.add("PyTorch", lambda: with_torch(bench.torch, tuned=False))
    row.add("PyTorch, tuned", lambda: with_torch(bench.torch, tuned=True))
    row.add("CuPy", lambda: with_cupy(bench.cupy, np.empty))
    row.add("CuPy, tuned", lambda: with_cupy(bench.cupy, bench.peer("cupyx").empty_pinned))
    row.add("JAX", lambda: with_jax(bench.jax))
    row.add("NumPy", lambda: _minmax_trial(bench, _minmax))


def two_lanes(bench: Bench, row: Row) -> None:
    """One card has one link, so this shows only what sharing a job costs."""
    bench.require_gpu()
    row.describe("z-score of 1 GiB in 32 columns, host to GPU to host", 4 * GIBIBYTE)
    tables = [bench.sources.take(GIBIBYTE).reshape(-1, COLUMNS) for _ in range(2)]
    turns = itertools.cycle([(x, *mean_and_deviation(x)) for x in tables])

    def trial(device: str) -> Trial:
        engine = gf.Engine(device)
        return Trial(
            turns.__next__,
            lambda source: engine.normalize(source[0], "zscore"),
            lambda got, source: require_scaled(got, source[0], source[1], source[2], OURS),
        )

    one = row.add("gpuferry, cuda:0", lambda: trial("cuda:0"))
    two = row.add("gpuferry, cuda:0,0", lambda: trial("cuda:0,0"))
    row.score("gpuferry, cuda:0,0", two / one, "one lane's time")


def _on_cpu(bench: Bench, row: Row, cores: int) -> tuple[float, float]:
    """Return how many times faster gpuferry is than NumPy and than PyTorch."""
    row.describe(f"min-max of 10M float32 on {cores} CPU cores", 4 * TEN_MILLION)

    def with_torch(torch: ModuleType) -> Trial:
        restore.enter_context(torch_threads(torch, cores))
        return _minmax_trial(bench, lambda x: _torch_minmax(torch.from_numpy(x)).numpy())

    with contextlib.ExitStack() as restore:
        ours = row.add("gpuferry", lambda: _minmax_trial(bench, gf.Engine("cpu").normalize, OURS))
        numpy = row.add("NumPy", lambda: _minmax_trial(bench, _minmax))
        torch = row.add("PyTorch", lambda: with_torch(bench.peer("torch")))
    return numpy / ours, torch / ours


def cpu(bench: Bench, row: Row) -> None:
    cores = len(os.sched_getaffinity(0))
    over_numpy, over_torch = _on_cpu(bench, row, cores)
    row.score("gpuferry", over_numpy, "NumPy", at_least=8 if cores >= 16 else None)
    row.score("gpuferry", over_torch, "PyTorch", at_least=2 if cores >= 16 else None)
    if cores < 16:
        row.leave_unmeasured("the targets on 16 cores", f"there are {cores}")


def cpu_2_cores(bench: Bench, row: Row) -> None:
    with confined_to(2):
        row.score("gpuferry", _on_cpu(bench, row, 2)[0], "NumPy", at_least=2)
