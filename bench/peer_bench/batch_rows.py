"""The rows that feed a training loop. Every contender keeps its batches, for the check."""

import itertools
from collections.abc import Callable, Iterable
from types import ModuleType

import gpuferry as gf
import numpy as np

from .bench import Bench, Row
from .cores import confined_to, torch_threads
from .normalize_rows import OURS, PEERS
from .sources import (
    COLUMNS,
    GIBIBYTE,
    GpuArray,
    PeerArray,
    by_blocks,
    mean_and_deviation,
    require_scaled,
)
from .tensors import GPU
from .timing import Trial

BATCH_ROWS = 65_536
ROWS = GIBIBYTE // COLUMNS


class Epochs:
    """Two tables whose first column numbers the rows, which tells the order of an epoch."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.tables = [self._numbered(bench.sources.take(GIBIBYTE)) for _ in range(2)]
        self.mean, self.deviation = mean_and_deviation(self.tables[0])
        self._expected = np.empty((ROWS, COLUMNS), np.float32)

    @staticmethod
    def _numbered(source: np.ndarray) -> np.ndarray:
        table = np.empty((ROWS, COLUMNS), np.float32)

        def fill(block: slice) -> None:
            table[block] = source.reshape(ROWS, COLUMNS)[block]
            table[block, 0] = np.arange(block.start, block.stop)

        by_blocks(fill, ROWS)
        return table

    def trial[Feed](
        self,
        feeds: list[Feed],
        run: Callable[[Feed], list[GpuArray]],
        shuffled: bool,
        tolerance: float = PEERS,
    ) -> Trial:
        """`run` turns a table's entry in `feeds` into a list of batches."""
        turns = itertools.cycle(zip(feeds, self.tables, strict=True))

        def check(batches: list[GpuArray], source: tuple[Feed, np.ndarray]) -> None:
            if [len(batch) for batch in batches] != [BATCH_ROWS] * (ROWS // BATCH_ROWS):
                raise ValueError("the batches have the wrong sizes")
            got, x = self._bench.fetch(batches), source[1]
            x = self._in_order_of(got, x) if shuffled else x
            require_scaled(got, x, self.mean, self.deviation, tolerance)

        return Trial(lambda: next(turns), lambda source: run(source[0]), check)

    def _in_order_of(self, got: np.ndarray, x: np.ndarray) -> np.ndarray:
        order, seen = np.empty(ROWS, np.int64), np.zeros(ROWS, bool)

        def follow(block: slice) -> None:
            order[block] = np.rint(got[::COLUMNS][block] * self.deviation[0] + self.mean[0])
            seen[order[block]] = True
            self._expected[block] = x.take(order[block], axis=0)

        by_blocks(follow, ROWS)
        if not seen.all() or np.count_nonzero(np.diff(order) == 1) > ROWS // 1000:
            raise ValueError("the epoch is not a shuffle of all rows")
        return self._expected


def _with_gpuferry(epochs: Epochs, shuffle: bool, cache: bool = False) -> Trial:
    engine = gf.Engine("cuda")
    scaler = engine.fit(gf.Scaler("zscore"), epochs.tables[0])

    def loader(x: np.ndarray) -> Iterable[GpuArray]:
        return engine.batches(x, BATCH_ROWS, scaler=scaler, shuffle=shuffle, cache=cache)

    if not cache:
        return epochs.trial(epochs.tables, lambda x: list(loader(x)), shuffle, OURS)
    loaders = [loader(x) for x in epochs.tables]
    for each in loaders:
        list(each)
    return epochs.trial(loaders, list, shuffle, OURS)


def _with_torch(epochs: Epochs, torch: ModuleType, shuffle: bool, cache: bool = False) -> Trial:
    mean, deviation = (torch.from_numpy(x).float().cuda() for x in (epochs.mean, epochs.deviation))
    tensors = [torch.from_numpy(x) for x in epochs.tables]

    def scaled(rows: PeerArray) -> PeerArray:
        return rows.sub_(mean).div_(deviation)

    def cut(tensor: PeerArray) -> Iterable[PeerArray]:
        if not shuffle:
            return tensor.split(BATCH_ROWS)
        order = torch.randperm(ROWS, device=tensor.device)
        return (tensor.index_select(0, part) for part in order.split(BATCH_ROWS))

    def stream(tensor: PeerArray) -> list[PeerArray]:
        return [scaled(rows.pin_memory().cuda(non_blocking=True)) for rows in cut(tensor)]

    if cache:
        return epochs.trial([scaled(t.cuda()) for t in tensors], lambda t: list(cut(t)), shuffle)
    return epochs.trial(tensors, stream, shuffle)


def batches(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    row.describe("an epoch over 1 GiB in 32 columns, scaled, 65,536 rows a batch", 4 * GIBIBYTE)
    epochs, link = Epochs(bench), bench.link_ms("up", 4 * GIBIBYTE)

    def both(kind: str, **options: bool) -> tuple[float, float]:
        ours = row.add(f"gpuferry, {kind}", lambda: _with_gpuferry(epochs, **options))
        return ours, row.add(
            f"PyTorch, {kind}", lambda: _with_torch(epochs, bench.torch, **options)
        )

    ours, _ = both("in order", shuffle=False)
    row.score("gpuferry, in order", link / ours, "link", at_least=0.85)
    ours, theirs = both("shuffled", shuffle=True)
    row.score("gpuferry, shuffled", theirs / ours, "PyTorch", at_least=5)
    for kind, shuffle in ("cached, in order", False), ("cached, shuffled", True):
        ours, _ = both(kind, shuffle=shuffle, cache=True)
        row.score(f"gpuferry, {kind}", link / ours, "link", at_least=5)


def shuffled_2_cores(bench: Bench, row: Row) -> None:
    bench.require_gpu()
    torch = bench.torch
    row.describe("a shuffled epoch over 1 GiB of pinned rows, on 2 cores", 4 * GIBIBYTE)
    link = bench.link_ms("up", 4 * GIBIBYTE)
    pinned = torch.from_numpy(bench.sources.take(GIBIBYTE)).pin_memory()

    def add_both(words: str, width: int, batch_rows: int) -> None:
        table = pinned[: GIBIBYTE // width * width].view(-1, width)
        table[:, 0] = torch.arange(len(table))
        stored = table.to(GPU)

        def check(batches: list[GpuArray], _: object) -> None:
            got = torch.cat([torch.from_dlpack(batch) for batch in batches])
            order = got[:, 0].long()
            if len(order.unique()) != len(table) or (order.diff() == 1).sum() > 100:
                raise ValueError("the epoch is not a shuffle of all rows")
            if not torch.equal(got, stored[order]):
                raise ValueError("the rows are wrong")

        def ours() -> Trial:
            loader = gf.Engine("cuda").batches(table, batch_rows, shuffle=True)
            return Trial(lambda: loader, list, check)

        def gather(rows: PeerArray) -> PeerArray:
            batch = torch.empty(len(rows), width, pin_memory=True)
            return torch.index_select(table, 0, rows, out=batch).to(GPU, non_blocking=True)

        def epoch(_: object) -> list[PeerArray]:
            return [gather(rows) for rows in torch.randperm(len(table)).split(batch_rows)]

        with confined_to(2), torch_threads(torch, 2):
            name = f"gpuferry, {words}"
            row.score(name, link / row.add(name, ours), "link", at_least=0.8)
            row.add(f"PyTorch, {words}", lambda: Trial(lambda: None, epoch, check))

    add_both("512 B", 128, 4096)
    add_both("3,000 B", 750, 1000)
    add_both("64 KiB", 16_384, 64)
