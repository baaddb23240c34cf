"""A file of each format shrinks, cannot be read or cannot be written, or meets a tiny budget."""

import contextlib
import errno
import gzip
import io
import os
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from support import assert_close, run_python, table

VALUES = table(6000, 4, "float64")
HELD_OPEN = [
    *["a.npy", "a.npy.gz", "a.npz", "deflated.npz", "a.safetensors", "a.csv", "a.csv.gz"],
    *["parts/1.npy", "parts/1.csv"],
]
NAMES = [*HELD_OPEN, "a.parquet"]


def write(path, x):
    if path.suffix == ".gz":
        write(path.with_suffix(""), x)
        path.write_bytes(gzip.compress(path.with_suffix("").read_bytes(), 1))
    elif path.suffix == ".npz":
        (np.savez_compressed if path.stem == "deflated" else np.savez)(path, x)
    else:
        if path.suffix == ".parquet":
            pytest.importorskip("pyarrow")
        gf.download(x, out=path, device="cpu")


def saved(path):
    """What holds VALUES: the file, or a folder of which it is the last part."""
    if path.parent.name != "parts":
        write(path, VALUES)
        return path
    path.parent.mkdir()
    write(path.with_stem("0"), VALUES[:1000])
    write(path, VALUES[1000:])
    return path.parent


def fail_reads_of(path):
    """Makes this process's descriptors of the file write-only."""
    with io.FileIO(path, "a") as unreadable:
        for link in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if link.readlink() == path.resolve() and int(link.name) != unreadable.fileno():
                    os.dup2(unreadable.fileno(), int(link.name), inheritable=False)


def assert_every_job_fails(engine, source, folder, kind, words):
    folder.mkdir()
    out = folder / "out.npy"
    out.write_bytes(b"old")
    for job in (
        lambda: engine.stats(source),
        lambda: engine.load(source),
        lambda: engine.normalize(source, out=out),
        lambda: list(engine.batches(source, 500, shuffle=True)),
    ):
        with pytest.raises(kind, match=words):
            job()
        assert engine.memory().host_working == 0
    assert [path.read_bytes() for path in folder.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", NAMES)
def test_an_input_that_shrinks(engine, tmp_path, name):
    path = tmp_path / name
    source = gf.open(saved(path))
    os.truncate(path, path.stat().st_size * 3 // 4)
    assert_every_job_fails(engine, source, tmp_path / "out", ValueError, f"{name}.* is truncated")


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors", "a.csv"])
@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (lambda path: os.truncate(path, path.stat().st_size // 2), ValueError, "is truncated"),
        (fail_reads_of, OSError, "cannot read"),
    ],
    ids=["shrinks", "unreadable"],
)
def test_a_fault_in_the_middle_of_a_job(device, tmp_path, name, fault, kind, words):
    path, out = tmp_path / name, tmp_path / "out.npy"
    write(path, table(500_000, 4, "float64"))
    out.write_bytes(b"old")
    faults = [fault]

    def step(chunk):
        while faults:
            faults.pop()(path)
        return chunk

    # The budget keeps the workers from reading far ahead of the step.
    with gf.Engine(device, threads=3, host_memory="4MiB") as engine:
        with pytest.raises(kind, match=f"{name}.*{words}"):
            engine.map_chunks(path, step, out=out, chunk_rows=1000)
        assert not faults and engine.memory().host_working == 0
    assert out.read_bytes() == b"old" and set(tmp_path.iterdir()) == {path, out}


@pytest.mark.parametrize("name", HELD_OPEN)
def test_a_read_error(engine, tmp_path, name):
    source = gf.open(saved(tmp_path / name))
    fail_reads_of(tmp_path / name)
    assert_every_job_fails(engine, source, tmp_path / "out", OSError, f"{name}: cannot read")


def test_a_read_error_inside_pyarrow(engine, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.EIO, "Error reading bytes from file")

    source = gf.open(saved(tmp_path / "a.parquet"))
    monkeypatch.setattr("pyarrow.parquet.ParquetReader", fail)
    words = rf"Errno {errno.EIO}.*a.parquet: cannot read: input/output error"
    assert_every_job_fails(engine, source, tmp_path / "out", OSError, words)


@pytest.mark.parametrize("name", NAMES)
def test_any_budget_is_enough_or_is_refused(device, tmp_path, name):
    path = saved(tmp_path / name)
    expected = (VALUES - VALUES.min(0)) / np.ptp(VALUES, axis=0)
    refused = []
    for budget in (1, 100, 10_000, 300_000, 2**24):
        out = tmp_path / f"{budget}.npy"
        with gf.Engine(device, threads=3, host_memory=budget) as engine:
            try:
                engine.normalize(path, out=out)
                assert_close(np.load(out), expected)
            except MemoryError as error:
                assert "host_memory" in str(error) and not out.exists()
                refused.append(budget)
    assert 1 in refused and 2**24 not in refused


def test_a_full_disk_and_ctrl_c_leave_every_old_file(tmp_path):
    pytest.importorskip("pyarrow")
    names = ["a.csv", "a.json", "a.npy", "a.parquet", "a.safetensors"]
    for name in names:
        (tmp_path / name).write_bytes(b"old")
    code = f"""
        import resource, signal
        os.chdir({str(tmp_path)!r})
        x = np.random.default_rng(0).random((4000, 50))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        chunks = iter(range(3))
        def interrupt_the_fourth(chunk):
            if next(chunks, None) is None:
                signal.raise_signal(signal.SIGINT)
            return chunk
        try:
            gf.map_chunks(x, interrupt_the_fourth, out="a.npy", chunk_rows=100)
        except KeyboardInterrupt:
            print("stopped")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for name in {names}:
            try:
                gf.Scaler().fit(x).save(name) if name == "a.json" else gf.normalize(x, out=name)
            except OSError as error:
                print(error.errno, name in str(error))
    """
    assert run_python(code) == ["stopped", *[str(errno.EFBIG), "True"] * len(names)]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"] * len(names)
