"""Moves arrays to and from a GPU at the rate of its link, and normalizes them on the way.

>>> import numpy as np
>>> import gpuferry as gf
>>> d = gf.normalize(np.array([[1.0, 10.0], [3.0, 30.0]]), "zscore", to="device")
>>> gf.download(d).tolist()
[[-1.0, -1.0], [1.0, 1.0]]

The functions are the methods of one default `Engine`, which starts at its first use.
"""

from . import _core
from ._batcher import Batcher
from ._checkpoints import FileEntry, FileInfo
from ._checkpoints import inspect as inspect
from ._core import (
    DeviceArray,
    Forecast,
    GpuForecast,
    GpuInfo,
    MemoryUse,
    Packed,
    Plan,
    RunReport,
    Source,
    Stats,
)
from ._engine import Engine, trace
from ._engine import default_engine as _default
from ._frames import BatcherStats, FlightCounts, FrameBatch, FrameMapping, Frames
from ._loaders import Batches
from ._managed import ManagedArray
from ._mirror import Mirror
from ._operands import open as open
from ._prefetch import Prefetcher
from ._scaler import Scaler

__version__ = _core.version

upload = _default.upload
download = _default.download
upload_many = _default.upload_many
download_many = _default.download_many
download_async = _default.download_async
synchronize = _default.synchronize
copy_rows = _default.copy_rows
load = _default.load
save = _default.save
save_async = _default.save_async
batches = _default.batches
prefetch = _default.prefetch
stats = _default.stats
normalize = _default.normalize
map_chunks = _default.map_chunks
for_each_chunk = _default.for_each_chunk
pack = _default.pack
managed_empty = _default.managed_empty
pinned_empty = _default.pinned_empty
pinned = _default.pinned
plan = _default.plan
calibrate = _default.calibrate
memory = _default.memory
trim = _default.trim
gpus = _default.gpus


def last_run() -> RunReport | None:
    """Return the report of this thread's last successful call, on any engine.

    It prints as one line, with the time of each stage and the one that limited the call.

    >>> d = gf.upload(np.zeros(100, np.float32))
    >>> gf.last_run().bytes
    400
    """
    return _core.last_run()


# Without `open` and `inspect`, which `import *` would put in the place of Python's own.
__all__ = [
    "Batcher",
    "BatcherStats",
    "Batches",
    "DeviceArray",
    "Engine",
    "FileEntry",
    "FileInfo",
    "FlightCounts",
    "Forecast",
    "FrameBatch",
    "FrameMapping",
    "Frames",
    "GpuForecast",
    "GpuInfo",
    "ManagedArray",
    "MemoryUse",
    "Mirror",
    "Packed",
    "Plan",
    "Prefetcher",
    "RunReport",
    "Scaler",
    "Source",
    "Stats",
    "batches",
    "calibrate",
    "copy_rows",
    "download",
    "download_async",
    "download_many",
    "for_each_chunk",
    "gpus",
    "last_run",
    "load",
    "managed_empty",
    "map_chunks",
    "memory",
    "normalize",
    "pack",
    "pinned",
    "pinned_empty",
    "plan",
    "prefetch",
    "save",
    "save_async",
    "stats",
    "synchronize",
    "trace",
    "trim",
    "upload",
    "upload_many",
]
