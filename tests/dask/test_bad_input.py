"""A job that fails says where, and leaves the output folder as it was."""

import os

import gpuferry as gf
import numpy as np
import pytest
from partitions import contents, frame, write_parquet

gd = pytest.importorskip("gpuferry.dask")
OutputFolder = pytest.importorskip("gpuferry.dask._output").OutputFolder


@pytest.fixture
def files(tmp_path):
    return write_parquet(tmp_path / "in")


def test_a_cut_file_is_named(client, files, tmp_path):
    bad = files / "03.parquet"
    bad.write_bytes(bad.read_bytes()[:-100])
    with pytest.raises(ValueError, match=str(bad)):
        gd.normalize(files, tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


def test_an_infinity_is_named(client, files, tmp_path):
    frame(9, 0).assign(far=np.inf).to_parquet(files / "bad.parquet")
    with pytest.raises(ValueError, match=r"(?=.*bad\.parquet).*far.*infinit"):
        gd.normalize(files, tmp_path / "out", client=client)


def test_stray_text_is_named(client, tmp_path):
    (tmp_path / "0.csv").write_text("a,b\n1,2\n3,4\n")
    (tmp_path / "1.csv").write_text("a,b\n1,2\n3,4\n5,12 EUR\n")
    with pytest.raises(ValueError, match=r"1\.csv, line 4.*12 EUR"):
        gd.stats(tmp_path, client=client)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_differing_columns_fail_before_anything_is_written(client, files, is_fitted, tmp_path):
    scaler = gf.Scaler(columns=["near", "far"]).fit(files) if is_fitted else None
    frame(9, 0).drop(columns="far").to_parquet(files / "bad.parquet")
    with pytest.raises(ValueError, match=r'bad\.parquet lacks the column "far"'):
        gd.normalize(files, tmp_path / "out", scaler=scaler, client=client)
    assert not (tmp_path / "out").exists()


def test_a_lacking_text_column_matters_only_where_it_is_written(client, files, tmp_path):
    frame(9, 0).drop(columns="label").to_parquet(files / "bad.parquet")
    with pytest.raises(ValueError, match=r'bad\.parquet lacks the column "label"'):
        gd.normalize(files, tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()
    assert gd.stats(files, columns=["near"], client=client).rows == 8787


def test_only_the_file_that_lacks_a_column_is_named(client, files):
    frame(9, 0).drop(columns="far").to_parquet(files / "bad.parquet")
    with pytest.raises(ValueError, match=r'bad\.parquet lacks the column "far"') as caught:
        gd.stats(files, client=client)
    assert str(caught.value).count(".parquet") == 1


def test_arrays_of_differing_widths_are_named(client, tmp_path):
    np.save(tmp_path / "0.npy", np.ones((2, 3)))
    np.save(tmp_path / "1.npy", np.ones((2, 4)))
    with pytest.raises(ValueError, match=r"1\.npy"):
        gd.normalize(tmp_path, tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


def test_a_file_that_arrives_while_a_run_is_abandoned_goes_too(tmp_path, monkeypatch):
    folder, remove_folder, late = OutputFolder(tmp_path), os.rmdir, ["part-0.partial"]

    def arrive_first(path, **options):
        if late:
            (tmp_path / path / late.pop()).touch()
        remove_folder(path, **options)

    folder.begin()
    monkeypatch.setattr(os, "rmdir", arrive_first)
    folder.abandon()
    assert not late and not list(tmp_path.iterdir())


def test_a_failure_while_writing_keeps_the_earlier_result(client, files, tmp_path):
    out = tmp_path / "out"
    gd.normalize(files, out, client=client)
    before = contents(out)
    scaler = gf.Scaler(columns=["near"]).fit(files)
    frame(9, 0).assign(near=1e30).to_parquet(files / "bad.parquet")
    with pytest.raises(ValueError, match=r"bad\.parquet"):
        gd.normalize(files, out, scaler=scaler, dtype="float16", client=client)
    assert contents(out) == before


def test_a_folder_with_other_data_is_refused(client, files, tmp_path):
    other = write_parquet(tmp_path / "other")
    before = contents(other), contents(files)
    with pytest.raises(ValueError, match="did not write"):
        gd.normalize(files, other, client=client)
    with pytest.raises(ValueError, match="holds the input"):
        gd.normalize(files, files, client=client)
    assert (contents(other), contents(files)) == before


def test_an_earlier_result_that_is_read_is_not_replaced(client, files, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    out = tmp_path / "out"
    gd.normalize(files, out, client=client)
    before = contents(out)
    with pytest.raises(ValueError, match="holds the input"):
        gd.normalize(tmp_path / "*" / "*.parquet", out, client=client)
    with pytest.raises(ValueError, match="overwrite=True"):
        gd.normalize(frames.read_parquet(out, columns=["near"]), out, client=client)
    assert contents(out) == before
    near = frames.read_parquet(files, columns=["near"])
    gd.normalize(near, out, client=client, overwrite=True)
    assert gf.stats(out).names == ["near"]


@pytest.mark.parametrize("name", ["part-00001.parquet", "year=2020/0.parquet"])
def test_a_file_added_to_a_result_is_kept(client, files, name, tmp_path):
    out = tmp_path / "out"
    gd.normalize(files, out, client=client)
    (out / name).parent.mkdir(exist_ok=True)
    frame(7, 0).to_parquet(out / name)
    with pytest.raises(ValueError, match=name):
        gd.normalize(files, out, client=client)
    assert gf.stats(out / name, columns=["near"]).rows == 7


def test_a_collection_that_changes_between_passes(client, tmp_path):
    arrays, dask = pytest.importorskip("dask.array"), pytest.importorskip("dask")
    seen = tmp_path / "seen"

    def shrinking():
        rows = 3 if seen.exists() else 5
        seen.touch()
        return np.ones((rows, 2))

    x = arrays.from_delayed(dask.delayed(shrinking)(), (5, 2), float)
    with pytest.raises(ValueError, match=r"partition 0 had the shape \(5, 2\)"):
        gd.normalize(x, tmp_path / "out", client=client)
    assert contents(tmp_path / "out") == {}


def test_an_empty_input_has_statistics_but_no_scale(client, tmp_path):
    files = write_parquet(tmp_path / "in", [0, 0])
    assert gd.stats(files, columns=["near"], client=client).count == [0]
    with pytest.raises(ValueError, match="empty"):
        gd.fit(files, client=client)


def test_an_absent_gpu_names_the_worker(client, files):
    with pytest.raises(RuntimeError, match=r"(?s)(GPU|cuda:31).*\.parquet, on the worker tcp://"):
        gd.stats(files, client=client, device="cuda:31")


def test_a_misspelt_device_blames_no_file(client, files):
    with pytest.raises(ValueError, match='"cdua" is not a device') as refusal:
        gd.stats(files, client=client, device="cdua")
    assert ".parquet" not in str(refusal.value)


def test_wrong_arguments(client, files, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        gd.stats(tmp_path / "absent", client=client)
    with pytest.raises(TypeError, match="Dask array"):
        gd.stats(np.ones(3), client=client)
    with pytest.raises(ValueError, match="cannot open"):
        gd.stats("-", client=client)
    with pytest.raises(ValueError, match="format must be"):
        gd.normalize(files, tmp_path / "out", format="xlsx", client=client)
    with pytest.raises(ValueError, match="not been fitted"):
        gd.normalize(files, tmp_path / "out", scaler=gf.Scaler(), client=client)
