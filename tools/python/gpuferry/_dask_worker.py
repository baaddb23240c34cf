"""The one engine of each Dask worker, and errors that say where they arose."""

import contextlib
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from dask.system import CPU_COUNT
from distributed import Client, get_worker
from distributed.comm.addressing import get_address_host

from ._arguments import Device, device_name
from ._dask_parts import Part
from ._engine import Engine

_engines: weakref.WeakKeyDictionary[Any, Engine] = weakref.WeakKeyDictionary()
_starting = threading.Lock()


@dataclass(frozen=True)
class Placement:
    """How the workers of a cluster share their machines."""

    device: str  # Empty for the worker's default.
    host_threads: Mapping[str, int]
    turns: Mapping[str, int]  # Each worker's place among those of its machine.

    @classmethod
    def on(cls, client: Client, device: Device) -> Self:
        Engine(device).close()  # A misspelt name is refused here, where no partition is blamed.
        threads: dict[str, int] = {}
        turns: dict[str, int] = {}
        workers: Counter[str] = Counter()
        for address, count in sorted(client.nthreads().items()):
            host = _host_of(address)
            turns[address] = workers[host]
            workers[host] += 1
            threads[host] = threads.get(host, 0) + count
        return cls(device_name(device), threads, turns)

    def engine(self) -> Engine:
        worker = get_worker()
        with _starting:
            if worker not in _engines:
                own = worker.state.nthreads
                share = own / max(own, self.host_threads.get(_host_of(worker.address), 0))
                _engines[worker] = _engine_with(share, own)
            return _engines[worker]

    def device_for(self, data: object) -> str:
        """Workers that were given no GPU of their own take turns on those of their machine."""
        is_on_gpu = hasattr(data, "__cuda_array_interface__")
        device = self.device or os.environ.get("GPUFERRY_DEVICE")
        if device != "cuda" or is_on_gpu or "CUDA_VISIBLE_DEVICES" in os.environ:
            return self.device
        worker, gpus = get_worker(), self.engine().gpus()
        turn = self.turns.get(worker.address, os.getpid())
        return gpus[turn % len(gpus)].device if gpus else self.device

    @contextlib.contextmanager
    def blaming(self, part: Part) -> Iterator[None]:
        """Make an error name the partition, and a GPU's error the machine too."""
        name = part.name
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            lack = MemoryError if isinstance(error, MemoryError) else RuntimeError
            raise lack(f"{error} It happened in {name}, on {self._where()}.") from error
        except (ValueError, TypeError) as error:
            if part.is_placed(str(error)):
                raise
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(f"{error} It was met in {name}.") from error

    def _where(self) -> str:
        """Under dask-cuda every worker calls its GPU cuda:0."""
        facts = [f"host {os.uname().nodename}"]
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            facts.append(f"CUDA_VISIBLE_DEVICES={visible}")
        with contextlib.suppress(RuntimeError):
            facts += [
                f"{gpu.device} is {gpu.product} at {gpu.pci_address}, {gpu.uuid}"
                for gpu in self.engine().gpus()
            ]
        return f"the worker {get_worker().address} ({'; '.join(facts)})"


def _host_of(address: str) -> str:
    return str(get_address_host(address))


def _engine_with(share: float, tasks: int) -> Engine:
    """The thread of each task works for the engine too, so the engine adds only the spare cores."""
    spare = int(CPU_COUNT * share) - tasks
    return Engine(threads=None if "GPUFERRY_THREADS" in os.environ else 1 + max(spare, 0))
