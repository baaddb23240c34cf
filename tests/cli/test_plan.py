import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from command import assert_one_error, npy_bytes, run, saved, succeed

# A small budget keeps the calibration short.
QUICK = ("--host-memory", "1MiB", "--threads", "1")


def plan(*arguments: object) -> Any:
    result = succeed("plan", "--json", *QUICK, *arguments)
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("GPUFERRY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_plan_has_the_times_of_each_device(device: str) -> None:
    small, large = (plan("--bytes", size, "--device", device) for size in ("1MiB", "1GiB"))
    assert (small["schema_version"], small["bytes"], small["method"]) == (1, 2**20, "minmax")
    assert 0 < small["warm"]["cpu_seconds"] < large["warm"]["cpu_seconds"]
    assert small["fresh"]["device"] == "cpu"
    if device == "cpu":
        assert large["gpu"] is large["warm"]["streamed_seconds"] is None
    else:
        assert large["gpu"]["resident_seconds"] <= large["warm"]["streamed_seconds"]
        assert large["warm"]["streamed_seconds"] < large["fresh"]["streamed_seconds"]


def test_the_text_says_what_auto_takes() -> None:
    text = succeed("plan", "--bytes", "2GiB", "--kernel-ms", "2", *QUICK).stdout.decode()
    assert "minmax of 2 GiB" in text
    assert "auto takes" in text
    assert "No GPU is in use" in text


def test_an_input_is_planned_by_its_numbers(tmp_path: Path) -> None:
    assert plan(saved(tmp_path / "a.npy", np.zeros((100, 3), np.int16)))["bytes"] == 600
    (tmp_path / "a.csv").write_text("a,name,b\n1.5,x,2.5\n3.5,y,4.5\n")
    of_table = plan(tmp_path / "a.csv", "--call", "stats")
    assert (of_table["bytes"], of_table["omits_decoding"]) == (32, True)
    piped = succeed("plan", "-", "--json", *QUICK, input=npy_bytes(np.zeros(10)))
    assert json.loads(piped.stdout)["bytes"] == 80


def test_the_cache_is_kept_replaced_and_done_without(cache: Path, table: Path) -> None:
    first = plan("--bytes", "1GiB")
    assert plan("--bytes", "1GiB") == first
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    succeed("plan", "--calibrate", *QUICK)
    assert file.read_bytes() != whole

    file.write_bytes(whole[:100])
    assert plan("--bytes", "1GiB")["warm"]["cpu_seconds"] > 0
    assert len(file.read_bytes()) > 100

    file.unlink()
    file.mkdir()
    result = succeed("plan", table, *QUICK)
    assert b"auto takes" in result.stdout
    assert b"GPUFERRY_CACHE_DIR" in result.stderr


def test_a_job_does_not_calibrate(cache: Path, tmp_path: Path) -> None:
    large = saved(tmp_path / "a.npy", np.zeros(2**23, np.float32))
    assert b"cpu" in succeed("stats", large, "--device", "auto").stderr
    assert not cache.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--bytes"),
        ("--bytes 0", "1 or more"),
        ("--bytes -1", "--bytes"),
        ("--bytes 1MiB a.npy", "--bytes"),
        ("--bytes 1MiB --kernel-ms -2", "milliseconds"),
        ("--bytes 1MiB --kernel-ms nan", "milliseconds"),
        ("--bytes 1MiB --call fit", "normalize, stats, transform"),
        ("--bytes 1MiB --call stats --method robust", "--method"),
        ("--bytes 1MiB --to disk", "host, device"),
    ],
)
def test_wrong_usage_is_refused_before_measuring(cache: Path, options: str, cause: str) -> None:
    assert_one_error(run("plan", *options.split()), 2, cause)
    assert not cache.exists()
