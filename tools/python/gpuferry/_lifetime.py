"""When an engine's native half starts and ends."""

import operator
import os
import threading
import weakref
from typing import Self

from . import _core
from ._arguments import Device, device_name

#: Bytes, or a text such as "64MiB".
type Size = int | str


class EngineBase:
    def __init__(
        self,
        device: Device = None,
        threads: int | None = None,
        host_memory: Size | None = None,
        device_memory: Size | None = None,
        *,
        chunk: Size | None = None,
        result_cache: Size | None = None,
    ) -> None:
        self._configure(device, threads, (chunk, host_memory, device_memory, result_cache))
        self._start()

    __init__.__qualname__ = "Engine.__init__"  # For Python's errors about its arguments.

    @classmethod
    def _unstarted(cls) -> Self:
        engine = cls.__new__(cls)
        engine._configure(None, None, (None,) * 4)
        return engine

    def _configure(
        self, device: Device, threads: int | None, sizes: tuple[Size | None, ...]
    ) -> None:
        self._device = device_name(device)
        self._threads = None if threads is None else operator.index(threads)
        self._sizes = [None if size is None else str(size) for size in sizes]
        self._closed = False
        self._forget()
        _engines.add(self)

    def _forget(self) -> None:
        self._native: _core.Engine | None = None
        self._lock = threading.Lock()

    def _start(self) -> _core.Engine:
        with self._lock:
            if self._closed:
                raise ValueError("this engine is closed. Make a new one.")
            if self._native is None:
                self._native = _core.Engine(self._device, self._threads, *self._sizes)
            return self._native

    def close(self) -> None:
        """End the engine's threads and free its idle memory, once its running calls are done.

        Its results stay valid. A later call is an error.
        """
        with self._lock:
            self._closed = True
            self._native = None

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_engines: weakref.WeakSet[EngineBase] = weakref.WeakSet()


def _restart_after_fork() -> None:
    """The threads did not come along, so each engine starts anew at its next call."""
    for engine in list(_engines):
        engine._forget()


os.register_at_fork(after_in_child=_restart_after_fork)
