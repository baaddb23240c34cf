"""The loader that `batches` returns, and what it shares with that of `prefetch`."""

import atexit
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _core
from ._arguments import Call
from ._forks import restart_after_fork
from ._operands import Data, Operand, may_change_on_gpu, readable, resolved

running: weakref.WeakSet[_core.Epoch | _core.Prefetcher] = weakref.WeakSet()


class EpochSampler:
    """A loader's `sampler`, through which a trainer chooses the epoch, as for a DataLoader."""

    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self._set_epoch = set_epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass, or of an iterator that has yielded nothing yet."""
        self._set_epoch(operator.index(epoch))


class Batches:
    """What `gf.batches` returns. Each pass over it is the next epoch, and `len` counts its batches.

    The very first pass is not counted if it is dropped after one batch, as `next(iter(loader))` is.

    >>> loader = gf.batches(np.arange(10), 4)
    >>> len(loader), [len(batch) for batch in loader]
    (3, [4, 4, 2])
    """

    batch_sampler = None  # Lightning reads it from any loader that has a `sampler`.

    def __init__(
        self, make: Callable[[list[Operand]], _core.Batches], inputs: list[Data], call: Call
    ) -> None:
        self._make = make
        self._inputs = inputs
        self._borrowed = [resolved(each, call) for each in inputs]
        self._call = call
        self._native = self._new_native()
        self._wrap_epoch: Callable[[_core.Epoch], Iterator[Any]] = iter
        self._is_inherited = False
        self._latest_epoch: weakref.ref[_core.Epoch] | None = None
        restart_after_fork(self)

    def _new_native(self) -> _core.Batches:
        return self._make([readable(each, self._call) for each in self._borrowed])

    def _after_fork(self) -> None:
        self._is_inherited = True

    def _own_native(self) -> _core.Batches:
        """In a forked child that is a new one, which goes on where the parent's stood."""
        if self._is_inherited:
            native = self._new_native()
            native.load_state_dict(self._native.state_dict())
            native.set_epoch(*self._native.next_start())
            self._native, self._is_inherited = native, False
        return self._native

    def _renew_inputs(self) -> None:
        """Sync the mirrors, and let each producer order its queued work before the epoch."""
        self._call[2].clear()
        for data, borrowed in zip(self._inputs, self._borrowed, strict=True):
            if borrowed is not data:
                borrowed.copy_(resolved(data, self._call))
            if may_change_on_gpu(borrowed):
                readable(borrowed, self._call)

    def __len__(self) -> int:
        return self._own_native().size()

    def __iter__(self) -> Iterator[Any]:
        epoch = self._start_epoch()
        self._latest_epoch = weakref.ref(epoch)
        return self._wrap_epoch(epoch)

    def _start_epoch(self) -> _core.Epoch:
        native = self._own_native()
        self._renew_inputs()
        epoch = native.next_epoch()
        running.add(epoch)
        return epoch

    def set_epoch(self, epoch: int, start_batch: int | None = None) -> None:
        """Choose the epoch of the next pass, and the batch that it resumes at.

        By default that is 0, or the batch that `load_state_dict` has just restored in this epoch.

        >>> loader = gf.batches(np.arange(10), 4)
        >>> loader.set_epoch(7, start_batch=2)
        >>> [gf.download(batch).tolist() for batch in loader]
        [[8, 9]]
        """
        start = None if start_batch is None else operator.index(start_batch)
        self._own_native().set_epoch(operator.index(epoch), start)

    @property
    def sampler(self) -> EpochSampler:
        """For a trainer that calls `loader.sampler.set_epoch`."""
        return EpochSampler(self._set_sampler_epoch)

    def _set_sampler_epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)
        if self._latest_epoch is not None and (latest := self._latest_epoch()) is not None:
            latest.restart_if_unused(self._start_epoch)

    def state_dict(self) -> dict[str, int]:
        """Return the position after the last batch that was taken. Any rank can resume from it.

        >>> loader, resumed = gf.batches(np.arange(10), 4), gf.batches(np.arange(10), 4)
        >>> batches = iter(loader)
        >>> first = next(batches)
        >>> resumed.load_state_dict(loader.state_dict())
        >>> [gf.download(batch).tolist() for batch in resumed]
        [[4, 5, 6, 7], [8, 9]]
        """
        return self._native.state_dict()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from a state. Inside an epoch, the options must be the same."""
        for key, value in checked_state(state).items():
            if not (isinstance(key, str) and isinstance(value, int) and -(2**63) <= value < 2**63):
                raise ValueError(
                    f"the state has {key!r}: {value!r}. Give one from the state_dict of batches."
                )
        self._own_native().load_state_dict(dict(state))

    def __reduce__(self) -> str:
        raise TypeError("a loader cannot be pickled. Make one in each process, with its rank.")


def checked_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(state, Mapping):
        raise TypeError(f"the state is a {type(state).__name__}. Give what state_dict returned.")
    return state


@atexit.register
def _stop_all() -> None:
    """No loader may be reading ahead when the process unloads CUDA."""
    for native in list(running):
        native.close()
