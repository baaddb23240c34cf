"""The timing methods and the checks of the rows on tensors, as far as they need no GPU."""

import itertools
import mmap
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from peer_bench import page_cache, peak_memory, runner, tensors, timing
from peer_bench.bench import Unavailable
from peer_bench.checkpoint_rows import quarters
from peer_bench.train_rows import require_shuffled


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def spend(monkeypatch):
    """Return a function that advances the timings' clock by so many ms."""
    spent = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(spent) / 1000)
    return spent.append


@pytest.mark.parametrize(
    ("kind", "more", "expected"),
    [("Trial", False, 1 + 40), ("HostTrial", True, 1), ("RepeatedTrial", False, 1 + 40 / 4)],
)
def test_what_each_kind_of_trial_times(spend, kind, more, expected):
    queue = [lambda _: spend(500)] if more else []
    trial = getattr(timing, kind)(
        lambda: range(4), lambda _: spend(1), lambda *_: spend(90), *queue
    )
    outcome = timing.measure(trial, lambda: spend(40))
    assert outcome["median_ms"] == pytest.approx(expected)
    assert len(outcome["times_ms"]) == timing.LEAST_RUNS


def test_trials_in_turns_share_a_drift(spend):
    drift = itertools.count(100)
    trial = timing.Trial(lambda: next(drift), spend, lambda *_: None)
    first, second = timing.measure_in_turns([trial, trial], lambda: None, 3)
    assert first["times_ms"] == pytest.approx([102, 104, 106])
    assert second["times_ms"] == pytest.approx([103, 105, 107])


def test_the_model_has_the_stated_size_and_its_quarters_cover_it(torch):
    assert len(tensors.MODEL) == 300
    assert tensors.size_of(torch, tensors.MODEL) == pytest.approx(630e6, rel=0.01)
    layout = {"matrix": ((8, 12), "int64"), "vector": ((4,), "int64")}
    tree = tensors.random_tree(torch, layout, 0, "cpu")
    for axis, (name, x) in itertools.product(range(2), tree.items()):
        parts = [x[quarters(layout, axis, rank)[name]] for rank in range(4)]
        assert torch.equal(torch.cat(parts, min(axis, x.ndim - 1)), x)


def test_trees_are_compared_bit_for_bit(torch):
    layout = {"weight": ((300, 70), "bfloat16"), "step": ((), "int64")}
    tree, twin = (tensors.random_tree(torch, layout, 1, "cpu") for _ in range(2))
    assert not tree["weight"].isnan().any()
    tree["weight"][0, 0] = twin["weight"][0, 0] = torch.nan
    tensors.require_same_tree(torch, tree, twin, "cpu")
    with pytest.raises(ValueError, match="device"):
        tensors.require_same_tree(torch, tree, twin, tensors.GPU)
    with pytest.raises(ValueError, match="names"):
        tensors.require_same_tree(torch, {"step": tree["step"]}, twin, "cpu")
    tensors.bytes_of(torch, tree["weight"])[-1] ^= 1
    with pytest.raises(ValueError, match="differs"):
        tensors.require_same_tree(torch, tree, twin, "cpu")


def test_a_zscore_of_nan_is_wrong(torch):
    x = torch.tensor([1.0, 3.0])
    tensors.require_zscore(torch.tensor([-1.0, 1.0]), x, 2, 1)
    with pytest.raises(ValueError, match="off by"):
        tensors.require_zscore(torch.tensor([-1.0, torch.nan]), x, 2, 1)


def test_an_epoch_must_hold_each_whole_row_once_in_a_new_order(torch):
    x, y = torch.arange(12.0).view(4, 3), torch.arange(4)
    order = [2, 0, 3, 1]
    require_shuffled(torch, (x[order], y[order]), (x, y))
    for wrong in (x, y), (x[order], y), (x[[2, 0, 3, 3]], y[[2, 0, 3, 3]]):
        with pytest.raises(ValueError, match="the batches"):
            require_shuffled(torch, wrong, (x, y))


def test_a_file_is_evicted_unless_it_is_mapped(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(bytes(1 << 20))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        mapping.read()
        with pytest.raises(Unavailable):
            page_cache.evict(str(path))
    try:
        page_cache.evict(str(path))
    except Unavailable:
        pytest.skip("the temporary folder is in memory")
    assert page_cache.cached_share(str(path)) <= 0.01


def test_memory_that_a_call_keeps_is_seen():
    if not peak_memory.anonymous_bytes() > 0:
        pytest.skip("the kernel does not count anonymous memory")
    kept = []
    grown = peak_memory.peak_growth(
        peak_memory.anonymous_bytes, lambda: kept.append(b"x" * (64 << 20))
    )
    assert grown == pytest.approx(64 << 20, rel=0.25)


def test_with_no_gpu_the_rows_are_skipped(monkeypatch):
    monkeypatch.setattr(runner.gf, "gpus", list)
    names = list(runner.ROWS)
    rows = runner.run(names[names.index("held") :], set(), None)["rows"]
    assert {row.get("skipped") for row in rows.values()} == {"there is no GPU"}
