"""cuDF, as the peer of the rows that read tables."""

import contextlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Protocol

from .bench import Bench, Row
from .timing import Trial

os.environ.setdefault("KVIKIO_NTHREADS", "8")


class TableFiles(Protocol):
    def with_gpuferry(self) -> Trial: ...
    def with_cudf(self, cudf: ModuleType) -> Trial: ...


@contextlib.contextmanager
def _cudf_with_pool(bench: Bench) -> Iterator[ModuleType]:
    """Give cuDF a pool of plain device memory."""
    cudf, memory = bench.peer("pylibcudf"), bench.peer("rmm.mr")
    usual = memory.get_current_device_resource()
    pool = memory.PoolMemoryResource(memory.CudaMemoryResource(), initial_pool_size=4 * 2**30)
    memory.set_current_device_resource(pool)
    try:
        yield cudf
    finally:
        memory.set_current_device_resource(usual)


def compare_with_cudf(
    bench: Bench, row: Row, files: TableFiles, target: float | None, where: str = ""
) -> float:
    """Time both, and return gpuferry's ms. `where` ends their names."""
    ours = row.add(f"gpuferry{where}", files.with_gpuferry)
    with contextlib.ExitStack() as stack:
        theirs = row.add(
            f"cuDF{where}", lambda: files.with_cudf(stack.enter_context(_cudf_with_pool(bench)))
        )
    row.score(f"gpuferry{where}", theirs / ours, "cuDF", at_least=target)
    return ours
