"""The Dask graph of one round: a task for each partition, whose results merge in a tree.

When a task fails, the graph also gives the partition and the files, which Dask's errors leave out.
"""

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, KilledWorker

from .._arguments import is_instance
from ._blocks import Graph, Recipe
from ._output import is_data_name
from ._parts import FilePart, Part

_FAN_IN = 16


@dataclass(frozen=True)
class Piece:
    """What one task gets. A part of a file has an empty recipe."""

    part: Part
    recipe: Recipe = field(default_factory=Recipe)
    arguments: tuple[Any, ...] = ()


def on_a_worker[T](client: Client, function: Callable[..., T], *arguments: Any) -> T:
    """For whatever touches files, which the caller's machine need not see."""
    key = f"gpuferry-{function.__name__}-{uuid.uuid4().hex}"
    with _released(client.submit(functools.partial(function, *arguments), key=key)) as future:
        result: T = future.result()
    return result


def on_each[T](
    client: Client,
    upstream: Graph,
    function: Callable[..., T],
    pieces: Sequence[Piece],
    merge: Callable[[T, T], T] = lambda first, _: first,
) -> T:
    """The order of merging follows from that of the pieces alone, and so do the result's bits."""
    token, graph = uuid.uuid4().hex, dict(upstream.tasks)

    def task(name: str, index: int, work: Callable[..., T], *inputs: Any) -> Any:
        key = (f"gpuferry-{name}-{token}", index)
        graph[key] = Task(key, work, *inputs)
        return key

    parts, annotations = {}, dict(upstream.annotations)
    for index, piece in enumerate(pieces):
        work = functools.partial(_apply, function, piece.part, piece.arguments)
        key = task(function.__name__, index, work, piece.recipe.task)
        parts[key], annotations[key] = piece.part, piece.recipe.annotations
    keys = list(parts)
    fold, level = functools.partial(_fold, merge), 0
    while len(keys) > 1:
        groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        level += 1
        keys = [task(f"merge{level}", n, fold, *map(TaskRef, g)) for n, g in enumerate(groups)]
    annotated = _annotated(Graph(graph, annotations))
    with _released(client.get(annotated, keys[0], sync=False)) as future:
        try:
            result: T = future.result()
        except Exception as error:
            if named := named_error(client, future, error, parts):
                raise named from error
            raise
    return result


def _annotated(graph: Graph) -> HighLevelGraph:
    """Dask annotates layers, so the tasks that have the same kinds of annotation share one."""
    groups: dict[tuple[str, ...], dict[Any, Any]] = {}
    for key, task in graph.tasks.items():
        groups.setdefault(tuple(graph.annotations.get(key, ())), {})[key] = task
    layers: dict[str, MaterializedLayer] = {}
    for names, tasks in groups.items():
        by_key = {name: {key: graph.annotations[key][name] for key in tasks}.get for name in names}
        layers[f"gpuferry-{len(layers)}"] = MaterializedLayer(tasks, annotations=by_key)
    return HighLevelGraph(layers, {name: set() for name in layers})


@contextlib.contextmanager
def _released(future: Any) -> Iterator[Any]:
    """A traceback would keep the future, and the cluster would go on with its tasks."""
    try:
        yield future
    finally:
        future.release()


def _apply(function: Callable[..., Any], part: Part, arguments: tuple[Any, ...], block: Any) -> Any:
    return function(part, block, *arguments)


def _fold(merge: Callable[[Any, Any], Any], *states: Any) -> Any:
    return functools.reduce(merge, states)


_KINDS = (FileNotFoundError, PermissionError, OSError, MemoryError, ValueError, TypeError)


def named_error(
    client: Client, future: Any, error: Exception, parts: Mapping[Any, Part]
) -> Exception | None:
    """`parts` is by the key of each one's task. Returns None if there is nothing to add."""
    if future.status != "error":
        return None
    has_died = isinstance(error, KilledWorker)
    key, reader = error.task if isinstance(error, KilledWorker) else None, None
    if not any(isinstance(part, FilePart) for part in parts.values()):
        with contextlib.suppress(Exception):  # The job's own error matters more.
            key, reader = client.run_on_scheduler(_trace, future.key, list(parts))
    if key is None:
        return None
    name, files = parts[key].name if key in parts else key, files_in(reader)
    if has_died:
        text = f"each worker that took up {name} has died. See its log."
    elif parts[key].is_placed(str(error)):  # By the engine, so the files could be read.
        if not files:
            return None
        text = str(error)
    else:
        text = f"{name} failed with {type(error).__name__}: {str(error).strip().rstrip('.')}."
        if len(files) > 1:
            with contextlib.suppress(Exception):
                again = functools.partial(_unreadable_among, reader)
                files = client.submit(again, pure=False).result() or files
    kind = next((kind for kind in _KINDS if isinstance(error, kind)), RuntimeError)
    return kind(text + origin_of(files))


def origin_of(files: list[str]) -> str:
    """A sentence to add to a partition's error."""
    return f" Its rows come from {', '.join(files)}." if files else ""


def _trace(root: Any, keys: list[Any], dask_scheduler: Any) -> tuple[Any, Any]:
    """Return the first of `keys` that the failure stopped, and the nearest task to name files."""
    tasks = dask_scheduler.tasks
    failed = tasks[root].exception_blame
    key = next((key for key in keys if tasks[key].exception_blame is failed), None)
    while not files_in(failed.run_spec):
        if len(failed.dependencies) != 1:
            return key, None
        [failed] = failed.dependencies
    return key, failed.run_spec


def _unreadable_among(reader: Any) -> list[str]:
    """Dask joins small files into one partition. This reads them again, one at a time."""
    for item in _contents(reader):
        try:
            if _is_fragment(item):
                item.fragment.to_table()
            elif isinstance(item, Task) and not item.dependencies and len(files_in(item)) == 1:
                item()
        except Exception:
            return files_in(item)
    return []


def files_in(task: Any) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_file_of, _contents(task)))))


def _contents(item: Any) -> Iterator[Any]:
    yield item
    if isinstance(item, Task):
        item = [*item.args, *item.kwargs.values()]
    elif isinstance(item, DataNode):
        item = [item.value]
    elif isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list | tuple):
        for inner in item:
            yield from _contents(inner)


def _is_fragment(item: Any) -> bool:
    """Of read_parquet with a file system of pyarrow's."""
    return is_instance(item, "dask.dataframe.dask_expr.io.parquet", "FragmentWrapper")


def _file_of(item: Any) -> str | None:
    if is_instance(item, "fsspec.core", "OpenFile"):  # Of read_csv.
        return str(item.path)
    if isinstance(item, dict) and isinstance(item.get("piece"), tuple):  # Of read_parquet.
        return str(item["piece"][0])
    if _is_fragment(item):
        return str(item.fragment.path)
    if isinstance(item, str | os.PathLike) and is_data_name(name := os.fsdecode(item)):
        return name
    return None
