"""Trees of tensors to send, and the checks of what arrives."""

import math
from types import ModuleType

from .sources import PeerArray

type Tree = dict[str, PeerArray]

#: The shape and the type of each tensor of a tree.
type Layout = dict[str, tuple[tuple[int, ...], str]]

GPU = "cuda:0"

#: Random bytes below this make no NaN, whose bits PyTorch's own fused copy does not keep.
MAX_BYTE = 0x7C

#: Copies of a tree that take turns exceed this together, so that none is in the CPU's cache.
ROTATED_BYTES = 2 << 30


def _numbered(count: int, block: Layout) -> Layout:
    return {f"blocks.{n}.{name}": form for n in range(count) for name, form in block.items()}


#: 300 bfloat16 tensors of 2 KiB and 4 MiB.
MODEL = _numbered(
    75,
    {
        "norm": ((1024,), "bfloat16"),
        "up": ((2048, 1024), "bfloat16"),
        "down": ((1024, 2048), "bfloat16"),
        "bias": ((1024,), "bfloat16"),
    },
)

#: One large tensor among many of odd sizes and several types.
MIXED_MODEL: Layout = {"embedding": ((50_257, 768), "float32")} | _numbered(
    200,
    {
        "weight": ((333, 1001), "float32"),
        "kernel": ((95, 97, 3, 3), "float16"),
        "bias": ((1001,), "float32"),
        "step": ((), "int64"),
    },
)


def size_of(torch: ModuleType, layout: Layout) -> int:
    return sum(math.prod(shape) * getattr(torch, kind).itemsize for shape, kind in layout.values())


def copies_to_rotate(torch: ModuleType, layout: Layout) -> int:
    return max(2, math.ceil(ROTATED_BYTES / size_of(torch, layout)))


def bytes_of(torch: ModuleType, tensor: PeerArray) -> PeerArray:
    return tensor.contiguous().view(-1).view(torch.uint8)


def random_tree(torch: ModuleType, layout: Layout, seed: int, device: str = GPU) -> Tree:
    """Each tensor is an allocation of its own. A seed gives the same bits in every process."""
    tree = {
        name: torch.empty(shape, dtype=getattr(torch, kind), device=device)
        for name, (shape, kind) in layout.items()
    }
    generator = torch.Generator(device).manual_seed(seed)
    for tensor in tree.values():
        bytes_of(torch, tensor).random_(MAX_BYTE, generator=generator)
    return tree


def scramble(torch: ModuleType, tree: Tree) -> Tree:
    """Give the tensors new bits, so that no earlier result passes a check."""
    for tensor in tree.values():
        bytes_of(torch, tensor).random_(MAX_BYTE)
    return tree


def require_same(torch: ModuleType, got: PeerArray, expected: PeerArray, device: str) -> None:
    """`got` must be on `device`, with the same bits.

    They are compared on the GPU if either is there. On the CPU, PyTorch's threads would still be
    spinning when the next call is timed.
    """
    if (got.shape, got.dtype, got.device) != (expected.shape, expected.dtype, torch.device(device)):
        raise ValueError("the result has the wrong shape, type or device")
    where = got.device if got.is_cuda else expected.device
    if not torch.equal(bytes_of(torch, got.to(where)), bytes_of(torch, expected.to(where))):
        raise ValueError("the result differs from the source")


def require_same_tree(torch: ModuleType, got: Tree, expected: Tree, device: str) -> None:
    if got.keys() != expected.keys():
        raise ValueError("the result has the wrong names")
    for name, tensor in got.items():
        require_same(torch, tensor, expected[name], device)


def require_zscore(got: PeerArray, x: PeerArray, mean: PeerArray, deviation: PeerArray) -> None:
    if (got.shape, got.dtype, got.device) != (x.shape, x.dtype, x.device):
        raise ValueError("the result has the wrong shape, type or device")
    error = float(((x.double() - mean) / deviation - got).abs().max())
    if not error <= 1e-5:
        raise ValueError(f"the result is off by {error:.1e}")
