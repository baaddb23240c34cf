"""The loaders of `gpuferry.torch`. `test_lightning.py` resumes them under a trainer."""

import gpuferry as gf
import numpy as np
import pytest
import test_torch
from support import table, write_csv
from test_torch import FORMS, Pair, assert_equal, gft, images, torch

device = test_torch.device  # It skips the GPU where PyTorch has no CUDA.

ROWS = torch.arange(50)


def values(loader):
    return [batch.tolist() for batch in loader]


def data_loader(device):
    sampler = torch.utils.data.DistributedSampler(ROWS, num_replicas=1, rank=0)
    return gft.prefetch(torch.utils.data.DataLoader(ROWS, 8, sampler=sampler), device=device)


LOADERS = {
    "batches": lambda device: gft.batches(ROWS, 8, shuffle=True, device=device),
    "cached": lambda device: gft.batches(ROWS, 8, shuffle=True, cache=True, device=device),
    "DataLoader": data_loader,
}
every_loader = pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)


def test_batches_as_dicts(device):
    ids = ROWS + 2**62
    data = {"x": torch.ones(50, 3), "ids": ids.to(device)}
    batches = list(gft.batches(data, 8, dtype={"x": torch.float16}, device=device))
    assert all(type(batch) is dict and list(batch) == ["x", "ids"] for batch in batches)
    assert_equal(torch.cat([batch["ids"] for batch in batches]), ids.to(device))
    assert_equal(batches[-1]["x"], torch.ones(2, 3, dtype=torch.float16, device=device))


@every_loader
def test_each_epoch_has_every_row_in_an_order_of_its_own(device, make):
    loader, orders = make(device), []
    for epoch, chooser in [(0, loader), (1, loader), (0, loader.sampler), (1, loader.sampler)]:
        chooser.set_epoch(epoch)
        batches = list(loader)
        assert len(batches) == len(loader) == 7
        assert_equal(torch.cat(batches).sort().values, ROWS.to(device))
        orders.append(values(batches))
    assert orders[0] == orders[2] != orders[1] == orders[3]


@every_loader
def test_a_state_resumes_inside_an_epoch(device, make, tmp_path):
    loader, resumed = make(device), make(device)
    loader.set_epoch(3)
    rest = iter(loader)
    next(rest), next(rest)
    torch.save(loader.state_dict(), tmp_path / "state.pt")
    resumed.load_state_dict(torch.load(tmp_path / "state.pt"))
    resumed.sampler.set_epoch(3)
    expected = values(rest)
    assert values(resumed) == expected and len(expected) == 5


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("rows, size", [(0, 4), (1000, 7), (60_000, 501), (200_000, 90_000)])
def test_batches_are_those_of_gf_however_they_are_changed_and_kept(
    device, rows, size, shuffle, cache
):
    data = table(rows), np.arange(rows).astype(np.int8), np.ones((rows, 2, 3), bool)
    options = {"shuffle": shuffle, "cache": cache, "device": device}
    loader, reference = (module.batches(data, size, **options) for module in (gft, gf))
    for _ in range(2):
        kept = list(loader)
        assert len(kept) == -(-rows // size)
        for batch, arrays in zip(kept, reference, strict=True):
            for tensor, array in zip(batch, arrays, strict=True):
                assert torch.equal(tensor, torch.from_dlpack(array)) and tensor.is_contiguous()
                tensor.zero_()


def test_batches_of_a_file_are_scaled_and_converted(device, tmp_path):
    x = np.arange(30.0).reshape(10, 3)
    path = write_csv(tmp_path / "x.csv", x, ["a", "b", "label"])
    scaler = gf.Scaler(columns=["a", "b"]).fit(path)
    options = {"scaler": (scaler, None), "dtype": (torch.bfloat16, torch.int64), "device": device}
    [(features, labels)] = gft.batches(path, 10, columns=(["a", "b"], "label"), **options)
    assert_equal(features, (torch.arange(10, device=device) / 9).bfloat16()[:, None].expand(-1, 2))
    assert_equal(labels, torch.arange(2, 30, 3, device=device))


def test_changing_one_batch_leaves_the_gradient_of_another_valid(device):
    first, second = gft.batches(torch.ones(4), 2, device=device)
    weight = torch.ones(2, device=device, requires_grad=True)
    loss = (first * weight).sum()
    second.mul_(3)
    loss.backward()
    assert weight.grad.tolist() == [1, 1]


def test_a_closed_pass_yields_nothing(device):
    for running in (iter(LOADERS["batches"](device)), data_loader(device)):
        next(running)
        running.close()
        assert list(running) == []


@pytest.mark.parametrize("form", FORMS)
def test_prefetch_keeps_formats_ties_and_classes(device, form):
    x = FORMS[form](images())
    [item] = gft.prefetch([{"pair": Pair(x, x), "numpy": np.arange(3), "n": 3}], device=device)
    assert item["pair"].x is item["pair"].y and item["n"] == 3
    expected = x.detach().to(device, copy=True)
    assert_equal(item["pair"].x, expected, check_stride=x.numel() > 0)
    assert_equal(item["numpy"], torch.arange(3, device=device))


def test_prefetch_lets_its_input_reuse_a_tensor_and_passes_its_error_on(device):
    def items():
        x = torch.zeros(1000)
        for value in range(6):
            yield x.fill_(value)
        raise KeyError("the end")

    seen = []
    with pytest.raises(KeyError, match="the end"):
        seen.extend(gft.prefetch(items(), device=device))
    assert [x.unique().tolist() for x in seen] == [[value] for value in range(6)]
