"""The loaders' `state_dict`, `load_state_dict` and `sampler`."""

import itertools
import json
import threading
from collections.abc import Sized
from pathlib import Path
from typing import Protocol, runtime_checkable

import gpuferry as gf
import numpy as np
import pytest

ROWS = np.arange(50)


class Shuffled:
    """Its order follows from the epoch, as with a DistributedSampler. It has no state."""

    def __init__(self, rows, batch_size, seed, world_size):
        self.rows, self.batch_size, self.seed, self.num_replicas = (
            rows,
            batch_size,
            seed,
            world_size,
        )
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return -(-len(self.rows) // self.batch_size)

    def __iter__(self):
        # A step that has no factor in common with the length gives a permutation.
        step = (3, 7, 11, 13)[(self.seed + self.epoch) % 4]
        order = self.rows[np.arange(len(self.rows)) * step % len(self.rows)]
        return iter(np.array_split(order, len(self)))


@pytest.fixture(params=["batches", "prefetched batches", "prefetched loader"])
def make(request, engine):
    def make(rows=ROWS, batch_size=8, seed=1, world_size=1):
        if request.param == "prefetched loader":
            return engine.prefetch(Shuffled(rows, batch_size, seed, world_size), depth=3)
        loader = engine.batches(rows, batch_size, shuffle=True, seed=seed, world_size=world_size)
        return loader if request.param == "batches" else engine.prefetch(loader, depth=3)

    return make


def values(batches, count=None):
    return [gf.download(batch).tolist() for batch in itertools.islice(batches, count)]


def state_after(loader, count, epoch=2):
    """Return the state as it comes back from a file, and the batches that were left."""
    loader.set_epoch(epoch)
    batches = (batch for batch in loader)  # Calls `iter` only once.
    values(batches, count)
    return json.loads(json.dumps(loader.state_dict())), values(batches)


@pytest.mark.parametrize("taken", [0, 1, 4, 7])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_state_resumes_with_the_batches_that_were_not_taken(make, taken, sets_epoch):
    loader, resumed = make(), make()
    state, rest = state_after(loader, taken)
    assert len(rest) == 7 - taken
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    if sets_epoch:
        resumed.set_epoch(2)
    assert values(resumed) == rest
    assert values(resumed) == values(loader)
    resumed.set_epoch(2)
    assert len(values(resumed)) == 7


def test_a_resumed_loader_can_be_saved_again(make):
    state, rest = state_after(make(), 2)
    second, third = make(), make()
    second.load_state_dict(state)
    assert values(second, 3) == rest[:3]
    third.load_state_dict(second.state_dict())
    assert values(third) == rest[3:]


def test_a_state_from_after_the_loop_starts_a_whole_pass(make):
    loader, resumed = make(), make()
    state_after(loader, 7)
    resumed.load_state_dict(loader.state_dict())
    batches = values(resumed)
    assert len(batches) == 7 and batches == values(loader)


def test_another_epoch_drops_the_loaded_position(make):
    loader, resumed = make(), make()
    resumed.load_state_dict(state_after(loader, 3)[0])
    for each in (loader, resumed):
        each.set_epoch(3)
    assert values(resumed) == values(loader)


def test_the_sampler_reaches_an_iterator_until_its_first_batch(make):
    expected, loader = make(), make()
    batches = iter(loader)
    for each in (expected, loader):
        each.sampler.set_epoch(1)
    first = values([next(batches)])
    loader.sampler.set_epoch(2)
    assert first + values(next(batches) for _ in range(6)) == values(expected)
    expected.set_epoch(2)
    assert values(loader) == values(expected)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed=1.*seed=2"),
        ({"batch_size": 5}, "batch_size=8.*batch_size=5"),
        ({"rows": ROWS[:40]}, "rows=50.*rows=40|len=7.*len=5"),
        ({"world_size": 2}, "(world_size|num_replicas)=2"),
    ],
)
def test_another_order_is_an_error_inside_an_epoch_but_not_at_its_end(make, change, named):
    other = make(**change)
    with pytest.raises(ValueError, match=named):
        other.load_state_dict(state_after(make(), 3)[0])
    other.load_state_dict(state_after(make(), 7)[0])
    assert values(other) == []
    assert len(values(other)) == len(other)


def test_other_files_or_another_window_are_an_error(engine, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(5000))
    first, second = (
        engine.batches(tmp_path / "x.npy", 100, shuffle=True, shuffle_rows=rows)
        for rows in (1000, 2000)
    )
    state, _ = state_after(first, 3)
    with pytest.raises(ValueError, match=r"shuffle_rows=1000.*shuffle_rows=2000"):
        second.load_state_dict(state)
    with pytest.raises(ValueError, match="block_layout"):
        first.load_state_dict(state | {"block_layout": 77})


def test_what_is_no_state_is_an_error(make):
    loader = make()
    state = loader.state_dict()
    counter = "batch" if "batch" in state else "taken"
    for bad, named in [
        ({}, 'no "version"'),
        (state | {"version": 3}, "version 3"),
        ({key: state[key] for key in state if key != "epoch"}, 'no "epoch"'),
        (state | {counter: -1}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=named):
            loader.load_state_dict(bad)
    with pytest.raises(TypeError, match="list"):
        loader.load_state_dict([state])
    assert len(values(loader)) == 7


def test_a_state_of_another_kind_of_loader_is_an_error(engine):
    batches = engine.batches(ROWS, 8)
    loaders = [batches, engine.prefetch(batches), engine.prefetch([ROWS])]
    for saved, loading in itertools.permutations(loaders, 2):
        with pytest.raises(ValueError, match="state_dict"):
            loading.load_state_dict(saved.state_dict())


@pytest.mark.parametrize("cache", [False, True])
def test_every_rank_resumes_from_the_state_of_rank_0(engine, tmp_path, cache):
    np.save(tmp_path / "x.npy", np.arange(5003))
    options = {"shuffle": True, "shuffle_rows": 600, "world_size": 3, "cache": cache}

    def make(rank):
        return engine.batches(tmp_path / "x.npy", 100, rank=rank, **options)

    state, _ = state_after(make(0), 9)
    for rank in range(3):
        own_state, rest = state_after(make(rank), 9)
        resumed = make(rank)
        resumed.load_state_dict(state)
        assert (own_state, values(resumed)) == (state, rest)


def test_a_look_at_the_first_batch_keeps_the_loaded_position(engine):
    state, rest = state_after(engine.batches(ROWS, 8, shuffle=True), 3)
    resumed = engine.batches(ROWS, 8, shuffle=True)
    resumed.load_state_dict(state)
    next(iter(resumed))
    resumed.set_epoch(2)
    assert values(resumed) == rest


class Counter:
    """An endless iterator, whose `state_dict` is the very dict that it goes on to change."""

    def __init__(self):
        self.state, self.asked = {"next": 0}, threading.Semaphore(0)

    def __iter__(self):
        return self

    def __next__(self):
        self.state["next"] += 1
        self.asked.release()
        return np.array(self.state["next"] - 1)

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def test_the_state_is_the_consumers_while_the_input_is_ahead(engine):
    counter = Counter()
    loader, resumed = engine.prefetch(counter, depth=4), engine.prefetch(Counter())
    assert values(loader, 2) == [0, 1]
    assert all(counter.asked.acquire(timeout=60) for _ in range(6))
    iter(loader)
    loader.close()
    resumed.load_state_dict(loader.state_dict())
    assert values(resumed, 2) == [2, 3]


def test_an_item_that_iter_has_looked_at_is_not_taken(engine):
    loader, resumed = engine.prefetch(list(ROWS[:4, None])), engine.prefetch(list(ROWS[:4, None]))
    next(loader)
    iter(loader)
    resumed.load_state_dict(loader.state_dict())
    assert values(resumed) == [[1], [2], [3]]


@runtime_checkable
class Stateful(Protocol):
    def state_dict(self): ...
    def load_state_dict(self, state): ...


class Unsized:
    def __iter__(self):
        return iter([ROWS])


@pytest.mark.parametrize(
    ("iterable", "is_sized", "is_loader"),
    [([ROWS], True, True), (Unsized(), False, True), (iter([ROWS]), False, False)],
)
def test_prefetch_has_a_loaders_attributes_only_where_its_input_is_one(
    iterable, is_sized, is_loader
):
    loader = gf.prefetch(iterable, device="cpu")
    assert isinstance(loader, gf.Prefetcher)
    assert (isinstance(loader, Sized), isinstance(loader, Stateful)) == (is_sized, is_loader)
    for name in ("set_epoch", "sampler", "state_dict", "load_state_dict"):
        assert hasattr(loader, name) == is_loader


def test_a_stored_state_of_version_1_resumes_with_the_same_rows(make, request):
    """That file never changes."""
    stored = json.loads(Path(__file__).with_name("loader_states.json").read_text())
    case = stored[request.node.callspec.params["make"]]
    loader = make()
    loader.load_state_dict(case["state"])
    assert values(loader) == case["rest"]
