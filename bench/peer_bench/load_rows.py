"""The rows that read array files onto the GPU."""

import contextlib
import functools
import itertools
import json
import os
import tempfile
from collections.abc import Callable

import gpuferry as gf
import numpy as np

from .apart import Apart
from .bench import Bench, Row
from .cores import confined_to
from .sources import COLUMNS, CORES, GIBIBYTE, GpuArray, PeerArray, require_equal, side_by_side
from .timing import Trial
from .transfer_rows import tuned_upload

type Loaded = GpuArray | dict[str, GpuArray]

TENSORS = [f"layer{index:02}" for index in range(64)]


def load(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    row.describe("a cached file of 1 GiB to the GPU", 4 * GIBIBYTE)
    loaders: list[tuple[str, str, str, Callable[..., Trial], tuple[str, ...]]] = [
        ("KvikIO, npy", "npy", "cupy", _with_kvikio, ()),
        ("fastsafetensors", "safetensors", "torch", _with_fastsafetensors, ()),
        ("InstantTensor, mmap", "safetensors", "torch", _with_instanttensor, ("MMAP",)),
        ("InstantTensor, buffered", "safetensors", "torch", _with_instanttensor, ("BUFFERED",)),
    ]
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(contextlib.closing(Apart(bench, e[2]))) for e in loaders]
        files = _write_files(bench, stack.enter_context(tempfile.TemporaryDirectory()))
        for process in processes:
            process.await_start()

        def add_ours(name: str, paths: list[str]) -> float:
            return row.add(name, lambda: _trial(bench, paths, gf.Engine("cuda").load))

        ours = {}
        for kind, paths in files.items():
            name = f"gpuferry, {kind}"
            ours[kind] = add_ours(name, paths)
            row.score(name, bench.link_ms("up", 4 * GIBIBYTE) / ours[kind], "link", at_least=0.85)
        row.add("CuPy, npy", lambda: _trial(bench, files["npy"], bench.cupy.load))
        row.add("PyTorch, tuned, npy", lambda: _with_torch(bench, files["npy"]))
        row.add("safetensors", lambda: _with_safetensors(bench, files["safetensors"]))
        for (name, kind, _, make_trial, more), process in zip(loaders, processes, strict=True):
            theirs = row.add_outcome(name, process.attempt(make_trial, files[kind], *more))
            process.close()
            row.score(f"gpuferry, {kind}", theirs / ours[kind], name, at_least=1)


def load_2_cores(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    row.describe("a cached file of 1 GiB to the GPU, on 2 cores", 4 * GIBIBYTE)
    link = bench.link_ms("up", 4 * GIBIBYTE)
    with tempfile.TemporaryDirectory() as folder:
        with confined_to(2):
            process = Apart(bench, "cupy")
        with contextlib.closing(process):
            files = _write_files(bench, folder)
            process.await_start()
            theirs = row.add_outcome("KvikIO, npy", process.attempt(_with_kvikio, files["npy"]))

        def trial(paths: list[str]) -> Trial:
            return _trial(bench, paths, gf.Engine("cuda").load)

        for kind, paths in files.items():
            name = f"gpuferry, {kind}"
            with confined_to(2):
                ours = row.add(name, functools.partial(trial, paths))
            row.score(name, link / ours, "link", at_least=0.45)
            row.score(name, theirs / ours, "KvikIO, npy", at_least=1.8)


def _write_files(bench: Bench, folder: str) -> dict[str, list[str]]:
    """Two of each kind, so that none is in the CPU's cache. Each ends with its elements."""
    halves = [bench.sources.take(GIBIBYTE) for _ in range(2)]
    files = {kind: [f"{folder}/{n}.{kind}" for n in range(2)] for kind in ("npy", "safetensors")}

    def write(path: str, x: np.ndarray) -> None:
        if path.endswith("npy"):
            np.save(path, x.reshape(-1, COLUMNS))
            return
        with open(path, "wb") as file:
            file.write(_safetensors_header(x.size // len(TENSORS)))
            file.write(x)

    side_by_side(write, files["npy"] + files["safetensors"], halves * 2)
    return files


def _safetensors_header(size: int) -> bytes:
    entries = {
        name: {"dtype": "F32", "shape": [size], "data_offsets": [4 * size * n, 4 * size * (n + 1)]}
        for n, name in enumerate(TENSORS)
    }
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _trial(bench: Bench, paths: list[str], run: Callable[[str], Loaded]) -> Trial:
    turns = itertools.cycle(paths)
    elements = {path: np.memmap(path, np.float32, "r")[-GIBIBYTE:] for path in paths}

    def check(got: Loaded, path: str) -> None:
        arrays = [got[name] for name in TENSORS] if isinstance(got, dict) else got
        require_equal(bench.fetch(arrays), elements[path])

    return Trial(lambda: next(turns), run, check)


def _with_torch(bench: Bench, paths: list[str]) -> Trial:
    torch = bench.torch
    return _trial(bench, paths, lambda path: tuned_upload(torch, np.load(path, mmap_mode="c")))


def _with_safetensors(bench: Bench, paths: list[str]) -> Trial:
    _, library = bench.torch, bench.peer("safetensors.torch")
    return _trial(bench, paths, lambda path: library.load_file(path, device="cuda:0"))


# The three loaders read around the page cache by default. Here each is told to read from it.


def _with_kvikio(bench: Bench, paths: list[str]) -> Trial:
    cupy, kvikio = bench.cupy, bench.peer("kvikio")
    settings = {"compat_mode": kvikio.CompatMode.ON, "auto_direct_io_read": False}
    bench.peer("kvikio.defaults").set(settings | {"num_threads": CORES})

    def run(path: str) -> PeerArray:
        header = np.load(path, mmap_mode="r")
        array = cupy.empty(header.shape, header.dtype)
        with kvikio.CuFile(path, "r") as file:
            file.read(array, file_offset=header.offset)
        return array

    return _trial(bench, paths, run)


def _with_fastsafetensors(bench: Bench, paths: list[str]) -> Trial:
    os.environ["FASTSAFETENSORS_ODIRECT"] = "0"
    _, library = bench.torch, bench.peer("fastsafetensors")

    def run(path: str) -> dict[str, PeerArray]:
        # One thread reads each block. The cache is that of PyTorch's allocator.
        loader = library.SafeTensorsFileLoader(
            None, "cuda:0", max_threads=CORES, nogds=True, disable_cache=False
        )
        loader.add_filenames({0: [path]})
        buffer = loader.copy_files_to_device(max_copy_block_size=4 * GIBIBYTE // CORES)
        tensors = {name: buffer.get_tensor(name) for name in TENSORS}
        buffer.close()
        loader.close()
        return tensors

    return _trial(bench, paths, run)


def _with_instanttensor(bench: Bench, paths: list[str], backend: str) -> Trial:
    _, library = bench.torch, bench.peer("instanttensor")
    chosen = library.Backend.MMAP if backend == "MMAP" else library.BackendPolicy.BUFFERED

    def run(path: str) -> dict[str, PeerArray]:
        with library.safe_open(path, framework="pt", device="cuda:0", backend=chosen) as file:
            return dict(file.tensors())

    return _trial(bench, paths, run)
