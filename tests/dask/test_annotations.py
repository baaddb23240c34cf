"""Tasks run where `dask.annotate` asks."""

import ast
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from partitions import assert_same_stats, assert_scaled, write_parquet

gd = pytest.importorskip("gpuferry.dask")
da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore:.*label", "ignore:left out what lies beside")

X = np.arange(1200.0).reshape(400, 3)


@pytest.fixture(scope="module")
def cluster():
    """The client of one worker that has the resource GPU, and one that has RAM."""
    options = {"nthreads": 2, "host": "127.0.0.1", "dashboard_address": None}
    workers = {
        name: {"cls": distributed.Nanny, "options": options | {"resources": {name: 1}}}
        for name in ("GPU", "RAM")
    }
    scheduler = {
        "cls": distributed.Scheduler,
        "options": {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": None},
    }
    with (
        distributed.SpecCluster(workers, scheduler) as made,
        distributed.Client(made, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        yield client


def needing(resource):
    """A step that fails on the other worker. It is nested, so that it is pickled by value."""

    def step(block):
        assert distributed.get_worker().name == resource
        return block + 1

    return step


def annotated(array, resource):
    with dask.annotate(resources={resource: 1}):
        return array.map_blocks(needing(resource), meta=X[:0])


def readers_in(stream, client):
    """The names of the workers that ran gpuferry's task for a partition."""
    names = {address: it["name"] for address, it in client.scheduler_info()["workers"].items()}
    return {names[it["worker"]] for it in stream.data if "gpuferry-survey" in str(it["key"])}


def test_a_call_inside_an_annotation_runs_where_that_says(cluster, tmp_path):
    files = write_parquet(tmp_path / "in")
    with distributed.get_task_stream(cluster) as stream, dask.annotate(resources={"GPU": 1}):
        gd.normalize(files, tmp_path / "out", "robust", client=cluster)
    assert len({task["worker"] for task in stream.data}) == 1
    assert readers_in(stream, cluster) == {"GPU"}
    assert_scaled(tmp_path / "out", files, "robust")


@pytest.mark.parametrize("chunks", [(50, 3), (50, 2)])
def test_a_block_is_made_where_its_steps_have_to_run(cluster, chunks):
    array = annotated(annotated(da.from_array(X, chunks), "RAM"), "GPU") * 2
    with distributed.get_task_stream(cluster) as stream:
        assert_same_stats(gd.stats(array, client=cluster), gf.stats((X + 2) * 2))
    assert chunks != (50, 3) or readers_in(stream, cluster) == {"GPU"}


def test_the_call_and_the_collection_may_need_different_workers(cluster):
    array = annotated(da.from_array(X, (50, 3)), "RAM")
    with distributed.get_task_stream(cluster) as stream, dask.annotate(resources={"GPU": 1}):
        assert_same_stats(gd.stats(array, client=cluster), gf.stats(X + 1))
    assert readers_in(stream, cluster) == {"GPU"}


def test_a_shared_step_and_an_annotation_by_key(cluster):
    with dask.annotate(workers=lambda key: ["RAM"]):
        shared = da.from_array(X, (50, 3)).map_blocks(needing("RAM"), meta=X[:0])
    expected = gf.stats(X + 1 - (X + 1).max(axis=0))
    assert_same_stats(gd.stats(shared - shared.max(axis=0), client=cluster), expected)


def test_tasks_that_are_tuples_are_moved_too(cluster):
    graph = {("raw", n): X[n * 100 : (n + 1) * 100] for n in range(4)}
    graph |= {("sum", n, 0): (np.add, ("raw", n), (np.negative, 1)) for n in range(4)}
    array = da.Array(graph, "sum", ((100,) * 4, (3,)), meta=X[:0])
    with (
        dask.config.set({"optimization.fuse.active": False}),
        distributed.get_task_stream(cluster) as stream,
    ):
        assert_same_stats(gd.stats(array, client=cluster), gf.stats(X - 1))
    assert all("gpuferry" in str(task["key"]) for task in stream.data)


def test_nothing_private_is_imported_from_dask():
    for path in Path(gd.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                assert not any("._" in start + each.name for each in node.names), path
