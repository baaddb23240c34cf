"""The loader that `prefetch` returns."""

import contextlib
import copy
import functools
import itertools
import operator
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from . import _core
from ._arguments import TORCH, Call, is_instance
from ._forks import restart_after_fork
from ._loaders import EpochSampler, checked_state, running
from ._operands import place_of, readable
from ._trees import Split, take_apart

_STATE_VERSION = 1


class _Item(NamedTuple):
    value: Any
    input_state: Any  #: The input's `state_dict` right after it gave this item, or None.


type _Pass = Generator[_Item, None, None]
type _Upload = Callable[[Iterator[_Item]], _Pass]


class Prefetcher:
    """What `gf.prefetch` returns. It is a loader where its input is one.

    A `for` loop goes on with an unfinished pass, and starts the next once the last item has been
    taken. It has a `len` if the input has. It has `set_epoch`, `sampler`, `state_dict` and
    `load_state_dict` unless the input is a plain iterator, such as a generator.

    >>> loader = gf.prefetch([np.ones(2), np.ones(3)])
    >>> [[len(item) for item in loader] for epoch in range(2)]
    [[2, 3], [2, 3]]
    """

    def __new__(cls, iterable: Iterable[Any], upload: _Upload) -> "Prefetcher":
        # Frameworks probe with runtime protocols, which look at the class.
        is_sized = isinstance(iterable, Sized)
        if isinstance(iterable, Iterator) and not _has_position(iterable):
            return object.__new__(_SizedPrefetcher if is_sized else Prefetcher)
        return object.__new__(_SizedPrefetchLoader if is_sized else _PrefetchLoader)

    def __init__(self, iterable: Iterable[Any], upload: _Upload) -> None:
        self._iterable = iterable
        self._upload = upload
        self._pass: _Pass | None = None
        self._peeked: list[_Item] = []
        self._has_served = False
        self._is_due = True  # The next pass has yet to begin.
        restart_after_fork(self)
        self._read_ahead()

    def __iter__(self) -> Self:
        if isinstance(self._iterable, Iterator):
            return self
        # A loop that counts its items stops at the last, without asking for another.
        if self._has_served and not self._peeked:
            with contextlib.suppress(StopIteration):
                self._peeked.append(self._fetch())
        self._is_due = self._pass is None
        self._read_ahead()
        return self

    def __next__(self) -> Any:
        item = self._peeked.pop() if self._peeked else self._fetch()
        self._has_served = True
        self._record_item(item)
        return item.value

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """End its thread. It yields nothing more."""
        self._end_pass(is_due=False)
        self._iterable = iter(())

    def __reduce__(self) -> str:
        raise TypeError("a loader cannot be pickled. Make one in each process.")

    if TYPE_CHECKING:  # The subclasses have these.

        def __len__(self) -> int: ...
        def set_epoch(self, epoch: int, *where: int, **options: int) -> None: ...
        @property
        def sampler(self) -> EpochSampler: ...
        def state_dict(self) -> dict[str, Any]: ...
        def load_state_dict(self, state: Mapping[str, Any]) -> None: ...

    def _read_ahead(self) -> None:
        """An input with a position is left alone until it is asked: the caller may yet set it."""
        if not _has_position(self._iterable):
            self._begin_if_due()

    def _begin_if_due(self) -> None:
        if self._is_due:
            self._pass, self._is_due = self._upload(self._open_input()), False

    def _fetch(self) -> _Item:
        self._begin_if_due()
        if self._pass is None:
            raise StopIteration
        try:
            return next(self._pass)
        except BaseException as error:
            if not self._pass.gi_running:  # type: ignore[attr-defined]
                self._end_pass(is_due=False)
            if isinstance(error, StopIteration):
                self._record_end()
            raise

    def _end_pass(self, is_due: bool) -> None:
        if self._pass is not None:
            self._pass.close()
        self._pass, self._peeked, self._has_served, self._is_due = None, [], False, is_due

    def _open_input(self) -> Iterator[_Item]:
        """Return the items of a new pass, which another thread will ask for."""
        return (_Item(value, None) for value in self._iterable)

    def _record_item(self, item: _Item) -> None:
        """The consumer is about to get it."""

    def _record_end(self) -> None:
        """The input has ended, and the consumer has had all its items."""

    def _after_fork(self) -> None:
        """An iterator's items that were under way are lost, so its pass stays, and fails."""
        if not isinstance(self._iterable, Iterator):
            self._pass = None  # Another thread may have been running it.
            self._end_pass(is_due=True)


class _SizedPrefetcher(Prefetcher):
    def __len__(self) -> int:
        return len(self._iterable)  # type: ignore[arg-type]


class _PrefetchLoader(Prefetcher):
    """Keeps the consumer's position, which is behind the input's.

    An input with a `state_dict` is asked for it after each item, and resumes by itself. Any other
    resumes by being read up to the items that were taken.
    """

    batch_sampler = None  # Lightning reads it from any loader that has a `sampler`.

    def __init__(self, iterable: Iterable[Any], upload: _Upload) -> None:
        # A pass that has been ended may still be inside the input, on its thread.
        self._input_lock = threading.Lock()
        self._epoch: int | None = None  # As it was last set.
        self._epoch_arguments: tuple[list[int], dict[str, int]] = [], {}
        self._next_epoch: int | None = None  # What the sampler was told during a pass.
        self._taken = 0
        self._input_state: Any = None  # None: the input is not ahead, and can be asked.
        self._is_restored = False  # The position is a loaded one, and no item has followed it.
        self._closed_state: dict[str, Any] | None = None
        super().__init__(iterable, upload)

    def __iter__(self) -> Self:
        if self._next_epoch is not None:
            self.set_epoch(self._next_epoch)
        return super().__iter__()

    def set_epoch(self, epoch: int, *where: int, **options: int) -> None:
        """End this pass, and choose the next by the `set_epoch` of the input or of its sampler.

        A position that `load_state_dict` has just restored in this epoch is kept.
        """
        epoch = operator.index(epoch)
        arguments = list(map(operator.index, where)), options
        is_same = epoch == self._epoch and arguments in (self._epoch_arguments, ([], {}))
        if not (self._is_restored and is_same):
            self._move_to(epoch, arguments)

    @property
    def sampler(self) -> EpochSampler:
        """For a trainer that calls `loader.sampler.set_epoch`."""
        return EpochSampler(self._set_sampler_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last item that was taken, whatever has been read ahead."""
        if self._closed_state is not None:
            return copy.deepcopy(self._closed_state)
        input_state = self._input_state
        if input_state is None and _is_stateful(self._iterable):
            with self._input_lock:
                input_state = _state_of(self._iterable)
        state = {
            "version": _STATE_VERSION,
            "epoch": self._epoch,
            "epoch_arguments": list(self._epoch_arguments),
            "taken": self._taken,
            "order": _order_settings(self._iterable),
            "input": input_state,
        }
        return copy.deepcopy(state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """End this pass, and make the next go on from a state."""
        taken = _resumed_position(state, self._iterable)
        self._move_to(state["epoch"], tuple(state["epoch_arguments"]))
        if state["input"] is not None:
            with self._input_lock:
                self._iterable.load_state_dict(copy.deepcopy(state["input"]))  # type: ignore[attr-defined]
        self._taken, self._is_restored = taken, True

    def close(self) -> None:
        """End its thread. It yields nothing more, and its state stays as it is."""
        try:
            self._closed_state = self.state_dict()
        finally:
            super().close()

    def _set_sampler_epoch(self, epoch: int) -> None:
        if self._has_served:
            self._next_epoch = epoch
        elif self._is_restored or _has_position(self._iterable):
            self.set_epoch(epoch)
        else:
            # The pass goes on: a new one would draw from the input's random generator again.
            self._epoch = epoch

    def _move_to(self, epoch: int | None, arguments: tuple[list[int], dict[str, int]]) -> None:
        self._end_pass(is_due=True)
        if epoch is not None and (setter := _epoch_setter(self._iterable)):
            with self._input_lock:
                setter(epoch, *arguments[0], **arguments[1])
        self._epoch, self._epoch_arguments, self._next_epoch = epoch, arguments, None
        self._rewind()

    def _rewind(self) -> None:
        self._taken, self._input_state, self._is_restored = 0, None, False

    def _open_input(self) -> Iterator[_Item]:
        iterable = self._iterable
        if not self._is_restored:
            self._taken = 0
        skipped = 0 if _is_stateful(iterable) else self._taken
        if skipped and skipped == _length_of(iterable):
            return iter(())
        with self._input_lock:
            self._input_state = _state_of(iterable)
            values = iter(iterable)
        return itertools.islice(_items_of(iterable, values, self._input_lock), skipped, None)

    def _record_item(self, item: _Item) -> None:
        self._taken += 1
        self._input_state, self._is_restored = item.input_state, False

    def _record_end(self) -> None:
        self._epoch_arguments = [], {}
        self._rewind()

    def _after_fork(self) -> None:
        self._input_lock = threading.Lock()
        super()._after_fork()


class _SizedPrefetchLoader(_SizedPrefetcher, _PrefetchLoader):
    pass


def _order_holders(loader: Any) -> list[Any]:
    """Return the loader and its samplers, any of which may be None."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    inner = getattr(batch_sampler, "sampler", None)
    return [loader, getattr(loader, "sampler", None), batch_sampler, inner]


def _epoch_setter(loader: Any) -> Callable[..., None] | None:
    setters = (getattr(each, "set_epoch", None) for each in _order_holders(loader))
    return next(filter(None, setters), None)


def _is_stateful(loader: Any) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _has_position(loader: Any) -> bool:
    return _is_stateful(loader) or _epoch_setter(loader) is not None


def _state_of(loader: Any) -> Any:
    """A copy, as the loader may go on to change what it has returned."""
    return copy.deepcopy(loader.state_dict()) if _is_stateful(loader) else None


def _length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):  # A DataLoader raises what its dataset does.
        return None


def _order_settings(loader: Any) -> dict[str, int | None]:
    """Return what a loader shows of its order, by the names of PyTorch's loaders and samplers."""
    if _is_stateful(loader):
        return {}  # It checks its own state.
    settings: dict[str, int | None] = {}
    for name in ("batch_size", "num_replicas", "shuffle", "seed", "total_size"):
        values = (getattr(each, name, None) for each in _order_holders(loader))
        settings[name] = next((int(each) for each in values if isinstance(each, Integral)), None)
    return settings | {"len": _length_of(loader)}


def _resumed_position(state: Mapping[str, Any], loader: Any) -> int:
    """Check a state of `prefetch` against its input, and return how many items were taken."""
    if (version := checked_state(state).get("version", _STATE_VERSION)) != _STATE_VERSION:
        raise ValueError(
            f"the state has version {version}, and the state_dict of prefetch has version "
            f"{_STATE_VERSION}."
        )
    for key in ("version", "epoch", "epoch_arguments", "taken", "order", "input"):
        if key not in state:
            raise ValueError(f'the state has no "{key}". Give one from the state_dict of prefetch.')
    taken = operator.index(state["taken"])
    if taken < 0:
        raise ValueError(f"the state is damaged: it has {taken} items taken.")
    if (state["input"] is not None) != _is_stateful(loader):
        had, has = ("no", "one") if state["input"] is None else ("a", "none")
        raise ValueError(
            f"the state is of an input with {had} state_dict, and this input has {has}. "
            "Prefetch the same kind of loader."
        )
    if taken == 0 or _is_stateful(loader):
        return taken
    if taken == state["order"].get("len") and (length := _length_of(loader)) is not None:
        return length  # An epoch's end means the same in any order.
    for name, value in _order_settings(loader).items():
        if (saved := state["order"].get(name)) != value:
            raise ValueError(
                f"the state was saved inside an epoch with {name}={saved}, and this input has "
                f"{name}={value}, so its items differ. Make the loader as it was, or start an "
                "epoch anew with set_epoch."
            )
    is_random = any(hasattr(each, "generator") for each in _order_holders(loader)[1:])
    if is_random and _epoch_setter(loader) is None:
        warnings.warn(
            "the input's sampler draws a new order for each pass, so the rest of this epoch may "
            "repeat or miss rows. Shuffle with a sampler that has set_epoch, such as "
            "DistributedSampler(dataset, num_replicas=1, rank=0).",
            stacklevel=3,
        )
    return taken


def _items_of(loader: Any, values: Iterator[Any], lock: "threading.Lock") -> Iterator[_Item]:
    while True:
        with lock:
            try:
                value = next(values)
            except StopIteration:
                return
            item = _Item(value, _state_of(loader))
        yield item


def split_host_arrays(item: Any) -> Split:
    # An Arrow array has DLPack's methods, but is a column like those that have none.
    return take_apart(
        item, lambda leaf: not is_instance(leaf, "pyarrow", "Array") and place_of(leaf) == "host"
    )


def upload_ahead(
    engine: Callable[[], _core.Engine],
    depth: int,
    call: Call,
    split: Callable[[Any], Split],
    items: Iterator[_Item],
) -> _Pass:
    """`split` gives an item's host arrays, and what makes the result from their uploads."""
    call[2].add(TORCH)  # Any item may turn out to hold its pinned tensors.
    rests: deque[_Item] = deque()

    def host_arrays() -> Iterator[list[Any]]:
        for value, input_state in items:
            arrays, put_together = split(value)
            rests.append(_Item(put_together, input_state))
            yield arrays
            arrays.clear()

    native = engine().prefetch(host_arrays(), functools.partial(readable, call=call), depth, call)
    running.add(native)
    return _put_together(native, rests)


def _put_together(prefetcher: _core.Prefetcher, rests: deque[_Item]) -> _Pass:
    try:
        while (arrays := prefetcher.next()) is not None:
            put_together, input_state = rests.popleft()
            yield _Item(put_together(arrays), input_state)
    finally:
        prefetcher.close()
