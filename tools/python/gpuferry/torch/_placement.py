"""Chooses the device and the stream of a call, as PyTorch's own operations would."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import torch

from .._arguments import LEGACY_STREAM, Call, Device, Place, device_name
from .._engine import Engine, default_engine
from .._operands import Data, place_of

CPU = torch.device("cpu")

#: A device's name, and its GPU: -1 for the CPU, and None for the operands' or else the current one.
type NamedDevice = tuple[str, int | None]


class Placement(NamedTuple):
    """`name` and `stream` are the call's `device=` and `stream=`. Its result goes to `device`."""

    name: str
    stream: int | None
    device: torch.device

    def call(self, non_blocking: bool = False) -> Call:
        return self.name, self.stream or 0, set(), None, bool(non_blocking)

    @property
    def result_place(self) -> Place:
        """To the engine, a tensor on the CPU is host memory, even where there is no GPU."""
        return "host" if self.device is CPU else "device"


# Looking one up is quicker than making it.
_placement = functools.lru_cache(maxsize=256)(Placement)


def place_call(
    device: Device, to: Place, operands: Iterable[Data] = (), engine: Engine = default_engine
) -> Placement:
    """Go by `device`, or else the operands' GPU, the engine's device, or PyTorch's current one."""
    gpus = {gpu for each in operands if each is not None and (gpu := gpu_of(each)) is not None}
    name = _name_of(device)
    if to == "host" and len(gpus) != 1:  # The engine follows the current stream of each GPU.
        return _placement(name, None, CPU)
    if gpus and name in ("", "auto"):
        return _on_gpu(min(gpus), to)
    name, gpu = _parsed(name or engine._device_name())
    if gpu is None:
        gpu = min(gpus) if gpus else torch.cuda.current_device()
    return _placement(name, None, CPU) if gpu < 0 else _on_gpu(gpu, to)


def named_device(device: Device) -> NamedDevice:
    """For the short path, which finds the operands' GPU itself. The default engine has started."""
    return _parsed((device is not None and _name_of(device)) or default_engine._device)


def _name_of(device: Device) -> str:
    return f"cuda:{device}" if type(device) is int else device_name(device)


@functools.lru_cache(maxsize=64)
def _parsed(name: str) -> NamedDevice:
    """A name that stands for no device is left for the engine to refuse."""
    if name in ("", "auto"):
        return (name, None) if torch.cuda.is_available() else ("cpu", -1)
    if name in ("cuda", "cuda:all"):
        _named(0)
        return name, None
    if first := re.match(r"cuda:(\d+)(,|$)", name):
        return _named(int(first[1]))[0], int(first[1])
    return name, -1


def side_of(data: Data) -> Place:
    is_on_gpu = data.is_cuda if isinstance(data, torch.Tensor) else place_of(data) == "device"
    return "device" if is_on_gpu else "host"


def gpu_of(data: Data) -> int | None:
    if isinstance(data, torch.Tensor):
        return data.get_device() if data.is_cuda else None
    if hasattr(data, "__dlpack_device__") and place_of(data) == "device":
        return int(data.__dlpack_device__()[1])
    return None


def _on_gpu(gpu: int, to: Place) -> Placement:
    name, device = _named(gpu)
    stream = torch._C._cuda_getCurrentRawStream(gpu) or LEGACY_STREAM
    return _placement(name, stream, device if to == "device" else CPU)


@functools.cache
def _named(gpu: int) -> tuple[str, torch.device]:
    if gpu >= (count := torch.cuda.device_count()):
        raise RuntimeError(
            f'PyTorch has {count} CUDA GPUs, so it has no cuda:{gpu}. Give device="cpu", or '
            "install a build of PyTorch with CUDA."
        )
    return f"cuda:{gpu}", torch.device("cuda", gpu)
