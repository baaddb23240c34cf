"""Each file of a folder is read once, named in a note, or the cause of an error."""

import bz2
import gzip
import os

import gpuferry as gf
import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

pytestmark = pytest.mark.filterwarnings("error")


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def values(data, **options):
    return gf.download(data, **options).tolist()


def test_files_are_read_at_any_depth_and_under_any_compression(tmp_path):
    write(
        tmp_path,
        {
            "a/b/1.csv": "x\n1\n",
            "b.csv": "x\n2\n",
            "c.parquet.gzip": {"x": [3]},
            "d/part-0": "x\n9\n",
            "e.CSV.gz": gzip.compress(b"x\n4\n"),
            "README.md": "",
            "_SUCCESS": "",
            ".b.csv.crc": "",
        },
    )
    with pytest.warns(UserWarning, match="left out") as caught:
        assert values(tmp_path) == [[1], [2], [3], [4]]
    part, extras = (str(warning.message) for warning in caught)
    assert "d/part-0" in part
    assert extras.endswith('".b.csv.crc", "README.md", "_SUCCESS".')


@pytest.mark.parametrize(
    ("pattern", "name"), [("*.csv", "_2.csv"), ("**/*.csv", "_old/2.csv"), ("*", "SHA256SUMS")]
)
def test_a_glob_names_the_matches_that_it_leaves_out(tmp_path, pattern, name):
    write(tmp_path, {"1.csv": "x\n1\n", name: "x\n2\n"})
    with pytest.warns(UserWarning, match=f"left out .*{name.split('/')[0]}"):
        assert values(tmp_path / pattern) == [[1]]


@pytest.mark.parametrize("settings", ["config.json", "adapter_config.json", "model_index.json"])
def test_a_model_is_loaded_without_its_subfolders(tmp_path, settings):
    others = [settings, "merges.txt", "eval/scores.csv", "checkpoint-5/state.json"]
    write(tmp_path, dict.fromkeys(others, "x\n1\n"))
    gf.download(np.ones(2), out=tmp_path / "model.safetensors")
    gf.download(np.zeros(2), out=tmp_path / "checkpoint-5/model.safetensors")
    with pytest.warns(UserWarning, match="left out") as caught:
        assert [values(tensor) for tensor in gf.load(tmp_path).values()] == [[1, 1]]
    notes = " ".join(str(warning.message) for warning in caught)
    assert all(name.split("/")[0] in notes for name in others)


@pytest.mark.parametrize("name", ["2.xlsx", "2.json", "2.txt", "_2.csv", "2.csv.bak", "_old/2.csv"])
def test_a_file_that_is_left_out_is_named(tmp_path, name):
    write(tmp_path, {"1.csv": "x\n1\n", name: "x\n2\n"})
    with pytest.warns(UserWarning, match=f"left out .*/{name.split('/')[0]}, ") as caught:
        assert values(tmp_path) == [[1]]
    assert len(caught) == 1


def test_arrays_and_loaders_get_the_notes_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(2))
    write(tmp_path, {"b.h5": "?"})
    for call in (gf.stats, gf.load, lambda data: gf.batches(data, 1)):
        with pytest.warns(UserWarning, match="b.h5"):
            call(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("3.csv.bz2", bz2.compress(b"x\n2\n", 1)), ("2.csv.gz", gzip.compress(b"x\n2\n", mtime=0))],
)
@pytest.mark.parametrize("pattern", ["", "/", "*"])
def test_a_part_that_is_unreadable_or_there_twice_is_an_error(tmp_path, name, content, pattern):
    write(tmp_path, {"2.csv": "x\n2\n", name: content})
    with pytest.raises(ValueError, match=name):
        gf.stats(f"{tmp_path}/{pattern}")


def test_links_count_a_file_once(tmp_path):
    folder = write(tmp_path, {"d/v2/1.csv": "x\n1\n", "blob": "x\n2\n"}) / "d"
    for name, target in {"a.csv": "v2/1.csv", "latest": "v2", "v2/up": ".."}.items():
        (folder / name).symlink_to(target)
    for name in ("y.csv", "z.csv"):
        (folder / name).symlink_to("../blob")
    with pytest.warns(UserWarning, match="which links to"):
        assert values(folder) == [[1], [2], [2]]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\r\n" * 200,
        b'""\n',
        b"# x\n",
        b"\xff\xfe\n\0",
        gzip.compress(b"", mtime=0),
        gzip.compress(b"\n", mtime=0),
        {},
    ],
)
@pytest.mark.parametrize("name", ["0.csv", "2.parquet"])
def test_an_empty_part_is_skipped(tmp_path, name, content):
    write(tmp_path, {"1.csv": "x\n1\n", name: content})
    with pytest.warns(UserWarning, match=f"{name}, which is empty"):
        assert values(tmp_path) == [[1]]


def test_an_empty_list_joins_any_array(tmp_path):
    np.save(tmp_path / "0.npy", [])
    np.save(tmp_path / "1.npy", [[1, 2]])
    assert values(tmp_path) == [[1, 2]]


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/00.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
@pytest.mark.parametrize("path", ["", "t", "t/data/day=1", "t/**/*.parquet"])
def test_a_table_with_a_log_is_refused_by_name(tmp_path, kind, log, path):
    write(tmp_path, {"t/data/day=1/a.parquet": {"x": [1]}, f"t/{log}": "{}"})
    with pytest.raises(ValueError, match=f"{kind} table"):
        gf.stats(tmp_path / path)


@pytest.fixture(params=["csv", "parquet"])
def partitioned(request, tmp_path):
    def part(*rows):
        return {"x": rows} if request.param == "parquet" else "\n".join(map(str, ["x", *rows, ""]))

    folders = {"label=0/town=Le%20Mans": part(1.0, 2.0), "label=1/town=7": part(3.0)}
    return write(tmp_path / "run=1", {f"{k}/0.{request.param}": v for k, v in folders.items()})


def test_partition_keys_can_be_chosen(engine, partitioned):
    with pytest.warns(UserWarning, match="left out: 'label', 'town'"):
        assert engine.stats(partitioned).names == ["x"]
    assert engine.download(partitioned, columns=["label", "x"]).tolist() == [[0, 1], [0, 2], [1, 3]]
    for data in (partitioned, partitioned / "*/*/*", sorted(partitioned.glob("*/*/*"))):
        labels = engine.download(data, columns="label")
        assert (labels.dtype, labels.tolist()) == (np.int64, [[0], [0], [1]])
    loader = engine.batches(partitioned, 3, columns=[["x"], "label"], shuffle=True)
    [(x, y)] = list(loader)
    assert (gf.download(y) == (gf.download(x)[:, 0] == 3)).all()
    with pytest.raises(ValueError, match='"town" is not numeric'):
        engine.stats(partitioned, columns="town")


@pytest.mark.parametrize("path", [".", "./", "../run=1/", "*", "label=[01]/**/*"])
def test_relative_paths_give_the_same_keys(partitioned, monkeypatch, path):
    monkeypatch.chdir(partitioned)
    assert gf.open(path).skipped == ["label", "town"]


def test_partition_keys_pass_through(partitioned, tmp_path):
    gf.normalize(partitioned, out=tmp_path / "out.csv")
    lines = [line.split(",")[1:] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert lines == [["label", "town"], ["0", "Le Mans"], ["0", "Le Mans"], ["1", "7"]]
    gf.normalize(partitioned, out=tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pydict() == {
        "x": [0, 0.5, 1],
        "label": [0, 0, 1],
        "town": ["Le Mans", "Le Mans", "7"],
    }
    assert table["label"].type == pa.int64()


def test_keys_may_be_missing_padded_or_stored_as_well(tmp_path):
    folders = ["k=1/month=01", "k=__HIVE_DEFAULT_PARTITION__/month=10", "month=11"]
    write(tmp_path / "d", {f"x=9/{name}/0.parquet": {"x": [n]} for n, name in enumerate(folders)})
    gf.normalize(tmp_path / "d", out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "x": [0, 0.5, 1],
        "k": [1, None, None],
        "month": ["01", "10", "11"],
    }
    assert values(tmp_path / "d", columns="month") == [[1], [10], [11]]


@pytest.mark.parametrize(
    ("texts", "numbers"), [(["-1e-05", "2.5E3"], [-1e-5, 2500]), (["False", "true"], [0, 1])]
)
@pytest.mark.parametrize("part", ["x\n1\n", "1\n"])
def test_keys_of_any_name_and_spelling_can_be_chosen(tmp_path, texts, numbers, part):
    folder = write(tmp_path / "d", {f"_k={text}/0.csv": part for text in texts})
    assert values(folder, columns="_k") == [[number] for number in numbers]
    assert gf.normalize(folder, columns="_k").tolist() == [[0], [1]]
    gf.normalize(folder, out=tmp_path / "out.csv")
    assert [line.split(",")[1] for line in (tmp_path / "out.csv").read_text().split()[-2:]] == texts


@pytest.mark.parametrize("name", ["scaled.csv", "scaled.npy", "out/scaled.parquet"])
def test_an_earlier_output_is_no_input(tmp_path, name):
    folder = write(tmp_path / "d", {"1.csv": "x\n1\n", "2.csv": "x\n3\n"})
    (folder / "out").mkdir()
    gf.normalize(folder, out=folder / name)
    for moved in "e", "f":
        folder = folder.rename(tmp_path / moved)
        with pytest.warns(UserWarning, match="left out") as caught:
            gf.normalize(folder, out=folder / name)
        assert "which an earlier run wrote" in " ".join(str(it.message) for it in caught)
        assert values(folder / name) == [[0], [1]]


def test_a_named_output_is_read_unless_it_only_repeats_the_other_files(tmp_path):
    new, out = write(tmp_path, {"new.csv": "x\n1\n"}) / "new.csv", tmp_path / "all.csv"
    gf.download(new, out=out)
    if not os.listxattr(out):
        pytest.skip("the file system has no extended attributes")
    with pytest.warns(UserWarning, match="which an earlier run wrote"):
        gf.download([out, new], out=out)
    assert values(out) == [[1]]
    new.write_text("x\n22\n")
    gf.download([out, new], out=out)
    assert values(out) == [[1], [22]]
    gf.download(tmp_path / "new*", out=out)
    new.write_text("x\n3\n")
    gf.download([out, tmp_path / "new*"], out=out)
    assert values(out) == [[22], [3]]


def test_an_array_among_tables_is_no_input_of_the_job_that_writes_it(tmp_path):
    write(tmp_path, {"1.csv": "x\n1\n", "all.npy": "old"})
    with pytest.warns(UserWarning, match="all.npy"):
        gf.download(tmp_path, out=tmp_path / "all.npy")
    assert values(tmp_path / "all.npy") == [[1]]


def test_a_part_is_not_overwritten_by_the_result_of_its_folder(tmp_path):
    part = write(tmp_path, {"1.csv": "x\n1\n3\n"}) / "1.csv"
    gf.normalize(tmp_path, out=part)
    write(tmp_path, {"2.csv": "x\n5\n"})
    with pytest.raises(ValueError, match=r"1\.csv is the output"):
        gf.normalize(tmp_path, out=part)
    assert values(tmp_path) == [[0], [1], [5]]


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.parquet", "a.safetensors"])
def test_a_source_whose_file_was_replaced_is_refused(tmp_path, name):
    path = tmp_path / name
    gf.normalize(np.array([[1.0], [2.0], [4.0]]), out=path, columns=0)
    source = gf.open(path, header=True) if name == "a.csv" else gf.open(path)
    gf.normalize(source, "zscore", out=path)
    with pytest.raises(OSError, match=f"{name} changed"):
        gf.stats(source)
