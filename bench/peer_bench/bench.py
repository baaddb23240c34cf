"""What the rows of one run share, and a row's record."""

import functools
import importlib.metadata
import math
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from .driver import Driver
from .records import Contender, Link, Outcome, RowRecord, Score
from .sources import GIBIBYTE, GpuArray, Sources, require_equal
from .timing import Trial, measure

# JAX would take most of the GPU's memory at its start, or managed memory.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["TF_FORCE_UNIFIED_MEMORY"] = "0"


class Unavailable(Exception):
    """A peer or the GPU is missing, which is no failure."""


class Bench:
    def __init__(self, has_gpu: bool, skipped: set[str]) -> None:
        self.skipped = skipped
        self.versions = {"numpy": np.__version__}
        self.driver = Driver() if has_gpu else None

    @functools.cached_property
    def sources(self) -> Sources:
        return Sources()

    @functools.cached_property
    def _pinned(self) -> np.ndarray:
        return self.require_gpu().pinned_floats(GIBIBYTE)

    @functools.cached_property
    def link(self) -> Link | None:
        """The pinned rates at 1 GiB, in GB/s."""
        if not self.driver:
            return None
        self._pinned[:] = x = self.sources.take(GIBIBYTE)
        host, gpu = self._pinned.ctypes.data, self.driver.allocate(x.nbytes)

        def rate(
            copy: Callable[[int, int, int], None],
            target: int,
            source: int,
            prepare: Callable[[], None],
        ) -> float:
            trial = Trial(prepare, lambda _: copy(target, source, x.nbytes), lambda *_: None)
            return x.nbytes / measure(trial, self.synchronize)["median_ms"] / 1e6

        up = rate(self.driver.upload, gpu, host, lambda: None)
        down = rate(self.driver.download, host, gpu, lambda: self._pinned[::1024].fill(-1))
        require_equal(self._pinned, x)
        return {"up": up, "down": down}

    def link_ms(self, direction: Literal["up", "down"], nbytes: int) -> float:
        assert self.link is not None
        return nbytes / self.link[direction] / 1e6

    def synchronize(self) -> None:
        if self.driver:
            self.driver.synchronize()

    def require_gpu(self) -> Driver:
        if not self.driver:
            raise Unavailable("there is no GPU")
        return self.driver

    def peer(self, name: str) -> ModuleType:
        """Import a peer's module."""
        package = name.partition(".")[0]
        if package in self.skipped:
            raise Unavailable("left out")
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise Unavailable("not installed") from error
        version = getattr(sys.modules[package], "__version__", None)
        # A distribution may have another name, such as pylibcudf-cu13.
        if not version and package not in self.versions:
            names = importlib.metadata.packages_distributions().get(package)
            version = names and importlib.metadata.version(names[0])
        if version:
            self.versions[package] = version
        return module

    @functools.cached_property
    def torch(self) -> ModuleType:
        torch = self.peer("torch")
        if not torch.cuda.is_available():
            raise Unavailable("built without CUDA")
        torch.cuda.init()
        return torch

    @functools.cached_property
    def gft(self) -> ModuleType:
        """`gpuferry.torch`, for the rows that need a GPU and PyTorch on it."""
        _ = self.require_gpu(), self.torch
        return importlib.import_module("gpuferry.torch")

    @functools.cached_property
    def cupy(self) -> ModuleType:
        return self.peer("cupy")

    @functools.cached_property
    def jax(self) -> ModuleType:
        jax = self.peer("jax")
        if jax.default_backend() != "gpu":
            raise Unavailable("built without CUDA")
        return jax

    def fetch(self, result: GpuArray | list[GpuArray], dtype: DTypeLike = np.float32) -> np.ndarray:
        """Return the elements of a dense GPU array, or of a list of them, until the next fetch."""
        driver = self.require_gpu()
        room = self._pinned.view(dtype)
        size = 0
        for array in result if isinstance(result, list) else [result]:
            fields = array.__cuda_array_interface__
            count = math.prod(fields["shape"])
            if fields["typestr"] != room.dtype.str or size + count > room.size:
                raise ValueError("the result has the wrong size or type")
            driver.download(room[size:].ctypes.data, fields["data"][0], count * room.itemsize)
            size += count
        self.synchronize()
        return room[:size]

    def attempt(self, make_trial: Callable[[], Trial]) -> Outcome:
        """Return a contender's times, or why there are none."""
        try:
            return measure(make_trial(), self.synchronize)
        except Unavailable as reason:
            return {"skipped": str(reason)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def free_gpu_caches(self) -> None:
        if "torch" in vars(self):
            self.torch.cuda.empty_cache()
        if "cupy" in vars(self):
            self.cupy.get_default_memory_pool().free_all_blocks()


class Row:
    """Measures contenders one after another. `changed` is called with each one's record."""

    def __init__(
        self, bench: Bench, record: RowRecord, changed: Callable[[Contender], None]
    ) -> None:
        self._bench = bench
        self._record = record
        self._changed = changed

    def describe(self, job: str, nbytes: int) -> None:
        self._record.update({"job": job, "bytes": nbytes})

    def add(self, name: str, make_trial: Callable[[], Trial]) -> float:
        """Return the contender's median in ms, or NaN. Whatever it raises goes into the record."""
        return self.add_outcome(name, self._bench.attempt(make_trial))

    def add_outcome(self, name: str, outcome: Outcome) -> float:
        entry = cast(Contender, {"name": name} | outcome)
        self._record["contenders"].append(entry)
        self._changed(entry)
        return entry.get("median_ms", math.nan)

    def score(
        self,
        name: str,
        ratio: float,
        unit: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Set a contender against a target, unless a figure of the ratio is missing."""
        if not math.isnan(ratio):
            entry = next(each for each in self._record["contenders"] if each["name"] == name)
            score: Score = {"ratio": ratio, "unit": unit, "at_least": at_least, "at_most": at_most}
            entry.setdefault("scores", []).append(score)
        elif at_least is not None or at_most is not None:
            self.leave_unmeasured(f"{name} against {unit}", "one of the two has no time")

    def leave_unmeasured(self, target: str, reason: str) -> None:
        self._record.setdefault("unmeasured", {})[target] = reason
